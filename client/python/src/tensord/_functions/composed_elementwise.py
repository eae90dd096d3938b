"""NumPy's elementwise functions that are composed of the server's, which fuses them."""

from __future__ import annotations

import math

import numpy as np

from tensord._base.dtypes import KIND, float64, int8, promote
from tensord._frontend.array import Array, Operand
from tensord._functions import elementwise as e
from tensord._functions.folds import Fold
from tensord._functions.nan_reductions import nanmax, nanmin
from tensord._functions.numpy_dispatch import serves
from tensord._functions.operands import (
    among,
    arrays,
    cast,
    common_dtype,
    inexact,
    promoted,
    refuse_complex,
)
from tensord._functions.outputs import Out
from tensord._functions.searching import where
from tensord._functions.ufuncs import Binary, Unary


def angle(z: Operand, /, deg: bool = False) -> Array:
    """Returns the angle from the positive real axis, in radians or degrees."""
    z = among(z)
    result = e.atan2(e.imag(z) if iscomplexobj(z) else 0, e.real(z))
    return rad2deg(result) if deg else result


def divmod(x1: Operand, x2: Operand, /) -> tuple[Array, Array]:
    """Returns the results of `floor_divide` and `remainder`."""
    return e.floor_divide(x1, x2), e.remainder(x1, x2)


def fix(x: Operand, /, out: Out = None) -> Array:
    """Returns the nearest integer toward 0."""
    return e.trunc(x, out)


def iscomplex(x: Operand, /) -> Array:
    """Returns whether the imaginary part is not zero."""
    return e.imag(x) != 0


def iscomplexobj(x: Operand, /) -> bool:
    """Returns whether the dtype is complex."""
    return KIND[x.dtype if isinstance(x, Array) else common_dtype(x)] == "c"


def isneginf(x: Operand, /, out: Out = None) -> Array:
    """Returns whether each element is negative infinity."""
    return e.equal(_real("isneginf", x), -math.inf, out)


def isposinf(x: Operand, /, out: Out = None) -> Array:
    """Returns whether each element is positive infinity."""
    return e.equal(_real("isposinf", x), math.inf, out)


def isreal(x: Operand, /) -> Array:
    """Returns whether the imaginary part is zero."""
    return e.imag(x) == 0


def isrealobj(x: Operand, /) -> bool:
    """Returns whether the dtype is not complex."""
    return not iscomplexobj(x)


def modf(x: Operand, /) -> tuple[Array, Array]:
    """Returns the fractional and the integral part, both with the sign of x."""
    x = _real("modf", x)
    whole = e.trunc(x)
    return e.copysign(where(e.isinf(x), 0, x - whole), x), whole


def sinc(x: Operand, /) -> Array:
    """Returns sin(pi x) / (pi x), which is 1 at 0."""
    turned = e.multiply(x, math.pi)
    nonzero = where(turned == 0, 1, turned)
    return where(turned == 0, 1, e.sin(nonzero) / nonzero)


def _real(name: str, x: Operand) -> Array:
    """Returns x as real floats."""
    [x] = inexact(x)
    refuse_complex(name, x)
    return x


def _cbrt(x: Operand) -> Array:
    x = _real("cbrt", x)
    size = abs(cast(x, float64))
    root = size ** (1 / 3)
    # A third is not a float, so the power is off. One step of Newton's method makes cubes exact.
    better = root - (root - size / (root * root)) / 3
    return e.copysign(cast(where(e.isfinite(better), better, root), x._value.dtype), x)


def _float_power(x1: Operand, x2: Operand) -> Array:
    dtype = promote((common_dtype(x1, x2), float64))
    return e.pow(*[cast(x, dtype) for x in arrays(x1, x2)])


def _fmax(x1: Operand, x2: Operand) -> Array:
    x1, x2 = promoted(x1, x2)
    return where((x1 >= x2) | (x2 != x2), x1, x2)


def _fmin(x1: Operand, x2: Operand) -> Array:
    x1, x2 = promoted(x1, x2)
    return where((x1 <= x2) | (x2 != x2), x1, x2)


def _fmod(x1: Operand, x2: Operand) -> Array:
    x1, x2 = promoted(x1, x2)
    if KIND[x1._value.dtype] == "f":
        return e.copysign(abs(x1) % abs(x2), x1)
    rest = x1 % x2
    return where((rest != 0) & ((x1 < 0) != (x2 < 0)), rest - x2, rest)


def _heaviside(x1: Operand, x2: Operand) -> Array:
    x1, x2 = inexact(x1, x2)
    return where(x1 == 0, x2, e.maximum(e.sign(_real("heaviside", x1)), 0))


def _logaddexp2(x1: Operand, x2: Operand) -> Array:
    x1, x2 = inexact(x1, x2)
    gap = where(x1 == x2, 0, abs(x1 - x2))  # Equal infinities have no difference.
    return e.maximum(x1, x2) + e.log1p(2.0**-gap) / math.log(2)


def _reciprocal(x: Operand) -> Array:
    x = _counted(x)
    return e.reciprocal(x) if KIND[x._value.dtype] in "fc" else where(abs(x) == 1, x, 0)


def _counted(x: Operand) -> Array:
    """Returns x with bools as the smallest integers."""
    x = among(x)
    return cast(x, int8) if KIND[x._value.dtype] == "b" else x


# The standard leaves these open for bools or integers, and there NumPy differs from the server.
serves(np.conjugate)(Unary("conjugate", "", lambda x: e.conj(_counted(x))))
serves(np.reciprocal)(Unary("reciprocal", "", _reciprocal))
serves(np.square)(Unary("square", "", lambda x: e.square(_counted(x))))

cbrt = Unary("cbrt", "Returns the real cube root.", _cbrt)
deg2rad = Unary(
    "deg2rad", "Returns degrees as radians.", lambda x: _real("deg2rad", x) * (math.pi / 180)
)
exp2 = Unary("exp2", "Returns 2 to the power x.", lambda x: 2.0 ** inexact(x)[0])
fabs = Unary(
    "fabs", "Returns the magnitude of a real number, as a float.", lambda x: abs(_real("fabs", x))
)
float_power = Binary(
    "float_power", "Returns x1 to the power x2, in at least float64.", _float_power
)
fmax = Binary("fmax", "Returns the larger; NaN only if both are.", _fmax, fold=Fold(nanmax))
fmin = Binary("fmin", "Returns the smaller; NaN only if both are.", _fmin, fold=Fold(nanmin))
fmod = Binary("fmod", "Returns the remainder, with the sign of x1.", _fmod)
heaviside = Binary(
    "heaviside", "Returns 0 where x1 is negative, 1 where positive, else x2.", _heaviside
)
logaddexp2 = Binary(
    "logaddexp2",
    "Returns `log2(2**x1 + 2**x2)`, without overflow.",
    _logaddexp2,
    fold=Fold(identity=-math.inf),
)
rad2deg = Unary(
    "rad2deg", "Returns radians as degrees.", lambda x: _real("rad2deg", x) * (180 / math.pi)
)
rint = Unary(
    "rint",
    "Returns the nearest integer as a float, ties to even.",
    lambda x: e.round(inexact(x)[0]),
)
degrees, radians = rad2deg, deg2rad
