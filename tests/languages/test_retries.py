"""Every client, and tensorctl, rides out failures, and each write takes effect exactly once."""

import contextlib
import itertools
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import Code, Proxy
from reference import Witness, assert_same, integers, tensor, tensor_of
from runner import CallError, all_but

import tensord as td

ONE = tensor_of(1)
DRAINING = Code.UNAVAILABLE, "DRAINING"
OVERLOADED = Code.RESOURCE_EXHAUSTED, "OVERLOADED"
ROWS = tensor("u8[3000,1000] 3000000 random bytes")  # Too many to travel in a program.

with_tensorctl = pytest.mark.parametrize("language", [*all_but(), "tensorctl"])


class DurableServer:
    """A server that can be killed, and comes back at the same address."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self._flags = f"--listen={self.address}", f"--data_dir={folder}"
        self._server = td.start_server(*self._flags)

    def crash(self):
        os.kill(self._server.pid, signal.SIGKILL)
        self._server.stop()
        self._server = td.start_server(*self._flags)

    def close(self):
        self._server.stop()


@pytest.fixture
def durable(tmp_path):
    with contextlib.closing(DurableServer(tmp_path / "data")) as server:
        yield server


@pytest.fixture
def connect(start, language, proxy, witness):
    """Returns a function that starts a runner with the witness's session open through the proxy."""

    def connect(**settings):
        run = start(language, address=proxy.address, **settings)
        run("open", witness.name)
        return run

    return connect


def prepare_writes(run):
    for counter in "executed", "evaluated", "called":
        run("upload", counter, tensor_of(0))
    run("upload", "appended", tensor_of([0]))
    run("define", "bump", "x", "_y = called + x; called = _y; _y")


def write_each_way(run, turn, before=lambda: None):
    """Makes five writes, each for the turn-th time, and checks what they return."""
    before()
    run("increment", "executed", 1, "")
    before()
    assert integers(run("eval", "evaluated += 1; evaluated")) == turn
    before()
    assert integers(run("call", "bump", ONE)) == turn
    before()
    uploaded = run("upload", "uploaded", tensor_of(turn))
    before()
    assert int(run("append", "appended", tensor_of([turn]))) > int(uploaded)


def assert_written(witness, turns):
    counts = {name: integers(witness[name]) for name in witness.names()}
    assert counts.pop("appended") == list(range(turns + 1))
    assert counts == dict.fromkeys(["executed", "evaluated", "called", "uploaded"], turns)


@with_tensorctl
def test_no_write_is_lost_or_doubled_when_the_server_is_killed(start, language, durable):
    run = start(language, address=durable.address)
    run("open", "counts")
    prepare_writes(run)
    begun, crashes_over = threading.Semaphore(0), threading.Event()

    def write():
        try:
            for turn in itertools.count(1):
                write_each_way(run, turn, begun.release)
                if crashes_over.is_set():
                    return turn
        finally:
            begun.release(100)  # Nobody waits for a writer that has failed.

    with ThreadPoolExecutor(1) as thread:
        turns = thread.submit(write)
        try:
            for _ in range(2):
                for _ in range(7):
                    begun.acquire()
                durable.crash()
        finally:
            crashes_over.set()
    with contextlib.closing(Witness(durable.address, "counts")) as witness:
        assert_written(witness, turns.result())


@with_tensorctl
def test_a_write_whose_reply_is_lost_commits_once(connect, proxy, witness):
    lost = []

    def lose_next_reply():
        proxy.instead_of_reply = lambda: lost.append(proxy.work()[-1].request_id)

    run = connect()
    prepare_writes(run)
    first = witness.session().version
    write_each_way(run, 1, lose_next_reply)
    assert_written(witness, 1)
    lose_next_reply()
    run("define", "same", "x", "x")
    lose_next_reply()
    run("delete", "uploaded")
    assert len(set(lost)) == witness.session().version - first == 7
    # The first copy of a request that was sent twice may still be on its way.
    forgotten = {id for each in proxy.work() for id in getattr(each, "forget_request_ids", [])}
    assert not forgotten & set(lost)


@with_tensorctl
def test_a_result_outlasts_a_crash_between_its_commit_and_its_reply(start, language, durable):
    with contextlib.closing(Proxy(durable.address)) as proxy:
        run = start(language, address=proxy.address)
        run("open", "counts")
        prepare_writes(run)
        proxy.instead_of_reply = durable.crash
        assert [integers(run("call", "bump", ONE)) for _ in range(2)] == [1, 2]
        assert proxy.instead_of_reply is None


def test_a_result_too_large_to_keep_is_reported_with_its_commit(connect, proxy, witness):
    witness["n"] = ONE
    run = connect()
    proxy.instead_of_reply = lambda: None
    with pytest.raises(CallError, match=r"^DATA_LOSS RESULTS_LOST: .*version 2"):
        run("eval", "n += 1; arange(1000000) + n")
    assert integers(witness["n"]) == 2


def test_an_answered_id_is_forgotten_with_the_next_write(connect, proxy):
    run = connect()
    run("upload", "n", ONE)
    run("increment", "n", 1, "")
    run("upload", "n", ONE)
    writes = [request for request in proxy.work() if getattr(request, "request_id", "")]
    ids = [write.request_id for write in writes]
    assert len(set(ids)) == 3
    assert [write.forget_request_ids for write in writes] == [[], ids[:1], ids[1:2]]


@with_tensorctl
def test_passing_refusals_are_retried_and_others_are_not(connect, proxy, witness):
    witness["n"] = ONE
    run = connect()
    stopping = Code.CANCELLED, ""
    proxy.refusals = iter([DRAINING, OVERLOADED, (Code.UNAVAILABLE, "SESSION_MOVING"), stopping])
    assert integers(run("eval", "n += 1; n")) == 2
    assert next(proxy.refusals, None) is None

    for code, reason in (Code.RESOURCE_EXHAUSTED, "MEMORY_LIMIT"), (Code.INTERNAL, "INTERNAL"):
        proxy.refusals = iter([(code, reason)])
        with pytest.raises(CallError, match=f"^{code.name} {reason}"):
            run("eval", "n += 1; n")
    assert integers(witness["n"]) == 2


@with_tensorctl
@pytest.mark.parametrize("seconds", [0, 0.3])
def test_retries_end_with_the_last_failure(connect, proxy, seconds):
    run = connect(retry_seconds=seconds)
    proxy.refusals = itertools.repeat(DRAINING)
    with pytest.raises(CallError, match=r"^UNAVAILABLE DRAINING"):
        run("upload", "x", ONE)
    assert (len(proxy.work()) > 1) == (seconds > 0)


def test_a_deadline_ends_the_retries(connect, proxy):
    run = connect(retry_seconds=3600)
    proxy.refusals = itertools.repeat(DRAINING)
    with pytest.raises(CallError, match=r"DRAINING|^DEADLINE_EXCEEDED"):
        run("wait", "never", 0, 0.3)


@with_tensorctl
def test_a_malformed_retry_window_is_named(connect):
    with pytest.raises(CallError, match=r"^INVALID_ARGUMENT.*TENSORD_RETRY_SECONDS"):
        connect(retry_seconds="soon")("upload", "x", ONE)


@pytest.mark.parametrize("language", all_but("python"))
def test_a_call_without_an_id_is_repeated_only_if_it_had_no_effect(start, language, proxy):
    run = start(language, address=proxy.address)
    run("open", "doomed")
    proxy.refusals = iter([DRAINING, OVERLOADED])
    proxy.instead_of_reply = lambda: None
    with pytest.raises(CallError, match=r"^UNAVAILABLE UNAVAILABLE"):
        run("drop", "doomed")
    assert len(proxy.work()) == 3


def test_a_lost_handle_is_replaced_also_within_a_large_append(connect, proxy, witness):
    witness["x"] = tensor("u8[0,1000]")
    run = connect()
    for reason in "HANDLE_EXPIRED", "WRONG_SERVER":
        proxy.refusals = iter([(Code.FAILED_PRECONDITION, reason)])
        run("upload", reason, ONE)
    proxy.refusals = iter([None, (Code.FAILED_PRECONDITION, "SERVER_RESTARTED")])
    run("append", "x", ROWS)
    assert_same(witness["x"], ROWS)


@pytest.mark.parametrize("language", all_but("cpp", "python"))
def test_a_failed_append_frees_its_rows_and_a_lost_reply_is_not_made_up(connect, proxy, witness):
    witness["x"] = tensor("u8[0,1000]")
    run = connect()
    proxy.refusals = iter([None, (Code.INTERNAL, "INTERNAL")])
    with pytest.raises(CallError, match=r"^INTERNAL"):
        run("append", "x", ROWS)
    while witness.session().used_bytes >= len(ROWS.data):
        time.sleep(0.01)

    proxy.instead_of_reply, proxy.keeps_replies = lambda: None, False
    with pytest.raises(CallError, match=r"^DATA_LOSS RESULTS_LOST"):
        run("append", "x", ROWS)
    assert_same(witness["x"], ROWS)


def test_a_large_append_travels_in_chunks_and_commits_once_across_a_crash(start, language, durable):
    with contextlib.closing(Proxy(durable.address)) as proxy:
        run = start(language, address=proxy.address)
        run("open", "rows")
        run("upload", "x", tensor("u8[0,1000]"))
        proxy.instead_of_reply = durable.crash
        assert run("append", "x", ROWS) == run("version", "x")
        assert proxy.instead_of_reply is None
        assert_same(run("download", "x"), ROWS)
        assert max(request.ByteSize() for request in proxy.work()) < 1 << 20


def test_concurrent_calls_end_with_one_new_handle(start, language, durable):
    run = start(language, address=durable.address)
    run("open", "counts")
    run("upload", "n", ONE)
    durable.crash()
    run("increment", "n", 8, "")
    with contextlib.closing(Witness(durable.address, "counts")) as witness:
        assert (integers(witness["n"]), witness.session().handle_count) == (9, 2)


def test_a_new_session_of_the_same_name_is_not_taken_for_the_old(start, language, server):
    old = Witness(server.address, "replaced")
    run = start(language, address=server.address)
    run("open", old.name)
    old.close()
    with contextlib.closing(Witness(server.address, old.name)) as new:
        with pytest.raises(CallError, match=r"^FAILED_PRECONDITION"):
            run("upload", "x", ONE)
        assert (new.names(), new.session().handle_count) == ([], 1)
