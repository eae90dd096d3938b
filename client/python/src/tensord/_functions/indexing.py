"""Indexing functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensord._base.dtypes import DEFAULT, KIND, bool_, int64, wire_dtype
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, elementwise, hold, session_of, values_for
from tensord._functions.creation import arange, asarray
from tensord._functions.manipulation import broadcast_arrays, broadcast_to, ravel, reshape, stack
from tensord._functions.operands import arrays, axis_of, cast, common_dtype, extent, rank
from tensord._functions.outputs import Out, changing, into
from tensord._functions.searching import nonzero, where
from tensord._rpc import wire
from tensord._rpc.wire import Ints, Op


def take(
    x: Operand, indices: Operand, /, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Array:
    """Returns the listed positions along the axis. Without an axis, x is flattened.

    A position out of range raises, unless the mode is "wrap" or "clip".
    """
    if isinstance(indices, list | tuple) and not indices:
        indices = np.empty(0, int64)
    if mode != "raise":
        x, indices = arrays(x, indices)
        indices = _in_range(indices, extent(x, axis), mode)
    return into(out, apply(Op("take", take={"axis": axis}), x, indices))


def take_along_axis(x: Operand, indices: Operand, /, axis: int | None = -1) -> Array:
    """Returns, for each element of `indices`, the element of x at that position along the axis."""
    op = Op("take_along_axis", take_along_axis={"axis": axis})
    return apply(op, ravel(arrays(x, indices)[0]) if axis is None else x, indices)


def scatter_add(x: Operand, indices: Operand, values: Operand, /, *, axis: int = 0) -> Array:
    """Returns x with values added at positions along the axis. Repeated positions add up.

    `indices` selects as in `take` if it has at most one axis, else as in `take_along_axis`.
    """
    if not isinstance(values, Array):
        session = session_of((x, indices, values))
        x = asarray(x, device=session)
        with session._scheduler.lock:
            values = hold(session, values_for(session, values, x.dtype))
    return apply(Op("scatter_add", scatter_add={"axis": axis}), x, indices, values)


def put(x: Array, /, ind: Operand, v: Operand, mode: str = "raise") -> None:
    """Writes values, repeated as needed, at positions that count through x in row-major order."""
    with changing("put", x, ind, v) as target:
        _, positions, values = arrays(target, ind, v)
        positions = ravel(positions)
        if mode != "raise":
            positions = _in_range(positions, extent(target), mode)
        positions = where(positions < 0, positions + extent(target), positions)
        cycled = take(values, _iota(positions), mode="wrap")
        target[unravel_index(positions, target.shape)] = cycled


def put_along_axis(x: Array, /, indices: Operand, values: Operand, axis: int) -> None:
    """Writes values at the positions that `take_along_axis` would read."""
    with changing("put_along_axis", x, indices, values) as target:
        _, positions = arrays(target, indices)
        if rank(positions) != rank(target):
            raise InvalidValueError(
                f"put_along_axis: indices of rank {rank(positions)} do not suit an array of rank "
                f"{rank(target)}",
                "SHAPE_MISMATCH",
            )
        key = list(ix_(*[arange(n, device=target.device) for n in target.shape]))
        key[axis_of("put_along_axis", axis, len(key))] = positions
        target[tuple(key)] = values


def putmask(x: Array, /, mask: Operand, values: Operand) -> None:
    """Writes the values, repeated to the size of x, where the mask is true."""
    with changing("putmask", x, mask, values) as target:
        chosen = cast(arrays(target, mask)[1], bool_)
        if np.ndim(values):
            values = take(values, _iota(target)[chosen], mode="wrap")
        target[chosen] = values


def copyto(dst: Array, src: Operand, casting: str = "same_kind", where: Operand = True) -> None:
    """Writes `src`, broadcast, into `dst` where the mask is true."""
    session = session_of((dst, src, where))
    if type(src) in DEFAULT:
        src = asarray(src, dtype=common_dtype(dst, src), device=session)
    into(dst, broadcast_to(asarray(src, device=session), np.shape(dst)), where, casting)


def compress(condition: Operand, x: Operand, /, axis: int | None = None, out: Out = None) -> Array:
    """Returns the positions along the axis for which a vector is true."""
    condition, x = arrays(condition, x)
    if rank(condition) != 1:
        raise InvalidValueError("compress: the condition must be a vector", "SHAPE_MISMATCH")
    return take(x, nonzero(condition)[0], axis, out)


def extract(condition: Operand, x: Operand, /) -> Array:
    """Returns the elements for which the condition is true, in row-major order."""
    condition, x = arrays(condition, x)
    return compress(ravel(condition), x)


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Array:
    """Returns, for each element, the choice of the first condition that holds, else `default`."""
    if not len(condlist) == len(choicelist) > 0:
        raise InvalidValueError("select needs one choice for each condition, and at least one")
    session = session_of((*condlist, *choicelist, default))
    result = asarray(default, dtype=common_dtype(*choicelist, default), device=session)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        if common_dtype(condition) is not bool_:
            raise InvalidTypeError("select: a condition must hold bools", "DTYPE_UNSUPPORTED")
        result = where(condition, choice, result)
    return result


def choose(
    x: Operand, /, choices: Sequence[Operand], out: Out = None, mode: str = "raise"
) -> Array:
    """Returns, for each element of x, the element of the choice that it numbers."""
    numbers = asarray(x, device=session_of((x, choices)))
    dtype = common_dtype(*choices)
    numbers, *options = broadcast_arrays(
        numbers, *[asarray(option, dtype=dtype, device=numbers.device) for option in choices]
    )
    numbers = cast(numbers, int64) if numbers._value.dtype is bool_ else numbers
    return into(
        out, take_along_axis(stack(options), _in_range(numbers, len(options), mode)[None], 0)[0]
    )


def ix_(*vectors: Operand) -> tuple[Array, ...]:
    """Returns indices that select every combination of the positions in the vectors."""
    grid = []
    for axis, vector in enumerate(arrays(*vectors)):
        if rank(vector) != 1:
            raise InvalidValueError("ix_: each index must be a vector", "SHAPE_MISMATCH")
        positions = nonzero(vector)[0] if vector._value.dtype is bool_ else vector
        grid.append(reshape(positions, [-1 if a == axis else 1 for a in range(len(vectors))]))
    return tuple(grid)


def unravel_index(indices: Operand, shape: Ints, order: str = "C") -> tuple[Array, ...]:
    """Returns, for each axis of a shape, the coordinates of positions that count through it."""
    extents: list[Any] = list(shape) if isinstance(shape, Iterable) else [shape]
    is_reversed = wire.choice("order", order, "C", "F") == "ORDER_C"
    rest = _in_range(asarray(indices), math.prod(extents), "raise")
    coordinates = []
    for n in extents[::-1] if is_reversed else extents:
        coordinates.append(rest % n)
        rest = rest // n
    return tuple(coordinates[::-1] if is_reversed else coordinates)


def ravel_multi_index(
    multi_index: Sequence[Operand], dims: Sequence[int], mode: str = "raise"
) -> Array:
    """Returns the row-major positions of coordinates in a shape."""
    if len(multi_index) != len(dims):
        raise InvalidValueError(f"ravel_multi_index: {len(dims)} axes need as many coordinates")
    coordinates = arrays(*multi_index)
    position = asarray(0, device=coordinates[0].device)
    for coordinate, n in zip(coordinates, dims, strict=True):
        position = position * n + _in_range(coordinate, n, mode)
    return position


def _in_range(positions: Array, count: Array | int, mode: str) -> Array:
    """Returns positions brought into [0, count), or ones that fail when computed if any is not."""
    wire.choice("mode", mode, "raise", "wrap", "clip")
    if KIND[positions._value.dtype] not in "ui":
        raise InvalidTypeError(
            f"positions are integers, not {positions.dtype}", "DTYPE_UNSUPPORTED"
        )
    positions = cast(positions, int64)
    if mode == "wrap":
        return positions % count
    if mode == "clip":
        return elementwise("clip", positions, 0, count - 1)
    # The server checks positions as it takes from a broadcast zero, which needs no memory.
    zeros = broadcast_to(asarray(0, device=positions.device), (count,))
    return positions + take(zeros, where(positions < 0, positions - count, positions))


def _iota(like: Array) -> Array:
    return apply(Op("iota", fill={"how": "HOW_IOTA", "dtype": wire_dtype(int64)}), like)
