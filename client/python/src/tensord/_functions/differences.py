"""Differences between neighbours along an axis."""

from __future__ import annotations

import math

from tensord._base.dtypes import KIND
from tensord._frontend.array import Array, Operand, apply, elementwise
from tensord._functions.manipulation import broadcast_to, concat, ravel
from tensord._functions.operands import among, arrays, axis_of, common_dtype, rank
from tensord._functions.statistics import cumulative_sum
from tensord._rpc.wire import Op, integer


def diff(
    x: Operand,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """Returns the nth differences between neighbours, after extending x at either end."""
    if type(n) is int and n == 0:
        return among(x)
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
