"""A call in the background, after a delay that is nearly always cancelled."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable


class Alarm:
    """Calls a method when `due` has passed, and keeps neither its object nor the process alive.

    Setting and cancelling it is cheap: its thread wakes at most once or twice for each delay.

    Attributes:
        due: When it rings, by `time.monotonic`. None cancels it.
    """

    def __init__(self, delay: float, ring: Callable[[], None]) -> None:
        """`ring` must cancel the alarm or set it anew."""
        self.due: float | None = None
        self._delay = delay
        self._woken = woken = threading.Event()
        self._ring = weakref.WeakMethod(ring, lambda _: woken.set())
        self._has_thread = False

    def set(self) -> None:
        """Has it ring after the delay."""
        self.due = time.monotonic() + self._delay
        if not self._woken.is_set():
            self._woken.set()
        if not self._has_thread:
            self._has_thread = True
            threading.Thread(target=self._watch, name="tensord-alarm", daemon=True).start()

    def has_rung(self) -> bool:
        """Returns whether it is set, and its time has come."""
        due = self.due
        return due is not None and due <= time.monotonic()

    def _watch(self) -> None:
        while self._ring() is not None:
            self._woken.wait()
            due = self.due
            time.sleep(self._delay if due is None else max(due - time.monotonic(), 0))
            self._woken.clear()
            if self.has_rung():
                (self._ring() or bool)()
            if self.due is not None:
                self._woken.set()
