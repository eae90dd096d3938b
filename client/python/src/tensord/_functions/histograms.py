"""Counting elements by bin. A bin includes its left edge, and the last bin its right edge too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from tensord._base.dtypes import KIND, Dtype, float64, int64, uint8
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, detached, from_data, session_of
from tensord._functions import logic, statistics
from tensord._functions.bin_widths import estimated_count
from tensord._functions.creation import arange, zeros_like
from tensord._functions.data_types import result_type
from tensord._functions.differences import diff
from tensord._functions.elementwise import floor, maximum, minimum
from tensord._functions.extents import apply_typed, extent, is_empty, parameter, positions
from tensord._functions.guards import checked, matched, provided
from tensord._functions.indexing import scatter_add, take
from tensord._functions.manipulation import flip, reshape
from tensord._functions.operands import (
    cast,
    inputs,
    is_several,
    is_weak,
    optional_inputs,
    placed_by_arguments,
    refuse_complex,
)
from tensord._functions.searching import searchsorted, where
from tensord._rpc import wire

Range: TypeAlias = "Sequence[Operand] | Array | None"


def bincount(x: Operand, /, weights: Operand | None = None, minlength: int = 0) -> Array:
    """Returns how often each integer from 0 to the largest occurs, or the sum of its weights."""
    is_empty_list = isinstance(x, list | tuple) and not x
    x, weights = optional_inputs(x, weights)
    op = wire.Op("bincount", bincount={"minlength": wire.integer(minlength)})
    x = cast(x, int64) if is_empty_list else x
    return apply(op, x) if weights is None else apply(op, x, weights)


def digitize(x: Operand, bins: Operand, right: bool = False) -> Array:
    """Returns the bin of each element, given edges that rise or fall. 0 is before the first."""
    x, bins = inputs(x, bins)
    refuse_complex("digitize", x, bins)
    if bins.ndim != 1:
        raise InvalidValueError("digitize: bins must be a vector", "SHAPE_MISMATCH")
    bins = checked(
        bins,
        lambda b: (b[1:] >= b[:-1]).all() | (b[1:] <= b[:-1]).all(),
        "digitize",
        "the bins only rise or only fall",
    )
    rises = logic.all(bins[1:] >= bins[:-1])
    found = searchsorted(where(rises, bins, flip(bins)), x, side="left" if right else "right")
    return where(rises, found, extent(bins) - found)


@placed_by_arguments
def histogram(
    a: Operand,
    bins: Operand | str = 10,
    range: Range = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array]:
    """Returns the count, the summed weight or the density in each bin, and the bins' edges.

    `bins` is a number of equal bins over the range, the name of a rule for that number, or the
    edges. The range is by default that of the elements.
    """
    a, weights, binning = _binned("histogram", a, bins, range, weights)
    edges = binning.edges
    # There is one more edge than bins, so the last total takes what lies outside them.
    totals = _totals(edges, binning.bin_of(a), weights)[:-1]
    if density:
        totals = totals / cast(diff(edges), float64) / statistics.sum(totals)
    return detached(totals), detached(edges)


@placed_by_arguments
def histogram_bin_edges(
    a: Operand, bins: Operand | str = 10, range: Range = None, weights: Operand | None = None
) -> Array:
    """Returns the edges that `histogram` would use."""
    return detached(_binned("histogram_bin_edges", a, bins, range, weights)[2].edges)


@placed_by_arguments
def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Sequence[Range] | None = None,
    density: bool | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array, Array]:
    """Returns the histogram of points, with a row for each bin of x, and the edges of x and y.

    `bins` is a count or edges, or a pair of them.
    """
    name = "histogram2d"
    x, y, weights = optional_inputs(x, y, weights)
    if x.ndim != 1:
        raise InvalidValueError(f"{name}: the coordinates must be vectors", "SHAPE_MISMATCH")
    dtype = result_type(x, y)
    x, y = (cast(part, dtype) for part in (x, matched(y, x, name, "x and y")))
    if weights is not None:
        refuse_complex(name, weights)
        weights = cast(matched(weights, x, name, "x and the weights"), float64)
    is_pair = is_several(bins) and len(bins) == 2
    (x_bins, y_bins), (x_range, y_range) = bins if is_pair else (bins, bins), range or (None, None)
    rows = _binning(name, x, x_bins, x_range, rounds_edges=False)
    columns = _binning(name, y, y_bins, y_range, rounds_edges=False)
    grid = rows.edges[:, None] == columns.edges
    cells = rows.bin_of(x) * extent(columns.edges) + columns.bin_of(y)
    flat = _totals(reshape(grid, -1), cells, weights)
    totals = cast(take(flat, positions(grid)[:-1, :-1]), float64)
    if density:
        widths, heights = diff(rows.edges), diff(columns.edges)
        totals = totals / widths[:, None] / heights / statistics.sum(totals)
    return totals, detached(rows.edges), detached(columns.edges)


class _Bins:
    """Bins between any edges."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges

    def bin_of(self, a: Array) -> Array:
        """Returns each element's bin, or the number of bins if it is in none."""
        count = extent(self.edges) - 1
        after = searchsorted(self.edges, a, side="right")
        return where(after == 0, count, where(a == self.edges[-1], maximum(count, 1), after) - 1)


class _EqualBins(_Bins):
    """Bins of one width, in which an element is placed by arithmetic and not by a search."""

    def __init__(self, name: str, first: Array, last: Array, count: Any, dtype: Dtype) -> None:
        """The edges are computed in the dtype of `first` and `last`, and rounded to `dtype`."""
        self._first, self._count, self._dtype = first, count, dtype
        steps = cast(count, first.dtype) if isinstance(count, Array) else count
        self._width = (last - first) / steps
        numbers = arange(count + 1, device=first.device)
        edges = where(numbers == count, cast(last, dtype), self._edge(numbers))
        claim = "the range is wide enough for so many bins"
        super().__init__(provided(edges, edges[:-1] < edges[1:], name, claim))

    def bin_of(self, a: Array) -> Array:
        a = cast(a, self._dtype)
        first, last, count = self.edges[0], self.edges[-1], self._count
        guess = (cast(a, float64) - first) / self._width
        guess = minimum(floor(guess), count - 1)
        # Rounding can put an element that is near an edge one bin off.
        exact = guess - (a < self._edge(guess)) + (a >= self._edge(guess + 1))
        return cast(where((a >= first) & (a <= last), minimum(exact, count - 1), count), int64)

    def _edge(self, number: Array) -> Array:
        edge = cast(number, self._first.dtype) * self._width + self._first
        return cast(edge, self._dtype)


def _binned(
    name: str, a: Operand, bins: Any, range: Range, weights: Operand | None
) -> tuple[Array, Array | None, _Bins]:
    """Returns the elements and their weights as vectors, and the bins."""
    session = session_of((a, bins, range, weights))
    a, weights = optional_inputs(a if isinstance(a, Array) else from_data(session, a), weights)
    if weights is not None:
        if isinstance(bins, str):
            raise InvalidTypeError(f"{name}: the rules for the number of bins take no weights")
        weights = reshape(matched(weights, a, name, "the weights and the array"), -1)
    a = reshape(cast(a, uint8) if KIND[a.dtype] == "b" else a, -1)
    return a, weights, _binning(name, a, bins, range, rounds_edges=True)


def _binning(name: str, a: Array, bins: Any, range: Range, *, rounds_edges: bool) -> _Bins:
    """Returns the bins. With `rounds_edges`, Python's numbers in the range take the dtype of a."""
    refuse_complex(name, a)
    if is_several(bins):
        _, edges = inputs(a, bins)
        if edges.ndim != 1:
            raise InvalidValueError(f"{name}: the edges must be a vector", "SHAPE_MISMATCH")
        return _Bins(checked(edges, lambda e: ~(e[:-1] > e[1:]), name, "the edges do not fall"))

    bounds: Any = range
    if bounds is None:
        bounds = (0, 1) if is_empty(a) else (statistics.min(a), statistics.max(a))
    if len(bounds) != 2:
        raise InvalidValueError(f"{name}: a range is two numbers", "SHAPE_MISMATCH")
    _, *strong = inputs(a, bounds[0], bounds[1])
    kinds = [0.0 if is_weak(given) else x for given, x in zip(bounds, strong, strict=True)]
    precision = result_type(*kinds, 0.0)
    dtype = result_type(*kinds, a, 0.0) if rounds_edges else precision
    first, last = (
        checked(x, lambda x: abs(x) < math.inf, name, "the range is finite") for x in strong
    )
    first, last = cast(first, precision), cast(last, precision)
    first = provided(first, first <= last, name, "the range does not fall")
    margin = cast(first == last, precision) / 2
    first, last = first - margin, last + margin

    if isinstance(bins, str):
        inside = a if range is None else a[(a >= cast(first, dtype)) & (a <= cast(last, dtype))]
        bins = estimated_count(name, inside, bins, last - first)
    else:
        bins = bins if isinstance(bins, int) else wire.index(bins)
        if bins < 1:
            raise InvalidValueError(f"{name}: there must be at least one bin, not {bins}")
    return _EqualBins(name, first, last, bins, dtype)


def _totals(model: Array, bins: Array, weights: Array | None) -> Array:
    """Returns the count or the weight of each bin, in a vector as long as the model."""
    if weights is not None and KIND[weights.dtype] in "uic":  # float64 would not hold these.
        return scatter_add(zeros_like(model, dtype=weights.dtype), bins, weights)
    operands, dtype = ([bins], int64) if weights is None else ([bins, weights], float64)
    with model.device._scheduler.lock:
        op = wire.Op("histogram", bincount={"minlength": parameter(extent(model))})
        totals = apply_typed(op, operands, dtype, model._value.shape)
    return totals if weights is None else cast(totals, weights.dtype)
