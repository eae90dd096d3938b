"""Go and Java follow a name to its new address, which their gRPC libraries would not for 30 s."""

import itertools
import socket
import socketserver
import struct
import threading

import pytest
from reference import integers, tensor_of

import tensord as td

NAME = "tensord.test"


class NameServer(socketserver.UDPServer):
    """Gives NAME one IPv4 address: to Go by DNS, and to Java in a hosts file."""

    def __init__(self, hosts):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.hosts = hosts

    def point_at(self, ip):
        self._ip = ip
        # Unlike DNS, Java's hosts file is matched by case.
        spellings = itertools.product(*({c, c.upper()} for c in NAME))
        self.hosts.write_text("".join(f"{ip} {''.join(name)}\n" for name in spellings))

    def finish_request(self, request, client_address):
        query, connection = request
        question = query[12 : query.index(0, 12) + 5]
        wants_ipv4 = question.endswith(b"\0\1\0\1")
        header = query[:2] + struct.pack(">5H", 0x8180, 1, wants_ipv4, 0, 0)
        record = struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(self._ip)
        connection.sendto(header + question + record * wants_ipv4, client_address)


@pytest.fixture
def names(tmp_path, monkeypatch, direct_connections):
    with NameServer(tmp_path / "hosts") as names:
        threading.Thread(target=names.serve_forever, args=[0.05]).start()
        monkeypatch.setenv("RUNNER_DNS", f"127.0.0.1:{names.server_address[1]}")
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Djdk.net.hosts.file={names.hosts}")
        yield names
        names.shutdown()


@pytest.mark.parametrize("language", ["go", "java"])
def test_a_server_is_found_at_its_new_address(start, language, names, tmp_path):
    data = f"--data_dir={tmp_path}/data"
    with td.start_server(data) as server:
        port = server.address.rpartition(":")[2]
        names.point_at("127.0.0.1")
        run = start(language, address=f"{NAME}:{port}", retry_seconds=10)
        run("open", "kept")
        run("upload", "x", tensor_of(7))
    with td.start_server(data, f"--listen=127.0.0.2:{port}"):
        names.point_at("127.0.0.2")
        assert integers(run("download", "x")) == 7
