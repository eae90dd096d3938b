"""The names that a formula may use, in each library."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import tensord as td


def assign(x: Any, index: Any, values: Any) -> Any:
    x[index] = values
    return x


def at(ufunc: Any, x: Any, index: Any, values: Any) -> Any:
    ufunc.at(x, index, values)
    return x


def with_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    """For PyTorch's functions that call the axis `dim`, and otherwise act as NumPy's."""
    return lambda *arguments, axis=None, **options: function(
        *arguments, **options, **({} if axis is None else {"dim": axis})
    )


# Statements, written as expressions.
SHARED = {"assign": assign, "at": at, "s_": np.s_}

NUMPY = {
    "rng": np.random.default_rng(0),
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
}

PYTORCH = {
    "argsort": lambda x, axis=-1: torch.argsort(x, axis),
    "array": torch.tensor,
    "ascontiguousarray": torch.Tensor.contiguous,
    "astype": torch.Tensor.to,
    "conj": torch.conj_physical,
    "copy": torch.clone,
    "max": with_axis(torch.amax),
    "min": with_axis(torch.amin),
    "nn": functional,
    "permute_dims": torch.permute,
    "repeat": with_axis(torch.repeat_interleave),
    "sort": lambda x, axis=-1: torch.sort(x, axis).values,
    "std": lambda x, axis=None: torch.std(x, axis, correction=0),
    "take": lambda x, indices, axis: torch.index_select(x, axis, indices),
    "take_along_axis": with_axis(torch.take_along_dim),
    "top_k": torch.topk,
    "var": lambda x, axis=None: torch.var(x, axis, correction=0),
}

VOCABULARIES: dict[Any, dict[str, Any]] = {
    td: {name: getattr(td, name) for name in dir(td)} | SHARED,
    np: {name: getattr(np, name) for name in np.__all__} | SHARED | NUMPY,
    torch: vars(torch) | SHARED | PYTORCH,
}
