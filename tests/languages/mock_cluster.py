"""A cluster as a client sees it, played on loopback in front of one real server."""

import dataclasses
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.rpc import error_details_pb2, status_pb2

from tensord.v1 import service_pb2 as pb

Code = grpc.StatusCode


@dataclasses.dataclass
class Call:
    """A call that arrived at `listener`, with the headers that matter."""

    listener: str
    method: str
    server: str | None
    authorization: str | None


class MockCluster:
    """The servers "a" and "b", and a "front" that passes calls to one of them.

    Attributes:
        addresses: Where each of the three listens.
        owners: The owner of every named session, asked anew each time that a call names one.
        default: The server that the front picks if no header does.
        front_reads_header: Whether "tensord-server" picks.
        moving: How many more calls are refused with SESSION_MOVING.
        stopping: Whether calls are cancelled, as gRPC does while it shuts a server down.
        may_open: OpenSession waits while this is not set.
        calls: Every call so far.
    """

    def __init__(self, backend: str) -> None:
        self.owners = itertools.repeat("a")
        self.default = "a"
        self.front_reads_header = False
        self.moving = 0
        self.stopping = False
        self.may_open = threading.Event()
        self.may_open.set()
        self.calls: list[Call] = []
        self.addresses: dict[str, str] = {}
        self._backend = grpc.insecure_channel(backend)
        self._issuers: dict[bytes, str] = {}
        self._lost: dict[bytes, str] = {}
        self._listeners = {name: self._listen(name) for name in ("front", "a", "b")}

    def move_to(self, owner: str, reason: str = "HANDLE_EXPIRED") -> None:
        """Gives the named sessions an owner, and ends every handle for that reason."""
        self.owners = itertools.repeat(owner)
        self._lost |= dict.fromkeys(self._issuers, reason)

    def stop(self, name: str) -> None:
        self._listeners[name].stop(None).wait()

    def close(self) -> None:
        self.may_open.set()
        for name in self._listeners:
            self.stop(name)
        self._backend.close()

    def _listen(self, name: str) -> grpc.Server:
        def handler(path):
            return grpc.stream_stream_rpc_method_handler(
                lambda requests, context: self._serve(name, path, requests, context)
            )

        methods = pb.DESCRIPTOR.services_by_name["TensorService"]
        handlers = {m.name: handler(f"/{methods.full_name}/{m.name}") for m in methods.methods}
        server = grpc.server(ThreadPoolExecutor(16), options=[("grpc.so_reuseport", 0)])
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(methods.full_name, handlers)]
        )
        self.addresses[name] = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        return server

    def _serve(self, listener, path, requests, context):
        headers = dict(context.invocation_metadata())
        method = path.rpartition("/")[2]
        call = Call(listener, method, headers.get("tensord-server"), headers.get("authorization"))
        self.calls.append(call)
        server = listener
        if listener == "front":
            server = (self.front_reads_header and call.server) or self.default

        if self.stopping:
            context.abort(Code.CANCELLED, "")
        if method == "OpenSession":
            self.may_open.wait()
        first = next(requests)
        self._admit(server, method, first, context)
        try:
            for reply in self._backend.stream_stream(path)(itertools.chain([first], requests)):
                yield self._opened_at(server, reply) if method == "OpenSession" else reply
        except grpc.RpcError as failure:
            context.set_trailing_metadata(failure.trailing_metadata())
            context.abort(failure.code(), failure.details())

    def _admit(self, server, method, request, context):
        handle = next((handle for handle in list(self._issuers) if handle in request), None)
        owner = self._issuers.get(handle, server)
        named = method == "OpenSession" and pb.OpenSessionRequest.FromString(request).name
        if named or method == "DeleteSession":
            owner = next(self.owners)
        if owner != server:
            where = {"server": owner, "address": self.addresses.get(owner, self.addresses[server])}
            refuse(context, Code.FAILED_PRECONDITION, "WRONG_SERVER", where)
        if self.moving > 0:
            self.moving -= 1
            refuse(context, Code.UNAVAILABLE, "SESSION_MOVING")
        if handle in self._lost:
            refuse(context, Code.FAILED_PRECONDITION, self._lost[handle])

    def _opened_at(self, server, reply):
        opened = pb.OpenSessionResponse.FromString(reply)
        opened.session.server, opened.session.address = server, self.addresses[server]
        self._issuers[opened.handle.encode()] = server
        return opened.SerializeToString()


def refuse(context, code, reason, metadata=None):
    status = status_pb2.Status(code=code.value[0], message="refused by the mock")
    info = error_details_pb2.ErrorInfo(reason=reason, domain="tensord", metadata=metadata)
    status.details.add().Pack(info)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, status.message)
