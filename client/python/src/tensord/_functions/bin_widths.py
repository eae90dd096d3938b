"""The rules that choose a histogram's number of bins from its elements."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensord._base.dtypes import KIND, float64, int64
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array
from tensord._functions.averages import ptp
from tensord._functions.elementwise import ceil, log2, maximum, minimum, sqrt
from tensord._functions.extents import extent, is_empty
from tensord._functions.operands import cast
from tensord._functions.quantiles import percentile
from tensord._functions.searching import where
from tensord._functions.statistics import mean, std


def _sturges(x: Array, n: Array) -> Array:
    return ptp(x) / (log2(n) + 1)


def _square_root(x: Array, n: Array) -> Array:
    return ptp(x) / sqrt(n)


def _freedman_diaconis(x: Array, n: Array) -> Array:
    return 2 * ptp(percentile(x, [25, 75])) * n ** (-1 / 3)


def _doane(x: Array, n: Array) -> Array:
    skewness = mean(((x - mean(x)) / std(x)) ** 3)
    error = sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return where(n > 2, ptp(x) / (1 + log2(n) + log2(1 + abs(skewness) / error)), 0)


def _automatic(x: Array, n: Array) -> Array:
    return minimum(maximum(_freedman_diaconis(x, n), _square_root(x, n) / 2), _sturges(x, n))


# The width of a bin, given the elements and their number. It is 0 or NaN if they have no spread.
_WIDTHS: dict[str, Callable[[Array, Array], Array]] = {
    "auto": _automatic,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x, n: ptp(x) / (2 * n ** (1 / 3)),
    "scott": lambda x, n: (24 * math.sqrt(math.pi) / n) ** (1 / 3) * std(x),
    "sqrt": _square_root,
    "sturges": _sturges,
}


def estimated_count(name: str, x: Array, rule: str, span: Array) -> Array | int:
    """Returns how many bins the rule wants across a span that holds these elements."""
    if rule not in _WIDTHS:
        rules = ", ".join(map(repr, _WIDTHS))
        raise InvalidValueError(f"{name}: the rules for bins are {rules}, not {rule!r}")
    if is_empty(x):
        return 1
    is_whole = KIND[x.dtype] != "f"
    width = _WIDTHS[rule](cast(x, float64) if is_whole else x, cast(extent(x), float64))
    count = ceil(span / (maximum(width, 1) if is_whole else width))
    return cast(where(width > 0, count, 1), int64)
