"""The products that are part of the main namespace."""

from __future__ import annotations

import string
from collections.abc import Sequence

from tensord._base.dtypes import DtypeLike, as_dtype, bool_, float32, wire_dtype
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, detached, view_of
from tensord._functions.creation import asarray
from tensord._functions.manipulation import moveaxis, permute_dims, ravel, reshape
from tensord._functions.operands import arrays, common_dtype, rank
from tensord._functions.outputs import Out, converted, into
from tensord._rpc.wire import Ints, Op, index, ints


def einsum(
    subscripts: str,
    /,
    *operands: Operand,
    out: Out = None,
    dtype: DtypeLike | None = None,
    optimize: object = False,
) -> Array:
    """Returns sums of products in Einstein's notation, such as "bij,bjk->bik".

    The server orders the products itself, whatever `optimize` says.
    """
    if not isinstance(subscripts, str):
        raise InvalidTypeError("einsum takes its subscripts as one string, before the operands")
    op = Op("einsum", einsum={"subscripts": subscripts})
    if dtype is not None:
        operands = tuple(converted("einsum", x, as_dtype(dtype), "safe") for x in arrays(*operands))
    result = _contract(op, *operands)
    if len(operands) == 1 and isinstance(operands[0], Array) and rank(result):
        view = _rearranged(asarray(operands[0]), subscripts.replace(" ", ""))
        result = result if view is None else view
    return into(out, result, casting="safe")


def _rearranged(x: Array, equation: str) -> Array | None:
    """Returns the view that a valid equation of one operand describes, unless it sums."""
    given, arrow, wanted = equation.partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c != "." and given.count(c) == 1))
    unnamed = "".join(map(chr, range(len(x._value.shape) - len(given.replace("...", "")))))
    axes, wanted = list(given.replace("...", unnamed)), wanted.replace("...", unnamed)
    if set(axes) != set(wanted):
        return None
    for label in wanted:
        while axes.count(label) > 1:
            first = axes.index(label)
            pair = first, axes.index(label, first + 1)
            diagonal = Op("einsum", diagonal={"offset": {"value": 0}})
            x = view_of(moveaxis(x, pair, (-2, -1)), diagonal)
            axes = [*(c for axis, c in enumerate(axes) if axis not in pair), label]
    return permute_dims(x, [axes.index(label) for label in wanted])


def matmul(
    x1: Operand, x2: Operand, /, out: Out = None, *, dtype: DtypeLike | None = None
) -> Array:
    """Returns the matrix product. The sums are made in `dtype`: int32 keeps int8 from wrapping."""
    op = Op("matmul", matmul={"dtype": wire_dtype(dtype)})
    return into(out, _contract(op, x1, x2) if dtype is None else apply(op, x1, x2))


def matrix_transpose(x: Operand, /) -> Array:
    """Returns x with its last two axes swapped."""
    return asarray(x).mT


def tensordot(x1: Operand, x2: Operand, /, axes: int | Sequence[Ints] = 2) -> Array:
    """Returns sums of products over pairs of axes: a count of last and first ones, or two lists."""
    fields: dict[str, object]
    if isinstance(axes, Sequence):
        x1_axes, x2_axes = map(ints, axes)
        fields = {"x1_axes": x1_axes, "x2_axes": x2_axes} if x1_axes or x2_axes else {"axes": 0}
    else:
        fields = {"axes": index(axes)}
    return _contract(Op("tensordot", tensordot=fields), x1, x2)


def vecdot(x1: Operand, x2: Operand, /, out: Out = None, *, axis: int = -1) -> Array:
    """Returns dot products along the axis, with x1 conjugated."""
    return into(out, _contract(Op("vecdot", vecdot={"axis": axis}), x1, x2))


def dot(a: Operand, b: Operand, out: Out = None) -> Array:
    """Returns sums of products over the last axis of a, and the only or next to last one of b."""
    a, b = arrays(a, b)
    if not (rank(a) and rank(b)):
        return into(out, a * b)
    return matmul(a, b, out) if rank(b) <= 2 else into(out, tensordot(a, b, (-1, -2)))


def multi_dot(factors: Sequence[Operand], /, *, out: Out = None) -> Array:
    """Returns the product of matrices, in a cheap order. The first and the last may be vectors."""
    labels = string.ascii_lowercase
    if not 1 < len(factors) < len(labels):
        raise InvalidValueError(f"linalg.multi_dot takes 2 to 25 arrays, not {len(factors)}")
    given = arrays(*factors)
    terms = [labels[at : at + 2] for at in range(len(given))]
    if rank(given[0]) == 1:
        terms[0] = terms[0][1]
    if rank(given[-1]) == 1:
        terms[-1] = terms[-1][0]
    return einsum(",".join(terms), *given, out=out)


def vdot(a: Operand, b: Operand, /) -> Array:
    """Returns the dot product of the flattened arrays, with a conjugated."""
    return vecdot(*map(ravel, arrays(a, b)))


def inner(a: Operand, b: Operand, /) -> Array:
    """Returns sums of products over the last axes."""
    a, b = arrays(a, b)
    return tensordot(a, b, (-1, -1)) if rank(a) and rank(b) else a * b


def outer(a: Operand, b: Operand, out: Out = None) -> Array:
    """Returns the product of each element of a with each of b, as a matrix."""
    a, b = arrays(a, b)
    return into(out, reshape(a, (-1, 1)) * ravel(b))


def kron(a: Operand, b: Operand) -> Array:
    """Returns the Kronecker product: a block for each element of a, which is b times it."""
    a, b = arrays(a, b)
    ndim = max(rank(a), rank(b))
    outside, inside = [(1,) * (ndim - rank(x)) + x.shape for x in (a, b)]
    blocks = reshape(a, [k for n in outside for k in (n, 1)]) * reshape(
        b, [k for n in inside for k in (1, n)]
    )
    return (
        reshape(blocks, [m * n for m, n in zip(outside, inside, strict=True)]) if ndim else blocks
    )


def cross(
    a: Operand,
    b: Operand,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """Returns cross products along the given axes, of extent 3, of a, b and the result."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = arrays(a, b)
    product = apply(Op("cross", cross={"axis": -1}), moveaxis(a, axisa, -1), moveaxis(b, axisb, -1))
    return detached(moveaxis(product, -1, axisc))


def _contract(op: Op, *operands: Operand) -> Array:
    """Applies a product. Among bools, whose sum is `or`, it counts and then compares."""
    if operands and all(common_dtype(x) is bool_ for x in operands):
        return apply(op, *arrays(*operands, dtype=float32)) != 0
    return apply(op, *operands)
