"""Everyday calls of every family of ops, over layouts, dtypes and shapes.

Each family's module lists `FORMULAS` in NumPy's words, over the arrays of inputs.py. A case
belongs here because users write it, whether tensord is good at it or not.
"""

from bench.cases import Case
from bench.sweep import (
    elementwise,
    fft,
    indexing,
    linalg,
    move,
    nn,
    products,
    random,
    reduce,
    signals,
    sort,
    statistics,
)
from bench.sweep.formulas import to_case

# There are many cases, and most take a few milliseconds. So turns are few, and last 20 ms.
ROUNDS, TURN = 3, 0.02

FAMILIES = {
    "elementwise": elementwise,
    "reduce": reduce,
    "statistics": statistics,
    "move": move,
    "indexing": indexing,
    "sort": sort,
    "products": products,
    "linalg": linalg,
    "fft": fft,
    "signals": signals,
    "random": random,
    "nn": nn,
}


def cases() -> list[Case]:
    return [
        to_case(f"sweep/{family}/", formula)
        for family, module in FAMILIES.items()
        for formula in module.FORMULAS
    ]
