"""Runs a program as a container runtime would, with bubblewrap.

It is process 1, has no privileges, and sees a read-only image and its mounts. It shares this
machine's network, so the wildcard address in its arguments becomes an address of its own.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

WILDCARD = "0.0.0.0"


@dataclasses.dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclasses.dataclass(frozen=True)
class Image:
    root: Path
    path: str

    def command(self, mounts: Iterable[Mount] = (), user: int = 65532) -> list[str]:
        """Returns the words that run what follows them inside the image."""
        words = [str(shutil.which("bwrap")), "--die-with-parent", "--cap-drop", "ALL"]
        words += ["--unshare-user", "--uid", str(user), "--unshare-pid", "--as-pid-1"]
        words += ["--ro-bind", str(self.root), "/", "--proc", "/proc", "--dev", "/dev"]
        for mount in mounts:
            point = self.root / mount.target.lstrip("/")
            (point if mount.source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
            point.touch()
            words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        return [*words, "--chdir", "/", "--setenv", "PATH", self.path]


class Container:
    """A running container. It dies, at the latest, with the thread that started it."""

    def __init__(
        self,
        image: Image,
        command: Sequence[str],
        *,
        address: str,
        log: Path,
        env: Mapping[str, str] | None = None,
        mounts: Iterable[Mount] = (),
        user: int = 65532,
    ) -> None:
        command = [word.replace(WILDCARD, address) for word in command]
        reader, writer = os.pipe()
        with log.open("ab") as output:
            self._sandbox = subprocess.Popen(
                [*image.command(mounts, user), "--info-fd", str(writer), *command],
                env=env or {},
                pass_fds=[writer],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        os.close(writer)
        with open(reader) as info:
            self._pid: int = json.loads(info.read() or "{}").get("child-pid", 0)
        assert self._pid, f"bubblewrap needs user namespaces: {log.read_text()}"

    def exit_status(self) -> int | None:
        return self._sandbox.poll()

    def stop(self, grace: float = 0) -> int:
        """Asks it to stop, kills it after `grace` seconds, and returns its exit status."""
        if grace:
            self._signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._sandbox.wait(grace)
        self._signal(signal.SIGKILL)
        return self._sandbox.wait()

    def _signal(self, number: int) -> None:
        if self.exit_status() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)
