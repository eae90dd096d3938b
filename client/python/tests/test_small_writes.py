"""Writes of a few rows to a tensor that nearly fills its session, so that no copy would fit."""

import numpy as np
import pytest

import tensord as td

ROWS, WIDTH = 28 << 10, 256


@pytest.fixture(scope="module")
def tight_server():
    with td.start_server("--session_memory_limit=32MiB") as server:
        yield server


def add_twice(s):
    s["x"][1] += 2
    s["x"][1] += s["x"][ROWS - 1]
    s["x"][ROWS - 1] -= 1


def scatter(s):
    for _ in range(2):
        s["x"] = td.scatter_add(
            s["x"], td.asarray([1, 1, ROWS - 1]), td.asarray([[0.5], [1], [-0.5]])
        )


def add_at(s):
    np.add.at(s["x"], [1, 1, ROWS - 1], [[1], [2], [-1]])


def add_at_elements(s):
    np.add.at(s["x"], ([1, 1], [-1, WIDTH - 1]), 1.5)
    np.subtract.at(s["x"], ([ROWS - 1], -1), 1)


def write_out(s):
    np.add(s["x"][1], 3, out=s["x"][1])
    s["x"][-1].fill(0)


@pytest.mark.parametrize("change", [add_twice, scatter, add_at, add_at_elements, write_out])
@pytest.mark.parametrize("how", ["directly", "in a transaction", "as a program"])
def test_rows_change_in_place(tight_server, change, how):
    with td.connect(tight_server.address) as s:
        s["x"] = np.ones((ROWS, WIDTH), np.float32)
        if how == "directly":
            change(s)
        elif how == "in a transaction":
            with s.transaction():
                change(s)
        else:
            s.define("change", lambda: change(s))
            s.call("change")
        s.append("x", np.full(WIDTH, 7, np.float32))
        expected = np.ones(ROWS + 1)
        expected[[1, ROWS - 1, ROWS]] = 4, 0, 7
        np.testing.assert_array_equal(np.asarray(s["x"][:, -1]), expected)
