"""Many callers of one model, each with one text a call, against ONNX Runtime's best rate."""

import contextlib
import functools
import statistics
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

import numpy as np

import tensord as td
from bench import machine, measuring, models
from bench.measuring import Comparison
from examples.models import minilm

NAME = "callers/MiniLM, 32 callers of 16 tokens"
CALLERS, LENGTH = 32, 16
TURN = 0.6  # In seconds.


def embed(session: td.Session, tokens: Any, mask: Any) -> Any:
    return np.asarray(session.call("embed", tokens, mask))


def compare(sessions: Sequence[td.Session], rounds: int) -> Comparison:
    texts, masks = (rows[:, None] for rows in models.tokens(CALLERS, LENGTH))
    model = functools.partial(minilm.embed, minilm.load(sessions[0]))
    sessions[0].define("embed", model, texts[0], masks[0])
    serial = models.minilm_in_onnx(threads=1)
    with futures.ThreadPoolExecutor(CALLERS) as pool:
        vectors = list(pool.map(embed, sessions, texts, masks))
    np.testing.assert_allclose(vectors, list(map(serial, texts, masks)), rtol=0, atol=1e-4)

    def rate(callers: Sequence[models.Model]) -> float:
        measuring.settle()
        return measuring.rate(list(map(functools.partial, callers, texts, masks)), TURN)

    crowds: dict[str, Sequence[models.Model]] = {
        "tensord": [functools.partial(embed, session) for session in sessions],
        "ONNX Runtime, one call on all threads": [models.minilm_in_onnx()],
        "ONNX Runtime, a call on each thread": [serial] * machine.THREADS,
    }
    rates: dict[str, list[float]] = {name: [] for name in crowds}
    for _ in range(rounds):
        for name, callers in crowds.items():
            rates[name].append(rate(callers))
    spread = measuring.spread(rates["tensord"])
    ours = statistics.median(rates.pop("tensord"))
    best, peer = max((statistics.median(theirs), name) for name, theirs in rates.items())
    return Comparison(NAME, ours, best, peer, "per s", spread, ours / best, target=2)


def run(name_filter: str, rounds: int) -> Iterator[Comparison]:
    """Yields the row, if its name contains the filter."""
    if name_filter not in NAME:
        return
    with machine.session() as private, contextlib.ExitStack() as stack:
        connect = functools.partial(td.connect, private.address, "callers")
        yield compare([stack.enter_context(connect()) for _ in range(CALLERS)], rounds)
