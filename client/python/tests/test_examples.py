"""The parts of the examples that need neither PyTorch nor weights from elsewhere."""

import importlib
import pathlib

import numpy as np
import pytest

import tensord as td

EXAMPLES = pathlib.Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(monkeypatch):
    def load(folder, name):
        monkeypatch.syspath_prepend(EXAMPLES / folder)
        return importlib.import_module(name)

    return load


@pytest.mark.timeout(600)
def test_the_network_learns_the_digits(s, example):
    digits = example("training", "digits")
    digits.set_up(s)
    losses, accuracy = digits.train(s)
    assert (len(losses), accuracy >= 0.95) == (digits.STEPS, True)


@pytest.mark.parametrize("client", ["call_from_python", "call_from_tensorctl"])
def test_search_follows_upserts_deletes_and_filters(pair, example, monkeypatch, client):
    def count_words(_, tokens, mask):
        """Stands for the model, so that a score is the number of shared words."""
        matches = tokens[:, :, None] == td.arange(search.minilm.WIDTH)
        return td.sum(matches * mask[:, :, None], axis=1, dtype=td.float32)

    def call(program, **arguments):
        return getattr(search, client)(pair[0], program, **arguments)

    def find(k, allowed=(True, True, True)):
        return call("search", tokens=[1, 2, 3], allowed=list(allowed), k=k)

    search = example("models", "search")
    monkeypatch.setattr(search.minilm, "load", lambda _: {})
    monkeypatch.setattr(search.minilm, "embed", count_words)
    search.install(pair[0])
    assert find(5) == {"ids": [], "scores": []}
    call("upsert", ids=[2, 0, 1], tokens=[[1, 2, 3]] * 3, mask=np.tri(3, dtype=int).tolist())
    assert find(5) == {"ids": [1, 0, 2], "scores": [3, 2, 1]}
    assert find(1, [True, False, True]) == {"ids": [0], "scores": [2]}
    call("upsert", ids=[1], tokens=[[7]], mask=[[1]])
    call("delete", ids=[0, 9])
    assert find(5) == {"ids": [2, 1], "scores": [1, 0]}
