"""The same products in Qdrant, FAISS and NumPy, each set up for exact search under a filter."""

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import faiss
import numpy as np
import qdrant_edge as qdrant

from bench import machine
from bench.search import WIDTH, Host, K, best, flat

# Takes a query, and gives the best rows.
Search = Callable[[Host], Sequence[int] | Host]


@dataclasses.dataclass(frozen=True)
class Products:
    """A row for each product. Prices are uniform in [0, 1), so a bound is the share that passes."""

    keys: list[str]
    vectors: Host
    prices: Host

    @classmethod
    def random(cls, rows: int) -> "Products":
        random = np.random.default_rng(rows)
        vectors = random.random((rows, WIDTH), np.float32)
        vectors -= 0.5
        return cls([f"sku-{row}" for row in range(rows)], vectors, random.random(rows))


class Qdrant:
    """A shard in this process, with an index on the price and a segment for each thread."""

    BATCH = 2000

    def __init__(self, shard: Any, products: Products) -> None:
        self._shard, self._products = shard, products
        for start in range(0, len(products.keys), self.BATCH):
            self.upsert(range(start, min(start + self.BATCH, len(products.keys))))
        index = qdrant.UpdateOperation.create_field_index("price", qdrant.PayloadSchemaType.Float)
        shard.update(index)
        shard.optimize()

    def upsert(self, rows: Sequence[int]) -> None:
        vectors, prices = (
            self._products.vectors[rows].tolist(),
            self._products.prices[rows].tolist(),
        )
        points = [
            qdrant.Point(row, vector, {"price": price})
            for row, vector, price in zip(rows, vectors, prices, strict=True)
        ]
        self._shard.update(qdrant.UpdateOperation.upsert_points(points))

    def get(self, row: int) -> Any:
        return self._shard.retrieve([row], with_payload=True, with_vector=True)

    def searches(self, most: float) -> dict[str, Search]:
        cheap = qdrant.FieldCondition("price", range=qdrant.RangeFloat(lt=most))
        passing = qdrant.Filter(must=[cheap]) if most < 1 else None

        def search(q: Host) -> list[int]:
            request = qdrant.SearchRequest(
                qdrant.Query.Nearest(q.tolist()),
                K,
                filter=passing,
                params=qdrant.SearchParams(exact=True),
            )
            return [point.id for point in self._shard.search(request)]

        return {"Qdrant": search}


@contextlib.contextmanager
def in_qdrant(products: Products) -> Iterator[Qdrant]:
    """Exact search needs no graph, so none is built, and nothing has to outlast the run."""
    config = qdrant.EdgeConfig(
        qdrant.EdgeVectorParams(WIDTH, qdrant.Distance.Dot),
        hnsw_config=qdrant.HnswIndexConfig(
            m=0, ef_construct=4, full_scan_threshold=10, payload_m=0
        ),
        optimizers=qdrant.EdgeOptimizersConfig(
            default_segment_number=machine.THREADS,
            max_segment_size=products.vectors.nbytes // 1024 // machine.THREADS + 1,
        ),
        max_search_threads=machine.THREADS,
        wal_enabled=False,
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(qdrant.EdgeShard.create(folder, config)) as shard,
    ):
        yield Qdrant(shard, products)


class Faiss:
    """A flat index for each thread, as one index gives a single query only one."""

    def __init__(self, products: Products, pool: futures.Executor) -> None:
        self._pool = pool
        self._prices = np.array_split(products.prices, machine.THREADS)
        self._starts = np.cumsum([0, *map(len, self._prices[:-1])])
        parts = np.array_split(products.vectors, machine.THREADS)
        self._indexes = [flat(faiss.IndexFlatIP, part) for part in parts]

    def searches(self, most: float) -> dict[str, Search]:
        masks = [prices < most for prices in self._prices]
        selectors: dict[str, list[Any]] = {"FAISS": [None] * len(masks)}
        if most < 1:
            bits = [np.packbits(mask, bitorder="little") for mask in masks]
            selectors = {
                "FAISS with a bitmap": [faiss.IDSelectorBitmap(part) for part in bits],
                "FAISS with a list": [faiss.IDSelectorArray(np.flatnonzero(m)) for m in masks],
            }
        return {
            name + threads: functools.partial(self._search, each, chosen)
            for name, chosen in selectors.items()
            for threads, each in {"": self._pool.map, ", one thread": map}.items()
        }

    def _search(self, each: Callable[..., Any], selectors: Sequence[Any], q: Host) -> Host:
        def search_part(index: Any, selector: Any) -> tuple[Host, Host]:
            options = None if selector is None else faiss.SearchParameters(sel=selector)
            found: tuple[Host, Host] = index.search(q[None], K, params=options)
            return found

        scores, rows = map(
            np.vstack, zip(*each(search_part, self._indexes, selectors), strict=True)
        )
        merged: Host = (rows + self._starts[:, None]).ravel()[best(scores.ravel())]
        return merged


def numpy_searches(products: Products, most: float) -> dict[str, Search]:
    vectors, rows = products.vectors, np.flatnonzero(products.prices < most)
    if most >= 1:
        return {"NumPy": lambda q: best(vectors @ q)}
    return {
        "NumPy, gathering first": lambda q: rows[best(vectors[rows] @ q)],
        "NumPy": lambda q: rows[best((vectors @ q)[rows])],
    }
