"""No client lets a token leave the machine without TLS, unless it is told to."""

import select
import socket

import pytest
from runner import CallError

REFUSAL = r"^INVALID_ARGUMENT.*0\.0\.0\.0.*TENSORD_ALLOW_PLAINTEXT_TOKENS"


def outside(address):
    """The same listener, by an address that is not loopback and yet leads to this machine."""
    return address.replace("127.0.0.1", "0.0.0.0")


@pytest.fixture(autouse=True)
def ipv4(monkeypatch, direct_connections):
    # Netty would take 0.0.0.0 for ::, where nothing listens.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Djava.net.preferIPv4Stack=true")


@pytest.mark.parametrize("allow", ["", "0"])
def test_a_token_is_refused_before_connecting(start, language, allow):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"0.0.0.0:{listener.getsockname()[1]}"
        run = start(language, address=address, token="secret", allow_plaintext_tokens=allow)
        with pytest.raises(CallError, match=REFUSAL):
            run("open", "")
        assert select.select([listener], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("settings", "sent"),
    [({}, None), ({"token": "secret", "allow_plaintext_tokens": 1}, "Bearer secret")],
    ids=["without a token", "allowed"],
)
def test_plain_text_goes_outside(start, language, proxy, settings, sent):
    start(language, address=outside(proxy.address), **settings)("open", "")
    assert proxy.calls[-1].headers.get("authorization") == sent


def test_a_local_address_is_never_reached_through_a_proxy(start, language, proxy, monkeypatch):
    with socket.socket() as http_proxy:  # It does not listen, so a call through it fails.
        http_proxy.bind(("127.0.0.1", 0))
        port = http_proxy.getsockname()[1]
        for name in "grpc_proxy", "https_proxy", "http_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
        java = f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts="
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", java)
        address = proxy.address.replace("127.0.0.1", "LocalHost")
        start(language, address=address, token="secret")("open", "")
    assert proxy.calls[-1].headers.get("authorization") == "Bearer secret"
