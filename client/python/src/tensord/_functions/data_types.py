"""Data type functions."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import ml_dtypes
import numpy as np

from tensord._base.dtypes import (
    DEFAULT,
    KIND,
    Dtype,
    DtypeLike,
    Number,
    as_dtype,
    keeps_kind,
    promote,
    string,
)
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, from_data, hold, place_of, snapshot
from tensord._frontend.session import Session
from tensord._lazy import steps
from tensord._lazy.symbols import Symbol
from tensord._rpc.wire import choice

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "ui",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "uifc",
}


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    """The limits of a real floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: Dtype


@dataclasses.dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: Dtype


def astype(
    x: Operand, dtype: DtypeLike, /, *, copy: bool = True, device: Session | None = None
) -> Array:
    """Returns the elements in another dtype.

    Integers wrap, and floats are truncated. One that is out of range saturates and NaN becomes 0,
    with NumPy's warning.
    """
    dtype = as_dtype(dtype)
    if not isinstance(x, Array):
        session, is_placed = place_of((x,), device)
        x, copy = from_data(session, x, None, is_placed), False
    elif device is not None and device is not x.device:
        x, copy = x.to_device(device), False
    if x._value.dtype is dtype and x.dtype is dtype:  # The second may ask the server.
        return snapshot(x) if copy else x
    session = x._session
    session._connection.check_open()
    with session._scheduler.lock:
        result = hold(session, steps.cast(x._read(), dtype), x._base.is_placed)
    result._is_scalar = x._is_scalar
    return result


def can_cast(from_: DtypeLike | Array, to: DtypeLike, /, casting: str = "safe") -> bool:
    """Returns whether promotion would turn one dtype into the other, or another rule allows it."""
    choice("casting", casting, "no", "equiv", "safe", "same_kind", "unsafe")
    source, target = _dtype_of(from_), as_dtype(to)
    if casting == "safe":
        return keeps_kind(source, target) and promote((source, target)) is target
    if casting == "same_kind":
        return keeps_kind(source, target)
    return casting == "unsafe" or source is target


def finfo(type: DtypeLike | Array, /) -> FloatInfo:
    """Returns the limits of a floating-point dtype, or of a complex one's parts."""
    dtype = _dtype_of(type)
    if KIND[dtype] not in "fc":
        raise InvalidValueError(
            f"finfo: {dtype} is not a floating-point dtype", "DTYPE_UNSUPPORTED"
        )
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    eps, high, low, normal = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, high, low, normal, as_dtype(info.dtype))


def iinfo(type: DtypeLike | Array, /) -> IntegerInfo:
    """Returns the limits of an integer dtype."""
    dtype = _dtype_of(type)
    if KIND[dtype] not in "ui":
        raise InvalidValueError(f"iinfo: {dtype} is not an integer dtype", "DTYPE_UNSUPPORTED")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def limits(dtype: Dtype) -> tuple[float, float]:
    """Returns the numbers that no element of a dtype is below, and above."""
    if KIND[dtype] in "ui":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if KIND[dtype] == "b" else (-math.inf, math.inf)


def isdtype(dtype: DtypeLike, kind: DtypeLike | tuple[DtypeLike, ...]) -> bool:
    """Returns whether the dtype is a given one, or of a kind such as "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise InvalidValueError(f"isdtype: {kind!r} is not one of the kinds {list(_KINDS)}")
    return KIND[as_dtype(dtype)] in _KINDS[kind]


def result_type(*arrays_and_dtypes: Array | DtypeLike | Number) -> Dtype:
    """Returns the dtype that promotion gives."""
    if not arrays_and_dtypes:
        raise InvalidValueError("result_type needs at least one array or dtype")
    given = [x.example if isinstance(x, Symbol) else x for x in arrays_and_dtypes]
    return promote(type(x) if type(x) in DEFAULT else _dtype_of(x) for x in given)


def _dtype_of(source: Any) -> Dtype:
    if not isinstance(source, Array | np.ndarray | np.generic):
        return as_dtype(source)
    return string if (dtype := source.dtype).kind == "U" else as_dtype(dtype)
