"""Indexing functions."""

from __future__ import annotations

from tensord._frontend.array import Array, Operand, apply, hold, session_of, values_for
from tensord._functions.creation import asarray
from tensord._rpc.wire import Op


def take(x: Operand, indices: Operand, /, *, axis: int | None = None) -> Array:
    """Returns the listed positions along the axis. Without an axis, x is flattened."""
    return apply(Op("take", take={"axis": axis}), x, indices)


def take_along_axis(x: Operand, indices: Operand, /, *, axis: int = -1) -> Array:
    """Returns, for each element of `indices`, the element of x at that position along the axis."""
    return apply(Op("take_along_axis", take_along_axis={"axis": axis}), x, indices)


def scatter_add(x: Operand, indices: Operand, values: Operand, /, *, axis: int = 0) -> Array:
    """Returns x with values added at positions along the axis. Repeated positions add up.

    `indices` selects as in `take` if it has at most one axis, else as in `take_along_axis`.
    """
    if not isinstance(values, Array):
        session = session_of((x, indices, values))
        x = asarray(x, device=session)
        with session._scheduler.lock:
            values = hold(session, values_for(session, values, x.dtype))
    return apply(Op("scatter_add", scatter_add={"axis": axis}), x, indices, values)
