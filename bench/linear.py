"""Times linear layers and attention, RPC included, against PyTorch."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tensord as td
from bench import arithmetic, machine, measuring
from bench.measuring import Comparison

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Layer:
    """A formula over `tensord.nn` or `torch.nn.functional`, and its operands."""

    name: str
    formula: Callable[..., Any]
    shapes: tuple[Shape, ...]
    dtype: Any = np.float32
    target: float = 0.95


def dense(nn: Any, x: Any, weight: Any, bias: Any) -> Any:
    return nn.gelu(nn.linear(x, weight, bias))


def quantized(nn: Any, x: Any, weight: Any) -> Any:
    if nn is td.nn:
        sums = td.astype(td.matmul(x, weight.T, dtype=td.int32), td.float32)
    else:
        sums = torch._int_mm(x, weight.T).float()
    return nn.relu(sums * 1e-4)


def attention(nn: Any, *operands: Any, causal: bool) -> Any:
    return nn.scaled_dot_product_attention(*operands, is_causal=causal)


def layers() -> Iterator[Layer]:
    """Every layer that this CPU has instructions for."""
    flags = set(machine.cpu("flags").split())
    for rows, inputs, outputs in (16, 4096, 4096), (2048, 768, 3072):
        shapes = (rows, inputs), (outputs, inputs), (outputs,)
        yield Layer(f"linear f32, {rows} rows", dense, shapes)
        if flags & {"avx512_bf16", "amx_bf16"}:
            yield Layer(f"linear bf16, {rows} rows", dense, shapes, ml_dtypes.bfloat16)
        if flags & {"avx512_vnni", "avx_vnni"}:
            yield Layer(f"linear int8, {rows} rows", quantized, shapes[:2], np.int8)
    for name, shape, causal in (
        ("attention over 128", (32, 12, 128, 32), False),
        ("causal attention over 2048", (1, 8, 2048, 64), True),
    ):
        yield Layer(name, functools.partial(attention, causal=causal), (shape,) * 3, target=0.8)


def compare(session: td.Session, layer: Layer, rounds: int) -> Comparison:
    random = np.random.default_rng(0)
    scale = 127 if layer.dtype == np.int8 else 0.5
    arrays = [random.uniform(-scale, scale, shape).astype(layer.dtype) for shape in layer.shapes]
    for i, array in enumerate(arrays):
        session[str(i)] = array
    stored = [session[str(i)] for i in range(len(arrays))]

    def ours() -> Any:
        result = layer.formula(td.nn, *stored)
        td.evaluate(result)
        return result

    peer = functools.partial(layer.formula, torch.nn.functional, *map(arithmetic.to_torch, arrays))
    expected = peer().float().numpy()
    tolerance = (1e-2 if layer.dtype == ml_dtypes.bfloat16 else 1e-4) * np.abs(expected).max()
    np.testing.assert_allclose(np.array(ours(), np.float32), expected, rtol=0, atol=tolerance)
    work: measuring.Work = {"tensord": ours, "PyTorch": peer}
    return measuring.race(f"layers/{layer.name}", work, rounds, target=layer.target)


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for each layer whose name contains the filter."""
    torch.set_num_threads(machine.THREADS)
    for layer in layers():
        if name_filter in f"layers/{layer.name}":
            with machine.session() as session:
                yield compare(session, layer, rounds)
