"""The benchmarks that are written in C++."""

import json
import subprocess
from collections.abc import Iterator

from bench import machine
from bench.measuring import Comparison


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields each row as soon as its program prints it."""
    del rounds  # Each of their rows knows how many it needs.
    for name in ("direct_bench", "kernels_bench", "transport_bench"):
        command = [str(machine.program(name)), name_filter]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            for line in process.stdout:
                yield Comparison(**json.loads(line))
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
