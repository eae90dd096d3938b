"""Statements that upload and then write, when the server restarts between the two."""

import contextlib
import functools
import uuid

import numpy as np
import pytest

import tensord as td

SIZE = 140_000  # Over 1 MiB of float64, which is uploaded before the program that uses it.

STATEMENTS = [
    's["m"] = host',
    's["m"] = [host, host]',
    's["m"][:] = host',
    's["m"][rows] = host',
    's["m"][rows] += host',
    's["m"] += host',
    's["m"] *= s["x"] + host',
    's["m"][:] = s["x"] + host',
    's["m"] = s["x"] + host',
    's["m"] = s["x"][rows] * host',
    's["m"] = xp.asarray(host, dtype=xp.float32)',
    'append("m", host)',
    'append("m", s["x"] + host)',
    'with transaction(): s["m"] = host',
    'with transaction(): s["m"] += host; s["x"][rows] = host',
    'with transaction(): s["m"] += host; host[:] = 0',
    'with transaction(): append("m", host); del s["x"]',
    "add(xp.asarray(host))",
    "add(host.repeat(16))",  # A call carries up to 16 MiB itself.
    'add(s["x"] + host)',
    "with transaction(): add(host)",
    "add_as_text(host.repeat(16))",
]


class Restartable:
    """A server with a data directory, which comes back at the same address."""

    def __init__(self, folder):
        self._flags = f"--data_dir={folder}", f"--listen=unix:{folder}.socket"
        self.server = td.start_server(*self._flags)

    def restart(self):
        self.server.stop()
        self.server = td.start_server(*self._flags)


@pytest.fixture(scope="module")
def durable(tmp_path_factory):
    durable = Restartable(tmp_path_factory.mktemp("data"))
    yield durable
    durable.server.stop()


def operands():
    return {"host": np.arange(SIZE, dtype=float), "rows": np.arange(SIZE)[::-1]}


def with_numpy(statement, tensors):
    """Returns what the statement makes of a dict of NumPy arrays."""
    s = {name: tensor.copy() for name, tensor in tensors.items()}
    names = {"s": s, "xp": np, "transaction": contextlib.nullcontext}
    names["append"] = lambda name, more: s.update({name: np.concatenate([s[name], more])})
    names["add"] = names["add_as_text"] = lambda more: s.update(m=s["m"] + np.max(more))
    exec(statement, {**names, **operands()})
    return s


def restart_after_an_upload(s, durable, monkeypatch):
    upload = s._connection.upload_from

    def upload_and_restart(*arguments):
        monkeypatch.undo()
        info = upload(*arguments)
        durable.restart()
        return info

    monkeypatch.setattr(s._connection, "upload_from", upload_and_restart)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_write_rides_out_a_restart_after_its_upload(durable, monkeypatch, statement):
    tensors = {"m": np.full(SIZE, 2.0), "x": np.full(SIZE, 3.0)}
    with td.connect(durable.server.address, uuid.uuid4().hex, durable=True) as s:
        s.update(tensors)
        s.define("add", lambda more: s.update(m=s["m"] + td.max(more)), np.ones(1))
        restart_after_an_upload(s, durable, monkeypatch)
        names = {"s": s, "xp": td, "append": s.append, "transaction": s.transaction}
        names["add_as_text"] = lambda more: s.eval("m += max(more)", more=more)
        exec(statement, {**names, "add": functools.partial(s.call, "add"), **operands()})

        stored = {name: np.asarray(tensor) for name, tensor in s.items()}
        assert s._connection.epoch == 1
        np.testing.assert_equal(stored, with_numpy(statement, tensors))


@pytest.mark.parametrize("is_staged", [False, True])
def test_an_upsert_rides_out_a_restart_after_its_upload(durable, monkeypatch, is_staged):
    keys, numbers = [f"key {n}" for n in range(SIZE)], np.arange(SIZE)
    with td.connect(durable.server.address, uuid.uuid4().hex, durable=True) as s:
        restart_after_an_upload(s, durable, monkeypatch)
        with s.transaction() if is_staged else contextlib.nullcontext():
            added = s.table("t").upsert(keys, n=numbers)
        assert (int(added), s._connection.epoch) == (SIZE, 1)
        assert np.array_equal(s.table("t").get(keys)["n"], numbers)
