"""Ops with their parameters, and Python's arguments as the protocol's messages take them.

A step is parsed from parts that were each serialised once, since protobuf merges messages that are
joined. Setting each step's fields instead makes a call of 100 steps cost 35% more in the client.
"""

from __future__ import annotations

import copy
import functools
import operator
import secrets
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from tensord._base.dtypes import TO_WIRE, Number
from tensord._base.errors import (
    Error,
    InvalidTextError,
    InvalidTypeError,
    InvalidValueError,
    NumberOverflowError,
)
from tensord.v1 import program_pb2, tensor_pb2

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

INT64_MIN, INT64_MAX, UINT64_MAX = -(2**63), 2**63 - 1, 2**64 - 1
MAX_RANK = 32


class Late(dict[str, int]):
    """An `Integer` message whose number the program computes. As a dict it holds an example.

    Attributes:
        owner: The scheduler of that program.
        name: The local name that the message will carry.
        source: The `Value` that has this name.
        holder: What keeps the number as it is, where the parameter outlives its first use.
    """

    def __init__(self, owner: object, name: str, source: Any, example: int) -> None:
        super().__init__(value=example)
        self.owner = owner
        self.name = name
        self.source = source
        self.holder: object = None


class Traceable:
    """What can stand for an integer parameter of an op without being known to Python."""

    __slots__ = ()

    def _late(self, *, checked: bool) -> Late | None:
        """Returns the parameter, or None if the number should be taken now.

        Its example matters only if it is `checked`, that is, if the op's results' types follow it.
        """
        raise NotImplementedError


class Op:
    """An op with its parameters: `Op("sort", sort={"axis": 0})` sets the field `Step.sort`.

    Attributes:
        name: What errors call it.
        fields: What it was made from.
        encoded: Its part of a `Step` message.
        checked: The part of `encoded` that decides whether it is valid, and its results' types,
            with an example in the place of each of `late`.
        late: The parameters that earlier steps compute.
        is_strict: Its step fails where it would otherwise warn.
    """

    __slots__ = ("checked", "encoded", "fields", "is_strict", "late", "name")

    def __init__(self, name: str, /, **op: Any) -> None:
        self.name = name
        self.fields = op
        self.is_strict = False
        self.late: list[Late] = []
        self.encoded = self.checked = self._encode(op)
        if _has_late(op):
            self.encoded = self._encode(self._by_name(op))

    def add_unchecked(self, **op: Any) -> None:
        """Adds parameters that no check depends on, so that one answer serves all their values."""
        self.encoded += self._encode(self._by_name(op))

    def strict(self) -> Op:
        """Returns the same op, for a step that fails where it would warn."""
        op = copy.copy(self)
        op.is_strict = True
        op.add_unchecked(strict=True)
        return op

    def _encode(self, op: dict[str, Any]) -> bytes:
        try:
            return program_pb2.Step(**op).SerializeToString()
        except Error:
            raise
        except TypeError as error:
            raise InvalidTypeError(f"{self.name}: {error}") from None
        except (ValueError, OverflowError) as error:
            raise InvalidValueError(f"{self.name}: {error}") from None

    def _by_name(self, fields: Any) -> Any:
        if isinstance(fields, Late):
            self.late.append(fields)
            return {"local": fields.name}
        if isinstance(fields, dict):
            return {key: self._by_name(field) for key, field in fields.items()}
        return [self._by_name(field) for field in fields] if isinstance(fields, list) else fields


def _has_late(fields: dict[str, Any]) -> bool:
    found = list(fields.values())
    for field in found:  # The list grows meanwhile.
        kind = type(field)
        if kind is Late:
            return True
        if kind is dict or kind is list:
            found += field.values() if kind is dict else field
    return False


CASTS = {dtype: Op("astype", cast={"dtype": code}) for dtype, code in TO_WIRE.items()}
IDENTITY = Op("copy", index={})
SNAPSHOT = Op("copy", index={})  # A copy that the user has asked for, which is never made again.
STOP_GRADIENT = Op("stop_gradient", stop_gradient={})


def local_input(name: str) -> bytes:
    """Returns the part of a step for an input that is a local value."""
    return program_pb2.Step(inputs=[{"local": name}]).SerializeToString()


@functools.lru_cache(maxsize=4096)
def stored_input(name: str) -> bytes:
    """Returns the part of a step for an input that is a stored tensor."""
    return program_pb2.Step(inputs=[{"stored": name}]).SerializeToString()


def output(name: str) -> bytes:
    """Returns the part of a step that names a result."""
    return program_pb2.Step(outputs=[name]).SerializeToString()


def scalar_input(number: Number) -> bytes:
    """Returns the part of a step for an input that is a weak number."""
    # A cache would take -0.0 for 0.0, also as a part of a complex number.
    encode = _cached_scalar_input if type(number) in (int, float) and number else _scalar_input
    return encode(number)


def _scalar_input(number: Number) -> bytes:
    return program_pb2.Step(inputs=[{"scalar": scalar(number)}]).SerializeToString()


_cached_scalar_input = functools.lru_cache(maxsize=4096, typed=True)(_scalar_input)


def scalar(number: Number) -> tensor_pb2.Scalar:
    """Returns a `Scalar` message."""
    if hasattr(number, "force"):  # The message cannot carry a symbol.
        number = number.force()
    if isinstance(number, bool):
        return tensor_pb2.Scalar(bool_value=number)
    if isinstance(number, float):
        return tensor_pb2.Scalar(float_value=number)
    if isinstance(number, complex):
        return tensor_pb2.Scalar(complex_value={"real": number.real, "imag": number.imag})
    if INT64_MIN <= number <= INT64_MAX:
        return tensor_pb2.Scalar(int_value=number)
    if 0 <= number <= UINT64_MAX:
        return tensor_pb2.Scalar(uint_value=number)
    raise NumberOverflowError(
        f"an integer of {number.bit_length()} bits fits no integer dtype", "VALUE_OUT_OF_RANGE"
    )


def clamped(number: SupportsIndex) -> int | Late:
    """Returns a bound or an offset in 64 bits. Any that is larger is past every extent too."""
    if isinstance(number, Traceable) and (late := number._late(checked=True)):
        return late
    return max(-INT64_MAX, min(index(number), INT64_MAX))


def plain(argument: Any) -> Any:
    """Returns a NumPy scalar as a Python number, and anything else as it is."""
    return argument.item() if isinstance(argument, np.generic) else argument


def index(number: SupportsIndex) -> int:
    """Returns an argument that must be an integer."""
    try:
        return operator.index(number)
    except TypeError:
        raise InvalidTypeError(f"expected an integer, not {type(number).__name__}") from None


def text(what: str, argument: object) -> str:
    """Returns an argument that must be a string which UTF-8 can encode."""
    if not isinstance(argument, str):
        raise InvalidTypeError(f"{what} is a string, not {type(argument).__name__}")
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise InvalidTextError(
            f"{what} must be valid Unicode, not {argument!r}", "INVALID_UTF8"
        ) from None
    return argument


def ints(numbers: Ints) -> list[int]:
    """Returns an argument that is one integer or several as a list."""
    return [index(number) for number in each(numbers)]


def each(numbers: Any) -> Iterable[Any]:
    """Returns the entries of an argument that is one integer or several, as they were given."""
    several = isinstance(numbers, Iterable) and getattr(numbers, "ndim", None) != 0
    return numbers if several else [numbers]


def integer(number: SupportsIndex | Late | None) -> dict[str, int] | None:
    """Returns an `Integer` message, or None to leave the field unset."""
    if number is None or isinstance(number, Late):
        return number
    return _integer(number)


def integers(numbers: Ints) -> list[dict[str, int]]:
    """Returns an `Integer` message for each number."""
    return [_integer(number) for number in each(numbers)]


def _integer(number: SupportsIndex) -> dict[str, int]:
    if isinstance(number, Traceable) and (late := number._late(checked=True)):
        return late
    return {"value": index(number)}


def seed(op: str, number: SupportsIndex | None) -> dict[str, int]:
    """Returns the `Integer` message for a seed; a new one for None."""
    if isinstance(number, Traceable) and (late := number._late(checked=False)):
        return late
    number = secrets.randbits(64) if number is None else index(number)
    if not INT64_MIN <= number <= UINT64_MAX:
        raise NumberOverflowError(f"{op}: a seed has 64 bits", "VALUE_OUT_OF_RANGE")
    return {"value": number - 2**64 if number > INT64_MAX else number}


def axes(numbers: Ints | None) -> dict[str, list[int]] | None:
    """Returns an `Axes` message, or None to leave the field unset."""
    return None if numbers is None else {"values": ints(numbers)}


def choice(parameter: str, value: str, *allowed: str) -> str:
    """Returns the enum value for a string argument: MODE_EDGE for `mode="edge"`."""
    if value not in allowed:
        names = ", ".join(map(repr, allowed))
        raise InvalidValueError(f"{parameter} must be one of {names}, not {value!r}")
    return f"{parameter}_{value}".upper()
