"""Programs as text: `Session.eval`, and `Session.define` with a string."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensord as td


def test_results_come_as_from_a_call(s):
    s["docs"] = np.eye(3)
    assert s.eval("y = docs * 2") is None
    assert float(s.eval("sum(y)")) == 6
    best, ids = s.eval("top_k(docs @ q, k)", q=[1.0, 3.0, 2.0], k=2)
    assert (best.tolist(), ids.tolist(), best.device) == ([3, 2], [1, 2], s)
    results = s.eval("y[0, 0]; y[0, 0]; sum(docs)")
    assert ([float(x) for x in results], float(results["sum(docs)"])) == ([2, 2, 3], 3)


def test_python_numbers_are_weak_and_numpys_are_not(s):
    x = np.float32([1, 2])
    assert s.eval("x * k", x=x, k=1.5).dtype == td.float32
    assert s.eval("x * k", x=x, k=np.float64(1.5)).dtype == td.float64


@pytest.mark.parametrize("size", [4, 2_200_000])
def test_inputs_and_results_of_every_kind_may_have_any_size(s, size):
    host = np.arange(size)
    s["stored"], s["a"] = host, -1
    inputs = {"a": host[::-1], "b": s["stored"], "c": s["stored"][::-1], "d": td.arange(size) * 2}
    total, first, again = s.eval("a + b + c + d; a[0]; b", **inputs)
    assert_array_equal(np.asarray(total), host + 2 * (size - 1))
    assert (int(first), int(td.sum(again - s["stored"]))) == (size - 1, 0)


def test_a_large_result_is_an_array_like_any_other(s):
    x = s.eval("arange(1000000)")
    np.asarray(x)[0] = 9
    x[1] = 7
    s["x"] = x
    assert s["x"][:3].tolist() == [0, 7, 2]


@pytest.mark.parametrize("use", ["input", "argument", "stored", "constant"])
def test_a_result_that_is_too_large_for_a_request_can_be_used_again(s, use):
    size = 65 << 20
    x = s.eval("broadcast_to(one, (n,))", one=np.uint8(1), n=size)
    if use == "input":
        again = s.eval("sum(q)", q=x)
    elif use == "argument":
        s.define("f", "sum(q)", signature="q")
        again = s.call("f", x)
    elif use == "stored":
        s["x"] = x
        again = td.sum(s["x"])
    else:
        s.define("f", lambda: x)
        again = td.sum(s.call("f"))
    assert int(again) == size


@pytest.mark.parametrize("is_named", [False, True])
def test_earlier_work_does_not_see_the_writes_and_the_names_arrays_do(s, pair, is_named):
    s = pair[0] if is_named else s
    s["x"] = [1, 2]
    x, before, copy = s["x"], s["x"] + 1, s["x"].copy()
    s.eval("x = stack([x, x]) * 0.5")
    assert (before.tolist(), copy.tolist()) == ([2, 3], [1, 2])
    assert ((x * 2).dtype, (x * 2).tolist()) == (td.float64, [[1, 2], [1, 2]])


@pytest.mark.parametrize("source", ["c = 10", "del c"])
def test_a_value_is_not_computed_again_from_what_the_text_has_written(pair, source):
    s, _ = pair
    s["c"] = 1
    following = s["c"] + 1
    s.eval(source)
    s["c"] = following
    assert int(s["c"]) == 2


def test_text_that_writes_other_names_loses_no_update(pair):
    s, other = pair
    s["c"], s["old"] = 1, 0
    following = s["c"] + 1
    s.eval("new = 0; del old")
    other["c"] += 10
    s["c"] = following
    assert int(s["c"]) == 12


def test_an_error_has_its_class_line_and_column_and_commits_nothing(s):
    s["x"] = [1, 2]
    for source, kind in ("summ(x)", ValueError), ("nope", KeyError), ("x[x]", IndexError):
        with pytest.raises(kind) as raised:
            s.eval(f"y = 1\nz = {source}")
        assert (raised.value.metadata["line"], list(s)) == ("2", ["x"])
        assert int(raised.value.metadata["column"]) >= 5
        assert "line 2" in str(raised.value)


def test_an_error_names_the_inputs(s):
    with pytest.raises(ValueError, match=r"'a' is i64\[2\], 'b' is i64\[3\]"):
        s.eval("a + b", a=td.arange(2), b=[1, 2, 3])


def test_a_warning_names_the_callers_line_and_the_texts(s):
    with pytest.warns(RuntimeWarning, match=r"divide by zero .* floor_divide \(line 2,") as caught:
        s.eval("1\nx // y", x=[1], y=[0])
    assert caught[0].filename == __file__


def test_text_cannot_run_where_work_is_deferred(s):
    with pytest.raises(ValueError, match="cannot run text inside"), s.transaction():
        s.eval("1")
    with pytest.raises(ValueError, match="cannot run text inside"):
        s.define("f", lambda: s.eval("1"))


def test_text_is_defined_with_a_signature(s):
    s["w"] = np.float32([1, 2])
    info = s.define("f", "w @ q; k * 2", signature="q: f32[2], k", results=["score", "twice"])
    assert (str(info), info.reads) == ("f(q: float32[2], k) -> (score, twice)", ("w",))
    results = s.call("f", [3, 4], k=4)
    assert (float(results.score), int(results.twice)) == (11, 8)
    with pytest.raises(ValueError, match="q"):
        s.call("f", [1, 2, 3], 0)


def test_text_is_defined_in_one_commit_with_its_weights(pair):
    s, other = pair
    with s.transaction():
        s["w"] = [1, 2]
        draft = s.define("f", "_y = w * x; _y", signature="x")
        assert (draft.version, list(s.programs), list(other.programs)) == (0, ["f"], [])
        with pytest.raises(ValueError, match="summ"):
            s.define("g", "summ(w)")
    result, version = other.call_with_version("f", 3)
    assert (result.tolist(), version) == ([3, 6], s.version("w"))


def test_text_calls_what_its_transaction_has_defined(s):
    with s.transaction():
        s.define("outer", "0")
        s.define("inner", lambda x: x * np.arange(300_000)[-1], 1)
        s.define("outer", "call('inner', x) + 1", signature="x")
    assert int(s.call("outer", 2)) == 599_999


def test_arguments_of_the_wrong_kind_are_explained(s):
    for mistake, message in [
        (lambda: s.eval(b"1"), "source is a string"),
        (lambda: s.eval("x", x=None), "cannot make an array"),
        (lambda: s.define("f", "x", 1), "signature="),
        (lambda: s.define("f", lambda x: x, signature="x"), "takes examples"),
    ]:
        with pytest.raises(TypeError, match=message):
            mistake()
