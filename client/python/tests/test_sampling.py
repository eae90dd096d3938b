"""Random integers, orders and choices. Each test has a fixed seed, so none is left to chance."""

import collections
import itertools

import numpy as np
import pytest
import scipy.stats

import tensord as td

P = np.array([0.5, 0, 0.3, 0.2])
DRAWS = {
    "integers": lambda seed: td.random.integers(1000, size=20, seed=seed),
    "integers between arrays": lambda seed: td.random.integers([0] * 20, 1000, seed=seed),
    "permutation": lambda seed: td.random.permutation(20, seed=seed),
    "choice": lambda seed: td.random.choice(np.arange(1000), 20, seed=seed),
    "choice by chance": lambda seed: td.random.choice(4, 50, p=P, seed=seed),
    "dense sample": lambda seed: td.random.choice(30, 20, replace=False, seed=seed),
    "light sample": lambda seed: td.random.choice(300, 20, replace=False, seed=seed),
    "sparse sample": lambda seed: td.random.choice(10**12, 20, replace=False, seed=seed),
}


def assert_distributed(draws, chances):
    counts = collections.Counter(draws)
    assert set(counts) == set(chances)
    expected = [chance * len(draws) for chance in chances.values()]
    assert scipy.stats.chisquare([counts[key] for key in chances], expected).pvalue > 1e-3


def evenly(outcomes):
    outcomes = list(outcomes)
    return dict.fromkeys(outcomes, 1 / len(outcomes))


def repeated(s, draw, times):
    """Returns a tuple of numbers for each seed."""
    s.define("draw", draw, 0)
    with s.transaction():
        draws = td.stack([s.call("draw", seed) for seed in range(times)])
    return [tuple(row) for row in draws.tolist()]


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_decides_the_numbers_also_in_a_program(s, name):
    draw = DRAWS[name]
    assert draw(1).tolist() == draw(1).tolist() != draw(2).tolist()
    assert draw(None).tolist() != draw(None).tolist()
    s.define("draw", draw, 0)
    assert s.call("draw", 2).tolist() == draw(td.asarray(2)).tolist()
    with pytest.raises(ValueError, match="needs a seed"):
        s.define("frozen", lambda: draw(None))


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("integers", (5,), {}),
        ("integers", (2, 5, (2, 0, 3), np.uint8), {}),
        ("integers", (0, 256, 3, np.uint8), {}),
        ("integers", (0, 1, 3, bool, True), {}),
        ("integers", (np.zeros((2, 1), int), [3, 4, 5]), {"dtype": "i2"}),
        ("integers", ([1, 2], 9, (3, 2)), {}),
        ("integers", (1e3,), {"size": 2}),
        ("permutation", (0,), {}),
        ("permutation", (np.ones((2, 3), "f4"),), {"axis": 1}),
        ("choice", (5,), {}),
        ("choice", (0, 0), {}),
        ("choice", (np.ones((2, 5, 3), "f4"), (4, 1)), {"axis": 1, "replace": False}),
        ("choice", (np.ones((4, 2)),), {"p": P}),
        ("choice", ([1.5, 2.5, 3.5, 4.5], (1, 3), False, P.astype("f4")), {}),
    ],
)
def test_result_has_numpys_dtype_and_shape(s, name, args, kwargs):
    expected = np.asarray(getattr(np.random.default_rng(0), name)(*args, **kwargs))
    actual = np.asarray(getattr(td.random, name)(*args, **kwargs, seed=0))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)


@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("integers", (0,), ValueError),
        ("integers", (3, [5, 3]), ValueError),
        ("integers", (0, 257, 3, np.uint8), ValueError),
        ("integers", ([-1], 5, None, np.uint8), ValueError),
        ("integers", (0, 2**63 + 1), ValueError),
        ("integers", ([1, 2], 5, 3), ValueError),
        ("integers", (0, 5, 3, float), TypeError),
        ("permutation", (np.ones(3), 1), IndexError),
        ("choice", (0,), ValueError),
        ("choice", (2.5,), ValueError),
        ("choice", (3, 4, False), ValueError),
        ("choice", (3, 1, True, P), ValueError),
        ("choice", (4, 1, True, P * 2), ValueError),
        ("choice", (2, 1, True, [1.5, -0.5]), ValueError),
        ("choice", (4, 4, False, P), ValueError),
    ],
)
def test_what_numpy_refuses_is_refused(s, name, args, error):
    with pytest.raises(error):
        getattr(np.random.default_rng(0), name)(*args)
    with pytest.raises(error) as raised:
        td.evaluate(getattr(td.random, name)(*args))
    assert isinstance(raised.value, td.Error)


def test_randint_leaves_out_the_upper_bound(s):
    assert set(td.random.randint(2, 4, size=100, seed=0).tolist()) == {2, 3}


@pytest.mark.parametrize("low", [-3, [-3]])
@pytest.mark.parametrize("endpoint", [False, True])
def test_integers_are_equally_likely(s, low, endpoint):
    draws = td.random.integers(low, 4, 20_000, td.int8, endpoint, seed=1)
    assert_distributed(draws.tolist(), evenly(range(-3, 4 + endpoint)))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(0, 2**64, td.uint64), (-(2**63), 2**63, td.int64), (2**62, 2**64, td.uint64)],
)
def test_integers_fill_the_widest_ranges(s, low, high, dtype):
    draws = td.random.integers(low, high, 20_000, dtype, seed=1).tolist()
    assert_distributed([(n - low) * 12 // (high - low) for n in draws], evenly(range(12)))
    assert_distributed([n % 12 for n in draws], evenly(range(12)))


def test_every_order_is_equally_likely(s):
    draws = repeated(s, lambda seed: td.random.permutation(3, seed=seed), 300)
    assert_distributed(draws, evenly(itertools.permutations(range(3))))


def test_shuffle_moves_whole_slices_of_a_stored_tensor(s):
    x = np.arange(40).reshape(2, 20)
    s["x"] = x
    order = td.random.permutation(20, seed=3).tolist()
    assert td.random.shuffle(s["x"], axis=1, seed=3) is None
    assert s["x"].tolist() == x[:, order].tolist() != x.tolist()


def test_choices_follow_their_probabilities(s):
    draws = td.random.choice([10, 11, 12, 13], 20_000, p=P, seed=1)
    assert_distributed(draws.tolist(), {10: 0.5, 12: 0.3, 13: 0.2})
    assert_distributed(td.random.choice(5, 20_000, seed=1).tolist(), evenly(range(5)))


@pytest.mark.parametrize("p", [None, P])
def test_a_sample_is_drawn_as_if_one_at_a_time(s, p):
    draws = repeated(s, lambda seed: td.random.choice(4, 2, False, p, seed=seed), 400)
    p = np.full(4, 0.25) if p is None else p
    pairs = itertools.permutations(np.flatnonzero(p).tolist(), 2)
    assert_distributed(draws, {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in pairs})


@pytest.mark.parametrize("count", [10_000, 20_000, 10**5, 10**6])
def test_a_sample_of_any_density_is_distinct_and_even_throughout(s, count):
    draws = td.random.choice(count, 10_000, replace=False, seed=1).tolist()
    assert len(set(draws)) == 10_000
    assert_distributed([n * 10 // count for n in draws[:2000]], evenly(range(10)))


@pytest.mark.parametrize("count", [6, 100, 10**9])
def test_a_transaction_knows_the_shape_of_a_sample(s, count):
    with s.transaction():
        s["x"] = td.random.choice(count, (2, 3), replace=False, seed=1)
        assert s["x"].shape == (2, 3)
    assert s["x"].tolist() == td.random.choice(count, (2, 3), replace=False, seed=1).tolist()
