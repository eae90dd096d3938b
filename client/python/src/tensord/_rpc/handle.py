"""A handle on a session, which outlasts broken links, restarts and moves where that is safe.

It renews its lease in the background. Any thread may use it.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import math
import os
import random
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf.message import Message

from tensord._base import errors
from tensord._base.errors import Code, DeadlineError, Error, NotFoundError, SessionError
from tensord._rpc.route import Route
from tensord._rpc.settings import Settings
from tensord.v1 import service_pb2

T = TypeVar("T")

_CLOSE_TIMEOUT = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_SHORTEST_ATTEMPT = 1.0
# A server keeps request ids for 300 s. A write that was sent again later might apply twice.
_LONGEST_PATIENCE = 240.0

_LOST = ("HANDLE_EXPIRED", "SERVER_RESTARTED")
_PASSING = ("UNAVAILABLE", "DRAINING", "SESSION_MOVING", "OWNER_UNAVAILABLE", "CLUSTER_UNAVAILABLE")
_FORKED = (
    "gRPC does not survive a fork, and this process was forked from one that had connected to "
    "tensord. Start workers with multiprocessing.get_context('spawn') and connect in each, or "
    "fork before the first connect; a named session shares tensors between them"
)

_open_handles: weakref.WeakSet[Handle] = weakref.WeakSet()
_channel_owner: int | None = None  # The process that first made a channel.


@dataclasses.dataclass(frozen=True)
class Link:
    """What a call needs.

    Attributes:
        epoch: Counts the server's handles so far. "$" names last only as long as theirs.
    """

    route: Route
    handle: str = dataclasses.field(repr=False)
    session: service_pb2.SessionInfo
    lease: float
    epoch: int


class _Patience:
    """The time that is left for getting over a failure, and the pauses between attempts."""

    def __init__(self, seconds: float, stop: threading.Event, deadline: float = math.inf) -> None:
        """`deadline` is the caller's own. Unlike `seconds`, it also cuts an attempt short."""
        self._end = time.monotonic() + min(seconds, _LONGEST_PATIENCE)
        self._deadline = deadline
        self._stop = stop
        self._pause = 0.0

    def limit(self, share: float = 1.0) -> float:
        """Returns the time limit for an attempt that may take this share of what is left."""
        now = time.monotonic()
        return min(max((self._end - now) * share, _SHORTEST_ATTEMPT), self._deadline - now)

    def acquire(self, lock: threading.RLock) -> None:
        """Takes a lock, if that can be had before the caller's deadline."""
        left = min(max(self._deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)
        if not lock.acquire(timeout=left):
            raise _out_of_time()

    def wait(self) -> bool:
        """Waits for the next attempt, which the first time is at once; False if there is none."""
        pause, self._pause = self._pause, min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        now = time.monotonic()
        if now >= self._deadline:
            raise _out_of_time() from None
        if pause and now >= self._end:
            return False
        pause *= random.SystemRandom().uniform(0.5, 1)
        # Ctrl-C inside the event's `wait` could leave its lock held.
        time.sleep(min(pause, self._deadline - now))
        return not self._stop.is_set()


class Handle:
    """An open session.

    Attributes:
        link: The present way to it.
        ended: Why it can no longer be used, if so.
        work_lock: The scheduler's lock. It is kept here to be replaced after a fork.
    """

    def __init__(
        self, settings: Settings, request: service_pb2.OpenSessionRequest, timeout: float
    ) -> None:
        global _channel_owner
        if _channel_owner not in (None, os.getpid()):
            raise SessionError(_FORKED, "FORKED", Code.FAILED_PRECONDITION)
        _channel_owner = os.getpid()

        self.address = settings.address
        self.ended: Error | None = None
        self.work_lock = threading.RLock()
        self.settings = settings
        self._open_request = request
        self._timeout = timeout
        self._answered = False
        self._mending = threading.RLock()
        self._stop = threading.Event()
        self.link = self._open_first()
        request.mode = service_pb2.OpenSessionRequest.MODE_EXISTING
        _open_handles.add(self)
        threading.Thread(target=self._keep_lease, name="tensord-lease", daemon=True).start()

    def check_open(self) -> None:
        """Raises if the session can no longer be used."""
        if self.ended is not None:
            raise errors.reworded(self.ended, str(self.ended))

    def close(self) -> None:
        """Gives the handle back. If the server is out of reach, the lease ends it."""
        try:
            _open_handles.remove(self)
        except KeyError:
            return
        self.ended = self.ended or SessionError(
            "the session is closed", "SESSION_CLOSED", Code.FAILED_PRECONDITION
        )
        self._stop.set()
        _give_back(self.link)
        self.link.route.close()

    def close_soon(self) -> None:
        """Has the lease thread close the handle, as a finaliser must not block."""
        self._stop.set()

    def call(
        self, send: Callable[[Link], T], *, waits: bool = False, deadline: float = math.inf
    ) -> T:
        """Calls `send`, and again whenever the link has been mended. It must be safe to repeat.

        Args:
            send: Makes the call.
            waits: It only waits, so each outage that it lives through gets the whole timeout.
            deadline: When to give up mending, by `time.monotonic`.
        """
        patience = None
        while True:
            self.check_open()
            link, start = self.link, time.monotonic()
            try:
                return send(link)
            except (Error, ValueError) as error:  # gRPC says ValueError of a closed channel.
                self.check_open()
                if not _is_curable(error):
                    raise
                if patience is None or (waits and time.monotonic() - start > self._timeout):
                    patience = _Patience(self._timeout, self._stop, deadline)
                if not patience.wait():
                    raise
            self._mend(link, patience)

    def unary(self, method: str, request: Any) -> Any:
        """Sends a request with the handle filled in. It must be safe to repeat."""

        def send(link: Link) -> Any:
            request.handle = link.handle
            return link.route.call(method, request.SerializeToString())

        return self.call(send)

    def _open_first(self) -> Link:
        patience = _Patience(self._timeout, self._stop)
        while True:
            try:
                return self._open(patience, epoch=0)
            except Error as error:
                # Where nothing has ever answered, the address is more likely wrong than down.
                if not (self._answered and error.reason in _PASSING and patience.wait()):
                    raise

    def _open(self, patience: _Patience, *, epoch: int) -> Link:
        def send(route: Route) -> Any:
            try:
                return _ask(route, "OpenSession", self._open_request, patience.limit())
            except Error as error:
                self._answered |= error.reason != Code.UNAVAILABLE.name
                raise

        route, opened = Route(self.settings).follow(send)
        route.server = opened.session.server
        lease = opened.handle_ttl.ToTimedelta().total_seconds()
        return Link(route, opened.handle, opened.session, lease, epoch)

    def _mend(self, broken: Link, patience: _Patience) -> None:
        """Replaces a link that has failed, unless another thread has."""
        while True:
            try:
                return self._try_to_mend(broken, patience)
            except Error as error:
                if self.ended or error.reason not in _PASSING or not patience.wait():
                    raise

    def _try_to_mend(self, broken: Link, patience: _Patience) -> None:
        try:
            patience.acquire(self._mending)
            self.check_open()
            if self.link is broken:
                self.link = self._find_again(broken, patience)
        finally:
            # Ctrl-C can arrive in any context manager that is written in Python, and would leave
            # the lock held. An RLock knows by itself whether this thread got it.
            try:  # noqa: SIM105
                self._mending.release()
            except RuntimeError:
                pass

    def _find_again(self, old: Link, patience: _Patience) -> Link:
        """Returns a new way to the same handle, else a new handle on the same session."""
        name = self._open_request.name
        try:
            return self._rejoin(old, Route(self.settings, server=old.session.server), patience)
        except Error as error:
            moved = error.metadata.get("server", old.session.server) != old.session.server
            gone = error.reason in _LOST or (error.reason == "WRONG_SERVER" and moved)
            # A server that does not answer may have given the session away and left for good.
            if not gone and not (name and error.reason in _PASSING):
                raise
            cause = errors.reworded(error, str(error))
        if not name:
            raise self._end("the private session", cause)
        try:
            new = self._open(patience, epoch=old.epoch + 1)
        except NotFoundError:
            raise self._end(f"the session {name!r}", cause) from None
        if new.session.id != old.session.id:
            _give_back(new)
            raise self._end(f"the session {name!r}", cause)
        if not gone and new.session.server == old.session.server:
            with contextlib.suppress(Error):
                rejoined = self._rejoin(old, new.route, patience)
                _give_back(new)
                return rejoined
        return new

    def _rejoin(self, old: Link, start: Route, patience: _Patience) -> Link:
        request = service_pb2.GetSessionRequest(handle=old.handle)
        # A server that has vanished must leave some of the time for finding its successor.
        limit = patience.limit(share=0.5)
        route, _ = start.follow(
            lambda route: _ask(route, "GetSession", request, limit),
            only=old.session.server,
            at=old.session.address,
        )
        return dataclasses.replace(old, route=route)

    def _end(self, which: str, cause: Error) -> Error:
        reason = cause.reason if cause.reason in _LOST else "SESSION_NOT_FOUND"
        message = f"{which} and its arrays were lost; connect again ({cause})"
        self.ended = SessionError(message, reason, Code.FAILED_PRECONDITION)
        self._stop.set()
        return errors.reworded(self.ended, message)

    def _keep_lease(self) -> None:
        while not self._stop.wait(self.link.lease / 3):
            with contextlib.suppress(Error):
                self._renew()
        self.close()

    def _renew(self) -> None:
        self.unary("GetSession", service_pb2.GetSessionRequest())


def _is_curable(error: Exception) -> bool:
    """Returns whether a call failed on the way to its session."""
    return isinstance(error, SessionError) and (
        error.reason in _PASSING or error.reason in _LOST or error.reason == "WRONG_SERVER"
    )


def _out_of_time() -> Error:
    code = Code.DEADLINE_EXCEEDED
    cause = "its server was out of reach"
    return DeadlineError(f"the time ran out: {cause}", code.name, code, {"cause": cause})


def _ask(route: Route, method: str, request: Message, timeout: float) -> Any:
    """Makes a call that a live server answers at once."""
    try:
        return route.call(method, request.SerializeToString(), timeout)
    except DeadlineError as error:
        raise route.unreachable(error) from None


def _give_back(link: Link) -> None:
    request = service_pb2.CloseSessionRequest(handle=link.handle)
    with contextlib.suppress(Error):
        link.route.call("CloseSession", request.SerializeToString(), _CLOSE_TIMEOUT)


@atexit.register
def _close_all() -> None:
    for handle in list(_open_handles):
        handle.close()


def _disown_all() -> None:
    """Leaves the handles to the parent process."""
    for handle in _open_handles:
        handle.ended = SessionError(_FORKED, "FORKED", Code.FAILED_PRECONDITION)
        # Threads that held these locks do not exist here.
        handle._mending = threading.RLock()
        handle.work_lock = threading.RLock()
    _open_handles.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
