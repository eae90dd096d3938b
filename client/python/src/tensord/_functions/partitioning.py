"""Orders that are cheaper or richer than one sort: around a few positions, or by several keys."""

from __future__ import annotations

from typing import Any

from tensord._base.errors import InvalidTypeError
from tensord._frontend.array import Array, Operand, apply
from tensord._functions.arguments import inputs
from tensord._functions.conditions import matched
from tensord._functions.extents import positions
from tensord._functions.indexing import take_along_axis
from tensord._functions.manipulation import reshape, unstack
from tensord._functions.operands import axis_of
from tensord._functions.sorting import argsort
from tensord._rpc.wire import Ints, Op, choice, integers


def partition(a: Operand, kth: Ints, axis: int | None = -1, kind: str = "introselect") -> Array:
    """Returns the elements with those at `kth` in their sorted places, between the rest."""
    return _partition("partition", a, kth, axis, kind)


def argpartition(a: Operand, kth: Ints, axis: int | None = -1, kind: str = "introselect") -> Array:
    """Returns the positions that partition the elements."""
    return _partition("argpartition", a, kth, axis, kind)


def lexsort(keys: Any, axis: int = -1) -> Array:
    """Returns the positions that sort by the last key, its ties by the one before, and so on."""
    columns = inputs(*keys) if isinstance(keys, list | tuple) else unstack(*inputs(keys))
    if not columns:
        raise InvalidTypeError("lexsort: at least one key is needed")
    columns = [matched(key, columns[0], "lexsort", "the keys") for key in columns]
    if not columns[0].ndim:
        return positions(columns[0])
    axis = axis_of("lexsort", axis, columns[0].ndim)
    order = argsort(columns[0], axis=axis)
    for key in columns[1:]:
        ties_kept = argsort(take_along_axis(key, order, axis=axis), axis=axis)
        order = take_along_axis(order, ties_kept, axis=axis)
    return order


def _partition(name: str, a: Operand, kth: Ints, axis: int | None, kind: str) -> Array:
    choice("kind", kind, "introselect")
    op = Op(name, **{name: {"kth": integers(kth), "axis": axis}})
    return apply(op, reshape(a, -1) if axis is None else a)
