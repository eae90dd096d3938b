"""The calls that a client makes on an open session. Any thread may make them."""

from __future__ import annotations

import collections
import contextlib
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensord._base import host
from tensord._base.dtypes import FROM_WIRE, TO_WIRE, Dtype, as_dtype
from tensord._base.errors import Code, ConflictError, Error, NotFoundError
from tensord._rpc import bulk
from tensord._rpc.bulk import Bytes
from tensord._rpc.handle import Handle, Link
from tensord._rpc.settings import Settings
from tensord.v1 import program_pb2, service_pb2, tensor_pb2

_RELEASES_PER_REQUEST = 10_000
_DOWNLOAD_ATTEMPTS = 3


def new_request_id() -> str:
    """Returns an id that makes a write take effect once, however often it is sent."""
    return os.urandom(16).hex()


class HandleReplacedError(Exception):
    """The session was reopened, so a request that named "$" tensors has to be built anew."""


class Connection(Handle):
    """A handle with its calls.

    An `epoch` argument is that of the "$" names in a request.

    Attributes:
        released: The "$" names to drop with the next request, with their sizes in bytes.
            Finalisers append to it, so it is used without a lock.
    """

    def __init__(
        self, settings: Settings, request: service_pb2.OpenSessionRequest, timeout: float
    ) -> None:
        self.released: collections.deque[tuple[str, int]] = collections.deque()
        super().__init__(settings, request, timeout)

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

    def tensor_names(self, prefix: str = "") -> Iterator[str]:
        """Yields the names of the shared tensors, in order."""
        pages = self._pages("ListTensors", service_pb2.ListTensorsRequest(prefix=prefix))
        return (tensor.name for page in pages for tensor in page.tensors)

    def program_names(self, prefix: str = "") -> Iterator[str]:
        """Yields the names of the stored programs, in order."""
        pages = self._pages("ListPrograms", service_pb2.ListProgramsRequest(prefix=prefix))
        return (program.name for page in pages for program in page.programs)

    def execute(
        self,
        request: service_pb2.ExecuteRequest,
        inputs: Mapping[str, host.Host] = {},
        *,
        epoch: int | None = None,
    ) -> service_pb2.ExecuteResponse:
        """Runs a program, with these inputs added to it."""
        send = self._send if request.check_only else self._compute
        reply: service_pb2.ExecuteResponse = send("Execute", request, bulk.literals(inputs), epoch)
        return reply

    def call_program(
        self, request: service_pb2.CallProgramRequest, arrays: Mapping[str, host.Host], epoch: int
    ) -> service_pb2.ExecuteResponse:
        """Runs a stored program, with these arguments added to the request's."""
        reply: service_pb2.CallProgramResponse = self._compute(
            "CallProgram", request, bulk.literals(arrays, of_call=True), epoch
        )
        return reply.response

    def define_program(self, name: str, definition: program_pb2.Definition, *, epoch: int) -> None:
        """Stores a program."""
        request = service_pb2.DefineProgramRequest(name=name, definition=definition)
        self._send("DefineProgram", request, (), epoch)

    def delete_program(self, name: str) -> None:
        """Removes a stored program."""
        repeated = False

        def send(link: Link) -> None:
            nonlocal repeated
            request = service_pb2.DeleteProgramRequest(handle=link.handle, name=name)
            # An earlier attempt may have removed it, and lost only its reply.
            with contextlib.suppress(*[NotFoundError] * repeated):
                repeated = True
                link.route.call("DeleteProgram", request.SerializeToString())

        self.call(send)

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
        request_id = None if name.startswith("$") else new_request_id()

        def messages(handle: str) -> Iterator[bytes]:
            header = service_pb2.UploadHeader(
                handle=handle, name=name, dtype=TO_WIRE[dtype], shape=shape, request_id=request_id
            )
            yield service_pb2.UploadRequest(header=header).SerializeToString()
            for chunk in read():
                yield bulk.upload_message(chunk)

        return self.call(lambda link: link.route.upload(messages(link.handle))).tensor

    def download(self, name: str) -> host.Host:
        """Returns a stored tensor of any size as a new array."""

        def send(link: Link) -> host.Host:
            with contextlib.closing(_download(link, name)) as parts:
                header = next(parts)
                dtype = FROM_WIRE[header.dtype]
                array = np.empty(tuple(header.shape), host.little_endian(dtype))
                target, filled = array.reshape(-1).view(np.uint8), 0
                for data in parts:
                    # NumPy lets gRPC's threads run while it copies; a memoryview would not.
                    target[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
                    filled += len(data)
            return array.astype(dtype, copy=False)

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

    def _compute(self, method: str, request: Any, rest: Sequence[Bytes], epoch: int | None) -> Any:
        """Sends a request that also releases what has been dropped since the last one."""
        released = self._take_released()
        if released:
            request.release.extend([name for name, _ in released])
        try:
            try:
                return self._send(method, request, rest, epoch)
            except Error as error:
                if error.reason != "MEMORY_LIMIT" or not released:
                    raise
            # The release, which comes last, may have made room.
            return self._send(method, request, rest, epoch)
        except BaseException:
            self.released.extend(released)  # The request may never have arrived.
            raise

    def _send(self, method: str, request: Any, rest: Sequence[Bytes], epoch: int | None) -> Any:
        """Sends a request with the handle filled in, and the rest of its fields after it."""

        def send(link: Link) -> Any:
            if epoch is not None and epoch != link.epoch:
                raise HandleReplacedError
            request.handle = link.handle
            return link.route.call(method, b"".join([request.SerializeToString(), *rest]))

        return self.call(send)

    def _take_released(self) -> list[tuple[str, int]]:
        taken: list[tuple[str, int]] = []
        try:
            while self.released and len(taken) < _RELEASES_PER_REQUEST:
                taken.append(self.released.popleft())
        except IndexError:
            pass  # Another thread took the last one.
        return taken


def _download(link: Link, name: str) -> Generator[Any]:
    """Yields a tensor's `TensorInfo`, then its bytes in pieces."""
    request = service_pb2.DownloadRequest(handle=link.handle, name=name)
    with contextlib.closing(link.route.download(request.SerializeToString())) as stream:
        first = service_pb2.DownloadResponse.FromString(next(stream))
        yield first.header
        missing = host.byte_count(FROM_WIRE[first.header.dtype], first.header.shape)
        data: Bytes = first.data
        missing -= len(data)
        yield data
        for message in stream:
            data = bulk.downloaded(message)
            missing -= len(data)
            yield data
    if missing:
        raise Error(f"the download ended {missing} bytes short", "SIZE_MISMATCH", Code.DATA_LOSS)
