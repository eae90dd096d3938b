"""The holders that `session[name]` has given out, which is what makes a session act as a dict.

Such a holder stands for whatever its name holds. When the thread that looked it up assigns to the
name or deletes it, the holder is detached: it becomes an unnamed array with the former tensor.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any

from tensord._lazy.graph import Holder, Value


class References(threading.local):
    """The running thread's holders, by the value that stands for their name.

    A name has several only after a rollback has undone a detachment.
    """

    def __init__(self) -> None:
        self._to: weakref.WeakKeyDictionary[Value, list[weakref.ref[Holder]]]
        self._to = weakref.WeakKeyDictionary()

    def to(self, shared: Value) -> list[Any]:
        """Returns the holders that follow a name."""
        holders = [ref() for ref in self._to.get(shared, ())]
        return [holder for holder in holders if holder is not None and holder.value is shared]

    def add(self, holder: Holder) -> None:
        """Notes a new holder of a name."""
        alive = [ref for ref in self._to.get(holder.value, ()) if ref() is not None]
        self._to[holder.value] = [*alive, weakref.ref(holder)]
