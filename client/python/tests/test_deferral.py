"""What is sent and when, where errors appear, and when memory is freed."""

import gc
import inspect

import numpy as np
import pytest

import tensord as td


@pytest.mark.parametrize(("length", "stores"), [(5, 0), (500, 1)])
def test_a_formula_is_one_program_that_stores_at_most_its_result(s, watch, length, stores):
    x, y = td.asarray(np.linspace(0, 1, length)), td.ones(length)
    td.evaluate(x, y)
    requests = watch(s, checks=True)
    result = np.asarray(td.tanh(x * y + x) * 0.5 + y)
    np.testing.assert_allclose(result, np.tanh(2 * np.linspace(0, 1, length)) * 0.5 + 1)
    [request] = requests
    assert (len(request.program.steps), len(request.program.store)) == (5, stores)


def test_a_shape_is_asked_for_once(s, watch):
    x = td.ones((17, 19))
    requests = watch(s, checks=True)
    assert [td.sum(x, axis=0).shape for _ in range(3)] == [(19,)] * 3
    assert [request.check_only for request in requests] == [True]


def test_elements_of_a_small_array_cost_one_request_in_all(s, watch):
    x = td.arange(50) * 2
    requests = watch(s, checks=True)
    assert [int(x[i]) for i in range(50)] == list(range(0, 100, 2))
    assert len(requests) == 1


def test_evaluate_downloads_nothing(s, watch):
    requests, x = watch(s), td.ones(1000)
    td.evaluate(x)
    td.evaluate(x)
    [request] = requests
    assert not request.program.fetch
    assert s.info().used_bytes >= 8000


def test_shapes_that_depend_on_data(s, watch):
    x = td.arange(10)
    requests = watch(s)
    assert int(td.sum(x[x > 6] * 2)) == 48
    assert len(requests) == 1
    assert td.reshape(x[x > 3], (2, 3)).tolist() == [[4, 5, 6], [7, 8, 9]]
    assert (x[x > 7] + td.ones((3, 1))).shape == (3, 2)


def test_a_mask_of_unknown_length_is_not_computed_for_indexing(s):
    with s.transaction():
        x = td.arange(5)
        odd = x[x % 2 == 1]
        s["x"] = odd[odd > 1]
    assert s["x"].tolist() == [3]


def test_mistakes_raise_at_the_line_that_made_them(s, watch):
    requests, x = watch(s), td.ones((2, 3))
    with pytest.raises(ValueError, match=r"add: shapes \(2, 3\) and \(2,\)") as caught:
        x + td.ones(2)
    assert caught.value.reason == "SHAPE_MISMATCH"
    with pytest.raises(ValueError, match=r"^matmul: .*\[2,3\]") as caught:
        x @ x
    assert (caught.value.reason, caught.value.code.name) == ("SHAPE_MISMATCH", "INVALID_ARGUMENT")
    with pytest.raises(TypeError, match="bitwise_and"):
        x & x
    with pytest.raises(TypeError, match="subtract"):
        (x > 0) - (x > 0)
    with pytest.raises(td.AxisError):
        td.sum(x, axis=2)
    with pytest.raises(td.InvalidTypeError):
        td.sum(x, axis=0.5)
    with pytest.raises(td.InvalidValueError, match="'largest', 'smallest'"):
        td.top_k(x, 1, mode="best")
    assert requests == []


def test_a_late_error_names_its_op_and_spares_other_arrays(s):
    before = td.ones(2) * 2
    taken, line = td.take(td.zeros(2), td.arange(3)), inspect.currentframe().f_lineno
    derived, after = taken + 1, before + 1
    assert after.tolist() == [3, 3]
    for failed in (taken, derived, derived * 2):
        with pytest.raises(IndexError, match=rf"take: .*deferral\.py:{line}"):
            np.asarray(failed)
    with pytest.raises(td.OutOfRangeError):
        s["x"] = derived
    assert "x" not in s


@pytest.mark.parametrize("call", ["inv(m)", "solve(m, m[0])", "cholesky(m)", "matrix_power(m, -2)"])
def test_a_singular_matrix_raises_at_the_call_even_if_the_result_is_dropped(s, call):
    s["m"] = np.ones((2, 2))
    with pytest.raises(np.linalg.LinAlgError):
        eval(f"np.linalg.{call}", {"np": np, "m": s["m"]})


def test_a_matrix_can_be_tested_with_any_handler_around_the_call(s):
    def is_positive_definite(m):
        try:
            with np.errstate(all="ignore"):
                np.linalg.cholesky(m)
        except ValueError:
            return False
        return True

    assert [is_positive_definite(sign * td.eye(2)) for sign in (1, -1)] == [True, False]


def test_a_singular_matrix_raises_only_when_needed_if_nothing_would_catch_it(server):
    with td.connect(server.address):
        inverse = td.linalg.inv(td.zeros((2, 2)))
        with pytest.raises(np.linalg.LinAlgError):
            np.asarray(inverse)


def test_an_array_over_the_budget_does_not_hold_up_the_others(s):
    huge, small = td.ones((10**5, 1)) + td.ones(10**5), td.ones(2)
    assert small.tolist() == [1, 1]
    with pytest.raises(MemoryError):
        td.evaluate(huge)
    s["x"] = small
    assert s["x"].tolist() == [1, 1]


def test_a_dropped_array_makes_room_for_the_next():
    with td.start_server("--memory_limit=48MiB") as server, td.connect(server.address):
        for _ in range(3):
            x = td.arange(4 << 20)
            assert int(x[-1]) == (4 << 20) - 1
            del x


def test_the_release_rides_on_the_next_request(s, watch):
    requests, x = watch(s), td.arange(1_000_000)
    td.evaluate(x)
    del x
    assert float(td.ones(())) == 1
    first, second = requests
    assert list(second.release) == [first.program.store[0].name]
    assert s.info().used_bytes < 100_000


def test_a_long_loop_grows_neither_client_nor_server(s):
    def usage():
        td.evaluate(x)
        gc.collect()
        return len(gc.get_objects()), s.info().used_bytes

    x = td.zeros(100)
    objects, used = usage()
    for count in range(100_000):
        x = x + 1
        if count == 90_000:
            assert len(gc.get_objects()) < objects + 20_000
    objects_after, used_after = usage()
    assert objects_after < objects + 1000
    assert used_after == used
    assert float(x[0]) == 100_000


def test_a_write_to_a_large_array_goes_to_its_own_name(s, watch):
    x = td.zeros(1_000_000)
    requests = watch(s)
    td.evaluate(x)
    x[5] = 1
    created, patched = (request.program.store for request in requests)
    assert [store.name for store in patched] == [created[0].name]
    assert x[4:7].tolist() == [0, 1, 0]
