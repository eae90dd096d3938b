"""The fields that carry a tensor's elements, which alone are framed by hand.

A generated message copies a `bytes` field up to three more times. Measured in the client's CPU
time, that adds 15% to a download, 45% to an upload, and 25% or more to a call with an argument of
600 KB. Protobuf merges messages that are joined, so these parts can follow a serialised request.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tensord._base import host
from tensord._base.dtypes import TO_WIRE, Dtype, as_dtype
from tensord.v1.program_pb2 import Operand, Program
from tensord.v1.service_pb2 import (
    CallProgramRequest,
    DownloadResponse,
    ExecuteRequest,
    ExecuteStreamRequest,
    ExecuteStreamResponse,
    UploadRequest,
)
from tensord.v1.tensor_pb2 import Tensor

Bytes: TypeAlias = bytes | memoryview

_LENGTH_DELIMITED = 2
_LONGEST_PREFIX = 6
_MAP_VALUE = 2


def upload_message(chunk: Bytes) -> bytes:
    """Returns the `UploadRequest` that has these bytes as its data."""
    return _start(UploadRequest.DATA_FIELD_NUMBER, b"", len(chunk)) + chunk


def stream_message(request: Sequence[Bytes]) -> bytes:
    """Returns the `ExecuteStreamRequest` for the parts of an `ExecuteRequest`."""
    size = sum(map(len, request))
    return b"".join([_start(ExecuteStreamRequest.REQUEST_FIELD_NUMBER, b"", size), *request])


def data_of(message: bytes, kind: type[DownloadResponse | ExecuteStreamResponse]) -> Bytes:
    """Returns the data of a message, in place if it has no other field."""
    for size in range(2, min(len(message), _LONGEST_PREFIX) + 1):
        if message[:size] == _start(kind.DATA_FIELD_NUMBER, b"", len(message) - size):
            return memoryview(message)[size:]
    return kind.FromString(message).data


def literals(arrays: Mapping[str, host.Host], *, of_call: bool = False) -> list[Bytes]:
    """Returns the inputs of an `ExecuteRequest`, or the arguments of a `CallProgramRequest`."""
    parts: list[Bytes] = []
    for name, array in arrays.items():
        dtype = as_dtype(array.dtype)
        data = host.elements(array, dtype)
        parts += _literal_start(name, dtype, array.shape, len(data), of_call), data
    return parts


@functools.lru_cache(maxsize=4096)
def _literal_start(
    name: str, dtype: Dtype, shape: tuple[int, ...], size: int, of_call: bool
) -> bytes:
    key = Program.InputsEntry(key=name).SerializeToString()
    tensor = Tensor(dtype=TO_WIRE[dtype], shape=shape).SerializeToString()
    tensor += _start(Tensor.DATA_FIELD_NUMBER, b"", size)
    if of_call:
        entry = key + _start(_MAP_VALUE, _start(Operand.LITERAL_FIELD_NUMBER, tensor, size), size)
        return _start(CallProgramRequest.ARGUMENTS_FIELD_NUMBER, entry, size)
    program = _start(Program.INPUTS_FIELD_NUMBER, key + _start(_MAP_VALUE, tensor, size), size)
    return _start(ExecuteRequest.PROGRAM_FIELD_NUMBER, program, size)


def _start(field: int, head: bytes, rest: int) -> bytes:
    """Returns a field's tag, its length, and the head of its value, which `rest` bytes follow."""
    prefix, size = [field << 3 | _LENGTH_DELIMITED], len(head) + rest
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + head
