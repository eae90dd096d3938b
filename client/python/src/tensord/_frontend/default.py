"""The session that new arrays go to when no `device=` is given."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tensord._frontend.session import Session

_entered_here: contextvars.ContextVar[tuple[Session, ...]] = contextvars.ContextVar(
    "tensord.sessions", default=()
)
# A thread does not inherit its starter's context, so one without a `with` of its own looks here.
_entered_anywhere: list[Session] = []
_implicit: Session | None = None
_connecting = threading.Lock()


def enter(session: Session) -> None:
    """Makes the session the default."""
    _entered_here.set((*_entered_here.get(), session))
    _entered_anywhere.append(session)


def leave(session: Session) -> None:
    """Undoes `enter`."""
    _entered_here.set(tuple(other for other in _entered_here.get() if other is not session))
    _entered_anywhere.remove(session)


@contextlib.contextmanager
def using(session: Session) -> Iterator[None]:
    """Makes the session the default for a block, in this thread only."""
    token = _entered_here.set((*_entered_here.get(), session))
    try:
        yield
    finally:
        _entered_here.reset(token)


def session() -> Session:
    """Returns the session of the innermost `with`, else a private one at TENSORD_ADDRESS."""
    global _implicit
    entered = _entered_here.get() or _entered_anywhere[-1:]
    if entered:
        return entered[-1]
    with _connecting:
        if _implicit is None or _implicit.closed:
            from tensord._frontend.session import connect

            _implicit = connect()
        return _implicit
