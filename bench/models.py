"""Times whole models: a stored program, RPC included, against ONNX Runtime and PyTorch."""

import dataclasses
import functools
import pathlib
import statistics
import tempfile
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download

import tensord as td
from bench import machine, measuring
from bench.measuring import Comparison
from examples.models import minilm, resnet

# A model, from NumPy arrays to a NumPy array.
Model = Callable[..., Any]


def onnx_session(
    path: str | pathlib.Path, threads: int = machine.THREADS
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@functools.cache
def minilm_in_onnx(threads: int = machine.THREADS) -> Model:
    session = onnx_session(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), threads)

    def embed(tokens: Any, mask: Any) -> Any:
        types = np.zeros_like(tokens)
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": types}
        sums = (mask[:, None, :].astype(np.float32) @ session.run(None, feed)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return embed


@functools.cache
def resnet_in_onnx() -> Model:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "resnet.onnx")
        torch.onnx.export(
            resnet.in_pytorch(),
            (torch.zeros(2, 3, resnet.SIDE, resnet.SIDE),),
            path,
            input_names=["images"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )
        session = onnx_session(path)
    return lambda images: session.run(None, {"images": images})[0]


def in_pytorch(module: ModuleType) -> Model:
    # Convolutions are fastest with the channels last.
    network = module.in_pytorch().to(memory_format=torch.channels_last)
    return torch.inference_mode()(lambda *arrays: network(*map(torch.from_numpy, arrays)).numpy())


def tokens(batch: int, length: int) -> tuple[Any, ...]:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return ids, np.ones_like(ids)


def images(batch: int) -> tuple[Any, ...]:
    shape = batch, 3, resnet.SIDE, resnet.SIDE
    return (np.random.default_rng(0).standard_normal(shape, np.float32),)


@dataclasses.dataclass(frozen=True)
class Case:
    """A model of examples/models, and its inputs."""

    name: str
    module: ModuleType
    function: Callable[..., td.Array]
    in_onnx: Callable[[], Model]
    inputs: Callable[[], tuple[Any, ...]]
    target: float | None = None


CASES = (
    Case(
        "models/MiniLM 1x16", minilm, minilm.embed, minilm_in_onnx, lambda: tokens(1, 16), target=1
    ),
    Case("models/MiniLM 32x128", minilm, minilm.embed, minilm_in_onnx, lambda: tokens(32, 128)),
    Case("models/ResNet-18 batch 1", resnet, resnet.classify, resnet_in_onnx, lambda: images(1)),
    Case("models/ResNet-18 batch 16", resnet, resnet.classify, resnet_in_onnx, lambda: images(16)),
)


def compare(session: td.Session, case: Case, rounds: int) -> Comparison:
    inputs = case.inputs()
    weights = case.module.load(session)
    session.define("model", functools.partial(case.function, weights), *inputs)
    models: dict[str, Model] = {
        "tensord": lambda *arrays: np.asarray(session.call("model", *arrays)),
        "ONNX Runtime": case.in_onnx(),
        "PyTorch": in_pytorch(case.module),
    }
    expected = models["PyTorch"](*inputs)
    for name, model in models.items():
        np.testing.assert_allclose(model(*inputs), expected, rtol=0, atol=1e-4, err_msg=name)

    work = {name: functools.partial(model, *inputs) for name, model in models.items()}
    samples = measuring.interleave(work, rounds)
    medians = {name: statistics.median(times) * 1e3 for name, times in samples.items()}
    ours = medians.pop("tensord")
    peer = min(medians, key=medians.__getitem__)
    return Comparison(
        name=case.name,
        tensord=ours,
        peer=medians[peer],
        peer_name=peer,
        unit="ms",
        spread=measuring.spread(samples["tensord"]),
        ratio=medians[peer] / ours,
        target=case.target,
    )


def run(filter_: str, rounds: int) -> Iterator[Comparison]:
    """Yields a row for each case whose name contains the filter."""
    torch.set_num_threads(machine.THREADS)
    for case in CASES:
        if filter_ in case.name:
            with (
                td.start_server(f"--threads={machine.THREADS}") as server,
                td.connect(server.address) as session,
            ):
                yield compare(session, case, rounds)
