"""Reading and writing `x[key]`. The caller holds the scheduler's lock."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tensord._base import host
from tensord._base.dtypes import DEFAULT, KIND, LEVEL, Dtype, Number, string
from tensord._base.errors import Code, InvalidValueError, OutOfRangeError
from tensord._lazy import inference, steps
from tensord._lazy.graph import UNKNOWN, Shape, Value
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.sender import TINY_BYTES
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire

_LARGEST = {
    dtype: float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    for dtype, kind in KIND.items()
    if kind in "fc"
}


def _no_tensors(entry: object) -> Value:
    raise TypeError


class Key:
    """What stands between the brackets.

    Attributes:
        entries: Integers, slices of integers, None, Ellipsis, and values. An integer may be late.
        tensors: The values among them: masks and positions.
        late: Whether any integer is late.
    """

    def __init__(self, key: object, to_value: Callable[[object], Value] = _no_tensors) -> None:
        entries = key if isinstance(key, tuple) else (key,)
        self.entries = tuple([_entry(entry, to_value) for entry in entries])
        self.tensors = [entry for entry in self.entries if isinstance(entry, Value)]
        self.late = any(map(_is_late, self.entries))

    @functools.cached_property
    def index(self) -> wire.Op:
        """The op that reads the selection."""
        return wire.Op("index", index={"subscripts": self.subscripts()})

    def subscripts(self) -> list[dict[str, Any]]:
        """Returns a `Subscript` message for each entry."""
        return [_subscript(entry) for entry in self.entries]

    def is_like(self, other: Key) -> bool:
        """Returns whether both surely select the same."""
        return not (self.late or other.late) and self.entries == other.entries

    def picks_one(self, rank: int) -> bool:
        """Returns whether it has an integer for each axis, and nothing else."""
        return len(self.entries) == rank and all(
            isinstance(entry, int | wire.Late) or (isinstance(entry, Value) and not entry.shape)
            for entry in self.entries
        )

    def for_numpy(self) -> tuple[Any, ...]:
        """Returns a key without tensors as one that gives an array. Late integers are examples."""
        entries = tuple(map(_example, self.entries)) if self.late else self.entries
        return entries if Ellipsis in entries else (*entries, Ellipsis)

    def followed_by(self, other: Key) -> Key | None:
        """Returns one key that selects from any shape what the two do in turn, if that is easy."""
        mine, theirs = self.entries, other.entries
        if self.late or other.late or (Ellipsis in mine and len(mine) != len(theirs)):
            return None
        pairs = itertools.zip_longest(mine, theirs, fillvalue=slice(None))
        entries = tuple(itertools.starmap(_joined, pairs))
        return None if None in entries else Key(entries)

    def selection(self, shape: Shape, *, trusts: bool = False) -> Shape | None:
        """Returns the shape that a key without tensors selects, or None if that is in doubt.

        If it `trusts`, any integer is taken to be within an extent that depends on data.
        """
        if self.tensors or self.late or self.entries.count(Ellipsis) > 1:
            return None
        if UNKNOWN in shape and not trusts:
            return None
        spare = len(shape) - sum(e is not None and e is not Ellipsis for e in self.entries)
        if spare < 0:
            return None
        extents = iter(shape)
        result: list[int] = []
        for entry in self.entries:
            if entry is None:
                result.append(1)
            elif entry is Ellipsis:
                result += [next(extents) for _ in range(spare)]
            elif (extent := next(extents)) == UNKNOWN:
                result += [UNKNOWN] * isinstance(entry, slice)
            elif isinstance(entry, slice):
                result.append(len(range(*entry.indices(extent))))
            elif not -extent <= entry < extent:
                return None
        result += extents
        return tuple(result) if len(result) <= wire.MAX_RANK else None


def read(scheduler: Scheduler, source: Value, key: Key) -> Value:
    """Returns the selected elements."""
    shape = key.selection(source.shape, trusts=_cannot_ask(scheduler))
    if shape is None:
        return steps.record(scheduler, key.index, (source, *key.tensors))[0]
    data = None if source.data is None else source.data[key.for_numpy()]
    if data is not None and (host.size_of(data) <= TINY_BYTES or scheduler.trace is not None):
        return scheduler.constant(data)
    result = steps.record_typed(key.index, (source,), source.dtype, shape)
    result.data = data
    return result


def write(
    scheduler: Scheduler,
    target: Value,
    shown: Shape,
    key: Key,
    values: steps.Source,
    through: list[dict[str, Any]] | None = None,
    *,
    check: bool,
) -> Value:
    """Returns `target` with a selection replaced. A step that is sent at once needs no check.

    The key selects from the view, of the shape `shown`, that the ops in `through` make.
    """
    op = wire.Op("write", write={"subscripts": key.subscripts(), "through": through or None})
    sources = (target, values, *key.tensors)
    if check:
        shape = values.shape if isinstance(values, Value) else ()
        selection = key.selection(shown, trusts=_cannot_ask(scheduler))
        if selection is None or not _may_fill(shape, selection):
            return steps.record(scheduler, op, sources)[0]
    return steps.record_typed(op, sources, target.dtype, target.shape)


def surely_fits(values: Value | Number, dtype: Dtype) -> bool:
    """Returns whether the server will accept the values, unless an array's floats overflow."""
    if dtype is string:
        return isinstance(values, Value) and values.dtype is string
    if isinstance(values, Value):
        if KIND[dtype] in "ui":
            return LEVEL[values.dtype] <= LEVEL[dtype] and np.can_cast(values.dtype, dtype)
        return LEVEL[values.dtype] <= LEVEL[dtype]
    if LEVEL[DEFAULT[type(values)]] > LEVEL[dtype]:
        return False
    if type(values) is int and values not in inference.integer_range(dtype):
        return False
    return KIND[dtype] not in "fc" or not _LARGEST[dtype] < abs(values) < math.inf


def _cannot_ask(scheduler: Scheduler) -> bool:
    """A transaction learns an extent that depends on data only at its commit, which checks it."""
    return scheduler.staged is not None


def _may_fill(shape: Shape, selection: Shape) -> bool:
    if shape in ((), selection):
        return True
    return len(shape) == len(selection) and all(
        extent in (given, UNKNOWN) for given, extent in zip(shape, selection, strict=True)
    )


def _entry(entry: Any, to_value: Callable[[object], Value]) -> Any:
    if type(entry) in (int, wire.Late) or entry is None or entry is Ellipsis:
        return entry
    if isinstance(entry, Symbol):
        return (
            _entry(entry.force(), to_value)
            if type(entry.example) is not int
            else wire.clamped(entry)
        )
    if isinstance(entry, slice):
        bounds = [
            None if n is None else wire.clamped(n) for n in (entry.start, entry.stop, entry.step)
        ]
        if bounds[2] == 0:
            raise InvalidValueError("a slice's step cannot be 0")
        return slice(*bounds)
    if isinstance(entry, list | tuple) and not entry:
        entry = np.empty(0, np.int64)
    if (
        not isinstance(entry, bool)
        and hasattr(entry, "__index__")
        and not hasattr(type(entry), "shape")
    ):
        return operator.index(entry)
    if isinstance(entry, np.integer):
        return int(entry)
    try:
        value = to_value(entry)
    except TypeError:
        value = None
    if value is None or KIND[value.dtype] not in "bui":
        what = type(entry).__name__ if value is None else value.dtype
        raise _bad_index(
            f"an index is an integer, a slice, None, ... or an array of integers or bools, "
            f"not {what}"
        )
    return value


def _example(entry: Any) -> Any:
    if isinstance(entry, slice):
        return slice(*map(_example, (entry.start, entry.stop, entry.step)))
    return entry["value"] if isinstance(entry, wire.Late) else entry


def _joined(a: Any, b: Any) -> Any:
    """Returns the entry that does on any extent what two do in turn, or None if there is none."""
    if a is b is Ellipsis:
        return a
    if not all(isinstance(s, slice) and s.step is None and (s.start or 0) >= 0 for s in (a, b)):
        return None
    skipped = a.start or 0
    start = skipped + (b.start or 0)
    if b.stop is None:
        return slice(start, a.stop)
    if a.stop is not None and (a.stop < 0) != (b.stop < 0):
        return None
    if b.stop < 0:
        return slice(start, (a.stop or 0) + b.stop)
    return slice(start, skipped + b.stop if a.stop is None else min(a.stop, skipped + b.stop))


def _is_late(entry: Any) -> bool:
    parts = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else (entry,)
    return wire.Late in map(type, parts)


def _subscript(entry: Any) -> dict[str, Any]:
    if entry is None:
        return {"new_axis": {}}
    if entry is Ellipsis:
        return {"ellipsis": {}}
    if isinstance(entry, Value):
        return {"tensor": {}}
    if isinstance(entry, slice):
        parts = ("start", "stop", "step")
        return {"slice": {part: wire.integer(getattr(entry, part)) for part in parts}}
    if isinstance(entry, wire.Late):
        return {"at": entry}
    if not wire.INT64_MIN <= entry <= wire.INT64_MAX:
        raise _bad_index(f"an index of {entry.bit_length()} bits is out of range")
    return {"at": {"value": entry}}


def _bad_index(message: str) -> OutOfRangeError:
    return OutOfRangeError(message, "INDEX_OUT_OF_RANGE", Code.OUT_OF_RANGE)


EVERYTHING = Key(())
