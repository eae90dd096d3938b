"""How an array is shown. Only a bounded sample of it is downloaded."""

from __future__ import annotations

import contextlib
import math
from html import escape
from typing import Any, TypeAlias

import numpy as np

from tensord._base.dtypes import KIND, bfloat16, string
from tensord._base.errors import Error
from tensord._base.host import Host
from tensord._lazy.graph import UNKNOWN, Shape

Array: TypeAlias = Any  # The class lies above this module, and calls it.

_PREFIX = "Array("
_EDGE = 3  # Elements shown at each end of a long axis.
_WHOLE = 1000  # The most elements that are shown without elision, as in NumPy.
_MOST_CORNERS = 20_000
_MAP_ROWS, _MAP_COLUMNS, _CELL_PIXELS = 24, 48, 9
_LOW_COLOUR, _HIGH_COLOUR, _NOT_FINITE_COLOUR = (239, 246, 255), (8, 48, 107), "#d95f02"


def text(x: Array) -> str:
    """Returns the array as NumPy would print it, or says why there are no elements to show."""
    try:
        value = x._last_known()
    except Error as error:  # A view may be of a name that now holds another shape.
        return f"{_PREFIX}<{error}>)"
    if x.device._scheduler.trace is not None and not value.is_constant:
        return f"{_PREFIX}<traced>, shape={_extents(value.shape)}, dtype={value.dtype})"
    try:
        value = x._described(exact=True)
        elements = _elements(x, value.shape)
    except Error as error:
        elements = f"<{error}>"
    return f"{_PREFIX}{elements}, shape={_extents(value.shape)}, dtype={value.dtype})"


def html(x: Array) -> str:
    """Returns the dtype, the shape and a heat map of the first matrix, for a notebook."""
    title, picture = "tensord.Array", ""
    with contextlib.suppress(Error):
        value = x._described(exact=True)
        title += f" {value.dtype} {_extents(value.shape)}"
        if value.is_shared:
            title += f" {value.name!r}"
        if value.shape and min(value.shape) > 0 and value.dtype is not string:
            picture = _heat_map(_sample(x, value.shape))
    return f"<div><code>{escape(title)}</code>{picture}<pre>{escape(text(x))}</pre></div>"


def _extents(shape: Shape) -> str:
    return str(tuple(None if extent == UNKNOWN else extent for extent in shape))


def _elements(x: Array, shape: Shape) -> str:
    threshold = _WHOLE
    if math.prod(shape) > _WHOLE:
        # One position more than is shown makes NumPy put its "..." there.
        picks = [
            np.r_[: _EDGE + 1, extent - _EDGE : extent] if extent > 2 * _EDGE else np.arange(extent)
            for extent in shape
        ]
        if math.prod(map(len, picks)) > _MOST_CORNERS:
            return "..."
        x, threshold = x[np.ix_(*picks)], 0
    array = np.asarray(x._constant())
    if array.dtype == bfloat16:
        array = array.astype(np.float32)
    return np.array2string(
        array, separator=", ", prefix=_PREFIX, threshold=threshold, edgeitems=_EDGE
    )


def _sample(x: Array, shape: Shape) -> Host:
    """Returns evenly spaced elements of the first matrix, as floats."""
    limits = (_MAP_ROWS, _MAP_COLUMNS)[-len(shape) :]
    strides = [slice(None, None, -(-n // most)) for n, most in zip(shape[-2:], limits, strict=True)]
    part = x[(*[0] * (len(shape) - 2), *strides)]
    if KIND[part.dtype] == "c":
        part = abs(part)
    return np.atleast_2d(np.asarray(part._constant(), np.float64))


def _heat_map(sample: Host) -> str:
    finite = sample[np.isfinite(sample)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    cells = "".join(
        f'<rect x="{column}" y="{row}" width="1" height="1" '
        f'fill="{_colour(float(number), low, high)}"/>'
        for (row, column), number in np.ndenumerate(sample)
    )
    rows, columns = sample.shape
    return (
        f'<div><svg width="{columns * _CELL_PIXELS}" height="{rows * _CELL_PIXELS}" '
        f'viewBox="0 0 {columns} {rows}" shape-rendering="crispEdges" role="img">'
        f"{cells}</svg></div>"
        f"<small>sampled: {low:.4g} (light) to {high:.4g} (dark)</small>"
    )


def _colour(number: float, low: float, high: float) -> str:
    if not math.isfinite(number):
        return _NOT_FINITE_COLOUR
    span = high / 2 - low / 2  # Halved, so that it cannot overflow.
    share = (number / 2 - low / 2) / span if span else 0.5
    channels = (round(a + (b - a) * share) for a, b in zip(_LOW_COLOUR, _HIGH_COLOUR, strict=True))
    return "#" + bytes(channels).hex()
