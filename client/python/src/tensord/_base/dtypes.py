"""The dtypes, which are NumPy's own objects, and their promotion."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from tensord._base.errors import InvalidTypeError
from tensord.v1 import tensor_pb2

Dtype: TypeAlias = np.dtype[Any]
DtypeLike: TypeAlias = Dtype | type | str
Number: TypeAlias = bool | int | float | complex

bool_: Dtype = np.dtype(np.bool_)
uint8: Dtype = np.dtype(np.uint8)
uint16: Dtype = np.dtype(np.uint16)
uint32: Dtype = np.dtype(np.uint32)
uint64: Dtype = np.dtype(np.uint64)
int8: Dtype = np.dtype(np.int8)
int16: Dtype = np.dtype(np.int16)
int32: Dtype = np.dtype(np.int32)
int64: Dtype = np.dtype(np.int64)
float16: Dtype = np.dtype(np.float16)
bfloat16: Dtype = np.dtype(ml_dtypes.bfloat16)
float32: Dtype = np.dtype(np.float32)
float64: Dtype = np.dtype(np.float64)
complex64: Dtype = np.dtype(np.complex64)
complex128: Dtype = np.dtype(np.complex128)
# The first array of a StringDType keeps its text in that object, and each later one gets an equal
# object of its own. So this one is spent on an empty array, and `as_dtype` leads back to it.
string: Dtype = np.empty(0, np.dtypes.StringDType()).dtype

TO_WIRE: dict[Dtype, tensor_pb2.Dtype] = {
    bool_: tensor_pb2.DTYPE_BOOL,
    uint8: tensor_pb2.DTYPE_U8,
    uint16: tensor_pb2.DTYPE_U16,
    uint32: tensor_pb2.DTYPE_U32,
    uint64: tensor_pb2.DTYPE_U64,
    int8: tensor_pb2.DTYPE_I8,
    int16: tensor_pb2.DTYPE_I16,
    int32: tensor_pb2.DTYPE_I32,
    int64: tensor_pb2.DTYPE_I64,
    float16: tensor_pb2.DTYPE_F16,
    bfloat16: tensor_pb2.DTYPE_BF16,
    float32: tensor_pb2.DTYPE_F32,
    float64: tensor_pb2.DTYPE_F64,
    complex64: tensor_pb2.DTYPE_C64,
    complex128: tensor_pb2.DTYPE_C128,
    string: tensor_pb2.DTYPE_STRING,
}
FROM_WIRE = {code: dtype for dtype, code in TO_WIRE.items()}
OF_NUMBERS = [dtype for dtype in TO_WIRE if dtype is not string]

# NumPy's letters: b, u, i, f, c and T. NumPy itself does not know that bfloat16 is a float.
KIND = {dtype: "f" if dtype is bfloat16 else dtype.kind for dtype in TO_WIRE}
# A number can be cast to a kind of the same or a higher level without losing its meaning.
_LEVELS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3, "T": 4}
LEVEL = {dtype: _LEVELS[kind] for dtype, kind in KIND.items()}
# The dtype of a Python number on its own.
DEFAULT: dict[type, Dtype] = {bool: bool_, int: int64, float: float64, complex: complex128}


def as_dtype(dtype: DtypeLike) -> Dtype:
    """Returns tensord's dtype for anything that names one to NumPy, in either byte order."""
    try:
        known = np.dtype(dtype)
        return FROM_WIRE[TO_WIRE[known if known.isnative else known.newbyteorder()]]
    except (KeyError, TypeError):
        if dtype is str:
            return string
        raise InvalidTypeError(f"tensord has no dtype {dtype!r}", "DTYPE_UNSUPPORTED") from None


def wire_dtype(dtype: DtypeLike | None) -> int:
    """Returns the protocol's code for a `dtype=` argument."""
    return tensor_pb2.DTYPE_UNSPECIFIED if dtype is None else TO_WIRE[as_dtype(dtype)]


def keeps_kind(source: Dtype, target: Dtype) -> bool:
    """Returns whether NumPy's rule "same_kind" allows a cast."""
    if source is string or target is string:
        return source is target
    return "buifc".index(KIND[source]) <= "buifc".index(KIND[target])


def promote(operands: Iterable[Dtype | type]) -> Dtype:
    """Returns the common dtype of dtypes and of the types of Python numbers, which are weak."""
    given = list(operands)
    if texts := sum(operand is string for operand in given):
        if texts < len(given):
            raise InvalidTypeError("strings and numbers have no common dtype", "DTYPE_UNSUPPORTED")
        return string
    result, weak = bool_, bool_
    for operand in given:
        if isinstance(operand, type):
            weak = np.promote_types(weak, DEFAULT[operand])
        else:
            result = _promote_pair(result, operand)
    if LEVEL[weak] <= LEVEL[result]:
        return result
    return _promote_pair(result, complex64) if KIND[result] == "f" else as_dtype(weak)


def _promote_pair(a: Dtype, b: Dtype) -> Dtype:
    if b is bfloat16:
        a, b = b, a
    if a is not bfloat16:
        return as_dtype(np.promote_types(a, b))
    if b is bfloat16 or b.itemsize == 1:
        return bfloat16
    return as_dtype(np.promote_types(float32, b))
