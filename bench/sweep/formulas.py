"""Makes a case from the text of a formula, which is also its name."""

import ast
import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import Any

import ml_dtypes
import numpy as np
import torch

import tensord as td
from bench.cases import Case
from bench.sweep.inputs import INPUTS
from bench.sweep.vocabulary import VOCABULARIES


@dataclasses.dataclass(frozen=True)
class Formula:
    """A formula that needs more than its text.

    A peer runs its own spelling, else the text, and sits out if that has a function that it
    lacks, or if its spelling is empty.
    """

    text: str
    torch: str | None = None
    numpy: str | None = None
    essence: Callable[..., Any] | None = None  # These two as in a `Case`.
    tolerance: float | None = None


def names_in(text: str) -> list[str]:
    nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)]
    nodes.sort(key=lambda node: node.col_offset)
    return list(dict.fromkeys(node.id for node in nodes))


def to_function(text: str, parameters: list[str], xp: ModuleType) -> Callable[..., Any] | None:
    """The text as a function of these inputs, if the library has all its other names."""
    vocabulary = VOCABULARIES[xp]
    if not text or not all(name in parameters or name in vocabulary for name in names_in(text)):
        return None
    function: Callable[..., Any] = eval(f"lambda {', '.join(parameters)}: {text}", vocabulary)
    return function


def to_case(prefix: str, written: str | Formula) -> Case:
    formula = Formula(written) if isinstance(written, str) else written
    parameters = [name for name in names_in(formula.text) if name in INPUTS]
    functions = {
        xp: to_function(formula.text if spelling is None else spelling, parameters, xp)
        for xp, spelling in ((td, None), (np, formula.numpy), (torch, formula.torch))
    }
    inputs = tuple(INPUTS[name] for name in parameters)
    has_halves = any(wanted.dtype in (np.float16, ml_dtypes.bfloat16) for wanted in inputs)
    return Case(
        prefix + formula.text,
        inputs,
        lambda xp, *arrays: functions[xp](*arrays),
        peers=tuple(peer for peer, xp in (("NumPy", np), ("PyTorch", torch)) if functions[xp]),
        # NumPy adds a column of floats one at a time, which loses up to three digits.
        tolerance=formula.tolerance or (2e-2 if has_halves else 2e-3),
        essence=formula.essence,
    )
