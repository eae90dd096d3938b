"""Functions that are known at some points: their values in between, slopes and integrals."""

from __future__ import annotations

import math
from typing import Any

from tensord._base.dtypes import KIND, complex128, float32, float64, uint64
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._functions import logic, statistics
from tensord._functions.complex_numbers import joined
from tensord._functions.differences import diff
from tensord._functions.elementwise import imag, isinf, isnan, maximum, minimum, real
from tensord._functions.extents import extent, is_empty
from tensord._functions.guards import checked, matched, provided
from tensord._functions.indexing import take
from tensord._functions.manipulation import concat, expand_dims, reshape
from tensord._functions.operands import (
    axis_of,
    cast,
    inputs,
    is_weak,
    key_along,
    listed_axes,
    optional_inputs,
    refuse_complex,
)
from tensord._functions.searching import count_nonzero, searchsorted, where
from tensord._functions.sorting import argsort
from tensord._rpc.wire import Ints


def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: Operand | None = None,
) -> Array:
    """Returns at x the straight lines through the points (xp, fp), where xp rises.

    Outside them it is `left` or `right`, by default the nearest value. With a period, the points
    repeat and may come in any order.
    """
    x, xp, fp, left, right, period = optional_inputs(x, xp, fp, left, right, period)
    refuse_complex("interp, for x or xp,", x, xp)
    if xp.ndim != 1 or is_empty(xp):
        raise InvalidValueError("interp: xp must be a vector with elements", "SHAPE_MISMATCH")
    fp = matched(fp, xp, "interp", "xp and fp")
    x, xp = cast(x, float64), cast(xp, float64)
    if period is not None:
        period = abs(checked(period, lambda p: p != 0, "interp", "the period is not 0"))
        x, xp, left, right = x % period, xp % period, None, None
        order = argsort(xp)
        xp, fp = take(xp, order), take(fp, order)
        xp, fp = concat([xp[-1:] - period, xp, xp[:1] + period]), concat([fp[-1:], fp, fp[:1]])

    values = fp, fp[0] if left is None else left, fp[-1] if right is None else right
    segments = maximum(searchsorted(xp, x, side="right") - 1, 0)
    if KIND[fp.dtype] != "c":
        refuse_complex("interp of a real fp", *values)
        found = _lines(x, xp, segments, *(cast(part, float64) for part in values))
    else:
        parts = [cast(part, complex128) for part in values]
        found = joined(*(_lines(x, xp, segments, *map(part, parts)) for part in (real, imag)))
    # NumPy gives the value at a single point even for NaN.
    return where(isnan(x), where(extent(xp) > 1, math.nan, cast(fp[0], found.dtype)), found)


def _lines(x: Array, xp: Array, segments: Array, fp: Array, left: Array, right: Array) -> Array:
    """Returns `interp` of real values, given the point at which each element's segment starts."""
    ends = concat([fp[1:], fp[-1:]])
    slopes = (ends - fp) / (concat([xp[1:], xp[-1:] + 1]) - xp)
    # A line from an infinite value stays there, unless it leads to the opposite one.
    slopes = where(isinf(fp) & ~isnan(fp + ends), 0, slopes)
    slope, start, value = (take(table, segments) for table in (slopes, xp, fp))
    # A line from an infinite distance has arrived.
    first_finite = take(fp, minimum(count_nonzero(xp == -math.inf), extent(xp) - 1))
    level = where(start == -math.inf, first_finite, value)
    inside = where(x == start, value, where(slope == 0, level, slope * (x - start) + value))
    return where(x < xp[0], left, where(x > xp[-1], right, inside))


def gradient(
    f: Operand, *varargs: Operand, axis: Ints | None = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    """Returns the slopes along each axis by central differences, and one-sided ones at the ends.

    `varargs` is one spacing for all axes, or a spacing or a vector of coordinates for each.
    """
    f, *given = inputs(f, *varargs)
    axes = listed_axes("gradient", axis, f.ndim)
    spacings: list[Any] = [x if is_weak(x) else y for x, y in zip(varargs, given, strict=True)]
    if not given or (len(given) == 1 and not given[0].ndim):
        spacings = (spacings or [1.0]) * len(axes)
    if len(spacings) != len(axes):
        raise InvalidTypeError(f"gradient: {len(spacings)} spacings do not suit {len(axes)} axes")
    if edge_order not in (1, 2):
        raise InvalidValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}")
    f = cast(f, float64) if KIND[f.dtype] in "ui" else f
    slopes = [_slopes(f, *pair, edge_order) for pair in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    claim = f"axis {axis} has at least {edge_order + 1} elements"
    if 0 <= f._value.shape[axis] <= edge_order and f.shape[axis] <= edge_order:
        raise InvalidValueError(f"gradient requires that {claim}", "SHAPE_MISMATCH")
    f = provided(f, extent(f, axis) > edge_order, "gradient", claim)

    def part(x: Array, start: int | None, stop: int | None) -> Array:
        return x[key_along(axis, slice(start, stop))]

    if getattr(spacing, "ndim", 0) == 0:
        inner = (part(f, 2, None) - part(f, None, -2)) / (2.0 * spacing)
        first = second = last = second_last = spacing
    else:
        gaps = _gaps(f, axis, spacing)
        before, after = part(gaps, None, -1), part(gaps, 1, None)
        # Between even gaps the middle value has no part, even if it is not finite.
        is_even = logic.all(before == after)
        middle = where(is_even, 0, (after - before) / (before * after) * part(f, 1, -1))
        inner = (
            -after / (before * (before + after)) * part(f, None, -2)
            + middle
            + before / (after * (before + after)) * part(f, 2, None)
        )
        first, second = part(gaps, None, 1), part(gaps, 1, 2)
        last, second_last = part(gaps, -1, None), part(gaps, -2, -1)

    start = [part(f, k, k + 1) for k in range(edge_order + 1)]
    end = [part(f, -k - 1, -k or None) for k in range(edge_order + 1)]
    pieces = _one_sided(start, first, second), inner, _one_sided(end, -last, -second_last)
    return concat([cast(piece, f.dtype) for piece in pieces], axis=axis)


def _gaps(f: Array, axis: int, coordinates: Array) -> Array:
    """Returns the differences of the coordinates, along that axis of f."""
    if coordinates.ndim != 1:
        raise InvalidValueError("gradient: a spacing is a number or a vector", "SHAPE_MISMATCH")
    along = _along(coordinates, axis, f.ndim)
    along = reshape(matched(along, f, "gradient", "the coordinates and their axis", [axis]), -1)
    earlier, later = along[:-1], along[1:]
    if KIND[along.dtype] in "fc":
        return _along(later - earlier, axis, f.ndim)
    # Integers are subtracted exactly, the smaller from the larger.
    distances = cast(maximum(earlier, later), uint64) - cast(minimum(earlier, later), uint64)
    return _along(where(later < earlier, -1.0, 1.0) * distances, axis, f.ndim)


def _one_sided(values: list[Array], near: Array | float, far: Array | float) -> Array:
    """Returns the slope at the first of two or three values, given the signed gaps between them."""
    if len(values) == 2:
        return (values[1] - values[0]) / near
    span = near + far
    weights = -(near + span) / (near * span), span / (near * far), -near / (far * span)
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2]


def trapezoid(y: Operand, x: Operand | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    """Returns the integral along the axis by the trapezoidal rule, at x or at points dx apart."""
    y, x = optional_inputs(y, x)
    position = axis_of("trapezoid", axis, y.ndim)
    if x is not None:
        dx = diff(_along(x, position, y.ndim) if x.ndim == 1 else x, axis=axis)
    later, earlier = y[key_along(position, slice(1, None))], y[key_along(position, slice(-1))]
    if not (isinstance(dx, int | float) and math.isfinite(dx) and y.dtype in (float32, float64)):
        return statistics.sum((later + earlier) * dx / 2.0, axis=axis)
    # Each inner point is in two trapezoids, so it need be read only once.
    inner = later[key_along(position, slice(-1))]
    ends = later[key_along(position, slice(-1, None))] + earlier[key_along(position, slice(1))]
    scaled = inner if dx == 1 else inner * dx
    return statistics.sum(scaled, axis=axis) + statistics.sum(ends * dx / 2.0, axis=axis)


def _along(vector: Array, axis: int, rank: int) -> Array:
    return expand_dims(vector, [other for other in range(rank) if other != axis])
