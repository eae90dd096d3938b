"""Following a session between servers, against stand-ins that refuse calls as a cluster would."""

import concurrent.futures
import contextlib
import uuid

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2, status_pb2

import tensord as td
from tensord._rpc.settings import Settings, Tls

Code = grpc.StatusCode


class StandIn(grpc.GenericRpcHandler):
    """Passes calls on to a real server, unless `rule(method, headers)` gives a refusal."""

    def __init__(self, target, rule):
        self.rule = rule
        self.headers = []
        self._channel = grpc.insecure_channel(target)
        self._server = grpc.server(concurrent.futures.ThreadPoolExecutor(4), [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self._server.stop(None).wait()
        self._channel.close()

    def service(self, details):
        def handle(requests, context):
            headers = dict(details.invocation_metadata)
            self.headers.append(headers)
            if refusal := self.rule(details.method.split("/")[-1], headers):
                code, reason, metadata = refusal
                status = status_pb2.Status(code=code.value[0])
                status.details.add().Pack(
                    error_details_pb2.ErrorInfo(reason=reason, metadata=metadata)
                )
                if reason:
                    context.set_trailing_metadata(
                        [("grpc-status-details-bin", status.SerializeToString())]
                    )
                context.abort(code, "refused")
            try:
                yield from self._channel.stream_stream(details.method)(requests)
            except grpc.RpcError as failure:
                context.set_trailing_metadata(failure.trailing_metadata())
                context.abort(failure.code(), failure.details())

        return grpc.stream_stream_rpc_method_handler(handle)


@pytest.fixture
def stand_in(server):
    with contextlib.ExitStack() as stack:
        yield lambda rule=lambda *_: None: stack.enter_context(
            contextlib.closing(StandIn(server.address, rule))
        )


@pytest.fixture
def owner(s):
    """The name of the real server."""
    return s.info().server


def wrong_server(server, address=""):
    return Code.FAILED_PRECONDITION, "WRONG_SERVER", {"server": server, "address": address}


def exercise(s):
    s["x"] = np.arange(300_000)
    assert np.asarray(s["x"] + 1)[-1] == 300_000


def test_a_front_gets_the_owners_name_with_every_call(stand_in, owner):
    front = stand_in(
        lambda _, headers: headers.get("tensord-server") != owner and wrong_server(owner)
    )
    with td.connect(front.address, uuid.uuid4().hex, token="secret") as s:
        exercise(s)
    first, *rest = [headers.get("tensord-server") for headers in front.headers]
    assert (first, set(rest)) == (None, {owner})
    assert {headers["authorization"] for headers in front.headers} == {"Bearer secret"}


@pytest.mark.parametrize("options", [{}, {"token": "secret", "peers": ["127.0.0.1:*"]}])
def test_without_a_front_the_owner_is_dialled(stand_in, owner, options):
    pod = stand_in()
    entry = stand_in(lambda *_: wrong_server(owner, pod.address))
    with td.connect(entry.address, uuid.uuid4().hex, **options) as s:
        exercise(s)
    assert [headers.get("tensord-server") for headers in entry.headers] == [None, owner]
    assert {"authorization" in headers for headers in pod.headers} == {"token" in options}


def test_a_redirect_does_not_take_a_token_off_the_machine_in_plain_text(stand_in, owner):
    pod = stand_in()
    address = pod.address.replace("127.0.0.1", "0.0.0.0")
    entry = stand_in(lambda *_: wrong_server(owner, address))
    with pytest.raises(ValueError, match=f"{address} in plain text"):
        td.connect(entry.address, "a", token="secret", peers=[address])
    assert pod.headers == []


def test_a_download_that_writers_outran_is_tried_again(stand_in):
    refusals = [(Code.ABORTED, "SNAPSHOT_TOO_OLD", {})] * 5
    front = stand_in(lambda method, _: method == "Download" and refusals and refusals.pop())
    with td.connect(front.address) as s:
        with pytest.raises(td.ConflictError):
            exercise(s)
        exercise(s)
    assert refusals == []


def test_the_token_goes_only_where_the_user_has_said(stand_in, owner, monkeypatch):
    pod = stand_in()
    entry = stand_in(lambda *_: wrong_server(owner, pod.address))
    monkeypatch.setenv("TENSORD_TOKEN", "secret\n")
    with pytest.raises(ConnectionError, match="TENSORD_PEERS") as raised:
        td.connect(entry.address, "a")
    assert (raised.value.reason, pod.headers) == ("WRONG_SERVER", [])
    monkeypatch.setenv("TENSORD_PEERS", f"other:1, {pod.address}")
    td.connect(entry.address).close()
    assert pod.headers[0]["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("configured", "peers", "named", "covered"),
    [
        ("td.test:1", "", "TD.test:1", True),
        ("td.test:1", "", "pod-0.td.test:1", True),
        ("dns:///td.test:1", "", "pod-0.td.test:1", True),
        ("td.test:1", "", "pod-0.td.test:2", False),
        ("td.test:1", "", "not-td.test:1", False),
        ("td.test:1", "", "td.test.other.test:1", False),
        ("td.test:1", "", "other.test/.td.test:1", False),
        ("td.test:1", "", "other.test:2,a.td.test:1", False),
        ("127.0.0.1:1", "", "1.127.0.0.1:1", False),
        ("unix:socket", "*.pods.test:1", "a.b.pods.test:1", True),
        ("td.test:1", "*.pods.test:1", "pods.test:1", False),
        ("td.test:1", "[::1]:*", "[::1]:9", True),
    ],
)
def test_which_addresses_the_settings_cover(configured, peers, named, covered):
    settings = Settings.resolve(configured, "secret", False, Tls(None, None, None), peers)
    assert (settings.covers(named), "secret" in repr(settings)) == (covered, False)


def test_a_redirect_names_a_host_and_a_port(stand_in, tmp_path):
    entry = stand_in(lambda *_: wrong_server("pod", f"unix:{tmp_path}/socket"))
    with pytest.raises(ConnectionError, match="no HOST:PORT"):
        td.connect(entry.address, "a")


def test_redirects_end_after_four_hops(stand_in):
    entry = stand_in(lambda *_: wrong_server(uuid.uuid4().hex))
    with pytest.raises(ConnectionError) as raised:
        td.connect(entry.address, "a")
    assert (raised.value.reason, len(entry.headers)) == ("WRONG_SERVER", 5)


def test_a_misrouted_call_keeps_its_handle_and_its_arrays(stand_in, owner):
    entry, pod = stand_in(), stand_in()
    with td.connect(entry.address):
        td.evaluate(x := td.arange(300_000))
        entry.rule = lambda *_: wrong_server(owner, pod.address)
        assert np.asarray(x)[-1] == 299_999


@pytest.mark.parametrize("old_server", [wrong_server("successor"), (Code.UNAVAILABLE, "", {})])
def test_a_session_is_found_where_it_has_moved(stand_in, owner, old_server):
    def moved(method, headers):
        if headers.get("tensord-server") == owner and method != "CloseSession" and not reopened:
            return old_server
        if method == "OpenSession" and headers.get("tensord-server") != "successor":
            return wrong_server("successor")
        reopened.append(method)
        return None

    front, reopened = stand_in(), []
    with td.connect(front.address, uuid.uuid4().hex) as s:
        s["n"] = 1
        front.rule = moved
        s["n"] += 1
        assert (int(s["n"]), reopened[0]) == (2, "OpenSession")


def test_a_call_that_a_stopping_server_cancels_is_sent_again(stand_in):
    refusals = []
    front = stand_in(lambda *_: refusals and refusals.pop())
    with td.connect(front.address, timeout=60) as s:
        s["n"] = 1
        refusals.append((Code.CANCELLED, "", {}))
        s["n"] += 1
        assert (int(s["n"]), refusals) == (2, [])


@pytest.mark.parametrize("reason", ["SESSION_MOVING", "DRAINING", "OWNER_UNAVAILABLE"])
def test_a_passing_refusal_is_waited_out(stand_in, reason):
    refusals = [(Code.UNAVAILABLE, reason, {})] * 3
    front = stand_in(lambda *_: refusals and refusals.pop())
    with td.connect(front.address, uuid.uuid4().hex, timeout=60) as s:
        td.evaluate(x := td.arange(300_000))
        refusals += [(Code.UNAVAILABLE, reason, {})] * 3
        s["x"] = x
        assert (int(s["x"][-1]), refusals) == (299_999, [])


def test_an_outage_fails_the_call_in_the_end_but_not_the_session(stand_in):
    down = []
    front = stand_in(lambda *_: down and (Code.UNAVAILABLE, "", {}))
    with td.connect(front.address, uuid.uuid4().hex, timeout=0.3) as s:
        s["n"] = 1
        down.append(True)
        with pytest.raises(ConnectionError, match="cannot reach"):
            s["n"] = 2
        down.clear()
        assert int(s["n"]) == 1


def test_a_wait_keeps_its_own_timeout_during_an_outage(stand_in):
    down = []
    front = stand_in(lambda *_: down and (Code.UNAVAILABLE, "", {}))
    with td.connect(front.address, uuid.uuid4().hex, timeout=200) as s:  # Beyond pytest's limit.
        down.append(True)
        with pytest.raises(TimeoutError, match=r"'x' was not there after 1\.5 s: .*out of reach"):
            s.wait("x", timeout=1.5)
        down.clear()
        assert "x" not in s


@pytest.mark.parametrize(
    ("code", "reason", "kind"),
    [
        (Code.UNAUTHENTICATED, "UNAUTHENTICATED", PermissionError),
        (Code.PERMISSION_DENIED, "PERMISSION_DENIED", PermissionError),
        (Code.RESOURCE_EXHAUSTED, "DISK_FULL", td.StorageError),
        (Code.UNAVAILABLE, "STORAGE_FAILED", td.StorageError),
        (Code.DATA_LOSS, "DATA_LOSS", OSError),
        (Code.FAILED_PRECONDITION, "FORMAT_TOO_NEW", OSError),
        (Code.FAILED_PRECONDITION, "NOT_DURABLE", ValueError),
    ],
)
def test_a_lasting_refusal_is_raised_at_once(stand_in, code, reason, kind):
    front = stand_in()
    with td.connect(front.address) as s:
        front.rule, before = lambda *_: (code, reason, {}), len(front.headers)
        with pytest.raises(kind) as raised:
            s["x"] = 1
        assert (raised.value.code, raised.value.reason) == (code, reason)
        assert len(front.headers) == before + 1
