"""NumPy's ways to join and split arrays, and to add or drop positions along an axis."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tensord._base.dtypes import DtypeLike, bool_, int64
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions.creation import arange, fill, ones, zeros
from tensord._functions.indexing import take
from tensord._functions.manipulation import concat, moveaxis, ravel, reshape, stack
from tensord._functions.operands import (
    among,
    arrays,
    axis_of,
    beside,
    cast,
    is_several,
    key_along,
    listed,
    rank,
)
from tensord._functions.searching import nonzero, where
from tensord._functions.sorting import argsort
from tensord._rpc.wire import Ints, index, ints


def atleast_1d(*operands: Operand) -> Any:
    """Returns each array with an axis if it has none. Several come as a tuple."""
    return _one_or_all([_at_least(1, x) for x in arrays(*operands)])


def atleast_2d(*operands: Operand) -> Any:
    """Returns each array with first axes added up to a rank of 2. Several come as a tuple."""
    return _one_or_all([_at_least(2, x) for x in arrays(*operands)])


def atleast_3d(*operands: Operand) -> Any:
    """Returns what `atleast_2d` does, with a last axis added to each matrix."""
    return _one_or_all([_deep(x) for x in arrays(*operands)])


def hstack(
    parts: Iterable[Operand], /, *, dtype: DtypeLike | None = None, casting: str = "same_kind"
) -> Array:
    """Returns the arrays joined along the second axis, or vectors end to end."""
    given = [_at_least(1, x) for x in arrays(*parts)]
    return concat(given, int(bool(given) and rank(given[0]) > 1), dtype=dtype, casting=casting)


def vstack(
    parts: Iterable[Operand], /, *, dtype: DtypeLike | None = None, casting: str = "same_kind"
) -> Array:
    """Returns the arrays joined along the first axis. A vector is a row."""
    return concat([_at_least(2, x) for x in arrays(*parts)], dtype=dtype, casting=casting)


def dstack(parts: Iterable[Operand], /) -> Array:
    """Returns the arrays joined along the third axis, after `atleast_3d`."""
    return concat([_deep(x) for x in arrays(*parts)], 2)


def column_stack(parts: Iterable[Operand], /) -> Array:
    """Returns the arrays joined along the second axis. A vector is a column."""
    return concat([x if rank(x) > 1 else _at_least(2, x).T for x in arrays(*parts)], 1)


def block(blocks: Any, /) -> Array:
    """Returns nested lists of arrays joined: the innermost along the last axis, and so on."""

    def join(nested: Any) -> tuple[Array, int]:
        if not isinstance(nested, list | tuple):
            return among(nested, blocks), 0
        joined = [join(item) for item in nested]
        if isinstance(nested, tuple) or len({depth for _, depth in joined}) != 1:
            raise InvalidValueError("block takes lists that are not empty, all equally deep")
        depth = joined[0][1] + 1
        ndim = max(depth, *[rank(x) for x, _ in joined])
        return concat([_at_least(ndim, x) for x, _ in joined], -depth), depth

    return detached(join(blocks)[0])


def array_split(x: Operand, /, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Returns views cut at these indices, or this many whose extents differ by at most 1."""
    x = among(x)
    axis = axis_of("array_split", axis, rank(x))
    if is_several(indices_or_sections):
        cuts = ints(listed(indices_or_sections))
    else:
        count = _sections(indices_or_sections)
        size, longer = divmod(x.shape[axis], count)
        cuts = [part * size + min(part, longer) for part in range(1, count)]
    return [x[key_along(axis, slice(*ends))] for ends in itertools.pairwise([None, *cuts, None])]


def split(x: Operand, /, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Returns views cut at these indices, or this many of equal extent."""
    x = among(x)
    if not is_several(indices_or_sections):
        length, count = x.shape[axis_of("split", axis, rank(x))], _sections(indices_or_sections)
        if length % count:
            raise InvalidValueError(f"split: {length} positions make no {count} equal parts")
    return array_split(x, indices_or_sections, axis)


def hsplit(x: Operand, /, indices_or_sections: Ints) -> list[Array]:
    """Returns `split` along the second axis, or a vector's only one."""
    x = among(x)
    return split(x, indices_or_sections, int(rank(x) > 1))


def vsplit(x: Operand, /, indices_or_sections: Ints) -> list[Array]:
    """Returns `split` along the first of at least two axes."""
    x = among(x)
    if rank(x) < 2:
        raise InvalidValueError(f"vsplit takes at least two axes, not {rank(x)}", "SHAPE_MISMATCH")
    return split(x, indices_or_sections, 0)


def dsplit(x: Operand, /, indices_or_sections: Ints) -> list[Array]:
    """Returns `split` along the third axis."""
    return split(x, indices_or_sections, 2)


def append(x: Operand, /, values: Operand, axis: int | None = None) -> Array:
    """Returns x followed by the values along the axis. Without one, both are flattened."""
    return concat([x, values], axis)


def delete(x: Operand, /, obj: Operand | slice, axis: int | None = None) -> Array:
    """Returns x without some slices along the axis. Without one, x is flattened."""
    x, axis = _along("delete", x, obj, axis)
    length = x.shape[axis]
    if type(obj) is int and -length <= obj < length:  # Two copies are faster than a gather.
        parts = slice(obj), slice(obj % length + 1, None)
        return concat([x[key_along(axis, part)] for part in parts], axis)
    kept = beside(x, ones, length, bool_)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return take(x, nonzero(kept)[0], axis)


def insert(x: Operand, /, obj: Operand | slice, values: Operand, axis: int | None = None) -> Array:
    """Returns x with values before some positions along the axis. Without one, x is flattened."""
    x, axis = _along("insert", x, (obj, values), axis)
    length = x.shape[axis]
    slots = beside(x, arange, length + 1)
    if isinstance(obj, slice):
        before = slots[:-1][obj]
    else:
        before = among(obj, x, dtype=int64 if isinstance(obj, list) and not obj else None)
        if rank(before) > 1:
            raise InvalidValueError("insert: the positions are one number or a vector")
        if before._value.dtype is bool_:
            before = nonzero(before)[0]
        # Indexing checks the range. A negative position counts from the end, not the last slot.
        before = slots[where(before < 0, cast(before, int64) - 1, before)]
    new = among(values, x, dtype=x._value.dtype)
    if before.size == 1:
        new = _at_least(rank(x), new)
        new = new if rank(before) else moveaxis(new, 0, axis)
        before = before + beside(x, zeros, new.shape[axis], int64)
    shape = [before.size if a == axis else n for a, n in enumerate(x.shape)]
    added = beside(x, zeros, shape, x._value.dtype)
    added[...] = new
    # Each new element moves up by the number of those that go before it.
    places = before + argsort(argsort(before))
    is_old = beside(x, ones, length + before.size, bool_)
    is_old[places] = False
    sources = is_old.cumsum() - 1
    sources[places] = beside(x, arange, length, length + before.size)
    return take(concat([x, added], axis), sources, axis)


def resize(x: Operand, /, new_shape: Ints) -> Array:
    """Returns an array of a shape, filled with the elements of x over and over."""
    x = among(x)
    if not x.size:
        return beside(x, zeros, new_shape, x._value.dtype)
    return take(x, beside(x, functools.partial(fill, dtype=int64), new_shape, "iota"), mode="wrap")


def apply_along_axis(
    func1d: Callable[..., Operand], axis: int, arr: Operand, *args: Any, **kwargs: Any
) -> Array:
    """Returns a function's results for the vectors along an axis. It is called once for each."""
    x = among(arr)
    axis = axis_of("apply_along_axis", axis, rank(x))
    vectors = moveaxis(x, axis, -1)
    others = vectors.shape[:-1]
    results = [func1d(vectors[position], *args, **kwargs) for position in np.ndindex(others)]
    if not results:
        raise InvalidValueError("apply_along_axis: there is no vector to apply the function to")
    stacked = stack([among(result, x) for result in results])
    whole = reshape(stacked, others + stacked.shape[1:])
    added = range(len(others), rank(whole))
    return detached(moveaxis(whole, added, range(axis, axis + len(added))))


def _along(name: str, x: Operand, others: object, axis: int | None) -> tuple[Array, int]:
    x = among(x, others)
    return (ravel(x), 0) if axis is None else (x, axis_of(name, axis, rank(x)))


def _at_least(ndim: int, x: Array) -> Array:
    return x if rank(x) >= ndim else x[(None,) * (ndim - rank(x))]


def _deep(x: Array) -> Array:
    return x if rank(x) > 2 else _at_least(2, x)[..., None]


def _one_or_all(results: Sequence[Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _sections(count: Any) -> int:
    sections = index(int(count) if isinstance(count, float) and count.is_integer() else count)
    if sections < 1:
        raise InvalidValueError(f"an array cannot be split into {sections} parts")
    return sections
