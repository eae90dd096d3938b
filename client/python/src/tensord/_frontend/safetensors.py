"""The safetensors format: the length of a JSON header, the header, then the tensors' bytes."""

from __future__ import annotations

import dataclasses
import functools
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np

from tensord._base import callers, host
from tensord._base.dtypes import OF_NUMBERS, TO_WIRE, complex128, float16
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend import archive
from tensord._frontend.archive import Entry, Export, invalid
from tensord._rpc.bulk import Bytes
from tensord.v1 import tensor_pb2

_METADATA = "__metadata__"
_TABLE_KEY = "tensord table"  # What the metadata says under the name of such a tensor.
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_CODES = {
    dtype: tensor_pb2.Dtype.Name(TO_WIRE[dtype]).removeprefix("DTYPE_")
    for dtype in OF_NUMBERS
    if dtype is not complex128
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
# float16 holds every value of these.
_FP8 = {
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
}


def read(file: BinaryIO, size: int) -> list[Entry]:
    """Returns the tensors of a file of this size, in the file's order.

    FP8 becomes float16. Tensors of other dtypes that tensord lacks are left out, with a warning.
    """
    header = _read_header(file, size)
    start = file.tell()
    seeking = threading.Lock()

    def read_range(position: int, end: int) -> Iterator[bytes]:
        def read_next(count: int) -> bytes:
            nonlocal position
            with seeking:
                file.seek(start + position)
                position += count
                return file.read(count)

        return archive.pieces(read_next, end - position)

    def read_fp8(code: str, position: int, end: int) -> Iterator[Bytes]:
        widened = np.arange(256, dtype=np.uint8).view(_FP8[code]).astype(float16)
        for piece in read_range(position, end):
            yield host.elements(widened[np.frombuffer(piece, np.uint8)], float16)

    spans, entries, unknown = {}, {}, []
    for name, fields in header.items():
        if name == _METADATA:
            continue
        code = fields.get("dtype") if isinstance(fields, dict) else None
        if not isinstance(code, str):
            raise invalid(f"{name!r} has no dtype")
        shape = archive.sizes(name, "shape", fields.get("shape"))
        span = spans[name] = archive.sizes(name, "data_offsets", fields.get("data_offsets"))
        if len(span) != 2 or span[0] > span[1]:
            raise invalid(f"{name!r}: its data_offsets are not a pair in order")
        if code in _DTYPES:
            archive.check_size(name, _DTYPES[code], shape, span[1] - span[0])
            entries[name] = Entry(name, _DTYPES[code], shape, functools.partial(read_range, *span))
        elif code in _FP8:
            archive.check_size(name, _FP8[code], shape, span[1] - span[0])
            entries[name] = Entry(name, float16, shape, functools.partial(read_fp8, code, *span))
        else:
            unknown.append(f"{name!r} is {code!r}")

    names = sorted(spans, key=spans.__getitem__)
    _check_spans({name: spans[name] for name in names}, start, size)
    if unknown and not entries:
        raise invalid(f"tensord has no dtype for any of its tensors: {unknown[0]}")
    if unknown:
        message = f"{file.name}: skipped, as tensord has no dtype for them: {', '.join(unknown)}"
        callers.warn(message, UserWarning)
    notes = metadata if isinstance(metadata := header.get(_METADATA), dict) else {}
    return [
        dataclasses.replace(entries[name], is_table_key=notes.get(name) == _TABLE_KEY)
        for name in names
        if name in entries
    ]


def _check_spans(spans: Mapping[str, Sequence[int]], start: int, size: int) -> None:
    """Raises unless the tensors, in this order, fill the file from `start` on."""
    covered = 0
    for name, (begin, end) in spans.items():
        if begin != covered:
            raise invalid(f"{name!r} does not begin where the tensor before it ends")
        covered = end
    if start + covered > size:
        raise invalid(f"the file is cut short: it has {size} of {start + covered} bytes")
    if start + covered < size:
        raise invalid("bytes follow its last tensor")


def _read_header(file: BinaryIO, size: int) -> dict[str, Any]:
    length = int.from_bytes(file.read(8), "little")
    try:
        if length > min(size - 8, _MAX_HEADER_BYTES):
            raise ValueError("its header would be longer than the file")
        header = json.loads(file.read(length).decode(), object_pairs_hook=_without_repeats)
        if not isinstance(header, dict):
            raise ValueError("its header is not an object")
    except (ValueError, RecursionError) as error:
        raise invalid(f"this is neither an .npz nor a whole safetensors file: {error}") from None
    return header


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise ValueError("its header gives a name twice")
    return found


def write(file: BinaryIO, tensors: Sequence[Export]) -> None:
    """Writes a whole file."""
    # Wide elements come first, so that every tensor is aligned.
    tensors = sorted(tensors, key=lambda tensor: -tensor.dtype.itemsize)
    notes = {tensor.name: _TABLE_KEY for tensor in tensors if tensor.is_table_key}
    header: dict[str, Any] = {_METADATA: notes} if notes else {}
    offset = 0
    for tensor in tensors:
        if tensor.name == _METADATA:
            raise InvalidValueError(f"safetensors reserves the name {_METADATA!r}")
        if tensor.dtype not in _CODES:
            raise InvalidTypeError(
                f"safetensors cannot hold {tensor.name!r}, which is {tensor.dtype}; .npz can",
                "DTYPE_UNSUPPORTED",
            )
        span = offset, offset + tensor.byte_count
        header[tensor.name] = {
            "dtype": _CODES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": span,
        }
        offset = span[1]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for tensor in tensors:
        tensor.send(file.write)
