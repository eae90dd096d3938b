"""NumPy's functions that write into an array."""

from __future__ import annotations

import numpy as np

from tensord._base.dtypes import DEFAULT, bool_
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand
from tensord._functions import extents
from tensord._functions.creation import arange
from tensord._functions.extents import extent
from tensord._functions.indexing import in_range, ix_, take, unravel_index
from tensord._functions.manipulation import ravel
from tensord._functions.operands import among, arrays, axis_of, beside, cast, common_dtype, rank
from tensord._functions.outputs import changing, spread_into
from tensord._functions.searching import nonzero, where


def put(x: Array, /, ind: Operand, v: Operand, mode: str = "raise") -> None:
    """Writes values, repeated as needed, at positions that count through x in row-major order."""
    with changing("put", x, ind, v) as target:
        _, positions, values = arrays(target, ind, v)
        positions = ravel(positions)
        if mode != "raise":
            positions = in_range(positions, extent(target), mode)
        positions = where(positions < 0, positions + extent(target), positions)
        cycled = take(values, extents.positions(positions), mode="wrap")
        target[unravel_index(positions, target.shape)] = cycled


def put_along_axis(x: Array, /, indices: Operand, values: Operand, axis: int) -> None:
    """Writes values at the positions that `take_along_axis` would read."""
    with changing("put_along_axis", x, indices, values) as target:
        positions = among(indices, target)
        if rank(positions) != rank(target):
            raise InvalidValueError(
                f"put_along_axis: indices of rank {rank(positions)} do not suit an array of rank "
                f"{rank(target)}",
                "SHAPE_MISMATCH",
            )
        key = list(ix_(*[beside(target, arange, n) for n in target.shape]))
        key[axis_of("put_along_axis", axis, len(key))] = positions
        target[tuple(key)] = values


def putmask(x: Array, /, mask: Operand, values: Operand) -> None:
    """Writes the values, repeated to the size of x, where the mask is true."""
    with changing("putmask", x, mask, values) as target:
        chosen = cast(among(mask, target), bool_)
        if np.ndim(values):
            values = take(values, extents.positions(target)[chosen], mode="wrap")
        target[chosen] = values


def place(x: Array, /, mask: Operand, vals: Operand) -> None:
    """Writes the values one after another, repeated as needed, where the mask is true."""
    with changing("place", x, mask, vals) as target:
        put(target, nonzero(ravel(among(mask, target)))[0], vals)


def copyto(dst: Array, src: Operand, casting: str = "same_kind", where: Operand = True) -> None:
    """Writes `src`, broadcast, into `dst` where the mask is true."""
    dtype = common_dtype(dst, src) if type(src) in DEFAULT else None
    spread_into(dst, among(src, dst, where, dtype=dtype), where, casting)
