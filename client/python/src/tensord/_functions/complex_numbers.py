"""Operations on complex numbers that compositions share."""

from __future__ import annotations

import math

from tensord._base.dtypes import KIND
from tensord._frontend.array import Array
from tensord._functions.elementwise import conj, isnan
from tensord._functions.searching import where


def adjoint(x: Array) -> Array:
    """Returns the conjugate transpose of each matrix."""
    return conj(x.mT) if KIND[x._value.dtype] == "c" else x.mT


def joined(real: Array, imaginary: Array) -> Array:
    """Returns real + imaginary * 1j, where a part that is not finite leaves the other as it is."""
    turned = where(isnan(imaginary), complex(0, math.nan), imaginary * 1j)
    for infinity in (math.inf, -math.inf):
        turned = where(imaginary == infinity, complex(0, infinity), turned)
    return real + turned
