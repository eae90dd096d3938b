"""NumPy's .npz format: a zip file with a .npy file for each tensor. Nothing is unpickled."""

from __future__ import annotations

import contextlib
import io
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from tensord._base import host
from tensord._base.dtypes import as_dtype
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError
from tensord._frontend import archive
from tensord._frontend.archive import Entry, Export, invalid
from tensord._rpc.bulk import Bytes

_SUFFIX = ".npy"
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
    try:
        dtype = as_dtype(stored)
    except InvalidTypeError:
        raise invalid(f"{name!r} holds {stored}, and tensord only arrays of numbers") from None
    shape = archive.sizes(name, "shape", listed)
    offset, count = start.tell(), member.file_size - start.tell()
    archive.check_size(name, dtype, shape, count)

    def read_elements() -> Iterator[Bytes]:
        with _explaining(f"{name!r} is damaged"), zipped.open(member) as stream:
            stream.read(offset)
            for piece in archive.pieces(stream.read, count):
                elements = np.frombuffer(piece, stored)
                yield elements.astype(host.little_endian(dtype), copy=False).view(np.uint8).data

    return Entry(name, dtype, shape, read_elements, transposed)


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
            with zipped.open(tensor.name + _SUFFIX, "w", force_zip64=True) as member:
                descr = npy.dtype_to_descr(host.little_endian(tensor.dtype))
                header = {"descr": descr, "fortran_order": False, "shape": tensor.shape}
                npy.write_array_header_1_0(member, header)
                tensor.send(member.write)
