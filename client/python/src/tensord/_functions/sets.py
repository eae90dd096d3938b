"""Set functions. Distinct elements come in ascending order, and each NaN is distinct."""

from __future__ import annotations

from typing import NamedTuple

from tensord._frontend.array import Array, Operand, apply, apply_many
from tensord._rpc.wire import Op


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def isin(x1: Operand, x2: Operand, /, assume_unique: bool = False, invert: bool = False) -> Array:
    """Returns whether each element of x1 is among those of x2; or, with `invert`, is not.

    `assume_unique` is a promise that the server has no use for.
    """
    return apply(Op("isin", isin={"invert": bool(invert)}), x1, x2)


def unique_all(x: Operand, /) -> UniqueAllResult:
    """Returns the distinct elements, where each first occurs, the inverse and the counts."""
    return UniqueAllResult(*_unique("unique_all", x, 4))


def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """Returns the distinct elements and how often each occurs."""
    return UniqueCountsResult(*_unique("unique_counts", x, 2))


def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """Returns the distinct elements and, for each element of x, its position among them."""
    return UniqueInverseResult(*_unique("unique_inverse", x, 2))


def unique_values(x: Operand, /) -> Array:
    """Returns the distinct elements."""
    return _unique("unique_values", x, 1)[0]


def _unique(name: str, x: Operand, count: int) -> tuple[Array, ...]:
    return apply_many(Op(name, unique={"function": f"FUNCTION_{name.upper()}"}), (x,), count)
