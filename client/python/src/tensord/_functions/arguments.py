"""The arrays and axes that a composed function is given, in the form that it works on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, detached, from_data, place_of
from tensord._functions.manipulation import moveaxis, reshape
from tensord._functions.operands import axis_of
from tensord._rpc.wire import Ints, ints


def inputs(*operands: Operand) -> list[Array]:
    """Returns the operands as arrays of one session, whose `dtype` and `ndim` are free."""
    session, is_placed = place_of(operands)
    found = [
        x
        if isinstance(x, Array) and x.device is session
        else from_data(session, x, None, is_placed)
        for x in operands
    ]
    return [detached(x) if x._base.value.is_shared else x for x in found]


def optional_inputs(*operands: Operand | None) -> list[Any]:
    """Returns `inputs`, with None for each operand that is None."""
    given = iter(inputs(*[x for x in operands if x is not None]))
    return [None if x is None else next(given) for x in operands]


def is_weak(operand: object) -> bool:
    """Returns whether it is a real Python number, which takes the dtype of the array beside it."""
    return isinstance(operand, int | float) and not isinstance(operand, np.generic)


def listed_axes(name: str, axis: Ints | None, rank: int) -> list[int]:
    """Returns the axes counted from the first. None stands for them all."""
    given = range(rank) if axis is None else ints(axis)
    axes = [axis_of(name, number, rank) for number in given]
    if len(set(axes)) != len(axes):
        raise InvalidValueError(f"{name}: {axis} has an axis twice")
    return axes


def merged_last(x: Array, axes: Sequence[int]) -> Array:
    """Returns x with these axes made into one, which comes last."""
    if len(axes) == x.ndim:
        return reshape(x, -1)
    moved = moveaxis(x, axes, range(-len(axes), 0))
    if len(axes) == 1:
        return moved
    kept, shape = x.ndim - len(axes), moved.shape
    return reshape(moved, (*shape[:kept], math.prod(shape[kept:])))
