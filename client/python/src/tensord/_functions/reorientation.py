"""NumPy's views that turn, mirror or slide over an array."""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._functions.creation import arange
from tensord._functions.indexing import take
from tensord._functions.manipulation import flip, moveaxis, permute_dims
from tensord._functions.operands import arrays, axis_of, rank
from tensord._rpc.wire import Ints, index, ints


def transpose(x: Operand, /, axes: Ints | None = None) -> Array:
    """Returns a view with the axes in this order, by default reversed."""
    return arrays(x)[0].T if axes is None else permute_dims(x, axes)


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Array:
    """Returns a view with two axes swapped."""
    [x] = arrays(x)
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
    [x] = arrays(x)
    plane = [axis_of("rot90", axis, rank(x)) for axis in axes]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise InvalidValueError(f"rot90 needs two different axes, not {tuple(axes)}")
    turns = index(k) % 4
    mirrored = flip(x, axis=[[], plane[1:], plane, plane[:1]][turns])
    return swapaxes(mirrored, *plane) if turns % 2 else mirrored


def sliding_window_view(x: Operand, /, window_shape: Ints, axis: Ints | None = None) -> Array:
    """Returns every window of a shape along the axes, by default all, as new last axes."""
    [x] = arrays(x)
    widths = ints(window_shape)
    axes = [
        axis_of("sliding_window_view", a, rank(x))
        for a in ints(range(rank(x)) if axis is None else axis)
    ]
    if len(widths) != len(axes):
        raise InvalidValueError(
            f"sliding_window_view: {len(axes)} axes need as many extents, not {widths}"
        )
    extents = list(x.shape)
    for along, width in zip(axes, widths, strict=True):
        if not 0 <= width <= extents[along]:
            raise InvalidValueError(
                f"sliding_window_view: no window of {width} fits an extent of {extents[along]}"
            )
        extents[along] -= width - 1
        positions = arange(extents[along], device=x.device)[:, None] + arange(
            width, device=x.device
        )
        x = moveaxis(take(x, positions, along), along + 1, -1)
    return x
