"""Loads CSV files: `tensorctl put`, from its start to the commit, against pandas.read_csv."""

import functools
import pathlib
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import tensord as td
from bench import machine, measuring
from bench.measuring import Comparison

SHAPE = 100_000, 50


def tables() -> dict[str, Any]:
    random = np.random.default_rng(0)
    floats = random.standard_normal(SHAPE)
    return {
        "files/csv of 17-digit floats": floats,
        "files/csv of prices": np.round(floats * 100, 2),
        "files/csv of integers": random.integers(10_000, size=SHAPE),
    }


def compare(name: str, table: Any, path: pathlib.Path, rounds: int) -> Comparison:
    pd.DataFrame(table).add_prefix("column ").to_csv(path, index=False)
    with td.start_server() as server, td.connect(server.address, "default") as session:
        put = [machine.program("tensorctl"), "put", "x", path, f"--address={server.address}"]
        work = {
            "tensord": functools.partial(subprocess.run, put, check=True, capture_output=True),
            "pandas": functools.partial(pd.read_csv, path),
        }
        row = measuring.race(name, work, rounds)
        np.testing.assert_array_equal(np.asarray(session["x"]), table, strict=True)
    return row


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for each file whose name contains the filter."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables().items():
            if name_filter in name:
                yield compare(name, table, pathlib.Path(folder, "table.csv"), rounds)
