"""td.grad and td.value_and_grad. Each op's own rule is checked in tests/core/ops."""

import collections
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensord as td

X = np.array([1.0, -2.0, 3.0])


def cubes(x):
    return td.sum(x**3)


def test_a_least_squares_gradient_takes_one_request(s, watch):
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(9, 4)), rng.normal(size=9), rng.normal(size=4)
    requests = watch(s)

    def loss(w, b, *, target):
        return td.mean((td.asarray(x) @ w + b - target) ** 2)

    value, (dw, db) = td.value_and_grad(loss, argnums=(0, 1))(td.asarray(w), 0.5, target=y)
    residual = x @ w + 0.5 - y
    assert_allclose(float(value), np.mean(residual**2))
    assert len(requests) == 1
    assert_allclose(np.asarray(dw), 2 * x.T @ residual / 9)
    assert_allclose(float(db), 2 * residual.mean())


def test_gradients_have_the_structure_of_the_argument(s):
    Layer = collections.namedtuple("Layer", "weight bias")
    tree = {
        "layers": [Layer(X, None)],
        "rest": (td.asarray(2.0), td.ones((2, 2), dtype=td.float32)),
    }
    found = td.grad(lambda t: td.sum(t["layers"][0].weight) * t["rest"][0])(tree)
    assert_array_equal(np.asarray(found["layers"][0].weight), [2, 2, 2])
    assert found["layers"][0].bias is None
    assert float(found["rest"][0]) == 2
    assert_array_equal(np.asarray(found["rest"][1]), np.zeros((2, 2), np.float32), strict=True)


def test_other_uses_of_an_argument_are_constants(s):
    x = td.asarray(X)
    assert_array_equal(np.asarray(td.grad(lambda v: td.sum(v * x))(x)), X)
    assert_array_equal(np.asarray(td.grad(lambda a, b: td.sum(a * a * b), -1)(x, x)), X * X)
    assert_array_equal(np.asarray(td.grad(lambda v: td.sum(v * td.stop_gradient(v)))(x)), X)


def test_a_second_result_is_passed_on(s):
    gradient, extra = td.grad(lambda x: (cubes(x), {"twice": x * 2}), has_aux=True)(X)
    assert_array_equal(np.asarray(gradient), 3 * X**2)
    assert_array_equal(np.asarray(extra["twice"]), 2 * X)


def test_gradients_nest(s):
    assert_allclose(float(td.grad(td.grad(td.grad(td.sin)))(0.5)), -math.cos(0.5))
    # The inner derivative is 1 whatever x is.
    assert float(td.grad(lambda x: x * td.grad(lambda y: x + y)(1.0))(3.0)) == 1


@pytest.mark.parametrize("dtype", [td.float16, td.bfloat16, td.float32])
def test_a_gradient_has_its_arguments_dtype(s, dtype):
    x = td.astype(td.asarray(X), dtype)
    gradient = np.asarray(td.grad(lambda v: cubes(td.astype(v, td.float64)))(x))
    assert_array_equal(gradient, (3 * X**2).astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (td.abs, [0, -1], [0, -1]),
        (lambda x: td.maximum(x, 0), [0, 1, -1], [0.5, 1, 0]),
        (lambda x: td.clip(x, 0, 1), [0, 1, 2, -1], [1, 1, 0, 0]),
        (td.max, [2, 1, 2], [0.5, 0, 0.5]),
        (td.max, [2, np.nan], [0, 1]),
        (td.prod, [2, 0, 3], [0, 6, 0]),
        (td.prod, [2, 0, 0], [0, 0, 0]),
        (td.cumulative_prod, [2, 0, 3], [1, 8, 0]),
        (td.std, [1, 1], [0, 0]),
        (td.linalg.vector_norm, [0, 0], [0, 0]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x ** td.zeros(2), [0, 2], [0, 0]),
        (lambda x: 0**x, [0, 2], [0, 0]),
        (td.sqrt, [0], [np.inf]),
        (td.logsumexp, [1000, 1000, -np.inf], [0.5, 0.5, 0]),
        (lambda x: td.logaddexp(x, 0), [1000, -1000], [1, 0]),
    ],
)
def test_kinks_follow_pytorch(s, function, x, expected):
    gradient = td.grad(lambda v: td.sum(function(v)))(np.array(x, float))
    assert_allclose(np.asarray(gradient), expected, rtol=1e-12)


def test_a_shape_may_depend_on_data(s):
    def loss(x):
        positive = x[x > 0]
        return cubes(positive) / positive.shape[0]

    assert_array_equal(np.asarray(td.grad(loss)(X)), [1.5, 0, 13.5])
    twice = td.grad(lambda x: td.sum(td.grad(lambda v: cubes(v[v > 0]))(x)))
    assert_array_equal(np.asarray(twice(X)), [6, 0, 18])


def test_writes_inside_the_function_keep_the_gradient(s):
    def loss(x):
        row = td.zeros(4)
        row[td.asarray([3, 0, 3])] = x
        x *= 2
        s["seen"] = x
        return td.sum(row * 10) + td.sum(s["seen"])

    x = td.asarray(X)
    assert_array_equal(np.asarray(td.grad(loss)(x)), [2, 12, 12])
    assert_array_equal(np.asarray(s["seen"]), 2 * X)
    assert_array_equal(np.asarray(x), X)


def test_a_long_function_is_not_cut_short(s):
    def loss(x):
        for _ in range(3000):
            x = x + x * 0.001
        return x

    assert_allclose(float(td.grad(loss)(1.0)), 1.001**3000)


@pytest.mark.parametrize(("loss", "steps"), [(td.sum, 2000), (lambda x: td.sum(x[x < 0]), 200)])
def test_one_program_takes_many_gradients_in_turn(s, loss, steps):
    s["x"] = [-1.0]
    with s.transaction():
        for _ in range(steps):
            s["x"] -= td.grad(loss)(s["x"])
    assert s["x"].item() == -1 - steps


def test_the_function_may_print_and_branch(s):
    shown = []

    def loss(x):
        y = x * x
        total = td.sum(y)
        td.evaluate(y)
        shown.extend([repr(y), f"{total:.1f}", float(td.stop_gradient(total)), int(td.argmax(y))])
        return total * 2 if total > 10 else total

    assert_array_equal(np.asarray(td.grad(loss)(X)), 4 * X)
    assert shown == ["Array([1., 4., 9.], shape=(3,), dtype=float64)", "14.0", 14, 2]


@pytest.mark.parametrize("download", [float, np.asarray, math.exp, td.Array.tolist])
def test_a_download_that_would_cut_the_gradient_is_refused(s, download):
    def loss(x):
        s["half done"] = x
        return x * download(x * 2)

    with pytest.raises(td.Error, match="stop_gradient") as raised:
        td.grad(loss)(1.0)
    assert raised.value.reason == "IN_GRADIENT"
    assert "half done" not in s


def test_a_training_step_is_one_commit(pair, watch):
    mine, other = pair
    mine["w"] = X
    requests = watch(mine)
    with mine.transaction():
        loss, gradient = td.value_and_grad(cubes)(mine["w"])
        mine["w"] -= gradient / 3
        mine["loss"] = loss
        assert_array_equal(np.asarray(other["w"]), X)
    assert len(requests) == 1
    assert_array_equal(np.asarray(other["w"]), X - X**2)
    assert float(other["loss"]) == 20


def test_an_op_without_a_rule_is_named_and_spares_the_value(s):
    value, gradient = td.value_and_grad(lambda x: td.sum(td.linalg.svdvals(x)))(np.eye(2))
    with pytest.raises(TypeError, match=r"svdvals.*no gradient rule.*test_gradients.py") as raised:
        np.asarray(gradient)
    assert raised.value.reason == "NOT_DIFFERENTIABLE"
    assert float(value) == 2


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (td.grad(cubes), np.arange(3), "not int64"),
        (td.grad(td.sin), X, r"shape \(3,\)"),
        (td.grad(td.argmax), X, "not int64"),
        (td.grad(lambda x: (x, x)), 1.0, "not tuple"),
        (td.grad(cubes, 1), X, "argnums has 1"),
        (td.grad(cubes, (0, -1)), X, "twice"),
        (td.grad(cubes, has_aux=True), X, "a pair"),
    ],
)
def test_misuse_is_refused_on_the_spot(s, function, argument, message):
    with pytest.raises(td.Error, match=message):
        function(argument)
