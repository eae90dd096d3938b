"""Elementwise functions. Their inputs are broadcast and promoted; Python numbers are weak."""

from __future__ import annotations

import math

import numpy as np

from tensord._base.dtypes import KIND
from tensord._frontend.array import Array, Operand, apply, elementwise
from tensord._functions.creation import asarray
from tensord._rpc.wire import Op


def abs(x: Operand, /) -> Array:
    """Returns the magnitude."""
    return elementwise("abs", x)


def acos(x: Operand, /) -> Array:
    """Returns the inverse cosine."""
    return elementwise("acos", x)


def acosh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic cosine."""
    return elementwise("acosh", x)


def add(x1: Operand, x2: Operand, /) -> Array:
    """Returns the sum."""
    return elementwise("add", x1, x2)


def asin(x: Operand, /) -> Array:
    """Returns the inverse sine."""
    return elementwise("asin", x)


def asinh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic sine."""
    return elementwise("asinh", x)


def atan(x: Operand, /) -> Array:
    """Returns the inverse tangent."""
    return elementwise("atan", x)


def atan2(x1: Operand, x2: Operand, /) -> Array:
    """Returns the angle of the point with y = x1 and x = x2."""
    return elementwise("atan2", x1, x2)


def atanh(x: Operand, /) -> Array:
    """Returns the inverse hyperbolic tangent."""
    return elementwise("atanh", x)


def bitwise_and(x1: Operand, x2: Operand, /) -> Array:
    """Returns the bits set in both."""
    return elementwise("bitwise_and", x1, x2)


def bitwise_invert(x: Operand, /) -> Array:
    """Returns the bits flipped."""
    return elementwise("bitwise_invert", x)


def bitwise_left_shift(x1: Operand, x2: Operand, /) -> Array:
    """Returns x1 << x2; 0 if x2 is negative or the width or more."""
    return elementwise("bitwise_left_shift", x1, x2)


def bitwise_or(x1: Operand, x2: Operand, /) -> Array:
    """Returns the bits set in either."""
    return elementwise("bitwise_or", x1, x2)


def bitwise_right_shift(x1: Operand, x2: Operand, /) -> Array:
    """Returns x1 >> x2; 0 or -1 if x2 is negative or the width or more."""
    return elementwise("bitwise_right_shift", x1, x2)


def bitwise_xor(x1: Operand, x2: Operand, /) -> Array:
    """Returns the bits set in exactly one."""
    return elementwise("bitwise_xor", x1, x2)


def ceil(x: Operand, /) -> Array:
    """Returns the nearest integer not below x."""
    return elementwise("ceil", x)


def conj(x: Operand, /) -> Array:
    """Returns the complex conjugate."""
    return elementwise("conj", x)


def copysign(x1: Operand, x2: Operand, /) -> Array:
    """Returns the magnitude of x1 with the sign of x2."""
    return elementwise("copysign", x1, x2)


def cos(x: Operand, /) -> Array:
    """Returns the cosine."""
    return elementwise("cos", x)


def cosh(x: Operand, /) -> Array:
    """Returns the hyperbolic cosine."""
    return elementwise("cosh", x)


def divide(x1: Operand, x2: Operand, /) -> Array:
    """Returns the true quotient; f64 for integers."""
    return elementwise("divide", x1, x2)


def equal(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 == x2."""
    return elementwise("equal", x1, x2)


def erf(x: Operand, /) -> Array:
    """Returns the error function."""
    return elementwise("erf", x)


def exp(x: Operand, /) -> Array:
    """Returns e to the power x."""
    return elementwise("exp", x)


def expm1(x: Operand, /) -> Array:
    """Returns exp(x) - 1, accurate near 0."""
    return elementwise("expm1", x)


def floor(x: Operand, /) -> Array:
    """Returns the nearest integer not above x."""
    return elementwise("floor", x)


def floor_divide(x1: Operand, x2: Operand, /) -> Array:
    """Returns the quotient rounded down; 0 for an integer divisor of 0."""
    return elementwise("floor_divide", x1, x2)


def greater(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 > x2."""
    return elementwise("greater", x1, x2)


def greater_equal(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 >= x2."""
    return elementwise("greater_equal", x1, x2)


def hypot(x1: Operand, x2: Operand, /) -> Array:
    """Returns the length of the vector (x1, x2)."""
    return elementwise("hypot", x1, x2)


def imag(x: Operand, /) -> Array:
    """Returns the imaginary part."""
    return elementwise("imag", x)


def isfinite(x: Operand, /) -> Array:
    """Returns whether it is neither infinite nor NaN."""
    return elementwise("isfinite", x)


def isinf(x: Operand, /) -> Array:
    """Returns whether it is infinite."""
    return elementwise("isinf", x)


def isnan(x: Operand, /) -> Array:
    """Returns whether it is NaN."""
    return elementwise("isnan", x)


def less(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 < x2."""
    return elementwise("less", x1, x2)


def less_equal(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 <= x2."""
    return elementwise("less_equal", x1, x2)


def log(x: Operand, /) -> Array:
    """Returns the natural logarithm."""
    return elementwise("log", x)


def log10(x: Operand, /) -> Array:
    """Returns the logarithm to base 10."""
    return elementwise("log10", x)


def log1p(x: Operand, /) -> Array:
    """Returns log(1 + x), accurate near 0."""
    return elementwise("log1p", x)


def log2(x: Operand, /) -> Array:
    """Returns the logarithm to base 2."""
    return elementwise("log2", x)


def logaddexp(x1: Operand, x2: Operand, /) -> Array:
    """Returns log(exp(x1) + exp(x2)), without overflow."""
    return elementwise("logaddexp", x1, x2)


def logical_and(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether both are non-zero."""
    return elementwise("logical_and", x1, x2)


def logical_not(x: Operand, /) -> Array:
    """Returns whether it is zero."""
    return elementwise("logical_not", x)


def logical_or(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether either is non-zero."""
    return elementwise("logical_or", x1, x2)


def logical_xor(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether exactly one is non-zero."""
    return elementwise("logical_xor", x1, x2)


def maximum(x1: Operand, x2: Operand, /) -> Array:
    """Returns the larger; NaN if either is."""
    return elementwise("maximum", x1, x2)


def minimum(x1: Operand, x2: Operand, /) -> Array:
    """Returns the smaller; NaN if either is."""
    return elementwise("minimum", x1, x2)


def multiply(x1: Operand, x2: Operand, /) -> Array:
    """Returns the product."""
    return elementwise("multiply", x1, x2)


def negative(x: Operand, /) -> Array:
    """Returns the negation."""
    return elementwise("negative", x)


def nextafter(x1: Operand, x2: Operand, /) -> Array:
    """Returns the next float after x1 toward x2."""
    return elementwise("nextafter", x1, x2)


def not_equal(x1: Operand, x2: Operand, /) -> Array:
    """Returns whether x1 != x2."""
    return elementwise("not_equal", x1, x2)


def positive(x: Operand, /) -> Array:
    """Returns the number itself."""
    return elementwise("positive", x)


def pow(x1: Operand, x2: Operand, /) -> Array:
    """Returns x1 to the power x2; an array of negative integer powers truncates toward 0."""
    return elementwise("pow", x1, x2)


def real(x: Operand, /) -> Array:
    """Returns the real part."""
    return elementwise("real", x)


def reciprocal(x: Operand, /) -> Array:
    """Returns 1 over x."""
    return elementwise("reciprocal", x)


def remainder(x1: Operand, x2: Operand, /) -> Array:
    """Returns the remainder, with the divisor's sign; 0 for an integer divisor of 0."""
    return elementwise("remainder", x1, x2)


def round(x: Operand, /) -> Array:
    """Returns the nearest integer, ties to even."""
    return elementwise("round", x)


def sign(x: Operand, /) -> Array:
    """Returns -1, 0 or 1; x over its magnitude if complex."""
    return elementwise("sign", x)


def signbit(x: Operand, /) -> Array:
    """Returns whether its sign bit is set."""
    return elementwise("signbit", x)


def sin(x: Operand, /) -> Array:
    """Returns the sine."""
    return elementwise("sin", x)


def sinh(x: Operand, /) -> Array:
    """Returns the hyperbolic sine."""
    return elementwise("sinh", x)


def sqrt(x: Operand, /) -> Array:
    """Returns the principal square root."""
    return elementwise("sqrt", x)


def square(x: Operand, /) -> Array:
    """Returns x times x."""
    return elementwise("square", x)


def subtract(x1: Operand, x2: Operand, /) -> Array:
    """Returns the difference."""
    return elementwise("subtract", x1, x2)


def tan(x: Operand, /) -> Array:
    """Returns the tangent."""
    return elementwise("tan", x)


def tanh(x: Operand, /) -> Array:
    """Returns the hyperbolic tangent."""
    return elementwise("tanh", x)


def trunc(x: Operand, /) -> Array:
    """Returns the nearest integer toward 0."""
    return elementwise("trunc", x)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Returns x kept between the bounds, in the dtype of x."""
    x = asarray(x)
    dtype = x._value.dtype
    lowest, highest = -math.inf, math.inf
    if KIND[dtype] in "ui":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    # A bound that no element can pass is no bound, even if the dtype cannot hold it.
    if min is None or (type(min) is int and min < lowest):
        min = lowest
    if max is None or (type(max) is int and max > highest):
        max = highest
    return elementwise("clip", x, min, max)


def isclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Returns whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return apply(Op("isclose", isclose=tolerance), a, b)


def nan_to_num(
    x: Operand, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """Returns x with NaN and the infinities replaced; the latter by the dtype's extremes."""
    return apply(Op("nan_to_num", nan_to_num={"nan": nan, "posinf": posinf, "neginf": neginf}), x)
