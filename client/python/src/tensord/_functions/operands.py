"""What a function that is composed of others needs to know about its arguments, for free."""

from __future__ import annotations

from typing import Any, SupportsIndex

from tensord._base.dtypes import DEFAULT, Dtype, as_dtype, float16, promote
from tensord._base.errors import AxisError, Code
from tensord._base.host import to_host
from tensord._frontend.array import Array, Operand, apply, from_data, holds_traceable, session_of
from tensord._functions.data_types import astype
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire


def arrays(*operands: Operand) -> list[Array]:
    """Returns the operands as arrays. Data goes to the session of the arrays among them."""
    session = session_of(operands)
    return [x if isinstance(x, Array) else from_data(session, x) for x in operands]


def common_dtype(*operands: Operand) -> Dtype:
    """Returns the dtype that the operands promote to. Python numbers are weak."""
    return promote(map(_dtype_or_weak_type, operands))


def promoted(*operands: Operand) -> list[Array]:
    """Returns the operands as arrays of their common dtype."""
    session, dtype = session_of(operands), common_dtype(*operands)
    return [
        cast(x, dtype) if isinstance(x, Array) else from_data(session, x, dtype) for x in operands
    ]


def inexact(*operands: Operand) -> list[Array]:
    """Returns what `promoted` does, with integers as the floats that are wide enough for them."""
    return [cast(x, promote((x._value.dtype, float16))) for x in promoted(*operands)]


def cast(x: Array, dtype: Dtype) -> Array:
    """Returns x in a dtype, which may be x itself."""
    return x if x._value.dtype is dtype else astype(x, dtype)


def rank(x: Array) -> int:
    """Returns the number of axes."""
    return len(x._value.shape)


def axis_of(name: str, axis: SupportsIndex, ndim: int) -> int:
    """Returns an axis counted from the first, or raises in the name of a function."""
    position = wire.index(axis)
    if not -ndim <= position < ndim:
        raise AxisError(
            f"{name}: an array of rank {ndim} has no axis {position}",
            "AXIS_OUT_OF_RANGE",
            Code.OUT_OF_RANGE,
        )
    return position % ndim


def extent(x: Array, axis: wire.Ints | None = None) -> Array:
    """Returns the product of some extents, by default of all, as the server finds them."""
    return apply(wire.Op("size", size={"axis": wire.axes(axis)}), x)


def _dtype_or_weak_type(operand: Any) -> Dtype | type:
    if isinstance(operand, Symbol):
        operand = operand.example
    if type(operand) in DEFAULT:
        return type(operand)
    if holds_traceable(operand):
        return arrays(operand)[0]._value.dtype
    return as_dtype(to_host(operand).dtype)
