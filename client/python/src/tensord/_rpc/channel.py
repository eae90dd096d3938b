"""A gRPC channel whose calls run on the caller's thread, and take and give encoded messages.

It is built on grpcio's binding of the C core, because the public layer frees a call the moment
that its status is read, and that can corrupt the heap. If a proxy answers with an error page, such
as a 503, the core cancels the call without holding a reference to it ("finish_cancel" in
promise_based_filter.cc), and may report the status before that cancellation has ended. The usual
symptom is an abort: "call_combiner.cc: Check failed: prev_size >= 1u".

The binding frees a call when the last of its batches of operations is collected. So a call that
has failed without a word from the server keeps one batch, which a thread collects later.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import queue
import threading
import time
import traceback
import weakref
from collections.abc import Generator, Iterable, Sequence
from types import TracebackType
from typing import Any, TypeAlias

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from tensord._base import errors
from tensord._base.errors import Code

Headers: TypeAlias = Sequence[tuple[str, str]]

# The core needs microseconds of one thread's time, but a busy machine may keep that thread waiting.
_GRACE_SECONDS = 1.0
_POLL_SECONDS = 1e-5

_ending: queue.SimpleQueue[tuple[float, _Call]] = queue.SimpleQueue()


class Channel:
    """The connection to one target, which any thread may use. Dropping it closes it.

    A call that fails raises `Error`; one that starts after `close` raises `ValueError`.
    """

    def __init__(
        self,
        target: str,
        credentials: grpc.ChannelCredentials | None,
        options: Iterable[tuple[str, object]],
    ) -> None:
        _start_grpc()
        secrets = credentials and credentials._credentials  # type: ignore[attr-defined]
        self._core = cygrpc.Channel(target.encode(), options, secrets)
        self._finalizer = weakref.finalize(self, _close, self._core, os.getpid())
        self._finalizer.atexit = False  # The handles have calls to make then.

    def unary(self, path: bytes, request: bytes, headers: Headers, timeout: float | None) -> bytes:
        """Sends one message and returns the reply."""
        with _Call() as call:
            reply = cygrpc.ReceiveMessageOperation(0)
            call.open(self._core, path, headers, timeout, *_last(request), reply)
            return call.result(reply)

    def upload(
        self, path: bytes, requests: Iterable[bytes], headers: Headers, timeout: float | None
    ) -> bytes:
        """Sends messages until they or the call end, and returns the reply."""
        with _Call() as call:
            call.open(self._core, path, headers, timeout)
            reply = cygrpc.ReceiveMessageOperation(0)
            call.start(_Batch.RECEIVE, cygrpc.ReceiveInitialMetadataOperation(0), reply)
            for request in requests:
                if not call.send(cygrpc.SendMessageOperation(request, 0)):
                    break
            call.send(cygrpc.SendCloseFromClientOperation(0))
            return call.result(reply)

    def download(
        self, path: bytes, request: bytes, headers: Headers, timeout: float | None
    ) -> Generator[bytes]:
        """Sends one message and yields the replies. Closing the generator cancels the call."""
        with _Call() as call:
            reply = cygrpc.ReceiveMessageOperation(0)
            call.open(self._core, path, headers, timeout, *_last(request), reply)
            while (message := call.received(reply)) is not None:
                yield message
                reply = cygrpc.ReceiveMessageOperation(0)
                call.start(_Batch.RECEIVE, reply)
            call.finish()

    def close(self) -> None:
        """Cancels the calls under way."""
        self._finalizer()


class _Batch(enum.IntEnum):
    """The batches that a call can have under way, one of each."""

    SEND = enum.auto()
    RECEIVE = enum.auto()
    STATUS = enum.auto()
    # It asks for a message after the last, so it completes at once and only keeps the call alive.
    # An empty batch would not keep the call's queue alive. The binding lets go of the queue when
    # Ctrl-C interrupts it, and the core aborts if a queue is destroyed with a batch in it.
    SPARE = enum.auto()


class _Call:
    """One call. Its status is collected only while another batch is due, unless it has a reply."""

    def __init__(self) -> None:
        self._core: Any = None
        self._due: set[_Batch] = set()
        self._status = cygrpc.ReceiveStatusOnClientOperation(0)
        self._code: Code | None = None

    def __enter__(self) -> _Call:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if trace is None:
            return
        _release_interrupted_locks(trace)
        if self._core is not None and self._code is None:
            self._core.cancel(cygrpc.StatusCode.cancelled, "the caller gave up")
        if self._due:
            _ending.put((time.monotonic() + _GRACE_SECONDS, self))

    def open(
        self, channel: Any, path: bytes, headers: Headers, timeout: float | None, *operations: Any
    ) -> None:
        """Sends the headers. Any operations go with them, and must end by receiving a message."""
        first = _Batch.RECEIVE if operations else _Batch.SEND
        self._core = channel.segregated_call(
            cygrpc.PropagationConstants.GRPC_PROPAGATE_DEFAULTS,
            path,
            None,
            None if timeout is None else time.time() + timeout,
            headers,
            None,
            (
                ((cygrpc.SendInitialMetadataOperation(headers, 0), *operations), first),
                ((self._status,), _Batch.STATUS),
            ),
        )
        self._due = {first, _Batch.STATUS}

    def start(self, batch: _Batch, *operations: Any) -> None:
        """Starts a batch, unless the call is over and has been freed."""
        if self._core.operate(operations, batch):
            self._due.add(batch)

    def send(self, operation: Any) -> bool:
        """Sends, and waits until that is done. Returns False if the call has ended."""
        self._wait(_Batch.SEND)
        if self._code is None:
            self.start(_Batch.SEND, operation)
            self._wait(_Batch.SEND)
        return self._code is None

    def received(self, reply: Any) -> bytes | None:
        """Waits for a message, and returns None if there will be none."""
        self._wait(_Batch.RECEIVE)
        message: bytes | None = reply.message()
        return message

    def result(self, reply: Any) -> bytes:
        """Waits for the only message and for the end of the call."""
        message = self.received(reply)
        if message is not None:
            self._wait(_Batch.STATUS)
        self.finish()
        if message is None:
            raise errors.from_status(Code.INTERNAL, "the server sent no reply", ())
        return message

    def finish(self) -> None:
        """Collects the status, which follows right after the last message, and raises if bad."""
        while self._code is None:
            if _Batch.SPARE not in self._due:
                self.start(_Batch.SPARE, cygrpc.ReceiveMessageOperation(0))
            if self._collect() is _Batch.SPARE:
                time.sleep(_POLL_SECONDS)
        trailers = self._status.trailing_metadata()
        if self._code is Code.OK or trailers:
            self.free()
        if self._code is not Code.OK:
            raise errors.from_status(self._code, self._status.details(), trailers)

    def free(self) -> None:
        """Collects the remaining batches of a call that has ended."""
        while self._due:
            self._collect()

    def _wait(self, batch: _Batch) -> None:
        while batch in self._due and self._code in (None, Code.OK):
            self._collect()

    def _collect(self) -> _Batch:
        # If this is interrupted the binding may free the call, so then nothing may count as due.
        due, self._due = self._due, set()
        batch: _Batch = self._core.next_event().tag
        due.discard(batch)
        self._due = due
        if batch is _Batch.STATUS:
            self._code = errors.CODES.get(self._status.code(), Code.UNKNOWN)
        return batch


def _close(channel: Any, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves the socket to its parent.
        channel.close(cygrpc.StatusCode.cancelled, "the channel is closed")


def _last(request: bytes) -> tuple[Any, ...]:
    """Returns the operations that send a call's only message and take the server's headers."""
    return (
        cygrpc.SendMessageOperation(request, 0),
        cygrpc.SendCloseFromClientOperation(0),
        cygrpc.ReceiveInitialMetadataOperation(0),
    )


def _release_interrupted_locks(trace: TracebackType) -> None:
    """Frees the locks of the binding that Ctrl-C has left held, which would stop other threads.

    It takes them through context managers in Python, and a signal can interrupt those.
    """
    locking = threading.Condition.__enter__.__code__, threading.Condition.__exit__.__code__
    for frame, _ in traceback.walk_tb(trace):
        if frame.f_code in locking:
            with contextlib.suppress(RuntimeError):  # It was not held at that moment.
                frame.f_locals["self"].release()
        elif frame.f_globals is vars(contextlib):
            with contextlib.suppress(KeyError, AttributeError):
                frame.f_locals["self"].gen.close()


@functools.cache
def _start_grpc() -> None:
    """Starts gRPC without its handlers for `fork`, unless the environment asks for them.

    They restart its threads in the child, which abort when `subprocess` closes their descriptors.
    gRPC reads the variable once, so other processes need not inherit it.
    """
    variable = "GRPC_ENABLE_FORK_SUPPORT"
    if variable not in os.environ:
        os.environ[variable] = "0"
        try:
            cygrpc.CompletionQueue()  # The first object of the core starts it.
        finally:
            os.environ.pop(variable, None)
    threading.Thread(target=_free_ended_calls, name="tensord-ended-calls", daemon=True).start()


def _free_ended_calls() -> None:
    while True:
        when, call = _ending.get()
        time.sleep(max(when - time.monotonic(), 0))
        call.free()
        del call
