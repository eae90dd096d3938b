"""The session that new arrays go to when no `device=` is given."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Callable, Iterator

from tensord._base import errors
from tensord._frontend.device import Device


class Above:
    """What the sessions' module, which lies above this one, provides when it is imported."""

    connect: Callable[[], Device]


# The sessions of the `with` blocks that this thread or task is in, the innermost last.
_entered_here: contextvars.ContextVar[tuple[Device, ...]] = contextvars.ContextVar(
    "tensord.sessions", default=()
)
# The same for each open block, with its thread. A thread does not inherit its starter's context.
_entered_anywhere: list[tuple[tuple[Device, ...], threading.Thread]] = []
# The sessions that no `with` has taken, the latest last, with the threads that opened them.
_opened: weakref.WeakKeyDictionary[Device, threading.Thread] = weakref.WeakKeyDictionary()
_implicit: Device | None = None
_lock = threading.RLock()
_connecting = threading.Lock()


def opened(session: Device) -> None:
    """Notes a session that the user has opened."""
    with _lock:
        _opened[session] = threading.current_thread()


def enter(session: Device) -> None:
    """Makes the session the default."""
    _entered_here.set((*_entered_here.get(), session))
    with _lock:
        _opened.pop(session, None)
        _entered_anywhere.append((_entered_here.get(), threading.current_thread()))


def leave(session: Device) -> None:
    """Undoes `enter`."""
    _entered_here.set(tuple(other for other in _entered_here.get() if other is not session))
    with _lock:
        _entered_anywhere[:] = [pair for pair in _entered_anywhere if pair[0][-1] is not session]


@contextlib.contextmanager
def using(session: Device) -> Iterator[None]:
    """Makes the session the default for a block, in this thread only."""
    token = _entered_here.set((*_entered_here.get(), session))
    try:
        yield
    finally:
        _entered_here.reset(token)


def place() -> tuple[Device, bool]:
    """Returns the default session, and whether this thread has chosen it with a `with`."""
    if entered := _entered_here.get():
        return entered[-1], True
    return _inferred() or _private(), False


def _inferred() -> Device | None:
    """Returns this thread's latest connection, else the one that the other threads agree on."""
    with _lock:
        nests = [nest for nest, _ in _entered_anywhere]
        inside = {thread for _, thread in _entered_anywhere}
        bare = [pair for pair in _opened.items() if pair[0]._connection.ended is None]
    me = threading.current_thread()
    if mine := [session for session, thread in bare if thread is me]:
        return mine[-1]
    if not nests:
        return bare[-1][0] if bare and all(_alike(bare[-1][0], s) for s, _ in bare) else None
    innermost = nests[-1][-1]
    outside = [session for session, thread in bare if thread not in inside and thread.is_alive()]
    for other in [*(nest[-1] for nest in nests), *outside]:
        is_around = other in nests[-1] and _is_same_caller(other, innermost)
        if not (is_around or other._shares_names_with(innermost)):
            raise errors.misuse(
                f"this thread has no `with` block of its own, and others use {other!r} and "
                f"{innermost!r}; pass device= to say which session is meant",
                "AMBIGUOUS_SESSION",
            )
    return innermost


def _alike(a: Device, b: Device) -> bool:
    return a._name == b._name and _is_same_caller(a, b)


def _is_same_caller(a: Device, b: Device) -> bool:
    return a._connection.settings == b._connection.settings


def _private() -> Device:
    """Returns a private session at TENSORD_ADDRESS, which lasts until it is closed or lost."""
    global _implicit
    with _connecting:
        if _implicit is None or _implicit._connection.ended is not None:
            _implicit = Above.connect()
            with _lock:
                del _opened[_implicit]
        return _implicit
