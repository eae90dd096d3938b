"""Many callers of one model, each with one text a call, against ONNX Runtime's best rate."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import tensord as td
from bench import machine, measuring
from bench.measuring import Comparison
from examples.models import minilm

NAME = "callers/MiniLM, 32 callers of 16 tokens"
CALLERS, LENGTH = 32, 16
TURN = 0.6  # In seconds.

# From one text's tokens and mask to its vector.
Embed = Callable[[Any, Any], Any]


def rate(callers: Sequence[Embed], texts: Any) -> float:
    """Calls a second, while each caller has a thread and a text of its own."""
    mask = np.ones_like(texts[0])

    def repeat(embed: Embed, tokens: Any) -> int:
        calls = 0
        while time.perf_counter() < start + TURN:
            embed(tokens, mask)
            calls += 1
        return calls

    measuring.settle()
    with futures.ThreadPoolExecutor(len(callers)) as pool:
        start = time.perf_counter()
        calls = sum(pool.map(repeat, callers, texts))
        return calls / (time.perf_counter() - start)


def in_onnx(threads: int) -> Embed:
    """The model on so many threads for each call. Any number of threads may call it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def embed(tokens: Any, mask: Any) -> Any:
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
        total = session.run(None, feed)[0].sum(axis=1)
        return total / np.linalg.norm(total)

    return embed


def in_tensord(session: td.Session, tokens: Any, mask: Any) -> Any:
    return np.asarray(session.call("embed", tokens, mask))


def compare(address: str, rounds: int) -> Comparison:
    texts = np.random.default_rng(0).integers(1000, 30000, (CALLERS, 1, LENGTH))
    masks = np.ones_like(texts)
    serial = in_onnx(1)
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(td.connect(address, "callers")) for _ in texts]
        model = functools.partial(minilm.embed, minilm.load(sessions[0]))
        sessions[0].define("embed", model, texts[0], masks[0])
        ours = [functools.partial(in_tensord, session) for session in sessions]
        with futures.ThreadPoolExecutor(CALLERS) as pool:
            vectors = list(pool.map(in_tensord, sessions, texts, masks))
        np.testing.assert_allclose(vectors, list(map(serial, texts, masks)), rtol=0, atol=1e-4)

        crowds: dict[str, Sequence[Embed]] = {
            "tensord": ours,
            "ONNX Runtime, one call on all threads": [in_onnx(machine.THREADS)],
            "ONNX Runtime, a call on each thread": [serial] * min(machine.THREADS, CALLERS),
        }
        turns = [[rate(crowd, texts) for crowd in crowds.values()] for _ in range(rounds)]
    rates = dict(zip(crowds, map(list, zip(*turns, strict=True)), strict=True))
    own = rates.pop("tensord")
    mine = statistics.median(own)
    best, peer = max((statistics.median(theirs), name) for name, theirs in rates.items())
    return Comparison(NAME, mine, best, peer, "texts/s", measuring.spread(own), mine / best, 2)


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields the row, if its name contains the filter."""
    if name_filter in NAME:
        with td.start_server(f"--threads={machine.THREADS}") as server:
            yield compare(server.address, rounds)
