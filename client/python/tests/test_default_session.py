"""Where an array goes if no device is given, and when arrays of two connections combine."""

import concurrent.futures
import contextlib
import threading
import uuid

import numpy as np
import pytest

import tensord as td


def in_a_thread(function, *args):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(function, *args).result()


@contextlib.contextmanager
def entered_by_a_thread(server):
    entered, done = concurrent.futures.Future(), threading.Event()

    def serve():
        with td.connect(server.address) as session:
            entered.set_result(session)
            done.wait()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield entered.result()
    finally:
        done.set()
        thread.join()


@pytest.fixture
def connect(server):
    """Opens sessions as a notebook does, without `with`."""
    with contextlib.ExitStack() as stack:
        yield lambda name=None: stack.enter_context(
            contextlib.closing(td.connect(server.address, name))
        )


def test_new_arrays_go_to_the_device_else_the_innermost_with(server, s):
    with td.connect(server.address) as inner:
        assert (td.ones(1).device, td.ones(1, device=s).device) == (inner, s)
        assert in_a_thread(td.ones, 1).device is inner
    assert td.ones(1).device is s


def test_a_thread_does_not_guess_between_the_sessions_of_others(server, s):
    s["x"] = [1]
    with entered_by_a_thread(server):
        with pytest.raises(ValueError, match="pass device=") as caught:
            in_a_thread(td.ones, 1)
        assert caught.value.reason == "AMBIGUOUS_SESSION"
        assert in_a_thread(lambda: (s["x"] + np.ones(1)).tolist()) == [2]
        assert td.ones(1).device is s


def test_a_thread_does_not_guess_between_a_block_and_a_plain_connection(server, connect):
    connect()
    with entered_by_a_thread(server), pytest.raises(ValueError, match="pass device="):
        in_a_thread(td.ones, 1)


def test_a_thread_prefers_the_session_that_it_has_opened(s, connect):
    assert in_a_thread(lambda: connect() is td.ones(1).device)


def test_without_any_session_arrays_go_to_tensord_address(server, monkeypatch):
    monkeypatch.setenv("TENSORD_ADDRESS", server.address)
    session = td.ones(1).device
    assert (session.address, session.name, td.ones(1).device) == (server.address, None, session)
    session.close()


def test_a_notebook_needs_no_with(connect):
    s = connect()
    s["x"] = [1, 2, 3]
    assert (s["x"] + td.ones(3)).tolist() == [2, 3, 4]
    assert in_a_thread(td.ones, 1).device is s


@pytest.mark.parametrize("length", [3, 300_000])
def test_arrays_outlive_a_second_run_of_the_connect_cell(connect, length):
    name = uuid.uuid4().hex
    s = connect(name)
    s["x"] = np.ones(length)
    x, tail, doubled, ones = s["x"], s["x"][1:], s["x"] * 2, td.ones(length)
    s = connect(name)
    s["y"] = s["x"] + x + doubled + ones + td.ones(length)
    s["y"][1:] += tail
    x += s["y"]
    assert s["x"][:2].tolist() == [7, 8]


def test_an_array_that_went_to_a_default_session_combines_with_any(server, connect):
    first = connect()
    total, positions = td.zeros(3), td.arange(3)[::-1] * 1
    with td.connect(server.address) as s:
        s["x"] = [1, 2, 0]
        assert ((total + s["x"]).device, positions[s["x"]].tolist()) == (s, [1, 0, 2])
        total += s["x"]
        total[s["x"][2]] = s["x"][1]
    assert (total.device, total.tolist()) == (first, [2, 2, 0])


def test_threads_that_add_across_two_sessions_both_ways_do_not_hang(connect):
    arrays = [(connect(), td.ones(1))[1] for _ in range(2)]
    both = threading.Barrier(2)

    def add(x, y):
        with x.device.transaction(), contextlib.suppress(ValueError):
            both.wait()
            x += y

    pairs = arrays, arrays[::-1]
    threads = [threading.Thread(target=add, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert sorted(x.item() for x in arrays if not threads[0].is_alive()) == [1, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.random.normal(3),
        lambda: td.random.choice(5, 3, replace=False),
        lambda: td.histogram(td.ones(3), 3)[0],
        lambda: td.median(td.ones((3, 3)), axis=0),
    ],
)
def test_what_functions_make_by_default_outlives_a_new_connection(connect, make):
    first = connect()
    x = make()
    s = connect()
    s["zeros"] = np.zeros(3)
    assert (x.device, (s["zeros"] + x).tolist()) == (first, x.tolist())


def test_arrays_that_were_put_into_two_sessions_do_not_mix(server, s, connect):
    x, bare = td.ones(2), connect()
    with td.connect(server.address) as other:
        for y in (td.ones(2), td.ones(2, device=bare)):
            with pytest.raises(ValueError, match=r"two sessions.*to_device"):
                x + y
        assert (x.to_device(other) + td.ones(2)).tolist() == [2, 2]
