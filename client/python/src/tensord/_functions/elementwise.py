"""Elementwise functions. Their inputs are broadcast and promoted; Python numbers are weak."""

from __future__ import annotations

import math

import numpy as np

from tensord._base.dtypes import KIND, LEVEL, bool_, float16, int64
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, detached, elementwise, read_only, view_of
from tensord._functions import logic, statistics
from tensord._functions.data_types import limits
from tensord._functions.folds import Fold
from tensord._functions.numpy_dispatch import serves
from tensord._functions.operands import among, cast, common_dtype
from tensord._functions.outputs import Out, into, is_changeable
from tensord._functions.ufuncs import Binary, Unary
from tensord._rpc.wire import Op, index

abs = Unary("abs", "Returns the magnitude.")
acos = Unary("acos", "Returns the inverse cosine.")
acosh = Unary("acosh", "Returns the inverse hyperbolic cosine.")
add = Binary(
    "add", "Returns the sum.", fold=Fold(statistics.sum, statistics.cumulative_sum, widens=True)
)
asin = Unary("asin", "Returns the inverse sine.")
asinh = Unary("asinh", "Returns the inverse hyperbolic sine.")
atan = Unary("atan", "Returns the inverse tangent.")
atan2 = Binary("atan2", "Returns the angle of the point with y = x1 and x = x2.")
atanh = Unary("atanh", "Returns the inverse hyperbolic tangent.")
bitwise_and = Binary("bitwise_and", "Returns the bits set in both.", fold=Fold(identity=-1))
bitwise_invert = Unary("bitwise_invert", "Returns the bits flipped.")
bitwise_left_shift = Binary(
    "bitwise_left_shift", "Returns x1 << x2; 0 if x2 is negative or the width or more."
)
bitwise_or = Binary("bitwise_or", "Returns the bits set in either.", fold=Fold(identity=0))
bitwise_right_shift = Binary(
    "bitwise_right_shift", "Returns x1 >> x2; 0 or -1 if x2 is negative or the width or more."
)
bitwise_xor = Binary("bitwise_xor", "Returns the bits set in exactly one.", fold=Fold(identity=0))
ceil = Unary("ceil", "Returns the nearest integer not below x.")
conj = Unary("conj", "Returns the complex conjugate.")
copysign = Binary("copysign", "Returns the magnitude of x1 with the sign of x2.")
cos = Unary("cos", "Returns the cosine.")
cosh = Unary("cosh", "Returns the hyperbolic cosine.")
divide = Binary("divide", "Returns the true quotient; float64 for integers.")
equal = Binary("equal", "Returns whether x1 == x2.")
erf = Unary("erf", "Returns the error function.")
exp = Unary("exp", "Returns e to the power x.")
expm1 = Unary("expm1", "Returns exp(x) - 1, accurate near 0.")
floor = Unary("floor", "Returns the nearest integer not above x.")
floor_divide = Binary(
    "floor_divide", "Returns the quotient rounded down; 0 for an integer divisor of 0."
)
greater = Binary("greater", "Returns whether x1 > x2.")
greater_equal = Binary("greater_equal", "Returns whether x1 >= x2.")
hypot = Binary("hypot", "Returns the length of the vector (x1, x2).", fold=Fold(identity=0))
isfinite = Unary("isfinite", "Returns whether each element is neither infinite nor NaN.")
isinf = Unary("isinf", "Returns whether each element is infinite.")
isnan = Unary("isnan", "Returns whether each element is NaN.")
less = Binary("less", "Returns whether x1 < x2.")
less_equal = Binary("less_equal", "Returns whether x1 <= x2.")
log = Unary("log", "Returns the natural logarithm.")
log10 = Unary("log10", "Returns the logarithm to base 10.")
log1p = Unary("log1p", "Returns log(1 + x), accurate near 0.")
log2 = Unary("log2", "Returns the logarithm to base 2.")
logaddexp = Binary(
    "logaddexp", "Returns log(exp(x1) + exp(x2)), without overflow.", fold=Fold(identity=-math.inf)
)
logical_and = Binary(
    "logical_and",
    "Returns whether both are non-zero.",
    fold=Fold(logic.all, statistics.cumulative_min, dtype=bool_),
)
logical_not = Unary("logical_not", "Returns whether each element is zero.")
logical_or = Binary(
    "logical_or",
    "Returns whether either is non-zero.",
    fold=Fold(logic.any, statistics.cumulative_max, dtype=bool_),
)
logical_xor = Binary(
    "logical_xor",
    "Returns whether exactly one is non-zero.",
    fold=Fold(identity=False, dtype=bool_),
)
maximum = Binary(
    "maximum",
    "Returns the larger; NaN if either is.",
    fold=Fold(statistics.max, statistics.cumulative_max),
)
minimum = Binary(
    "minimum",
    "Returns the smaller; NaN if either is.",
    fold=Fold(statistics.min, statistics.cumulative_min),
)
multiply = Binary(
    "multiply",
    "Returns the product.",
    fold=Fold(statistics.prod, statistics.cumulative_prod, widens=True),
)
negative = Unary("negative", "Returns the negation.")
nextafter = Binary("nextafter", "Returns the next float after x1 toward x2.")
not_equal = Binary("not_equal", "Returns whether x1 != x2.")
positive = Unary("positive", "Returns the number itself.")
pow = Binary("pow", "Returns x1 to the power x2. An integer to a negative integer power raises.")
reciprocal = Unary("reciprocal", "Returns 1 over x.")
remainder = Binary(
    "remainder", "Returns the remainder, with the divisor's sign; 0 for an integer divisor of 0."
)
sign = Unary("sign", "Returns -1, 0 or 1; x over its magnitude if complex.")
signbit = Unary("signbit", "Returns whether each element's sign bit is set.")
sin = Unary("sin", "Returns the sine.")
sinh = Unary("sinh", "Returns the hyperbolic sine.")
sqrt = Unary("sqrt", "Returns the principal square root.")
square = Unary("square", "Returns x times x.")
subtract = Binary("subtract", "Returns the difference.")
tan = Unary("tan", "Returns the tangent.")
tanh = Unary("tanh", "Returns the hyperbolic tangent.")
trunc = Unary("trunc", "Returns the nearest integer toward 0.")

# NumPy's older names.
absolute = abs
arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh = (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
)
conjugate = conj
invert, left_shift, right_shift = bitwise_invert, bitwise_left_shift, bitwise_right_shift
mod, power, true_divide = remainder, pow, divide


def imag(x: Operand, /) -> Array:
    """Returns the imaginary part."""
    return _part("imag", x)


def real(x: Operand, /) -> Array:
    """Returns the real part."""
    return _part("real", x)


def _part(name: str, x: Operand) -> Array:
    """Returns a view of the real or the imaginary parts."""
    if not isinstance(x, Array) or x._is_scalar:
        return elementwise(name, x)
    if KIND[x._value.dtype] == "c":
        return view_of(x, part=name)
    return x if name == "real" else read_only(elementwise(name, x))


def round(x: Operand, /, decimals: int = 0, out: Out = None) -> Array:
    """Returns x rounded to this many decimals, ties to even. -2 rounds to hundreds."""
    x = among(x)
    dtype = x._value.dtype
    decimals = index(decimals)
    if not decimals:
        return into(out, elementwise("round", cast(x, float16) if dtype is bool_ else x))
    if KIND[dtype] == "b":
        raise InvalidTypeError("round: bools have no decimals", "DTYPE_UNSUPPORTED")
    if KIND[dtype] in "ui" and decimals > 0:
        return into(out, detached(x))
    scale = math.prod([10.0] * min(max(decimals, -decimals), 309))  # The last is infinite.
    if decimals > 0:
        return into(out, elementwise("round", x * scale) / scale)
    rounded = elementwise("round", x / scale) * scale
    # A small integer that is rounded out of its range wraps, where a float would saturate.
    is_small = KIND[dtype] in "ui" and dtype.itemsize < int64.itemsize
    return into(out, cast(cast(rounded, int64) if is_small else rounded, dtype))


around = round


def clip(
    x: Operand, /, min: Operand | None = None, max: Operand | None = None, out: Out = None
) -> Array:
    """Returns x kept between the bounds, in the dtype of x unless they are floats and x is not."""
    x = among(x, min, max)
    dtype = common_dtype(x, *[bound for bound in (min, max) if bound is not None])
    return into(out, _clip(cast(x, dtype) if LEVEL[dtype] > LEVEL[x._value.dtype] else x, min, max))


@serves(np.clip)
def _clip_promoted(
    a: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise InvalidValueError("clip: give the bounds as a_min and a_max, or as min and max")
    min, max = (a_min if min is None else min), (a_max if max is None else max)
    dtype = common_dtype(*[x for x in (a, min, max) if x is not None])
    return _clip(cast(among(a, min, max), dtype), min, max)


def _clip(x: Array, min: Operand | None, max: Operand | None) -> Array:
    lowest, highest = limits(x._value.dtype)
    # A bound that no element can pass is no bound, even if the dtype cannot hold it.
    if min is None or (type(min) is int and min < lowest):
        min = lowest
    if max is None or (type(max) is int and max > highest):
        max = highest
    if x._value.dtype is bool_:
        return (x | min) & max
    return elementwise("clip", x, min, max)


def isclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Returns whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return apply(Op("isclose", isclose=tolerance), a, b)


def nan_to_num(
    x: Operand,
    /,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Array:
    """Returns x with NaN and the infinities replaced; the latter by the dtype's extremes.

    With `copy=False`, x itself is changed.
    """
    op = Op("nan_to_num", nan_to_num={"nan": nan, "posinf": posinf, "neginf": neginf})
    return into(x if not copy and is_changeable(x) else None, apply(op, x))
