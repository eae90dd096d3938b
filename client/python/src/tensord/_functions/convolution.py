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
from tensord._functions import statistics
from tensord._functions.complex_numbers import joined
from tensord._functions.creation import arange, ones_like, zeros_like
from tensord._functions.elementwise import conj, imag, isfinite, isinf, isnan, real, sign
from tensord._functions.indexing import take
from tensord._functions.manipulation import flip, reshape, stack, tile
from tensord._functions.operands import beside, cast, inputs
from tensord._functions.padding import pad
from tensord._functions.searching import where
from tensord._rpc.wire import choice

# Up to this many taps are one fused pass over the signal.
_MOST_FUSED_TAPS = 8
# The sides of the matrices that longer kernels are laid out in.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 32, 256
# The blocks of one product, which takes as many copies of the signal.
_MOST_BLOCKS = 8
_FINITE, _NAN, _INFINITE = range(3)


def convolve(a: Operand, v: Operand, mode: str = "full") -> Array:
    """Returns the convolution of two vectors. The mode is "full", "same" or "valid"."""
    a, v = (x if x.ndim else x[None] for x in inputs(a, v))
    a, v = _vectors("convolve", a, v)
    if v.shape[0] > a.shape[0]:
        a, v = v, a
    return detached(_correlation(a, v, mode, flips=True))


def correlate(a: Operand, v: Operand, mode: str = "valid") -> Array:
    """Returns the sums of a[n + k] * conj(v[n]) over n, for the k that `convolve` would take."""
    a, v = _vectors("correlate", *inputs(a, v))
    v = conj(v) if KIND[v.dtype] == "c" else v
    is_swapped = v.shape[0] > a.shape[0]
    return detached(flip(_correlation(v, a, mode)) if is_swapped else _correlation(a, v, mode))


def _vectors(name: str, a: Array, v: Array) -> tuple[Array, Array]:
    if a.ndim != 1 or v.ndim != 1 or a.shape[0] == 0 or v.shape[0] == 0:
        raise InvalidValueError(f"{name}: a and v must be vectors with elements", "SHAPE_MISMATCH")
    return a, v


def _correlation(signal: Array, kernel: Array, mode: str, *, flips: bool = False) -> Array:
    """Returns the dot products of the kernel, or its flip, with windows of a signal no shorter."""
    choice("mode", mode, "full", "same", "valid")
    taps = int(kernel.shape[0])
    before = {"full": taps - 1, "same": taps // 2, "valid": 0}[mode]
    after = 0 if mode == "valid" else taps - 1 - (before if mode == "same" else 0)
    windows = _Windows(signal.shape[0], taps, before, after)

    dtype = promote((signal.dtype, kernel.dtype))
    wide = {"b": int64, "f": promote((dtype, float32))}.get(KIND[dtype], dtype)
    # Zeros fill out the signal, and the kernel in a matrix. They must meet only finite numbers.
    exposed = taps > _MOST_FUSED_TAPS or (mode != "valid" and _worst(kernel) > _FINITE)
    worst = (_worst(signal), _worst(kernel)) if exposed else (_FINITE, _FINITE)
    # Only now, since `_worst` need not ask the server about elements that the caller gave.
    signal, kernel = cast(signal, wide), cast(flip(kernel) if flips else kernel, wide)
    if max(worst) == _FINITE:
        sums = windows.sums(signal, kernel)
    elif KIND[dtype] == "f":
        sums = windows.guarded_sums(worst, signal, kernel)
    else:
        (a, b), (c, d) = ((real(x), imag(x)) for x in (signal, kernel))
        term = functools.partial(windows.guarded_sums, worst)
        sums = joined(term(a, c) - term(b, d), term(a, d) + term(b, c))
    return cast(sums, dtype)


def _worst(x: Array) -> int:
    """Returns the worst that an element may be. A transaction cannot ask, so it fears the most."""
    if KIND[x.dtype] not in "fc" or (
        x._value.data is not None and np.isfinite(x._value.data).all()
    ):
        return _FINITE
    if x.device._scheduler.staged is not None:
        return _INFINITE
    # The sum is not finite if any element is not, and takes the least time to find.
    if bool(isfinite(statistics.sum(x, dtype=promote((x.dtype, float32))))):
        return _FINITE
    grades = where(isinf(x), np.int8(_INFINITE), where(isnan(x), np.int8(_NAN), _FINITE))
    return int(statistics.max(grades))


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
        matrix, starts = reshape(matrix, (-1, side)), beside(signal, arange, rows)[:, None]
        kernel = pad(kernel, (side, blocks * side - taps))

        def product(first: int, last: int) -> Array:
            height = (last - first) * side
            following = take(matrix, starts + beside(signal, arange, first, last), 0)
            band = _toeplitz(kernel[first * side : (last + 1) * side], height, side)
            return reshape(following, (-1, height)) @ band

        cuts = [*range(0, blocks, _MOST_BLOCKS), blocks]
        return reshape(_total(map(product, cuts, cuts[1:])), -1)[:count]

    def guarded_sums(self, worst: tuple[int, int], signal: Array, kernel: Array) -> Array:
        """Returns `sums` of real numbers that need not be finite, given the `_worst` of each."""
        finite = self.sums(*(where(isfinite(x), x, 0) for x in (signal, kernel)))
        # A sum is infinite if its terms that are not finite are all infinities of one sign.
        seen = statistics.cumulative_sum(self._padded(~isfinite(signal), 0), include_initial=True)
        count = seen[self._taps :] - seen[: -self._taps]
        if worst[1] > _FINITE:
            count = count + self.sums(ones_like(signal), cast(~isfinite(kernel), kernel.dtype))
        balance = zeros_like(finite)
        if worst[0] == _INFINITE:
            balance = balance + self.sums(_signs(signal) * isinf(signal), _signs(kernel))
        if worst[1] == _INFINITE:
            balance = balance + self.sums(_signs(signal), _signs(kernel) * isinf(kernel))
        return where(count == 0, finite, where(abs(balance) == count, balance * math.inf, math.nan))

    def _padded(self, signal: Array, more: int) -> Array:
        is_whole = type(more) is int and more == self._before == self._after == 0
        return signal if is_whole else pad(signal, (self._before, self._after + more))


def _signs(x: Array) -> Array:
    return where(isnan(x), 0, sign(x))


def _toeplitz(taps: Array, height: int, width: int) -> Array:
    """Returns the matrix that has taps[width + row - column], of `height + width` taps."""
    # Rows that are one shorter than the period start one element earlier each.
    length = height + width - 1
    shifted = reshape(tile(taps, width)[width : width + width * length], (width, length))
    return shifted[:, :height].T


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)
