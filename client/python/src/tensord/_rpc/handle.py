"""A handle on a session, which outlasts broken links, restarts and moves where that is safe.

It renews its lease in the background. Any thread may use it.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf.message import Message

from tensord._base import errors
from tensord._base.errors import Code, DeadlineError, Error, NotFoundError, SessionError
from tensord._rpc import retries
from tensord._rpc.retries import Backoff, RequestId
from tensord._rpc.route import CONNECT_SECONDS, Route
from tensord._rpc.settings import Settings
from tensord.v1 import service_pb2

T = TypeVar("T")

_CLOSE_TIMEOUT = _SHORTCUT_TIMEOUT = 2.0
_SHORTEST_OPEN, _OPEN_WITHOUT_RETRIES = 1.0, 30.0

# Outside a cluster, a server that has come back under another name says WRONG_SERVER.
_LOST = ("HANDLE_EXPIRED", "SERVER_RESTARTED", "WRONG_SERVER")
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


class Handle:
    """An open session.

    Attributes:
        link: The present way to it.
        ended: Why it can no longer be used, if so.
        work_lock: The scheduler's lock. It is kept here to be replaced after a fork.
    """

    def __init__(self, settings: Settings, request: service_pb2.OpenSessionRequest) -> None:
        global _channel_owner
        if _channel_owner not in (None, os.getpid()):
            raise SessionError(_FORKED, "FORKED", Code.FAILED_PRECONDITION)
        _channel_owner = os.getpid()

        self.address = settings.address
        self.ended: Error | None = None
        self.work_lock = threading.RLock()
        self.settings = settings
        self._open_request = request
        self._answered = False
        self._mending = threading.RLock()
        self._stop = threading.Event()
        self.link = self._open(Backoff(self._window()), epoch=0)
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
        self,
        send: Callable[[Link], T],
        request_id: RequestId | None = None,
        *,
        waits: bool = False,
        deadline: float = math.inf,
    ) -> T:
        """Calls `send`, and again after each failure that may pass. It must be safe to repeat.

        Args:
            send: Makes the call.
            request_id: What makes that safe, if it writes.
            waits: It only waits, so each outage that it lives through gets the whole window.
            deadline: When to give up, by `time.monotonic`.
        """
        backoff, epoch = None, 0
        while True:
            self.check_open()
            link, start = self.link, time.monotonic()
            if request_id is not None:
                request_id.note_attempt()
            try:
                return send(link)
            except Error as error:
                self.check_open()
                is_lost = error.reason in _LOST
                is_astray = link.route.is_shortcut and error.code is Code.UNAVAILABLE
                if not (is_lost or is_astray or retries.is_transient(error)):
                    raise
                if backoff is None or (waits and time.monotonic() - start > CONNECT_SECONDS + 1):
                    expires = math.inf if request_id is None else request_id.expires
                    backoff, epoch = Backoff(self._window(), deadline, expires), link.epoch
                is_cured = is_astray or (is_lost and link.epoch == epoch)
                if not backoff.wait(error, is_cured=is_cured):
                    raise
                failure = errors.reworded(error, str(error))
            except ValueError:  # gRPC says that of a closed channel.
                self.check_open()
                raise
            if failure.reason != "OVERLOADED":
                self._mend(link, failure, backoff)
            if backoff.has_expired():
                raise failure

    def unary(self, method: str, request: Any) -> Any:
        """Sends a request with the handle filled in. It must be safe to repeat."""

        def send(link: Link) -> Any:
            request.handle = link.handle
            return link.route.call(method, request.SerializeToString())

        return self.call(send)

    def _window(self) -> float:
        if self.settings.retry_seconds is not None:
            return self.settings.retry_seconds
        return retries.WINDOW if self._answered else retries.FIRST_CONTACT_WINDOW

    def _open(self, backoff: Backoff, *, epoch: int) -> Link:
        while True:
            route = Route(self.settings)
            limit = max(backoff.left(), _SHORTEST_OPEN) if backoff.window else _OPEN_WITHOUT_RETRIES
            limit = min(limit, backoff.deadline - time.monotonic())
            try:
                opened = _ask(route, "OpenSession", self._open_request, limit)
            except Error as error:
                self._answered |= error.reason != Code.UNAVAILABLE.name
                backoff.window = self._window()
                if not (retries.is_transient(error) and backoff.wait(error)):
                    raise
                self.check_open()
                continue
            self._answered = True
            lease = opened.handle_ttl.ToTimedelta().total_seconds()
            return Link(route, opened.handle, opened.session, lease, epoch)

    def _mend(self, broken: Link, failure: Error, backoff: Backoff) -> None:
        """Replaces a link that has failed, unless another thread has."""
        try:
            left = min(max(backoff.deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)
            if not self._mending.acquire(timeout=left):
                raise retries.out_of_time(failure)
            self.check_open()
            if self.link is broken and failure.reason in _LOST:
                self.link = self._reopen(broken, failure, backoff)
            elif self.link is broken:
                # A new channel resolves the name again, and may reach another pod.
                self.link = dataclasses.replace(broken, route=Route(self.settings))
        finally:
            # Ctrl-C can arrive in any context manager that is written in Python, and would leave
            # the lock held. An RLock knows by itself whether this thread got it.
            try:  # noqa: SIM105
                self._mending.release()
            except RuntimeError:
                pass

    def _reopen(self, old: Link, cause: Error, backoff: Backoff) -> Link:
        """Returns a new handle, if the session is still the same one."""
        if not (name := self._open_request.name):
            raise self._end("the private session", cause)
        with contextlib.suppress(NotFoundError):
            new = self._open(backoff, epoch=old.epoch + 1)
            if new.session.id == old.session.id:
                return new
            _give_back(new)
        raise self._end(f"the session {name!r}", cause)

    def _end(self, which: str, cause: Error) -> Error:
        message = f"{which} and its arrays were lost; connect again ({cause})"
        self.ended = SessionError(message, cause.reason, Code.FAILED_PRECONDITION)
        self._stop.set()
        return errors.reworded(self.ended, message)

    def _keep_lease(self) -> None:
        self._find_shortcut()
        while not self._stop.wait(self.link.lease / 3):
            with contextlib.suppress(Error):
                self._renew()
                self._find_shortcut()
        self.close()

    def _find_shortcut(self) -> None:
        """Has calls go straight to the session's server, once that has answered there.

        That saves the hop through the server that forwards them. No call waits for this.
        """
        link = self.link
        address = link.session.address
        if link.route.is_shortcut or address == self.address or not self.settings.trusts(address):
            return
        with contextlib.suppress(Error, ValueError):
            route = Route(self.settings, address)
            request = service_pb2.GetSessionRequest(handle=link.handle)
            _ask(route, "GetSession", request, min(_SHORTCUT_TIMEOUT, link.lease / 3))
            with self._mending:
                if self.link is link and not self.ended:
                    self.link = dataclasses.replace(link, route=route)

    def _renew(self) -> None:
        self.unary("GetSession", service_pb2.GetSessionRequest())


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
