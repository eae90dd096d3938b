"""NumPy's own functions on tensord arrays."""

import concurrent.futures
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr

import tensord as td
from tensord._functions import numpy_dispatch

MATRIX = np.array([[4.0, 1.0, -2.0], [1.0, 3.0, 0.5], [-2.0, 0.5, 5.0]])

CALLS = [
    "np.exp(x)",
    "np.arctan2(x, 2)",
    "MATRIX + x",
    "MATRIX @ x",
    "MATRIX < x",
    "np.float32(2) * x",
    "np.add.reduce(x)",
    "np.maximum.reduce(x, axis=None)",
    "np.mean(x)",
    "np.sum(x, 1, keepdims=True)",
    "np.std(x, ddof=1)",
    "np.amax(x, axis=0)",
    "np.argmin(x)",
    "np.clip(x, 0, 2)",
    "np.round(x)",
    "np.concatenate([x, MATRIX], axis=1)",
    "np.concatenate([x, x], None)",
    "np.stack([x, x], -1)",
    "np.reshape(x, (9,))",
    "np.transpose(x[:2])",
    "np.swapaxes(x[:2], 0, -1)",
    "np.ravel(x)",
    "np.squeeze(x[:1])",
    "np.expand_dims(x, 1)",
    "np.tile(x, 2)",
    "np.repeat(x, 2, 0)",
    "np.roll(x, 1)",
    "np.sort(x)",
    "np.argsort(x, axis=None, kind='stable')",
    "np.cumsum(x)",
    "np.cumprod(x, 1)",
    "np.where(x > 0, x, 0)",
    "np.where(x > 0)[1]",
    "np.dot(x, x[0])",
    "np.dot(x, 2)",
    "np.outer(x, x)",
    "np.einsum('ij,jk', x, x)",
    "np.tensordot(x, x, 1)",
    "np.diff(x, 2, 0)",
    "np.take(x, [1], 1)",
    "np.zeros_like(x)",
    "np.full_like(x, 2)",
    "np.pad(x, 1)",
    "np.copy(x)",
    "np.isclose(x, 1)",
    "np.allclose(x, MATRIX)",
    "np.linalg.inv(x)",
    "np.linalg.solve(x, x[0])",
    "np.linalg.svd(x).S",
    "np.fft.rfft(x, 4)",
]


@pytest.mark.parametrize("call", CALLS)
def test_runs_on_the_server(s, watch, call):
    requests = watch(s)
    result = eval(call, globals(), {"x": td.asarray(MATRIX) + 0})
    assert isinstance(result, td.Array)
    assert requests == []
    expected = eval(call, globals(), {"x": MATRIX})
    np.testing.assert_allclose(np.asarray(result), expected, atol=1e-12, strict=True)


def test_questions_about_an_array(s):
    x = td.asarray(MATRIX)
    assert (np.shape(x), np.ndim(x), np.size(x), np.iscomplexobj(x)) == ((3, 3), 2, 9, False)
    assert (np.array_equal(x, MATRIX), np.array_equal(x, MATRIX[0])) == (True, False)


@pytest.mark.parametrize(
    "call",
    [
        "np.i0(x)",
        "np.spacing(x)",
        "np.add.reduceat(x, [0])",
        "np.add(x, 1, order='F')",
        "np.sort(x, order='age')",
        "np.emath.sqrt(x)",
    ],
)
def test_anything_else_is_refused_without_a_download(s, watch, call):
    requests = watch(s)
    with pytest.raises(TypeError, match=r"download the array first with np\.asarray"):
        eval(call, globals(), {"x": td.ones((3, 3))})
    assert requests == []


def test_a_left_out_argument_means_what_it_does_in_numpy():
    synonyms = {("stable", None, True), ("norm", None, "backward")}
    compared = 0
    for module in (np, np.linalg, np.fft):
        for theirs in vars(module).values():
            if type(theirs) is type(np.sum) and (ours := numpy_dispatch.counterpart(theirs)):
                numpys = inspect.signature(theirs).parameters
                for name, parameter in inspect.signature(ours).parameters.items():
                    default = numpys[name].default if name in numpys else parameter.empty
                    if default is not parameter.empty and default is not np._NoValue:
                        compared += 1
                        assert (
                            default == parameter.default
                            or (name, default, parameter.default) in synonyms
                        ), (theirs, name)
    assert compared > 200


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("td.median(x, axes=0)", "unexpected keyword argument 'axes'"),
        ("td.ptp(x, 0, None, False, 1)", "too many positional arguments"),
        ("td.zeros(3, order='F')", "with order="),
        ("td.asarray(x.T, order='C')", "with order="),
    ],
)
def test_an_argument_that_tensord_cannot_honour_is_named(s, call, cause):
    with pytest.raises(td.InvalidTypeError, match=cause):
        eval(call, globals(), {"x": td.ones((3, 3))})


def test_numpys_falling_orders_end_with_nan_and_tensords_begin_with_it(s):
    x = td.asarray([1.0, np.nan, 3.0, 3.0])
    assert np.argsort(x, descending=True).tolist() == [2, 3, 0, 1]
    np.testing.assert_array_equal(np.sort(x, descending=True), [3, 3, 1, np.nan])
    assert [part.tolist() for part in np.top_k(x, 3)] == [[3, 3, 1], [2, 3, 0]]
    assert td.argsort(x, descending=True).tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("weights", [[1, -1, 0], [[1, 1, 1], [0, 0, 0], [1, 1, 1]]])
def test_given_weights_that_sum_to_zero_are_a_division_by_zero(s, weights):
    with pytest.raises(ZeroDivisionError, match="do not sum to zero"):
        np.average(td.asarray(MATRIX), 1, weights)


def test_a_ufunc_of_another_package_is_not_taken_for_its_namesake(s):
    x = td.asarray([0.5])
    ufuncs = scipy.special._ufuncs  # With SCIPY_ARRAY_API, the public names are wrappers.
    assert ufuncs.erf(x).item() == pytest.approx(ufuncs.erf(0.5))
    with pytest.raises(TypeError, match="cannot run the ufunc cbrt"):
        ufuncs.cbrt(x)


def test_other_array_types_get_their_turn(s):
    class Other:
        def __array_ufunc__(self, *_, **__):
            return "ufunc"

        def __array_function__(self, *_):
            return "function"

    x = td.ones(2)
    assert (np.add(x, Other()), np.concatenate([x, Other()])) == ("ufunc", "function")
    labelled = np.add(x, xr.DataArray([1.0, 2.0], dims="t"))
    assert (labelled.dims, np.asarray(labelled).tolist()) == (("t",), [2, 3])
    assert (pd.Series([1.0, 2.0]) + x).tolist() == [2, 3]


def test_a_numpy_array_as_the_destination_receives_a_download(s):
    x, total = td.asarray([1.0, 2.0, 3.0]), np.zeros(3)
    same = total
    total += x
    assert total is same
    assert np.multiply(x, 2, out=total, where=[True, False, False]) is same
    assert np.cumsum(x[:2], out=total[1:]).base is same
    np.add.at(total, td.asarray([2, 2]), 10)
    np.copyto(total, -x, where=x == 2)
    assert total.tolist() == [2, -2, 23]


def test_files_and_assertions_download(s, tmp_path):
    x = td.asarray(MATRIX)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x, row=x[0])
    np.savetxt(tmp_path / "x.txt", x)
    with np.load(tmp_path / "x.npz") as archive:
        read = [np.load(tmp_path / "x.npy"), archive["arr_0"], np.loadtxt(tmp_path / "x.txt")]
        assert archive["row"].tolist() == [4, 1, -2]
    assert [matrix.tolist() for matrix in read] == [MATRIX.tolist()] * 3
    for check in (
        np.testing.assert_allclose,
        np.testing.assert_array_equal,
        np.testing.assert_array_almost_equal,
        np.testing.assert_almost_equal,
        np.testing.assert_equal,
    ):
        check(x, MATRIX)
        with pytest.raises(AssertionError):
            check(x + 1, MATRIX)


def test_clip_keeps_the_dtype_only_where_the_standard_demands_it(s):
    x = td.asarray([0, 1, 3], td.int8)
    assert (td.clip(x, 0.5, 2.5).tolist(), td.clip(x, 0.5, 2.5).dtype) == (
        [0.5, 1, 2.5],
        td.float64,
    )
    wide = td.asarray(2)
    assert (td.clip(x, max=wide).dtype, np.clip(x, max=wide).dtype) == (td.int8, td.int64)


def test_cube_roots_of_cubes_are_exact(s):
    roots = np.arange(-2000, 2000)
    assert td.cbrt(roots**3).tolist() == roots.tolist()


def test_composed_functions_keep_bfloat16(s):
    x = td.asarray([1, 8], td.bfloat16)
    assert {f(x).dtype for f in (td.cbrt, td.exp2, td.deg2rad, td.rint, td.sinc)} == {td.bfloat16}


def test_a_function_pickles_by_its_public_name():
    assert pickle.loads(pickle.dumps(td.linalg.norm)) is td.linalg.norm


def test_a_contiguous_array_can_have_another_dtype(s):
    result = td.ascontiguousarray(td.asarray(MATRIX)[:2].T, td.float32)
    np.testing.assert_array_equal(np.asarray(result), MATRIX[:2].T.astype("f4"), strict=True)


def test_a_ufunc_is_a_function_to_python(s):
    assert pickle.loads(pickle.dumps(td.add)) is td.add
    assert td.power.__doc__.startswith("Returns x1 to the power x2")
    s.define("add", td.add, 1.0, 2.0)
    assert s.call("add", 3.0, 4.0).item() == 7


@pytest.mark.parametrize("length", [*range(1, 10), 100, 257])
def test_a_scan_of_any_length_matches_numpy(s, length):
    x = np.random.default_rng(length).integers(0, 1 << 30, (length, 2))
    for ufunc in (np.maximum, np.bitwise_xor):
        assert ufunc.accumulate(td.asarray(x)).tolist() == ufunc.accumulate(x).tolist()
        assert ufunc.reduce(td.asarray(x)).tolist() == ufunc.reduce(x).tolist()


@pytest.mark.parametrize("key", [[0, 0], ([0, 0], [1, -1])])
def test_concurrent_updates_at_positions_are_not_lost(pair, key):
    pair[0]["counts"] = np.zeros((2, 2), np.int64)

    def count(session):
        for _ in range(30):
            np.add.at(session["counts"], key, 1)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(count, pair))
    assert pair[0]["counts"][0, 1].item() == 120


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.minimum])
@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.uint16, np.bool_])
@pytest.mark.parametrize("rows", [5, 5000])
def test_many_updates_of_few_elements_match_numpy_exactly(s, ufunc, dtype, rows):
    random = np.random.default_rng(0)
    expected, values = (random.integers(-128, 128, n).astype(dtype) for n in ((rows, 4), 500))
    if dtype is np.float64:
        values /= 7
        values[[0, 77]] = expected[1, 1] = np.nan
    key = random.integers(-5, 5, 500), random.integers(4, size=500)
    s["x"] = expected
    with np.errstate(invalid="ignore"):
        ufunc.at(expected, key, values)
    with s.transaction():
        ufunc.at(s["x"], key, values)
    np.testing.assert_array_equal(np.asarray(s["x"]), expected, strict=True)


@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum])
def test_extremes_at_positions_and_so_far_keep_nan(s, ufunc):
    expected, values = np.array([0, np.nan, 0, 0], np.float32), np.array([1, 2, np.nan, 3, -1, -2])
    key = np.array([0, 1, 2, 2, -4, 3])
    s["x"] = expected
    with np.errstate(invalid="ignore"):
        for x in (expected, s["x"]):
            ufunc.at(x, key, values)
    np.testing.assert_array_equal(np.asarray(s["x"]), expected, strict=True)
    running = np.asarray(ufunc.accumulate(td.asarray(values)))
    np.testing.assert_array_equal(running, ufunc.accumulate(values), strict=True)


def test_an_array_updates_itself_at_the_positions_that_it_held(s):
    s["x"], s["y"] = np.array([1, 1, 0, 2]), np.zeros(3, np.int64)
    with s.transaction():
        np.add.at(s["y"], s["x"], 1)
        s["x"][0] = 3
    np.add.at(s["x"], s["x"], 100)
    assert (s["x"].tolist(), s["y"].tolist()) == ([103, 101, 100, 102], [1, 2, 1])


def test_a_stored_program_updates_positions_for_any_number_of_them(s):
    s["counts"] = np.zeros(3, np.int64)
    s.define("count", lambda labels: np.add.at(s["counts"], labels, 1), np.array([0, 1]))
    s.call("count", [2, 2, 0, 2])
    assert s["counts"].tolist() == [1, 0, 3]


def test_composed_functions_have_gradients(s):
    def loss(x):
        peaks = np.maximum.accumulate(x).sum()
        return peaks + np.diag(x).trace() + td.sliding_window_view(x, 2).sum()

    assert td.grad(loss)(td.asarray([1.0, 3.0, 2.0])).tolist() == [3, 5, 2]


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.maximum, np.multiply])
def test_updates_at_random_keys_match_numpy(s, ufunc):
    random = np.random.default_rng(0)
    entries = [slice(None), slice(None, None, -2), -1, [0, -3, 2], [[1], [1]], np.arange(3) > 0]
    for _ in range(60):
        key = [entries[n] for n in random.integers(len(entries), size=random.integers(1, 4))]
        for extra in (None, ...):
            if random.random() < 0.3:
                key.insert(random.integers(len(key) + 1), extra)
        expected = random.integers(-9, 9, (3, 3, 3))
        x = td.asarray(expected)
        try:
            values = random.integers(-9, 9, expected[tuple(key)].shape)
        except IndexError:  # The indices do not broadcast.
            continue
        for target in (x, expected):
            ufunc.at(target, tuple(key), values)
        assert x.tolist() == expected.tolist(), key
