"""Runs the tools that make packages."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


class PackagingError(Exception):
    """Something cannot be shipped."""


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    """Returns what a command prints. Its errors go straight to the terminal."""
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        raise PackagingError(f"{command[0]} failed with status {done.returncode}\n{done.stdout}")
    return done.stdout
