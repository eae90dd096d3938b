"""Set functions. Distinct elements come in ascending order.

To the standard's `unique_` functions each NaN is distinct. To NumPy's they are all one element.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from tensord._base.dtypes import KIND
from tensord._frontend.array import Array, Operand, apply, apply_many
from tensord._functions import logic, statistics
from tensord._functions.data_types import result_type
from tensord._functions.elementwise import isnan, minimum
from tensord._functions.extents import extent, leading, positions
from tensord._functions.indexing import take
from tensord._functions.manipulation import concat, merged_last, reshape
from tensord._functions.operands import axis_of, cast, inputs
from tensord._functions.padding import pad
from tensord._functions.searching import count_nonzero, searchsorted, where
from tensord._rpc.wire import Op, choice


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def isin(
    x1: Operand,
    x2: Operand,
    /,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Returns whether each element of x1 is among those of x2; or, with `invert`, is not.

    `assume_unique` and `kind` choose among NumPy's algorithms, which all give this result.
    """
    if kind is not None:
        choice("kind", kind, "sort", "table")
    return apply(Op("isin", isin={"invert": bool(invert)}), x1, x2)


def unique_all(x: Operand, /) -> UniqueAllResult:
    """Returns the distinct elements, where each first occurs, the inverse and the counts."""
    return UniqueAllResult(*_unique("unique_all", x, 4))


def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """Returns the distinct elements and how often each occurs."""
    return UniqueCountsResult(*_unique("unique_counts", x, 2))


def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """Returns the distinct elements and, for each element of x, its position among them."""
    return UniqueInverseResult(*_unique("unique_inverse", x, 2))


def unique_values(x: Operand, /) -> Array:
    """Returns the distinct elements."""
    return _unique("unique_values", x, 1)[0]


def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Returns the distinct elements, or the distinct slices along an axis, in order.

    With any `return_` argument the result is a tuple, which adds where each first occurs, each
    element's position among them, and how often each occurs.
    """
    [ar] = inputs(ar)
    if axis is not None:
        axis = axis_of("unique", axis, ar.ndim)
    wanted = {"indices": return_index, "inverse_indices": return_inverse, "counts": return_counts}
    if axis is None or ar.ndim == 1:
        found = _elements(ar, return_index, return_inverse, return_counts)
        if equal_nan and KIND[ar.dtype] in "fc":
            found = _with_one_nan(found)
    else:
        found = unique_all(_slice_codes(ar, axis))._asdict()
        found["values"] = take(ar, found["indices"], axis=axis)
    extras = [found[field] for field, is_wanted in wanted.items() if is_wanted]
    return (found["values"], *extras) if extras else found["values"]


def union1d(ar1: Operand, ar2: Operand) -> Array:
    """Returns the distinct elements that are in either array, in order."""
    values: Array = unique(concat([ar1, ar2], axis=None))
    return values


def intersect1d(
    ar1: Operand, ar2: Operand, assume_unique: bool = False, return_indices: bool = False
) -> Array | tuple[Array, Array, Array]:
    """Returns the distinct elements that are in both, in order; and where each first is in each."""
    ar1, ar2 = inputs(ar1, ar2)
    first, second = (_elements(x, return_indices, False, False) for x in (ar1, ar2))
    in_both = isin(first["values"], second["values"])
    values = cast(first["values"][in_both], result_type(ar1, ar2))
    if not return_indices:
        return values
    partners = searchsorted(second["values"], values)
    return values, first["indices"][in_both], take(second["indices"], partners)


def setdiff1d(ar1: Operand, ar2: Operand, assume_unique: bool = False) -> Array:
    """Returns the distinct elements of ar1 that ar2 lacks; sorted, unless `assume_unique`."""
    ar1, ar2 = inputs(ar1, ar2)
    values: Array = reshape(ar1, -1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


def _unique(name: str, x: Operand, count: int) -> tuple[Array, ...]:
    return apply_many(Op(name, unique={"function": f"FUNCTION_{name.upper()}"}), (x,), count)


def _elements(x: Array, indices: bool, inverse: bool, counts: bool) -> dict[str, Array]:
    """Returns the fields of the cheapest of the standard's functions that has what is wanted."""
    if indices or (inverse and counts):
        return unique_all(x)._asdict()
    if inverse or counts:
        return (unique_inverse(x) if inverse else unique_counts(x))._asdict()
    return {"values": unique_values(x)}


def _with_one_nan(found: dict[str, Array]) -> dict[str, Array]:
    """Returns the fields with the NaNs, which come last, merged into the first of them."""
    values = found["values"]
    first_nan = count_nonzero(~isnan(values))
    kept = first_nan + 1
    merged = {"values": leading(values, kept)}
    if "indices" in found:
        merged["indices"] = leading(found["indices"], kept)
    if "inverse_indices" in found:
        merged["inverse_indices"] = minimum(found["inverse_indices"], first_nan)
    if "counts" in found:
        counts = where(isnan(values), extent(values) - first_nan, found["counts"])
        merged["counts"] = leading(counts, kept)
    return merged


def _slice_codes(x: Array, axis: int) -> Array:
    """Returns an integer for each slice, which compares as the slices do, element by element."""
    rows = merged_last(x, [other for other in range(x.ndim) if other != axis])
    width = int(rows.shape[1])
    codes = unique(rows, return_inverse=True)[1]
    if KIND[x.dtype] in "fc":  # A slice with a NaN equals no other.
        has_nan = logic.any(isnan(rows), axis=1, keepdims=True)
        codes, width = concat([codes, positions(has_nan) * has_nan], axis=1), width + 1
    # Pairs of columns are ranked as one, so that wide slices take few steps.
    while width > 1:
        codes, width = pad(codes, [(0, 0), (0, width % 2)]), (width + 1) // 2
        codes = unique_inverse(codes[:, ::2] * extent(codes) + codes[:, 1::2]).inverse_indices
    return statistics.sum(codes, axis=1)
