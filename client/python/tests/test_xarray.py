"""xarray gives on tensord's arrays what it gives on NumPy's, and leaves them on the server."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from xarray.core import indexing

import tensord as td

REDUCTIONS = ["sum", "prod", "mean", "std", "var", "min", "max", "median", "count"]
REDUCED = [
    "a.{}()",
    "a.{}('time')",
    "a.astype('float32').{}(['y', 'x'])",
    "n.{}('x')",
    "(n > 0).{}('x')",
    "a.groupby('kind').{}()",
    "a.resample(time='4D').{}()",
    "a.rolling(time=3).{}()",
    "a.rolling(time=4, center=True, min_periods=1).{}()",
    "n.rolling(time=3, x=2, min_periods=2).{}()",
    "a.coarsen(time=5, boundary='pad').{}()",
]
ON_THE_SERVER = [
    *(form.format(reduction) for form in REDUCED for reduction in REDUCTIONS),
    # Missing values
    "a.mean('y', skipna=False), a.max('y', skipna=False), a.median('y', skipna=False)",
    "a.sum('x', min_count=3), a.prod('x', min_count=3), a.std('time', ddof=1)",
    "a.argmin('time'), a.argmax('time'), *a.argmax(['time', 'x']).values()",
    "a.quantile(0.3), a.quantile([0.1, 0.5], 'time'), a.quantile(0.5, 'y', skipna=False)",
    "n.quantile([0.1, 0.5], ['time', 'x'], method='nearest')",
    "a.cumsum('time'), a.cumprod('x'), a.cumsum(), n.cumsum('y'), a.cumsum('y', skipna=False)",
    "a.where(a > 0), n.where(n > 0), n.astype('int8').where(n > 0), n.where(n > 0, -1)",
    "xr.where(a > 0, 1, 0), xr.where(a > 0, a, w), xr.where(a.x > 1, a, 0)",
    "a.where(a.y > 10, drop=True)",
    "a.fillna(0), a.fillna(w), a.fillna(a.mean('time'))",
    "a.isnull(), n.notnull(), (a > 0).any('x'), (a > 0).all()",
    # Groups and windows
    "a.groupby('kind') - a.groupby('kind').mean()",
    "a.groupby('time.month') / a.groupby('time.month').std()",
    "a.groupby('kind').first(skipna=False), n.groupby('kind').last()",
    "a.groupby('kind').quantile(0.5), a.groupby('kind').cumsum()",
    "a.groupby('kind').map(lambda group: group - group.mean())",
    "a.groupby('kind').fillna(a.groupby('kind').mean())",
    "a.groupby_bins('x', [-1, 2, 5]).mean(), a.groupby(['kind', 'y']).sum()",
    "a.rolling(time=3).construct('window', stride=2, fill_value=0)",
    "a.rolling(time=3).reduce(np.nanmax), a.cumulative('time').sum()",
    "a.coarsen(time=3, x=2).mean(), a.coarsen(time=3).construct(time=('block', 'day'))",
    "a.weighted(w).mean('x'), a.weighted(w).sum(), a.weighted(w).std('x')",
    "a.weighted(w > 0.3).mean('x'), a.weighted(np.cos(a.x / 4)).mean('x')",
    "a.resample(time='12h').ffill(), a.resample(time='12h').mean()",
    # Selection and alignment
    "a.sel(y=20), a.sel(time='2024-02'), a.sel(x=[1.1, 3], method='nearest'), a.drop_sel(y=20)",
    "a.isel(time=[3, 1], y=1, x=[0, 2]), a[::-2], a[0, 0, 0], a.sortby('x', ascending=False)",
    "a.reindex(y=[20, 25, 10]), n.reindex(y=[20, 25]), n.reindex(y=[25, 10], fill_value=0)",
    "a[2:] + a[:-3], *xr.align(a[2:], n[:-3], join='outer'), a[2:].combine_first(n[:-3])",
    "xr.concat([a, n], 'time'), xr.concat([a, a * 2], 'run'), *xr.broadcast(a, w)",
    "xr.Dataset({'a': a, 'n': n}).groupby('kind').mean().to_dataarray()",
    "a.shift(time=2), n.shift(x=-1), a.shift(time=20), a.roll(x=1), a.diff('time')",
    "a.pad(x=(1, 2)), a.pad(x=1, mode='edge'), a.pad(x=1, mode='reflect')",
    "a.T, a.expand_dims(run=2), a.stack(z=('y', 'x')), a.stack(z=('y', 'x'))[:, 1:].unstack()",
    # Arithmetic
    "np.exp(a), np.maximum(a, w), a * a.x, a.x * a, n // 2, a.clip(-1, 1), a.round(2)",
    "n.isin([1, 2]), a.dot(w), xr.corr(a, n, 'time'), xr.cov(a, n, 'time')",
    "a.differentiate('x'), a.integrate('x'), a.cumulative_integrate('x')",
    "a.fillna(0).polyfit('x', 1).polyfit_coefficients",
    "xr.zeros_like(a), xr.full_like(a, 3, dtype=int), a.copy()",
]
# xarray works out labels and positions in the client, so it downloads what decides them.
BY_DOWNLOADED_POSITIONS = [
    "a.groupby('kind').first(), a.groupby('kind').last(), a.resample(time='MS').first()",
    "a.dropna('time', how='all'), a.dropna('time', thresh=10)",
    "a.where(a > 1.5, drop=True), a.isel(x=w > 0.3), a.sortby(w)",
    "a.groupby(n).mean()",
]
# xarray does these with SciPy or with NumPy alone.
IN_THE_CLIENT = [
    "a.interp(x=[0.5, 2]), a.interpolate_na('x')",
    "a.polyfit('time', 1).polyfit_coefficients",
    "a.as_numpy(), xr.DataArray(a.to_series())",
]
ASSIGNMENTS = [
    "a[0] = 1",
    "a.loc[{'y': 20}] = w",
    "a[{'x': [0, 2]}] = 0",
    "a[:, 1][2] = w",
    "a += w",
    "a.loc['2024-02'] *= 2",
    "day = a.isel(time=1); day -= day.mean()",
    "b = a.copy(); b[0] = 1",
    "b = a.copy(deep=False); b[0] = 1",
    "a.data[a.data > 0] = 0",
]


def labelled(place):
    """Returns the expressions' variables. `place(name, elements)` makes an array."""
    random = np.random.default_rng(0)
    measured = random.normal(size=(12, 3, 4))
    measured[random.random(measured.shape) < 0.2] = measured[3] = np.nan
    coords = {
        "time": pd.date_range("2024-01-25", periods=12),
        "y": [10, 20, 30],
        "x": [0, 1, 2.5, 4],
        "kind": ("time", [0, 1, 2, 0, 1, 2, 0, 0, 1, 1, 2, 0]),
    }
    a = xr.DataArray(place("a", measured), coords, ("time", "y", "x"), "a")
    n = a.copy(data=place("n", random.integers(-5, 9, a.shape))).rename("n")
    w = xr.DataArray(place("w", random.random(4)), {"x": a.x}, "x", "w")
    return {"a": a, "n": n, "w": w, "np": np, "xr": xr}


@pytest.fixture(params=["temporary", "stored"])
def ours(request, pair):
    def place(name, elements):
        if request.param == "temporary":
            return td.asarray(elements) * 1  # The client has no copy of this.
        pair[0][name] = elements
        return pair[0][name]

    return labelled(place)


@pytest.fixture
def theirs():
    return labelled(lambda _, elements: elements)


def results(expressions, variables):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, about slices with no number.
        return eval(f"[{expressions}]", variables)


def assert_same(actual, expected, kind=td.Array):
    for ours, numpys in zip(actual, expected, strict=True):
        assert isinstance(ours.data, kind)
        assert (ours.name, ours.dtype) == (numpys.name, numpys.dtype)
        slack = 1e-5 if numpys.dtype == np.float32 else 1e-12
        xr.testing.assert_allclose(ours.as_numpy(), numpys, rtol=slack, atol=slack)


@pytest.mark.parametrize("expressions", ON_THE_SERVER)
def test_the_server_computes_numpys_result(ours, theirs, traffic, expressions):
    moved = traffic(ours["a"].data.device)
    actual = results(expressions, ours)
    assert moved.down < 8  # A few flags, such as whether a weight is missing.
    assert_same(actual, results(expressions, theirs))


@pytest.mark.parametrize("expressions", BY_DOWNLOADED_POSITIONS)
def test_positions_that_depend_on_data_leave_the_result_on_the_server(ours, theirs, expressions):
    assert_same(results(expressions, ours), results(expressions, theirs))


@pytest.mark.parametrize("expressions", IN_THE_CLIENT)
def test_what_xarray_downloads_gives_numpys_result(ours, theirs, expressions):
    assert_same(results(expressions, ours), results(expressions, theirs), np.ndarray)


@pytest.mark.parametrize("statements", ASSIGNMENTS)
def test_an_assignment_changes_the_wrapped_array_as_in_numpy(ours, theirs, statements):
    wrapped = ours["a"].data
    exec(statements, ours)
    exec(statements, theirs)
    assert_same([ours["a"]], [theirs["a"]])
    np.testing.assert_allclose(np.asarray(wrapped), theirs["a"].data, rtol=1e-12)


def test_the_position_of_the_largest_of_no_numbers_raises(ours):
    with pytest.raises(ValueError, match="NaN"):
        ours["a"].argmax("x").to_numpy()


def test_printing_a_large_array_downloads_only_a_sample(s, traffic):
    a = xr.DataArray(td.reshape(td.arange(1e6), (1000, 1000)), dims=("y", "x"), name="a")
    moved = traffic(s)
    for text in (repr(a), a._repr_html_()):
        assert "9.99999e+05" in text
    assert "(y, x) float64 8MB" in repr(a.to_dataset())
    assert moved.down < a.nbytes / 100


def test_a_labelled_array_pickles_by_value(ours, theirs, server):
    saved = pickle.dumps(ours["a"])
    ours["a"][...] = 0
    with td.connect(server.address) as other:
        loaded = pickle.loads(saved)
        assert loaded.data.device is other
        assert_same([loaded], [theirs["a"]])


@pytest.mark.parametrize("expressions", ["a.isel(time=a.argmax('time'))", "a.idxmin('x')"])
def test_xarray_refuses_pointwise_indexing_of_any_array_of_the_standard(ours, expressions):
    with pytest.raises(TypeError, match="Vectorized indexing is not supported"):
        results(expressions, ours)


@pytest.mark.parametrize("key", [([0, 1], [0, 1], slice(None)), (1, slice(None), [0, 1])])
def test_xarray_misplaces_an_outer_assignment_to_any_array_of_the_standard(s, key):
    """Its adapter for such arrays passes an outer key on as a pointwise one, to NumPy's too."""
    values, right, adapted = np.array([[1.0, 2], [3, 4]]), np.zeros((2, 2, 2)), np.zeros((2, 2, 2))
    xr.DataArray(right)[key] = values
    outer = indexing.OuterIndexer(tuple(np.array(k) if isinstance(k, list) else k for k in key))
    indexing.ArrayApiIndexingAdapter(adapted).oindex[outer] = values
    ours = td.zeros((2, 2, 2))
    xr.DataArray(ours)[key] = values
    assert ours.tolist() == adapted.tolist() != right.tolist()
