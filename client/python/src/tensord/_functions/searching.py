"""Searching functions."""

from __future__ import annotations

from typing import overload

from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, apply, apply_many, detached, elementwise
from tensord._functions.creation import asarray
from tensord._functions.manipulation import reshape, stack
from tensord._functions.operands import inputs, rank
from tensord._functions.outputs import Out, into
from tensord._functions.statistics import reduce
from tensord._rpc.wire import Ints, Op, choice


def argmax(
    x: Operand, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Array:
    """Returns the position of the first NaN, else of the first largest element."""
    return into(out, reduce("argmax", x, axis, keepdims))


def argmin(
    x: Operand, /, axis: int | None = None, out: Out = None, *, keepdims: bool = False
) -> Array:
    """Returns the position of the first NaN, else of the first smallest element."""
    return into(out, reduce("argmin", x, axis, keepdims))


def count_nonzero(x: Operand, /, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Returns how many elements are not zero."""
    return reduce("count_nonzero", x, axis, keepdims)


def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """Returns, for each axis, the positions of the elements that are not zero."""
    x = asarray(x)
    if not rank(x):
        raise InvalidValueError("nonzero: an array of rank 0 has no positions", "SHAPE_MISMATCH")
    return apply_many(Op("nonzero", nonzero={}), (x,), rank(x))


def searchsorted(
    x1: Operand, x2: Operand, /, side: str = "left", sorter: Operand | None = None
) -> Array:
    """Returns where each element of x2 would go in x1, which is sorted or which `sorter` sorts."""
    op = Op("searchsorted", search_sorted={"side": choice("side", side, "left", "right")})
    return apply(op, x1, x2) if sorter is None else apply(op, x1, x2, sorter)


@overload
def where(condition: Operand, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array: ...
def where(
    condition: Operand, x1: Operand | None = None, x2: Operand | None = None, /
) -> Array | tuple[Array, ...]:
    """Returns x1 where the condition is true, else x2. Without them it is `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise InvalidValueError("where: give both x1 and x2, or neither")
    return elementwise("where", condition, x1, x2)


def argwhere(a: Operand) -> Array:
    """Returns a row for each element that is not zero, which holds its position."""
    [a] = inputs(a)
    if not a.ndim:
        return detached(argwhere(a[None])[:, :0])
    return stack(nonzero(a), axis=1)


def flatnonzero(a: Operand) -> Array:
    """Returns the row-major positions of the elements that are not zero."""
    return nonzero(reshape(a, -1))[0]
