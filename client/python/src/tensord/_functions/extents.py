"""Extents and other integers that stay on the server.

`x.shape` may have to compute x, which a transaction cannot do. A function that counts with these
instead is deferred whole, even after a mask, and its stored program takes any extents.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base.dtypes import Dtype
from tensord._frontend.array import Array, apply, hold, place_of, sources, value_of
from tensord._lazy import steps
from tensord._lazy.graph import UNKNOWN, Shape, late
from tensord._rpc import wire


def extent(x: Array, axis: wire.Ints | None = None) -> Array:
    """Returns the product of some extents, by default of all, as the server finds them."""
    return apply(wire.Op("size", size={"axis": wire.axes(axis)}), x)


def positions(x: Array) -> Array:
    """Returns the position of each element in row-major order."""
    return apply(wire.Op("arange", fill={"how": "HOW_IOTA", "dtype": "DTYPE_I64"}), x)


def parameter(number: Array) -> wire.Late:
    """Returns an integer of rank 0 as a parameter for `apply_typed`. The caller holds the lock."""
    session = number.device
    return late(session._scheduler, value_of(session, number), 0)


def apply_typed(op: wire.Op, operands: Sequence[Array], dtype: Dtype, shape: Shape) -> Array:
    """Applies an op whose result's type the caller knows, even if the op's own rule cannot."""
    session, is_placed = place_of(operands)
    with session._scheduler.lock:
        value = steps.record_typed(op, sources(session, operands), dtype, shape)
        return hold(session, value, is_placed)


def leading(vector: Array, count: Array) -> Array:
    """Returns the first elements of a vector, as many as the server finds the count to be."""
    with vector.device._scheduler.lock:
        op = wire.Op("index", index={"subscripts": [{"slice": {"stop": parameter(count)}}]})
        return apply_typed(op, [vector], vector._value.dtype, (UNKNOWN,))


def is_empty(x: Array) -> bool:
    """Returns whether x has no elements.

    Where that cannot be known yet it is False, so the code for that case must fail on no elements
    unless it is right for them.
    """
    known = x._value.shape
    can_compute = x.device._scheduler.staged is None
    return (0 in known or (UNKNOWN in known and can_compute)) and bool(x.size == 0)
