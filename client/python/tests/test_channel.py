"""What the client must survive in gRPC itself. Each test has a process of its own, to be killed."""

import contextlib
import os
import socketserver
import struct
import subprocess
import sys
import threading

import pytest


def run(script, *arguments, **environment):
    inherited = {k: v for k, v in os.environ.items() if k != "GRPC_ENABLE_FORK_SUPPORT"}
    return subprocess.check_output(
        [sys.executable, "-c", script, *arguments],
        env={**inherited, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
        text=True,
        timeout=60,
    ).split()


class ErrorPages(socketserver.StreamRequestHandler):
    """An HTTP/2 proxy that has no backend, and answers every call as HAProxy or nginx would."""

    DATA, HEADERS, SETTINGS = 0, 1, 4
    END_STREAM, ACK, END_HEADERS = 1, 1, 4
    disable_nagle_algorithm = True

    def send(self, kind, flags, stream, payload=b""):
        self.wfile.write(struct.pack(">xHBBI", len(payload), kind, flags, stream) + payload)

    def handle(self):
        with contextlib.suppress(OSError):
            self.rfile.read(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
            self.send(self.SETTINGS, 0, 0)
            while len(head := self.rfile.read(9)) == 9:
                size, kind, flags, stream = struct.unpack(">IBBI", b"\0" + head)
                self.rfile.read(size)
                if kind == self.SETTINGS and flags != self.ACK:
                    self.send(self.SETTINGS, self.ACK, 0)
                elif kind == self.HEADERS:
                    self.send(self.HEADERS, self.END_HEADERS, stream, b"\x08\x03503")
                    self.send(self.DATA, self.END_STREAM, stream, b"Service Unavailable")


@pytest.fixture
def error_pages():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), ErrorPages) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


# gRPC frees a block of 56 bytes just before it last touches a call that it has cancelled. Pausing
# there now and then, as a busy machine may, loses the race in dozens of calls instead of 50,000.
SLOW_FREE = """
#include <malloc.h>
#include <unistd.h>
void __libc_free(void* block);
void free(void* block) {
  static unsigned count;
  size_t size = malloc_usable_size(block);
  __libc_free(block);
  if (size == 56 && ++count % 7 == 0 && gettid() != getpid()) usleep(1500);
}
"""

REFUSED_CALLS = """
import concurrent.futures, sys, tensord as td
from tensord._rpc.route import Route
from tensord._rpc.settings import Settings
calls = [
    lambda route: route.call("Execute", b""),
    lambda route: route.upload([b"", b""]),
    lambda route: list(route.download("Download", b"")),
]
def refusals(call):
    route, count = Route(Settings(sys.argv[1], "", None, ())), 0
    for _ in range(40):
        try:
            call(route)
        except td.SessionError as error:
            count += "503" in str(error)
    return count
with concurrent.futures.ThreadPoolExecutor(6) as threads:
    print(sum(threads.map(refusals, calls * 2)))
"""


def test_a_proxys_error_pages_do_not_corrupt_the_heap(error_pages, tmp_path):
    library = tmp_path / "slow_free.so"
    compiler = ["clang", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=SLOW_FREE, text=True, check=True)
    # glibc then fills what is freed, so that using it has consequences.
    output = run(REFUSED_CALLS, error_pages, LD_PRELOAD=str(library), MALLOC_PERTURB_="165")
    assert output == ["240"]


FORKS = """
import multiprocessing, os, subprocess, sys, threading, numpy as np, tensord as td
def with_preexec_fn():
    return subprocess.run(["true"], preexec_fn=os.getpid).returncode
def by_hand():
    if (child := os.fork()) == 0:
        os.closerange(3, 1024)
        os.execlp("true", "true")
    return os.waitpid(child, 0)[1]
def spawned():
    child = multiprocessing.get_context("spawn").Process(target=os.getpid)
    child.start()
    child.join()
    return child.exitcode
def keep_calling():
    while not done.wait(0.001):
        s["x"] = np.ones(140_000)
with td.connect(sys.argv[1]) as s:
    done, caller = threading.Event(), threading.Thread(target=keep_calling)
    caller.start()
    statuses = {start() for start in [with_preexec_fn, by_hand] * 60 + [spawned] * 2}
    done.set()
    caller.join()
    print(*statuses, int(td.sum(s["x"])))
print("GRPC_ENABLE_FORK_SUPPORT" in os.environ)
"""


def test_a_process_can_start_children_while_its_calls_are_under_way(server):
    output = run(FORKS, server.address, PYTHONWARNINGS="ignore::DeprecationWarning")
    assert output == ["0", "140000", "False"]


# Ctrl-C arrives in turn wherever Python looks for signals: where a function starts or has returned.
# That includes the locking that grpcio does in Python.
INTERRUPTIONS = """
import concurrent.futures, contextlib, sys, numpy as np, tensord as td
from tensord.v1.service_pb2 import CloseSessionRequest
s, errors = td.connect(sys.argv[1], sys.argv[2]), []
connection, s["x"] = s._connection, [1]
places, known = set(), -1
def refusal():
    with contextlib.suppress(KeyError):
        connection.tensor_info("absent")
call = {
    "reply": connection.session_info,
    "refusal": refusal,
    "upload": lambda: connection.upload("x", np.ones(1)),
    "download": lambda: connection.download("x"),
    "reopening": connection.session_info,
}[sys.argv[2]]
def lose_the_handle():
    if sys.argv[2] == "reopening":
        connection.unary("CloseSession", CloseSessionRequest())
def interrupt(frame, event, argument):
    place = frame.f_code, frame.f_lasti, frame.f_back and frame.f_back.f_code
    if event in ("call", "c_return") and place not in places:
        places.add(place)
        raise KeyboardInterrupt
with concurrent.futures.ThreadPoolExecutor(1) as other:
    while len(places) > known:
        known = len(places)
        lose_the_handle()
        try:
            sys.setprofile(interrupt)
            call()
        except KeyboardInterrupt as error:
            errors.append(error)  # A notebook keeps it too.
        finally:
            sys.setprofile(None)
        other.submit(connection.upload, "y", np.ones(1)).result()
s["large"] = np.ones(300_000)
print(len(errors) > 30, int(td.sum(s["large"])))
"""


@pytest.mark.parametrize("call", ["reply", "refusal", "upload", "download", "reopening"])
def test_after_ctrl_c_anywhere_in_a_call_every_thread_can_upload(server, call):
    assert run(INTERRUPTIONS, server.address, call) == ["True", "300000"]
