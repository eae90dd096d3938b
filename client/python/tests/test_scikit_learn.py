"""scikit-learn's estimators pass its own Array API checks, and download what the manual says."""

import functools
import os
import pathlib
import pickle
import re
import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, StandardScaler
from sklearn.utils import all_estimators, estimator_checks, get_tags
from sklearn.utils._array_api import NamespaceAndDevice, move_estimator_to
from sklearn.utils._test_common import instance_generator

import tensord as td

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MANUAL = pathlib.Path(__file__).parents[3] / "docs/libraries.md"
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
NUMPY = NamespaceAndDevice("numpy", None)

# Other solvers and options that have the support, beside those that scikit-learn lists below.
VARIANTS = [
    *(
        GaussianMixture(2, covariance_type=kind, init_params="random", reg_covar=0.1)
        for kind in COVARIANCE_TYPES
    ),
    GaussianMixture(2, init_params="random_from_data", reg_covar=0.1),
    LogisticRegression(class_weight="balanced"),
    LogisticRegression(solver="newton-cg"),
    LogisticRegressionCV(alphas=[0.1, 1], cv=2, solver="newton-cg", max_iter=2, scoring="accuracy"),
    MaxAbsScaler(clip=True),
    MinMaxScaler(clip=True),
    Normalizer("l1"),
    Normalizer("max"),
    PCA(0.1, svd_solver="full", whiten=True),
    PCA(2, svd_solver="covariance_eigh", whiten=True),
    PCA(2, svd_solver="randomized", power_iteration_normalizer="QR"),
    PoissonRegressor(solver="newton-cg", max_iter=2),
    Ridge(solver="cholesky"),
    Ridge(solver="svd"),
    RidgeClassifier(solver="svd"),
    RidgeCV(gcv_mode="eigen"),
    RidgeCV(gcv_mode="svd"),
]
# The checks have 30 rows of rank 8. With the defaults, rounding would decide the last principal
# components, and the iteration at which a solver stops in float32.
SUITED_TO_THE_CHECKS = {
    LogisticRegressionCV: {"alphas": [0.01, 0.1], "max_iter": 3},
    Nystroem: {"n_components": 5},
    PCA: {"n_components": 5},
    RandomizedSearchCV: {"n_iter": 2},
}
ESTIMATORS = [
    estimator.set_params(**SUITED_TO_THE_CHECKS.get(type(estimator), {}))
    for estimator in instance_generator._tested_estimators()
    if get_tags(estimator).array_api_support
] + VARIANTS
# The checks pass an X, which the encoders of labels do not take.
OF_FEATURES = [x for x in ESTIMATORS if get_tags(x).input_tags.two_d_array]
OF_LABELS = [x for x in ESTIMATORS if x not in OF_FEATURES]


def each(estimators):
    return pytest.mark.parametrize(
        "estimator", estimators, ids=lambda x: "".join(repr(x).split())[:80]
    )


def name_of(estimator):
    return type(estimator).__name__


def check(estimator, x_place, y_place, **options):
    estimator_checks.check_array_api_input(
        name_of(estimator), estimator, x_place, y_place, **options
    )


def is_known_to_fail(estimator, check_name):
    """Returns whether scikit-learn expects that of the estimator, on any kind of array."""
    return check_name in instance_generator._get_expected_failed_checks(estimator)


@functools.cache
def dataset(rows=300, columns=6):
    """Returns features, and three classes that overlap."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    return x, np.argmax(x[:, :3] + random.normal(size=(rows, 3)), axis=1)


def assert_close(actual, expected):
    assert isinstance(actual, td.Array)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-7, atol=1e-9, strict=True)


@pytest.fixture
def place(s):
    return NamespaceAndDevice("tensord", s)


@pytest.fixture
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.fixture
def stored(pair, dispatch):
    pair[0]["x"], pair[0]["y"] = dataset()
    return pair[0]["x"], pair[0]["y"]


def test_every_estimator_that_can_declare_support_is_tested():
    """Some declare it only for certain parameters, which must then be among the variants."""

    def sets_the_tag(kind):
        method = vars(kind).get("__sklearn_tags__")
        return method is not None and "array_api_support" in method.__code__.co_names

    setting = {name for name, kind in all_estimators() if any(map(sets_the_tag, kind.__mro__))}
    withdrawing = {"HalvingGridSearchCV", "HalvingRandomSearchCV"}
    assert set(map(name_of, ESTIMATORS)) == setting - withdrawing
    assert all(get_tags(estimator).array_api_support for estimator in VARIANTS)


@each(OF_FEATURES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("compared", ["types", "values"])
def test_attributes_and_results_are_numpys(place, estimator, dtype, compared):
    check(estimator, place, place, dtype_name=dtype, check_values=compared == "values")


@each([x for x in OF_FEATURES if get_tags(x).target_tags.required])
def test_targets_and_weights_from_numpy_follow_the_features(place, estimator):
    if is_known_to_fail(estimator, "check_array_api_mixed_inputs"):
        with pytest.raises(AssertionError, match=r"(?s)predict.* is in wrong namespace"):
            check(estimator, place, NUMPY, check_sample_weight=True)
    else:
        check(estimator, place, NUMPY, check_sample_weight=True)


@each(list(filter(is_classifier, OF_FEATURES)))
def test_labels_can_be_strings(place, estimator):
    check(estimator, place, "string")


@each(
    [
        x
        for x in OF_FEATURES
        if x not in VARIANTS and not is_known_to_fail(x, "check_array_api_same_namespace")
    ]
)
def test_a_model_on_the_server_refuses_numpys_arrays(s, estimator):
    estimator_checks.check_array_api_same_namespace(name_of(estimator), estimator, "tensord", s)


@each(OF_LABELS)
def test_labels_are_encoded_and_decoded(stored, estimator):
    labels = dataset()[1] * 3 - 1
    encoder = clone(estimator).fit(stored[1] * 3 - 1)
    encoded = encoder.transform(stored[1] * 3 - 1)
    assert_close(encoded, clone(estimator).fit_transform(labels))
    assert_close(encoder.inverse_transform(encoded), labels)


def documented_downloads():
    """Returns what the manual's table says of each estimator's fit and of its other methods."""
    rows = re.findall(r"^\| (`.*`) \| ([a-z ]+) \| ([a-z ]+) \|$", MANUAL.read_text(), re.MULTILINE)
    return {name: said for names, *said in rows for name in re.findall(r"`(\w+)`", names)}


def test_the_manual_lists_every_estimator():
    assert documented_downloads().keys() == set(map(name_of, ESTIMATORS))


@pytest.mark.parametrize("name", sorted(set(map(name_of, ESTIMATORS))))
def test_an_estimator_downloads_what_the_manual_says(s, dispatch, traffic, name):
    rows = 500 if name == "KernelCenterer" else 20_000
    x, y = dataset(rows, 24)
    s["x"], s["y"] = x @ x.T if name == "KernelCenterer" else x, y
    moved, most = traffic(s), [0, 0]

    def measure(stage, method, *arguments):
        moved.down = moved.up = 0
        if isinstance(result := method(*arguments), td.Array):
            td.evaluate(result)
        assert moved.down + moved.up < x.nbytes, "the features have travelled"
        most[stage] = max(most[stage], moved.down)

    for estimator in [other for other in ESTIMATORS if name_of(other) == name]:
        model = clone(estimator)
        target = s["y"] * 1.0 if is_regressor(model) else s["y"]
        arguments = (target,) if estimator in OF_LABELS else (s["x"], target)
        measure(0, model.fit, *arguments)
        for method in ("predict", "predict_proba", "decision_function", "transform"):
            if hasattr(model, method):
                measure(1, getattr(model, method), arguments[0])
    # Less than a byte a row is a solver's coefficients and flags.
    measured = ["nothing" if size < rows else "the labels" for size in most]
    assert measured == documented_downloads()[name]


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_a_gaussian_mixture_keeps_its_regularisation(stored, kind):
    model = GaussianMixture(
        3, covariance_type=kind, reg_covar=5.0, init_params="random_from_data", random_state=0
    )
    expected = clone(model).fit(dataset()[0])
    assert_close(model.fit(stored[0]).covariances_, expected.covariances_)
    assert_close(model.score_samples(stored[0]), expected.score_samples(dataset()[0]))
    assert expected.covariances_.max() > 5


@pytest.mark.parametrize("rows", [4, 40])
def test_ridge_falls_back_to_the_svd_for_a_singular_matrix(s, dispatch, rows):
    x = np.tile(np.random.default_rng(0).integers(-3, 4, (rows // 2, 4)), (2, 2)) * 1.0
    model = Ridge(alpha=0, solver="cholesky", fit_intercept=False)
    model.fit(td.asarray(x), td.asarray(x[:, 0]))
    assert model.solver_ == "svd"
    assert_close(model.predict(td.asarray(x)), x[:, 0])


def test_a_gaussian_mixture_explains_a_covariance_that_has_collapsed(s, dispatch):
    model = GaussianMixture(reg_covar=0, init_params="random")
    with pytest.raises(ValueError, match="ill-defined empirical covariance"):
        model.fit(td.zeros((5, 2)))


def test_a_transformer_changes_a_stored_tensor_only_if_asked_to(stored):
    StandardScaler().fit_transform(stored[0])
    assert_close(stored[0], dataset()[0])
    StandardScaler(copy=False).fit_transform(stored[0])
    assert_close(stored[0].device["x"], StandardScaler().fit_transform(dataset()[0]))


def pipeline():
    return make_pipeline(StandardScaler(), PCA(4, svd_solver="full"), LinearDiscriminantAnalysis())


@pytest.mark.parametrize("stratify", [False, True])
def test_a_split_takes_the_rows_that_it_takes_of_numpys_arrays(stored, stratify):
    ours, theirs = (
        train_test_split(x, y, random_state=0, stratify=y if stratify else None)
        for x, y in (stored, dataset())
    )
    for actual, expected in zip(ours, theirs, strict=True):
        assert_close(actual, expected)


def test_a_pipeline_is_scored_and_tuned_without_downloading_the_features(stored, traffic):
    def tune(x, y):
        search = GridSearchCV(pipeline(), {"pca__n_components": [1, 6]}, cv=2).fit(x, y)
        return cross_val_score(pipeline(), x, y, cv=3), search

    moved = traffic(stored[0].device)
    (scores, search), (expected_scores, expected) = tune(*stored), tune(*dataset())
    assert moved.down < dataset()[0].nbytes
    np.testing.assert_allclose(scores, expected_scores)
    assert search.best_params_ == expected.best_params_ == {"pca__n_components": 6}
    assert_close(search.predict_proba(stored[0]), expected.predict_proba(dataset()[0]))


@pytest.mark.parametrize(
    "expression",
    [
        "accuracy_score(y, guess)",
        "balanced_accuracy_score(y, guess)",
        "f1_score(y, guess, average=None)",
        "confusion_matrix(y, guess)",
        "log_loss(y, x[:, :3] ** 2 / (x[:, :3] ** 2).sum(axis=1, keepdims=True))",
        "roc_curve(y == 0, x[:, 0])[1]",
        "r2_score(x[:, :2], x[:, 2:4], multioutput='raw_values')",
        "mean_squared_error(x[:, 0], x[:, 1], sample_weight=abs(x[:, 2]))",
        "median_absolute_error(x[:, 0], x[:, 1])",
        "pairwise.cosine_similarity(x, x[:5])",
        "pairwise.rbf_kernel(x, x[:5])",
    ],
)
def test_a_metric_is_numpys(stored, expression):
    actual, expected = (
        eval(expression, vars(metrics) | {"x": x, "y": y, "guess": x[:, :3].argmax(axis=1)})
        for x, y in (stored, dataset())
    )
    assert isinstance(actual, td.Array if isinstance(expected, np.ndarray) else float)
    np.testing.assert_allclose(np.asarray(actual), expected, strict=True)


@each([KMeans(3, random_state=0), RandomForestClassifier(3, random_state=0), Ridge()])
def test_without_dispatch_any_estimator_downloads_and_gives_numpys_result(stored, estimator):
    with sklearn.config_context(array_api_dispatch=False):
        actual, expected = (clone(estimator).fit(x, y).predict(x) for x, y in (stored, dataset()))
    assert isinstance(actual, np.ndarray)
    np.testing.assert_allclose(actual, expected, strict=True)


def test_a_pickled_model_outlives_its_session(server, dispatch):
    x, y = dataset()
    with td.connect(server.address):
        saved = pickle.dumps(pipeline().fit(td.asarray(x), td.asarray(y)))
    with td.connect(server.address) as other:
        probabilities = pickle.loads(saved).predict_proba(td.asarray(x))
        assert probabilities.device is other
        assert_close(probabilities, pipeline().fit(x, y).predict_proba(x))


def test_a_model_that_joblib_saved_predicts_in_another_process(server, stored, tmp_path):
    joblib.dump((pipeline().fit(*stored), stored[0]), tmp_path / "model")
    script = """if True:
        import joblib, numpy, sklearn
        sklearn.set_config(array_api_dispatch=True)
        model, x = joblib.load("model")
        numpy.save("result", model.predict_proba(x))
    """
    variables = {"TENSORD_ADDRESS": server.address, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | variables, check=True
    )
    expected = pipeline().fit(*dataset()).predict_proba(dataset()[0])
    np.testing.assert_allclose(np.load(tmp_path / "result.npy"), expected)


def test_a_model_moves_to_numpy_for_use_without_a_server(stored):
    x, y = dataset()
    model = move_estimator_to(pipeline().fit(*stored), np, "cpu")
    assert b"tensord" not in pickle.dumps(model)
    np.testing.assert_allclose(model.predict_proba(x), pipeline().fit(x, y).predict_proba(x))
