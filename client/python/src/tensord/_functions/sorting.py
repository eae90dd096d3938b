"""Sorting functions. Every order is stable, and NaN is above every number."""

from __future__ import annotations

from typing import NamedTuple

from tensord._frontend.array import Array, Operand, apply, apply_many
from tensord._rpc.wire import Op, choice, integer


class TopKResult(NamedTuple):
    values: Array
    indices: Array


def argsort(
    x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Array:
    """Returns the positions that put the elements in order along the axis."""
    return apply(Op("argsort", argsort={"axis": axis, "descending": bool(descending)}), x)


def sort(x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """Returns the elements in order along the axis."""
    return apply(Op("sort", sort={"axis": axis, "descending": bool(descending)}), x)


def top_k(x: Operand, /, k: int, axis: int = -1, mode: str = "largest") -> TopKResult:
    """Returns the k "largest" or "smallest" elements along the axis, best first, and where.

    If the axis has fewer, all are returned. Ties go to the lowest position.
    """
    fields = {"k": integer(k), "axis": axis, "mode": choice("mode", mode, "largest", "smallest")}
    return TopKResult(*apply_many(Op("top_k", top_k=fields), (x,), 2))
