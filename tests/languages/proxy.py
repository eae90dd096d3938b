"""A proxy on loopback in front of a real server. It records requests, and fails them on demand."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2

from tensord.v1 import service_pb2 as pb

Code = grpc.StatusCode
SERVICE = pb.DESCRIPTOR.services_by_name["TensorService"]
# What a client sends of its own accord, at moments that a test cannot foresee.
UPKEEP = {"GetServerInfo", "OpenSession", "GetSession", "CloseSession"}
OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
]


@dataclasses.dataclass
class Call:
    """A request that arrived. Of an upload it has the header."""

    method: str
    headers: dict[str, str]
    request: Message


class Proxy:
    """Passes every call on, unless an attribute says otherwise.

    Attributes:
        address: Where it listens.
        calls: Every request so far.
        refusals: The code and reason with which to refuse each next request, apart from upkeep.
            An empty reason sends the bare code, as gRPC itself does.
        instead_of_reply: If set, the next commit's reply is lost, once this has run.
        keeps_replies: If false, a retry gets only its version, as from a server short of memory.
    """

    def __init__(self, backend: str) -> None:
        self.calls: list[Call] = []
        self.refusals: Iterator[tuple[Code, str]] = iter(())
        self.instead_of_reply: Callable[[], object] | None = None
        self.keeps_replies = True
        self._backend = grpc.insecure_channel(backend, OPTIONS)
        handlers = {method.name: self._handler(method) for method in SERVICE.methods}
        self._server = grpc.server(
            ThreadPoolExecutor(16),
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)],
            options=OPTIONS,
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def work(self) -> list[Message]:
        """Returns the requests so far, apart from upkeep."""
        return [call.request for call in self.calls if call.method not in UPKEEP]

    def close(self) -> None:
        self._server.stop(None).wait()
        self._backend.close()

    def _handler(self, method):
        def serve(messages, context):
            # An upload takes the rest of the messages; an ExecuteStream comes round again.
            for first in messages:
                rest = messages if method.name == "Upload" else ()
                yield from self._relay(method, first, rest, context)

        return grpc.stream_stream_rpc_method_handler(
            serve, getattr(pb, method.input_type.name).FromString, serialize
        )

    def _relay(self, method, first, rest, context):
        request = first
        if method.client_streaming:
            request = first.ListFields()[0][1]
        self.calls.append(Call(method.name, dict(context.invocation_metadata()), request))

        if method.name not in UPKEEP and (refusal := next(self.refusals, None)):
            code, reason = refusal
            if method.name != "ExecuteStream" or code in (Code.UNAVAILABLE, Code.CANCELLED):
                refuse(context, code, reason)
            yield pb.ExecuteStreamResponse(error={"code": code.value[0], "reason": reason})
            return

        path = f"/{SERVICE.full_name}/{method.name}"
        parse = getattr(pb, method.output_type.name).FromString
        rpc = self._backend.stream_stream(path, serialize, parse)
        try:
            for reply in rpc(itertools.chain([first], rest)):
                if self.instead_of_reply and is_commit(reply):
                    action, self.instead_of_reply = self.instead_of_reply, None
                    action()
                    refuse(context, Code.UNAVAILABLE, "")
                answer = getattr(reply, "response", reply)
                if not self.keeps_replies and getattr(answer, "already_applied", False):
                    answer.ClearField("stored")
                yield reply
        except grpc.RpcError as failure:
            context.set_trailing_metadata(failure.trailing_metadata())
            context.abort(failure.code(), failure.details())


def serialize(message):
    return message.SerializeToString()


def is_commit(reply):
    match reply:
        case pb.UploadResponse():
            return not reply.tensor.name.startswith("$")
        case pb.CallProgramResponse() | pb.ExecuteStreamResponse():
            return is_commit(reply.response)
        case pb.ExecuteResponse():
            return reply.version > 0
    return isinstance(reply, pb.DeleteSessionResponse)


def refuse(context, code, reason):
    status = status_pb2.Status(code=code.value[0], message="refused by the proxy")
    if reason:
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="tensord"))
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, status.message)
