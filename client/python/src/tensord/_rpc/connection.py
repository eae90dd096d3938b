"""The calls that a client makes on an open session. Any thread may make them."""

from __future__ import annotations

import collections
import contextlib
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensord._base import errors, host, strings
from tensord._base.dtypes import FROM_WIRE, TO_WIRE, Dtype, as_dtype, string
from tensord._base.errors import Code, ConflictError, Error
from tensord._rpc import bulk
from tensord._rpc.bulk import Bytes
from tensord._rpc.handle import Handle, Link
from tensord._rpc.retries import RequestId
from tensord._rpc.route import Route
from tensord._rpc.settings import Settings
from tensord.v1 import service_pb2, tensor_pb2

# Sends the serialised parts of a request that computes.
_Transmit: TypeAlias = Callable[[Route, Sequence[Bytes]], service_pb2.ExecuteResponse]

_RELEASES_PER_REQUEST = 10_000
_DOWNLOAD_ATTEMPTS = 3


class HandleReplacedError(Exception):
    """The session was reopened, so a request that named "$" tensors has to be built anew.

    It has had no effect.
    """


class Connection(Handle):
    """A handle with its calls.

    An `epoch` argument is that of the "$" names in a request.

    Attributes:
        released: The "$" names to drop with the next request, with their sizes in bytes.
            Finalisers append to it, so it is used without a lock.
    """

    def __init__(self, settings: Settings, request: service_pb2.OpenSessionRequest) -> None:
        self.released: collections.deque[tuple[str, int]] = collections.deque()
        self._spent_ids: set[str] = set()  # The server need not keep these.
        super().__init__(settings, request)

    @property
    def epoch(self) -> int:
        """That of the "$" names that exist now."""
        return self.link.epoch

    def session_info(self) -> service_pb2.SessionInfo:
        """Describes the session."""
        self.send_releases()
        reply: service_pb2.GetSessionResponse = self.unary(
            "GetSession", service_pb2.GetSessionRequest()
        )
        return reply.session

    def tensor_info(
        self, name: str, *, newer_than: int | None = None, timeout: float | None = None
    ) -> tensor_pb2.TensorInfo:
        """Describes a tensor, after waiting for a version above `newer_than` if that is given."""
        waits = newer_than is not None
        deadline = math.inf if timeout is None else time.monotonic() + timeout

        def send(link: Link) -> Any:
            request = service_pb2.GetTensorInfoRequest(
                handle=link.handle, name=name, wait=waits, newer_than=newer_than
            )
            left = deadline - time.monotonic()
            return link.route.call("GetTensorInfo", request.SerializeToString(), left)

        reply: service_pb2.GetTensorInfoResponse = self.call(send, waits=waits, deadline=deadline)
        return reply.tensor

    def tensors(self, prefix: str = "") -> Iterator[tensor_pb2.TensorInfo]:
        """Describes the shared tensors, in the order of their names."""
        pages = self._pages("ListTensors", service_pb2.ListTensorsRequest(prefix=prefix))
        return (tensor for page in pages for tensor in page.tensors)

    def program_names(self, prefix: str = "") -> Iterator[str]:
        """Yields the names of the stored programs, in order."""
        pages = self._pages("ListPrograms", service_pb2.ListProgramsRequest(prefix=prefix))
        return (program.name for page in pages for program in page.programs)

    def execute(
        self,
        request: service_pb2.ExecuteRequest,
        inputs: Mapping[str, host.Host] = {},
        epoch: int | None = None,
        request_id: RequestId | None = None,
    ) -> service_pb2.ExecuteResponse:
        """Runs a program, with these inputs added to it. One that writes needs an id."""
        send = self._send if request.check_only else self._compute
        return send(_execute, request, bulk.literals(inputs), epoch, request_id)

    def execute_any_size(
        self,
        request: service_pb2.ExecuteRequest,
        inputs: Mapping[str, host.Host],
        epoch: int,
        request_id: RequestId | None = None,
    ) -> tuple[service_pb2.ExecuteResponse, list[host.Host]]:
        """Runs a program whose results may have any size, and returns them beside the reply."""
        streamed: list[host.Host] = []

        def transmit(route: Route, parts: Sequence[Bytes]) -> service_pb2.ExecuteResponse:
            try:
                return _execute(route, parts)  # A stream would cost a small call a third more.
            except Error as error:
                if not is_too_large_for_a_reply(error):
                    raise
            reply, streamed[:] = _execute_streamed(route, parts)
            return reply

        reply = self._compute(transmit, request, bulk.literals(inputs), epoch, request_id)
        return reply, [
            streamed.pop(0) if result.streamed_bytes else host.from_tensor(result.tensor)
            for result in reply.results
        ]

    def call_program(
        self,
        request: service_pb2.CallProgramRequest,
        arrays: Mapping[str, host.Host],
        epoch: int,
        request_id: RequestId,
    ) -> service_pb2.ExecuteResponse:
        """Runs a stored program, with these arguments added to the request's."""
        literals = bulk.literals(arrays, of_call=True)
        return self._compute(_call_program, request, literals, epoch, request_id)

    def change_programs(
        self, request: service_pb2.ExecuteRequest, epoch: int | None = None
    ) -> None:
        """Sends a request that only defines or deletes programs."""
        self.execute(request, epoch=epoch, request_id=RequestId())

    def send_releases(self, at_least: int = 0) -> None:
        """Releases dropped names now, if they hold this many bytes."""
        while self.released and sum(size for _, size in self.released.copy()) >= at_least:
            self.execute(service_pb2.ExecuteRequest())

    def upload(self, name: str, array: host.Host) -> tensor_pb2.TensorInfo:
        """Stores an array of any size and layout."""
        dtype = as_dtype(array.dtype)
        return self.upload_from(name, dtype, array.shape, lambda: host.chunks(array))

    def upload_from(
        self, name: str, dtype: Dtype, shape: Sequence[int], read: Callable[[], Iterable[Bytes]]
    ) -> tensor_pb2.TensorInfo:
        """Stores the bytes that `read` yields. It is called again if the link breaks."""
        self.send_releases()
        request_id = RequestId()
        header = service_pb2.UploadHeader(name=name, dtype=TO_WIRE[dtype], shape=shape)
        is_shared = not name.startswith("$")  # Only this handle writes the others, and just once.
        if is_shared:
            self._identify(header, request_id)

        def messages(handle: str) -> Iterator[bytes]:
            header.handle = handle
            yield service_pb2.UploadRequest(header=header).SerializeToString()
            yield from map(bulk.upload_message, read())

        def send(link: Link) -> tensor_pb2.TensorInfo:
            return link.route.upload(messages(link.handle)).tensor

        stored = self.call(send, request_id if is_shared else None)
        if is_shared:
            self._note_commit(header, request_id)
        return stored

    def download(self, name: str) -> host.Host:
        """Returns a stored tensor of any size as a new array."""

        def send(link: Link) -> host.Host:
            with contextlib.closing(_download(link, name)) as parts:
                array = _assembled(next(parts), parts)
                list(parts)  # Closing the stream before its end would cancel it.
            return array

        for _ in range(_DOWNLOAD_ATTEMPTS - 1):
            # The server had no room to keep what writers overwrote. The next try has a new version.
            with contextlib.suppress(ConflictError):
                return self.call(send)
        return self.call(send)

    def download_to(self, name: str, write: Callable[[Bytes], object]) -> None:
        """Passes on each byte of a tensor once. The tensor must not change meanwhile."""
        written = 0

        def send(link: Link) -> None:
            nonlocal written
            with contextlib.closing(_download(link, name)) as parts:
                next(parts)
                position = 0
                for data in parts:
                    if position + len(data) > written:
                        write(data[written - position :])
                        written = position + len(data)
                    position += len(data)

        self.call(send)

    def _renew(self) -> None:
        self.session_info()

    def _pages(self, method: str, request: Any) -> Iterator[Any]:
        while True:
            page = self.unary(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _compute(
        self,
        transmit: _Transmit,
        request: Any,
        rest: Sequence[Bytes],
        epoch: int | None,
        request_id: RequestId | None,
    ) -> service_pb2.ExecuteResponse:
        """Sends a request that also releases what has been dropped since the last one."""
        if released := self._take_released():
            request.release.extend([name for name, _ in released])
        try:
            try:
                return self._send(transmit, request, rest, epoch, request_id)
            except Error as error:
                if error.reason != "MEMORY_LIMIT" or not released:
                    raise
            # The release, which comes last, may have made room.
            return self._send(transmit, request, rest, epoch, request_id)
        except BaseException:
            self.released.extend(released)  # The request may never have arrived.
            raise

    def _send(
        self,
        transmit: _Transmit,
        request: Any,
        rest: Sequence[Bytes],
        epoch: int | None,
        request_id: RequestId | None,
    ) -> service_pb2.ExecuteResponse:
        """Sends a request with the handle and the id filled in, and the rest of it after that."""

        def send(link: Link) -> service_pb2.ExecuteResponse:
            if epoch is None or epoch == link.epoch:
                request.handle = link.handle
                return transmit(link.route, [request.SerializeToString(), *rest])
            if request_id is not None:  # An earlier attempt may have committed, and has a reply.
                empty = service_pb2.ExecuteRequest(handle=link.handle, request_id=request_id.text)
                if (reply := _execute(link.route, [empty.SerializeToString()])).already_applied:
                    return reply
            raise HandleReplacedError

        if request_id is None:
            return self.call(send)
        self._identify(request, request_id)
        reply = self.call(send, request_id)
        if reply.version:
            self._note_commit(request, request_id)
        return reply

    def _identify(self, request: Any, request_id: RequestId) -> None:
        request.request_id = request_id.text
        if self._spent_ids:
            request.forget_request_ids[:] = list(self._spent_ids)

    def _note_commit(self, request: Any, request_id: RequestId) -> None:
        self._spent_ids.difference_update(request.forget_request_ids[:])
        if request_id.attempts == 1:  # Else its first copy may still be on its way.
            self._spent_ids.add(request_id.text)

    def _take_released(self) -> list[tuple[str, int]]:
        taken: list[tuple[str, int]] = []
        try:
            while self.released and len(taken) < _RELEASES_PER_REQUEST:
                taken.append(self.released.popleft())
        except IndexError:
            pass  # Another thread took the last one.
        return taken


def is_too_large_for_a_reply(error: Error) -> bool:
    """Returns whether a request was refused, without effect, for the size of its results."""
    return error.metadata.get("limit") == "max_reply_bytes"


def _execute(route: Route, parts: Sequence[Bytes]) -> service_pb2.ExecuteResponse:
    reply: service_pb2.ExecuteResponse = route.call("Execute", b"".join(parts))
    return reply


def _call_program(route: Route, parts: Sequence[Bytes]) -> service_pb2.ExecuteResponse:
    reply: service_pb2.CallProgramResponse = route.call("CallProgram", b"".join(parts))
    return reply.response


def _execute_streamed(
    route: Route, parts: Sequence[Bytes]
) -> tuple[service_pb2.ExecuteResponse, list[host.Host]]:
    """Returns the reply, and those of the results that follow it."""
    kind = service_pb2.ExecuteStreamResponse
    with contextlib.closing(route.download("ExecuteStream", bulk.stream_message(parts))) as stream:
        first = kind.FromString(next(stream))
        data = (bulk.data_of(message, kind) for message in stream)
        arrays = [_assembled(r.tensor, data) for r in first.response.results if r.streamed_bytes]
        list(stream)  # Closing it before its end would cancel it.
    if first.HasField("error"):
        error = first.error
        raise errors.from_reason(
            errors.CODES[error.code], error.message, error.reason, error.metadata
        )
    return first.response, arrays


def _assembled(
    kind: tensor_pb2.TensorInfo | tensor_pb2.Tensor, parts: Iterator[Bytes]
) -> host.Host:
    """Returns a new array of this type, for which it takes as many parts as fill it."""
    dtype = FROM_WIRE[kind.dtype]
    if dtype is string:
        return _assembled_strings(tuple(kind.shape), parts)
    array = np.empty(tuple(kind.shape), host.little_endian(dtype))
    rest = array.reshape(-1).view(np.uint8)
    while rest.size:
        if (data := next(parts, None)) is None:
            raise _cut_short(f"{rest.size} bytes")
        # NumPy lets gRPC's threads run while it copies; a memoryview would not.
        rest[: len(data)] = np.frombuffer(data, np.uint8)
        rest = rest[len(data) :]
    return array.astype(dtype, copy=False)


def _assembled_strings(shape: tuple[int, ...], parts: Iterator[Bytes]) -> host.Host:
    array, decoder = np.empty(shape, string), strings.Decoder()
    rest = array.reshape(-1)
    while rest.size:
        if (data := next(parts, None)) is None:
            raise _cut_short(f"{rest.size} strings")
        found = decoder.feed(data)
        rest[: found.size] = found
        rest = rest[found.size :]
    return array


def _cut_short(missing: str) -> Error:
    return Error(f"the download ended {missing} short", "SIZE_MISMATCH", Code.DATA_LOSS)


def _download(link: Link, name: str) -> Generator[Any]:
    """Yields a tensor's `TensorInfo`, then its bytes in pieces."""
    request = service_pb2.DownloadRequest(handle=link.handle, name=name)
    with contextlib.closing(link.route.download("Download", request.SerializeToString())) as stream:
        first = service_pb2.DownloadResponse.FromString(next(stream))
        yield first.header
        data: Bytes = first.data
        missing = first.total_bytes - len(data)
        yield data
        for message in stream:
            data = bulk.data_of(message, type(first))
            missing -= len(data)
            yield data
    if missing:
        raise _cut_short(f"{missing} bytes")
