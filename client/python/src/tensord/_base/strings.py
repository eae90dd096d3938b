"""Arrays of text in this process, and their wire bytes: a 4-byte length, then UTF-8, for each.

Python spends a few hundred nanoseconds on whatever it does for each string, so many strings are
framed and cut apart by NumPy.
"""

from __future__ import annotations

import itertools
import struct
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensord._base.dtypes import string
from tensord._base.errors import InvalidTextError, InvalidTypeError

Strings: TypeAlias = NDArray[Any]
_Bytes: TypeAlias = NDArray[np.uint8]
_Positions: TypeAlias = NDArray[np.int64]

_LENGTH = struct.Struct("<I")
_PREFIX = _LENGTH.size
_ONLY_STR = np.dtypes.StringDType(coerce=False)
np.empty(0, _ONLY_STR)  # See `dtypes.string`.
_FEW = 128  # Up to this many strings, a plain loop is faster.
_SHORT = 64  # Strings of up to this many bytes are decoded as the rows of a matrix.
_MOST_ROUNDS = 6


def as_strings(source: Any) -> Strings:
    """Returns a str, nested lists of them, or a NumPy array of them as an array of `string`.

    Nothing else becomes text, where NumPy would make "None" of a missing value.
    """
    if isinstance(source, np.ndarray):
        if source.dtype == string:
            return source
        if source.dtype.kind == "U":
            _check_code_points(source)
        return as_strings(source.ravel().tolist()).reshape(source.shape)
    try:
        return np.array(source, string if type(source) is str else _ONLY_STR).astype(string)
    except UnicodeError as error:
        raise InvalidTextError(f"a string is not valid Unicode: {error}", "INVALID_UTF8") from None
    except ValueError:
        for element in np.array(source, object).flat:
            if not isinstance(element, str | list | tuple | np.ndarray):
                raise InvalidTypeError(
                    f"an array of strings cannot hold the {type(element).__name__} {element!r:.40}",
                    "DTYPE_UNSUPPORTED",
                ) from None
        raise


def _check_code_points(fixed: Strings) -> None:
    """NumPy would put any 32 bits into a str."""
    codes = np.ascontiguousarray(fixed).view(
        np.dtype(np.uint32).newbyteorder(fixed.dtype.byteorder)
    )
    if (highest := codes.max(initial=0)) > sys.maxunicode:
        raise InvalidTextError(f"{highest:#x} is not a Unicode code point", "INVALID_UTF8")


def size_bound(array: Strings) -> int:
    """Returns a number of bytes that the array takes at most, in memory or on the wire."""
    few = array.size <= _FEW
    characters = sum(map(len, array.flat)) if few else int(np.strings.str_len(array).sum())
    return array.nbytes + 4 * characters


def encode(array: Strings) -> bytes:
    """Returns the wire bytes."""
    texts = array.ravel().tolist()
    if len(texts) <= _FEW:
        return b"".join([_LENGTH.pack(len(data)) + data for data in map(str.encode, texts)])
    joined = ("\0" * _PREFIX).join(["", *texts])
    sized = texts if joined.isascii() else map(str.encode, texts)
    lengths = np.fromiter(map(len, sized), np.int64, len(texts))
    data = np.frombuffer(bytearray(joined, "utf-8"), np.uint8)
    _lengths_at(data)[np.cumsum(lengths + _PREFIX) - lengths - _PREFIX] = lengths
    return data.tobytes()


def chunks(array: Strings, size: int) -> Iterator[memoryview]:
    """Yields the wire bytes in pieces of at most this size, and encodes about as much at a time."""
    flat = array.reshape(-1)
    ends = np.cumsum(np.strings.str_len(flat) + _PREFIX)
    cuts = np.searchsorted(ends, np.arange(size, ends[-1] if flat.size else 0, size))
    for start, stop in itertools.pairwise([0, *np.unique(cuts).tolist(), flat.size]):
        data = memoryview(encode(flat[start:stop]))
        for at in range(0, len(data), size):
            yield data[at : at + size]


def decode(data: bytes, shape: tuple[int, ...]) -> Strings:
    """Returns the array that these wire bytes hold."""
    return _whole_strings(data)[0].reshape(shape)


class Decoder:
    """Takes wire bytes in pieces, which may end anywhere."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, piece: bytes | memoryview) -> Strings:
        """Returns the strings that end in this piece."""
        rest = self._rest
        rest += piece
        if len(rest) < _PREFIX or len(rest) < _PREFIX + _LENGTH.unpack_from(rest)[0]:
            return np.empty(0, string)
        found, used = _whole_strings(rest)
        self._rest = rest[used:]
        return found


def _whole_strings(data: bytes | bytearray) -> tuple[Strings, int]:
    """Returns the strings that the bytes hold whole, and where the last ends."""
    bounds = _walk(data, _FEW + 1)
    if len(bounds) <= _FEW + 1:
        texts = [data[start + _PREFIX : end].decode() for start, end in itertools.pairwise(bounds)]
        return np.array(texts, string), bounds[-1]
    octets = np.frombuffer(data, np.uint8)
    found = _sift(octets)
    if found is None:
        found = np.array(_walk(data, len(data)))
    return _cut(octets, found[:-1] + _PREFIX, found[1:]), int(found[-1])


def _walk(data: bytes | bytearray, most: int) -> list[int]:
    """Returns 0 and where each of the first whole strings ends, by following their lengths."""
    bounds, end, size, read = [0], 0, len(data), _LENGTH.unpack_from
    for _ in range(most):
        if end + _PREFIX > size or (end := end + _PREFIX + read(data, end)[0]) > size:
            break
        bounds.append(end)
    return bounds


def _sift(data: _Bytes) -> _Positions | None:
    """Returns what `_walk` would for all strings, without a loop over them; or None.

    Any position might start a string if the length there is below 256. Those at which no other
    candidate ends are dropped, until only the chain from 0 is left. That takes few rounds unless
    there are long runs of zeros.
    """
    lengths, size = _lengths_at(data), len(data)
    starts = np.flatnonzero((data[1:-2] | data[2:-1] | data[3:]) == 0)
    for _ in range(_MOST_ROUNDS):
        ends = starts + _PREFIX + lengths[starts]
        is_reached = np.zeros(size + 1, bool)
        is_reached[0] = is_reached[np.minimum(ends, size)] = True
        if (kept := is_reached[starts]).all():
            is_complete = ends.size and ends[-1] + _PREFIX > size  # Else a long string broke it.
            return np.append(0, ends[ends <= size]) if is_complete else None
        starts = starts[kept]
    return None


def _cut(data: _Bytes, starts: _Positions, ends: _Positions) -> Strings:
    """Returns the strings between these positions."""
    lengths = ends - starts
    # NumPy takes the zeros at the end of a row for padding.
    is_apart = (lengths > _SHORT) | ((data[ends - 1] == 0) & (lengths > 0))
    lengths[is_apart] = 0
    width = int(lengths.max(initial=1))
    padded = np.append(data, np.zeros(width, np.uint8))
    rows = np.lib.stride_tricks.sliding_window_view(padded, width)[starts]
    rows *= np.arange(width, dtype=np.uint8) < lengths.astype(np.uint8)[:, None]
    texts: Strings = rows.view(f"S{width}").ravel().astype(string)
    if is_apart.any():
        spans, view = (
            zip(starts[is_apart].tolist(), ends[is_apart].tolist(), strict=True),
            data.data,
        )
        texts[is_apart] = np.array([str(view[start:end], "utf-8") for start, end in spans], string)
    return texts


def _lengths_at(data: _Bytes) -> NDArray[np.uint32]:
    """Returns a view that has, for each position, the length that would start there."""
    return np.ndarray((len(data) - _PREFIX + 1,), "<u4", data, strides=(1,))
