"""What the file formats that hold many tensors have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

from tensord._base import host
from tensord._base.dtypes import Dtype
from tensord._base.errors import Error, InvalidValueError
from tensord._rpc import wire
from tensord._rpc.bulk import Bytes


@dataclasses.dataclass(frozen=True)
class Entry:
    """A tensor in a file, whose size has been checked against the file's.

    Attributes:
        read: Yields its wire bytes in pieces. Several readers may be under way at once.
        transposed: The bytes are in column-major order.
        is_table_key: It was saved as the keys of a table.
    """

    name: str
    dtype: Dtype
    shape: tuple[int, ...]
    read: Callable[[], Iterator[Bytes]]
    transposed: bool = False
    is_table_key: bool = False


@dataclasses.dataclass(frozen=True)
class Export:
    """A tensor on its way into a file.

    Attributes:
        send: Passes its wire bytes to a function, in pieces. It may be called again.
        is_table_key: It is the keys of a table.
    """

    name: str
    dtype: Dtype
    shape: tuple[int, ...]
    send: Callable[[Callable[[Bytes], object]], None]
    is_table_key: bool = False

    @property
    def byte_count(self) -> int:
        """The number of those bytes, if it holds numbers."""
        return host.byte_count(self.dtype, self.shape)


def invalid(cause: str) -> Error:
    """Returns the error for a file that cannot be read."""
    return InvalidValueError(cause, "INVALID_FILE")


def sizes(name: str, what: str, listed: object) -> tuple[int, ...]:
    """Returns a list from a header, which must hold a few sizes."""
    if not (
        isinstance(listed, list | tuple)
        and len(listed) <= wire.MAX_RANK
        and all(type(size) is int and 0 <= size <= wire.INT64_MAX for size in listed)
    ):
        raise invalid(f"{name!r}: its {what} is not a list of at most {wire.MAX_RANK} sizes")
    return tuple(listed)


def check_size(name: str, dtype: Dtype, shape: Sequence[int], present: int) -> None:
    """Raises unless the file has exactly the bytes that a tensor of this type takes."""
    if (needed := host.byte_count(dtype, shape)) != present:
        raise invalid(
            f"{name!r}: {dtype}{list(shape)} takes {needed} bytes, and the file has {present}"
        )


def pieces(read: Callable[[int], bytes], count: int, itemsize: int = 1) -> Iterator[bytes]:
    """Yields that many bytes from `read`, in pieces of whole elements."""
    while count:
        wanted = min(count, max(host.CHUNK_BYTES // itemsize, 1) * itemsize)
        if len(piece := read(wanted)) < wanted:
            raise invalid("the file is cut short")
        count -= wanted
        yield piece
