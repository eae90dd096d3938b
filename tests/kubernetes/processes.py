"""Child processes that cannot outlive the tests, and waiting for what they do."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

PROJECT = Path(__file__).resolve().parents[2]
# In seconds. It bounds a failure; no test that passes comes near it.
PATIENCE = 60


class CommandError(Exception):
    """A command failed. The message holds what it printed."""


def run(*command: str | Path, env: Mapping[str, str] | None = None, stdin: str = "") -> str:
    """Runs a command with `env` added to the environment, and returns its standard output."""
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    if done.returncode:
        raise CommandError(f"{command[0]} gave {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


def spawn(log: Path, *command: str | Path) -> subprocess.Popen[bytes]:
    """Starts a process that dies, at the latest, with the calling thread."""
    with log.open("ab") as output:
        return subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )


def end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def free_port(host: str) -> int:
    with socket.socket() as listener:
        listener.bind((host, 0))
        return int(listener.getsockname()[1])


def eventually(attempt: Callable[[], T | None], *, despite: tuple[type[Exception], ...] = ()) -> T:
    """Returns the first true result of `attempt`, which may raise `despite` until then."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if result := attempt():
                return result
        except despite:
            if time.monotonic() > deadline:
                raise
        else:
            assert time.monotonic() < deadline, f"it did not come true in {PATIENCE} s"
        time.sleep(0.1)
