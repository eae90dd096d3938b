"""Data in this process: what users hand over as NumPy arrays, and NumPy arrays as wire bytes."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensord._base import dlpack, strings
from tensord._base.dtypes import (
    FROM_WIRE,
    KIND,
    Dtype,
    as_dtype,
    bfloat16,
    float64,
    int64,
    string,
    uint64,
)
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError, NumberOverflowError
from tensord.v1 import tensor_pb2

Host: TypeAlias = NDArray[Any]

CHUNK_BYTES = 1 << 20

_NESTED = (list, tuple, range, collections.deque)
_EXACT_IN_FLOAT64 = 2**53  # It holds every integer below this.


def to_host(source: object, dtype: Dtype | None = None) -> Host:
    """Returns `source` as a NumPy array of a dtype that tensord has, without a needless copy.

    `dtype` applies to Python's numbers and other objects. Data that has a dtype of numbers keeps
    it, since casts are the server's work. A list's integers are rounded only if floats are among
    them, or `dtype` asks for it.
    """
    if type(source) is np.ndarray and source.dtype in KIND:
        return source
    try:
        if isinstance(source, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask; pass its `filled()`")
        if isinstance(source, np.ndarray | np.generic):
            array = np.asarray(source)
        elif isinstance(source, (int, float, complex, str, *_NESTED)):
            if dtype is string or (dtype is None and _begins_with_text(source)):
                return strings.as_strings(source)
            array = np.asarray(source, dtype)
            if array.dtype.kind in "UT":  # NumPy has made text of the numbers before a string.
                return strings.as_strings(source)
            if dtype is None and may_have_lost_integers(array) and _is_integers(source):
                array = _exact_integers(source)
        elif isinstance(source, bytes):
            array = np.frombuffer(source, np.uint8)
        elif hasattr(source, "__dlpack__"):
            array = dlpack.consume(source)
        else:
            array = np.asarray(source)
        if array.dtype.kind in "OUT":
            if dtype is string or (dtype is None and _begins_with_text(array)):
                return strings.as_strings(array)
            if dtype is not None and array.dtype == object and array.ndim:
                array = array.astype(dtype)
    except Error:
        raise
    except OverflowError as error:
        raise NumberOverflowError(str(error), "VALUE_OUT_OF_RANGE") from None
    except TypeError as error:
        raise InvalidTypeError(str(error), "DTYPE_UNSUPPORTED") from None
    except ValueError as error:
        raise InvalidValueError(str(error)) from None
    if array.dtype.kind in "OSUT":
        wanted = "numbers or of strings" if dtype is None else dtype
        raise InvalidTypeError(
            f"cannot make an array of {wanted} from this {type(source).__name__}",
            "DTYPE_UNSUPPORTED",
        )
    as_dtype(array.dtype)
    return array


def _begins_with_text(source: object) -> bool:
    while isinstance(source, _NESTED) and source:
        source = source[0]
    if isinstance(source, np.ndarray):
        if source.dtype != object:
            return source.dtype.kind in "UT"
        # A column of text from pandas may be empty, or begin with a missing value.
        return not source.size or any(isinstance(element, str) for element in source.flat)
    return isinstance(source, str)


def may_have_lost_integers(array: Host) -> bool:
    """Returns whether NumPy may have rounded a list's integers in making this array of it.

    It takes int64 with uint64 for floats, as in [1, 2**63], and wider ones for objects.
    """
    if array.dtype == float64:
        return array.ndim > 0 and np.abs(array).max(initial=0) >= _EXACT_IN_FLOAT64
    return array.dtype.kind == "O"


def _is_integers(source: object) -> bool:
    if isinstance(source, _NESTED):
        return all(map(_is_integers, source))
    return isinstance(source, int) or np.asarray(source).dtype.kind in "biu"


def _exact_integers(source: object) -> Host:
    objects = np.asarray(source, object)
    numbers = list(map(int, objects.flat))
    low, high = min(numbers), max(numbers)
    for dtype in (uint64, int64):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return np.array(numbers, dtype).reshape(objects.shape)
    raise OverflowError(
        "no integer dtype holds these integers, as neither int64 nor uint64 does; "
        "to round them, use asarray with a floating-point dtype"
    )


def unchanged(source: object, dtype: Dtype) -> Host:
    """Returns numbers that are to take a dtype as they are, for the server to say if they fit.

    Python's numbers have no dtype of their own, so they get one that holds them.
    """
    if dtype is string:
        return to_host(source, string)
    try:
        array = to_host(source)
    except (NumberOverflowError, InvalidTypeError):  # It may have integers of over 64 bits.
        if KIND[dtype] in "ui":
            raise
        return to_host(source, np.promote_types(dtype, float64))
    if KIND[dtype] in "ui" and isinstance(source, (int, *_NESTED)):
        # NumPy takes [1.0, 2**61 + 1] for floats, which would round the integer.
        with contextlib.suppress(Error), np.errstate(invalid="ignore"):
            if KIND[array.dtype] in "buif" and np.array_equal(
                whole := to_host(source, dtype), array
            ):
                return whole
    return array


def little_endian(dtype: Dtype) -> Dtype:
    """Returns the dtype in the byte order of the wire."""
    return dtype if np.little_endian else dtype.newbyteorder("<")


def byte_count(dtype: Dtype, shape: Iterable[int]) -> int:
    """Returns the size of a tensor of numbers."""
    return math.prod(shape) * dtype.itemsize


def size_of(array: Host) -> int:
    """Returns the bytes that an array takes; for strings, at most."""
    return strings.size_bound(array) if array.dtype.kind == "T" else array.nbytes


def snapshot(array: Host) -> Host:
    """Returns a read-only, row-major copy in native byte order."""
    copy = np.array(array, as_dtype(array.dtype), order="C")
    copy.setflags(write=False)
    return copy


def elements(array: Host, dtype: Dtype) -> memoryview:
    """Returns the wire bytes of an array of this dtype, in any layout and byte order.

    They are its own memory if that is possible.
    """
    if dtype is string:
        return memoryview(strings.encode(array))
    return np.asarray(array, little_endian(dtype)).ravel().view(np.uint8).data


def from_tensor(tensor: tensor_pb2.Tensor) -> Host:
    """Returns a read-only array of the elements of a `Tensor` message."""
    dtype = FROM_WIRE[tensor.dtype]
    if dtype is string:
        array = strings.decode(tensor.data, tuple(tensor.shape))
        array.setflags(write=False)
        return array
    array = np.ndarray(tensor.shape[:], little_endian(dtype), tensor.data)
    return array.astype(dtype, copy=False)


def chunks(array: Host) -> Iterator[memoryview]:
    """Yields the wire bytes of an array of any layout. Each chunk is valid until the next."""
    if array.dtype == string:
        yield from strings.chunks(array, CHUNK_BYTES)
        return
    if array.dtype == bfloat16:
        array = array.view(np.uint16)  # It has no buffer format.
    dtype = little_endian(as_dtype(array.dtype))
    pieces = np.nditer(  # type: ignore[call-overload]  # NumPy's stubs lack "contig".
        array,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_flags=[["readonly", "contig"]],
        op_dtypes=[dtype],
        order="C",
        casting="equiv",
        buffersize=CHUNK_BYTES // dtype.itemsize,
    )
    for piece in pieces:
        yield piece.view(np.uint8).data
