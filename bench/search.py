"""Exact search of a stored matrix, against NumPy and FAISS in process."""

import contextlib
import functools
import statistics
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import faiss
import ml_dtypes
import numpy as np

import tensord as td
from bench import cases, machine, measuring
from bench.measuring import Comparison

ROWS, WIDTH = cases.USUAL.documents
K, CALLERS, WRITES_PER_SECOND = 10, 32, 100
CROWD_SECONDS = 1.0

Host = np.ndarray[Any, Any]
# Takes a query, or a matrix of them, and gives the best rows.
Search = Callable[[Host], Any]


def best(scores: Host) -> Host:
    ids: Host = cases.top_10(np, scores)[1]
    return ids


class Catalogue:
    """The same rows in a session, in NumPy, and in FAISS."""

    def __init__(self, session: td.Session) -> None:
        self.session = session
        session["docs"] = td.random.normal((ROWS, WIDTH), seed=1, dtype=td.float32)
        self.docs = np.asarray(session["docs"])
        self.norms = np.sqrt(np.vecdot(self.docs, self.docs))
        self.queries = np.random.default_rng(2).standard_normal((CALLERS, WIDTH), np.float32)

    def program(self, scores: str, mode: str = "largest") -> Search:
        self.session.define("search", f"top_k({scores}, {K}, mode={mode!r})", signature="q: f32")
        return lambda q: np.asarray(self.session.call("search", q)[1])

    @functools.cached_property
    def by_dot(self) -> Any:
        return flat(faiss.IndexFlatIP, self.docs)


def flat(kind: Any, rows: Host) -> Any:
    index = kind(WIDTH)
    index.add(rows)
    return index


def by_faiss(index: Any, parameters: Any = None) -> Search:
    def search(q: Host) -> Any:
        return index.search(np.atleast_2d(q), K, params=parameters)[1].reshape(*q.shape[:-1], K)

    return search


def dot(c: Catalogue) -> dict[str, Search]:
    return {
        "tensord": c.program("q @ docs.T"),
        "NumPy": lambda q: best(q @ c.docs.T),
        "FAISS": by_faiss(c.by_dot),
    }


def distance(c: Catalogue) -> dict[str, Search]:
    halves = c.norms**2 / 2
    return {
        "tensord": c.program("linalg.vector_norm(docs - q, axis=1)", "smallest"),
        "NumPy": lambda q: best(c.docs @ q - halves),
        "FAISS": by_faiss(flat(faiss.IndexFlatL2, c.docs)),
    }


def cosine(c: Catalogue) -> dict[str, Search]:
    norms = "linalg.vector_norm(docs, axis=1) * linalg.vector_norm(q)"
    return {
        "tensord": c.program(f"docs @ q / ({norms})"),
        "NumPy": lambda q: best(c.docs @ q / c.norms),
        "FAISS": by_faiss(flat(faiss.IndexFlatIP, c.docs / c.norms[:, None])),
    }


def masked(c: Catalogue) -> dict[str, Search]:
    c.session["mask"] = mask = np.random.default_rng(3).random(ROWS) < 0.01
    selector = faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
    return {
        "tensord": c.program("where(mask, docs @ q, -inf)"),
        "FAISS": by_faiss(c.by_dot, faiss.SearchParameters(sel=selector)),
    }


def halves(dtype: Any, c: Catalogue) -> dict[str, Search]:
    c.session["halves"] = td.astype(c.session["docs"], dtype)
    widened = np.asarray(td.astype(c.session["halves"], td.float32))
    return {"tensord": c.program("halves @ q"), "NumPy in f32": lambda q: best(widened @ q)}


# Each row's contestants, how many queries a call has, and its target.
RACES: dict[str, tuple[Callable[[Catalogue], dict[str, Search]], int, float | None]] = {
    "search/dot": (dot, 1, 4),
    "search/L2": (distance, 1, 4),
    "search/cosine": (cosine, 1, 4),
    "search/mask that keeps 1%": (masked, 1, 1.5),
    f"search/{CALLERS} queries in one call": (dot, CALLERS, None),
    "search/dot in f16": (functools.partial(halves, np.float16), 1, None),
    "search/dot in bf16": (functools.partial(halves, ml_dtypes.bfloat16), 1, None),
}
CROWD = f"search/{CALLERS} callers"
WRITTEN = f"{CROWD} under {WRITES_PER_SECOND} writes a second"


def race(name: str, c: Catalogue, rounds: int) -> Comparison:
    contestants, count, target = RACES[name]
    searches = contestants(c)
    q = c.queries[0] if count == 1 else c.queries[:count]
    for search in searches.values():
        np.testing.assert_array_equal(searches["tensord"](q), search(q))
    work = {who: functools.partial(search, q) for who, search in searches.items()}
    return measuring.race(name, work, rounds, target=target)


def write_steadily(session: td.Session, docs: Host, seconds: float) -> float:
    """Overwrites random rows with what they hold, so that no answer changes. Returns its rate."""
    rows = np.random.default_rng().integers(ROWS, size=round(seconds * WRITES_PER_SECOND))
    stored, start = session["docs"], time.perf_counter()
    for count, row in enumerate(rows.tolist()):
        time.sleep(max(0, start + count / WRITES_PER_SECOND - time.perf_counter()))
        stored[row] = docs[row]
        if time.perf_counter() > start + seconds:
            return (count + 1) / seconds
    return WRITES_PER_SECOND


def crowds(c: Catalogue, names: Sequence[str], rounds: int) -> Iterator[Comparison]:
    peers = dot(c)
    del peers["tensord"]
    peers["NumPy's vecdot"] = lambda q: best(np.vecdot(c.docs, q))  # On the caller's thread.

    def caller(session: td.Session, q: Host, expected: Host) -> None:
        if not np.array_equal(np.asarray(session.call("search", q)[1]), expected):
            raise AssertionError("a caller got other rows than NumPy finds")

    with contextlib.ExitStack() as stack, futures.ThreadPoolExecutor(1) as pool:
        callers = []
        for q, expected in zip(c.queries, peers["NumPy"](c.queries), strict=True):
            session = stack.enter_context(td.connect(c.session.address, c.session.name))
            callers.append(functools.partial(caller, session, q, expected))
        measuring.rate(callers, CROWD_SECONDS / 4)
        alone, written, writes = [], [], []
        for _ in range(rounds):
            alone.append(measuring.rate(callers, CROWD_SECONDS))
            if WRITTEN in names:
                writer = pool.submit(write_steadily, c.session, c.docs, CROWD_SECONDS)
                written.append(measuring.rate(callers, CROWD_SECONDS))
                writes.append(writer.result())

    def row(name: str, ours: list[float], theirs: float, peer: str, target: float) -> Comparison:
        median, spread = statistics.median(ours), measuring.spread(ours)
        return Comparison(name, median, theirs, peer, "per s", spread, median / theirs, target)

    if CROWD in names:
        theirs, peer = max(
            (
                measuring.rate(
                    [functools.partial(search, c.queries[0])] * threads, CROWD_SECONDS / 2
                ),
                who,
            )
            for who, search in peers.items()
            for threads in {1, machine.THREADS}
        )
        yield row(CROWD, alone, theirs, peer, 10)
    if WRITTEN in names:
        peer = f"without the {statistics.mean(writes):.0f} that went through"
        yield row(WRITTEN, written, statistics.median(alone), peer, 0.8)


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    races = [name for name in RACES if name_filter in name]
    crowded = [name for name in (CROWD, WRITTEN) if name_filter in name]
    if not races and not crowded:
        return
    with machine.session() as private, td.connect(private.address, uuid.uuid4().hex) as session:
        catalogue = Catalogue(session)
        for name in races:
            yield race(name, catalogue, rounds)
        if crowded:
            yield from crowds(catalogue, crowded, rounds)
