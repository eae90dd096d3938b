"""Sorting, selecting, searching and sets."""

from typing import Any

import numpy as np

from bench.cases import picked
from bench.sweep.formulas import Formula


def first_100(partitioned: Any, *_: Any) -> Any:
    return np.sort(partitioned[..., :100])


def picked_first_100(positions: Any, x: Any) -> Any:
    return first_100(picked(positions, x))


FORMULAS = [
    "sort(u_f64)",
    "sort(keys)",
    "sort(x[:500], axis=1)",
    "sort(x[:, :500], axis=0)",
    "sort(points[:500_000], axis=1)",
    "sort(table[:50_000], axis=1)",
    "sort(x_f16[:250], axis=1)",
    "sort(photo[:100].ravel())",
    Formula("argsort(u_f64)", essence=picked),
    Formula("argsort(labels)", essence=picked),
    Formula("argsort(embeddings[:10_000])", essence=lambda order, x: picked(order, x[:10_000])),
    "lexsort((u[:200_000], labels[:200_000]))",
    Formula("partition(v, 100)", essence=first_100),
    Formula("argpartition(x, 100)", essence=picked_first_100),
    "top_k(x, 5)[0]",
    "top_k(v, 1000)[0]",
    "searchsorted(ordered, u)",
    "unique(labels)",
    "unique(u)",
    "unique(keys, return_counts=True)",
    "unique(labels, return_inverse=True)",
    Formula(
        "unique(x_i64[:100].reshape(-1, 2), axis=0)",
        torch="unique(x_i64[:100].reshape(-1, 2), dim=0)",
    ),
    "isin(keys, few_keys)",
    "isin(labels, array([3, 14, 159]))",
    "intersect1d(keys, few_keys)",
    "setdiff1d(keys, few_keys)",
]
