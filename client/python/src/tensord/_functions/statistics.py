"""Statistical functions: summaries along axes, by default all of them, and running totals."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tensord._base.dtypes import DtypeLike, wire_dtype
from tensord._frontend.array import Array, Operand, apply
from tensord._rpc.wire import Ints, Op, axes


def reduce(name: str, x: Operand, axis: Ints | None, keepdims: bool, **fields: object) -> Array:
    """Applies the `Reduce` op's function of this name."""
    is_plain = type(axis) in _PLAIN and type(fields.get("correction")) in _PLAIN
    make: Callable[..., Op] = _remembered_reduction if is_plain else _reduction
    return apply(make(name, axis, bool(keepdims), **fields), x)


def _reduction(name: str, axis: Ints | None, keepdims: bool, **fields: object) -> Op:
    fields.update(function=f"FUNCTION_{name.upper()}", axis=axes(axis), keepdims=keepdims)
    return Op(name, reduce=fields)


_PLAIN = (type(None), int, float)
_remembered_reduction = functools.lru_cache(maxsize=1024, typed=True)(_reduction)


def _scan(
    name: str, x: Operand, axis: int | None, dtype: DtypeLike | None, include_initial: bool
) -> Array:
    scan = {
        "function": f"FUNCTION_{name.upper()}",
        "axis": axis,
        "dtype": wire_dtype(dtype),
        "include_initial": bool(include_initial),
    }
    return apply(Op(name, scan=scan), x)


def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DtypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Returns running products along the axis, which only a vector may leave out."""
    return _scan("cumulative_prod", x, axis, dtype, include_initial)


def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DtypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Returns running sums along the axis, which only a vector may leave out."""
    return _scan("cumulative_sum", x, axis, dtype, include_initial)


def logsumexp(x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Returns log(sum(exp(x))), without overflow."""
    return reduce("logsumexp", x, axis, keepdims)


def max(x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Returns the largest element; NaN if any is."""
    return reduce("max", x, axis, keepdims)


def mean(
    x: Operand,
    /,
    *,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Returns the mean; float64 for integers and bools."""
    return reduce("mean", x, axis, keepdims, dtype=wire_dtype(dtype))


def min(x: Operand, /, *, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Returns the smallest element; NaN if any is."""
    return reduce("min", x, axis, keepdims)


def prod(
    x: Operand,
    /,
    *,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Returns the product, with the dtypes of `sum`."""
    return reduce("prod", x, axis, keepdims, dtype=wire_dtype(dtype))


def std(
    x: Operand, /, *, axis: Ints | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """Returns the square root of `var`."""
    return reduce("std", x, axis, keepdims, correction=correction)


def sum(
    x: Operand,
    /,
    *,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    keepdims: bool = False,
) -> Array:
    """Returns the sum. By default integers and bools give int64, or uint64 if unsigned."""
    return reduce("sum", x, axis, keepdims, dtype=wire_dtype(dtype))


def var(
    x: Operand, /, *, axis: Ints | None = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """Returns the squared deviations from the mean, summed and divided by N - correction."""
    return reduce("var", x, axis, keepdims, correction=correction)
