"""The safetensors format: the length of a JSON header, the header, then the tensors' bytes."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from tensord._base.dtypes import TO_WIRE, complex128
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend import archive
from tensord._frontend.archive import Entry, Export, invalid
from tensord.v1 import tensor_pb2

_METADATA = "__metadata__"
_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_CODES = {
    dtype: tensor_pb2.Dtype.Name(code).removeprefix("DTYPE_")
    for dtype, code in TO_WIRE.items()
    if dtype is not complex128
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


def read(file: BinaryIO, size: int) -> list[Entry]:
    """Returns the tensors of a file of this size, in the file's order."""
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

    placed = []
    for name, fields in header.items():
        if name == _METADATA:
            continue
        code = fields.get("dtype") if isinstance(fields, dict) else None
        if not isinstance(code, str) or code not in _DTYPES:
            raise invalid(f"{name!r}: tensord has no dtype for {code!r}")
        shape = archive.sizes(name, "shape", fields.get("shape"))
        span = archive.sizes(name, "data_offsets", fields.get("data_offsets"))
        if len(span) != 2:
            raise invalid(f"{name!r}: its data_offsets are not a pair")
        archive.check_size(name, _DTYPES[code], shape, span[1] - span[0])
        entry = Entry(name, _DTYPES[code], shape, functools.partial(read_range, *span))
        placed.append((span, entry))

    placed.sort(key=lambda pair: pair[0])
    covered = 0
    for (begin, end), entry in placed:
        if begin != covered:
            raise invalid(f"{entry.name!r} does not begin where the tensor before it ends")
        covered = end
    if start + covered > size:
        raise invalid(f"the file is cut short: it has {size} of {start + covered} bytes")
    if start + covered < size:
        raise invalid("bytes follow its last tensor")
    return [entry for _, entry in placed]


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
    header, offset = {}, 0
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
