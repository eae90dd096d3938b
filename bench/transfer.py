"""Moves a NumPy array to and from tensord, a bare gRPC server, Redis and Arrow Flight."""

import contextlib
import socket
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import grpc
import numpy as np
import pyarrow as pa
import redis
from pyarrow import flight

import tensord as td
from bench import machine, measuring
from bench.measuring import Comparison
from tensord.v1 import service_pb2

BYTES = 256 << 20
CHUNK = 1 << 20
SERVICE = "/tensord.v1.TensorService/"
PEERS = ("bare grpcio", "Redis", "Arrow Flight")

# An upload and a download. The download returns the array.
Mover = tuple[Callable[[], object], Callable[[], Any]]


@contextlib.contextmanager
def started(command: list[str], ready: str = "") -> Iterator[str]:
    """Runs a server, and gives the first line of its output that contains `ready`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield next(line for line in process.stdout if ready in line).strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def with_tensord(data: Any) -> Iterator[Mover]:
    with td.start_server() as server, td.connect(server.address) as session:
        yield lambda: session.__setitem__("x", data), lambda: np.asarray(session["x"])


@contextlib.contextmanager
def with_grpcio(data: Any) -> Iterator[Mover]:
    """Generated messages on a default channel. The server keeps nothing."""
    with (
        started([str(machine.program("bare_server")), "127.0.0.1:0"]) as line,
        grpc.insecure_channel(line.split()[-1]) as channel,
    ):
        send = channel.stream_unary(SERVICE + "Upload", service_pb2.UploadRequest.SerializeToString)
        receive = channel.unary_stream(
            SERVICE + "Download",
            service_pb2.DownloadRequest.SerializeToString,
            service_pb2.DownloadResponse.FromString,
        )
        starts = range(0, BYTES, CHUNK)

        def upload() -> None:
            send(service_pb2.UploadRequest(data=data[at : at + CHUNK].tobytes()) for at in starts)

        def download() -> Any:
            array = np.empty_like(data)
            replies = receive(service_pb2.DownloadRequest(name=str(BYTES)))
            for at, reply in zip(starts, replies, strict=True):
                array[at : at + CHUNK] = np.frombuffer(reply.data, np.uint8)
            return array

        yield upload, download


@contextlib.contextmanager
def with_redis(data: Any) -> Iterator[Mover]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with started(command, "Ready to accept"), redis.Redis("127.0.0.1", port) as client:
        yield lambda: client.set("x", data.data), lambda: np.frombuffer(client.get("x"), np.uint8)


@contextlib.contextmanager
def with_flight(data: Any) -> Iterator[Mover]:
    with (
        started([sys.executable, "-m", "bench.flight_server"]) as port,
        flight.connect(f"grpc://127.0.0.1:{port}") as client,
    ):
        table = pa.table({"x": data})

        def upload() -> None:
            writer, _ = client.do_put(flight.FlightDescriptor.for_path("x"), table.schema)
            with writer:
                writer.write_table(table, max_chunksize=CHUNK)

        yield upload, lambda: client.do_get(flight.Ticket("x")).read_all()["x"].to_numpy()


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for each direction and peer."""
    names = ["transport/numpy/upload", "transport/numpy/download"]
    if not any(name_filter in name for name in names):
        return
    data = np.random.default_rng(0).integers(256, size=BYTES, dtype=np.uint8)
    with contextlib.ExitStack() as servers:
        contestants = (with_tensord, with_grpcio, with_redis, with_flight)
        movers = {
            name: servers.enter_context(contestant(data))
            for name, contestant in zip(["tensord", *PEERS], contestants, strict=True)
        }
        for name, (upload, download) in movers.items():
            upload()
            if name != "bare grpcio" and not np.array_equal(download(), data):
                raise AssertionError(f"{name} gave back other bytes")
        for direction, name in enumerate(names):
            work = {contestant: mover[direction] for contestant, mover in movers.items()}
            samples = measuring.interleave(work, rounds)
            rates = {key: BYTES / 1e9 / statistics.median(samples[key]) for key in samples}
            ours, spread = rates["tensord"], measuring.spread(samples["tensord"])
            for peer in PEERS:
                theirs = rates[peer]
                yield Comparison(name, ours, theirs, peer, "GB/s", spread, ours / theirs)
