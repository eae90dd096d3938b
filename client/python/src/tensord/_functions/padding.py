"""Borders around an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensord._base.dtypes import KIND
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, apply, detached, mutable
from tensord._functions import elementwise, statistics
from tensord._functions.extents import is_empty
from tensord._functions.operands import (
    among,
    axis_of,
    cast,
    is_several,
    key_along,
    listed,
    rank,
)
from tensord._functions.quantiles import median
from tensord._rpc import wire

_SERVER_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
_SUMMARIES: dict[str, Callable[..., Array]] = {
    "maximum": statistics.max,
    "mean": statistics.mean,
    "median": median,
    "minimum": statistics.min,
}


def pad(
    x: Operand, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Array:
    """Returns x with borders.

    Args:
        x: The array.
        pad_width: One width, one (before, after) pair, a pair for each axis, or a dict by axis.
        mode: "constant", "edge", "reflect", "symmetric", "wrap", "maximum", "mean", "median" or
            "minimum".
        constant_values: The new elements in the mode "constant", by default 0: one number, one
            pair or a pair for each axis.
    """
    wire.choice("mode", mode, *_SERVER_MODES, *_SUMMARIES)
    if constant_values is not None and mode != "constant":
        raise InvalidValueError(f"pad: the mode {mode!r} takes no constant_values")
    x = among(x)
    if isinstance(pad_width, dict):
        by_axis = {axis_of("pad", axis, rank(x)): pair for axis, pair in pad_width.items()}
        pad_width = [_pairs("pad_width", by_axis.get(axis, 0), 1)[0] for axis in range(rank(x))]
    widths = _pairs("pad_width", pad_width, rank(x))
    constant = 0 if constant_values is None else wire.plain(constant_values)
    if mode in _SERVER_MODES and isinstance(constant, int | float | complex):
        return _extend(x, widths, mode, constant)
    if mode in _SUMMARIES and is_empty(x):  # Only the axes that have elements can grow.
        return _extend(x, widths, "edge")

    # Axis by axis, so that a corner belongs to the last of its axes.
    for axis, ends in enumerate(_pairs("constant_values", constant, rank(x))):
        if mode in _SUMMARIES:
            summary = _SUMMARIES[mode](x, axis, keepdims=True)
            is_whole = KIND[x._value.dtype] in "ui"
            ends = [cast(elementwise.round(summary) if is_whole else summary, x._value.dtype)] * 2
        x = _extend(x, [pair if a == axis else [0, 0] for a, pair in enumerate(widths)])
        before, after = widths[axis]
        if before:
            x[key_along(axis, slice(before))] = ends[0]
        if after:
            x[key_along(axis, slice(-after, None))] = ends[1]
    return mutable(detached(x))


def _extend(x: Array, widths: list[list[Any]], mode: str = "constant", constant: Any = 0) -> Array:
    fields = {
        "pad_width": wire.integers([width for pair in widths for width in pair]),
        "mode": wire.choice("mode", mode, *_SERVER_MODES),
        "constant_values": wire.scalar(constant),
    }
    return mutable(apply(wire.Op("pad", pad=fields), x))


def _pairs(parameter: str, given: Any, ndim: int) -> list[list[Any]]:
    """Returns an argument broadcast to a pair for each axis. NumPy would fix traced extents."""
    rows = listed(given)
    pairs = [listed(row) for row in rows] if any(map(is_several, rows)) else [rows]
    if (
        len(pairs) not in (1, ndim)
        or {len(pair) for pair in pairs} not in ({1}, {2})
        or any(is_several(number) for pair in pairs for number in pair)
    ):
        raise InvalidValueError(
            f"pad: {parameter} is a number, a pair or {ndim} pairs, not {given!r}"
        )
    pairs = [[pair[0], pair[-1]] for pair in pairs]
    return pairs * ndim if len(pairs) == 1 else pairs
