"""Sorting functions. Every order is stable, and NaN is above every number."""

from __future__ import annotations

from typing import NamedTuple

from tensord._frontend.array import Array, Operand, apply, apply_many
from tensord._functions.manipulation import ravel
from tensord._rpc.wire import Op, choice, integer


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


def _order(name: str, x: Operand, axis: int | None, kind: str | None, descending: bool) -> Array:
    if kind is not None:  # A stable order is one that each of them may give.
        choice("kind", kind, "quicksort", "mergesort", "heapsort", "stable")
    op = Op(name, **{name: {"axis": axis, "descending": bool(descending)}})
    return apply(op, ravel(x) if axis is None else x)
