"""Statistics, sets, signals and fitting against NumPy, wherever an array can be."""

import contextlib
import operator
import warnings

import numpy as np
import pytest

import tensord as td
from analysis_cases import CALLS, MISTAKES, holed, normal


@pytest.fixture(autouse=True)
def _no_warnings(recwarn):
    """A warning would mean that a step within a function has gone out of range."""
    yield
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def run(xp, name, arguments, convert=lambda x: x):
    """Calls a function with each NumPy array among the arguments converted."""

    def converted(x):
        if isinstance(x, tuple):
            return tuple(map(converted, x))
        return convert(x) if isinstance(x, np.ndarray) else x

    args, kwargs = arguments
    function = operator.attrgetter(name)(xp)
    return function(*converted(args), **{key: converted(x) for key, x in kwargs.items()})


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def numpys(name, arguments):
    with quietly():
        return run(np, name, arguments)


def leaves(result):
    return list(result) if isinstance(result, tuple) else [result]


def assert_same(actual, expected):
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        theirs = np.asarray(theirs)
        if not isinstance(ours, td.Array):
            assert ours == pytest.approx(theirs)
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        ours = np.asarray(ours)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = {2: 4e-3, 4: 2e-5, 8: 1e-11}[theirs.real.itemsize]
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(ours), part(theirs), tolerance, tolerance)


@contextlib.contextmanager
def blaming(arguments):
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        raise AssertionError(f"for the arguments {arguments}") from error


def storing(session):
    """Returns a function that stores each array under a new name, and lists them as `names`."""

    def store(x):
        store.names.append(f"x{len(store.names)}")
        session[store.names[-1]] = x
        return session[store.names[-1]]

    store.names = []
    return store


def sample(name):
    """Returns a few of a function's calls."""
    return CALLS[name][:: len(CALLS[name]) // 4 + 1]


@pytest.mark.parametrize("name", CALLS)
def test_function_agrees_with_numpy(s, name):
    for arguments in CALLS[name]:
        with blaming(arguments):
            assert_same(run(td, name, arguments, td.asarray), numpys(name, arguments))


@pytest.mark.parametrize("name", MISTAKES)
def test_function_refuses_what_numpy_refuses(s, name):
    for arguments in MISTAKES[name]:
        with pytest.raises(Exception) as theirs:  # noqa: PT011
            numpys(name, arguments)
        kinds = (np.linalg.LinAlgError, TypeError, ValueError, IndexError)
        kind = next((kind for kind in kinds if isinstance(theirs.value, kind)), ValueError)
        with blaming(arguments), pytest.raises(kind) as ours:
            td.evaluate(*leaves(run(td, name, arguments, td.asarray)))
        assert isinstance(ours.value, td.Error)


@pytest.mark.parametrize("name", CALLS)
def test_numpys_function_runs_on_stored_tensors_and_shares_nothing_with_them(pair, name):
    for arguments in sample(name):
        store, given = storing(pair[0]), []
        result = run(np, name, arguments, lambda x: given.append(x) or store(x))  # noqa: B023
        with blaming(arguments):
            assert_same(result, numpys(name, arguments))
            for leaf in leaves(result):
                if getattr(leaf, "ndim", 0):
                    leaf[...] = True
            for stored, x in zip(store.names, given, strict=True):
                np.testing.assert_array_equal(np.asarray(pair[0][stored]), x)


@pytest.mark.parametrize("name", CALLS)
def test_function_sees_what_its_transaction_has_written(s, name):
    for arguments in sample(name):
        s["x0"] = np.int16(1)
        with blaming(arguments):
            with s.transaction():
                result = run(td, name, arguments, storing(s))
            assert_same(result, numpys(name, arguments))


@pytest.mark.parametrize("name", ["cov", "quantile", "interp", "polyfit", "linalg.lstsq"])
def test_arrays_that_were_made_without_a_session_join_a_stored_one(server, name):
    arguments = CALLS[name][-1]
    # With no `with` of their own, the later connection is the default.
    with (
        contextlib.closing(td.connect(server.address)) as session,
        contextlib.closing(td.connect(server.address)),
    ):
        converters = iter([storing(session)])
        result = run(td, name, arguments, lambda x: next(converters, td.asarray)(x))
        assert_same(result, numpys(name, arguments))


SQUARE = normal(3, 3) + 1j * normal(3, 3) * (1 - np.eye(3))
NEARLY_SINGULAR = np.diag([1, 1e-3, 1e-9]).astype("f4")
NUMPYS_ARGUMENTS = {
    "eigh": lambda x: np.linalg.eigh(x(SQUARE), "U").eigenvalues,
    "eigenvectors": lambda x: np.divide(*np.linalg.eigh(x(SQUARE), "u").eigenvectors[:2]),
    "eigvalsh": lambda x: (np.linalg.eigvalsh(x(SQUARE)), np.linalg.eigvalsh(x(SQUARE), UPLO="U")),
    "rank": lambda x: np.linalg.matrix_rank(x(NEARLY_SINGULAR)),
    "rank by tol": lambda x: np.linalg.matrix_rank(x(NEARLY_SINGULAR * 100), [0.01, 1]),
    "rank by rtol": lambda x: np.linalg.matrix_rank(x(NEARLY_SINGULAR * 100), rtol=0.01),
    "rank of a half": lambda x: np.linalg.matrix_rank(x(np.tri(3)), hermitian=True),
    "rank of a vector": lambda x: np.linalg.matrix_rank(x(np.arange(3))),
    "pinv": lambda x: np.linalg.pinv(x(NEARLY_SINGULAR)),
    "pinv by rcond": lambda x: np.linalg.pinv(x(NEARLY_SINGULAR), 0.01),
    "pinv as the standard": lambda x: np.linalg.pinv(x(NEARLY_SINGULAR), rtol=None),
    "pinv of a half": lambda x: np.linalg.pinv(x(SQUARE), hermitian=True),
    "qr": lambda x: abs(np.linalg.qr(x(SQUARE[:, :2]), "r")),
    "svd": lambda x: np.linalg.svd(x(SQUARE[:2]), False).S,
    "singular values": lambda x: np.linalg.svd(x(SQUARE), compute_uv=False, hermitian=True),
    "fft": lambda x: np.fft.fft(x(SQUARE), 4, 0, None),
}


@pytest.mark.parametrize("name", NUMPYS_ARGUMENTS)
def test_numpys_namesake_of_a_standard_function_keeps_its_own_arguments(s, name):
    actual = NUMPYS_ARGUMENTS[name](td.asarray)
    assert all(isinstance(leaf, td.Array) for leaf in leaves(actual))
    assert_same(actual, NUMPYS_ARGUMENTS[name](np.asarray))


# Each takes a vector of any length from 5.
OF_A_VECTOR = {
    "nanmean": lambda xp, x: xp.nanmean(x),
    "nanstd": lambda xp, x: xp.nanstd(x, ddof=1),
    "nanargmax": lambda xp, x: xp.nanargmax(x),
    "median": lambda xp, x: xp.median(x),
    "median of two axes": lambda xp, x: xp.median(xp.stack([x, -x, x * x])[None], axis=(0, 2)),
    "nanmedian": lambda xp, x: xp.nanmedian(xp.where(x > 1, np.nan, x)),
    "percentile": lambda xp, x: xp.percentile(x, [10, 75]),
    "average": lambda xp, x: xp.average(x, weights=x * x, returned=True),
    "cov": lambda xp, x: xp.cov(x, x * x),
    "corrcoef": lambda xp, x: xp.corrcoef(x, x * x),
    "histogram": lambda xp, x: xp.histogram(x, 4, density=True),
    "histogram by rule": lambda xp, x: xp.histogram(x, "auto"),
    "histogram by edges": lambda xp, x: xp.histogram(x * x, xp.sort(x)),
    "histogram2d": lambda xp, x: xp.histogram2d(x, x * x, 3),
    "digitize": lambda xp, x: xp.digitize(x * x, -xp.sort(x)),
    "unique": lambda xp, x: xp.unique(xp.round(x), return_counts=True),
    "unique rows": lambda xp, x: xp.unique(xp.stack([x > 0, x > 1], axis=1), axis=0),
    "lexsort": lambda xp, x: xp.lexsort((x, x > 0)),
    "interp": lambda xp, x: xp.interp(x * x, xp.sort(x), x),
    "gradient": lambda xp, x: xp.gradient(x, xp.sort(x), edge_order=2),
    "trapezoid": lambda xp, x: xp.trapezoid(x * x, x),
    "convolve": lambda xp, x: xp.convolve(x, [1.0, 2.0, 3.0], "same"),
    "convolve by blocks": lambda xp, x: xp.convolve(xp.tile(x, 9), np.arange(40.0)),
    "vander": lambda xp, x: xp.vander(x),
    "polyfit": lambda xp, x: xp.polyfit(x, xp.exp(x), 2, cov=True),
    "lstsq": lambda xp, x: xp.linalg.lstsq(xp.stack([x, x * x], axis=1), xp.exp(x)),
}


@pytest.mark.parametrize("name", OF_A_VECTOR)
def test_a_stored_program_takes_other_extents(s, name):
    function = OF_A_VECTOR[name]
    s.define("f", lambda x: function(td, x), normal(8))
    for x in (normal(5), normal(30)):
        assert_same(s.call("f", x), function(np, x))


@pytest.mark.parametrize("name", OF_A_VECTOR)
def test_function_takes_what_a_mask_has_selected(s, name):
    x = normal(30)
    s["x"] = x
    assert_same(OF_A_VECTOR[name](td, s["x"][s["x"] > -1]), OF_A_VECTOR[name](np, x[x > -1]))


@pytest.mark.parametrize("name", ["nanstd", "nanmedian", "percentile", "histogram", "interp"])
def test_a_call_on_a_stored_tensor_is_one_program(s, watch, name):
    s["x"] = normal(30)
    programs = watch(s)
    td.evaluate(*leaves(OF_A_VECTOR[name](td, s["x"])))
    assert len(programs) == 1


def test_the_median_of_a_selection_needs_no_extent(s):
    s["x"] = np.arange(10.0)
    with s.transaction():
        s["m"] = td.median(s["x"][s["x"] > 5])
    assert float(s["m"]) == 7.5
    assert np.isnan(float(td.median(s["x"][s["x"] > 50])))


def test_a_program_that_was_traced_on_no_elements_refuses_some(s):
    s.define("f", lambda x: td.median(x), np.empty(0))
    with pytest.raises(ValueError, match="holds only while"):
        s.call("f", np.arange(3.0))


def test_an_error_in_the_data_takes_down_only_its_own_result(s):
    x = td.asarray([[np.nan, np.nan], [1.0, 0.0]])
    bad, good = td.nanargmin(x, axis=1) + 1, td.nanargmin(x, axis=0)
    assert good.tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"nanargmin.*no slice is all NaN.*test_analysis"):
        bad.tolist()


def test_a_stored_program_checks_the_data_of_each_call(s):
    s.define("f", lambda x, w: td.average(x, weights=w), np.ones(2), np.ones(2))
    assert float(s.call("f", np.array([1.0, 4.0]), np.array([2.0, 1.0]))) == 2
    with pytest.raises(ValueError, match="do not sum to zero"):
        s.call("f", np.ones(2), np.zeros(2))
    with pytest.raises(ValueError, match="same shape"):
        s.call("f", np.ones(2), np.ones(1))


def test_an_argument_from_the_caller_is_checked_at_once(s):
    with pytest.raises(ValueError, match="quantile requires that q lies between 0 and 1"):
        td.quantile(td.ones(3), 50)


def test_small_results_of_a_long_convolution_keep_their_precision(s):
    a, v = 0.1 ** np.arange(150), 0.1 ** np.arange(100)
    np.testing.assert_allclose(np.asarray(td.convolve(a, v)), np.convolve(a, v), rtol=1e-12)


@pytest.mark.parametrize("name", ["nanmean", "nanstd", "median", "nanmedian", "convolve"])
def test_gradient_agrees_with_differences(s, name):
    x = normal(9) + (holed(9) * 0 if name.startswith("nan") else 0)

    def loss(xp, x):
        return xp.sum(OF_A_VECTOR[name](xp, x) ** 2)

    steps = 1e-6 * np.eye(9)
    expected = [(loss(np, x + step) - loss(np, x - step)) / 2e-6 for step in steps]
    actual = td.grad(lambda x: loss(td, x))(td.asarray(x))
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["nansum", "nanprod", "nancumsum", "nancumprod", "nanmean", "nanvar", "nanstd"]
)
def test_a_total_without_nan_is_kept_in_the_dtype_of_out(s, name):
    function = getattr(np, name)
    x = np.array([[200, np.nan, -200, 200, -200], [6e4, 6e4, np.nan, 6e4, 6e4]], np.float16)
    x = x if name.endswith(("sum", "prod", "mean")) else x[:1]
    expected = np.zeros(x.shape if "cum" in name else len(x))
    out = td.asarray(expected)
    assert function(td.asarray(x), 1, out=out) is out
    np.testing.assert_allclose(np.asarray(out), function(x, 1, out=expected))
