"""Numbers that join an array and take its dtype, which must not change what they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensord._array import Array
from tensord._dtypes import DEFAULT, KIND, LEVEL, Dtype, as_dtype
from tensord._errors import InvalidTypeError, NumberOverflowError
from tensord._host import to_host
from tensord._symbols import Symbol


def fitted(name: str, operand: Any, dtype: Dtype) -> Any:
    """Returns the operand for `value_of` to give the dtype, which checks Python's integers.

    Raises if more than a float's precision could be lost. `name` is what errors call the op.
    """
    if isinstance(operand, list | tuple | range):
        kinds = set(map(type, operand))
        if not kinds <= DEFAULT.keys():
            return [fitted(name, item, dtype) for item in operand]
        for kind in kinds:
            _check_kind(name, DEFAULT[kind], dtype)
    elif isinstance(operand, Symbol):
        _check_kind(name, operand.value.dtype, dtype)
    elif type(operand) in DEFAULT:
        _check_kind(name, DEFAULT[type(operand)], dtype)
    elif isinstance(operand, Array):
        given = operand.dtype
        _check_kind(name, given, dtype)
        if _may_wrap(given, dtype):
            raise _needs_cast(name, given, dtype)
    else:
        operand = to_host(operand)
        given = as_dtype(operand.dtype)
        if operand.size:
            _check_kind(name, given, dtype)
            if _may_wrap(given, dtype):
                check_range(name, (int(operand.min()), int(operand.max())), dtype)
                return operand.astype(dtype)
    return operand


def _may_wrap(given: Dtype, dtype: Dtype) -> bool:
    return KIND[dtype] in "ui" and not np.can_cast(given, dtype)


def _check_kind(name: str, given: Dtype, dtype: Dtype) -> None:
    if LEVEL[given] > LEVEL[dtype]:
        raise _needs_cast(name, given, dtype)


def check_range(name: str, numbers: tuple[int, ...], dtype: Dtype) -> None:
    """Raises unless an integer dtype holds these numbers."""
    for number in numbers:
        if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise NumberOverflowError(
                f"{name}: the integer {number} does not fit {dtype}", "VALUE_OUT_OF_RANGE"
            )


def _needs_cast(name: str, given: Dtype, dtype: Dtype) -> InvalidTypeError:
    return InvalidTypeError(
        f"{name}: {dtype} cannot hold every {given}; cast with astype first if that is intended",
        "DTYPE_UNSUPPORTED",
    )
