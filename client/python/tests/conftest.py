"""Fixtures: one real server for the whole run, and ways to watch and cut what is sent to it."""

import contextlib
import os
import socket
import threading
import types
import uuid

import hypothesis
import pytest

import tensord as td
from tensord.v1 import service_pb2

# SciPy reads this once, when it is first imported. Here it holds for every selection of tests.
os.environ["SCIPY_ARRAY_API"] = "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("seeded"), max_examples=500
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    with td.start_server("--memory_limit=2GiB") as server:
        yield server


@pytest.fixture
def s(server):
    """A private session, which is also the default one."""
    with td.connect(server.address) as session:
        yield session


@pytest.fixture
def pair(server):
    """Two clients of one named session. The first is the default."""
    name = uuid.uuid4().hex
    with td.connect(server.address, name) as other, td.connect(server.address, name) as mine:
        yield mine, other


@pytest.fixture
def watch(monkeypatch):
    """Returns a function that gives a growing list of the programs which a session runs."""

    def start(session, *, checks=False):
        requests, route = [], session._connection.link.route
        call = route.call

        def recording(method, encoded, *timeout):
            if method in ("Execute", "CallProgram") or (checks and method != "GetSession"):
                request = getattr(service_pb2, f"{method}Request").FromString(encoded)
                if checks or not request.check_only:
                    requests.append(request)
            return call(method, encoded, *timeout)

        monkeypatch.setattr(route, "call", recording)
        return requests

    return start


@pytest.fixture
def traffic(monkeypatch):
    """Returns a function that starts to count the bytes of elements that a session moves."""

    def start(session):
        moved, route = types.SimpleNamespace(down=0, up=0), session._connection.link.route
        call, download, upload = route.call, route.download, route.upload

        def counted_call(method, encoded, *timeout):
            reply = call(method, encoded, *timeout)
            if method == "Execute":
                inputs = service_pb2.ExecuteRequest.FromString(encoded).program.inputs
                moved.up += sum(len(tensor.data) for tensor in inputs.values())
                moved.down += sum(len(result.tensor.data) for result in reply.results)
            return reply

        def counted_download(*request):
            for message in download(*request):
                moved.down += len(message)
                yield message

        def counted_upload(messages):
            messages = list(messages)
            moved.up += sum(map(len, messages))
            return upload(messages)

        monkeypatch.setattr(route, "call", counted_call)
        monkeypatch.setattr(route, "download", counted_download)
        monkeypatch.setattr(route, "upload", counted_upload)
        return moved

    return start


class Relay:
    """A TCP relay on loopback that counts the server's bytes, and can break its connections."""

    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self.target = (host, int(port))
        self.received = 0
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        self._sockets.append(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self.target)
                self._sockets += [client, server]
                for ends in ((client, server, False), (server, client, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, counted):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                self.received += len(data) * counted
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(server):
    with contextlib.closing(Relay(server.address)) as relay:
        yield relay
