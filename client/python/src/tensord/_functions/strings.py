"""Tests for a part of each string. Case and accents count, and every string holds the empty one."""

from __future__ import annotations

import sys

import numpy as np

from tensord._base.errors import InvalidTypeError
from tensord._frontend.array import Array, Operand, apply
from tensord._functions.numpy_dispatch import serves
from tensord._rpc.wire import Op


def startswith(x: Operand, prefix: Operand, /) -> Array:
    """Returns whether each string begins with the prefix. The two are broadcast."""
    return _match("startswith", x, prefix)


def endswith(x: Operand, suffix: Operand, /) -> Array:
    """Returns whether each string ends with the suffix. The two are broadcast."""
    return _match("endswith", x, suffix)


def contains(x: Operand, part: Operand, /) -> Array:
    """Returns whether the part occurs in each string. The two are broadcast."""
    return _match("contains", x, part)


def _match(name: str, x: Operand, part: Operand) -> Array:
    return apply(Op(name, match={"function": f"FUNCTION_{name.upper()}"}), x, part)


def _serve(name: str) -> None:
    """Answers for a function of `numpy.strings`, which hands over only as its private ufunc."""

    def match(x: Operand, part: Operand, start: object, end: object) -> Array:
        if not (type(start) is type(end) is int and start == 0 and end >= sys.maxsize):
            raise InvalidTypeError(f"tensord has no {name} with start= or end=", "UNSUPPORTED")
        return _match(name, x, part)

    serves(getattr(np._core.umath, name))(match)  # type: ignore[attr-defined]


_serve("startswith")
_serve("endswith")
