"""Which failures a call is sent again after, when, and for how long."""

from __future__ import annotations

import math
import os
import random
import re
import time

from tensord._base.errors import Code, DeadlineError, Error

WINDOW = 120.0  # Long enough for a pod to restart.
FIRST_CONTACT_WINDOW = 30.0  # Where nothing has ever answered, the address may well be wrong.

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
# A server keeps request ids for 300 s. A write that was sent again later might apply twice.
_ID_LIFE = 240.0
# gRPC tells a refused certificate from a dead connection only in words.
_REFUSED_CERTIFICATE = re.compile(
    r"CERTIFICATE_VERIFY_FAILED|Verification Check failed|not in peer certificate"
    r"|ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE)"
)


class RequestId:
    """What makes a write take effect once, however often it is sent.

    Attributes:
        attempts: How often it has been sent.
        expires: When it may no longer be sent again, by `time.monotonic`.
    """

    __slots__ = ("attempts", "expires", "text")

    def __init__(self) -> None:
        self.text = os.urandom(16).hex()
        self.attempts = 0
        self.expires = math.inf

    def note_attempt(self) -> None:
        """Must be called before each attempt."""
        if not self.attempts:
            self.expires = time.monotonic() + _ID_LIFE
        self.attempts += 1


class Backoff:
    """The pauses between the attempts of one call. All times are by `time.monotonic`.

    Attributes:
        window: For how many seconds from now attempts may start.
        deadline: The caller's own, which also cuts an attempt short.
    """

    def __init__(
        self, window: float, deadline: float = math.inf, expires: float = math.inf
    ) -> None:
        """`expires` is that of the call's request id."""
        self.window = window
        self.deadline = deadline
        self._expires = expires
        self._start = time.monotonic()
        self._pause = _FIRST_PAUSE

    def left(self) -> float:
        """Returns the seconds until the last attempt."""
        return min(self._start + self.window, self._expires) - time.monotonic()

    def has_expired(self) -> bool:
        """Returns whether it is too late to send the call's request id again."""
        return time.monotonic() > self._expires

    def wait(self, failure: Error, *, is_cured: bool = False) -> bool:
        """Waits for the next attempt, and returns False if there is none.

        Args:
            failure: That of the last attempt.
            is_cured: The client can remove its cause, so it needs neither a pause nor the window.
        """
        now = time.monotonic()
        if now >= self.deadline:
            raise out_of_time(failure) from None
        if is_cured:
            return True
        if (left := self.left()) <= 0:
            return False
        pause = self._pause * random.SystemRandom().uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        time.sleep(min(pause, left, self.deadline - now))
        if time.monotonic() >= self.deadline:
            raise out_of_time(failure) from None
        return True


def is_transient(error: Error) -> bool:
    """Returns whether the same call may succeed later."""
    if error.code is Code.UNAVAILABLE:
        return error.reason != Code.UNAVAILABLE.name or not _REFUSED_CERTIFICATE.search(str(error))
    return error.reason == "OVERLOADED"


def out_of_time(failure: Error) -> Error:
    """Returns the error for a caller's deadline that has passed since this failure."""
    code = Code.DEADLINE_EXCEEDED
    return DeadlineError(f"the time ran out: {failure}", code.name, code, {"cause": str(failure)})
