"""Errors that depend on elements, or on extents not yet known, raised without a download."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensord._base.callers import origin
from tensord._base.errors import Error, InvalidValueError
from tensord._frontend.array import Array, value_of
from tensord._functions import logic
from tensord._functions.extents import apply_typed, extent
from tensord._lazy.graph import UNKNOWN, Step, Value
from tensord._rpc import wire


def provided(x: Array, condition: Array, name: str, claim: str) -> Array:
    """Returns x, which fails when it is needed unless the condition is true everywhere.

    Args:
        x: The array to go on with.
        condition: Bools.
        name: The function that the error blames.
        claim: The condition as a clause, such as "no weight is negative".
    """
    session = x.device
    with session._scheduler.lock:
        holds = value_of(session, logic.all(condition))
        guard = Step(wire.Op(name, guard={"value": 1, "what": claim}), (holds,), 0, origin())
        # A guard has no result. As a parameter that the op never reads, it goes into each program
        # that needs x, and takes x along when it fails.
        op = wire.Op("copy", index={})
        op.late.append(wire.Late(session._scheduler, "", Value(holds.dtype, (), guard), 0))
        return apply_typed(op, [x], x._value.dtype, x._value.shape)


def checked(
    x: Array,
    test: Callable[[Any], Any],
    name: str,
    claim: str,
    error: type[Error] = InvalidValueError,
) -> Array:
    """Returns an argument that must pass a test, which uses only operators and subscripts.

    If the caller gave the elements, `error` is raised at once. Otherwise this is `provided`.
    """
    elements = x._value.data
    if elements is None:
        return provided(x, test(x), name, claim)
    if not test(elements).all():
        raise error(f"{name} requires that {claim}")
    return x


def matched(
    x: Array,
    model: Array,
    name: str,
    what: str,
    axes: Sequence[int] | None = None,
    error: type[Error] = InvalidValueError,
) -> Array:
    """Returns x, which must have the model's extents on these axes, or its whole shape.

    It is for the arguments that an op would otherwise broadcast.
    """
    claim = f"{what} have the same shape"
    mismatch = error(f"{name} requires that {claim}", "SHAPE_MISMATCH")
    if axes is None and x.ndim != model.ndim:
        raise mismatch
    may_change = x._value.provisional or model._value.provisional or x.device._scheduler.trace
    for axis in range(x.ndim) if axes is None else axes:
        extents = x._value.shape[axis], model._value.shape[axis]
        if (
            UNKNOWN not in extents
            and extents[0] != extents[1]
            and x.shape[axis] != model.shape[axis]
        ):
            raise mismatch
        if may_change or UNKNOWN in extents:
            x = provided(x, extent(x, axis) == extent(model, axis), name, claim)
    return x
