"""Manipulation functions. Those that only rearrange cost the server no copy."""

from __future__ import annotations

from collections.abc import Iterable

from tensord._base.dtypes import DtypeLike, as_dtype
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import Array, Operand, apply, apply_many, detached
from tensord._functions import operands
from tensord._functions.creation import asarray
from tensord._functions.outputs import Out, converted, into
from tensord._lazy import inference
from tensord._lazy.graph import UNKNOWN, Shape
from tensord._rpc import wire
from tensord._rpc.wire import Ints, Op, integers, ints


def ascontiguousarray(x: Operand, /) -> Array:
    """Returns x with its elements laid out in row-major order on the server."""
    return apply(Op("ascontiguousarray", copy={}), x)


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Returns the arrays in the shape that they all broadcast to."""
    return apply_many(Op("broadcast_arrays", broadcast={}), arrays, len(arrays)) if arrays else ()


def broadcast_shapes(*shapes: tuple[int | None, ...]) -> tuple[int | None, ...]:
    """Returns the shape that these broadcast to. None is an extent that is not known."""
    result: Shape = ()
    for shape in shapes:
        if any(extent is not None and extent < 0 for extent in shape):
            raise InvalidValueError(f"broadcast_shapes: {shape} has a negative extent")
        extents = tuple(UNKNOWN if extent is None else wire.index(extent) for extent in shape)
        result = inference.broadcast("broadcast_shapes", result, extents)
    return tuple(None if extent == UNKNOWN else extent for extent in result)


def broadcast_to(x: Operand, /, shape: Ints) -> Array:
    """Returns x repeated to fill a shape."""
    extents = integers(shape)
    # To the server, no shape means the shape of the input.
    if not extents and asarray(x)._value.shape:
        raise InvalidValueError("broadcast_to: only rank 0 broadcasts to ()", "SHAPE_MISMATCH")
    return apply(Op("broadcast_to", broadcast={"shape": extents}), x)


def concat(
    arrays: Iterable[Operand],
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DtypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    """Returns the arrays joined along an axis that they have; with None, flattened first."""
    op = Op("concat", concat={"axis": axis, "flatten": axis is None})
    return _join(op, arrays, out, dtype, casting)


concatenate = concat


def expand_dims(x: Operand, /, axis: Ints = 0) -> Array:
    """Returns x with axes of extent 1 at these positions of the result."""
    return apply(Op("expand_dims", expand={"axis": wire.axes(axis)}), x)


def flip(x: Operand, /, axis: Ints | None = None) -> Array:
    """Returns x reversed along the axes; by default all."""
    return apply(Op("flip", flip={"axis": wire.axes(axis)}), x)


def moveaxis(x: Operand, source: Ints, destination: Ints, /) -> Array:
    """Returns x with some axes moved and the rest in their order."""
    fields = {"source": ints(source), "destination": ints(destination)}
    return apply(Op("moveaxis", move_axis=fields), x)


def permute_dims(x: Operand, /, axes: Ints) -> Array:
    """Returns x with its axes in this order."""
    order = ints(axes)
    if not order and asarray(x)._value.shape:  # The server would reverse them.
        raise InvalidValueError("permute_dims: every axis must be listed", "SHAPE_MISMATCH")
    return apply(Op("permute_dims", permute={"axes": order}), x)


def ravel(x: Operand, /, order: str = "C") -> Array:
    """Returns the elements along one axis, in row-major order or, for "F", in column-major."""
    x = asarray(x)
    wire.choice("order", order, *("CF" if operands.rank(x) > 1 else "CFAK"))
    return reshape(x.T if order == "F" else x, -1)


def repeat(x: Operand, repeats: Operand, /, axis: int | None = None) -> Array:
    """Returns each position repeated, by one count or by a count for each."""
    return apply(Op("repeat", repeat={"axis": axis}), x, wire.plain(repeats))


def reshape(x: Operand, /, shape: Ints, *, copy: bool | None = None) -> Array:
    """Returns the elements in another shape, one of whose extents may be -1.

    `copy` makes no difference: the result never shares writes with x.
    """
    return apply(Op("reshape", reshape={"shape": integers(shape)}), x)


def roll(x: Operand, /, shift: Ints, axis: Ints | None = None) -> Array:
    """Returns x shifted round along the axes, or in row-major order if there are none."""
    if axis is not None and not ints(axis):
        return detached(asarray(x))
    fields = {"shift": integers(shift), "axis": None if axis is None else ints(axis)}
    return apply(Op("roll", roll=fields), x)


def squeeze(x: Operand, /, axis: Ints | None = None) -> Array:
    """Returns x without these axes, which must have extent 1; by default all such axes."""
    if axis is None:
        x = asarray(x)
        axis = [position for position, extent in enumerate(x.shape) if extent == 1]
    return apply(Op("squeeze", squeeze={"axis": wire.axes(axis)}), x)


def stack(
    arrays: Iterable[Operand],
    /,
    axis: int = 0,
    out: Out = None,
    *,
    dtype: DtypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    """Returns arrays of one shape joined along a new axis."""
    return _join(Op("stack", stack={"axis": axis}), arrays, out, dtype, casting)


def _join(
    op: Op, parts: Iterable[Operand], out: Out, dtype: DtypeLike | None, casting: str
) -> Array:
    # Python numbers are not weak here.
    given = operands.arrays(*parts)
    if dtype is not None or casting != "same_kind":
        common = operands.common_dtype(*given) if dtype is None else as_dtype(dtype)
        given = [converted(op.name, part, common, casting) for part in given]
    return into(out, apply(op, *given), casting=casting)


def tile(x: Operand, /, reps: Ints) -> Array:
    """Returns copies of the whole of x, this many along each axis."""
    return apply(Op("tile", tile={"repetitions": integers(reps)}), x)


def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Returns an array for each position along the axis."""
    x = asarray(x)
    shape = x.shape
    axis = operands.axis_of("unstack", axis, len(shape))
    # A step for each, as one step could have more results than a program may store.
    before = (slice(None),) * axis
    return tuple(x[(*before, position)] for position in range(shape[axis]))
