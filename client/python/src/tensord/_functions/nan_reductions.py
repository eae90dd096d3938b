"""The reductions that leave NaN out. Each replaces it by what has no effect, in the same pass."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensord._base.dtypes import KIND, DtypeLike, as_dtype
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._functions import elementwise, logic, searching, statistics
from tensord._functions.elementwise import isnan
from tensord._functions.guards import provided
from tensord._functions.operands import cast, inputs, optional_inputs
from tensord._functions.outputs import Out, into
from tensord._rpc.wire import Ints


def nansum(
    a: Operand,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the sum, with NaN as 0."""
    a = _filled(a, 0)
    return statistics.sum(a, axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Operand,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the product, with NaN as 1."""
    a = _filled(a, 1)
    return statistics.prod(a, axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: Operand, axis: int | None = None, dtype: DtypeLike | None = None, out: Out = None
) -> Array:
    """Returns running sums, with NaN as 0. Without an axis, a is flattened."""
    return statistics.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(
    a: Operand, axis: int | None = None, dtype: DtypeLike | None = None, out: Out = None
) -> Array:
    """Returns running products, with NaN as 1. Without an axis, a is flattened."""
    return statistics.cumprod(_filled(a, 1), axis, dtype, out)


def nanmin(
    a: Operand,
    axis: Ints | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the smallest number; NaN only where there is none."""
    return _extreme(statistics.min, math.inf, a, axis, keepdims, initial, where)


def nanmax(
    a: Operand,
    axis: Ints | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the largest number; NaN only where there is none."""
    return _extreme(statistics.max, -math.inf, a, axis, keepdims, initial, where)


def nanargmin(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the position of the first smallest number. There must be one."""
    [a] = inputs(a)
    found = searching.argmin(_filled(a, math.inf), axis=axis, keepdims=keepdims)
    return _unless_all_nan("nanargmin", found, a, axis)


def nanargmax(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the position of the first largest number. There must be one."""
    [a] = inputs(a)
    found = searching.argmax(_filled(a, -math.inf), axis=axis, keepdims=keepdims)
    return _unless_all_nan("nanargmax", found, a, axis)


def nanmean(
    a: Operand,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    where: Operand = True,
) -> Array:
    """Returns the mean of the numbers; NaN only where there is none."""
    [a] = inputs(a)
    if not _has_nan(a):
        return statistics.mean(a, axis, dtype, out, keepdims, where=where)
    dtype = statistics.accumulator(a, dtype, out)
    return into(out, _mean("nanmean", a, where, axis, dtype, keepdims))


def nanvar(
    a: Operand,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
) -> Array:
    """Returns the variance of the numbers; NaN where there are no more than `ddof`."""
    if correction is not None and ddof != 0:
        raise InvalidValueError("nanvar: ddof and correction are the same, so give only one")
    ddof = ddof if correction is None else correction
    [a] = inputs(a)
    if not _has_nan(a):
        return statistics.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    if mean is None:
        mean = _mean("nanvar", a, where, axis, dtype, keepdims=True)
    deviations = searching.where(_counted(a, where), cast(a - mean, a.dtype), 0)
    if KIND[a.dtype] == "c":
        squares = elementwise.real(deviations * elementwise.conj(deviations))
    else:
        squares = elementwise.square(deviations)
    dtype = statistics.accumulator(squares, dtype, out)
    total = statistics.sum(squares, axis=axis, dtype=dtype, keepdims=keepdims)
    freedom = searching.count_nonzero(_counted(a, where), axis=axis, keepdims=keepdims) - ddof
    return into(out, cast(searching.where(freedom > 0, total / freedom, math.nan), total.dtype))


def nanstd(
    a: Operand,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
) -> Array:
    """Returns the square root of `nanvar`."""
    variance = nanvar(
        a,
        axis,
        dtype,
        out,
        ddof=ddof,
        keepdims=keepdims,
        where=where,
        mean=mean,
        correction=correction,
    )
    return elementwise.sqrt(variance, out)


def _has_nan(a: Array) -> bool:
    return KIND[a.dtype] in "fc"


def _filled(a: Operand, number: float) -> Array:
    [a] = inputs(a)
    return searching.where(isnan(a), number, a) if _has_nan(a) else a


def _counted(a: Array, where: Operand) -> Array:
    """Returns which elements count. A mask that only one step uses is never written to memory."""
    return ~isnan(a) if where is True else ~isnan(a) & where


def _mean(
    name: str, a: Array, where: Operand, axis: Ints | None, dtype: DtypeLike | None, keepdims: bool
) -> Array:
    if dtype is not None and KIND[as_dtype(dtype)] not in "fc":
        raise InvalidTypeError(f"{name}: floats cannot be averaged in {dtype}", "DTYPE_UNSUPPORTED")
    total = nansum(a, axis, dtype, keepdims=keepdims, where=where)
    count = searching.count_nonzero(_counted(a, where), axis=axis, keepdims=keepdims)
    return cast(total / count, total.dtype)


def _extreme(
    function: Callable[..., Array],
    worst: float,
    a: Operand,
    axis: Ints | None,
    keepdims: bool,
    initial: Operand | None,
    where: Operand,
) -> Array:
    a, start = optional_inputs(a, initial)
    if not _has_nan(a):
        return function(a, axis=axis, keepdims=keepdims, initial=initial, where=where)
    has_none = logic.all(isnan(a), axis=axis, keepdims=keepdims, where=where)
    if start is not None:
        has_none, start = has_none & isnan(start), _filled(start, worst)
    found = function(_filled(a, worst), axis=axis, keepdims=keepdims, initial=start, where=where)
    return searching.where(has_none, math.nan, found)


def _unless_all_nan(name: str, found: Array, a: Array, axis: int | None) -> Array:
    if not _has_nan(a):
        return found
    return provided(found, logic.any(~isnan(a), axis=axis), name, "no slice is all NaN")
