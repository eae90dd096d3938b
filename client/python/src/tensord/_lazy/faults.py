"""NumPy's warnings about integers that have no right value: NaN as an integer, division by zero.

The server finds them when a step runs, which may be long after its line. So a step remembers what
`numpy.errstate` and the warning filters said there.
"""

from __future__ import annotations

import collections
import warnings
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from tensord._base.errors import NumericalError

# For each reason in a reply: "ignore", "raise", or the action of a warning filter.
Policy: TypeAlias = Mapping[str, str]

CAST = ("INVALID_CAST",)
DIVISION = ("DIVISION_BY_ZERO", "INTEGER_OVERFLOW")

# The key of `numpy.errstate`, and how NumPy's message begins.
_IN_NUMPY = {
    "INVALID_CAST": ("invalid", "invalid value"),
    "DIVISION_BY_ZERO": ("divide", "divide by zero"),
    "INTEGER_OVERFLOW": ("over", "overflow"),
    "NEGATIVE_POWER": ("invalid", "a negative power of an integer"),
}


def policy(reasons: tuple[str, ...], op: str) -> Policy:
    """Returns what the running code wants done about these faults."""
    modes = np.geterr()
    chosen = {}
    for reason in reasons:
        mode = modes[_IN_NUMPY[reason][0]]  # type: ignore[literal-required]
        chosen[reason] = mode if mode in ("ignore", "raise") else _action(_message(reason, op))
    return chosen


def is_fatal(chosen: Policy) -> bool:
    """Returns whether a fault must stop the program, so that nothing is committed."""
    return "raise" in chosen.values()


def is_awaited(chosen: Policy) -> bool:
    """Returns whether the code around the step is set to catch a fault, so it cannot wait."""
    return not {"raise", "error", "always"}.isdisjoint(chosen.values())


class Faults:
    """The faults that replies have reported, until the user's thread can be told."""

    def __init__(self) -> None:
        self._found: collections.deque[tuple[str, str, str, str]] = collections.deque()

    def note(
        self, reason: str, op: str, origin: str, chosen: Policy | None, place: str = ""
    ) -> None:
        """Notes a fault of the op that was called at `origin`, by default under today's policy."""
        if reason in _IN_NUMPY:
            action = (chosen or {}).get(reason) or policy((reason,), op)[reason]
            if action != "ignore":
                self._found.append((reason, _message(reason, op) + place, origin, action))

    def report(self) -> None:
        """Warns or raises, as NumPy would have."""
        while self._found:
            reason, message, origin, action = self._found.popleft()
            if action == "raise":
                raise NumericalError(message, reason)
            file, _, line = origin.rpartition(":")
            registry = _shown.setdefault(file, {})
            warnings.warn_explicit(message, RuntimeWarning, file, int(line or 0), registry=registry)


# For each file, what `warnings` needs to show a warning once for each line.
_shown: dict[str, dict[str | tuple[str, type[Warning], int], int]] = {}


def _message(reason: str, op: str) -> str:
    return f"{_IN_NUMPY[reason][1]} encountered in {'cast' if reason in CAST else op}"


def _action(message: str) -> str:
    """Returns the action of the first filter that matches the warning wherever it comes from."""
    for action, pattern, category, module, line in warnings.filters:
        is_general = module is None and not line and issubclass(RuntimeWarning, category)
        if is_general and (pattern is None or pattern.match(message)):
            return action
    return "default"
