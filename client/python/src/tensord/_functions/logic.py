"""Tests of whole axes and of whole arrays."""

from __future__ import annotations

import builtins

from tensord._frontend.array import Array, Operand, apply
from tensord._functions.operands import among, arrays
from tensord._functions.outputs import Out, into, masked
from tensord._functions.statistics import reduce
from tensord._rpc.wire import Ints, Op


def all(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
) -> Array:
    """Returns whether every element is non-zero."""
    if where is not True:
        x = masked(among(x, where), where, True)
    return into(out, reduce("all", x, axis, keepdims))


def any(
    x: Operand,
    /,
    axis: Ints | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
) -> Array:
    """Returns whether some element is non-zero."""
    if where is not True:
        x = masked(among(x, where), where, False)
    return into(out, reduce("any", x, axis, keepdims))


def allclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Returns whether `isclose` holds everywhere, as an array of rank 0."""
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    return apply(Op("allclose", allclose=tolerance), a, b)


def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> bool:
    """Returns whether the two have the same shape and the same elements."""
    a1, a2 = arrays(a1, a2)
    if a1.shape != a2.shape:
        return False
    return bool(all((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2))


def array_equiv(a1: Operand, a2: Operand) -> bool:
    """Returns whether the two broadcast together, and then have the same elements."""
    a1, a2 = arrays(a1, a2)
    pairs = zip(reversed(a1.shape), reversed(a2.shape), strict=False)
    return builtins.all(m == n or 1 in (m, n) for m, n in pairs) and bool(all(a1 == a2))
