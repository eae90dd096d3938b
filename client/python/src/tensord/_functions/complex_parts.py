"""Complex numbers made from their parts."""

from __future__ import annotations

import math

from tensord._frontend.array import Array
from tensord._functions.elementwise import isnan
from tensord._functions.searching import where


def joined(real: Array, imaginary: Array) -> Array:
    """Returns real + imaginary * 1j, where a part that is not finite leaves the other as it is."""
    turned = where(isnan(imaginary), complex(0, math.nan), imaginary * 1j)
    for infinity in (math.inf, -math.inf):
        turned = where(imaginary == infinity, complex(0, infinity), turned)
    return real + turned
