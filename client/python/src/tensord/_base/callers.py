"""What the code that has called into this package is doing, where no protocol tells."""

from __future__ import annotations

import dis
import functools
import os
import sys
import warnings
from types import CodeType, FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def origin() -> str:
    """Returns the file and line that called into this package."""
    frame = _caller()
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(message: str, category: type[Warning]) -> None:
    """Warns at the line that called into this package, however often that has warned before."""
    file, _, line = origin().rpartition(":")
    warnings.warn_explicit(message, category, file, int(line or 0))


def is_catching(error: type[Exception]) -> bool:
    """Returns whether the call is inside a `try`, or below code that handles this very class.

    Handlers further up count only if they name it, as every shell and test runner has one.
    """
    frame = direct = _caller()
    while frame is not None:
        code = frame.f_code
        may_catch = frame is direct or error.__name__ in code.co_names
        if may_catch and _is_guarded(code, frame.f_lasti, error.__name__):
            return True
        frame = frame.f_back
    return False


def is_within_call_of(name: str) -> bool:
    """Returns whether a compiled function of this name seems to be assigning to an item."""
    frame = _caller()
    if frame is None or dis.opname[frame.f_code.co_code[frame.f_lasti]] == "STORE_SUBSCR":
        return False
    return name in frame.f_code.co_names + frame.f_code.co_varnames


def _caller() -> FrameType | None:
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


@functools.lru_cache(maxsize=1024)
def _is_guarded(code: CodeType, offset: int, name: str) -> bool:
    """Returns whether an instruction is in a `try`, or in a `with` whose line has the name."""
    entries = getattr(dis.Bytecode(code), "exception_entries", None)
    if entries is None:  # Python 3.10 does not say.
        return True
    instructions = list(dis.get_instructions(code))
    lines = {i.offset: i.positions and i.positions.lineno for i in instructions}
    naming_lines = {lines[i.offset] for i in instructions if i.argval == name}
    while entry := next((e for e in entries if e.start <= offset < e.end), None):
        offset = entry.target
        first, second = [i.opname for i in instructions if i.offset >= offset][:2]
        is_with = second == "WITH_EXCEPT_START"
        if first == "PUSH_EXC_INFO" and (not is_with or lines[offset] in naming_lines):
            return True
    return False
