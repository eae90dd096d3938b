"""NumPy's norm of vectors or matrices, and the condition number."""

from __future__ import annotations

import math

from tensord._base.errors import InvalidValueError, LinAlgError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions import logic
from tensord._functions.creation import ones_like, tril, triu
from tensord._functions.elementwise import isnan
from tensord._functions.extents import is_empty
from tensord._functions.guards import matched
from tensord._functions.linalg import inv, matrix_norm, slogdet, svdvals, vector_norm
from tensord._functions.manipulation import expand_dims, moveaxis
from tensord._functions.operands import inputs, listed_axes
from tensord._functions.searching import where
from tensord._rpc.wire import Ints


def norm(
    x: Operand, ord: float | str | None = None, axis: Ints | None = None, keepdims: bool = False
) -> Array:
    """Returns `vector_norm` along one axis or `matrix_norm` along two; by default all that x has.

    With neither `ord` nor `axis`, it is the length of all elements as one vector.
    """
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    [x] = inputs(x)
    axes = listed_axes("linalg.norm", axis, x.ndim)
    if len(axes) == 2:
        result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord="fro" if ord == "f" else ord)
        return detached(expand_dims(result, axes)) if keepdims else result
    if len(axes) != 1:
        raise InvalidValueError(f"linalg.norm: a norm is over 1 or 2 axes, not {len(axes)}")
    if isinstance(ord, str):
        raise InvalidValueError(f"linalg.norm: vectors have no norm of order {ord!r}")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)


def cond(x: Operand, p: float | str | None = None) -> Array:
    """Returns a matrix's norm times its inverse's; infinity if it has none. By default p is 2."""
    [x] = inputs(x)
    if x.ndim < 2 or (is_empty(x) and 0 in x.shape[-2:]):
        raise LinAlgError("linalg.cond: x must be matrices with elements")
    has_nan = logic.any(isnan(x), axis=(-2, -1))
    if p in (None, 2, -2):
        values = svdvals(x)
        largest, smallest = values[..., 0], values[..., -1]
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        x = matched(x, x.mT, "linalg.cond", "the rows and the columns", [-1], LinAlgError)
        # A singular matrix would fail the inversion of its whole batch.
        is_singular = slogdet(x).sign == 0
        inverse = inv(where(is_singular[..., None, None], tril(triu(ones_like(x))), x))
        ratio = where(is_singular, math.nan, norm(x, p, (-2, -1)) * norm(inverse, p, (-2, -1)))
    return where(isnan(ratio) & ~has_nan, math.inf, ratio)
