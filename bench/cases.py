"""The arithmetic that is measured, written once for all contestants."""

import dataclasses
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tensord as td
from bench import machine

PEERS = ("NumPy", "PyTorch")

# Takes a namespace (tensord, numpy or torch) and its arrays.
Formula = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The extents of the inputs."""

    side: int
    product: int
    batch: tuple[int, int]
    documents: tuple[int, int]
    images: tuple[int, int, int, int]
    values: int


USUAL = Sizes(4096, 2048, (256, 64), (500_000, 384), (64, 64, 64, 64), 4 << 20)
ODD = Sizes(3989, 1931, (301, 59), (433_331, 421), (61, 67, 59, 71), 3_999_971)


@dataclasses.dataclass(frozen=True)
class Input:
    """Random numbers, or with `below`, random integers from 0 up to that."""

    name: str
    shape: tuple[int, ...]
    dtype: Any = np.float32
    below: int | None = None
    then: Callable[[Any], Any] | None = None  # Makes the input from them, as by sorting.


@dataclasses.dataclass(frozen=True)
class Case:
    """A formula and its inputs."""

    name: str
    inputs: tuple[Input, ...]
    formula: Formula
    # In f32 operations; one in f64 counts twice. None where the f32 peak is not their limit.
    flops: float | None = 0
    fused: bool = False  # torch.compile runs it too.
    peers_use_f32: bool = False
    peers: tuple[str, ...] = PEERS
    tolerance: float = 1e-4  # Relative to the result's largest magnitude.
    # Where several results are right: takes one and the inputs, and gives what all agree on.
    essence: Callable[..., Any] | None = None

    @property
    def family(self) -> str:
        """Its name up to the first slash, or in the sweep up to the second."""
        return self.name.removeprefix("sweep/").partition("/")[0]


def contiguous(xp: Any, x: Any) -> Any:
    return x.contiguous() if xp is torch else xp.ascontiguousarray(x)


def to_bf16(xp: Any, x: Any) -> Any:
    return x.to(torch.bfloat16) if xp is torch else xp.astype(x, ml_dtypes.bfloat16)


def nchw_to_nhwc(xp: Any, x: Any) -> Any:
    return contiguous(xp, (torch.permute if xp is torch else xp.permute_dims)(x, (0, 2, 3, 1)))


def largest(xp: Any, x: Any, axis: int | None) -> Any:
    return (torch.amax if xp is torch and axis is not None else xp.max)(
        x, **({} if axis is None else {"axis": axis})
    )


def top_10(xp: Any, scores: Any) -> Any:
    if xp is not np:
        return tuple((torch.topk if xp is torch else td.top_k)(scores, 10))
    ids = np.argpartition(scores, -10)[..., -10:]
    ids = np.take_along_axis(ids, np.argsort(-np.take_along_axis(scores, ids, -1)), -1)
    return np.take_along_axis(scores, ids, -1), ids


def matmul_i8(xp: Any, a: Any, b: Any) -> Any:
    return torch._int_mm(a, b) if xp is torch else td.matmul(a, b, dtype=td.int32)


def products(sizes: Sizes) -> list[Case]:
    """Matrix products and searches."""
    flags = set(machine.cpu("flags").split())
    n, side = sizes.product, sizes.side
    count, small = sizes.batch
    rows, width = sizes.documents

    def pair(shape: tuple[int, ...], dtype: Any, below: int | None = None) -> tuple[Input, ...]:
        return Input("a", shape, dtype, below), Input("b", shape, dtype, below)

    def matmul(xp: Any, a: Any, b: Any) -> Any:
        return a @ b

    def search(xp: Any, documents: Any, queries: Any) -> Any:
        return top_10(xp, documents @ queries if queries.ndim == 1 else queries @ documents.T)

    def searching(name: str, dtype: Any, queries: int) -> Case:
        shape = (width,) if queries == 1 else (queries, width)
        inputs = Input("documents", sizes.documents, dtype), Input("queries", shape)
        return Case(name, inputs, search, 2 * rows * width * queries, peers_use_f32=True)

    found = [
        Case("matmul/f32", pair((n, n), np.float32), matmul, 2 * n**3),
        Case("matmul/f64", pair((n, n), np.float64), matmul, 4 * n**3),
        Case(
            "matmul/batched", pair((count, small, small), np.float32), matmul, 2 * count * small**3
        ),
        Case(
            "matmul/stored weight",
            (Input("a", (16, side)), Input("x", (side, side))),
            matmul,
            32 * side**2,
        ),
        searching("search/1 query", np.float32, 1),
        searching("search/32 queries", np.float32, 32),
        searching("search/f16 matrix", np.float16, 1),
        searching("search/bf16 matrix", ml_dtypes.bfloat16, 1),
    ]
    only = ("PyTorch",)  # NumPy has no fast way to multiply bf16 or i8.
    if flags & {"avx512_bf16", "amx_bf16"}:
        inputs = pair((n, n), ml_dtypes.bfloat16)
        found.append(Case("matmul/bf16", inputs, matmul, flops=None, peers=only, tolerance=1e-2))
    if flags & {"avx512_vnni", "avx_vnni"}:
        inputs = pair((n, n), np.int8, 127)
        found.append(Case("matmul/i8", inputs, matmul_i8, flops=None, peers=only))
    return found


def cases(sizes: Sizes) -> list[Case]:
    """Every case that this CPU can run."""
    side = sizes.side
    x, y = Input("x", (side, side)), Input("y", (side, side))
    mask, row = Input("mask", (side, side), np.bool_, 2), Input("row", (side,))
    ids, values = Input("ids", (side,), np.int64, side), Input("values", (sizes.values,))

    def fused(name: str, formula: Formula) -> Case:
        return Case(f"fused/{name}", (x, y), formula, fused=True)

    def reductions(label: str, axis: int | None) -> list[Case]:
        return [
            Case(f"reduce/sum {label}", (x,), lambda xp, x: xp.sum(x, axis=axis)),
            Case(f"reduce/max {label}", (x,), lambda xp, x: largest(xp, x, axis)),
        ]

    return [
        *products(sizes),
        fused("tanh(x*y+x)*0.5+y", lambda xp, x, y: xp.tanh(x * y + x) * 0.5 + y),
        fused("sum((x-y)**2, axis=1)", lambda xp, x, y: xp.sum((x - y) ** 2, axis=1)),
        fused("count_nonzero((x>0)&(y<0))", lambda xp, x, y: xp.count_nonzero((x > 0) & (y < 0))),
        Case("elementwise/add", (x, y), lambda xp, x, y: x + y),
        Case("elementwise/exp", (x,), lambda xp, x: xp.exp(x)),
        Case("elementwise/where", (mask, x, y), lambda xp, m, x, y: xp.where(m, x, y)),
        Case("elementwise/cast to bf16", (x,), to_bf16),
        Case("elementwise/add a row", (x, row), lambda xp, x, row: x + row),
        *reductions("axis 0", 0),
        *reductions("axis 1", 1),
        *reductions("all", None),
        Case("reduce/var", (x,), lambda xp, x: xp.var(x, correction=0)),
        Case("reduce/argmax", (x,), lambda xp, x: xp.argmax(x, axis=1)),
        Case("reduce/cumulative sum", (x,), cumulative_sum),
        Case("move/transposed copy", (x,), lambda xp, x: contiguous(xp, x.T)),
        Case("move/NCHW to NHWC", (Input("images", sizes.images),), nchw_to_nhwc),
        Case("move/concat", (x, y), lambda xp, x, y: xp.concat([x, y])),
        Case("move/take rows", (x, ids), take_rows),
        Case("sort/sort", (values,), sort),
        # NumPy's unstable argsort is its fastest, so ties may differ.
        Case("sort/argsort", (values,), lambda xp, x: xp.argsort(x), essence=picked),
    ]


def picked(positions: Any, x: Any) -> Any:
    return np.take_along_axis(x, positions, -1)


def cumulative_sum(xp: Any, x: Any) -> Any:
    return (torch.cumsum if xp is torch else xp.cumulative_sum)(x, axis=1)


def take_rows(xp: Any, x: Any, ids: Any) -> Any:
    return torch.index_select(x, 0, ids) if xp is torch else xp.take(x, ids, axis=0)


def sort(xp: Any, x: Any) -> Any:
    return torch.sort(x).values if xp is torch else xp.sort(x)
