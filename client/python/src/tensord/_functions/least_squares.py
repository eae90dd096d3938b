"""Linear least squares, by the singular value decomposition."""

from __future__ import annotations

from tensord._base.dtypes import KIND, float64, int32, promote
from tensord._base.errors import LinAlgError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions import statistics
from tensord._functions.complex_numbers import adjoint
from tensord._functions.data_types import finfo
from tensord._functions.elementwise import maximum, square
from tensord._functions.extents import extent
from tensord._functions.guards import matched
from tensord._functions.linalg import svd
from tensord._functions.manipulation import broadcast_arrays
from tensord._functions.operands import cast, inputs
from tensord._functions.searching import count_nonzero, where

_EPSILON = finfo(float64).eps


def lstsq(a: Operand, b: Operand, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """Returns the shortest x that brings `a @ x` nearest to b, with three facts about the fit.

    They are the squared residual of each column of b, which is empty unless a has full rank and
    more rows than columns; that rank; and the singular values. Those up to `rcond` times the
    largest count as 0; by default max(M, N) times float64's epsilon.
    """
    a, b = inputs(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError("linalg.lstsq: a must be a matrix, and b a vector or a matrix")
    targets = b if b.ndim == 2 else b[:, None]
    targets = matched(targets, a, "linalg.lstsq", "the columns of a and b", [0], LinAlgError)
    fit = Fit(
        a, targets, maximum(extent(a, 0), extent(a, 1)) * _EPSILON if rcond is None else rcond
    )
    solution = fit.solution if b.ndim == 2 else detached(fit.solution[:, 0])
    return solution, fit.determined_residuals(), fit.rank, fit.singular_values


class Fit:
    """The solution of `a @ x == b` for two matrices, computed in double precision."""

    def __init__(self, a: Array, b: Array, rcond: Operand) -> None:
        dtype = promote(x.dtype if KIND[x.dtype] in "fc" else float64 for x in (a, b))
        self._real_dtype = finfo(dtype).dtype
        a, b = (cast(x, promote((dtype, float64))) for x in (a, b))
        self._a, self._b = a, b
        self._u, values, vh = svd(a, full_matrices=False)
        self._projected = adjoint(self._u) @ b
        # As in LAPACK, a ratio outside (0, 1) stands for the unit roundoff.
        _, ratio = inputs(a, rcond)
        ratio = where((ratio > 0) & (ratio < 1), ratio, _EPSILON / 2)
        kept = values > ratio * values[:1]
        scaled = where(kept[:, None], self._projected / values[:, None], 0)
        self.solution = cast(adjoint(vh) @ scaled, dtype)
        self.rank = cast(count_nonzero(kept), int32)
        self.singular_values = cast(values, self._real_dtype)

    def is_overdetermined(self) -> Array:
        """Returns whether a has full rank and more rows than columns."""
        rows, columns = extent(self._a, 0), extent(self._a, 1)
        return (self.rank == columns) & (rows > columns)

    def residuals(self) -> Array:
        """Returns the squared residual of each column of b, if `is_overdetermined`."""
        misses = abs(self._b - self._u @ self._projected)
        return cast(statistics.sum(square(misses), axis=0), self._real_dtype)

    def determined_residuals(self) -> Array:
        """Returns `residuals`, or an empty vector unless `is_overdetermined`."""
        residuals, wanted = broadcast_arrays(self.residuals(), self.is_overdetermined())
        return residuals[wanted]
