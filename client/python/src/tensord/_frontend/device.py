"""What an array needs of its session, and the elements that it shares with its views."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from tensord._base import errors
from tensord._lazy.graph import UNKNOWN, Value
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.subscripts import Key
from tensord._lazy.views import Anchor
from tensord._rpc.connection import Connection


class Device:
    """The part of `Session` that lies below arrays."""

    def __init__(self, connection: Connection, name: str | None) -> None:
        self._connection = connection
        self._scheduler = Scheduler(connection, has_other_writers=name is not None)
        self._name = name
        self._awaited: Device | None = None

    @contextlib.contextmanager
    def _waiting_for(self, other: Device) -> Iterator[None]:
        """Surrounds a use of another session by the thread that has this one's lock."""
        link: Device | None
        self._awaited = link = other
        try:
            while link := link._awaited:
                if link is self:
                    raise errors.misuse(
                        f"threads are moving arrays both ways between {self!r} and {other!r} at "
                        "once; make the arrays with device=, or move them with to_device first",
                        "SESSION_MISMATCH",
                    )
            yield
        finally:
            self._awaited = None

    def _shares_names_with(self, other: Device) -> bool:
        """Returns whether both are connections to one session."""
        return self._connection.link.session.id == other._connection.link.session.id


class Base:
    """The elements of an array and of all its views. A write gives it another value.

    Attributes:
        is_placed: The user has chosen its session, so it does not go to another by itself.
        anchor: The first link of the views that are taken of a stored tensor until it next grows.
    """

    __slots__ = ("__weakref__", "anchor", "is_placed", "value")

    def __init__(self, value: Value, is_placed: bool = True) -> None:
        self.value = value
        self.is_placed = is_placed
        self.anchor: Anchor | None = None

    def keep_views_to(self, rows: int) -> Callable[[], None]:
        """Keeps the views so far from showing what is appended, and returns how to undo that."""
        anchor, self.anchor = self.anchor or Anchor(), None
        anchor.rows = None if type(rows) is int and rows == UNKNOWN else Key(slice(rows))

        def undo() -> None:
            anchor.rows, self.anchor = None, anchor

        return undo
