"""Statistical functions: summaries along axes, by default all of them, and running totals.

As in NumPy, `where` leaves elements out, `initial` adds one, and `out` receives the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from tensord._base.dtypes import (
    KIND,
    LEVEL,
    Dtype,
    DtypeLike,
    as_dtype,
    bool_,
    float32,
    float64,
    promote,
    wire_dtype,
)
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, elementwise
from tensord._functions.data_types import limits
from tensord._functions.operands import among, arrays, cast, common_dtype, listed_axes, rank
from tensord._functions.outputs import Out, destination, into, masked
from tensord._rpc.wire import Ints, Op, axes, integers, scalar

_FLATTEN = Op("ravel", reshape={"shape": integers(-1)})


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


def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """Returns running products along the axis, which only a vector may leave out."""
    return _scan("cumulative_prod", x, axis, dtype, out, include_initial)


def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    include_initial: bool = False,
) -> Array:
    """Returns running sums along the axis, which only a vector may leave out."""
    return _scan("cumulative_sum", x, axis, dtype, out, include_initial)


def cumulative_max(x: Array, axis: int) -> Array:
    """Returns the largest element so far along the axis."""
    return _scan("cumulative_max", x, axis, None, None, include_initial=False)


def cumulative_min(x: Array, axis: int) -> Array:
    """Returns the smallest element so far along the axis."""
    return _scan("cumulative_min", x, axis, None, None, include_initial=False)


def cumprod(
    x: Operand, /, axis: int | None = None, dtype: DtypeLike | None = None, out: Out = None
) -> Array:
    """Returns running products along the axis. Without one, x is flattened."""
    return cumulative_prod(
        apply(_FLATTEN, x) if axis is None else x, axis=axis, dtype=dtype, out=out
    )


def cumsum(
    x: Operand, /, axis: int | None = None, dtype: DtypeLike | None = None, out: Out = None
) -> Array:
    """Returns running sums along the axis. Without one, x is flattened."""
    return cumulative_sum(
        apply(_FLATTEN, x) if axis is None else x, axis=axis, dtype=dtype, out=out
    )


def logsumexp(x: Operand, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Returns log(sum(exp(x))), without overflow."""
    return reduce("logsumexp", x, axis, keepdims)


def max(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the largest element; NaN if any is."""
    return into(out, _extreme("max", x, axis, keepdims, initial, where))


def mean(
    x: Operand,
    /,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
) -> Array:
    """Returns the mean; float64 for integers and bools."""
    if out is not None and KIND[common_dtype(x)] in "fc":
        dtype = accumulator(x, dtype, out)
    if where is True:
        return into(out, reduce("mean", x, axis, keepdims, dtype=wire_dtype(dtype)))
    x, where = arrays(x, where)
    x, dtype = _for_averaging(x, dtype)
    return into(out, cast(_average(x, axis, keepdims, where, 0), dtype))


def min(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the smallest element; NaN if any is."""
    return into(out, _extreme("min", x, axis, keepdims, initial, where))


def prod(
    x: Operand,
    /,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the product, with the dtypes of `sum`."""
    return _total("prod", x, axis, dtype, out, keepdims, initial, where)


def std(
    x: Operand,
    /,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float = 0.0,
) -> Array:
    """Returns the square root of `var`."""
    return into(out, _spread("std", x, axis, dtype, keepdims, where, mean, ddof, correction))


def sum(
    x: Operand,
    /,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    """Returns the sum. By default integers and bools give int64, or uint64 if unsigned."""
    return _total("sum", x, axis, dtype, out, keepdims, initial, where)


def var(
    x: Operand,
    /,
    axis: Ints | None = None,
    dtype: DtypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float = 0.0,
) -> Array:
    """Returns the squared deviations from the mean, summed and divided by N - ddof.

    `correction` is the standard's name for `ddof`. It gives NaN where it leaves N at 0 or less.
    """
    return into(out, _spread("var", x, axis, dtype, keepdims, where, mean, ddof, correction))


def _scan(
    name: str,
    x: Operand,
    axis: int | None,
    dtype: DtypeLike | None,
    out: Out,
    include_initial: bool,
) -> Array:
    scan = {
        "function": f"FUNCTION_{name.upper()}",
        "axis": axis,
        "dtype": wire_dtype(accumulator(x, dtype, out)),
        "include_initial": bool(include_initial),
    }
    return into(out, apply(Op(name, scan=scan), x))


def accumulator(x: Operand, dtype: DtypeLike | None, out: Out) -> DtypeLike | None:
    """Returns the dtype to keep a total in: unless one is given, one that suits x and `out`."""
    if dtype is not None or (target := destination(out)) is None:
        return dtype
    return common_dtype(x, target)


def _total(
    name: str,
    x: Operand,
    axis: Ints | None,
    dtype: DtypeLike | None,
    out: Out,
    keepdims: bool,
    initial: Operand | None,
    where: Operand,
) -> Array:
    if where is not True:
        x = masked(among(x, where), where, name == "prod")
    if out is not None:
        dtype = accumulator(x, dtype, out)
    if dtype is not None and as_dtype(dtype) is bool_:
        total = reduce("any" if name == "sum" else "all", x, axis, keepdims)
    else:
        total = reduce(name, x, axis, keepdims, dtype=wire_dtype(dtype))
    if initial is not None:
        total = elementwise("add" if name == "sum" else "multiply", total, _start(total, initial))
    return into(out, total)


def _extreme(
    name: str,
    x: Operand,
    axis: Ints | None,
    keepdims: bool,
    initial: Operand | None,
    where: Operand,
) -> Array:
    if initial is None:
        if where is not True:
            raise InvalidValueError(f"{name}: with `where` it needs `initial`, as none may be left")
        return reduce(name, x, axis, keepdims)
    x = among(x, where)
    start = _start(x, initial)
    if where is not True:
        x = masked(x, where, start)
    value = x._value
    if value.provisional or not all(extent > 0 for extent in value.shape):
        # An element that never wins keeps an axis from being empty.
        reduced = listed_axes(name, axis, rank(x))
        widths = [n for a in range(rank(x)) for n in (0, int(a in reduced))]
        lowest, highest = limits(value.dtype)
        loser = scalar(highest if name == "min" else lowest)
        x = apply(Op(name, pad={"pad_width": integers(widths), "constant_values": loser}), x)
    combine = "minimum" if name == "min" else "maximum"
    return elementwise(combine, reduce(name, x, axis, keepdims), start)


def _start(like: Array, initial: Operand) -> Array:
    start = among(initial, like, dtype=like._value.dtype)
    if rank(start):
        raise InvalidValueError(f"initial is one number, not an array of shape {start.shape}")
    return start


def _spread(
    name: str,
    x: Operand,
    axis: Ints | None,
    dtype: DtypeLike | None,
    keepdims: bool,
    where: Operand,
    centre: Operand | None,
    ddof: float,
    correction: float,
) -> Array:
    if ddof and correction:
        raise InvalidValueError(f"{name}: ddof and correction are the same, so give only one")
    # With no degree of freedom left the server gives NaN, as the standard's `correction` must.
    # NumPy divides by zero, which is another answer only if there are several elements.
    is_plain = where is True and centre is None and ddof <= 1
    correction = ddof or correction
    is_default = dtype is None
    if is_default and is_plain:
        return reduce(name, x, axis, keepdims, correction=correction)
    x, dtype = _for_averaging(among(x, where), dtype)
    if is_plain:
        result = reduce(name, x, axis, keepdims, correction=correction)
    else:
        deviations = abs(x - (_average(x, axis, True, where, 0) if centre is None else centre))
        result = _average(deviations * deviations, axis, keepdims, where, correction)
        if name == "std":
            result = elementwise("sqrt", result)
    return result if is_default and KIND[dtype] == "c" else cast(result, dtype)


def _for_averaging(x: Array, dtype: DtypeLike | None) -> tuple[Array, Dtype]:
    """Returns x in a dtype that its sums do not overflow, and the dtype of its mean."""
    own = x._value.dtype if KIND[x._value.dtype] in "fc" else float64
    wanted = own if dtype is None else as_dtype(dtype)
    if LEVEL[wanted] < LEVEL[own]:
        raise InvalidTypeError(f"this average cannot be taken in {wanted}", "DTYPE_UNSUPPORTED")
    return cast(x, promote((own, wanted, float32))), wanted


def _average(
    x: Array, axis: Ints | None, keepdims: bool, where: Operand, correction: float
) -> Array:
    total = reduce("sum", masked(x, where, False), axis, keepdims)
    everywhere = apply(Op("ones_like", fill={"how": "HOW_ONES", "dtype": wire_dtype(bool)}), x)
    count = reduce("count_nonzero", everywhere & where, axis, keepdims)
    return total / cast(elementwise("maximum", count - correction, 0), total._value.dtype)


amax = max
amin = min
