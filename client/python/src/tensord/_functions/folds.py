"""Reductions and scans by any associative function, in a logarithmic number of steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tensord._base.dtypes import Dtype, DtypeLike, as_dtype
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions.manipulation import broadcast_to, concat, expand_dims, moveaxis, reshape
from tensord._functions.operands import among, axis_of, cast, rank
from tensord._functions.outputs import masked
from tensord._rpc.wire import Ints, ints

Combine: TypeAlias = Callable[[Array, Array], Array]
Columns: TypeAlias = Sequence[Array]


class Fold(NamedTuple):
    """What is known of an associative and commutative function.

    Attributes:
        reduce: The server's own reduction by it, if there is one.
        scan: The server's own scan by it, if there is one.
        identity: The result for no elements, where `reduce` does not know it.
        dtype: The dtype that it takes every operand in.
        widens: Whether `reduce` and `scan` take a dtype, and by default widen small integers.
    """

    reduce: Callable[..., Array] | None = None
    scan: Callable[..., Array] | None = None
    identity: float | None = None
    dtype: Dtype | None = None
    widens: bool = False


def reduce(
    combine: Combine,
    fold: Fold,
    x: Array,
    axis: Ints | None,
    dtype: DtypeLike | None,
    keepdims: bool,
    initial: Operand | None,
    where: Operand,
) -> Array:
    """Implements `reduce` of a ufunc."""
    if fold.widens and fold.reduce is not None:
        return fold.reduce(x, axis, dtype, keepdims=keepdims, initial=initial, where=where)
    x = _operand(combine, fold, x, dtype)
    if fold.reduce is not None and fold.dtype is None:
        return fold.reduce(x, axis, keepdims=keepdims, initial=initial, where=where)
    start = None if initial is None else among(initial, x, dtype=x._value.dtype)
    if fold.reduce is not None:
        result = fold.reduce(x, axis, keepdims=keepdims, where=where)
    else:
        # Without an identity the function is a choice, which repeats of `initial` do not change.
        neutral = start
        if fold.identity is not None:
            neutral = cast(among(fold.identity, x), x._value.dtype)
        result = _by_halves(combine, x, axis, keepdims, neutral, where)
    return result if start is None else combine(result, start)


def accumulate(combine: Combine, fold: Fold, x: Array, axis: int, dtype: DtypeLike | None) -> Array:
    """Implements `accumulate` of a ufunc."""
    if fold.scan is not None and fold.widens:
        return fold.scan(x, axis=axis, dtype=dtype)
    if fold.scan is not None:
        return fold.scan(_operand(combine, fold, x, dtype), axis)
    rows = moveaxis(_operand(combine, fold, x, dtype), axis, 0)
    [totals] = scan(lambda a, b: [combine(a[0], b[0])], [rows], rows.shape[0])
    return detached(moveaxis(totals, 0, axis))


def scan(combine: Callable[[Columns, Columns], Columns], columns: Columns, length: int) -> Columns:
    """Returns the running totals along the first axis of arrays that are combined together.

    The totals of adjacent pairs are those at odd positions, so the work is linear in the length.
    """
    if length < 2:
        return columns
    pairs = combine([x[:-1:2] for x in columns], [x[1::2] for x in columns])
    odd = scan(combine, pairs, length // 2)
    even = combine([x[: (length - 1) // 2] for x in odd], [x[2::2] for x in columns])
    totals = [detached(x) for x in columns]
    for total, at_odd, at_even in zip(totals, odd, even, strict=True):
        total[1::2], total[2::2] = at_odd, at_even
    return totals


def _operand(combine: Combine, fold: Fold, x: Array, dtype: DtypeLike | None) -> Array:
    """Returns x in the dtype that the function gives for it."""
    if dtype is not None:
        x = cast(x, as_dtype(dtype))
    return cast(x, combine(x, x)._value.dtype if fold.dtype is None else fold.dtype)


def _by_halves(
    combine: Combine,
    x: Array,
    axis: Ints | None,
    keepdims: bool,
    neutral: Array | None,
    where: Operand,
) -> Array:
    axes = [axis_of("reduce", a, rank(x)) for a in (range(rank(x)) if axis is None else ints(axis))]
    length = math.prod(x.shape[a] for a in axes)
    kept = [n for a, n in enumerate(x.shape) if a not in axes]
    if where is not True or not length:
        if neutral is None:
            raise InvalidValueError("reduce: this function needs `initial` if no element is left")
        x = masked(x, where, neutral)
    rows = reshape(moveaxis(x, axes, range(len(axes))), (length, *kept))
    if neutral is not None:
        rows = combine(rows, neutral) if length else broadcast_to(neutral, (1, *kept))
    while length > 1:
        half = length // 2
        combined = combine(rows[:half], rows[half : 2 * half])
        rows = concat([combined, rows[2 * half :]]) if length % 2 else combined
        length -= half
    return detached(expand_dims(rows[0], axes) if keepdims else rows[0])
