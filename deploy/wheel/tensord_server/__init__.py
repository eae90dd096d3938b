"""The commands `tensord` and `tensorctl`. The programs stay in bin/, beside their libraries."""

import os
import signal
import sys
from typing import NoReturn


def tensord() -> NoReturn:
    """Runs the server."""
    _become("tensord")


def tensorctl() -> NoReturn:
    """Runs the command-line client."""
    _become("tensorctl")


def _become(name: str) -> NoReturn:
    """Replaces this process with the program, so that signals and the exit status are its own."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", name)
    os.execv(program, [program, *sys.argv[1:]])
