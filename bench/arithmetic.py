"""Times the cases: tensord through its Python client, and the peers in this process."""

import dataclasses
import functools
import statistics
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tensord as td
from bench import machine, measuring
from bench.cases import Case, Input

PEERS = ("NumPy", "PyTorch")


@dataclasses.dataclass(frozen=True)
class Timing:
    """A case's samples in seconds, by contestant, and the bytes that it has to move."""

    case: Case
    samples: dict[str, list[float]]
    read: int
    written: int

    def median(self, contestant: str) -> float:
        return statistics.median(self.samples[contestant])

    @property
    def ratio(self) -> float:
        """How many times faster tensord is than the faster peer."""
        faster = min(self.median(peer) for peer in PEERS if peer in self.samples)
        return faster / self.median("tensord")


@functools.lru_cache(maxsize=3)
def generate(wanted: Input) -> Any:
    random = np.random.default_rng(zlib.crc32(wanted.name.encode()))
    if wanted.below is not None:
        return random.integers(wanted.below, size=wanted.shape).astype(wanted.dtype)
    return random.standard_normal(wanted.shape, np.float32).astype(wanted.dtype, copy=False)


def to_torch(array: Any) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def results(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def check(case: Case, inputs: list[Any], ours: list[Any], theirs: Any) -> None:
    """Raises unless tensord's results are a peer's."""
    for got, peer in zip(ours, results(theirs), strict=True):
        is_bf16 = isinstance(peer, torch.Tensor) and peer.dtype == torch.bfloat16
        actual, wanted = got, np.asarray(peer.float() if is_bf16 else peer)
        if case.name == "sort/argsort":
            actual, wanted = inputs[0][actual], inputs[0][wanted]
        if actual.shape != wanted.shape:
            raise AssertionError(f"{case.name}: the shapes are {actual.shape} and {wanted.shape}")
        if np.array_equal(actual, wanted):
            continue
        error = np.max(np.abs(actual.astype(np.float64) - wanted.astype(np.float64)))
        if wanted.dtype.kind in "iub" or not error <= case.tolerance * np.max(np.abs(wanted)):
            raise AssertionError(f"{case.name}: the results differ by {error}")


def time_case(session: td.Session, case: Case, rounds: int, compile_: bool) -> Timing:
    inputs = [generate(wanted) for wanted in case.inputs]
    for wanted, array in zip(case.inputs, inputs, strict=True):
        session[wanted.name] = array
    stored = [session[wanted.name] for wanted in case.inputs]
    arrays = [a.astype(np.float32, copy=False) if case.peers_use_f32 else a for a in inputs]
    tensors = [to_torch(array) for array in arrays]

    def ours() -> tuple[Any, ...]:
        computed = results(case.formula(td, *stored))
        td.evaluate(*computed)
        return computed

    peers: dict[str, Callable[[], object]] = {"PyTorch": lambda: case.formula(torch, *tensors)}
    if case.numpy:
        peers["NumPy"] = lambda: case.formula(np, *arrays)
    if case.fused and compile_:
        compiled = torch.compile(lambda *operands: case.formula(torch, *operands))
        peers["torch.compile"] = lambda: compiled(*tensors)
    downloaded = [np.asarray(result) for result in ours()]
    for peer in peers.values():
        check(case, inputs, downloaded, peer())

    samples = measuring.interleave({"tensord": ours, **peers}, rounds)
    for wanted in case.inputs:
        del session[wanted.name]
    return Timing(case, samples, sum(a.nbytes for a in inputs), sum(a.nbytes for a in downloaded))


def run(cases: list[Case], rounds: int, *, compile_: bool) -> Iterator[Timing]:
    """Yields each case's timing as it is done."""
    torch.set_num_threads(machine.THREADS)
    with (
        td.start_server(f"--threads={machine.THREADS}") as server,
        td.connect(server.address) as session,
    ):
        for case in cases:
            yield time_case(session, case, rounds, compile_)
