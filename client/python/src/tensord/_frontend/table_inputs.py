"""The arguments of a table's methods, as arrays and numbers that a step can take.

What is not a tensord array stays in this process for now, and is not copied.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensord._base import errors, host
from tensord._base.dtypes import DEFAULT, string
from tensord._base.errors import Error, InvalidTypeError, NumberOverflowError
from tensord._frontend.array import Array, holds_traceable
from tensord._lazy.schemas import KEY, Schema
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire


def keys(given: Any) -> Any:
    """Returns keys as a vector. One key counts as a list of one."""
    given = _collected(given, "keys")
    if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
        raise InvalidTypeError(
            "keys cannot be records; make a DataFrame of them, or a dict of lists"
        )
    if holds_traceable(given):
        is_one = isinstance(given, Symbol) or (
            isinstance(given, Array) and not given._last_known().shape
        )
        return [given] if is_one else given
    return np.atleast_1d(host.to_host(given, string if _is_empty_list(given) else None))


def rows(given_keys: Any, given: Mapping[str, Any], look: Callable[[], Schema]) -> list[Any] | None:
    """Returns an upsert's keys and values, or None if that would create a table from empty lists.

    Those show no dtypes, and a batch that happens to be empty must not choose the columns'.
    """
    if any(isinstance(x, set | frozenset) for x in (given_keys, *given.values())):
        raise InvalidTypeError("upsert: a set has no order to pair keys and values by; use a list")
    collected = [_collected(given_keys, "keys")]
    collected += [_collected(x, f"the column {column!r}") for column, x in given.items()]
    inputs = [keys(collected[0])]
    inputs += [values(x, column, look) for column, x in zip(given, collected[1:], strict=True)]
    if any(map(_is_empty_list, collected)) and not look().columns:
        return inputs if any(np.ndim(x) and len(x) for x in inputs) else None
    return inputs


def column_names(given: str | Iterable[str]) -> list[str]:
    """Returns the columns that a read asks for besides "key". One name counts as a list of one."""
    names = dict.fromkeys([given] if isinstance(given, str) else given)
    return [column_name(name) for name in names if name != KEY]


def column_name(given: object) -> str:
    """Returns an argument that must be a column's name."""
    return wire.text("a column's name", given)


def columns(given: Any, more: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the columns of a mapping or a DataFrame, and those of keyword arguments."""
    if given is not None and not is_mapping(given):
        raise InvalidTypeError(
            f"upsert: columns go by name, or in a mapping, not in a {type(given).__name__}"
        )
    found: dict[str, Any] = {}
    for name, values in [*(() if given is None else given.items()), *more.items()]:
        if column_name(name) in found:
            raise InvalidTypeError(f"upsert: the column {name!r} is given twice", "DUPLICATE_NAME")
        found[name] = values
    return found


def is_mapping(given: object) -> bool:
    """Returns whether it has columns by name, as a dict or a DataFrame does."""
    return isinstance(given, Mapping) or (hasattr(given, "columns") and hasattr(given, "items"))


def values(given: Any, column: str, look: Callable[[], Schema] | None = None) -> Any:
    """Returns what is to go into a column.

    Args:
        given: An array, nested lists, or one number or str.
        column: Its name.
        look: Gives the table's schema. That may take a request, so it is called only for a list
            which no dtype of its own is sure to hold.
    """
    given = _collected(given, f"the column {column!r}")
    if holds_traceable(given):
        return given
    try:
        if look is None or not isinstance(given, int | list | tuple):
            return host.to_host(given)
        return _fitted(given, column, look)
    except Error as error:
        raise errors.reworded(error, f"the column {column!r}: {error}") from None


def parameters(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Returns a filter's parameters. Python's numbers stay weak."""
    found = {}
    for name, value in (given or {}).items():
        wire.text("a parameter's name", name)
        value = _collected(value, f"the parameter {name!r}")
        found[name] = value if type(value) in DEFAULT else operand(value)
    return found


def operand(given: Any) -> Any:
    """Returns any other input."""
    return given if holds_traceable(given) else host.to_host(given)


def _fitted(given: Any, column: str, look: Callable[[], Schema]) -> host.Host:
    try:
        array = host.to_host(given)
        if not (_is_empty_list(given) or host.may_have_lost_integers(array)):
            return array
    except (NumberOverflowError, InvalidTypeError):  # A column of floats takes any integer.
        if not all(isinstance(x, numbers.Number) for x in np.array(given, object).flat):
            raise
    if column not in (known := look().columns):
        return host.to_host(given)
    dtype, row = known[column]
    return np.empty((0, *row), dtype) if _is_empty_list(given) else host.unchanged(given, dtype)


def _collected(given: Any, what: str) -> Any:
    """Returns a set, an iterator, or a column of Python objects from pandas as a list."""
    if isinstance(given, str | list | tuple | wire.Traceable):
        return given
    if isinstance(given, bytes | bytearray):
        raise InvalidTypeError(f"{what} cannot be bytes; decode them", "DTYPE_UNSUPPORTED")
    if isinstance(given, Mapping):
        raise InvalidTypeError(f"{what} cannot be a mapping; give its keys or its values as a list")
    if isinstance(dtype := getattr(given, "dtype", None), np.dtype) and dtype.kind == "O":
        return given.tolist()
    is_array = hasattr(given, "__array__") or hasattr(given, "__dlpack__")
    return list(given) if isinstance(given, Iterable) and not is_array else given


def _is_empty_list(given: object) -> bool:
    """Returns whether it has no elements, and so shows no dtype."""
    return isinstance(given, Sequence) and not isinstance(given, str) and not given
