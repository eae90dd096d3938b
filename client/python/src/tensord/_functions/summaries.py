"""The standard's chapter of utility functions: tests over whole axes, and differences."""

from __future__ import annotations

from tensord._frontend.array import Array, Operand, apply
from tensord._functions.manipulation import concat
from tensord._functions.statistics import reduce
from tensord._rpc.wire import Ints, Op, integer


def all(x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Returns whether every element is non-zero."""
    return reduce("all", x, axis, keepdims)


def any(x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Returns whether some element is non-zero."""
    return reduce("any", x, axis, keepdims)


def allclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Returns whether `isclose` holds everywhere, as an array of rank 0."""
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return apply(Op("allclose", allclose=tolerance), a, b)


def diff(
    x: Operand,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """Returns the nth differences between neighbours, after extending x at either end."""
    if prepend is not None or append is not None:
        x = concat([part for part in (prepend, x, append) if part is not None], axis=axis)
    return apply(Op("diff", diff={"axis": axis, "n": integer(n)}), x)
