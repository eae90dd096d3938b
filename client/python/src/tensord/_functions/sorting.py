"""Sorting and partitioning. Every sort is stable, and NaN is above every number.

NumPy's functions put NaN last in a falling order too, so they sort the negated numbers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensord._base.dtypes import KIND
from tensord._base.errors import InvalidTypeError
from tensord._frontend.array import Array, Operand, apply, apply_many
from tensord._functions.extents import positions
from tensord._functions.guards import matched
from tensord._functions.indexing import take_along_axis
from tensord._functions.manipulation import ravel, reshape, unstack
from tensord._functions.numpy_dispatch import serves
from tensord._functions.operands import among, axis_of, common_dtype, inputs
from tensord._rpc.wire import Ints, Op, choice, integer, integers


class TopKResult(NamedTuple):
    values: Array
    indices: Array


def argsort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """Returns the positions that put the elements in order along the axis; None flattens."""
    return _order("argsort", x, axis, kind, descending)


def sort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Array:
    """Returns the elements in order along the axis; None flattens."""
    return _order("sort", x, axis, kind, descending)


def top_k(x: Operand, /, k: int, axis: int = -1, mode: str = "largest") -> TopKResult:
    """Returns the k "largest" or "smallest" elements along the axis, best first, and where.

    If the axis has fewer, all are returned. Ties go to the lowest position.
    """
    fields = {"k": integer(k), "axis": axis, "mode": choice("mode", mode, "largest", "smallest")}
    return TopKResult(*apply_many(Op("top_k", top_k=fields), (x,), 2))


def partition(a: Operand, kth: Ints, axis: int | None = -1, kind: str = "introselect") -> Array:
    """Returns the elements with the kth in its sorted place, and no larger one before it."""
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


@serves(np.argsort)
def _numpys_argsort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Array:
    if descending and _may_hold_nan(a):
        return argsort(-among(a), axis, kind)
    return argsort(a, axis, kind, descending=bool(descending))


@serves(np.sort)
def _numpys_sort(
    a: Operand,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Array:
    if descending and _may_hold_nan(a):
        return -sort(-among(a), axis, kind)
    return sort(a, axis, kind, descending=bool(descending))


def _numpys_top_k(
    a: Operand, k: int, /, *, axis: int = -1, mode: str = "largest", sorted: bool = True
) -> TopKResult:
    if mode == "largest" and _may_hold_nan(a):
        values, indices = top_k(-among(a), k, axis, "smallest")
        return TopKResult(-values, indices)
    return top_k(a, k, axis, mode)


if hasattr(np, "top_k"):
    serves(np.top_k)(_numpys_top_k)


def _may_hold_nan(a: Operand) -> bool:
    return KIND[common_dtype(a)] in "fc"


def _order(name: str, x: Operand, axis: int | None, kind: str | None, descending: bool) -> Array:
    if kind is not None:  # A stable order is one that each of them may give.
        choice("kind", kind, "quicksort", "mergesort", "heapsort", "stable")
    op = Op(name, **{name: {"axis": axis, "descending": bool(descending)}})
    return apply(op, ravel(x) if axis is None else x)


def _partition(name: str, a: Operand, kth: Ints, axis: int | None, kind: str) -> Array:
    choice("kind", kind, "introselect")
    op = Op(name, **{name: {"kth": integers(kth), "axis": axis}})
    return apply(op, reshape(a, -1) if axis is None else a)
