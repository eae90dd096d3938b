"""Times single layers of neural networks, RPC included, against PyTorch."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tensord as td
from bench import machine, measuring
from bench.measuring import Comparison

# Takes `tensord.nn` or `torch.nn.functional`, the input, and the weights.
Formula = Callable[..., Any]
Shape = tuple[int, ...]

MEMORY_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


@dataclasses.dataclass(frozen=True)
class Layer:
    """A formula, and the shapes of its input and weights."""

    name: str
    formula: Formula
    input: Shape
    weights: tuple[Shape, ...] = ()
    target: float = 0.8
    # Whether the input is as a convolution leaves it, and not as a caller uploads it.
    channels_last: bool = True
    bf16: bool = False


def convolutions() -> Iterator[Layer]:
    """Each kind on one large image, and on a batch of small ones."""

    def kind(
        name: str, function: str, weight: Shape, one: Shape, many: Shape, **options: int
    ) -> Iterator[Layer]:
        def formula(nn: Any, x: Any, w: Any, bias: Any) -> Any:
            return getattr(nn, function)(x, w, bias, **options)

        inputs, outputs = weight[1] * options.get("groups", 1), weight[0]
        if "transpose" in function:
            inputs, outputs = outputs, inputs
        for batch, extents in (1, one), (16, many):
            yield Layer(
                f"{name}, batch {batch}",
                formula,
                (batch, inputs, *extents),
                (weight, (outputs,)),
                target=0.95,
                channels_last=inputs > 3,
            )

    large, small = (160, 160), (56, 56)
    yield from kind("conv 3x3", "conv2d", (64, 64, 3, 3), large, small, padding=1)
    yield from kind("conv 1x1", "conv2d", (128, 256, 1, 1), large, small)
    yield from kind("conv strided", "conv2d", (128, 64, 3, 3), large, small, stride=2, padding=1)
    yield from kind(
        "conv dilated", "conv2d", (256, 256, 3, 3), (40, 40), (14, 14), padding=2, dilation=2
    )
    yield from kind(
        "conv 7x7 stem", "conv2d", (64, 3, 7, 7), (640, 640), (224, 224), stride=2, padding=3
    )
    yield from kind("conv grouped", "conv2d", (256, 8, 3, 3), large, small, padding=1, groups=32)
    yield from kind(
        "conv depthwise 3x3",
        "conv2d",
        (144, 1, 3, 3),
        (320, 320),
        (112, 112),
        padding=1,
        groups=144,
    )
    yield from kind(
        "conv depthwise 7x7", "conv2d", (96, 1, 7, 7), (256, 256), small, padding=3, groups=96
    )
    yield from kind(
        "conv transposed",
        "conv_transpose2d",
        (128, 64, 4, 4),
        (80, 80),
        (28, 28),
        stride=2,
        padding=1,
    )
    yield from kind("conv 1-D", "conv1d", (384, 80, 5), (6000,), (500,), padding=2)
    yield from kind("conv 3-D", "conv3d", (32, 32, 3, 3, 3), (16, 48, 48), (8, 20, 20), padding=1)


def layers() -> list[Layer]:
    """Every layer that this CPU can run."""
    found = list(convolutions())
    if {"avx512_bf16", "amx_bf16"} & set(machine.cpu("flags").split()):
        found += [
            dataclasses.replace(layer, name=f"{layer.name}, bf16", bf16=True)
            for layer in found
            if layer.input[0] > 1
        ]
    images, tokens = (16, 64, 112, 112), (32, 512, 768)
    by_channel, by_feature = ((64,), (64,)), ((768,), (768,))
    return [
        *found,
        Layer("max pool", lambda nn, x: nn.max_pool2d(x, 3, 2, 1), images),
        Layer("average pool", lambda nn, x: nn.avg_pool2d(x, 2), images),
        Layer("global average pool", lambda nn, x: nn.adaptive_avg_pool2d(x, 1), (64, 512, 28, 28)),
        Layer("group norm", lambda nn, x, w, b: nn.group_norm(x, 16, w, b), images, by_channel),
        Layer(
            "batch norm in training",
            lambda nn, x, w, b: nn.batch_norm(x, None, None, w, b, training=True),
            images,
            by_channel,
        ),
        Layer(
            "layer norm",
            lambda nn, x, w, b: nn.layer_norm(x, (768,), w, b),
            tokens,
            by_feature,
            channels_last=False,
        ),
        Layer("softmax", lambda nn, x: nn.softmax(x, -1), tokens, channels_last=False),
    ]


def in_pytorch(layer: Layer, arrays: list[Any]) -> dict[str, Callable[[], torch.Tensor]]:
    """The layer in each memory format that PyTorch has for it, with the operands ready."""
    tensors = [torch.from_numpy(array.astype(np.float32, copy=False)) for array in arrays]
    if layer.bf16:
        tensors = [tensor.bfloat16() for tensor in tensors]
    operands = {"PyTorch": tensors}
    if format_ := MEMORY_FORMATS.get(len(layer.input)):
        operands["PyTorch, channels last"] = [
            x.contiguous(memory_format=format_) if x.ndim > 1 else x for x in tensors
        ]
    return {
        name: functools.partial(layer.formula, torch.nn.functional, *given)
        for name, given in operands.items()
    }


def compare(session: td.Session, layer: Layer, rounds: int) -> Comparison:
    random = np.random.default_rng(0)
    dtype = ml_dtypes.bfloat16 if layer.bf16 else np.float32
    arrays = [
        (random.random(shape, np.float32) - 0.5).astype(dtype, copy=False)
        for shape in (layer.input, *layer.weights)
    ]
    session["0"] = np.moveaxis(arrays[0], 1, -1) if layer.channels_last else arrays[0]
    for i, weight in enumerate(arrays[1:], 1):
        session[str(i)] = weight
    x, *weights = (session[str(i)] for i in range(len(arrays)))
    if layer.channels_last:
        x = td.moveaxis(x, -1, 1)

    def ours() -> Any:
        result = layer.formula(td.nn, x, *weights)
        td.evaluate(result)
        return result

    peers = in_pytorch(layer, arrays)
    actual = torch.from_numpy(np.array(ours(), np.float32))
    for name, peer in peers.items():
        expected = peer().float()
        error = (actual - expected).abs().max() / expected.abs().max()
        if actual.shape != expected.shape or not error <= (1e-2 if layer.bf16 else 1e-4):
            raise AssertionError(f"{layer.name}: {name} differs by {error} of the largest result")
    row = measuring.race(
        f"layers/{layer.name}", {"tensord": ours, **peers}, rounds, target=layer.target
    )
    for i in range(len(arrays)):
        del session[str(i)]
    return row


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for each layer whose name contains the filter."""
    chosen = [layer for layer in layers() if name_filter in f"layers/{layer.name}"]
    if not chosen:
        return
    torch.set_num_threads(machine.THREADS)
    with machine.session() as session:
        for layer in chosen:
            yield compare(session, layer, rounds)
