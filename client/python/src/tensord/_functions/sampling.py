"""Random integers, orders and choices, with the arguments of NumPy's `Generator`."""

from __future__ import annotations

import math
from typing import Any

from tensord._base.dtypes import (
    KIND,
    Dtype,
    DtypeLike,
    as_dtype,
    float64,
    int32,
    int64,
    uint64,
    wire_dtype,
)
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, detached, from_data, seeded, session_of
from tensord._frontend.session import Session
from tensord._functions import statistics
from tensord._functions.creation import arange, zeros
from tensord._functions.data_types import finfo, iinfo
from tensord._functions.elementwise import log
from tensord._functions.extents import apply_typed
from tensord._functions.guards import checked, provided
from tensord._functions.indexing import scatter_add, take
from tensord._functions.manipulation import broadcast_to, reshape
from tensord._functions.operands import axis_of, cast, inputs, placed_by_arguments
from tensord._functions.random import uniform
from tensord._functions.searching import count_nonzero, nonzero, searchsorted
from tensord._functions.sorting import argsort, top_k
from tensord._rpc import wire

_TAKE = wire.Op("take", take={})
_LOW_WORD = 2**32 - 1
# Sorting draws is faster than a table of the population if that is this many times larger.
_SPARSE = 64


@placed_by_arguments
def integers(
    low: Operand,
    high: Operand | None = None,
    size: wire.Ints | None = None,
    dtype: DtypeLike = int64,
    endpoint: bool = False,
    *,
    seed: int | Array | None = None,
    device: Session | None = None,
) -> Array:
    """Returns integers from `low` up to `high`, or from 0 up to a single bound, each as likely.

    `high` is among them only with `endpoint`. The bounds may be arrays, which broadcast.
    """
    session, dtype = session_of((low, high, seed), device), as_dtype(dtype)
    if KIND[dtype] not in "bui":
        raise InvalidTypeError(
            f"random.integers: {dtype} is not an integer dtype", "DTYPE_UNSUPPORTED"
        )
    bounds: list[Any] = [wire.plain(x) for x in ((0, low) if high is None else (low, high))]
    low, high = (math.trunc(x) if isinstance(x, float) else x for x in bounds)
    if isinstance(high, int):
        high, endpoint = high - (not endpoint), True
        if isinstance(low, int) and wire.INT64_MIN <= low <= high < wire.INT64_MAX:
            return _between(low, high + 1, () if size is None else size, dtype, seed, session)
    low, high = (_within(session, x) for x in (low, high))
    return _between_arrays(low, high, endpoint, size, dtype, seed)


@placed_by_arguments
def permutation(
    x: Operand, axis: int = 0, *, seed: int | Array | None = None, device: Session | None = None
) -> Array:
    """Returns an array's slices along the axis in a random order, or the integers below x."""
    session = session_of((x, seed), device)
    if isinstance(count := wire.plain(x), int):
        return argsort(uniform(max(count, 0), seed=seed, device=session))
    x = _within(session, x)
    axis = axis_of("random.permutation", axis, x.ndim)
    return take(x, permutation(x.shape[axis], seed=seed, device=session), axis=axis)


def shuffle(x: Array, axis: int = 0, *, seed: int | Array | None = None) -> None:
    """Puts the array's slices along the axis in a random order, in place."""
    if not isinstance(x, Array):
        raise InvalidTypeError(f"random.shuffle: x must be a tensord array, not {type(x).__name__}")
    count = x.shape[axis_of("random.shuffle", axis, x.ndim)]
    # Reading and writing in one program loses no other client's update.
    x[...] = take(x, permutation(count, seed=seed, device=x.device), axis=axis)


@placed_by_arguments
def choice(
    a: Operand,
    size: wire.Ints | None = None,
    replace: bool = True,
    p: Operand | None = None,
    axis: int = 0,
    shuffle: bool = True,
    *,
    seed: int | Array | None = None,
    device: Session | None = None,
) -> Array:
    """Returns random slices of an array along the axis, or random integers below a.

    `p` has the probability of each. The sample is always in a random order.
    """
    name, session = "random.choice", session_of((a, p, seed), device)
    population, count = None, wire.plain(a)
    if not isinstance(count, int):
        a = _within(session, a)
        if a.ndim:
            population, count = a, a.shape[axis_of(name, axis, a.ndim)]
        elif KIND[a.dtype] in "ui":
            count = int(a)
        else:
            raise InvalidValueError(f"{name}: a must be an integer or an array with an axis")
    shape = () if size is None else tuple(wire.each(size))
    wanted = math.prod(shape)
    if wanted > 0 and (count < 1 or (not replace and wanted > count)):
        raise InvalidValueError(f"{name}: a population of {count} is too small for {wanted}")

    if p is not None:
        chosen = _by_chance(_chances(p, count, session), shape, replace, seed)
    elif replace or wanted == 0:
        chosen = _between(0, count if count > 0 else 1, shape, int64, seed, session)
    else:
        chosen = reshape(_distinct(wanted, count, seed, session), shape)
    return detached(chosen) if population is None else take(population, chosen, axis=axis)


def _within(session: Session, operand: Operand) -> Array:
    return inputs(operand)[0] if isinstance(operand, Array) else from_data(session, operand)


def _between(
    low: int, high: int, shape: wire.Ints, dtype: Dtype, seed: int | Array | None, session: Session
) -> Array:
    fields = {
        "distribution": "DISTRIBUTION_INTEGERS",
        "dtype": wire_dtype(dtype),
        "shape": wire.integers(shape),
        "low": wire.integer(low),
        "high": wire.integer(high),
    }
    return seeded(wire.Op("random.integers", random=fields), "random", seed, device=session)


def _between_arrays(
    low: Array,
    high: Array,
    endpoint: bool,
    size: Any,
    dtype: Dtype,
    seed: int | Array | None,
) -> Array:
    """Returns `integers` for bounds that the op does not take: arrays, and those beyond int64."""
    name = "random.integers"
    if any(KIND[x.dtype] not in "bui" for x in (low, high)):
        raise InvalidTypeError(f"{name}: the bounds must be integers", "DTYPE_UNSUPPORTED")
    least, most = (0, 1) if KIND[dtype] == "b" else (iinfo(dtype).min, iinfo(dtype).max)
    low = checked(low, lambda x: x >= least, name, f"the bounds fit {dtype}")
    high = checked(high, lambda x: x <= most + (not endpoint), name, f"the bounds fit {dtype}")
    low = provided(
        low, low <= high if endpoint else low < high, name, "there is an integer to draw"
    )
    first = cast(low, uint64)
    most_added = cast(high, uint64) - first - int(not endpoint)
    shape = most_added.shape if size is None else tuple(wire.each(size))
    most_added = broadcast_to(most_added, shape)
    # A random fraction of 128 bits times the number of integers, by long multiplication. That
    # favours none by more than one part in 2**64.
    words = _between(0, _LOW_WORD + 1, (4, *shape), uint64, seed, low.device)
    added = most_added & 0
    for place in range(4):
        word = words[place]
        lower = word * (most_added & _LOW_WORD) + word + (added & _LOW_WORD)
        added = word * (most_added >> 32) + (added >> 32) + (lower >> 32)
    return cast(first + added, dtype)


def _chances(p: Operand, count: int, session: Session) -> Array:
    name = "random.choice"
    p = _within(session, p)
    if p.ndim != 1 or p.shape[0] != count:
        raise InvalidValueError(f"{name}: p must be a vector of {count}", "SHAPE_MISMATCH")
    slack = math.sqrt(finfo(p.dtype if KIND[p.dtype] == "f" else float64).eps)
    p = checked(
        p,
        lambda p: (p >= 0).all() & (abs(p.sum(dtype=float64) - 1) <= slack),
        name,
        "p is not negative, and sums to 1",
    )
    return cast(p, float64)


def _by_chance(p: Array, shape: Any, replace: bool, seed: int | Array | None) -> Array:
    if replace:
        totals = statistics.cumulative_sum(p)
        draws = uniform(shape, seed=seed, device=p.device)
        return searchsorted(totals / totals[-1], draws, side="right")
    wanted = math.prod(shape)
    p = provided(p, count_nonzero(p) >= wanted, "random.choice", "enough of p is not zero")
    # Each waits for an exponential time at its rate, and the first to arrive are the sample.
    waits = log(-log(uniform(p.shape, seed=seed, device=p.device))) - log(p)
    return reshape(top_k(waits, wanted, mode="smallest").indices, shape)


def _distinct(wanted: int, count: int, seed: int | Array | None, session: Session) -> Array:
    """Returns distinct integers below `count`, in time that follows `wanted`."""
    if 2 * wanted > count:
        return permutation(count, seed=seed, device=session)[:wanted]
    # The sample is the first draws that repeat no earlier one. By Chernoff's bound there are too
    # few of those less than once in 10**40 times, and then the last lookup fails.
    draws = wanted + 2 * wanted * wanted // (3 * (count - wanted)) + 420
    drawn = _between(0, count, draws, int64, seed, session)
    if draws * _SPARSE < count:
        order = argsort(drawn)
        ordered, none = drawn[order], zeros(draws, int32, device=session)
        is_first = scatter_add(none, order[1:], ordered[1:] == ordered[:-1]) == 0
    else:
        turns = arange(draws, dtype=int32 if draws < 2**31 else int64, device=session)
        first_turns = zeros(count, turns._value.dtype, device=session)
        first_turns[drawn[::-1]] = turns[::-1]  # The last write stays.
        is_first = first_turns[drawn] == turns
    [firsts] = nonzero(is_first)
    # The count of firsts depends on data, but the sample's does not.
    operands = firsts, arange(wanted, device=session)
    return take(drawn, apply_typed(_TAKE, operands, int64, operands[1]._value.shape))
