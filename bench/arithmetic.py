"""Times the cases: tensord through its Python client, and the peers in this process."""

import dataclasses
import functools
import itertools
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
    def peer(self) -> str:
        """The faster one."""
        return min(self.case.peers, key=self.median)

    @property
    def ratio(self) -> float:
        """How many times faster tensord is than the faster peer."""
        return self.median(self.peer) / self.median("tensord")


def generate(wanted: Input) -> Any:
    random = np.random.default_rng(zlib.crc32(wanted.name.encode()))
    numbers: Any
    if wanted.below is not None:
        numbers = random.integers(wanted.below, size=wanted.shape)
    elif np.dtype(wanted.dtype).kind == "c":
        numbers = random.standard_normal((*wanted.shape, 2)).view(np.complex128)[..., 0]
    else:
        drawn_as = np.float64 if wanted.dtype is np.float64 else np.float32
        numbers = random.standard_normal(wanted.shape, drawn_as)
    return (wanted.then(numbers) if wanted.then else numbers).astype(wanted.dtype, copy=False)


class Inputs(dict[Input, tuple[Any, td.Array]]):
    """Each input as a NumPy array and as a stored tensor, made when it is first asked for."""

    def __init__(self, session: td.Session) -> None:
        self._session = session

    def __missing__(self, wanted: Input) -> tuple[Any, td.Array]:
        name = f"{wanted.name}{len(self)}"
        array = self._session[name] = generate(wanted)
        self[wanted] = array, self._session[name]
        return self[wanted]


def to_torch(array: Any) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def results(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def comparable(case: Case, inputs: list[Any], result: Any) -> Any:
    """The part of any contestant's result that must agree, in a dtype that NumPy is fast at."""
    if isinstance(result, torch.Tensor):
        result = result.float() if result.dtype == torch.bfloat16 else result.resolve_conj()
    array = np.asarray(result)
    if array.dtype in (np.float16, ml_dtypes.bfloat16):
        array = array.astype(np.float32)
    return case.essence(array, *inputs) if case.essence else array


def check(case: Case, ours: Any, theirs: Any) -> None:
    """Raises unless one of tensord's results is a peer's."""
    if ours.shape != theirs.shape:
        raise AssertionError(f"{case.name}: the shapes are {ours.shape} and {theirs.shape}")
    if np.array_equal(ours, theirs):
        return
    if theirs.dtype.kind in "iub":
        raise AssertionError(f"{case.name}: {np.count_nonzero(ours != theirs)} elements differ")
    error = np.max(np.abs(ours - theirs))
    if not error <= case.tolerance * np.max(np.abs(theirs)):
        raise AssertionError(f"{case.name}: the results differ by {error}")


def time_case(case: Case, made: Inputs, rounds: int, turn: float, compile_: bool) -> Timing:
    inputs = [made[wanted][0] for wanted in case.inputs]
    stored = [made[wanted][1] for wanted in case.inputs]
    arrays = [a.astype(np.float32, copy=False) if case.peers_use_f32 else a for a in inputs]
    tensors = [to_torch(array) for array in arrays]

    def ours() -> tuple[Any, ...]:
        computed = results(case.formula(td, *stored))
        td.evaluate(*computed)
        return computed

    ways = {
        "NumPy": functools.partial(case.formula, np, *arrays),
        "PyTorch": functools.partial(case.formula, torch, *tensors),
    }
    peers: dict[str, Callable[[], object]] = {name: ways[name] for name in case.peers}
    if case.fused and compile_:
        compiled = torch.compile(lambda *operands: case.formula(torch, *operands))
        peers["torch.compile"] = lambda: compiled(*tensors)
    computed = ours()
    downloaded = [comparable(case, inputs, result) for result in computed]
    written = sum(result.nbytes for result in computed)
    del computed
    for peer in peers.values():
        for got, result in zip(downloaded, results(peer()), strict=True):
            check(case, got, comparable(case, inputs, result))

    samples = measuring.interleave({"tensord": ours, **peers}, rounds, rivals=case.peers, turn=turn)
    return Timing(case, samples, sum(array.nbytes for array in inputs), written)


def run(cases: list[Case], rounds: int, turn: float, *, compile_: bool) -> Iterator[Timing]:
    """Yields each case's timing as it is done. A family shares a server and its inputs."""
    torch.set_num_threads(machine.THREADS)
    for _, family in itertools.groupby(cases, lambda case: case.family):
        with machine.session() as session:
            made = Inputs(session)
            for case in family:
                yield time_case(case, made, rounds, turn, compile_)
