"""SciPy gives on tensord's arrays what it gives on NumPy's."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy

import tensord as td

WELCH = [
    "signal.welch(x)",
    "signal.welch(x.astype('float32'), fs=10, nperseg=64, noverlap=48, average='median')",
    "signal.welch(x, window=('kaiser', 8), nperseg=50, nfft=128, scaling='spectrum')",
    "signal.welch(x, window=p, detrend=False, return_onesided=False)",
    "signal.welch(m, axis=0, nperseg=16, detrend='linear')",
    "signal.welch(x + 1j * y), signal.welch(k, nperseg=8)",
]
SPEARMANR = [
    "stats.spearmanr(x, y), stats.spearmanr(k, p, alternative='less')",
    "stats.spearmanr(m), stats.spearmanr(m.T, axis=1), stats.spearmanr(m, p)",
    "stats.spearmanr(k, range(40))",
    "stats.spearmanr(holed), stats.spearmanr(holed[:, 0], holed[:, 1])",
    "stats.spearmanr(holed, nan_policy='omit')",
]
ANYWHERE = [
    *WELCH,
    *SPEARMANR,
    "stats.spearmanr(m, m**2, axis=None)",
    "signal.csd(x, y), signal.periodogram(x), signal.spectrogram(x), signal.find_peaks(x)[0]",
    "signal.fftconvolve(x, p), signal.detrend(x), signal.savgol_filter(x, 7, 2)",
    "signal.lfilter(p[:3], p[3:5], x), signal.resample_poly(x, 2, 3), signal.medfilt(x)",
    "fft.dct(x), special.gammaln(p), special.ndtr(m), ndimage.gaussian_filter(m, 1)",
    "linalg.solve(m[:4], p[:4]), linalg.expm(m[:4]), spatial.distance.cdist(m, m)",
    "cluster.vq.vq(m, m[:3]), cluster.hierarchy.linkage(m)",
    "interpolate.CubicSpline(p.cumsum(), p)(p), interpolate.RBFInterpolator(m, p)(m + 0.1)",
    "stats.kendalltau(x, y), stats.ks_2samp(x, y), stats.norm.cdf(x), stats.entropy(p)",
]
ON_THE_SERVER = [
    "fft.rfft(x), fft.fft2(m), fft.irfft(fft.rfft(m, axis=0), axis=0), fft.fftshift(m)",
    "signal.hilbert(x), signal.sawtooth(x)",
    "special.softmax(m, axis=1), special.log_softmax(m, axis=1), special.logsumexp(m, axis=0)",
    "integrate.trapezoid(m, axis=0), integrate.cumulative_trapezoid(x, initial=0)",
    "integrate.simpson(x), integrate.simpson(p, x=p.cumsum()), integrate.cumulative_simpson(x)",
    "linalg.block_diag(m, m), linalg.orthogonal_procrustes(m, m[::-1]), cluster.vq.whiten(m)",
    "stats.describe(m)[1:], stats.moment(m, order=3), stats.skew(x), stats.kurtosis(m)",
    "stats.zscore(m), stats.sem(m), stats.variation(m), stats.circmean(m)",
    "stats.gmean(p), stats.hmean(p), stats.trim_mean(x, 0.1), stats.tmean(x, (-1, 1))",
    "stats.quantile(x, 0.3), stats.iqr(m), stats.median_abs_deviation(m), stats.mode(k)",
    "stats.rankdata(k), stats.rankdata(holed, axis=0, method='min')",
    "stats.skew(holed[:, 1], nan_policy='omit'), stats.zscore(holed, nan_policy='omit')",
    "stats.spearmanr(x, y), stats.spearmanrho(x, y), stats.pearsonr(x, y), stats.linregress(x, y)",
    "stats.ttest_ind(x, y), stats.ttest_rel(x, y), stats.f_oneway(x, y), stats.levene(x, y)",
    "stats.mannwhitneyu(x, y), stats.kruskal(x, y), stats.chisquare(p), stats.normaltest(x)",
]


def inputs():
    random = np.random.default_rng(0)
    m = random.normal(size=(40, 4))
    holed = m.copy()
    holed[3, 1] = np.nan
    x, y = random.normal(size=(2, 600))
    p, k = random.random(40) + 0.1, random.integers(5, size=40)
    return {"x": x, "y": y, "m": m, "holed": holed, "p": p, "k": k}


def stored(session):
    session.update(inputs())
    return dict(session)


def results(expressions, arrays):
    def leaves(result):
        is_nested = isinstance(result, tuple)
        return [leaf for part in result for leaf in leaves(part)] if is_nested else [result]

    modules = {name: getattr(scipy, name) for name in dir(scipy) if f"{name}." in expressions}
    return leaves(eval(expressions, modules | arrays))


def assert_as_in_numpy(actual, expressions):
    for ours, numpys in zip(actual, map(np.asarray, results(expressions, inputs())), strict=True):
        np.testing.assert_allclose(np.asarray(ours), numpys, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("expressions", ON_THE_SERVER)
def test_the_server_computes_numpys_result(s, traffic, expressions):
    arrays, moved = stored(s), traffic(s)
    actual = results(expressions, arrays)
    assert moved.down < arrays["p"].nbytes  # Flags, and statistics that need a p-value.
    assert all(isinstance(result, td.Array) for result in actual)
    assert_as_in_numpy(actual, expressions)


@pytest.mark.parametrize("expressions", ANYWHERE)
def test_the_result_is_numpys_wherever_scipy_computes_it(s, expressions):
    assert_as_in_numpy(results(expressions, stored(s)), expressions)


def test_welch_and_spearmanr_need_no_setting(server):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    del environment["SCIPY_ARRAY_API"]
    subprocess.run([sys.executable, __file__, server.address], env=environment, check=True)


def test_spearmanr_warns_of_a_constant_and_can_refuse_nan(s):
    arrays = stored(s)
    with pytest.warns(scipy.stats.ConstantInputWarning):
        assert np.isnan(scipy.stats.spearmanr(arrays["k"] * 0, arrays["p"]).statistic)
    with pytest.raises(ValueError, match="contains nan"):
        scipy.stats.spearmanr(arrays["holed"], nan_policy="raise")


def test_scipy_drops_nan_policy_for_a_matrix_that_is_not_numpys(s):
    """Its decorator takes the argument out before the line that should refuse it."""
    skews = scipy.stats.skew(stored(s)["holed"], nan_policy="omit")
    np.testing.assert_allclose(np.asarray(skews), scipy.stats.skew(inputs()["holed"]))


if __name__ == "__main__":
    with td.connect(sys.argv[1]) as session:
        for line in WELCH + SPEARMANR:
            assert_as_in_numpy(results(line, stored(session)), line)
