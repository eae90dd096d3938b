"""What a function that is composed of others needs to know about its arguments, for free."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, SupportsIndex, TypeVar

import numpy as np

from tensord._base.dtypes import DEFAULT, KIND, Dtype, as_dtype, float16, promote
from tensord._base.errors import AxisError, Code, InvalidTypeError, InvalidValueError
from tensord._base.host import to_host
from tensord._frontend.array import Array, Operand, detached, from_data, holds_traceable, place_of
from tensord._frontend.device import Device
from tensord._functions.data_types import astype
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire

P = ParamSpec("P")
R = TypeVar("R", bound=Array | tuple[Array, ...])


def among(x: Operand, *others: object, dtype: Dtype | None = None) -> Array:
    """Returns x as an array in the session where it and the others belong. It may be x itself."""
    return _in_session(x, *place_of((x, *others)), dtype)


def arrays(*operands: Operand, dtype: Dtype | None = None) -> list[Array]:
    """Returns what `among` does for each of the operands."""
    session, is_placed = place_of(operands)
    return [_in_session(x, session, is_placed, dtype) for x in operands]


def inputs(*operands: Operand) -> list[Array]:
    """Returns `arrays` for a function that only reads them. Their `dtype` and `ndim` are free."""
    return [detached(x) if x._base.value.is_shared else x for x in arrays(*operands)]


def optional_inputs(*operands: Operand | None) -> list[Any]:
    """Returns `inputs`, with None for each operand that is None."""
    given = iter(inputs(*[x for x in operands if x is not None]))
    return [None if x is None else next(given) for x in operands]


def beside(model: Array, create: Callable[..., Array], *arguments: Any) -> Array:
    """Returns what a creation function makes in the model's session, as free to move as that is."""
    made = create(*arguments, device=model.device)
    return from_data(model.device, made, None, model._base.is_placed)


def placed_by_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a function that makes new arrays with `device=`, though the user may have chosen none.

    Its results are then as free to go to another session as its arguments are.
    """

    @functools.wraps(function)
    def placing(*args: P.args, **kwargs: P.kwargs) -> R:
        device: Any = kwargs.get("device")
        _, is_placed = place_of([*args, *kwargs.values()], device)
        results = function(*args, **kwargs)
        for result in results if isinstance(results, tuple) else (results,):
            result._base.is_placed = is_placed
        return results

    return placing


def common_dtype(*operands: Operand) -> Dtype:
    """Returns the dtype that the operands promote to. Python numbers are weak."""
    return promote(map(_dtype_or_weak_type, operands))


def is_weak(operand: object) -> bool:
    """Returns whether it is a real Python number, which takes the dtype of the array beside it."""
    return isinstance(operand, int | float) and not isinstance(operand, np.generic)


def is_several(argument: object) -> bool:
    """Returns whether it is a sequence or an array with an axis, and so not one number or word."""
    if isinstance(argument, Sequence):
        return not isinstance(argument, str)
    return bool(getattr(argument, "ndim", 0))


def listed(argument: Any) -> list[Any]:
    """Returns the entries of an argument that `is_several`, or else a list of it alone."""
    if not is_several(argument):
        return [argument]
    return list(argument.tolist() if hasattr(argument, "tolist") else argument)


def refuse_complex(name: str, *operands: Array) -> None:
    """Raises in the name of a function unless the arrays are real."""
    if any(KIND[x._value.dtype] == "c" for x in operands):
        raise InvalidTypeError(f"{name} takes no complex numbers", "DTYPE_UNSUPPORTED")


def promoted(*operands: Operand) -> list[Array]:
    """Returns the operands as arrays of their common dtype."""
    return arrays(*operands, dtype=common_dtype(*operands))


def inexact(*operands: Operand) -> list[Array]:
    """Returns what `promoted` does, with integers as the floats that are wide enough for them."""
    dtype = common_dtype(*operands)
    return arrays(*operands, dtype=dtype if KIND[dtype] in "fc" else promote((dtype, float16)))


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


def listed_axes(name: str, axis: wire.Ints | None, ndim: int) -> list[int]:
    """Returns the axes counted from the first. None stands for them all."""
    given = range(ndim) if axis is None else wire.ints(axis)
    axes = [axis_of(name, number, ndim) for number in given]
    if len(set(axes)) != len(axes):
        raise InvalidValueError(f"{name}: {axis} has an axis twice")
    return axes


def key_along(axis: int, entry: object) -> tuple[object, ...]:
    """Returns the subscript that has this entry for one axis, and takes all of the others."""
    return (*[slice(None)] * axis, entry)


def _dtype_or_weak_type(operand: Any) -> Dtype | type:
    if isinstance(operand, Array):
        return operand._value.dtype
    if isinstance(operand, Symbol):
        operand = operand.example
    if type(operand) in DEFAULT:
        return type(operand)
    if holds_traceable(operand):
        return arrays(operand)[0]._value.dtype
    return as_dtype(to_host(operand).dtype)


def _in_session(x: Operand, session: Device, is_placed: bool, dtype: Dtype | None) -> Array:
    if isinstance(x, Array) and x.device is session:
        return x if dtype is None else cast(x, dtype)
    return from_data(session, x, dtype, is_placed)
