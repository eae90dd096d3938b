"""The products that are part of the main namespace."""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base.dtypes import DtypeLike, wire_dtype
from tensord._frontend.array import Array, Operand, apply
from tensord._rpc.wire import Ints, Op, index, ints


def einsum(subscripts: str, /, *operands: Operand) -> Array:
    """Returns sums of products in Einstein's notation, such as "bij,bjk->bik"."""
    return apply(Op("einsum", einsum={"subscripts": subscripts}), *operands)


def matmul(x1: Operand, x2: Operand, /, *, dtype: DtypeLike | None = None) -> Array:
    """Returns the matrix product. The sums are made in `dtype`: int32 keeps int8 from wrapping."""
    return apply(Op("matmul", matmul={"dtype": wire_dtype(dtype)}), x1, x2)


def matrix_transpose(x: Operand, /) -> Array:
    """Returns x with its last two axes swapped."""
    return apply(Op("matrix_transpose", matrix_transpose={}), x)


def tensordot(x1: Operand, x2: Operand, /, *, axes: int | Sequence[Ints] = 2) -> Array:
    """Returns sums of products over pairs of axes: a count of last and first ones, or two lists."""
    fields: dict[str, object]
    if isinstance(axes, Sequence):
        x1_axes, x2_axes = map(ints, axes)
        fields = {"x1_axes": x1_axes, "x2_axes": x2_axes} if x1_axes or x2_axes else {"axes": 0}
    else:
        fields = {"axes": index(axes)}
    return apply(Op("tensordot", tensordot=fields), x1, x2)


def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """Returns dot products along the axis, with x1 conjugated."""
    return apply(Op("vecdot", vecdot={"axis": axis}), x1, x2)
