"""Indexing functions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensord._base.dtypes import KIND, bool_, int64
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, elementwise, hold, values_for
from tensord._functions.creation import asarray
from tensord._functions.extents import extent
from tensord._functions.manipulation import broadcast_to, ravel, reshape
from tensord._functions.operands import among, arrays, cast, rank
from tensord._functions.outputs import Out, into
from tensord._functions.searching import nonzero, where
from tensord._rpc import wire
from tensord._rpc.wire import Ints, Op


def take(
    x: Operand, indices: Operand, /, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Array:
    """Returns the slices at these indices along the axis. Without an axis, x is flattened.

    A position out of range raises, unless the mode is "wrap" or "clip".
    """
    if isinstance(indices, list | tuple) and not indices:
        indices = np.empty(0, int64)
    if mode != "raise":
        x, indices = arrays(x, indices)
        indices = in_range(indices, extent(x, axis), mode)
    return into(out, apply(Op("take", take={"axis": axis}), x, indices))


def take_along_axis(x: Operand, indices: Operand, /, axis: int | None = -1) -> Array:
    """Returns, for each element of `indices`, the element of x at that position along the axis."""
    op = Op("take_along_axis", take_along_axis={"axis": axis})
    return apply(op, ravel(among(x, indices)) if axis is None else x, indices)


def scatter_add(x: Operand, indices: Operand, values: Operand, /, *, axis: int = 0) -> Array:
    """Returns x with values added at positions along the axis. Repeated positions add up.

    `indices` selects as in `take` if it has at most one axis, else as in `take_along_axis`.
    """
    if not isinstance(values, Array):
        x = among(x, indices, values)
        session = x.device
        with session._scheduler.lock:
            values = hold(session, values_for(session, values, x.dtype), x._base.is_placed)
    return apply(Op("scatter_add", scatter_add={"axis": axis}), x, indices, values)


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
    rest = in_range(asarray(indices), math.prod(extents), "raise")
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
    position = among(0, coordinates[0])
    for coordinate, n in zip(coordinates, dims, strict=True):
        position = position * n + in_range(coordinate, n, mode)
    return position


def in_range(positions: Array, count: Array | int, mode: str) -> Array:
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
    zeros = broadcast_to(among(0, positions), (count,))
    return positions + take(zeros, where(positions < 0, positions - count, positions))
