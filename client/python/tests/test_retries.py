"""Retries, shortcuts and interceptors, against stand-ins that refuse calls as a cluster would."""

import concurrent.futures
import contextlib
import socket
import uuid

import grpc
import numpy as np
import pytest
from google.rpc import error_details_pb2, status_pb2

import tensord as td
from tensord._rpc import retries
from tensord._rpc.settings import Settings, Tls
from tensord.v1 import service_pb2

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


def exercise(s):
    s["x"] = np.arange(300_000)
    assert np.asarray(s["x"] + 1)[-1] == 300_000


class Recorder(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Adds a header, and notes each call's method, first request and code."""

    def __init__(self, header="recorder"):
        self.header = header
        self.requests, self.codes = [], []

    def intercept_unary_unary(self, continuation, details, request):
        self.requests.append((details.method.split("/")[-1], request))
        call = continuation(self._marked(details), request)
        call.add_done_callback(lambda call: self.codes.append(call.code()))
        return call

    def intercept_stream_unary(self, continuation, details, requests):
        requests = list(requests)
        self.requests.append((details.method.split("/")[-1], requests[0].ListFields()[0][1]))
        return continuation(self._marked(details), iter(requests))

    intercept_unary_stream = intercept_unary_unary
    intercept_stream_stream = intercept_stream_unary

    def writes(self):
        return [request for _, request in self.requests if getattr(request, "request_id", "")]

    def _marked(self, details):
        return details._replace(metadata=[*details.metadata, ("x-last", self.header)])


class Advertiser(grpc.UnaryUnaryClientInterceptor):
    """Has the session's server name an address, as one of a cluster does."""

    def __init__(self, address):
        self._address = address

    def intercept_unary_unary(self, continuation, details, request):
        call = continuation(details, request)
        if isinstance(request, service_pb2.OpenSessionRequest):
            call.result().session.address = self._address
        return call


def connect_by_way_of(entry, address, **options):
    """Returns a session whose server is at `address`, once the client has tried that."""
    s = td.connect(entry.address, uuid.uuid4().hex, interceptors=[Advertiser(address)], **options)
    s._connection._find_shortcut()
    return s


@pytest.mark.parametrize("options", [{}, {"token": "secret", "peers": ["127.0.0.1:*"]}])
def test_calls_go_straight_to_the_sessions_server(stand_in, options):
    entry, pod = stand_in(), stand_in()
    with connect_by_way_of(entry, pod.address, **options) as s:
        exercise(s)
    assert len(entry.headers) == 1
    assert {"authorization" in headers for headers in pod.headers} == {"token" in options}


def test_a_failed_shortcut_is_left_even_with_retries_turned_off(stand_in):
    entry, pod = stand_in(), stand_in()
    with connect_by_way_of(entry, pod.address, timeout=0) as s:
        td.evaluate(x := td.arange(300_000))
        pod.close()
        s["x"] = x
        assert int(s["x"][-1]) == 299_999


def test_no_call_waits_for_a_server_that_is_silent(stand_in):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        advertiser = Advertiser(f"127.0.0.1:{silent.getsockname()[1]}")
        with td.connect(stand_in().address, interceptors=[advertiser]) as s, silent.accept()[0]:
            exercise(s)


def test_the_token_goes_only_where_the_user_has_said(stand_in):
    entry, pod = stand_in(), stand_in()
    remote = pod.address.replace("127.0.0.1", "0.0.0.0")  # It would go there in plain text.
    for address, peers in (pod.address, ""), (remote, remote):
        with connect_by_way_of(entry, address, token="secret", peers=peers) as s:
            exercise(s)
    assert pod.headers == []


def test_interceptors_see_every_kind_of_call_in_order(stand_in):
    front, outer, inner = stand_in(), Recorder("outer"), Recorder("inner")
    with td.connect(front.address, interceptors=[outer, inner]) as s:
        exercise(s)
        assert s.eval("arange(1000000)").shape == (1_000_000,)
        with pytest.raises(td.NotFoundError, match="absent"):
            s["absent"]
    assert {"Execute", "ExecuteStream", "Upload", "Download"} <= {
        method for method, _ in outer.requests
    }
    assert set(outer.codes) >= {Code.OK, Code.NOT_FOUND}
    assert {headers["x-last"] for headers in front.headers} == {"inner"}


def test_channel_options_reach_grpc(stand_in):
    front = stand_in()
    td.connect(front.address, channel_options=[("grpc.primary_user_agent", "shop")]).close()
    assert front.headers[0]["user-agent"].startswith("shop ")
    for options in {"channel_options": [("a", None)]}, {"interceptors": [print]}:
        with pytest.raises(TypeError, match=next(iter(options))):
            td.connect(front.address, **options)


def test_a_download_that_writers_outran_is_tried_again(stand_in):
    refusals = [(Code.ABORTED, "SNAPSHOT_TOO_OLD", {})] * 5
    front = stand_in(lambda method, _: method == "Download" and refusals and refusals.pop())
    with td.connect(front.address) as s:
        with pytest.raises(td.ConflictError):
            exercise(s)
        exercise(s)
    assert refusals == []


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
def test_which_addresses_may_see_the_token(configured, peers, named, covered):
    settings = Settings.resolve(configured, "secret", False, Tls(None, None, None), peers)
    assert (settings.trusts(named), "secret" in repr(settings)) == (covered, False)


WRITES = {
    "execute": lambda s: s["n"].__iadd__(1),
    "upload": lambda s: s.update(n=np.arange(300_000)),
    "call": lambda s: s.call("count"),
    "eval": lambda s: s.eval("n += 1"),
    "define": lambda s: s.define("other", lambda: None),
    "delete": lambda s: s.__delitem__("n"),
    "delete a program": lambda s: s.programs.__delitem__("count"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_attempt_of_a_write_has_one_id_which_is_forgotten_only_if_sent_once(stand_in, write):
    refusals = []
    front, seen = stand_in(lambda *_: seen.writes() and refusals and refusals.pop()), Recorder()
    with td.connect(front.address, uuid.uuid4().hex, interceptors=[seen]) as s:
        s["n"] = 1
        s.define("count", lambda: s.update(n=s["n"] + 1))
        earlier, version = seen.writes()[-1].request_id, s.info().version
        seen.requests.clear()
        refusals += [(Code.RESOURCE_EXHAUSTED, "OVERLOADED", {}), (Code.CANCELLED, "", {})]
        refusals += [(Code.UNAVAILABLE, "OWNER_UNAVAILABLE", {})]
        write(s)
        assert s.info().version == version + 1
        s["last"] = 0
    *attempts, last = seen.writes()
    assert (len(attempts), len({each.request_id for each in attempts})) == (4, 1)
    assert (attempts[-1].forget_request_ids, last.forget_request_ids) == ([earlier], [])


def test_a_write_is_not_sent_again_once_the_server_may_have_forgotten_its_id(stand_in, monkeypatch):
    refusals = []
    front = stand_in(lambda *_: refusals and refusals.pop())
    monkeypatch.setattr(retries, "_ID_LIFE", 0)
    with td.connect(front.address) as s:
        refusals.append((Code.UNAVAILABLE, "DRAINING", {}))
        with pytest.raises(ConnectionError) as raised:
            s["n"] = 1
        refusals.append((Code.UNAVAILABLE, "DRAINING", {}))
        assert (raised.value.reason, "n" in s) == ("DRAINING", False)


def test_connect_waits_for_a_server_that_is_starting(stand_in):
    refusals = [(Code.UNAVAILABLE, "", {})] * 3
    with td.connect(stand_in(lambda *_: refusals and refusals.pop()).address) as s:
        assert (len(s), refusals) == (0, [])


def test_the_environment_sets_the_retry_window(stand_in, monkeypatch):
    front = stand_in(lambda *_: (Code.UNAVAILABLE, "DRAINING", {}))
    monkeypatch.setenv("TENSORD_RETRY_SECONDS", "0")
    with pytest.raises(ConnectionError):
        td.connect(front.address)
    assert len(front.headers) == 1
    monkeypatch.setenv("TENSORD_RETRY_SECONDS", "soon")
    with pytest.raises(ValueError, match="TENSORD_RETRY_SECONDS"):
        td.connect(front.address)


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
        with pytest.raises(TimeoutError, match=r"'x' was not there after 0\.3 s: cannot reach"):
            s.wait("x", timeout=0.3)
        down.clear()
        assert "x" not in s


@pytest.mark.parametrize(
    ("code", "reason", "kind"),
    [
        (Code.UNAUTHENTICATED, "UNAUTHENTICATED", PermissionError),
        (Code.PERMISSION_DENIED, "PERMISSION_DENIED", PermissionError),
        (Code.RESOURCE_EXHAUSTED, "DISK_FULL", td.StorageError),
        (Code.CANCELLED, "CANCELLED", td.Error),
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
