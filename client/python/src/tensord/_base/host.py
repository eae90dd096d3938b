"""Data in this process: what users hand over as NumPy arrays, and NumPy arrays as wire bytes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensord._base import dlpack
from tensord._base.dtypes import FROM_WIRE, KIND, Dtype, as_dtype, bfloat16
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError, NumberOverflowError
from tensord.v1 import tensor_pb2

Host: TypeAlias = NDArray[Any]

CHUNK_BYTES = 1 << 20


def to_host(source: object, dtype: Dtype | None = None) -> Host:
    """Returns `source` as a NumPy array of a dtype that tensord has, without a needless copy.

    `dtype` applies to Python numbers and lists. Data that has a dtype keeps it, since casts are
    the server's work.
    """
    if type(source) is np.ndarray and source.dtype in KIND:
        return source
    try:
        if isinstance(source, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask; pass its `filled()`")
        if isinstance(source, np.ndarray | np.generic):
            array = np.asarray(source)
        elif isinstance(source, bool | int | float | complex | list | tuple | range):
            with np.errstate(over="ignore"):
                array = np.asarray(source, dtype)
        elif isinstance(source, bytes):
            array = np.frombuffer(source, np.uint8)
        elif hasattr(source, "__dlpack__"):
            array = dlpack.consume(source)
        else:
            array = np.asarray(source)
    except OverflowError as error:
        raise NumberOverflowError(str(error), "VALUE_OUT_OF_RANGE") from None
    except TypeError as error:
        raise InvalidTypeError(str(error), "DTYPE_UNSUPPORTED") from None
    except ValueError as error:
        raise InvalidValueError(str(error)) from None
    if array.dtype.kind in "OSU":
        raise InvalidTypeError(
            f"cannot make an array of numbers from this {type(source).__name__}",
            "DTYPE_UNSUPPORTED",
        )
    as_dtype(array.dtype)
    return array


def unchanged(source: object, dtype: Dtype) -> Host:
    """Returns numbers that are to take a dtype as they are, for the server to say if they fit.

    Python's numbers have no dtype of their own, so they get one that holds them.
    """
    try:
        array = to_host(source)
    except InvalidTypeError:  # It may have integers of over 64 bits.
        return to_host(source, dtype if KIND[dtype] in "ui" else np.promote_types(dtype, "d"))
    if KIND[dtype] in "ui" and isinstance(source, int | list | tuple | range):
        # NumPy takes [1, 2**63] for floats, which would round them.
        with contextlib.suppress(Error), np.errstate(invalid="ignore"):
            if KIND[array.dtype] != "c" and np.array_equal(whole := to_host(source, dtype), array):
                return whole
    return array


def little_endian(dtype: Dtype) -> Dtype:
    """Returns the dtype in the byte order of the wire."""
    return dtype if np.little_endian else dtype.newbyteorder("<")


def byte_count(dtype: Dtype, shape: Iterable[int]) -> int:
    """Returns the size of a tensor's elements."""
    return math.prod(shape) * dtype.itemsize


def snapshot(array: Host) -> Host:
    """Returns a row-major copy in native byte order."""
    return np.array(array, as_dtype(array.dtype), order="C")


def elements(array: Host, dtype: Dtype) -> memoryview:
    """Returns the wire bytes of an array of this dtype, in any layout and byte order.

    They are its own memory if that is possible.
    """
    return np.asarray(array, little_endian(dtype)).ravel().view(np.uint8).data


def from_tensor(tensor: tensor_pb2.Tensor) -> Host:
    """Returns a read-only array over the elements of a `Tensor` message."""
    dtype = FROM_WIRE[tensor.dtype]
    array = np.ndarray(tuple(tensor.shape), little_endian(dtype), tensor.data)
    return array.astype(dtype, copy=False)


def chunks(array: Host) -> Iterator[memoryview]:
    """Yields the wire bytes of an array of any layout. Each chunk is valid until the next."""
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
