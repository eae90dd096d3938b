"""Traced models are joined when their calls overlap, and answer as they do alone."""

import contextlib
import functools
from concurrent import futures

import numpy as np
import pytest

import tensord as td
from tensord import nn
from tensord.v1 import service_pb2

CALLERS, WIDTH, HEADS = 8, 512, 4


def encoder(s, tokens):
    batch, length = tokens.shape
    x = nn.embedding(tokens, s["table"]) + s["table"][:length]
    for _ in range(12):
        heads = td.reshape(nn.linear(x, s["w"]), (batch, length, HEADS, WIDTH // HEADS))
        heads = td.permute_dims(heads, (0, 2, 1, 3))
        mixed = nn.scaled_dot_product_attention(heads, heads, heads, (tokens > 0)[:, None, None, :])
        mixed = td.reshape(td.permute_dims(mixed, (0, 2, 1, 3)), (batch, length, WIDTH))
        x = nn.layer_norm(nn.gelu(nn.linear(mixed, s["w"])) + x, WIDTH)
    return td.sum(x, axis=1) / batch


def classifier(s, pixels):
    x = td.broadcast_to(pixels[:, None, :, None] / 9, (pixels.shape[0], WIDTH, 6, 2))
    for _ in range(24):
        x = nn.relu(nn.conv2d(td.astype(x, td.float32), s["w"][:, :, None, None]))
        x = nn.batch_norm(x, s["table"][0], s["table"][1] ** 2 + 1)
    return nn.linear(nn.adaptive_avg_pool2d(x, 1)[:, :, 0, 0], s["w"])


def note_batches(session, monkeypatch, lines):
    route = session._connection.link.route
    call = route.call

    def explained(method, encoded, *timeout):
        if method != "CallProgram":
            return call(method, encoded, *timeout)
        more = service_pb2.CallProgramRequest(explain=True).SerializeToString()
        reply = call(method, encoded + more, *timeout)
        lines.extend(line for line in reply.response.kernels if line.startswith("batch:"))
        return reply

    monkeypatch.setattr(route, "call", explained)


@pytest.mark.parametrize("model", [encoder, classifier])
def test_overlapping_calls_are_joined_and_answer_as_alone(model, monkeypatch):
    rng = np.random.default_rng(0)
    arguments = [rng.integers(1, 10, (1 + i % 2, 6)) for i in range(CALLERS)]
    with td.start_server("--threads=1") as server, contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(td.connect(server.address, "shop")) for _ in arguments]
        s = sessions[0]
        s["table"] = rng.standard_normal((10, WIDTH), np.float32)
        s["w"] = rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        s.define("model", functools.partial(model, s), arguments[0])

        def answer(session, argument):
            return np.asarray(session.call("model", argument))

        alone = [answer(s, argument) for argument in arguments]
        batches = []
        for session in sessions:
            note_batches(session, monkeypatch, batches)
        pool = stack.enter_context(futures.ThreadPoolExecutor(CALLERS))
        for _ in range(100):
            for together, expected in zip(
                pool.map(answer, sessions, arguments), alone, strict=True
            ):
                np.testing.assert_allclose(together, expected, rtol=1e-3, atol=1e-3)
            if batches:
                break
    assert batches
