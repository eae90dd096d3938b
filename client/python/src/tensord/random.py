"""Pseudo-random arrays, made on the server. They are not fit for cryptography.

One seed gives the same numbers on any server, from any client. A seed is an integer, or an
integer array of rank 0.
"""

from __future__ import annotations

from tensord import _wire
from tensord._array import Array, seeded, session_of
from tensord._dtypes import DtypeLike, wire_dtype
from tensord._session import Session

__all__ = ["normal", "uniform"]


def uniform(
    shape: _wire.Ints,
    *,
    seed: int | Array | None = None,
    dtype: DtypeLike | None = None,
    device: Session | None = None,
) -> Array:
    """Returns numbers that are uniform on [0, 1). Without a seed, each call gets a new one."""
    return _draw("uniform", shape, seed, dtype, device)


def normal(
    shape: _wire.Ints,
    *,
    seed: int | Array | None = None,
    dtype: DtypeLike | None = None,
    device: Session | None = None,
) -> Array:
    """Returns normal numbers of mean 0 and variance 1. Without a seed, each call gets a new one."""
    return _draw("normal", shape, seed, dtype, device)


def _draw(
    name: str,
    shape: _wire.Ints,
    seed: int | Array | None,
    dtype: DtypeLike | None,
    device: Session | None,
) -> Array:
    fields = {
        "distribution": f"DISTRIBUTION_{name.upper()}",
        "dtype": wire_dtype(dtype),
        "shape": _wire.integers(shape),
    }
    op = _wire.Op(f"random.{name}", random=fields)
    return seeded(op, "random", seed, device=session_of((seed,), device))
