"""Addresses, leases, tokens and TLS, from every client to real servers."""

import hashlib
import socket
import subprocess
import time

import pytest
from reference import assert_same, tensor
from runner import LANGUAGES, CallError

import tensord as td

ONE = tensor("i32[] 00000001")
TOKEN = "a-token-for-the-tests"


def assert_works(run):
    run("open", "")
    run("upload", "x", ONE)
    assert_same(run("download", "x"), ONE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A tokens file, an authority, and the certificates that it gave a server and a client."""
    folder = tmp_path_factory.mktemp("credentials")
    (folder / "tokens").write_text(f"sha256:{hashlib.sha256(TOKEN.encode()).hexdigest()} t write\n")
    issued = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "-addext keyUsage=keyCertSign",
        "server": f"{issued} -addext subjectAltName=IP:127.0.0.1",
        "client": f"{issued} -addext extendedKeyUsage=clientAuth",
    }.items():
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def guarded(files):
    """The settings that reach a server which demands a token and a client certificate."""
    with td.start_server(
        f"--tokens_file={files}/tokens",
        f"--tls_cert={files}/server.pem",
        f"--tls_key={files}/server.key",
        f"--tls_client_ca={files}/ca.pem",
    ) as server:
        yield {
            "address": server.address,
            "token": TOKEN,
            "tls_ca": files / "ca.pem",
            "tls_cert": files / "client.pem",
            "tls_key": files / "client.key",
        }


def test_mutual_tls_and_a_token_that_ends_with_the_newline_of_its_file(start, language, guarded):
    assert_works(start(language, **guarded | {"token": f"{TOKEN}\n"}))


@pytest.mark.parametrize(
    ("change", "error"),
    [
        pytest.param({"token": "another"}, "^UNAUTHENTICATED", id="a wrong token"),
        pytest.param({"tls_ca": "missing.pem"}, "missing.pem", id="a missing file"),
        pytest.param({"token": "two\nlines"}, "^INVALID_ARGUMENT.*token", id="a malformed token"),
    ],
)
def test_wrong_credentials_are_a_typed_error(start, language, guarded, change, error):
    with pytest.raises(CallError, match=error):
        start(language, retry_seconds=0, **guarded | change)("open", "")


def test_a_server_that_the_system_does_not_trust_is_refused_at_once(start, language, guarded):
    # gRPC's C core does not tell this apart from other failures to connect.
    seconds = 0 if language in ("cpp", "python") else 3600
    with pytest.raises(CallError, match=r"^UNAVAILABLE"):
        start(language, retry_seconds=seconds, **guarded | {"tls_ca": ""})("open", "")


def test_an_interceptor_sees_every_call(start, language, proxy):
    run = start(language, address=proxy.address)
    assert_works(run)
    run("increment", "x", 1, "")
    assert {call.headers.get("x-runner") for call in proxy.calls} == {"yes"}


def test_tls_never_falls_back_to_plain_text(start, language, server):
    with pytest.raises(CallError, match=r"^UNAVAILABLE"):
        start(language, address=server.address, tls=1, retry_seconds=0)("open", "")


def test_an_address_where_nothing_listens_is_named(start, language):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(CallError, match=f"^UNAVAILABLE.*{address}"):
            start(language, address=address, retry_seconds=0.1)("open", "")


def test_idle_sessions_outlast_their_lease_on_a_unix_socket(start, tmp_path_factory):
    path = tmp_path_factory.mktemp("unix") / "socket"
    with td.start_server(f"--listen=unix:{path}", "--handle_ttl=6s") as server:
        runners = []
        for language in LANGUAGES:
            runners.append(start(language, address=server.address))
            assert_works(runners[-1])
        time.sleep(7)
        for run in runners:
            assert_same(run("download", "x"), ONE)


def test_a_named_session_outlasts_a_restart_unless_it_opts_out(start, language, tmp_path_factory):
    folder = tmp_path_factory.mktemp("restart")
    flags = f"--listen=unix:{folder}/socket", f"--data_dir={folder}/data"
    with td.start_server(*flags) as server:
        kept, brief, private = (start(language, address=server.address) for _ in range(3))
        kept("open", "kept")
        kept("upload", "x", ONE)
        brief("open", "brief", "in_memory")
        brief("upload", "x", ONE)
        assert_works(private)
    with td.start_server(*flags):
        assert_same(kept("download", "x"), ONE)
        for lost in brief, private:
            with pytest.raises(CallError, match=r"^FAILED_PRECONDITION SERVER_RESTARTED"):
                lost("download", "x")
