"""The functions of `tensord.linalg`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensord._base import callers
from tensord._base.dtypes import DtypeLike, int64, wire_dtype
from tensord._base.errors import InvalidValueError, LinAlgError
from tensord._frontend.array import Array, Operand, apply, apply_many, view_of
from tensord._functions.complex_numbers import adjoint
from tensord._functions.creation import asarray, tril
from tensord._functions.numpy_dispatch import serves
from tensord._functions.operands import cast, inputs, optional_inputs
from tensord._functions.searching import count_nonzero
from tensord._rpc.wire import Ints, Op, axes, choice, clamped, integer

_MATRIX_NORMS: dict[float | str | None, str] = {
    None: "ORDER_FRO",
    "fro": "ORDER_FRO",
    "nuc": "ORDER_NUC",
    1: "ORDER_1",
    -1: "ORDER_MINUS_1",
    2: "ORDER_2",
    -2: "ORDER_MINUS_2",
    math.inf: "ORDER_INF",
    -math.inf: "ORDER_MINUS_INF",
}
_RCOND = 1e-15  # The default of NumPy's pinv, whatever the dtype.


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _attempted(result: Array) -> Array:
    """Computes a result now if the caller is set to catch `LinAlgError`, and work need not wait.

    Code that tests a matrix so may never use the result. Other code is spared the round trip.
    """
    scheduler = result._session._scheduler
    with scheduler.lock:
        if scheduler.staged is None and callers.is_catching(LinAlgError):
            scheduler.attempt(result._read())
    return result


def cholesky(x: Operand, /, *, upper: bool = False) -> Array:
    """Returns the lower or upper Cholesky factor of a positive definite matrix."""
    return _attempted(apply(_op("cholesky", upper=bool(upper)), x))


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """Returns cross products along an axis of extent 3."""
    return apply(Op("linalg.cross", cross={"axis": axis}), x1, x2)


def det(x: Operand, /) -> Array:
    """Returns the determinant."""
    return apply(_op("det"), x)


def diagonal(x: Operand, /, *, offset: int = 0) -> Array:
    """Returns a read-only view of a diagonal. Positive offsets lie above the main one."""
    op = Op("linalg.diagonal", diagonal={"offset": integer(clamped(offset))})
    return view_of(asarray(x), op, is_read_only=True)


def eig(x: Operand, /) -> EigResult:
    """Returns the eigenvalues and the eigenvectors, as columns. Both are complex."""
    return EigResult(*apply_many(_op("eig"), (x,), 2))


def eigh(x: Operand, /) -> EigResult:
    """Returns the ascending eigenvalues, and the eigenvectors, of a Hermitian matrix."""
    return EigResult(*apply_many(_op("eigh"), (x,), 2))


def eigvals(x: Operand, /) -> Array:
    """Returns the eigenvalues, which are complex."""
    return apply(_op("eigvals"), x)


def eigvalsh(x: Operand, /) -> Array:
    """Returns the ascending eigenvalues of a Hermitian matrix."""
    return apply(_op("eigvalsh"), x)


def inv(x: Operand, /) -> Array:
    """Returns the inverse."""
    return _attempted(apply(_op("inv"), x))


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    """Returns a norm: "fro", "nuc", or that of order 1, 2 or inf, or of their negatives."""
    if ord not in _MATRIX_NORMS:
        raise InvalidValueError(f"linalg.matrix_norm: there is no norm of order {ord!r}")
    fields = {"ord": _MATRIX_NORMS[ord], "keepdims": bool(keepdims)}
    return apply(Op("linalg.matrix_norm", matrix_norm=fields), x)


def matrix_power(x: Operand, n: int, /) -> Array:
    """Returns the nth power; of the inverse if n is negative."""
    power = apply(_op("matrix_power", n=integer(n)), x)
    return _attempted(power) if isinstance(n, int | np.integer) and n < 0 else power


def matrix_rank(x: Operand, /, *, rtol: Operand | None = None) -> Array:
    """Returns the number of singular values that `pinv` would keep."""
    return apply(_op("matrix_rank"), *((x,) if rtol is None else (x, rtol)))


def outer(x1: Operand, x2: Operand, /) -> Array:
    """Returns the outer product of two vectors."""
    return apply(Op("linalg.outer", outer={}), x1, x2)


def pinv(x: Operand, /, *, rtol: Operand | None = None) -> Array:
    """Returns the pseudo-inverse.

    Singular values up to `rtol` times the largest count as 0; by default max(M, N) times epsilon.
    """
    return apply(_op("pinv"), *((x,) if rtol is None else (x, rtol)))


def qr(x: Operand, /, *, mode: str = "reduced") -> QRResult:
    """Returns orthonormal columns and an upper triangle. "complete" makes Q square."""
    op = _op("qr", mode=choice("mode", mode, "reduced", "complete"))
    return QRResult(*apply_many(op, (x,), 2))


def slogdet(x: Operand, /) -> SlogdetResult:
    """Returns the determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*apply_many(_op("slogdet"), (x,), 2))


def solve(x1: Operand, x2: Operand, /) -> Array:
    """Returns the solution of `x1 @ result == x2`, where x2 is one vector or matrices."""
    return _attempted(apply(_op("solve"), x1, x2))


def svd(x: Operand, /, *, full_matrices: bool = True) -> SVDResult:
    """Returns the singular value decomposition."""
    return SVDResult(*apply_many(_op("svd", full_matrices=bool(full_matrices)), (x,), 3))


def svdvals(x: Operand, /) -> Array:
    """Returns the singular values, descending."""
    return apply(_op("svdvals"), x)


def trace(x: Operand, /, *, offset: int = 0, dtype: DtypeLike | None = None) -> Array:
    """Returns the sum along a diagonal, with the dtypes of `sum`."""
    fields = {"offset": integer(clamped(offset)), "dtype": wire_dtype(dtype)}
    return apply(Op("linalg.trace", trace=fields), x)


def vector_norm(
    x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """Returns the length of vectors. The order may be 0, negative or infinite."""
    fields = {"axis": axes(axis), "keepdims": bool(keepdims), "ord": ord}
    return apply(Op("linalg.vector_norm", vector_norm=fields), x)


@serves(np.linalg.eigh)
def _numpys_eigh(a: Operand, UPLO: str = "L") -> EigResult:
    return eigh(_lower_half(a, UPLO))


@serves(np.linalg.eigvalsh)
def _numpys_eigvalsh(a: Operand, UPLO: str = "L") -> Array:
    return eigvalsh(_lower_half(a, UPLO))


@serves(np.linalg.matrix_rank)
def _numpys_matrix_rank(
    A: Operand, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> Array:
    A, tol = optional_inputs(A, tol)
    if tol is not None and rtol is not None:
        raise InvalidValueError("linalg.matrix_rank: give tol or rtol, not both")
    if A.ndim < 2:
        return cast(count_nonzero(A) > 0, int64)
    A = _mirrored(A) if hermitian else A
    if tol is None:
        return matrix_rank(A, rtol=rtol)
    return count_nonzero(svdvals(A) > tol[..., None], axis=-1)


@serves(np.linalg.pinv)
def _numpys_pinv(
    a: Operand,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    rtol: Operand | None = _RCOND,
) -> Array:
    if rcond is not None and rtol is not _RCOND:
        raise InvalidValueError("linalg.pinv: give rcond or rtol, not both")
    return pinv(_mirrored(a) if hermitian else a, rtol=rtol if rcond is None else rcond)


@serves(np.linalg.qr)
def _numpys_qr(a: Operand, mode: str = "reduced") -> QRResult | Array:
    return qr(a).R if mode == "r" else qr(a, mode=mode)


@serves(np.linalg.svd)
def _numpys_svd(
    a: Operand, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    a = _mirrored(a) if hermitian else a
    return svd(a, full_matrices=full_matrices) if compute_uv else svdvals(a)


def _lower_half(a: Operand, half: str) -> Operand:
    """Returns Hermitian matrices with the half that counts, "L" or "U", below the diagonal."""
    is_lower = choice("UPLO", half.upper(), "L", "U") == "UPLO_L"
    return a if is_lower else adjoint(*inputs(a))


def _mirrored(a: Operand) -> Array:
    """Returns the Hermitian matrices that have these lower halves."""
    return tril(a) + adjoint(tril(a, k=-1))


def _op(name: str, **fields: object) -> Op:
    return Op(f"linalg.{name}", linalg={"function": f"FUNCTION_{name.upper()}", **fields})
