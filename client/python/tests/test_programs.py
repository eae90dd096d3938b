"""Stored programs: defining, calling, and what tracing keeps open or guards."""

import copy
import functools
import itertools
import math
import pickle

import numpy as np
import pytest
from einops import array_api
from numpy.testing import assert_allclose, assert_array_equal

import tensord as td
from tensord import nn

RNG = np.random.default_rng(0)


def matrix(rows, columns=4, dtype=np.float32):
    return RNG.normal(size=(rows, columns)).astype(dtype)


def test_another_client_calls_a_program_in_one_round_trip(pair, watch):
    mine, other = pair
    docs = mine["docs"] = matrix(20)
    mine.define("search", lambda q: td.top_k(mine["docs"] @ q, 3), docs[0])
    other.call("search", docs[1])
    requests = watch(other, checks=True)
    best, ids = found = other.call("search", q=docs[2])
    assert_array_equal(np.asarray(ids), np.argsort(-docs @ docs[2])[:3])
    assert_allclose(np.asarray(best), np.sort(docs @ docs[2])[:-4:-1], rtol=1e-5)
    assert (found.indices is ids, found["values"] is best, len(requests)) == (True, True, 1)


def test_programs_are_listed_described_and_deleted(s):
    def score(x, k):
        """Scores rows
        against w.

        More.
        """
        s["last"] = x
        del s["old"]
        return {"scores": s.call("twice", x @ s["w"]), "k": k}

    s["w"], s["old"] = np.ones(4, np.float32), 0
    s.define("twice", lambda x: x * 2, np.ones(1, np.float32))
    info = s.define("score", score, matrix(2), 3, shapes={"x": ("batch", 4)})
    assert str(info) == "score(x: float32[batch, 4], k: int64) -> (scores: float32[?], k: int64)"
    assert (info.description, info.calls) == ("Scores rows against w.", ("twice",))
    assert (info.reads, info.stores, info.deletes) == (("w",), ("last",), ("old",))
    assert (list(s.programs), len(s.programs), s.programs["score"]) == (["score", "twice"], 2, info)
    assert list(s) == ["old", "w"]
    with pytest.raises(ValueError, match=r"'x' must be f32\[batch,4\]"):
        s.call("score", matrix(2, 5), 1)
    with pytest.raises(ValueError, match="'score' calls it") as raised:
        del s.programs["twice"]
    assert raised.value.reason == "PROGRAM_IN_USE"
    s.define("score", lambda: None)
    del s.programs["twice"]
    assert ("twice" in s.programs, "score" in s.programs, "sc" in s.programs) == (
        False,
        True,
        False,
    )
    for use in (s.call, s.programs.__getitem__, s.programs.__delitem__):
        with pytest.raises(KeyError, match="twice"):
            use("twice")


@pytest.mark.parametrize(
    ("function", "options", "names"),
    [
        (lambda x: None, {}, []),
        (lambda x: x, {}, ["result"]),
        (lambda x: (x, x), {}, ["result0", "result1"]),
        (lambda x: (x, x), {"results": ["a", "b"]}, ["a", "b"]),
        (lambda x: {"x": x, "rest": [x, 2.5]}, {}, ["x", "rest.0", "rest.1"]),
    ],
)
def test_results_get_names(s, function, options, names):
    assert [r.name for r in s.define("f", function, [1], **options).results] == names
    returned = s.call("f", [7])
    arrays = returned if isinstance(returned, tuple) else [returned] * (returned is not None)
    assert [x.tolist() for x in arrays[:1]] == [[7]] * bool(names)
    assert len(arrays) == len(names)


def test_arguments_come_in_every_form(s):
    s.define("f", lambda x, scale=1, *rest: x * scale + rest[0], matrix(1), 2.0, 1)
    s["x"] = x = matrix(6)
    for argument in (x, s["x"], s["x"] + 0, x.tolist(), x.astype(">f4"), np.asfortranarray(x)):
        result = s.call("f", argument, 3, rest0=td.asarray(5))
        assert_array_equal(np.asarray(result), x * 3 + 5, strict=True)
    assert_array_equal(np.asarray(s.call("f", x, np.float32(3), np.int8(5))), x * 3 + 5)
    with pytest.raises(TypeError, match=r"'x' must be f32\[\?,\?\], but is f64"):
        s.call("f", np.ones((1, 1)), 1, 1)
    with pytest.raises(TypeError, match=r"'rest0'.* must be i64"):
        s.call("f", x, 1, 1.5)
    with pytest.raises(TypeError, match=r"f\(x: float32.*cannot take 1 arguments"):
        s.call("f", x)


@pytest.mark.parametrize("count", [0, 100_000, 3_000_000])
def test_arguments_and_results_have_any_size(s, count):
    s.define("f", lambda x: (td.sum(x), x + 1, x[:1]), np.arange(2))
    for x in (np.arange(count), np.arange(count), np.arange(3)):
        total, more, first = s.call("f", x)
        assert (int(total), first.tolist()) == (x.sum(), x[:1].tolist())
        assert_array_equal(np.asarray(more), x + 1)


def test_many_results_can_feed_one_step(s):
    s.define("f", lambda n: td.full(8000, n), 0)
    assert int(td.sum(td.concat([s.call("f", n) for n in range(1100)]))) == 8000 * 1099 * 550


def test_stored_tensors_are_read_at_each_call_and_the_rest_is_saved(pair):
    mine, other = pair
    mine["w"] = [1.0, 2.0]
    live, doubled, large = mine["w"], mine["w"] * 2, td.arange(1_000_000.0)
    mine.define("f", lambda: td.sum(live) + td.sum(doubled) + large[-1] + np.float64(0.5))
    mine.close()
    other.append("w", [10.0])
    assert float(other.call("f")) == 13 + 6 + 999_999.5


def test_a_replaced_program_is_noticed(pair):
    mine, other = pair
    mine.define("f", lambda a: a + 1, 1)
    assert int(other.call("f", 1)) == 2
    mine.define("f", lambda b: (b, b * 3), 1)
    assert [int(x) for x in other.call("f", 2)] == [2, 6]
    mine.define("f", lambda b: {"z": b, "y": -b, "x": 0}, 1)
    assert {k: int(x) for k, x in other.call("f", 2)._asdict().items()} == {"z": 2, "y": -2, "x": 0}


def test_a_call_says_which_version_answered(pair):
    mine, other = pair
    for factor in (2, 3):
        version = mine.define("f", lambda x, factor=factor: x * factor, 1).version
        result, answered = other.call_with_version("f", 5)
        assert (int(result), answered) == (5 * factor, version)


def test_arguments_go_by_the_signature_of_the_program_that_answers(pair):
    mine, other = pair
    mine.define("f", lambda a, b: a - b, np.float32([1]), np.float32([1]))
    assert other.call("f", [5], [3]).tolist() == [2]
    mine.define("f", lambda b, a: b - a, np.float32([1]), np.float32([1]))
    assert other.call("f", [5], [3]).tolist() == [2]
    mine.define("f", lambda b, a: b - a, np.float64([1]), np.float64([1]))
    assert other.call("f", [0.1], [0]).tolist() == [0.1]
    mine.define("f", lambda a, b: mine.__setitem__("d", a - b), np.float64([1]), np.float64([1]))
    with pytest.raises(td.ConflictError, match="former order"):
        other.call("f", [5], [3])


def test_a_call_writes_as_one_commit_after_what_was_deferred(s):
    def add(rows, at):
        s.append("rows", rows)
        s["rows"][at, 0] = -1
        s["count"] = s["rows"].shape[0]

    s["rows"] = np.zeros((1, 2))
    rows = s["rows"]
    s.define("add", add, np.ones((1, 2)), 0)
    before = rows + 0
    assert s.call("add", np.ones((2, 2)), 2) is None
    assert (rows * 1).shape == (3, 2)
    assert (before.tolist(), rows.tolist()) == ([[0, 0]], [[0, 0], [1, 1], [-1, 1]])
    with pytest.raises(IndexError, match="in 'add'"):
        s.call("add", np.ones((1, 2)), 9)
    assert (int(s["count"]), len(rows), s.version("count")) == (3, 3, s.version("rows"))


# Each is run by NumPy for the expected result.
SHAPED = {
    "mean": lambda xp, x: xp.sum(x, axis=0) / x.shape[0],
    "size": lambda xp, x: xp.sum(x) / x.size - x.shape[1] ** -0.5,
    "reshape": lambda xp, x: xp.reshape(x, (x.shape[1], 1, x.shape[0])),
    "slices": lambda xp, x: x[x.shape[0] // 2 :, : -(x.shape[1] - 2)],
    "position": lambda xp, x: x[x.shape[0] - 1],
    "ceil": lambda xp, x: x[: math.ceil(x.shape[0] / 2)],
    "arange": lambda xp, x: xp.arange(1, x.shape[0] + 1)[:, None] * xp.arange(x.shape[1]),
    "fills": lambda xp, x: xp.zeros(x.shape) + xp.full(x.shape, x.shape[0]) + xp.eye(*x.shape),
    "linspace": lambda xp, x: xp.linspace(0, x.shape[1], x.shape[0]),
    "minimum": lambda xp, x: x[: xp.minimum(4, x.shape[0])],
    "range of a minimum": lambda xp, x: xp.arange(xp.minimum(4, x.shape[0])),
    "shape as data": lambda xp, x: xp.asarray(x.shape, dtype=xp.int32),
    "tile": lambda xp, x: xp.repeat(xp.tile(x, (x.shape[1], 1)), x.shape[0], axis=1),
    "roll": lambda xp, x: xp.tril(xp.roll(x, x.shape[0] - 1, axis=1), k=x.shape[0] - 4),
    "pad": lambda xp, x: xp.pad(x, ((0, -x.shape[0] % 4), (0, 0))),
    "mask": lambda xp, x: xp.sum(kept := x[x > 0]) / kept.shape[0],
    "masked reshape": lambda xp, x: xp.reshape(kept := x[x > 0], (kept.shape[0], 1)),
    "count": lambda xp, x: xp.reshape(x, -1)[: xp.count_nonzero(x > 0)],
    "narrow integers": lambda xp, x: xp.ones(2, dtype=xp.int8) * x.shape[0],
    "where": lambda xp, x: xp.where(x.shape[0] > 4, x, x.shape[1]),
    "clip": lambda xp, x: xp.clip(x * 9, 0, x.shape[0]),
    "broadcast": lambda xp, x: xp.broadcast_to(x[0], (x.shape[0] * 2, x.shape[1])),
    "fft": lambda xp, x: xp.fft.irfft(xp.fft.rfft(x), n=x.shape[1]),
}


@pytest.mark.parametrize("name", SHAPED)
def test_a_program_runs_at_other_extents(s, name):
    s.define("f", functools.partial(SHAPED[name], td), matrix(3, 4))
    for x in (matrix(3, 4), matrix(9, 7), matrix(2, 5)):
        expected = np.asarray(SHAPED[name](np, x))
        assert_allclose(np.asarray(s.call("f", x)), expected, rtol=1e-5, atol=1e-6, strict=True)


def test_the_extents_of_a_stored_tensor_follow_it(pair):
    mine, other = pair
    mine["x"] = [1.0, 2.0]
    x = mine["x"]
    other.append("x", 3.0)
    mine.define("mean", lambda: td.sum(x) / x.shape[0])
    mine.define("length", lambda: len(x))
    assert int(mine.call("length")) == 3
    other.append("x", 10.0)
    assert float(mine.call("mean")) == 4
    with pytest.raises(ValueError, match=r"s\[.*x.*\]\.shape\[0\].* is 3, and now it is 4"):
        mine.call("length")


FORCED = {
    "len": lambda x: td.sum(x) / len(x),
    "int": lambda x: x * int(x.shape[0]),
    "sqrt": lambda x: x / math.sqrt(x.shape[0] / 2),
    "numpy": lambda x: x / np.sqrt(x.shape[0]),
    "range": lambda x: sum(x[i] for i in range(x.shape[0])),
    "numpy range": lambda x: x * np.arange(x.shape[0])[:, None],
    "numpy array": lambda x: x * np.array(x.shape[:1]),
    "pickle": lambda x: x * pickle.loads(pickle.dumps(x.shape[0])),
    "iteration": lambda x: td.stack(list(x)),
    "unstack": lambda x: td.unstack(x)[-1],
    "branch": lambda x: x if x.shape[0] < 4 else -x,
    "min": lambda x: x[: min(4, x.shape[0])],
    "set": lambda x: x * (x.shape[0] in {3, 4}),
    "text": lambda x: x * len(f"{x.shape[0]}"),
    "parameter": lambda x: td.var(x, correction=x.shape[0] - 2),
    "narrow integers": lambda x: td.ones(1, dtype=td.int8) * (x.shape[0] * 30),
    "division by zero": lambda x: x * (7 // (x.shape[0] - 5)),
}


@pytest.mark.parametrize("name", FORCED)
def test_an_extent_that_python_fixes_is_guarded(s, name):
    s.define("f", FORCED[name], matrix(3))
    x = matrix(3, 6)
    assert_allclose(np.asarray(s.call("f", x)), np.asarray(FORCED[name](td.asarray(x))), rtol=1e-6)
    with pytest.raises(ValueError, match=r"x\.shape\[0\].*test_programs\.py:\d+") as raised:
        s.call("f", matrix(5))
    assert raised.value.reason == "GUARD_FAILED"


def test_einops_works_at_the_extents_that_it_was_traced_with(s):
    def pool(x):
        return array_api.reduce(x, "(a two) b -> b a", "max", two=2)

    x = matrix(6)
    s.define("f", pool, x)
    for result in s.call("f", x), pool(td.asarray(x)):  # The second finds einops' cache filled.
        assert_array_equal(np.asarray(result), np.maximum(x[::2], x[1::2]).T)
    with pytest.raises(ValueError, match="holds only while"):
        s.call("f", matrix(8))


def test_a_comparison_guards_only_its_outcome(s):
    s.define("f", lambda x, k: td.top_k(x, min(k, x.shape[0])).values, np.arange(5), 2)
    assert s.call("f", np.arange(9), 3).tolist() == [8, 7, 6]
    with pytest.raises(ValueError, match=r"x\.shape\[0\] < k"):
        s.call("f", np.arange(2), 3)


def test_declared_extents_are_plain_integers(s):
    seen = []
    s.define("f", lambda x: seen.extend(map(type, x.shape)), matrix(2), shapes={"x": (None, 4)})
    assert [kind is int for kind in seen[:2]] == [False, True]


def noisy(size):
    generator = np.random.default_rng(0)
    return lambda x: td.sum(x) + td.asarray(generator.normal(size=size))


def counting(use):
    counter = itertools.count(1)
    return lambda x: use(x, next(counter))


def carrying_state(s):
    state = {"mean": td.zeros(2)}

    def update(x):
        state["mean"] = state["mean"] * 0.9 + x * 0.1
        return state["mean"]

    return update


def trying(s):
    def look(x):
        try:
            return x + s["bias"]
        except KeyError:
            return x

    return look


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: noisy(2), "the result 'result' differed"),
        (lambda s: noisy(200_000), "the result 'result' differed"),
        (lambda s: counting(lambda x, n: x / n), "differed"),
        (lambda s: counting(lambda x, n: s.update(y=x * n)), "written to 'y' differed"),
        (lambda s: counting(lambda x, n: s.update({f"y{n}": x})), "written to 'y1' differed"),
        (lambda s: counting(lambda x, n: td.random.uniform(x.shape, seed=n)), "differed"),
        (carrying_state, "differed"),
        (lambda s: lambda x: x + s["bias"] if "bias" in s else x, "there being no 'bias'"),
        (lambda s: lambda x: x + s.get("bias", 0), "there being no 'bias'"),
        (trying, "there being no 'bias'"),
        (lambda s: lambda x: x * len(s), "list or count"),
        (lambda s: lambda x: [s[name] for name in s], "list or count"),
        (lambda s: lambda x: x * s.version("w"), "version"),
    ],
)
def test_what_a_program_would_freeze_is_refused(s, make, message):
    s["w"] = 1
    with pytest.raises(ValueError, match=message) as caught:
        s.define("f", make(s), np.zeros(2))
    assert (caught.value.reason, list(s.programs)) == ("IN_TRACE", [])


def test_a_name_that_was_found_must_be_there_at_each_call(s):
    s["flag"] = 1
    s.define("f", lambda x: x + 1 if "flag" in s else x, 0.0)
    assert float(s.call("f", 1.0)) == 2
    del s["flag"]
    with pytest.raises(KeyError, match="flag"):
        s.call("f", 1.0)


def test_constants_that_are_the_same_each_time_may_be_made_or_cached_in_the_function(s):
    offsets = functools.cache(lambda: td.arange(3.0) * 2)
    weights = np.ones((100_000, 3))

    def f(x):
        noise = np.random.default_rng(0).normal(size=3)
        return td.sum(weights, axis=0) * x[: x.shape[0] - 1] + offsets() + noise - noise

    s.define("f", f, np.ones(4))
    np.testing.assert_allclose(np.asarray(s.call("f", np.ones(4))), [1e5, 1e5 + 2, 1e5 + 4])


def test_a_seed_is_a_parameter(s):
    def draw(x, seed):
        return td.random.normal(x.shape, seed=seed + 1) + nn.dropout(x, seed=seed)

    s.define("draw", draw, np.ones(2), 0)
    for seed in (0, 7):
        assert s.call("draw", np.ones(9), seed).tolist() == draw(td.ones(9), seed).tolist()
    with pytest.raises(ValueError, match="needs a seed"):
        s.define("f", lambda: td.random.uniform(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, rate: x if td.sum(x) > 0 else -x,
        lambda x, rate: x if x.device["w"] else -x,
        lambda x, rate: x * float(x[0]),
        lambda x, rate: np.asarray(x),
        lambda x, rate: x if rate > 0 else -x,
        lambda x, rate: nn.leaky_relu(x, rate),
    ],
)
def test_python_cannot_look_at_values(s, function):
    s["w"] = 1
    with pytest.raises(ValueError, match=r"cannot branch on.*td\.where") as raised:
        s.define("f", function, [1.0, 2.0], 0.5)
    assert (raised.value.reason, list(s.programs), int(s["w"] + 1)) == ("IN_TRACE", [], 2)


def test_tracing_leaves_the_outside_alone(s):
    outside, kept = td.zeros(2), []

    def change(x):
        outside[0] = x

    def leak(x):
        kept.extend([x + 1, x.shape[0], repr(x), td.zeros(2)])

    with pytest.raises(ValueError, match="made outside"):
        s.define("f", change, 1.0)
    s.define("f", leak, [1, 2])
    with pytest.raises(ValueError, match="no elements outside"):
        kept[0].tolist()
    assert (td.ones(kept[1] + 1) * kept[1]).tolist() == [2, 2, 2]
    assert (kept[2], kept[3].tolist()) == ("Array(<traced>, shape=(2,), dtype=int64)", [0, 0])


def test_a_session_need_not_be_the_default(server, s):
    with td.connect(server.address) as default:
        s.define("f", lambda n: td.ones(n) + td.asarray([1.0]), 2)
        assert (s.call("f", 3).tolist(), td.ones(1).device) == ([2, 2, 2], default)


@pytest.mark.parametrize(
    ("function", "examples", "options", "message"),
    [
        (lambda x, y: x, [1], {}, "each parameter needs an example"),
        (lambda x: x, [None], {}, "example for 'x'"),
        (lambda x: b"bytes", [1], {}, "result 'result'"),
        (lambda x: x, [1], {"results": ["a", "b"]}, "has 1 results"),
        (lambda x: x, [[1]], {"shapes": {"x": [2]}}, r"declared as \(2,\)"),
        (lambda x: x, [[1]], {"shapes": {"y": [1]}}, "shapes has"),
        (lambda x: x @ x, [np.ones((2, 3))], {}, "^matmul"),
        (td.grad(lambda x: td.linalg.svdvals(x)[0]), [np.eye(2)], {}, "svdvals.*no gradient"),
        (lambda x: x.device.define("g", td.exp, 1.0), [[1]], {}, "cannot define"),
    ],
)
def test_a_mistake_is_refused_when_defining(s, function, examples, options, message):
    with pytest.raises(td.Error, match=message):
        s.define("f", function, *examples, **options)
    assert list(s.programs) == []


def test_a_program_is_a_step_of_another(s):
    s.define("head", lambda x, k: td.top_k(x, k).values * 2, [1.0], 1)
    s.define("outer", lambda x: td.reshape(s.call("head", x, x.shape[0] - 1), (1, -1)), [1.0, 2.0])
    assert s.call("outer", [1, 5, 3]).tolist() == [[10, 6]]
    s.define("head", lambda x, k: x[:k], [1.0], 1)
    assert s.call("outer", [1, 5, 3]).tolist() == [[1, 5]]
    with pytest.raises(ValueError, match="would call itself"):
        s.define("head", lambda x, k: s.call("outer", x)[0], [1.0, 2.0], 1)


def test_a_gradient_goes_through_a_call(s):
    s.define("cubes", lambda x: td.sum(x**3), [1.0])
    assert td.grad(lambda x: s.call("cubes", x))(td.asarray([1.0, 2.0])).tolist() == [3, 12]


@pytest.fixture
def counter(s):
    def count():
        s["n"] += 1
        return s["n"]

    s["n"] = 0
    s.define("count", count)


@pytest.mark.usefixtures("counter")
def test_a_call_that_writes_joins_the_commit_around_it(s):
    s.define("outer", lambda: [s.call("count")][:0])  # It drops the result.
    s.call("outer")
    with s.transaction(require={"n": s.version("n")}):
        s["copy"] = seen = s.call("count")
    assert (int(s["n"]), int(seen), s.version("copy")) == (2, 2, s.version("n"))

    with pytest.raises(td.ConflictError), s.transaction(require={"n": 0}):
        never = s.call("count")
    with pytest.raises(ValueError, match="only once that has committed"):
        int(never)
    assert int(s["n"]) == 2


@pytest.mark.usefixtures("counter")
def test_a_call_never_misses_a_write_of_its_own_commit(s):
    with pytest.raises(ValueError, match="an earlier call writes 'n'"):
        s.define("f", lambda: s.call("count") + s["n"])
    with pytest.raises(ValueError, match="'count' reads 'n'"):
        s.define("f", lambda: (s.update(n=5), s.call("count")))
    s.define("peek", lambda: s["n"] + 0)
    with pytest.raises(ValueError, match="'peek'") as raised, s.transaction():
        s["both"] = s.call("count") + s.call("peek")
    assert raised.value.reason == "UNSEEN_WRITE"
    with pytest.raises(ValueError, match="while differentiating"):
        td.grad(lambda x: x * s.call("count"))(1.0)
    assert int(s["n"]) == 0


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("write", "left"),
    [
        (lambda s, early: s.__setitem__("n", 7), {"n": 7}),
        (lambda s, early: s.__setitem__("n", early), {"n": 6}),
        (lambda s, early: s.__delitem__("n"), {}),
    ],
)
def test_a_write_may_follow_a_call_that_reads(s, traced, write, left):
    def work():
        early = s["n"] + 5
        s["seen"] = s.call("read")
        write(s, early)

    s["n"] = 1
    s.define("read", lambda: s["n"] * 10)
    with s.transaction():
        s.define("work", work) if traced else work()
    if traced:
        s.call("work")
    assert {name: int(x) for name, x in s.items()} == {"seen": 10, **left}


def test_a_read_may_come_before_a_call_that_writes(s):
    def work():
        s["before"], count = s["log"], s["log"].shape[0]
        s.call("push")
        return s["before"] + count

    s["log"] = [3]
    s.define("push", lambda: s.append("log", 4))
    s.define("work", work)
    assert (s.call("work").tolist(), s["log"].tolist()) == ([4], [3, 4])


def test_a_training_step_is_one_call(s, watch):
    def step(x, y, rate):
        loss, gradient = td.value_and_grad(lambda w: td.sum((x @ w - y) ** 2) / x.shape[0])(s["w"])
        s["w"] -= rate * gradient
        return loss

    w = s["w"] = np.zeros(4, np.float32)
    s.define("step", step, matrix(2), np.ones(2, np.float32), 0.1)
    requests = watch(s, checks=True)
    for rows in (5, 8, 3):
        x, y = matrix(rows), matrix(rows)[:, 0]
        assert_allclose(float(s.call("step", x, y, 0.05)), np.mean((x @ w - y) ** 2), rtol=1e-5)
        w = w - 0.05 * 2 * x.T @ (x @ w - y) / rows
    assert len(requests) == 3
    assert_allclose(np.asarray(s["w"]), w, rtol=1e-5, strict=True)


def test_a_read_only_client_calls_only_what_does_not_write(server, pair):
    mine, _ = pair
    mine.define("read", lambda n: td.arange(n), 1)
    mine.define("write", lambda n: mine.update(x=n), 1)
    with td.connect(server.address, mine.name, read_only=True) as reader:
        assert int(reader.call("read", 1_000_000)[-1]) == 999_999
        with pytest.raises(PermissionError):
            reader.call("write", 1)
        with pytest.raises(PermissionError):
            reader.define("other", lambda: 1)


@pytest.mark.parametrize(
    "formula",
    [
        lambda n: n**30 / 1e14,
        lambda n: n * 2**61 / 3,
        lambda n: (n + (2**62 + 2**61)) / 2 + (n * 2**60 + 2**62) / 2,
        lambda n: (1 << n * 20) / 3,
        lambda n: math.floor(10.0 ** (n * 5)) / 3,
        lambda n: 8 >> (4 - n),
    ],
)
def test_arithmetic_on_extents_never_wraps(s, formula):
    s.define("f", lambda x: formula(x.shape[0]), matrix(2))
    assert s.call("f", matrix(3)).item() == pytest.approx(formula(3))
    with pytest.raises(ValueError, match=r"fits int64|>= 0") as raised:
        s.call("f", matrix(5))
    assert raised.value.reason == "GUARD_FAILED"


def test_an_extent_passes_for_an_integer(s):
    def area(x):
        rows, columns = copy.deepcopy(x.shape)
        return copy.copy(rows) * columns if isinstance(rows, int) else -1

    s.define("area", area, matrix(2))
    assert int(s.call("area", matrix(3, 5))) == 15


def test_integers_are_not_raised_to_a_negative_number(s):
    x = td.asarray([2])
    with pytest.raises(ValueError, match="negative integer"):
        x**-1
    assert ((x**-1.0).tolist(), ((-2) ** x).tolist()) == ([0.5], [4])
    s.define("f", lambda n: x**n, 1)
    with pytest.raises(ValueError, match="n >= 0"):
        s.call("f", -1)
