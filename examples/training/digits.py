"""Trains a small convolutional network on the handwritten digits with Adam, on a tensord server.

The images, the weights and the optimiser's state stay on the server. A training step is one call
of a stored program, which picks a batch and commits all of its updates or none. PyTorch then
repeats the first steps, and runs the trained network, to check that it agrees.

    pip install ./client/python matplotlib torch
    TENSORD_BINARY=build/release/bin/tensord python examples/training/digits.py [loss.png]
"""

import math
import pathlib
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import tensord as td

DIGITS = pathlib.Path(__file__).parent.parent / "digits" / "digits.csv"
TRAINING_ROWS = 1500
STEPS = 1500
BATCH = 64
LEARNING_RATE, BETA1, BETA2, EPSILON = 5e-3, 0.9, 0.999, 1e-8
DROPOUT = 0.4
GOAL = 0.95
COMPARED_STEPS = 20

LAYERS = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
WEIGHTS = [f"{layer}.{part}" for layer in LAYERS for part in ("weight", "bias")]

Weights = Mapping[str, td.Array]


def logits(w: Weights, images: td.Array, seed: td.Array | None = None) -> td.Array:
    """Returns each digit's score. A seed turns dropout on."""
    x = td.nn.relu(td.nn.conv2d(images, w["conv1.weight"], w["conv1.bias"], padding=1))
    x = td.nn.relu(td.nn.conv2d(x, w["conv2.weight"], w["conv2.bias"], padding=1))
    x = td.reshape(td.nn.max_pool2d(x, 2), (-1, LAYERS["dense"][1]))
    if seed is not None:
        x = td.nn.dropout(x, DROPOUT, seed=seed)
    return td.nn.linear(x, w["dense.weight"], w["dense.bias"])


def loss_of(w: Weights, images: td.Array, labels: td.Array, seed: td.Array) -> td.Array:
    """Returns the mean cross-entropy."""
    return td.nn.cross_entropy(logits(w, images, seed), labels)


def set_up(s: td.Session) -> None:
    """Stores the data, the first weights and the optimiser's state."""
    table = td.asarray(np.loadtxt(DIGITS, delimiter=",", dtype=np.uint8))
    s["images"] = td.reshape(td.astype(table[:, :-1], td.float32) / 16, (-1, 1, 8, 8))
    s["labels"] = td.astype(table[:, -1], td.int64)
    for seed, (layer, shape) in enumerate(LAYERS.items()):
        spread = math.sqrt(2 / math.prod(shape[1:]))
        s[f"{layer}.weight"] = td.random.normal(shape, seed=seed, dtype=td.float32) * spread
        s[f"{layer}.bias"] = td.zeros(shape[0], dtype=td.float32)
    for name in WEIGHTS:
        s[f"{name}.mean"] = s[f"{name}.square"] = td.zeros_like(s[name])
    s["step"] = td.asarray(0)
    s["losses"] = td.zeros(0, dtype=td.float32)


def draw(step: Any) -> tuple[td.Array, Any]:
    """Returns the rows of a step's batch, and the seed of its dropout."""
    rows = td.astype(td.random.uniform(BATCH, seed=2 * step) * TRAINING_ROWS, td.int64)
    return rows, 2 * step + 1


def train_step(s: td.Session) -> None:
    """Takes one step of Adam on a random batch, and logs its loss."""
    step = s["step"] + 1
    rows, seed = draw(step)
    loss, gradients = td.value_and_grad(loss_of)(
        {name: s[name] for name in WEIGHTS}, s["images"][rows], s["labels"][rows], seed
    )
    t = td.astype(step, td.float32)
    rate = LEARNING_RATE * (1 - (t - 1) / STEPS)
    for name, gradient in gradients.items():
        mean = BETA1 * s[f"{name}.mean"] + (1 - BETA1) * gradient
        square = BETA2 * s[f"{name}.square"] + (1 - BETA2) * gradient**2
        s[name] -= rate / (1 - BETA1**t) * mean / (td.sqrt(square / (1 - BETA2**t)) + EPSILON)
        s[f"{name}.mean"], s[f"{name}.square"] = mean, square
    s["step"] = step
    s.append("losses", loss)


def train(s: td.Session) -> tuple[np.ndarray, float]:
    """Returns the loss at each step, and the share of held-out images that come out right."""
    s.define("train_step", lambda: train_step(s))
    for _ in range(STEPS):
        s.call("train_step")
    guesses = td.argmax(logits(s, s["images"][TRAINING_ROWS:]), axis=1)
    return np.asarray(s["losses"]), float(td.mean(guesses == s["labels"][TRAINING_ROWS:]))


def difference_from_pytorch(s: td.Session, first_weights: Weights) -> float:
    """Returns the largest difference in the first losses, and in the trained network's scores."""
    import torch
    from torch.nn import functional

    def network(w: Mapping[str, torch.Tensor], x: torch.Tensor, kept: Any = 1) -> torch.Tensor:
        x = functional.conv2d(x, w["conv1.weight"], w["conv1.bias"], padding=1).relu()
        x = functional.conv2d(x, w["conv2.weight"], w["conv2.bias"], padding=1).relu()
        x = functional.max_pool2d(x, 2).flatten(1) * kept
        return functional.linear(x, w["dense.weight"], w["dense.bias"])

    images, labels = torch.from_dlpack(s["images"]), torch.from_dlpack(s["labels"])
    w = {name: torch.from_dlpack(x).requires_grad_() for name, x in first_weights.items()}
    adam = torch.optim.Adam(w.values(), LEARNING_RATE, (BETA1, BETA2), EPSILON)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda done: 1 - done / STEPS)
    ones, losses = td.ones((BATCH, LAYERS["dense"][1]), dtype=td.float32), []
    for step in range(1, COMPARED_STEPS + 1):
        rows, seed = draw(step)
        rows, kept = map(torch.from_dlpack, (rows, td.nn.dropout(ones, DROPOUT, seed=seed)))
        loss = functional.cross_entropy(network(w, images[rows], kept), labels[rows])
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
        losses.append(loss.item())

    scores = network({name: torch.from_dlpack(s[name]) for name in WEIGHTS}, images)
    pairs = (s["losses"][:COMPARED_STEPS], losses), (logits(s, s["images"]), scores)
    return max(float(td.max(td.abs(ours - theirs))) for ours, theirs in pairs)


def plot(losses: np.ndarray, accuracy: float, path: str) -> None:
    """Draws the loss curve into a file."""
    from matplotlib.figure import Figure

    window = 25
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    steps = np.arange(1, len(losses) + 1)
    axes.semilogy(steps, losses, color="#9ecae1", linewidth=0.6, label="each batch")
    smooth = np.convolve(losses, np.ones(window) / window, "valid")
    axes.semilogy(steps[window - 1 :], smooth, color="#08519c", label=f"mean of {window}")
    axes.set(xlabel="step", ylabel="cross-entropy", title=f"{accuracy:.1%} right on held-out rows")
    axes.legend(frameon=False)
    figure.savefig(path)


def main() -> int:
    """Trains on a server of its own, and fails unless the network is good enough."""
    path = sys.argv[1] if len(sys.argv) > 1 else "loss.png"
    with td.start_server() as server, td.connect(server.address) as s:
        set_up(s)
        first_weights = {name: td.asarray(s[name], copy=True) for name in WEIGHTS}
        start = time.perf_counter()
        losses, accuracy = train(s)
        seconds = time.perf_counter() - start
        difference = difference_from_pytorch(s, first_weights)
    print(f"{STEPS} steps in {seconds:.1f} s; loss {losses[0]:.3f} -> {losses[-50:].mean():.4f}")
    print(f"held-out accuracy: {accuracy:.1%}")
    print(f"largest difference from PyTorch: {difference:.1e}")
    plot(losses, accuracy, path)
    print(f"loss curve: {path}")
    return 0 if accuracy >= GOAL and difference <= 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
