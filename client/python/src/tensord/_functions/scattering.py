"""`at` of a ufunc: an update in place in which a position counts as often as it is listed."""

from __future__ import annotations

import math
from typing import Any

from tensord._base.dtypes import KIND, Dtype, bool_, int64
from tensord._frontend.array import Array, Operand, apply
from tensord._functions import folds
from tensord._functions.creation import arange
from tensord._functions.extents import extent
from tensord._functions.folds import Columns, Combine
from tensord._functions.indexing import take
from tensord._functions.manipulation import broadcast_arrays, broadcast_to, moveaxis, ravel, reshape
from tensord._functions.operands import among, beside, cast, common_dtype, rank
from tensord._functions.outputs import check_cast
from tensord._functions.searching import nonzero, searchsorted, where
from tensord._functions.sorting import argsort
from tensord._lazy import writes
from tensord._lazy.graph import Value
from tensord._rpc import wire

# Passing over this many elements of an array costs less than sorting one position.
_MOST_PER_SELECTED = 8


def combine_at(name: str, combine: Combine, x: Array, key: Any, values: Operand) -> None:
    """Combines values with `x[key]`, in one write that costs what the selection does."""
    scheduler = x._session._scheduler
    with scheduler.lock:
        scheduler.resending(lambda: _combine_at(name, combine, x, key, values))


def _combine_at(name: str, combine: Combine, x: Array, key: Any, values: Operand) -> None:
    dtype = x._value.dtype
    values = among(values, x, dtype=common_dtype(x, values))
    # Sums of integers wrap to the same result whether they are narrowed first or last.
    if not (
        name in ("add", "subtract") and KIND[values._value.dtype] in "ui" and KIND[dtype] == "u"
    ):
        check_cast(f"{name}.at", values._value.dtype, dtype, "same_kind")
    if name == "subtract":
        name, combine, values = "add", Array.__add__, -values
    x[key]  # This checks the key.
    entries = _entries(x, key)
    listed = [at for at, entry in enumerate(entries) if isinstance(entry, Array)]
    if not listed:  # Nothing else can name a position twice.
        x[key] = cast(combine(x[key], values), dtype)
        return

    # The indices become vectors, and the values get one axis in the place of the indices' axes.
    indices = broadcast_arrays(*[entries[at] for at in listed])
    place, merged = _place(entries, rank(x)), rank(indices[0])
    for at, index in zip(listed, indices, strict=True):
        entries[at] = ravel(index)
    is_one_axis = sum(entry is not ... and not _is_whole(entry) for entry in entries) == 1
    op = _server_op(name, dtype, values)
    is_one_step = op is not None and is_one_axis and x._view is None
    if merged != 1 or not is_one_step:
        shape = x[key].shape
        if op is not None and not is_one_step and _is_small(x, math.prod(shape)):
            _scatter_whole(op, x, key, broadcast_to(values, shape))
            return
        flat = (*shape[:place], indices[0].size, *shape[place + merged :])
        values = reshape(broadcast_to(values, shape), flat)
    if op is not None and is_one_step:
        _scatter_in_place(op, x, entries[listed[0]], values, place)
        return

    # Sorting brings each position's values together.
    cells = among(0, x)
    for at in listed:
        count = extent(x, _axis(entries, at, rank(x)))
        cells = cells * count + cast(entries[at], int64) % count
    order = argsort(cells)
    for at in listed:
        entries[at] = entries[at][order]
    key, cells, values = tuple(entries), cells[order], take(values, order, place)
    if op is not None:
        firsts = searchsorted(cells, cells)
        x[key] = take(_scattered(op, x[key], firsts, values, place), firsts, place)
        return

    def within_runs(earlier: Columns, later: Columns) -> Columns:
        return [later[0], where(earlier[0] == later[0], combine(earlier[1], later[1]), later[1])]

    # A position's last running total is written last.
    rows = moveaxis(values, place, 0)
    runs = cells[(..., *[None] * (rank(rows) - 1))]
    _, totals = folds.scan(within_runs, [runs, rows], indices[0].size)
    x[key] = cast(combine(x[key], moveaxis(totals, 0, place)), dtype)


def _server_op(name: str, dtype: Dtype, values: Array) -> str | None:
    """Returns the op that combines values into elements of that dtype as NumPy does, if any."""
    if name == "add" and dtype is not bool_:
        return "scatter_add"
    # Narrowing integers first would change their order.
    if name in ("maximum", "minimum") and (values._value.dtype is dtype or KIND[dtype] == "f"):
        return "scatter_max" if name == "maximum" else "scatter_min"
    return None


def _scattered(op: str, x: Array, positions: Array, values: Array, axis: int) -> Array:
    return apply(wire.Op(op, **{op: {"axis": axis}}), x, positions, cast(values, x._value.dtype))


def _is_small(x: Array, selected: int) -> bool:
    """Returns whether passing over x costs about what a selection of so many elements does."""
    # Comparing traced extents would tie the program to the outcome.
    size = x.size
    return type(size) is type(selected) is int and 0 < size <= _MOST_PER_SELECTED * selected


def _scatter_whole(op: str, x: Array, key: Any, values: Array) -> None:
    """Computes all of x, as a vector, without sorting the positions."""
    cells = ravel(reshape(beside(x, arange, x.size), x.shape)[key])
    x[...] = reshape(_scattered(op, ravel(x), cells, ravel(values), 0), x.shape)


def _scatter_in_place(op: str, x: Array, positions: Array, values: Array, axis: int) -> None:
    """Copies nothing large, and changes nothing if a position is bad."""

    def edited(*_: object) -> Value:
        return _scattered(op, x, positions, values, axis)._value

    writes.edit(x._session._scheduler, x._base, edited, can_fail=True)


def _entries(x: Array, key: Any) -> list[Any]:
    """Returns a key's entries, with lists and masks as arrays of positions."""
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if isinstance(entry, list | tuple) and not entry:
            entry = among(entry, x, dtype=int64)
        if isinstance(entry, list | tuple | range | Array) or getattr(entry, "shape", None):
            index = among(entry, x)
            entries += nonzero(index) if index._value.dtype is bool_ else [index]
        else:
            entries.append(entry)
    return entries


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _axis(entries: list[Any], at: int, ndim: int) -> int:
    """Returns the axis that an entry selects along."""
    if any(entry is ... for entry in entries[:at]):
        return ndim - sum(entry is not None for entry in entries[at:])
    return sum(entry is not None for entry in entries[:at])


def _place(entries: list[Any], ndim: int) -> int:
    """Returns where a selection has the indices' axes: in their place if they stand together."""
    advanced = [
        at
        for at, entry in enumerate(entries)
        if not (entry is None or entry is ... or isinstance(entry, slice))
    ]
    first = advanced[0]
    if advanced[-1] - first >= len(advanced):
        return 0
    return _axis(entries, first, ndim) + sum(entry is None for entry in entries[:first])
