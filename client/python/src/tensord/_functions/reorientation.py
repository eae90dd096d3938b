"""NumPy's views that turn, mirror or slide over an array."""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, read_only, view_of
from tensord._functions.manipulation import broadcast_to, flip, moveaxis, permute_dims
from tensord._functions.operands import among, axis_of, rank
from tensord._rpc.wire import Ints, Op, index, integers, ints


def transpose(x: Operand, /, axes: Ints | None = None) -> Array:
    """Returns a view with the axes in this order, by default reversed."""
    return among(x).T if axes is None else permute_dims(x, axes)


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Array:
    """Returns a view with two axes swapped."""
    x = among(x)
    order = list(range(rank(x)))
    first, second = (axis_of("swapaxes", axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return permute_dims(x, order)


def fliplr(x: Operand, /) -> Array:
    """Returns a view that is reversed along the second axis."""
    return flip(x, axis=1)


def flipud(x: Operand, /) -> Array:
    """Returns a view that is reversed along the first axis."""
    return flip(x, axis=0)


def rot90(x: Operand, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """Returns a view turned k quarters, from the first of two axes toward the second."""
    x = among(x)
    plane = [axis_of("rot90", axis, rank(x)) for axis in axes]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise InvalidValueError(f"rot90 needs two different axes, not {tuple(axes)}")
    turns = index(k) % 4
    if turns % 2 == 0:
        return flip(x, plane if turns else ())
    return swapaxes(flip(x, plane[1] if turns == 1 else plane[0]), *plane)


def sliding_window_view(x: Operand, /, window_shape: Ints, axis: Ints | None = None) -> Array:
    """Returns a read-only view of every window along the axes, by default all, as new axes."""
    x = among(x)
    widths = ints(window_shape)
    axes = [
        axis_of("sliding_window_view", a, rank(x))
        for a in ints(range(rank(x)) if axis is None else axis)
    ]
    if len(widths) != len(axes):
        raise InvalidValueError(
            f"sliding_window_view: {len(axes)} axes need as many extents, not {widths}"
        )
    for along, width in zip(axes, widths, strict=True):
        x = moveaxis(_windows(moveaxis(x, along, -1), width), -2, along)
    return read_only(x)


def _windows(x: Array, width: int) -> Array:
    """Returns a view with the last axis as two: a window's start, and the position in it.

    Copies of an axis, end to end and cut into rows that are longer by one, each start one later.
    """
    *others, length = x.shape
    if not 0 <= width <= length:
        raise InvalidValueError(f"sliding_window_view: no window of {width} fits {length} elements")
    count = length - width + 1
    rows, columns = (width, count) if width < count else (count, width)
    copies = broadcast_to(x[..., None, :], (*others, rows + 1, length))
    joined = _as_shape(copies, (*others, (rows + 1) * length))[..., : rows * (length + 1)]
    shifted = _as_shape(joined, (*others, rows, length + 1))[..., :columns]
    return shifted.mT if width < count else shifted


def _as_shape(x: Array, shape: Ints) -> Array:
    """Returns a view, even where `reshape` would give a copy that misses later changes."""
    return view_of(x, Op("sliding_window_view", reshape={"shape": integers(shape)}))
