"""Leases, lost connections, restarts, forks and interruptions."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import uuid
import weakref

import grpc
import numpy as np
import pytest

import tensord as td
from tensord.v1 import service_pb2


def expire(session):
    """Ends the session's handle behind its back, as the end of its lease would."""
    session._connection.unary("CloseSession", service_pb2.CloseSessionRequest())


def test_the_lease_is_renewed_in_the_background():
    with td.start_server("--handle_ttl=3s") as server, td.connect(server.address, "a") as s:
        x = td.arange(100_000)
        td.evaluate(x)
        with td.connect(server.address, "a") as observer:
            # A younger handle that nobody renews is the clock.
            request = service_pb2.OpenSessionRequest(name="a").SerializeToString()
            observer._connection.link.route.call("OpenSession", request)
            while observer.info().handle_count > 2:
                with pytest.raises(TimeoutError):
                    observer.wait("nothing", timeout=0.1)
        assert (int(x[-1]), s._connection.epoch) == (99_999, 0)


def test_a_broken_link_loses_nothing(relay):
    with td.connect(relay.address):
        x = td.arange(100_000)
        td.evaluate(x)
        relay.cut()
        assert int(x[-1]) == 99_999


def lose_next_reply(session, method, then=lambda: None):
    """Lets the session's next such call through, but tells it that the link broke."""
    route = session._connection.link.route

    def call(name, *arguments):
        reply = type(route).call(route, name, *arguments)
        if name != method or (name == "Execute" and not reply.version):
            return reply
        del route.call
        then()
        raise route.unreachable(td.Error("cut"))

    route.call = call


@pytest.mark.parametrize("handle_survives", [True, False])
def test_a_write_whose_reply_is_lost_is_made_once(pair, handle_survives):
    s, _ = pair
    s["x"], rows = [1], td.ones(1_000_000, dtype=td.int64)
    before = s["x"] * 10
    s.append("x", [1])
    lose_next_reply(s, "Execute", lambda: handle_survives or expire(s))
    s.append("x", rows)
    assert len(s["x"]) == 1_000_002
    assert not handle_survives or before.tolist() == [10]


@pytest.mark.parametrize("handle_survives", [True, False])
def test_a_call_whose_reply_is_lost_is_made_once(pair, handle_survives):
    def count():
        s["n"] += 1
        return s["n"]

    s, _ = pair
    s["n"] = 0
    lose_next_reply(s, "Execute", lambda: handle_survives or expire(s))
    s.define("count", count)
    lose_next_reply(s, "CallProgram", lambda: handle_survives or expire(s))
    result, version = s.call_with_version("count")
    assert (int(result), int(s["n"]), version) == (1, 1, s.programs["count"].version)
    lose_next_reply(s, "Execute")
    del s.programs["count"]
    assert list(s.programs) == []


@pytest.mark.parametrize("handle_survives", [True, False])
def test_text_whose_reply_is_lost_runs_once_and_gives_its_results(pair, handle_survives):
    s, _ = pair
    s["n"], step = 0, td.arange(3)
    td.evaluate(step)
    lose_next_reply(s, "Execute", lambda: handle_survives or expire(s))
    assert (int(s.eval("n += step[2]; n", step=step)), int(s["n"])) == (2, 2)


def test_a_result_too_large_to_keep_is_reported_with_its_commit(pair):
    def grow():
        s.append("n", 1)
        return td.arange(400_000)

    s, _ = pair
    s["n"] = [0]
    n = s["n"]
    s.define("grow", grow)
    lose_next_reply(s, "CallProgram")
    with pytest.raises(td.SessionError, match="did commit") as raised:
        s.call("grow")
    assert (raised.value.reason, n.tolist()) == ("RESULTS_LOST", [0, 1])
    assert raised.value.metadata == {"version": str(s.version("n"))}


class Forgetful(grpc.UnaryUnaryClientInterceptor):
    """Answers a repeated write as a server does that has kept only its id."""

    def intercept_unary_unary(self, continuation, details, request):
        call = continuation(details, request)
        if getattr(call.result(), "already_applied", False):
            call.result().ClearField("stored")
        return call


def test_arrays_follow_a_write_whose_reply_the_server_did_not_keep(server):
    with td.connect(server.address, interceptors=[Forgetful()]) as s:
        s["x"] = [1]
        x = s["x"]
        lose_next_reply(s, "Execute")
        s.append("x", [2, 3])
        assert (x + 1).shape == (3,)


def test_an_array_that_a_lost_handle_held_is_not_computed_from_later_writes(pair):
    s, _ = pair
    s["x"] = [1]
    lose_next_reply(s, "Execute", lambda: expire(s))
    with s.transaction():
        before = s["x"] * 10
        s["x"] += 1
    with pytest.raises(ConnectionError, match="this array was lost"):
        before.tolist()
    assert s["x"].tolist() == [2]


def test_a_named_session_reopens_and_says_which_arrays_were_lost(pair):
    s, _ = pair
    s["x"] = [1, 2]
    live, lost, small = s["x"], td.arange(1_000_000), td.asarray([5])
    td.evaluate(lost)
    pending = live + small
    expire(s)
    assert (pending.tolist(), live.tolist()) == ([6, 7], [1, 2])
    for use in (np.asarray, td.evaluate, lambda x: int(x[0])):
        with pytest.raises(ConnectionError, match="this array was lost"):
            use(lost)


def test_a_session_reopens_with_retries_turned_off(server):
    with td.connect(server.address, uuid.uuid4().hex, timeout=0) as s:
        s["n"] = 1
        expire(s)
        s["n"] += 1
        assert int(s["n"]) == 2


def test_a_private_session_ends_with_its_handle(s):
    expire(s)
    for _ in range(2):
        with pytest.raises(ConnectionError, match="private session and its arrays were lost"):
            td.ones(2).tolist()
    assert s.closed


def test_a_new_session_of_the_same_name_is_not_taken_for_the_old(relay):
    name = uuid.uuid4().hex
    with td.start_server() as successor, td.connect(relay.address, name) as s:
        s["x"] = 1
        with td.connect(successor.address, name) as impostor:
            impostor["x"] = 2
        relay.target = ("127.0.0.1", int(successor.address.rsplit(":", 1)[1]))
        relay.cut()
        with pytest.raises(ConnectionError):
            s["x"]


def test_a_closed_session_says_so(server):
    with td.connect(server.address):
        x = td.ones(2)
    for use in (np.asarray, td.exp):
        with pytest.raises(ConnectionError, match="closed"):
            use(x)


def test_an_absent_server_is_explained(tmp_path):
    with pytest.raises(ConnectionError, match=r"cannot reach a tensord server at unix:.*start one"):
        td.connect(f"unix:{tmp_path}/socket", timeout=0)


def test_start_server_explains_its_failures(monkeypatch, tmp_path):
    with pytest.raises(td.Error, match=r"did not start.*no_such_flag"):
        td.start_server("--no_such_flag")
    monkeypatch.setenv("TENSORD_BINARY", str(tmp_path / "tensord"))
    with pytest.raises(td.Error, match=r"TENSORD_BINARY is .* not a program"):
        td.start_server()


def test_start_server_looks_on_the_path_and_says_what_to_install(monkeypatch, tmp_path):
    built = os.environ["TENSORD_BINARY"]
    monkeypatch.delenv("TENSORD_BINARY")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(td.Error, match="Install the wheel tensord-server"):
        td.start_server()
    (tmp_path / "tensord").symlink_to(built)
    with td.start_server() as server, td.connect(server.address):
        assert int(td.sum(td.arange(5))) == 10


FORKING = """
import os, sys, tensord as td
s = td.connect(sys.argv[1])
x = td.arange(100_000, device=s)
td.evaluate(x)
if os.fork() == 0:
    for use in (lambda: int(x[1]), lambda: td.connect(sys.argv[1])):
        try:
            use()
        except td.SessionError as error:
            print(error.reason, "spawn" in str(error), flush=True)
    del x
    sys.exit()
os.wait()
print(int(x[-1]))
"""


def test_a_forked_child_is_told_what_to_do_and_leaves_the_parent_alone(server):
    output = subprocess.check_output(
        [sys.executable, "-c", FORKING, server.address],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
        timeout=60,
    )
    assert output.splitlines() == ["FORKED True", "FORKED True", "99999"]


def test_ctrl_c_cancels_the_running_call(server, s, request):
    # A job that a shell starts in the background ignores SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt_once_running():
        while s._connection.session_info().used_bytes < 1 << 20:
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    small = td.ones(2)
    # Hours of work, on a megabyte or so.
    endless = td.sum(td.sin(td.broadcast_to(td.arange(200_000.0), (10**7, 200_000))))
    thread = threading.Thread(target=interrupt_once_running)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        td.evaluate(endless)
    thread.join()
    assert small.tolist() == [1, 1]
    while s.info().used_bytes >= 1 << 20:
        pass  # The memory comes back only if the server has stopped.


def test_a_failure_under_an_interceptor_keeps_no_array_of_its_caller_alive(server):
    def fail():
        x = td.arange(3)
        with contextlib.suppress(KeyError):
            s.eval("missing")
        return weakref.ref(x)

    class Passing(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            return continuation(details, request)

    with td.connect(server.address, interceptors=[Passing()]) as s:
        gc.disable()
        try:
            assert fail()() is None
        finally:
            gc.enable()
