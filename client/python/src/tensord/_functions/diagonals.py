"""NumPy's functions of diagonals and triangles."""

from __future__ import annotations

from tensord._base.dtypes import DtypeLike, bool_
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._frontend.session import Session
from tensord._functions import linalg, statistics
from tensord._functions.creation import arange, eye, ones, ones_like, tril, triu
from tensord._functions.indexing import take
from tensord._functions.manipulation import moveaxis, ravel
from tensord._functions.operands import among, beside, rank
from tensord._functions.outputs import Out, changing
from tensord._functions.padding import pad
from tensord._functions.searching import nonzero, where


def diagonal(x: Operand, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Returns a diagonal of two axes, as the last axis. Positive offsets lie above the main one."""
    return linalg.diagonal(moveaxis(x, (axis1, axis2), (-2, -1)), offset=offset)


def trace(
    x: Operand,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DtypeLike | None = None,
    out: Out = None,
) -> Array:
    """Returns the sum along a diagonal of two axes, by default the first two."""
    return statistics.sum(diagonal(x, offset, axis1, axis2), -1, dtype, out)


def diag(x: Operand, /, k: int = 0) -> Array:
    """Returns the kth diagonal of a matrix, or the matrix that has a vector as that diagonal."""
    x = among(x)
    if rank(x) not in (1, 2):
        raise InvalidValueError(f"diag takes a vector or a matrix, not rank {rank(x)}")
    return diagonal(x, k) if rank(x) == 2 else diagflat(x, k)


def diagflat(x: Operand, /, k: int = 0) -> Array:
    """Returns the matrix that has the elements of x as its kth diagonal, and zeros elsewhere."""
    x = ravel(x)
    on_diagonal = beside(x, eye, x.size + abs(k), None, k, bool_)
    return where(on_diagonal, pad(x, (max(k, 0), max(-k, 0))), False)


def fill_diagonal(x: Array, /, val: Operand) -> None:
    """Writes a number, or values that are repeated as needed, along the main diagonal."""
    with changing("fill_diagonal", x, val) as target:
        shape = target.shape
        if len(shape) < 2 or (len(shape) > 2 and any(n != shape[0] for n in shape)):
            raise InvalidValueError(
                f"fill_diagonal takes a matrix or a cube, not the shape {shape}"
            )
        positions = beside(target, arange, min(shape))
        if not isinstance(val, int | float | complex):
            val = take(val, positions, mode="wrap")
        target[(positions,) * len(shape)] = val


def diag_indices(n: int, ndim: int = 2, *, device: Session | None = None) -> tuple[Array, ...]:
    """Returns the index of the main diagonal of an array whose extents are all n."""
    return (arange(n, device=device),) * ndim


def diag_indices_from(x: Operand, /) -> tuple[Array, ...]:
    """Returns the index of the main diagonal of an array whose extents are all equal."""
    x = among(x)
    shape = x.shape
    if len(shape) < 2 or any(n != shape[0] for n in shape):
        raise InvalidValueError(
            f"diag_indices_from takes a square or a cube, not the shape {shape}"
        )
    return (beside(x, arange, shape[0]),) * len(shape)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Session | None = None
) -> tuple[Array, ...]:
    """Returns the index of the elements on and below the kth diagonal of an n by m matrix."""
    return nonzero(tril(ones((n, n if m is None else m), bool_, device=device), k))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Session | None = None
) -> tuple[Array, ...]:
    """Returns the index of the elements on and above the kth diagonal of an n by m matrix."""
    return nonzero(triu(ones((n, n if m is None else m), bool_, device=device), k))


def tril_indices_from(x: Operand, /, k: int = 0) -> tuple[Array, ...]:
    """Returns `tril_indices` for the shape of a matrix."""
    return nonzero(tril(_all_of_matrix("tril_indices_from", x), k))


def triu_indices_from(x: Operand, /, k: int = 0) -> tuple[Array, ...]:
    """Returns `triu_indices` for the shape of a matrix."""
    return nonzero(triu(_all_of_matrix("triu_indices_from", x), k))


def _all_of_matrix(name: str, x: Operand) -> Array:
    everywhere = ones_like(x, bool_)
    if rank(everywhere) != 2:
        raise InvalidValueError(f"{name} takes a matrix, not rank {rank(everywhere)}")
    return everywhere
