"""Calls of the statistics, set, signal and fitting functions, for comparison with NumPy.

`CALLS[name]` lists calls that NumPy answers, and `MISTAKES[name]` calls that it refuses.
"""

import collections
import itertools

import numpy as np

CALLS = collections.defaultdict(list)
MISTAKES = collections.defaultdict(list)

rng = np.random.default_rng(0)
nan, inf = np.nan, np.inf
A = np.array


def call(names, *args, **kwargs):
    for name in names.split():
        CALLS[name].append((args, kwargs))


def mistake(names, *args, **kwargs):
    for name in names.split():
        MISTAKES[name].append((args, kwargs))


def numbers(shape, dtype="f8"):
    """Returns quarters, or whole numbers, with many ties. Their sums are exact."""
    real, imag = rng.integers(0 if np.dtype(dtype).kind in "ub" else -9, 10, (2, *np.ravel(shape)))
    if np.dtype(dtype).kind in "fc":
        return ((real + 1j * imag if np.dtype(dtype).kind == "c" else real) / 4).astype(dtype)
    return (real % 2 if dtype == "?" else real).astype(dtype)


def holed(shape, dtype="f8"):
    x = numbers(shape, dtype)
    x[rng.random(x.shape) < 0.3] = nan
    return x


def normal(*shape):
    return rng.normal(size=shape)


CUBE, HOLED, EMPTY = numbers((4, 5, 6)), holed((4, 5, 6)), np.empty(0)
HOLED[1, :, 2] = HOLED[2, 3] = nan
WILD = A([[inf, 1, -inf, 2], [inf, inf, 3, nan], [-inf, nan, nan, -inf], [0, 1e300, 2e300, nan]])
AXES = [None, 0, -1, (0, 2), (2, 1), (), (0, 1, 2)]
REAL = ["f2", "f4", "i1", "i8", "u1", "u8"]

# Reductions

TOTALS = "nansum nanprod nanmean nanvar nanstd"
ORDERED = "nanmin nanmax nanmedian median ptp"
for x, axis, keepdims in itertools.product([HOLED, CUBE], AXES, [False, True]):
    if x is HOLED or keepdims:
        call(f"{TOTALS} {ORDERED} average", x, axis, keepdims=keepdims)
for dtype in [*REAL, "?", "c8"]:
    x = (holed if dtype[0] in "fc" else numbers)((3, 4), dtype)
    call(f"{TOTALS} nancumsum nancumprod average median nanmedian", x, 1)
    if dtype != "c8":
        call("nanmin nanmax nanargmin nanargmax" + " ptp" * (dtype != "?"), x)
for x, axis in [(WILD, 0), (WILD, 1), (A(2.5), None), (A([nan]), 0), (np.empty((0, 3)), 1)]:
    call(f"nansum nanprod nanmean {ORDERED} nancumsum nancumprod", x, axis)
for x, axis in [(EMPTY, None), (np.empty((0, 3)), 0), (EMPTY.astype("i4"), 0)]:
    call(f"{TOTALS} nanmedian median nancumsum average", x, axis)
    mistake("nanmin nanmax nanargmin nanargmax ptp", x, axis)
call("nanvar nanstd", WILD[:3], 1)
call("median", A([1e308, 1.5e308, 1.7e308]))
call("nancumsum nancumprod", HOLED)
call(f"{TOTALS} nancumsum nancumprod", holed((3, 4), "f4"), 0, "f8")
call("nansum nanprod", HOLED, 1, initial=2, where=CUBE > 0)
for initial in (0.5, nan):
    call("nanmin nanmax", HOLED, 1, initial=initial, where=CUBE[0] > 0)
call("nanmean nanvar nanstd", HOLED, 1, where=CUBE[0] > 0)
call("nanmean nanvar nanstd", numbers((3, 4), "i4"), 1, where=A([True, False, True, True]))
call("nanvar nanstd", HOLED, 0, ddof=2)
call("nanvar nanstd", HOLED, 0, correction=1.5)
call("nanvar nanstd", HOLED, 0, mean=np.ones((1, 5, 6)))
call("nanvar nanstd", normal(1000).astype("f4") + 1000)
for axis, keepdims in [(None, False), (None, True), (0, False), (-1, True)]:
    call("nanargmin nanargmax", WILD[:, ::-1], axis, keepdims=keepdims)
mistake("nanargmin nanargmax", HOLED, 1)
mistake("nanmean nanvar", HOLED, 0, "i4")
mistake("nanvar", HOLED, ddof=1, correction=1)
mistake(f"{TOTALS} {ORDERED} average", CUBE, 3)
mistake(f"{TOTALS} {ORDERED} average", CUBE, (1, 1))
mistake("ptp", A([True, False]))

METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen "
    "weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"
)
for method in METHODS.split():
    for length in (1, 10, 11):
        call("quantile", normal(length), np.linspace(0, 1, 41), method=method)
    call("quantile", normal(11), A([0.1, 0.3, 0.7], "f4"), method=method)
    call("quantile", numbers(9, "i2"), 0.3, method=method)
    call("quantile nanquantile", HOLED, [0, 0.25, 1], 1, method=method)
    call("quantile nanquantile", WILD, [0, 0.5, 1], 1, method=method)
for axis, keepdims in zip(AXES, itertools.cycle([False, True])):
    call("quantile nanquantile", HOLED, A([0.2, 0.9]), axis, keepdims=keepdims)
    call("percentile nanpercentile", CUBE, 35, axis, keepdims=not keepdims)
for dtype, q in itertools.product(REAL, [0.3, [0.3], np.float32(0.3), 1]):
    call("quantile nanquantile", numbers((3, 7), dtype), q, 1)
call("percentile nanpercentile", holed((7, 3)), A([[10, 20], [30, 100]]), 0)
call("percentile nanpercentile", holed(50, "f4"), 50)
call("quantile nanquantile", A(2.0), 0.5)
call("nanquantile nanpercentile", np.empty((0, 3)), 0.5, 0)
call("quantile", np.empty((0, 3)), [0.5], 1)
QUANTILES = "quantile nanquantile percentile nanpercentile"
for weights, axis in [(abs(CUBE), None), (abs(CUBE) + 1, 1), (A([0, 2, 0, 1, 3]), 1)]:
    call(QUANTILES, HOLED, 0.4, axis, method="inverted_cdf", weights=abs(CUBE) + 1)
    call("quantile", CUBE, [0, 0.3, 0.5, 1], axis, method="inverted_cdf", weights=weights)
mistake(QUANTILES, CUBE, 101)
mistake(QUANTILES, CUBE, A([0.5, nan]))
mistake(QUANTILES, CUBE, 0.5, method="mean")
mistake(QUANTILES, CUBE * 1j, 0.5)
mistake(QUANTILES, CUBE, 0.5, weights=CUBE * CUBE)
mistake(QUANTILES, CUBE, 0.5, method="inverted_cdf", weights=CUBE)
mistake("quantile", EMPTY, 0.5)

for weights, axis in [
    (abs(CUBE) + 1, None),
    (abs(CUBE) + 1, (2, 0)),
    (np.arange(5), 1),
    (normal(6, 4), (2, 0)),
    (normal(5, 6, 4), (1, 2, 0)),
]:
    call("average", CUBE, axis, weights, True)
for dtype, other in [("i1", "i1"), ("f4", "f4"), ("f4", "i8"), ("?", "f4"), ("c8", "?")]:
    call("average", numbers((2, 3), dtype), 1, A([1, 0, 100], other), keepdims=True)
call("average", numbers((2, 3), "f4"), 0, returned=True)
mistake("average", CUBE, weights=np.ones(6))
mistake("average", CUBE, 0, np.ones(1))
mistake("average", CUBE, 0, np.ones((4, 5)))
mistake("average", np.ones(2), weights=A([1, -1]))

for shape, rowvar in itertools.product([(9,), (3, 9), (1, 9), (9, 1)], [True, False]):
    call("cov corrcoef", normal(*shape), rowvar=rowvar)
    if rowvar or shape != (1, 9):
        call("cov corrcoef", normal(*shape), normal(*shape), rowvar)
for dtype in ["f4", "i1", "?", "c8"]:
    call("cov corrcoef", numbers((3, 9), dtype))
call("cov corrcoef", normal(9, 2), normal(9), False, dtype="f4")
call("cov corrcoef", A([[1, 2, 4], [1, 1, 1], [nan, 1, 2]]))
call("cov", np.empty((2, 0)))
for options in [{}, {"bias": True}, {"ddof": 3}, {"dtype": "f4"}]:
    fweights, aweights = A([1, 2, 0, 3, 4]), rng.random(5)
    call("cov", normal(3, 5), **options)
    call("cov", normal(3, 5), fweights=fweights, **options)
    call("cov", numbers((3, 5)), aweights=aweights, **options)
    call("cov", normal(5), normal(5), fweights=fweights, aweights=aweights, **options)
mistake("cov corrcoef", CUBE)
mistake("cov corrcoef", normal(4), normal(5))
mistake("cov", normal(3), ddof=0.5)
mistake("cov", normal(3), fweights=[1, 1.5, 1])
mistake("cov", normal(3), aweights=A([1, -1, 1]))
mistake("cov", normal(3), aweights=A([1]))

# Histograms

HISTOGRAMS = "histogram histogram_bin_edges"
for dtype in [*REAL, "f8", "?"]:
    x = numbers((20, 10), dtype)
    call(HISTOGRAMS, x, 9)
    call(HISTOGRAMS, x, 7, (-1, 2.5), weights=numbers(x.shape, dtype))
    call(HISTOGRAMS, x, A([-1, 0, 0, 1.5, 2]), weights=x * 1j)
for dtype, bins in itertools.product(["f4", "f8"], [3, 10, 49, 1000]):
    edges = np.linspace(-0.7, 1.9, bins + 1).astype(dtype)
    near = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
    call("histogram", near, bins, (-0.7, 1.9))
    call("histogram", near, bins, (np.float64(-0.7), np.float32(1.9)))
    call("histogram", edges, bins)
for rule in ["auto", "fd", "doane", "scott", "rice", "sturges", "sqrt"]:
    for x in [normal(500), normal(300).astype("f4") ** 3, numbers(999, "i1"), np.ones(5), EMPTY]:
        call("histogram", x, rule)
    call(HISTOGRAMS, normal(500), rule, (-1, 5))
call("histogram", normal(99), density=True, weights=rng.random(99))
call("histogram", normal(99).astype("f4"), [-1, 0, 3], density=True)
call("histogram", WILD, 4, (0, 3))
call("histogram", WILD, [-inf, 0, 2, inf])
call("histogram", A([1, 2, 2, 3]), [1, 2, 2])
call("histogram", A([1, 2]), [1])
call("histogram", A([2**62, 2**62 + 1]), A([2**62, 2**62 + 1, 2**62 + 2]))
call(HISTOGRAMS, EMPTY)
call(HISTOGRAMS, A(3), 2)
call(HISTOGRAMS, A([1.0, 2.0]), 2, (1, 1))
mistake(HISTOGRAMS, WILD)
mistake(HISTOGRAMS, CUBE, 0)
mistake(HISTOGRAMS, CUBE, 2.5)
mistake(HISTOGRAMS, CUBE, "best")
mistake(HISTOGRAMS, CUBE, "auto", weights=CUBE)
mistake(HISTOGRAMS, CUBE, A([1, 0]))
mistake(HISTOGRAMS, CUBE, np.eye(2))
mistake(HISTOGRAMS, CUBE, 3, (1, 0))
mistake(HISTOGRAMS, CUBE, 3, (0, inf))
mistake(HISTOGRAMS, A([1, 1 + 2e-16]), 10)
mistake("histogram", CUBE, weights=np.ones(1))

X, Y = numbers(200), numbers(200, "i4")
for bins in [4, (2, 5), A([-2, 0, 1]), [A([-2, 0, 0.5]), 3]]:
    call("histogram2d", X, Y, bins)
call("histogram2d", X.astype("f4"), X[::-1].astype("f4"), 3, [(-1, 1), None], True, abs(Y))
mistake("histogram2d", X, Y[:1])

call("bincount", numbers(50, "u1"))
call("bincount", numbers(50, "?"), numbers(50, "f4"), 5)
call("bincount", EMPTY.astype("i8"), minlength=3)
mistake("bincount", A([1, -1]))
mistake("bincount", A([1.5]))
mistake("bincount", np.eye(2, dtype=int))
for bins, right in itertools.product([[-1, 0, 0, 2], [2, 1, 1, -1], [1, 1], [0.5], []], [0, 1]):
    call("digitize", HOLED, A(bins), right)
call("digitize", 2, A([1, 2, 3], "u1"))
mistake("digitize", CUBE, A([1, 3, 2]))
mistake("digitize", CUBE * 1j, A([1, 2]))

# Sets and orders

for flags in itertools.product([False, True], repeat=3):
    call("unique", HOLED, *flags)
for x in [numbers((9, 3), "i1"), numbers((20, 3), "?"), holed(20, "c16"), A(1.0), EMPTY, WILD]:
    call("unique", x, True, True, True)
for x in [numbers((30, 5), "?"), numbers((9, 2, 3), "?") * 1.5, np.tile(WILD, (2, 2)), X[:, None]]:
    for axis in (0, -1):
        call("unique", x, True, True, True, axis)
call("unique", np.empty((0, 2)), axis=0)
call("unique", np.empty((2, 0)), return_counts=True, axis=0)
call("unique", holed(9), return_counts=True, equal_nan=False)
call("unique", holed(9), axis=0)
mistake("unique", CUBE, axis=3)
for first, second in [(X, Y), (Y, X), (holed(9), holed((3, 3))), (EMPTY, X), (Y, [1, 2, 50])]:
    call("union1d intersect1d setdiff1d", first, second)
    call("intersect1d", first, second, return_indices=True)
call("intersect1d setdiff1d", A([5, 1, 3, 2]), A([3, 4, 5]), True)
for x in [CUBE, HOLED > 0, A(0), A(3), EMPTY, np.zeros((2, 2))]:
    call("argwhere flatnonzero", x)
call("lexsort", (holed(40), numbers(40, "?"), numbers(40, "i1") // 4))
for axis in (0, -1):
    call("lexsort", CUBE // 1, axis)
call("lexsort", A([3, 1]))
mistake("lexsort", (np.ones(3), np.ones(1)))
mistake("lexsort", ())
# With every position fixed, a partition is unique.
call("partition argpartition", normal(3, 4), [0, 1, -2, 3])
call("partition argpartition", normal(3, 4), 1, 0)
call("partition argpartition", A([[nan], [2], [1]]), 1, None)
mistake("partition argpartition", X, 200)
mistake("partition argpartition", X, 1.5)
mistake("partition argpartition", X, 1, kind="quick")

# Sampled functions

KNOTS, AT = A([-2, -0.5, 0, 0, 1, 2]), A([*np.arange(-3, 3, 0.25), nan, inf, -inf])
for values in [
    normal(6),
    numbers(6, "i1"),
    numbers(6, "c8"),
    A([1, inf, inf, -inf, inf, 2]),
    A([nan, 1, 1, 2, nan, -inf]),
    A([1, complex(1, inf), 2, 3, complex(nan, 1), 0]),
]:
    call("interp", AT, KNOTS, values)
    call("interp", AT[:, None], KNOTS, values, -7, nan)
call("interp", AT, [-inf, 0, 1, inf], [1, 2, 3, 4])
call("interp", AT, [1], [2], 0, 3)
call("interp", 2, A([1, 3], "f4"), A([0, 1], "f4"))
call("interp", EMPTY, KNOTS, KNOTS)
call("interp", AT, A([5, -1, 0.5]), normal(3), period=-2.5)
mistake("interp", AT, KNOTS, KNOTS[:1])
mistake("interp", AT, EMPTY, EMPTY)
mistake("interp", AT, np.eye(2), np.eye(2))
mistake("interp", AT, KNOTS, KNOTS, period=0)
mistake("interp", KNOTS * 1j, KNOTS, KNOTS)

for order in (1, 2):
    for dtype in ["f4", "u1", "i8", "c16"]:
        call("gradient", numbers((4, 3), dtype), 0.5, edge_order=order)
    call("gradient", CUBE, edge_order=order)
    call(
        "gradient",
        CUBE.astype("f4"),
        np.float64(2),
        A([0, 1, 3, 3.5]),
        axis=(2, 0),
        edge_order=order,
    )
    call("gradient", HOLED, np.arange(5.0), axis=1, edge_order=order)
    call("gradient", normal(4), A([200, 100, 7, 9], "u1"), edge_order=order)
    call("gradient", normal(4), 2**62 + A([0, 1, 3, 7]), edge_order=order)
    mistake("gradient", normal(order), edge_order=order)
call("gradient", A([1, 4]), [0, 2])
mistake("gradient", CUBE, 1, 2)
mistake("gradient", X, np.ones(2))
mistake("gradient", X, edge_order=3)

for dtype in ["f4", "i1", "c8"]:
    call("trapezoid", numbers((3, 4), dtype), dx=0.5, axis=0)
call("trapezoid", CUBE, normal(5), axis=1)
call("trapezoid", CUBE, normal(5, 6))
call("trapezoid", EMPTY)
for ends in ([3.0], [3.0, 4.0], [inf, 1.0, 2.0], [inf, 1.0, -inf]):
    call("trapezoid", A(ends), dx=2)
mistake("trapezoid", CUBE, normal(5))

SLIDING = "convolve correlate"
for mode in ["full", "same", "valid"]:
    for n, m in [
        (1, 1),
        (9, 4),
        (4, 9),
        (5, 8),
        (9, 9),
        (100, 33),
        (40, 70),
        (700, 600),
        (600, 600),
        (5000, 2500),
    ]:
        call(SLIDING, numbers(n), numbers(m), mode)
    for m in (3, 12):
        signal, kernel = numbers(80), numbers(m)
        signal[[5, 30, 33, 60]] = inf, inf, -inf, nan
        call(SLIDING, signal, kernel, mode)
        call(SLIDING, holed(80), kernel, mode)
        call(SLIDING, signal, A([*kernel, -inf]), mode)
        call(SLIDING, numbers(20), A([*kernel, inf, 1]), mode)
        call("convolve", holed(80, "c16"), kernel + 1j, mode)
for dtype, m in itertools.product(["f2", "f4", "i1", "u8", "?", "c8"], [3, 20]):
    call(SLIDING, numbers(30, dtype), numbers(m, dtype))
call(SLIDING, rng.integers(2**62, size=50), rng.integers(2**62, size=20), "full")
call("convolve", numbers(5, "f4"), 2)
mistake(SLIDING, X, EMPTY)
mistake(SLIDING, CUBE, X)
mistake(SLIDING, X, X, "wrap")

# Polynomials and linear algebra

for dtype, count in itertools.product(["f4", "i1", "c8", "?"], [None, 0, 1, 3]):
    call("vander", numbers(4, dtype), count, count == 3)
call("vander", EMPTY, 2)
mistake("vander", CUBE)
mistake("vander", X, -1)
call("polyval", normal(4), CUBE)
call("polyval", [1, 0, 2], numbers(5, "f4"))
call("polyval", numbers(3, "i1"), 2)
call("polyval", normal(3, 2), normal(5, 1))
call("polyval", EMPTY, X)
for y, options in itertools.product(
    [normal(12), normal(12, 2)],
    [{}, {"full": True}, {"cov": True}, {"cov": "unscaled"}, {"w": rng.random(12), "cov": True}],
):
    call("polyfit", normal(12), y, 2, **options)
call("polyfit", np.arange(9), numbers(9, "i1"), 0)
call("polyfit", normal(9).astype("f4"), normal(9).astype("f4"), 1, full=True)
call("polyfit", normal(9), numbers(9, "c16"), 1)
call("polyfit", normal(3), normal(3), 4, full=True)
call("polyfit", normal(9), normal(9), 3, 0.3, True)
mistake("polyfit", X, X, -1)
mistake("polyfit", X, X[:1], 1)
mistake("polyfit", EMPTY, EMPTY, 1)
mistake("polyfit", X, X, 1, w=X[:1])
mistake("polyfit", normal(2), normal(2), 1, cov=True)

for rows, columns in [(9, 3), (3, 3), (2, 5), (0, 2), (3, 0)]:
    call("linalg.lstsq", normal(rows, columns), normal(rows))
    call("linalg.lstsq", normal(rows, columns), normal(rows, 2))
for dtype, other in [("f4", "f4"), ("i1", "f4"), ("c8", "f4"), ("f8", "c16")]:
    call("linalg.lstsq", numbers((7, 3), dtype), numbers(7, other))
call("linalg.lstsq", np.tile(numbers((8, 2)), 2), normal(8))
call("linalg.lstsq", np.zeros((3, 2)), normal(3))
for rcond in (-1, 0.5):
    call("linalg.lstsq", normal(8, 3) * [1, 1, 0.1], normal(8), rcond)
mistake("linalg.lstsq", X, X)
mistake("linalg.lstsq", normal(4, 2), normal(1))
mistake("linalg.lstsq", WILD, normal(4))

for order in [None, 0, 1, -1, 2, -2, 2.5, inf, -inf]:
    call("linalg.norm", numbers(5, "i1"), order)
    call("linalg.norm", numbers((3, 4), "c8"), order, 0, True)
for order in [None, "fro", "nuc", 1, -1, 2, -2, inf, -inf]:
    call("linalg.norm", numbers((3, 4), "f4"), order)
    call("linalg.norm", CUBE, order, (2, 0), order in (1, "fro"))
    call("linalg.cond", normal(2, 3, 3), order)
    call("linalg.cond", A([np.diag([1, 0]), [[1, 2], [3, 4]], np.zeros((2, 2))]), order)
call("linalg.norm", CUBE, keepdims=True)
call("linalg.norm", EMPTY)
call("linalg.norm", A([True, True]), 1)
call("linalg.cond", numbers((4, 2), "c8"))
call("linalg.cond", A([[nan, 1], [1, 2]]), 1)
mistake("linalg.norm", CUBE, 2)
mistake("linalg.norm", X, "fro")
mistake("linalg.norm", CUBE, 3, (0, 1))
mistake("linalg.norm", CUBE, 1, (0, 0))
mistake("linalg.cond", X)
mistake("linalg.cond", np.empty((0, 0)))
mistake("linalg.cond", normal(2, 3), 1)

PLANES = "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2"
call(PLANES, CUBE)
call(PLANES, numbers((3, 4), "f4"), (5, 3), norm="ortho")
call(PLANES, numbers((3, 4, 2), "i4"), axes=(1, 0))
mistake(PLANES, X)
