"""NumPy's .npz format: a zip file with a .npy file for each tensor. Nothing is unpickled."""

from __future__ import annotations

import contextlib
import io
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from tensord._base import host, strings
from tensord._base.dtypes import Dtype, as_dtype, string
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError
from tensord._frontend import archive
from tensord._frontend.archive import Entry, Export, invalid
from tensord._rpc.bulk import Bytes

_SUFFIX = ".npy"
_TABLE_KEY = b"tensord table"  # The comment of such a member.
_MAX_HEADER_BYTES = 1 << 14
# The most that each of NumPy's two methods can expand its input by.
_MAX_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
# What zipfile and NumPy's parser of headers raise for damaged input.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def recognises(start: bytes) -> bool:
    """Returns whether a file that begins with these nine bytes is a zip file."""
    return start[:4] in (b"PK\x03\x04", b"PK\x05\x06") and start[8:9] != b"{"


def read(file: BinaryIO, size: int) -> list[Entry]:
    """Returns the tensors of a file of this size, in the file's order."""
    with _explaining("the zip file is damaged or cut short"):
        zipped = zipfile.ZipFile(file)
    members = [member for member in zipped.infolist() if not member.is_dir()]
    # Members that overlap could each claim the whole file.
    if sum(member.compress_size for member in members) > size:
        raise invalid("its members claim more bytes than the file has")
    return [_entry(zipped, member) for member in members]


def _entry(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Entry:
    name = member.filename.removesuffix(_SUFFIX)
    if name == member.filename:
        raise invalid(f"{name!r} is not a .npy file, so this is not an .npz")
    if member.compress_type not in _MAX_EXPANSION:
        raise invalid(f"{name!r} is compressed by a method that NumPy does not use")
    if member.file_size > member.compress_size * _MAX_EXPANSION[member.compress_type]:
        raise invalid(f"{name!r} claims more bytes than the file can hold")

    with _explaining(f"{name!r} is damaged"), zipped.open(member) as stream:
        start = io.BytesIO(stream.read(_MAX_HEADER_BYTES))
        major, _ = npy.read_magic(start)
        if major not in (1, 2, 3):
            raise invalid(f"{name!r} is in version {major} of the .npy format, which is too new")
        parse = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        listed, transposed, stored = parse(start)
    dtype = _dtype_for(name, stored)
    shape = archive.sizes(name, "shape", listed)
    offset, count = start.tell(), member.file_size - start.tell()
    archive.check_size(name, stored, shape, count)

    def read_elements() -> Iterator[Bytes]:
        with _explaining(f"{name!r} is damaged"), zipped.open(member) as stream:
            stream.read(offset)
            for piece in archive.pieces(stream.read, count, stored.itemsize):
                yield from host.chunks(host.to_host(np.frombuffer(piece, stored)))

    return Entry(name, dtype, shape, read_elements, transposed, member.comment == _TABLE_KEY)


def _dtype_for(name: str, stored: Dtype) -> Dtype:
    if stored.kind == "U" and stored.itemsize:
        return string
    if not stored.hasobject:  # StringDType is pickled, as objects are.
        with contextlib.suppress(InvalidTypeError):
            return as_dtype(stored)
    raise invalid(
        f"{name!r} holds {stored}, and tensord only arrays of numbers or of fixed-width str"
    )


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _DAMAGE as error:
        raise invalid(f"{what}: {error}") from None


def write(file: BinaryIO, tensors: Sequence[Export]) -> None:
    """Writes a whole file, as `numpy.savez` does."""
    with zipfile.ZipFile(file, "w") as zipped:
        for tensor in tensors:
            if "\0" in tensor.name:
                raise InvalidValueError(f"an .npz cannot hold the name {tensor.name!r}")
            listed = zipfile.ZipInfo(tensor.name + _SUFFIX)
            listed.comment = _TABLE_KEY if tensor.is_table_key else b""
            with zipped.open(listed, "w", force_zip64=True) as member:
                _write_npy(member, tensor)


def _write_npy(file: IO[bytes], tensor: Export) -> None:
    stored = _fixed_width(tensor) if tensor.dtype is string else host.little_endian(tensor.dtype)
    header = {"descr": npy.dtype_to_descr(stored), "fortran_order": False, "shape": tensor.shape}
    npy.write_array_header_1_0(file, header)
    if tensor.dtype is not string:
        tensor.send(file.write)
        return
    decoder, step = strings.Decoder(), max(host.CHUNK_BYTES // stored.itemsize, 1)

    def write_padded(piece: Bytes) -> None:
        texts = decoder.feed(piece).tolist()
        for start in range(0, len(texts), step):
            file.write(np.array(texts[start : start + step], stored).tobytes())

    tensor.send(write_padded)


def _fixed_width(tensor: Export) -> Dtype:
    """Returns the dtype that holds a tensor's strings, each padded with NUL to the longest."""
    decoder, width = strings.Decoder(), 1

    def measure(piece: Bytes) -> None:
        nonlocal width
        texts = decoder.feed(piece).tolist()
        if any(text.endswith("\0") for text in texts):
            raise InvalidValueError(
                f"an .npz cannot hold {tensor.name!r}: one of its strings ends in NUL, which NumPy "
                "would take for padding",
                "VALUE_OUT_OF_RANGE",
            )
        width = max([width, *map(len, texts)])

    tensor.send(measure)
    return np.dtype(f"<U{width}")
