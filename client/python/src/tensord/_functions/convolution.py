"""Convolution and correlation of vectors, as direct sums.

A Fourier transform would take fewer operations for long kernels, but its error is relative to the
largest result, so that small ones are lost. Matrix products give the direct sums their speed.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable

import numpy as np

from tensord._base.dtypes import KIND, float32, int64, promote
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions import summaries
from tensord._functions.arguments import snapshots
from tensord._functions.complex_parts import joined
from tensord._functions.creation import ones_like
from tensord._functions.elementwise import conj, imag, isfinite, real, sign
from tensord._functions.manipulation import flip, reshape, stack, tile
from tensord._functions.operands import cast
from tensord._functions.padding import pad
from tensord._functions.searching import where
from tensord._rpc.wire import choice

# Up to this many taps are one fused pass over the signal.
_MOST_FUSED_TAPS = 8
# The sides of the matrices that longer kernels are laid out in.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 32, 256


def convolve(a: Operand, v: Operand, mode: str = "full") -> Array:
    """Returns the convolution at each overlap, or as many as the "same", or the "valid" ones."""
    a, v = (x if x.ndim else x[None] for x in snapshots(a, v))
    a, v = _vectors("convolve", a, v)
    if v.shape[0] > a.shape[0]:
        a, v = v, a
    return detached(_correlation(a, flip(v), mode))


def correlate(a: Operand, v: Operand, mode: str = "valid") -> Array:
    """Returns the sums of a[n + k] * conj(v[n]) over n, for the k that `convolve` would take."""
    a, v = _vectors("correlate", *snapshots(a, v))
    v = conj(v) if KIND[v.dtype] == "c" else v
    is_swapped = v.shape[0] > a.shape[0]
    return detached(flip(_correlation(v, a, mode)) if is_swapped else _correlation(a, v, mode))


def _vectors(name: str, a: Array, v: Array) -> tuple[Array, Array]:
    if a.ndim != 1 or v.ndim != 1 or a.shape[0] == 0 or v.shape[0] == 0:
        raise InvalidValueError(f"{name}: a and v must be vectors with elements", "SHAPE_MISMATCH")
    return a, v


def _correlation(signal: Array, kernel: Array, mode: str) -> Array:
    """Returns the kernel's dot products with windows of a signal that is no shorter."""
    choice("mode", mode, "full", "same", "valid")
    taps = int(kernel.shape[0])
    before = {"full": taps - 1, "same": taps // 2, "valid": 0}[mode]
    after = 0 if mode == "valid" else taps - 1 - (before if mode == "same" else 0)
    windows = _Windows(signal.shape[0], taps, before, after)

    dtype = promote((signal.dtype, kernel.dtype))
    wide = {"b": int64, "f": promote((dtype, float32))}.get(KIND[dtype], dtype)
    signal, kernel = cast(signal, wide), cast(kernel, wide)
    # The zeros that fill out the signal, and the kernel in a matrix, must meet only finite numbers.
    exposed = [kernel, signal] if taps > _MOST_FUSED_TAPS else [kernel] * (mode != "valid")
    if KIND[dtype] not in "fc" or all(map(_is_surely_finite, exposed)):
        sums = windows.sums(signal, kernel)
    elif KIND[dtype] == "f":
        sums = windows.guarded_sums(signal, kernel)
    else:
        (a, b), (c, d) = ((real(x), imag(x)) for x in (signal, kernel))
        term = windows.guarded_sums
        sums = joined(term(a, c) - term(b, d), term(a, d) + term(b, c))
    return cast(sums, dtype)


def _is_surely_finite(x: Array) -> bool:
    """Returns whether all elements are finite; False in a transaction, which cannot ask."""
    if x._value.data is not None:
        return bool(np.isfinite(x._value.data).all())
    return x.device._scheduler.staged is None and bool(summaries.all(isfinite(x)))


class _Windows:
    """The windows of `taps` elements in a signal that has zeros before and after it."""

    def __init__(self, length: int, taps: int, before: int, after: int) -> None:
        self._taps, self._before, self._after = taps, before, after
        self._count = length + before + after - taps + 1

    def sums(self, signal: Array, kernel: Array) -> Array:
        """Returns each window's dot product with the kernel."""
        taps, count = self._taps, self._count
        if taps <= _MOST_FUSED_TAPS:
            signal = self._padded(signal, 0)
            return _total(signal[k : k - taps + 1 or None] * kernel[k] for k in range(taps))
        if taps > _LARGEST_BLOCK and count < taps // _LARGEST_BLOCK:
            signal = self._padded(signal, 0)
            return stack([signal[k : k + taps] @ kernel for k in range(count)])

        # With the signal in rows, a row of results is the next few rows times a band matrix.
        side = min(max(taps - 1, _SMALLEST_BLOCK), _LARGEST_BLOCK)
        rows, blocks = (count + side - 1) // side, (taps + 2 * side - 2) // side
        matrix = self._padded(signal, (rows + blocks - 1) * side - (count + taps - 1))
        matrix = reshape(matrix, (-1, side))
        kernel = pad(kernel, (side, blocks * side - taps))
        products = (
            matrix[k : k - blocks + 1 or None] @ _toeplitz(kernel[k * side : (k + 2) * side], side)
            for k in range(blocks)
        )
        return reshape(_total(products), -1)[:count]

    def guarded_sums(self, signal: Array, kernel: Array) -> Array:
        """Returns `sums` of real numbers that need not be finite, in five times the time."""
        finite = self.sums(*(where(isfinite(x), x, 0) for x in (signal, kernel)))
        # A sum is infinite if its terms that are not finite are all infinities of one sign.
        wild = [cast(~isfinite(x), x.dtype) for x in (signal, kernel)]
        signs = [where(x == x, sign(x), 0) for x in (signal, kernel)]
        count = self.sums(wild[0], ones_like(kernel)) + self.sums(ones_like(signal), wild[1])
        balance = self.sums(signs[0] * wild[0], signs[1]) + self.sums(signs[0], signs[1] * wild[1])
        return where(count == 0, finite, where(abs(balance) == count, balance * math.inf, math.nan))

    def _padded(self, signal: Array, more: int) -> Array:
        is_whole = type(more) is int and more == self._before == self._after == 0
        return signal if is_whole else pad(signal, (self._before, self._after + more))


def _toeplitz(taps: Array, side: int) -> Array:
    """Returns the matrix that has taps[side + row - column]. There are twice `side` taps."""
    # Rows that are one shorter than the period start one element earlier each.
    shifted = reshape(tile(taps, side)[side : side + side * (2 * side - 1)], (side, 2 * side - 1))
    return shifted[:, :side].T


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)
