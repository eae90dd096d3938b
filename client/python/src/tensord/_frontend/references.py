"""What makes `s["a"], s["b"] = s["b"], s["a"]` a swap, although both sides are live references.

When a name is assigned to, the references to it that may be waiting to be stored keep what it held.
The caller holds the scheduler's lock.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator

from tensord._base.errors import Error
from tensord._lazy import steps
from tensord._lazy.graph import Value
from tensord._lazy.scheduler import Scheduler


class _Former:
    """What a name held before an assignment. It counts only in the transaction that made it."""

    def __init__(self, scheduler: Scheduler, shared: Value) -> None:
        self._value = steps.copy(scheduler.current(shared))
        self.staged = scheduler.staged
        if self.staged is None:
            scheduler.hold(self)


class Reference:
    """The history of one array that `session[name]` has given."""

    def __init__(self) -> None:
        self.used = False
        self.former: _Former | None = None

    def use(self) -> None:
        """Notes that the array has been read or written as whatever its name holds."""
        self.used, self.former = True, None

    def kept(self, scheduler: Scheduler) -> Value | None:
        """Returns what storing the array stores, if that is not what its name holds now."""
        if self.former is None or self.former.staged is not scheduler.staged:
            return None
        return self.former._value


class References:
    """The live references of one session."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._to: weakref.WeakKeyDictionary[Value, weakref.WeakSet[Reference]]
        self._to = weakref.WeakKeyDictionary()

    def new(self, shared: Value) -> Reference:
        """Returns a reference to a name."""
        reference = Reference()
        self._to.setdefault(shared, weakref.WeakSet()).add(reference)
        return reference

    @contextlib.contextmanager
    def assigning(self, shared: Value, *, from_reference: bool) -> Iterator[None]:
        """Surrounds an assignment to a name.

        Unused references keep what it held. So do all others if the new value comes from a
        reference, as it does when names trade places.
        """
        scheduler = self._scheduler
        changing = [r for r in self._to.get(shared, ()) if r.used or r.kept(scheduler) is None]
        waiting = [r for r in changing if from_reference or not r.used]
        former = None
        if waiting:
            with contextlib.suppress(Error):  # The name has nothing that could be read.
                former = _Former(scheduler, shared)
        yield
        for reference in changing:
            reference.former = None
        for reference in waiting:
            reference.former = former
