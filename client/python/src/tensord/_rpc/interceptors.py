"""gRPC's client interceptors, around a `Channel`.

`grpc.intercept_channel` needs the public layer of grpcio, which channel.py must avoid.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import grpc

from tensord._base import errors
from tensord._base.errors import Code, Error, InvalidValueError
from tensord._rpc.channel import Channel, Headers
from tensord.v1 import service_pb2


class _Details(NamedTuple):
    """A `grpc.ClientCallDetails`."""

    method: str
    timeout: float | None
    metadata: Headers
    credentials: None = None
    wait_for_ready: None = None
    compression: None = None


class _Outcome(grpc.RpcError, concurrent.futures.Future[Any]):
    """What a continuation returns. As in grpcio, it is the call, its replies and its exception."""

    def __init__(self, replies: Iterator[Any]) -> None:
        concurrent.futures.Future.__init__(self)
        self.error: Error | None = None
        self._replies = replies
        self._last = None

    def __iter__(self) -> _Outcome:
        return self

    def __next__(self) -> Any:
        try:
            self._last = next(self._replies)
        except StopIteration:
            if not self.done():
                self.set_result(self._last)
            raise
        except Error as error:
            self.error = errors.reworded(error, str(error))
            self.set_exception(self)
            raise self from None
        return self._last

    def forget_frames(self) -> None:
        """Lets go of the callers' arrays. As its own exception, only the collector frees this."""
        self.__traceback__ = self.__context__ = None

    def code(self) -> Code:
        return self.error.code if self.error else Code.OK

    def details(self) -> str:
        return str(self.error or "")

    def initial_metadata(self) -> tuple[()]:
        return ()

    trailing_metadata = initial_metadata
    __str__ = details


class InterceptedChannel(Channel):
    """A channel whose calls pass through interceptors, the first one first."""

    def __init__(
        self,
        target: str,
        credentials: grpc.ChannelCredentials | None,
        options: Iterable[tuple[str, object]],
        interceptors: Sequence[object],
    ) -> None:
        super().__init__(target, credentials, options)
        self._interceptors = interceptors

    def unary(self, path: bytes, request: bytes, headers: Headers, timeout: float | None) -> bytes:
        [reply] = self._intercepted(super().unary, path, [request], headers, timeout)
        return reply

    def upload(
        self, path: bytes, requests: Iterable[bytes], headers: Headers, timeout: float | None
    ) -> bytes:
        [reply] = self._intercepted(super().upload, path, requests, headers, timeout)
        return reply

    def download(
        self, path: bytes, request: bytes, headers: Headers, timeout: float | None
    ) -> Generator[bytes]:
        return self._intercepted(super().download, path, [request], headers, timeout)

    def _intercepted(
        self,
        send: Callable[..., Any],
        path: bytes,
        requests: Iterable[bytes],
        headers: Headers,
        timeout: float | None,
    ) -> Generator[bytes]:
        """Makes a call with `send`. The interceptors see messages, as they would on a stub."""
        service = service_pb2.DESCRIPTOR.services_by_name["TensorService"]
        method = service.methods_by_name[path.decode().rpartition("/")[2]]
        request_type = getattr(service_pb2, method.input_type.name)
        reply_type = getattr(service_pb2, method.output_type.name)

        def replies(details: _Details, request: Any) -> Generator[Any]:
            if getattr(details, "credentials", None) is not None:
                raise InvalidValueError(
                    "an interceptor cannot set credentials; have it add a header"
                )
            given = request if method.client_streaming else [request]
            encoded = (message.SerializeToString() for message in given)
            sent = encoded if method.name == "Upload" else next(encoded)
            reply = send(details.method.encode(), sent, details.metadata or (), details.timeout)
            yield from map(reply_type.FromString, reply if method.server_streaming else [reply])

        def last(details: _Details, request: Any) -> _Outcome:
            outcome = _Outcome(calls.enter_context(contextlib.closing(replies(details, request))))
            calls.callback(outcome.forget_frames)
            if not method.server_streaming:
                with contextlib.suppress(_Outcome):
                    list(outcome)
            return outcome

        kinds = "unary", "stream"
        hook = f"intercept_{kinds[method.client_streaming]}_{kinds[method.server_streaming]}"
        call: Callable[[_Details, Any], Any] = last
        for interceptor in reversed(self._interceptors):
            if hasattr(interceptor, hook):
                call = functools.partial(getattr(interceptor, hook), call)
        messages = map(request_type.FromString, requests)
        first = messages if method.client_streaming else next(messages)
        with contextlib.ExitStack() as calls:
            try:
                outcome = call(_Details(path.decode(), timeout, list(headers)), first)
                for message in outcome if method.server_streaming else [outcome.result()]:
                    yield message.SerializeToString()
            except _Outcome as failed:
                if failed.error is None:
                    raise
                raise errors.reworded(failed.error, str(failed.error)) from None
