"""The functions of `tensord.random`."""

from __future__ import annotations

from tensord._base.dtypes import DtypeLike, wire_dtype
from tensord._frontend.array import Array, seeded, session_of
from tensord._frontend.session import Session
from tensord._functions.operands import placed_by_arguments
from tensord._rpc import wire


@placed_by_arguments
def uniform(
    shape: wire.Ints,
    *,
    seed: int | Array | None = None,
    dtype: DtypeLike | None = None,
    device: Session | None = None,
) -> Array:
    """Returns numbers that are uniform on [0, 1). Without a seed, each call gets a new one."""
    return _draw("uniform", shape, seed, dtype, device)


@placed_by_arguments
def normal(
    shape: wire.Ints,
    *,
    seed: int | Array | None = None,
    dtype: DtypeLike | None = None,
    device: Session | None = None,
) -> Array:
    """Returns normal numbers of mean 0 and variance 1. Without a seed, each call gets a new one."""
    return _draw("normal", shape, seed, dtype, device)


def _draw(
    name: str,
    shape: wire.Ints,
    seed: int | Array | None,
    dtype: DtypeLike | None,
    device: Session | None,
) -> Array:
    fields = {
        "distribution": f"DISTRIBUTION_{name.upper()}",
        "dtype": wire_dtype(dtype),
        "shape": wire.integers(shape),
    }
    op = wire.Op(f"random.{name}", random=fields)
    return seeded(op, "random", seed, device=session_of((seed,), device))
