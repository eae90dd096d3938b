"""This machine: its programs, its CPU, and what it can do at best."""

import contextlib
import dataclasses
import json
import os
import pathlib
import subprocess
from collections.abc import Iterator

import tensord as td

THREADS = len(os.sched_getaffinity(0))


@contextlib.contextmanager
def session() -> Iterator[td.Session]:
    """A session on a new server that has all the threads."""
    with td.start_server(f"--threads={THREADS}") as server, td.connect(server.address) as opened:
        yield opened


def program(name: str) -> pathlib.Path:
    """One of the programs that are built beside the server."""
    return pathlib.Path(os.environ["TENSORD_BINARY"]).with_name(name)


def cpu(field: str) -> str:
    """A field of /proc/cpuinfo, or nothing if this architecture lacks it."""
    for line in pathlib.Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""


@dataclasses.dataclass(frozen=True)
class Limits:
    """Peak rates per second, on all threads."""

    instruction_set: str
    read_bytes: float
    copied_bytes: float  # Counting both the read and the write.
    f32_flops: float

    def least_seconds(self, read: int, written: int, f32_flops: float) -> float:
        """The time that the scarcest resource needs."""
        bandwidth = max(self.read_bytes, self.copied_bytes) if written else self.read_bytes
        return max((read + written) / bandwidth, f32_flops / self.f32_flops)


def measure() -> Limits:
    """Runs bench/limits."""
    return Limits(**json.loads(subprocess.check_output([program("limits_bench"), str(THREADS)])))
