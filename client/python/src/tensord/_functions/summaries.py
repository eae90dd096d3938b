"""The standard's chapter of utility functions: tests over whole axes, and differences."""

from __future__ import annotations

import math

from tensord._base.dtypes import KIND
from tensord._frontend.array import Array, Operand, apply, elementwise
from tensord._functions.manipulation import broadcast_to, concat, ravel
from tensord._functions.operands import among, arrays, axis_of, common_dtype, rank
from tensord._functions.outputs import Out, into, masked
from tensord._functions.statistics import cumulative_sum, reduce
from tensord._rpc.wire import Ints, Op, integer


def all(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
) -> Array:
    """Returns whether every element is non-zero."""
    if where is not True:
        x = masked(among(x, where), where, True)
    return into(out, reduce("all", x, axis, keepdims))


def any(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
) -> Array:
    """Returns whether some element is non-zero."""
    if where is not True:
        x = masked(among(x, where), where, False)
    return into(out, reduce("any", x, axis, keepdims))


def allclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Returns whether `isclose` holds everywhere, as an array of rank 0."""
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return apply(Op("allclose", allclose=tolerance), a, b)


def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> bool:
    """Returns whether the two have the same shape and the same elements."""
    a1, a2 = arrays(a1, a2)
    if a1.shape != a2.shape:
        return False
    return bool(all((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2))


def array_equiv(a1: Operand, a2: Operand) -> bool:
    """Returns whether the two broadcast together, and then have the same elements."""
    a1, a2 = arrays(a1, a2)
    pairs = zip(reversed(a1.shape), reversed(a2.shape), strict=False)
    return not [m for m, n in pairs if 1 != m != n != 1] and bool(all(a1 == a2))


def diff(
    x: Operand,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """Returns the nth differences between neighbours, after extending x at either end."""
    if (prepend is not None or append is not None) and n != 0:
        x = among(x, prepend, append)
        parts = [part for part in (prepend, x, append) if part is not None]
        x = concat([_border(x, part, axis) for part in arrays(*parts)], axis=axis)
    return apply(Op("diff", diff={"axis": axis, "n": integer(n)}), x)


def ediff1d(x: Operand, /, to_end: Operand | None = None, to_begin: Operand | None = None) -> Array:
    """Returns the differences between neighbours in flattened x, between two optional ends."""
    middle = diff(ravel(x))
    parts = arrays(*[part for part in (to_begin, middle, to_end) if part is not None])
    return concat(parts, axis=None, dtype=middle._value.dtype)


def unwrap(
    p: Operand, /, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    """Returns phases with whole periods added, so that no step is larger than `discont`."""
    p = among(p)
    steps = diff(p, 1, axis)
    half = period // 2 if KIND[common_dtype(steps, period)] in "ui" else period / 2
    folded = (steps + half) % period - half
    # A step of half a period keeps its direction.
    folded = elementwise(
        "where", (folded == -half) & (steps > 0) & (2 * half == period), half, folded
    )
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    turns = elementwise("where", is_small, 0, folded - steps)
    return p + cumulative_sum(turns, axis=axis, dtype=turns._value.dtype, include_initial=True)


def _border(x: Array, part: Array, axis: int) -> Array:
    """Returns what extends x along an axis. One number stands for a whole slice."""
    if rank(part):
        return part
    position = axis_of("diff", axis, rank(x))
    extents = x.shape if rank(x) > 1 else (1,)
    return broadcast_to(part, [1 if a == position else n for a, n in enumerate(extents)])
