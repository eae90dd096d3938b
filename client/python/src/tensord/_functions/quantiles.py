"""Medians and quantiles, with NaN passed on or left out.

A slice is the elements that make one result. Each function finds the ranks that it needs from the
slices' lengths, on the server, and picks the elements of those ranks.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tensord._base.dtypes import KIND, float32, float64, int64
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, detached, mutable
from tensord._functions import elementwise, logic, statistics
from tensord._functions.averages import aligned_weights
from tensord._functions.elementwise import ceil, floor, isnan, maximum, minimum
from tensord._functions.extents import apply_typed, extent, is_empty, parameter
from tensord._functions.guards import checked, provided
from tensord._functions.indexing import take_along_axis
from tensord._functions.manipulation import (
    broadcast_arrays,
    expand_dims,
    merged_last,
    moveaxis,
    reshape,
    stack,
)
from tensord._functions.operands import (
    cast,
    inputs,
    is_weak,
    listed_axes,
    optional_inputs,
    refuse_complex,
)
from tensord._functions.searching import count_nonzero, where
from tensord._functions.sorting import argsort, sort
from tensord._lazy.graph import UNKNOWN
from tensord._rpc.wire import Ints, Op

# Each rank of a partition costs a few steps, so beyond this many a sort is the better way.
_MOST_PARTITIONED = 16


def _plotting_position(alpha: float, beta: float) -> Callable[[Array, Array], Array]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _closest_observation(n: Array, q: Array) -> Array:
    rank = n * q - 1 - 0.5
    return where(rank % 2 == 1, rank, floor(rank) + 1)


# The rank of quantile q among n elements, from 0, by Hyndman and Fan's definitions. Those of the
# first table are whole numbers.
_PICKING: dict[str, Callable[[Array, Array], Array]] = {
    "inverted_cdf": lambda n, q: ceil(n * q - 1),
    "closest_observation": _closest_observation,
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: elementwise.round((n - 1) * q),
}
_INTERPOLATING: dict[str, Callable[[Array, Array], Array]] = {
    "averaged_inverted_cdf": lambda n, q: n * q - 1,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "midpoint": lambda n, q: (floor((n - 1) * q) + ceil((n - 1) * q)) / 2,
}


def median(
    a: Operand, axis: Ints | None = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """Returns the middle element, or the mean of the middle two; NaN if any element is."""
    return _median("median", a, axis, keepdims)


def nanmedian(
    a: Operand, axis: Ints | None = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """Returns the median of the elements that are not NaN."""
    return _median("nanmedian", a, axis, keepdims)


def quantile(
    a: Operand,
    q: Operand,
    axis: Ints | None = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    weights: Operand | None = None,
) -> Array:
    """Returns the value below which a fraction q of the elements lie. The axes of q come first."""
    return _quantile("quantile", a, q, axis, method, keepdims, weights)


def nanquantile(
    a: Operand,
    q: Operand,
    axis: Ints | None = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    weights: Operand | None = None,
) -> Array:
    """Returns quantiles of the elements that are not NaN."""
    return _quantile("nanquantile", a, q, axis, method, keepdims, weights)


def percentile(
    a: Operand,
    q: Operand,
    axis: Ints | None = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    weights: Operand | None = None,
) -> Array:
    """Returns the quantiles q / 100."""
    return _quantile("percentile", a, q, axis, method, keepdims, weights)


def nanpercentile(
    a: Operand,
    q: Operand,
    axis: Ints | None = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    weights: Operand | None = None,
) -> Array:
    """Returns percentiles of the elements that are not NaN."""
    return _quantile("nanpercentile", a, q, axis, method, keepdims, weights)


class _Slices:
    """The slices of an array. Results have some leading axes, then those that tell slices apart.

    Attributes:
        elements: The array with each slice along the last axis.
        lengths: How many elements count: in each slice, or one number for them all.
    """

    def __init__(self, name: str, a: Array, axis: Ints | None) -> None:
        self._axes = listed_axes(name, axis, a.ndim)
        self._rank = a.ndim
        self.elements = merged_last(a, self._axes)
        self._has_nan = KIND[a.dtype] in "fc"
        self._skips_nan = self._has_nan and name.startswith("nan")
        if self._skips_nan:
            self.lengths = count_nonzero(~isnan(self.elements), axis=-1)
        else:
            self.lengths = extent(self.elements, -1)

    def leading(self, x: Array) -> Array:
        """Returns x with its axes as the leading ones."""
        return expand_dims(x, range(x.ndim, x.ndim + self.elements.ndim - 1))

    def at(self, *ranks: Array) -> list[Array]:
        """Returns, for each array of ranks, the elements that a sort would put there.

        A rank beyond either end stands for that end.
        """
        inside = [maximum(minimum(cast(rank, int64), self.lengths - 1), 0) for rank in ranks]
        added = inside[0].ndim + 1 - self.elements.ndim
        ordered = expand_dims(moveaxis(self._ordered(stack(inside)), -1, 0), range(1, 1 + added))
        lacking = range(max(-added, 0) + 1)
        return [take_along_axis(ordered, expand_dims(x, lacking), axis=0)[0] for x in inside]

    def at_weight(self, name: str, weights: Array, q: Array) -> Array:
        """Returns the first elements in order that bring the share of the weight up to q."""
        weights = merged_last(weights, self._axes)
        if self._skips_nan:
            weights = where(isnan(self.elements), 0, weights)
        order = argsort(self.elements)
        weights = take_along_axis(weights, order)
        totals = statistics.cumulative_sum(weights, axis=-1, dtype=float64)
        shares = totals / totals[..., -1:]
        is_valid = ~isnan(shares[..., -1]) | (self.lengths == 0)
        shares = provided(shares, is_valid, name, "the weights are finite and not all zero")
        shares = cast(shares, q.dtype if KIND[q.dtype] == "f" else float64)
        ranks = count_nonzero((shares < q[..., None]) | (shares == 0), axis=-1)
        return self.at(ranks)[0]

    def finished(self, result: Array, keepdims: bool) -> Array:
        """Returns the result with NaN passed on, and the slices' axes if they are to be kept."""
        if self._has_nan and not self._skips_nan:
            result = where(logic.any(isnan(self.elements), axis=-1), math.nan, result)
        if not keepdims:
            return detached(result)
        return mutable(detached(expand_dims(result, [axis - self._rank for axis in self._axes])))

    def _ordered(self, ranks: Array) -> Array:
        """Returns the slices with the elements of these ranks in their places."""
        known = ranks._value.shape
        count = 0 if UNKNOWN in known else math.prod(known)
        if self.lengths.ndim or not 0 < count <= _MOST_PARTITIONED:
            return sort(self.elements)
        flat = reshape(ranks, count)
        with flat.device._scheduler.lock:
            op = Op("partition", partition={"kth": [parameter(flat[i]) for i in range(count)]})
            return apply_typed(op, [self.elements], self.elements.dtype, self.elements._value.shape)


def _median(name: str, a: Operand, axis: Ints | None, keepdims: bool) -> Array:
    [a] = inputs(a)
    if is_empty(a):
        return statistics.mean(a, axis=axis, keepdims=keepdims)
    slices = _Slices(name, a, axis)
    lower, upper = slices.at((slices.lengths - 1) // 2, slices.lengths // 2)
    mean = statistics.mean(stack([lower, upper]), axis=0)
    # The mean of an element and itself could overflow.
    return slices.finished(where(slices.lengths % 2 == 1, lower, mean), keepdims)


def _quantile(
    name: str,
    a: Operand,
    q: Operand,
    axis: Ints | None,
    method: str,
    keepdims: bool,
    weights: Operand | None,
) -> Array:
    has_weak_q = is_weak(q)
    a, q, weights = optional_inputs(a, q, weights)
    refuse_complex(name, a, q)
    if method not in _PICKING and method not in _INTERPOLATING:
        methods = ", ".join(map(repr, [*_PICKING, *_INTERPOLATING]))
        raise InvalidValueError(f"{name}: method must be one of {methods}, not {method!r}")
    whole = 100 if name.endswith("percentile") else 1
    q = checked(q, lambda q: (q >= 0) & (q <= whole), name, f"q lies between 0 and {whole}")
    q = q / whole if whole != 1 else q
    if name.startswith("nan") and is_empty(a):
        return statistics.mean(a, axis=axis, keepdims=keepdims)

    slices = _Slices(name, a, axis)
    q = slices.leading(q)
    if weights is None:
        return slices.finished(_estimate(slices, q, method, has_weak_q), keepdims)
    if method != "inverted_cdf":
        raise InvalidValueError(f"{name}: only the method 'inverted_cdf' takes weights")
    weights = checked(weights, lambda w: ~(w < 0), name, "no weight is negative")
    weights = broadcast_arrays(aligned_weights(name, a, weights, axis), a)[0]
    return slices.finished(slices.at_weight(name, weights, q), keepdims)


def _estimate(slices: _Slices, q: Array, method: str, has_weak_q: bool) -> Array:
    """Returns quantiles. The arithmetic is in NumPy's order, to round to the same ranks."""
    precision = float32 if q.dtype is float32 else float64
    rule = _PICKING.get(method) or _INTERPOLATING[method]
    rank = rule(cast(slices.lengths, precision), cast(q, precision))
    if method in _PICKING or (method == "linear" and KIND[q.dtype] != "f"):
        return slices.at(rank)[0]
    below = floor(rank)
    lower, upper = slices.at(below, below + 1)
    fraction = rank - below
    if method == "averaged_inverted_cdf":
        fraction = cast(where(fraction == 0, 0.5, 1.0), precision)
    if KIND[q.dtype] == "f":
        fraction = cast(fraction, q.dtype)
    dtype = lower.dtype if has_weak_q and KIND[lower.dtype] == "f" else fraction.dtype
    # Going from the nearer element makes the result exact at both.
    gap = upper - lower
    up = lower + gap * cast(fraction, dtype)
    down = upper - gap * cast(1 - fraction, dtype)
    return where(fraction < 0.5, up, down)
