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
    lambda route: list(route.download(b"")),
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
import os, subprocess, sys, tensord as td
with td.connect(sys.argv[1]):
    children = [subprocess.run(["true"], preexec_fn=os.getpid) for _ in range(100)]
    print(*{child.returncode for child in children}, int(td.sum(td.arange(5))))
print("GRPC_ENABLE_FORK_SUPPORT" in os.environ)
"""


def test_a_connected_process_can_fork_to_run_a_program(server):
    assert run(FORKS, server.address) == ["0", "10", "False"]


# Ctrl-C arrives at each line in turn of the locking that grpcio does in Python.
INTERRUPTIONS = """
import concurrent.futures, contextlib, itertools, sys, threading, tensord as td
s, errors = td.connect(sys.argv[1]), []
def interrupt(frame, event, argument):
    global left
    if frame.f_code.co_filename not in (threading.__file__, contextlib.__file__):
        return None
    left -= 1
    if left < 0:
        raise KeyboardInterrupt
    return interrupt
with concurrent.futures.ThreadPoolExecutor(1) as other:
    for left in itertools.count():
        try:
            sys.settrace(interrupt)
            s.info()
            break
        except KeyboardInterrupt as error:
            errors.append(error)  # A notebook keeps it too.
        finally:
            sys.settrace(None)
        other.submit(s.info).result()
print(len(errors) > 10)
"""


def test_ctrl_c_in_a_call_leaves_other_threads_able_to_call(server):
    assert run(INTERRUPTIONS, server.address) == ["True"]
