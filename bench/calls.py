"""What the Python client adds to a small request, against grpcio sending it ready-made."""

import functools
import statistics
from collections.abc import Iterator

import grpc
import numpy as np

import tensord as td
from bench import measuring
from bench.measuring import Comparison
from tensord.v1 import program_pb2, service_pb2

SERVICE = "/tensord.v1.TensorService/"
EVALUATE, CALL = "transport/python/evaluate a sum", "transport/python/call a program"


def empty_round_trip() -> float:
    """The seconds that grpcio takes for a ready-made call that gives the server no work."""
    with td.start_server() as server, grpc.insecure_channel(server.address) as channel:
        call = functools.partial(channel.unary_unary(SERVICE + "GetServerInfo"), b"")
        return statistics.median(measuring.interleave({"empty": call}, 3)["empty"])


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for a deferred op and for a stored program."""
    names = [name for name in (EVALUATE, CALL) if name_filter in name]
    if not names:
        return
    with (
        td.start_server() as server,
        td.connect(server.address, "calls") as session,
        grpc.insecure_channel(server.address) as channel,
    ):
        query = session["x"] = np.ones(16, np.float32)
        x = session["x"]
        session.define("dot", lambda q: x @ q, query)

        opening = service_pb2.OpenSessionRequest(name="calls").SerializeToString()
        opened = channel.unary_unary(SERVICE + "OpenSession")(opening)
        handle = service_pb2.OpenSessionResponse.FromString(opened).handle
        step = {
            "inputs": [{"stored": "x"}],
            "outputs": ["y"],
            "reduce": {"function": "FUNCTION_SUM"},
        }
        execute = service_pb2.ExecuteRequest(
            handle=handle, program={"steps": [step], "store": [{"name": "$y", "local": "y"}]}
        )
        literal = {"dtype": "DTYPE_F32", "shape": query.shape, "data": query.tobytes()}
        call = service_pb2.CallProgramRequest(handle=handle, name="dot")
        call.arguments["q"].MergeFrom(program_pb2.Operand(literal=literal))

        cases = {
            EVALUATE: (lambda: td.evaluate(td.sum(x)), "Execute", execute),
            CALL: (lambda: np.asarray(session.call("dot", query)), "CallProgram", call),
        }
        for name in names:
            ours, method, request = cases[name]
            stub = channel.unary_unary(SERVICE + method)
            bare = functools.partial(stub, request.SerializeToString())
            samples = measuring.interleave({"tensord": ours, "bare": bare}, rounds)
            mine, theirs = (statistics.median(samples[key]) * 1e6 for key in ("tensord", "bare"))
            spread = measuring.spread(samples["tensord"])
            yield Comparison(name, mine, theirs, "bare grpcio", "us", spread, mine / theirs)
