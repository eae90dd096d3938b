"""A server as a child process, for tests, notebooks and examples."""

from __future__ import annotations

import atexit
import importlib.metadata
import os
import shutil
import subprocess
import tempfile

from tensord._base.errors import Code, SessionError

_READY = "tensord listening on "
_SERVING_HTTP = "tensord serving HTTP on "
_STOP_TIMEOUT = 10.0


def start_server(*flags: str) -> Server:
    """Runs a server with these flags, on a free port of this machine unless they name one.

    The program is TENSORD_BINARY, else that of the wheel `tensord-server`, else `tensord` on the
    PATH.
    """
    return Server([_program(), "--listen=127.0.0.1:0", *flags])


def _program() -> str:
    if wanted := os.environ.get("TENSORD_BINARY"):
        cause = f"TENSORD_BINARY is {wanted!r}, which is not a program that can be run"
    elif wanted := _in_wheel():
        cause = f"{wanted} cannot be run; install the wheel tensord-server again"
    else:
        wanted = "tensord"
        cause = (
            "no tensord server is installed. Install the wheel tensord-server, which `./dev "
            "package` makes in a checkout of tensord: pip install dist/tensord_server-*.whl. Or "
            "put the program `tensord` on the PATH, or its path in TENSORD_BINARY"
        )
    program = shutil.which(wanted)
    if program is None:
        raise SessionError(cause, "SERVER_NOT_FOUND", Code.FAILED_PRECONDITION)
    return program


def _in_wheel() -> str | None:
    # An import would run any script of the user's that is called tensord_server.py.
    try:
        wheel = importlib.metadata.distribution("tensord-server")
    except importlib.metadata.PackageNotFoundError:
        return None
    return str(wheel.locate_file("tensord_server/bin/tensord"))


class Server:
    """A running server. It stops when its `with` block or this process ends.

    Attributes:
        address: What to pass to `connect`.
        http_address: Where its metrics and health checks are; None without `--http_listen`.
        pid: Its process id.
    """

    def __init__(self, command: list[str]) -> None:
        self._parent = os.getpid()
        with tempfile.TemporaryFile() as log:
            # In a session of its own, so that Ctrl-C cancels a call without ending the server.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                text=True,
            )
            atexit.register(self.stop)
            assert self._process.stdout is not None
            line = self._process.stdout.readline()
            self.http_address = None
            if line.startswith(_SERVING_HTTP):
                self.http_address = line.removeprefix(_SERVING_HTTP).strip()
                line = self._process.stdout.readline()
            if not line.startswith(_READY):
                self.stop()
                log.seek(0)
                cause = (line + log.read().decode(errors="replace")).strip()[-2000:]
                raise SessionError(
                    f"the server did not start: {cause}", "SERVER_FAILED", Code.UNAVAILABLE
                )
        self.address = line.removeprefix(_READY).strip()
        self.pid = self._process.pid

    def stop(self) -> None:
        """Stops the server and waits for it. What it held is gone, except for durable sessions."""
        if os.getpid() != self._parent:
            return
        atexit.unregister(self.stop)
        self._process.terminate()
        try:
            self._process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        assert self._process.stdout is not None
        self._process.stdout.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
