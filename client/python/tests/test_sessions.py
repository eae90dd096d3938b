"""Sessions as mappings, live references, transactions and threads."""

import concurrent.futures
import contextlib
import math

import numpy as np
import pytest

import tensord as td


def test_a_session_is_a_mapping(s):
    s["b"], s["ä/1"], s["a"] = [1, 2], 2.5, td.ones(2)
    assert (list(s), len(s), "a" in s, "z" in s) == (["a", "b", "ä/1"], 3, True, False)
    del s["a"]
    assert s.get("a") is None
    assert s.pop("b").tolist() == [1, 2]
    assert {name: x.tolist() for name, x in s.items()} == {"ä/1": 2.5}
    for access in (s.__getitem__, s.__delitem__, s.version, s.pop):
        with pytest.raises(KeyError, match="nope") as caught:
            access("nope")
        assert caught.value.reason == "TENSOR_NOT_FOUND"
    s.clear()
    assert len(s) == 0


def test_iteration_crosses_pages(s):
    names = [f"{number:04}" for number in range(1500)]
    with s.transaction():
        s.update(dict.fromkeys(names, 0))
    assert list(s) == names


def test_a_live_reference_sees_updates_and_writes_through(pair):
    mine, other = pair
    mine["x"] = np.zeros(3)
    x = mine["x"]
    assert x.tolist() == [0, 0, 0]
    other["x"][0] = 1
    assert x.tolist() == [1, 0, 0]
    x[1:] = [2, 3]
    x += 1
    mine["x"] *= 2
    assert other["x"].tolist() == [4, 6, 8]


@pytest.mark.parametrize("length", [2, 500_000])
def test_deferred_reads_come_before_later_writes(s, length):
    s["x"] = np.ones(length)
    doubled = s["x"] * 2
    s["x"][0] = 5
    snapshot = td.asarray(s["x"], copy=True)
    s["x"] = np.zeros(length)
    assert (float(doubled[0]), float(snapshot[0])) == (2, 5)


def test_results_take_their_shape_from_the_reply(pair):
    mine, other = pair
    mine["x"] = np.ones((2, 3))
    x = mine["x"]
    sums = td.sum(x, axis=1)
    other.append("x", np.ones((2, 3)))
    assert sums.shape == (4,)
    other.append("x", [1, 1, 1])
    assert (td.sum(x, axis=1) * np.arange(5)).tolist() == [0, 3, 6, 9, 12]
    other.append("x", [7, 7, 7])
    assert x[5].tolist() == [7, 7, 7]
    other.append("x", np.ones((300_000, 3)))
    assert np.asarray(x * 2).shape == (300_006, 3)
    other["x"] = np.ones(4, np.int8)
    assert (x.dtype, x.shape) == (td.int8, (4,))


def test_a_live_reference_downloads_after_growing_past_one_message(pair):
    mine, other = pair
    mine["x"] = np.ones(1)
    x = mine["x"]
    other["x"] = np.ones(1_000_000)
    assert np.asarray(x).shape == (1_000_000,)


def test_results_of_one_op_come_from_one_snapshot(pair):
    mine, other = pair
    mine["x"] = [1.0, 3.0, 2.0]
    best, ids = td.top_k(mine["x"], 1)
    assert best.tolist() == [3]
    other["x"] = [9.0, 0.0, 0.0]
    assert ids.tolist() == [1]


def test_append_checks_its_arguments(s):
    s["x"] = np.zeros((1, 2), np.float32)
    with pytest.raises(ValueError, match="append"):
        s.append("x", [1, 2, 3])
    with pytest.raises(KeyError):
        s.append("y", [1, 2])
    s.append("x", [1, 2])
    assert (s["x"].tolist(), s["x"].dtype) == ([[0, 0], [1, 2]], td.float32)


def test_a_transaction_is_one_program_that_reads_its_own_writes(pair, watch):
    mine, other = pair
    mine["a"], mine["b"], mine["old"] = [1], [10], 0
    requests = watch(mine)
    with mine.transaction():
        mine["a"], mine["b"] = mine["b"] * 2, mine["a"] + 1
        mine.append("a", [5])
        mine["a"][0] += 1
        mine["c"] = mine["brief"] = mine["a"]
        del mine["old"], mine["brief"]
        assert (list(mine), len(mine), mine["a"].shape) == (["a", "b", "c"], 3, (2,))
        assert other["a"].tolist() == [1]
    assert len(requests) == 1
    assert {name: x.tolist() for name, x in other.items()} == {"a": [21, 5], "b": [2], "c": [21, 5]}


def test_a_transaction_that_fails_changes_nothing(s):
    def write(then):
        with s.transaction():
            s["a"] = 2
            then()

    s["a"] = 1
    with pytest.raises(ZeroDivisionError):
        write(lambda: 1 / 0)
    with pytest.raises(td.LinAlgError):
        write(lambda: s.update(b=td.linalg.inv(td.zeros((2, 2)))))
    with pytest.raises(td.Error, match="no value can be had inside"):
        write(lambda: int(s["a"]))
    assert {name: x.item() for name, x in s.items()} == {"a": 1}


def test_an_inner_transaction_can_fail_alone(s):
    with s.transaction():
        s["a"] = 1
        with contextlib.suppress(KeyError), s.transaction():
            s["b"] = 2
            s["missing"]
    assert list(s) == ["a"]


def test_a_transaction_can_require_versions(pair):
    mine, other = pair
    mine["x"] = 1
    seen = mine.version("x")
    with mine.transaction(require={"x": seen, "y": 0}):
        mine["x"] = 2
    with pytest.raises(td.ConflictError), other.transaction(require={"x": seen}):
        other["x"] = 3
    assert int(mine["x"]) == 2


def test_wait(pair):
    mine, other = pair
    with pytest.raises(TimeoutError, match="'x' was not there"):
        mine.wait("x", timeout=0.01)
    other["x"] = 1
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(mine.wait, "x", newer_than=mine.version("x"), timeout=60)
        mine["x"] = 2  # The waiting thread does not hold the session.
        assert int(waiting.result()) == 2


@pytest.mark.parametrize("timeout", [-1, 0, 1e-9, 1e12, math.inf])
def test_what_is_there_needs_no_waiting(s, timeout):
    s["x"] = 1
    assert int(s.wait("x", timeout=timeout)) == 1


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda s: s["\ud800"], "valid Unicode"),
        (lambda s: s.call("\ud800"), "valid Unicode"),
        (lambda s: s.wait("x", newer_than=-1), "a version is"),
        (lambda s: s.wait("x", timeout=math.nan), "timeout is a number of seconds"),
        (lambda s: s.transaction(require={"x": 1.5}).__enter__(), "expected an integer"),
        (lambda s: td.connect(s.address, 5), "a session's name is a string"),
        (lambda s: td.connect(s.address, timeout="1"), "timeout is a number of seconds"),
        (lambda s: td.connect(s.address, "a", ttl=-1), "ttl must be above 0"),
        (lambda s: td.connect(s.address, "a", ttl=1e300), "ttl must be above 0 and within"),
    ],
)
def test_a_bad_argument_is_explained(s, use, message):
    with pytest.raises(td.Error, match=message):
        use(s)


@pytest.mark.parametrize(("ttl", "milliseconds"), [(90.5, 90_500), (math.inf, 0)])
def test_a_session_has_the_time_to_live_that_it_was_given(server, ttl, milliseconds):
    with td.connect(server.address, f"ttl {ttl}", ttl=ttl, timeout=math.inf) as s:
        assert s.info().ttl.ToMilliseconds() == milliseconds


def test_a_read_only_session_computes_but_does_not_write(server, pair):
    pair[0]["x"] = [1, 2]
    with td.connect(server.address, pair[0].name, read_only=True) as reader:
        doubled = reader["x"] * 2
        with pytest.raises(PermissionError):
            reader["x"][0] = 5
        assert doubled.tolist() == [2, 4]


def at_once(s, function):
    function()


def in_a_transaction(s, function):
    with s.transaction():
        function()


def in_a_program(s, function):
    s.define("f", function)
    s.call("f")


everywhere = pytest.mark.parametrize("run", [at_once, in_a_transaction, in_a_program])


def contents(s):
    return {name: x.tolist() for name, x in s.items()}


@everywhere
@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        ("uint8", [300]),
        ("uint8", -1),
        ("uint8", [np.int64(300)]),
        ("uint8", np.array([1, -1])),
        ("int32", [2**32 + 5]),
        ("int64", [2**70]),
        ("int64", np.array([np.nan, 2.9])),
        ("int64", [1, 2.5]),
        ("float32", [1j]),
        ("float32", [1e300]),
        ("bool", [2]),
    ],
)
def test_append_refuses_rows_that_the_dtype_would_change(s, run, dtype, rows):
    s["x"] = np.ones(1, dtype)
    with pytest.raises(OverflowError, match=r"does not fit|too large|no integer dtype"):
        run(s, lambda: s.append("x", rows))
    assert contents(s) == {"x": [1]}


@everywhere
def test_append_takes_rows_that_fit(s, run):
    def add():
        s.append("x", [2**64 - 1, 2])
        s.append("x", np.array([3]))
        s.append("x", [td.asarray(4, dtype=td.uint8), 5])
        s.append("x", td.asarray([6.0]))

    s["x"] = np.ones(1, np.uint64)
    run(s, add)
    assert contents(s) == {"x": [1, 2**64 - 1, 2, 3, 4, 5, 6]}


def test_a_program_checks_the_number_that_it_appends(s):
    s["x"] = np.uint8([1])
    s.define("add", lambda n: s.append("x", [n]), 2)
    s.call("add", 255)
    with pytest.raises(OverflowError, match="256 does not fit"):
        s.call("add", 256)
    s.define("set", lambda n: s["x"].__setitem__(0, n), 2.0)
    with pytest.raises(OverflowError, match=r"2\.5 does not fit"):
        s.call("set", 2.5)
    assert contents(s) == {"x": [1, 255]}


def swap(s):
    s["a"], s["b"] = s["b"], s["a"]


def rotate(s):
    s["a"], s["b"], s["c"] = s["b"], s["c"], s["a"]


def shift(s):
    s["a"], s["b"], s["c"] = s["a"] + 10, s["a"], s["b"]


def replace_and_keep(s):
    s.update(a=np.array([7]), b=s["a"])


def swap_through_a_variable(s):
    first = s["a"]
    s["a"] = s["b"]
    s["b"] = first


def swap_what_is_in_use(s):
    a, b = s["a"], s["b"]
    s["c"] = a + b
    s["a"], s["b"] = b, a


def restore(s):
    first = s["a"]
    s["a"] = s["b"] * 2
    s["a"] = s["b"] * 3
    s["a"] = first


@everywhere
@pytest.mark.parametrize(
    "assign",
    [swap, rotate, shift, replace_and_keep, swap_through_a_variable, swap_what_is_in_use, restore],
)
def test_names_trade_values_as_in_a_dict(pair, run, assign):
    s, other = pair
    expected = {"a": np.array([1]), "b": np.array([2]), "c": np.array([3])}
    s.update(expected)
    for _ in range(2):
        assign(expected)
        run(s, lambda: assign(s))
        assert contents(other) == contents(expected)


@everywhere
def test_an_array_keeps_its_tensor_when_the_name_is_assigned_or_deleted(s, run):
    def step():
        w, row, gone = s["w"], s["w"][1:], s["gone"]
        s["w"] = w + 1
        del s["gone"]
        row += 10
        s["kept"], s["saved"] = w, gone

    s["w"], s["gone"] = [1, 2], 7
    run(s, step)
    assert contents(s) == {"w": [2, 3], "kept": [1, 12], "saved": 7}


@pytest.mark.parametrize("length", [2, 300_000])
def test_the_old_tensor_can_be_compared_with_the_new(s, length):
    s["C"] = np.zeros(length)
    old = s["C"]
    repr(old)
    s["C"] = np.ones(length)
    assert not td.allclose(old, s["C"])
    s["C"] = [1]
    del old
    assert s.info().used_bytes < 1_000_000


def test_an_imported_file_replaces_tensors_as_an_assignment_does(s, tmp_path):
    s["w"] = [1]
    s.export_file(tmp_path / "w.npz")
    s["w"] += 1
    w = s["w"]
    s.import_file(tmp_path / "w.npz")
    assert (w.tolist(), s["w"].tolist()) == ([2], [1])


def test_an_array_follows_what_other_threads_and_connections_assign(pair):
    mine, other = pair
    mine["x"] = [1]
    x = mine["x"]
    other["x"] = [2]
    assert x.tolist() == [2]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(mine.update, x=[3]).result()
    assert x.tolist() == [3]


def test_an_array_follows_its_name_again_if_the_assignment_never_happens(s):
    s["x"] = [1.0]
    x = s["x"]
    with pytest.raises(IndexError):
        s["x"] = td.take(td.zeros(1), td.arange(2))
    with contextlib.suppress(KeyError), s.transaction():
        s["x"] = [5]
        s["missing"]
    s.define("reset", lambda: s.update(x=[0]))
    x += 1
    assert s["x"].tolist() == [2]


def test_setdefault_and_pop_give_the_tensor_of_the_name(s):
    s.setdefault("x", np.zeros(2))[0] = 1
    x = s.setdefault("x", [9])
    s.pop("x")[1] = 2
    assert (x.tolist(), list(s)) == ([1, 2], [])


def test_a_session_at_its_limit_can_read_and_write_rows():
    with td.start_server("--session_memory_limit=8MiB") as server, td.connect(server.address) as s:
        s["x"] = np.zeros((1000, 1000), np.float32)
        s["rest"] = np.zeros(s.info().limit_bytes - s.info().used_bytes, np.uint8)
        assert s.info().used_bytes == s.info().limit_bytes
        x, row = s["x"], td.arange(1000.0, dtype=td.float32)
        before = x[1] + 5
        x[1] = np.ones(1000, np.float32)
        x[2] = row
        x[2] += 1
        assert (float(x[1, 3]), float(x[2, 3]), float(before[0] * 2)) == (1, 4, 10)
        assert np.asarray(x[2]).tolist() == list(range(1, 1001))
        with pytest.raises(MemoryError):
            s["more"] = row
        assert list(s) == ["rest", "x"]
