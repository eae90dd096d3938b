"""NumPy's functions that choose elements by conditions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensord._base.dtypes import bool_, int64
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._functions.creation import zeros_like
from tensord._functions.indexing import in_range, take, take_along_axis
from tensord._functions.manipulation import broadcast_arrays, ravel, stack
from tensord._functions.operands import among, arrays, cast, common_dtype, rank
from tensord._functions.outputs import Out, into
from tensord._functions.searching import nonzero, where
from tensord._rpc import wire


def compress(condition: Operand, x: Operand, /, axis: int | None = None, out: Out = None) -> Array:
    """Returns the slices along the axis for which `condition` is true."""
    condition, x = arrays(condition, x)
    if rank(condition) != 1:
        raise InvalidValueError("compress: the condition must be a vector", "SHAPE_MISMATCH")
    return take(x, nonzero(condition)[0], axis, out)


def extract(condition: Operand, x: Operand, /) -> Array:
    """Returns the elements for which the condition is true, in row-major order."""
    condition, x = arrays(condition, x)
    return compress(ravel(condition), x)


def select(
    condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0
) -> Array:
    """Returns, for each element, the choice of the first condition that holds, else `default`."""
    if not len(condlist) == len(choicelist) > 0:
        raise InvalidValueError("select needs one choice for each condition, and at least one")
    result = among(default, *condlist, *choicelist, dtype=common_dtype(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        if common_dtype(condition) is not bool_:
            raise InvalidTypeError("select: a condition must hold bools", "DTYPE_UNSUPPORTED")
        result = where(condition, choice, result)
    return result


def choose(
    x: Operand, /, choices: Sequence[Operand], out: Out = None, mode: str = "raise"
) -> Array:
    """Returns, for each element of x, the element of the choice that it numbers."""
    numbers = among(x, choices)
    dtype = common_dtype(*choices)
    numbers, *options = broadcast_arrays(
        numbers, *[among(option, numbers, dtype=dtype) for option in choices]
    )
    numbers = cast(numbers, int64) if numbers._value.dtype is bool_ else numbers
    return into(
        out, take_along_axis(stack(options), in_range(numbers, len(options), mode)[None], 0)[0]
    )


def piecewise(x: Operand, /, condlist: Any, funclist: Sequence[Any]) -> Array:
    """Returns, where each condition holds, its number or its function of those elements of x.

    Later conditions win. One more entry in `funclist` serves the other elements, which else are 0.
    """
    several = isinstance(condlist, list | tuple) and all(np.ndim(c) for c in condlist)
    x, *conditions = arrays(x, *(condlist if several else [condlist]))
    conditions = [cast(condition, bool_) for condition in conditions]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise InvalidValueError("piecewise needs a function for each condition, or one more")
    result = zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(x[condition]) if callable(piece) else piece
    return result


def trim_zeros(x: Operand, /, trim: str = "fb") -> Array:
    """Returns a view of a vector without the zeros at its front ("f"), its back ("b") or both."""
    wire.choice("trim", trim, "fb", "bf", "f", "b")
    x = among(x)
    if rank(x) != 1:
        raise InvalidValueError(f"trim_zeros takes a vector, not rank {rank(x)}", "SHAPE_MISMATCH")
    [kept] = nonzero(x)
    if not kept.size:
        return x[:0]
    first, last = kept[[0, -1]].tolist()
    return x[first if "f" in trim else None : last + 1 if "b" in trim else None]
