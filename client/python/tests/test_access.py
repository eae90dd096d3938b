"""Tokens, TLS and durable sessions, on servers that have them."""

import concurrent.futures
import hashlib
import os
import pathlib
import signal
import subprocess

import numpy as np
import pytest

import tensord as td
from tensord._rpc.settings import is_local


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates and their keys, by file name."""
    folder = tmp_path_factory.mktemp("pem")
    for name in "server", "client":
        command = (
            "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -out {name} -keyout {name}.key"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return {path.name: path for path in folder.iterdir()}


def tls_server(pem, *flags):
    return td.start_server(f"--tls_cert={pem['server']}", f"--tls_key={pem['server.key']}", *flags)


def works(address, **options):
    with td.connect(address, **options) as s:
        s["x"] = np.arange(300_000)
        return np.asarray(s["x"])[-1] == 299_999


def test_a_token_gives_a_tenant_and_a_role(tmp_path, monkeypatch):
    entries = {"writer": "a write", "reader": "a read", "stranger": "b write"}
    (tmp_path / "tokens").write_text(
        "".join(
            f"sha256:{hashlib.sha256(k.encode()).hexdigest()} {v}\n" for k, v in entries.items()
        )
    )
    with td.start_server(f"--tokens_file={tmp_path}/tokens") as server:
        with pytest.raises(PermissionError, match="TENSORD_TOKEN"):
            td.connect(server.address)
        with pytest.raises(PermissionError):
            td.connect(server.address, token="guess")
        monkeypatch.setenv("TENSORD_TOKEN", "writer")
        assert works(server.address, session="shop")
        with td.connect(server.address, "shop", token="reader") as s:
            assert int(s["x"][5] * 2) == 10
            with pytest.raises(PermissionError):
                s["x"] = 0
        with td.connect(server.address, "shop", token="stranger") as s:
            assert list(s) == []


def test_addresses_are_local_as_for_every_client():
    table = pathlib.Path(__file__).parents[3] / "tests/languages/local.txt"
    rows = [line.split() for line in table.read_text().splitlines() if not line.startswith("#")]
    rows += [["yes", "dns:///localhost:1"], ["yes", "unix-abstract:a"], ["no", "UNIX:7070"]]
    rows += [["no", "dns:///unix:7070"], ["no", "dns://192.0.2.1/localhost:1"]]
    assert [["yes" if is_local(address) else "no", address] for _, address in rows] == rows


def test_a_token_leaves_the_machine_in_plain_text_only_on_request(relay, monkeypatch):
    # It leads to the relay, but it is no loopback address.
    address = relay.address.replace("127.0.0.1", "0.0.0.0")
    with pytest.raises(ValueError, match=f"{address}.*TENSORD_ALLOW_PLAINTEXT_TOKENS"):
        td.connect(address, token="secret")
    assert relay.received == 0
    assert works(address)
    assert works(address, token="secret", allow_plaintext_tokens=True)
    monkeypatch.setenv("TENSORD_ALLOW_PLAINTEXT_TOKENS", "1")
    assert works(address, token="secret")
    with pytest.raises(ValueError, match="plain text"):
        td.connect(address, token="secret", allow_plaintext_tokens=False)


def test_a_local_address_is_never_reached_through_a_proxy(server, relay, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://{relay.address}")
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    assert works(server.address, token="secret")
    assert relay.received == 0


def test_tls_checks_the_server(pem, monkeypatch):
    with tls_server(pem) as server:
        assert works(server.address, tls_ca=pem["server"])
        with pytest.raises(ConnectionError, match="tls=True"):
            td.connect(server.address, timeout=0)
        monkeypatch.setenv("TENSORD_RETRY_SECONDS", "1000")  # A refused certificate ends retries.
        with pytest.raises(ConnectionError, match="trusts"):
            td.connect(server.address, tls_ca=pem["client"])
        with pytest.raises(ConnectionError, match="trusts"):
            td.connect(server.address.replace("127.0.0.1", "localhost"), tls_ca=pem["server"])
        monkeypatch.setenv("TENSORD_TLS", "1")
        with pytest.raises(ConnectionError, match="trusts"):
            td.connect(server.address)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem["server"]))  # It stands for the system's roots.
        assert works(server.address)


def test_mutual_tls_checks_the_client(pem, server, monkeypatch):
    monkeypatch.setenv("TENSORD_TLS_CA", str(pem["server"]))
    with tls_server(pem, f"--tls_client_ca={pem['client']}") as strict:
        with pytest.raises(ConnectionError):
            td.connect(strict.address, timeout=0)
        assert works(strict.address, tls_cert=pem["client"], tls_key=pem["client.key"])
        monkeypatch.setenv("TENSORD_TLS_CERT", str(pem["client"]))
        monkeypatch.setenv("TENSORD_TLS_KEY", str(pem["client.key"]))
        assert works(strict.address)
    assert works(server.address, tls=False)


def test_bad_settings_are_explained(server, pem):
    for options, message in [
        ({"token": "two\nlines"}, "printable ASCII"),
        ({"peers": "no-port"}, "not HOST:PORT"),
        ({"tls": False, "tls_ca": pem["server"]}, "contradicts"),
        ({"tls_cert": pem["client"]}, "both"),
        ({"tls_ca": pem["server"].with_name("absent")}, "absent: No such file"),
        ({"tls_ca": pem["server.key"]}, "cannot use tls_ca"),
        ({"tls_cert": pem["client"], "tls_key": pem["server.key"]}, "cannot use tls_cert"),
        ({"timeout": -1}, "0 or more"),
        ({"session": "a", "durable": True}, "data_dir"),
    ]:
        with pytest.raises(ValueError, match=message):
            td.connect(server.address, **options)


def test_named_sessions_outlive_a_restart_unless_they_opt_out(tmp_path):
    choices = {"default": {}, "insists": {"durable": True}, "opts out": {"durable": False}}
    with td.start_server(f"--data_dir={tmp_path}") as server:
        for name, options in choices.items():
            with td.connect(server.address, name, **options) as s:
                s["x"] = 1
        with pytest.raises(ValueError, match="opts out"):
            td.connect(server.address, "opts out", durable=True)
    with td.start_server(f"--data_dir={tmp_path}") as server:
        for name in choices:
            with td.connect(server.address, name) as s:
                assert ("x" in s) == (name != "opts out")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_writes_apply_once_across_restarts(tmp_path, how):
    def count():
        s["calls"] += 1

    def write():
        rounds = 0
        while not done:
            s["adds"] += 1
            s.call("count")
            rounds += 1
        return rounds

    flags, done = (f"--listen=unix:{tmp_path}/socket", f"--data_dir={tmp_path}/data"), False
    server = td.start_server(*flags)
    try:
        with (
            td.connect(server.address, "a") as s,
            td.connect(server.address, "a") as watcher,
            concurrent.futures.ThreadPoolExecutor() as pool,
        ):
            s["adds"] = s["calls"] = 0
            s.define("count", count)
            writing = pool.submit(write)
            try:
                for _ in range(3):
                    watcher.wait("calls", newer_than=watcher.version("calls"), timeout=30)
                    os.kill(server.pid, how)
                    server.stop()
                    server = td.start_server(*flags)
            finally:
                done = True
                rounds = writing.result()
            assert (int(s["adds"]), int(s["calls"])) == (rounds, rounds)
    finally:
        server.stop()
