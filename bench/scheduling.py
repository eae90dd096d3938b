"""How programs share a server: a short search beside long programs."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator

import grpc
import numpy as np

import tensord as td
from bench.calls import SERVICE
from bench.measuring import Comparison
from tensord.v1 import service_pb2

BESIDE = {f"scheduling/search beside {count} long programs": count for count in (8, 100)}
WIDTH = 384

# Each takes a tenth of a second or more, and a long program repeats one 200 times.
LONG_STEPS: dict[str, Callable[[td.Array], td.Array]] = {
    "products": lambda x: td.tanh(x @ x),
    "svd": lambda x: td.linalg.svd(x)[0],
    "inverses": td.linalg.inv,
    "eigh": lambda x: td.linalg.eigh(x)[1],
}


def searcher(session: td.Session, rows: int) -> Callable[[], None]:
    """Stores `rows` documents, and returns a search of them that checks its answer."""
    session["docs"] = td.random.normal((rows, WIDTH), seed=2, dtype=td.float32)
    query = np.asarray(session["docs"][7])
    session.define("search", lambda q: td.top_k(session["docs"] @ q, 10)[1], query)

    def search() -> None:
        if np.asarray(session.call("search", query))[0] != 7:
            raise AssertionError("the search missed the document that it was given")

    return search


def repeated(step: Callable[[td.Array], td.Array], session: td.Session) -> td.Array:
    return td.sum(functools.reduce(lambda x, _: step(x), range(200), session["matrix"]))


@contextlib.contextmanager
def long_programs(address: str, session: td.Session, count: int) -> Iterator[None]:
    """Keeps so many running in the session "busy"."""
    session["matrix"] = td.random.normal((2048, 2048), seed=1, dtype=td.float32)
    for name, step in LONG_STEPS.items():
        session.define(name, functools.partial(repeated, step, session))
    with grpc.insecure_channel(address) as channel:
        opening = service_pb2.OpenSessionRequest(name="busy").SerializeToString()
        opened = channel.unary_unary(SERVICE + "OpenSession")(opening)
        handle = service_pb2.OpenSessionResponse.FromString(opened).handle
        calls = [
            channel.unary_unary(SERVICE + "CallProgram").future(
                service_pb2.CallProgramRequest(handle=handle, name=name).SerializeToString()
            )
            for name in (list(LONG_STEPS) * count)[:count]
        ]
        time.sleep(count / 20)  # For all of them to begin.
        yield
        for call in calls:
            if not call.cancel():
                raise AssertionError(f"a long program ended early, with {call.code()}")


def milliseconds(search: Callable[[], None]) -> list[float]:
    samples = []
    for _ in range(300):
        time.sleep(0.005)
        start = time.perf_counter()
        search()
        samples.append((time.perf_counter() - start) * 1e3)
    return samples


def beside_long_programs(name: str) -> Iterator[Comparison]:
    with td.start_server() as server, contextlib.ExitStack() as stack:
        quiet = stack.enter_context(td.connect(server.address, "quiet"))
        searches = {"another session": searcher(quiet, 50_000)}
        busy = stack.enter_context(td.connect(server.address, "busy"))
        searches["their session"] = searcher(busy, 50_000)
        alone = statistics.median(milliseconds(searches["their session"]))
        with long_programs(server.address, busy, BESIDE[name]):
            for where, search in searches.items():
                worst = max(milliseconds(search))
                yield Comparison(
                    f"{name}/{where}",
                    worst,
                    alone,
                    "its idle median",
                    "ms (worst of 300)",
                    None,
                    None,
                )


def run(name_filter: str, _rounds: int) -> Iterator[Comparison]:
    """Yields the rows whose names contain the filter."""
    for name in BESIDE:
        if name_filter in name:
            yield from beside_long_programs(name)
