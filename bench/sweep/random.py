"""Random numbers. Each library has its own, so only their distributions are compared."""

from typing import Any

import numpy as np

from bench.sweep.formulas import Formula


def moments(draws: Any, *_: Any) -> Any:
    return np.array([np.mean(draws, dtype=np.float64), np.std(draws, dtype=np.float64)])


def drawn(text: str, numpy: str, torch: str) -> Formula:
    return Formula(text, numpy=numpy, torch=torch, essence=moments, tolerance=0.1)


FORMULAS = [
    drawn("random.uniform(4_000_000)", "rng.random(4_000_000)", "rand(4_000_000, dtype=float64)"),
    drawn(
        "random.normal(4_000_000, dtype=float32)",
        "rng.standard_normal(4_000_000, float32)",
        "randn(4_000_000)",
    ),
    drawn(
        "random.integers(0, 1000, 4_000_000)",
        "rng.integers(0, 1000, 4_000_000)",
        "randint(0, 1000, (4_000_000,))",
    ),
    drawn("random.permutation(1_000_000)", "rng.permutation(1_000_000)", "randperm(1_000_000)"),
    drawn("random.permutation(table)", "rng.permutation(table)", "table[randperm(200_000)]"),
    drawn(
        "random.choice(10_000_000, 50_000, replace=False)",
        "rng.choice(10_000_000, 50_000, replace=False)",
        "",
    ),
    drawn(
        "random.choice(1000, 1_000_000, p=abs(knots) / sum(abs(knots)))",
        "rng.choice(1000, 1_000_000, p=abs(knots) / sum(abs(knots)))",
        "multinomial(abs(knots), 1_000_000, replacement=True)",
    ),
]
