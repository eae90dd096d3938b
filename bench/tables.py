"""A table of products at two sizes: single rows, bulk loading, and exact search under a filter."""

import contextlib
import functools
import itertools
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures

import numpy as np

import tensord as td
from bench import machine, measuring, table_peers
from bench.measuring import Comparison
from bench.search import WIDTH, Host, K
from bench.table_peers import Products

SIZES = 100_000, 1_000_000
SHARES = {"1%": 0.01, "30%": 0.3, "all": 1.0}
ROW_CALLS = "upsert of a row", "upsert of a new row", "get of a row"
DURABLE_UPSERTS, MOST_KILOBYTES = 300, 100

Calls = dict[str, Callable[[], object]]


def load(table: td.Table, products: Products) -> td.Table:
    table.upsert(products.keys, vec=products.vectors, price=products.prices)
    return table


def random_rows(products: Products) -> Iterator[int]:
    return itertools.cycle(np.random.default_rng(0).permutation(len(products.keys)).tolist())


def row_calls(table: td.Table, products: Products) -> Calls:
    """Each call takes another row, so that none is in the CPU's cache."""
    rows, numbers = random_rows(products), itertools.count()

    def upsert(*, is_new: bool) -> None:
        row = next(rows)
        key = f"new-{next(numbers)}" if is_new else products.keys[row]
        vector, price = products.vectors[row : row + 1], products.prices[row : row + 1]
        if table.upsert([key], vec=vector, price=price) != is_new:
            raise AssertionError(f"the upsert of {key!r} miscounted")

    calls = (
        functools.partial(upsert, is_new=False),
        functools.partial(upsert, is_new=True),
        lambda: table.get([products.keys[next(rows)]])["vec"][0],
    )
    return dict(zip(ROW_CALLS, calls, strict=True))


def bulk_loading(name: str, session: td.Session, products: Products, rounds: int) -> Comparison:
    """The plain upload is of the vectors alone. Deleting is not timed."""
    work: Calls = {
        "table": lambda: load(session.table("bulk"), products),
        "plain": lambda: session.__setitem__("plain", products.vectors),
    }
    seconds: dict[str, list[float]] = {who: [] for who in work}
    for _, (who, call) in itertools.product(range(rounds), work.items()):
        seconds[who] += measuring.take_turn(call, 1e-9)
        session.table("bulk").drop()
        session.pop("plain", None)
    ours, theirs = (products.vectors.nbytes / 1e9 / statistics.median(seconds[who]) for who in work)
    spread = measuring.spread(seconds["table"])
    return Comparison(name, ours, theirs, "a plain upload", "GB/s", spread, ours / theirs, 0.5)


def written_bytes(pid: int) -> int:
    """Waits until a process has stopped writing, and returns what it has written to files."""

    def read() -> int:
        lines = pathlib.Path(f"/proc/{pid}/io").read_text().splitlines()
        # The first counts whole pages, and is 0 on some file systems.
        counts = dict(line.split(": ") for line in lines)
        return max(int(counts["write_bytes"]), int(counts["wchar"]))

    before, after = -1, read()
    while after != before:
        time.sleep(1)
        before, after = after, read()
    return after


def durable_upserts(name: str, products: Products) -> Comparison:
    with (
        tempfile.TemporaryDirectory() as folder,
        td.start_server(f"--data_dir={folder}") as server,
        td.connect(server.address, "shop", durable=True) as session,
    ):
        calls = row_calls(load(session.table("products"), products), products)
        before = written_bytes(server.pid)
        for call in itertools.islice(itertools.cycle(ROW_CALLS[:2]), DURABLE_UPSERTS):
            calls[call]()
        ours = (written_bytes(server.pid) - before) / 1e3 / DURABLE_UPSERTS
    return Comparison(name, ours, MOST_KILOBYTES, "the bound", "KB", None, MOST_KILOBYTES / ours, 1)


def search(table: td.Table, most: float, q: Host) -> list[int]:
    hits = table.search("vec", q, K, where="price < most", parameters={"most": most})
    return [int(key.removeprefix("sku-")) for key in hits["key"].tolist()]


def against_peers(
    names: Mapping[str, str], table: td.Table, products: Products, rounds: int
) -> Iterator[Comparison]:
    """`names` has the name of the row for each wanted share or call."""
    queries = np.random.default_rng(1).standard_normal((3, WIDTH), np.float32)
    with (
        table_peers.in_qdrant(products) as qdrant,
        futures.ThreadPoolExecutor(machine.THREADS) as pool,
    ):
        faiss = table_peers.Faiss(products, pool)
        for share, most in SHARES.items():
            if share not in names:
                continue
            searches = {
                "tensord": functools.partial(search, table, most),
                **qdrant.searches(most),
                **faiss.searches(most),
                **table_peers.numpy_searches(products, most),
            }
            for q in queries:
                found = {who: list(call(q)) for who, call in searches.items()}
                if any(rows != found["tensord"] for rows in found.values()):
                    raise AssertionError(f"they find different rows: {found}")
            work = {who: functools.partial(call, queries[0]) for who, call in searches.items()}
            yield measuring.race(names[share], work, rounds, target=2)
        ours, rows = row_calls(table, products), random_rows(products)
        theirs: Calls = {
            ROW_CALLS[0]: lambda: qdrant.upsert([next(rows)]),
            ROW_CALLS[2]: lambda: qdrant.get(next(rows)),
        }
        for call, peer in theirs.items():
            if call in names:
                work = {"tensord": ours[call], "Qdrant, in process": peer}
                yield measuring.race(names[call], work, rounds)


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields the rows whose names contain the filter. "tables/100,000" picks the small size."""

    def wanted(prefix: str, labels: Mapping[str, str]) -> dict[str, str]:
        names = {key: f"tables/{prefix}/{label}" for key, label in labels.items()}
        return {key: name for key, name in names.items() if name_filter in name}

    races = {share: f"search that keeps {share}" for share in SHARES}
    races |= {call: call for call in (ROW_CALLS[0], ROW_CALLS[2])}
    loads = {"bulk": "bulk loading", "durable": "written by a durable upsert"}
    growth = wanted("growth", {call: f"{call} at {SIZES[1]:,} rows" for call in ROW_CALLS})
    calls: list[Calls] = []
    with contextlib.ExitStack() as stack:
        session = functools.cache(lambda: stack.enter_context(machine.session()))
        for rows in SIZES:
            loading, racing = wanted(f"{rows:,} rows", loads), wanted(f"{rows:,} rows", races)
            if not (loading or racing or growth):
                continue
            products = Products.random(rows)
            if "durable" in loading:
                yield durable_upserts(loading["durable"], products)
            if "bulk" in loading:
                yield bulk_loading(loading["bulk"], session(), products, rounds)
            if racing or growth:
                table = load(session().table(f"products {rows}"), products)
                calls.append(row_calls(table, products))
            if racing:
                yield from against_peers(racing, table, products, rounds)
        for call, name in growth.items():
            work = {"tensord": calls[1][call], f"at {SIZES[0]:,} rows": calls[0][call]}
            yield measuring.race(name, work, rounds, target=0.9)
