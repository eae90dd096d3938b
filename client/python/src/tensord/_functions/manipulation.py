"""Manipulation functions. Those that only rearrange give views, where NumPy's do."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tensord._base.dtypes import DtypeLike, as_dtype
from tensord._base.errors import InvalidValueError
from tensord._base.host import Host
from tensord._frontend.array import (
    Array,
    Operand,
    apply,
    apply_many,
    detached,
    mutable,
    read_only,
    view_of,
)
from tensord._functions import operands
from tensord._functions.creation import asarray
from tensord._functions.outputs import Out, converted, into
from tensord._lazy import inference
from tensord._lazy.graph import UNKNOWN, Shape
from tensord._lazy.views import View
from tensord._rpc import wire
from tensord._rpc.wire import Ints, Op, integers, ints


def ascontiguousarray(x: Operand, /, dtype: DtypeLike | None = None) -> Array:
    """Returns x with its elements in row-major order: x itself, or a copy of a view that is not."""
    x = asarray(x, dtype)
    if x._view is None or ((layout := _layout(x)) is not None and layout.flags.c_contiguous):
        return x
    return mutable(apply(Op("ascontiguousarray", copy={}), x))


def _layout(x: Array, *links: Op) -> Host | None:
    """Returns how NumPy would lay out a view of x; None if it could not be a view."""
    view, scheduler = x._view or View(), x._session._scheduler
    with scheduler.lock:
        base = scheduler.current(x._base.value)
    return view._replace(links=(*view.links, *links)).layout(base.shape)


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Returns the arrays in the shape that they all broadcast to. What repeats is read-only."""
    if not arrays:
        return ()
    results = apply_many(Op("broadcast_arrays", broadcast={}), arrays, len(arrays))
    shape, session = results[0]._value.shape, results[0].device
    is_settled = UNKNOWN not in shape and session._scheduler.trace is None
    views = []
    for x, result in zip(arrays, results, strict=True):
        if not isinstance(x, Array) or x.device is not session:
            views.append(mutable(result))
        elif is_settled:
            views.append(mutable(x) if x._value.shape == shape else broadcast_to(x, shape))
        else:  # Whether it repeats is known only when the step runs.
            views.append(read_only(result))
    return tuple(views)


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
    """Returns a read-only view of x, repeated to fill a shape."""
    extents = integers(shape)
    # To the server, no shape means the shape of the input.
    if not extents and asarray(x)._value.shape:
        raise InvalidValueError("broadcast_to: only rank 0 broadcasts to ()", "SHAPE_MISMATCH")
    return view_of(asarray(x), Op("broadcast_to", broadcast={"shape": extents}), is_read_only=True)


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
    return view_of(asarray(x), Op("expand_dims", expand={"axis": wire.axes(axis)}))


def flip(x: Operand, /, axis: Ints | None = None) -> Array:
    """Returns x reversed along the axes; by default all."""
    return view_of(asarray(x), Op("flip", flip={"axis": wire.axes(axis)}))


def merged_last(x: Array, axes: Sequence[int]) -> Array:
    """Returns x with these axes made into one, which comes last."""
    if len(axes) == x.ndim:
        return reshape(x, -1)
    moved = moveaxis(x, axes, range(-len(axes), 0))
    if len(axes) == 1:
        return moved
    kept, shape = x.ndim - len(axes), moved.shape
    return reshape(moved, (*shape[:kept], math.prod(shape[kept:])))


def moveaxis(x: Operand, source: Ints, destination: Ints, /) -> Array:
    """Returns x with some axes moved and the rest in their order."""
    fields = {"source": ints(source), "destination": ints(destination)}
    return view_of(asarray(x), Op("moveaxis", move_axis=fields))


def permute_dims(x: Operand, /, axes: Ints) -> Array:
    """Returns x with its axes in this order."""
    order = ints(axes)
    if not order and asarray(x)._value.shape:  # The server would reverse them.
        raise InvalidValueError("permute_dims: every axis must be listed", "SHAPE_MISMATCH")
    return view_of(asarray(x), Op("permute_dims", permute={"axes": order}))


def ravel(x: Operand, /, order: str = "C") -> Array:
    """Returns the elements along one axis, in row-major order or, for "F", in column-major."""
    x = asarray(x)
    # "A" and "K" follow the layout in memory, which is known only for a vector.
    wire.choice("order", order, "C", "F", *(() if operands.rank(x) > 1 else ("A", "K")))
    return reshape(ascontiguousarray(x.T if order == "F" else x), -1)


def repeat(x: Operand, repeats: Operand, /, axis: int | None = None) -> Array:
    """Returns each slice along the axis repeated, by one count or by a count for each."""
    return apply(Op("repeat", repeat={"axis": axis}), x, wire.plain(repeats))


def reshape(x: Operand, /, shape: Ints, order: str = "C", *, copy: bool | None = None) -> Array:
    """Returns the elements in another shape, one of whose extents may be -1.

    It is a view where NumPy's would be. `copy=True` forbids that, and `copy=False` demands it.
    With the order "F", the first axis varies fastest.
    """
    x, extents = asarray(x), integers(shape)
    if wire.choice("order", order, "C", "F") == "ORDER_F":
        return _reshaped(x.T, extents[::-1], copy).T
    return _reshaped(x, extents, copy)


def _reshaped(x: Array, extents: list[dict[str, int]], copy: bool | None) -> Array:
    op = Op("reshape", reshape={"shape": extents})
    if not copy and (x._view is None or _layout(x, op) is not None):
        return view_of(x, op)
    result = mutable(apply(op, x))
    if copy is False:
        raise InvalidValueError("reshape: this view cannot take that shape without a copy")
    return asarray(result, copy=copy)


def roll(x: Operand, /, shift: Ints, axis: Ints | None = None) -> Array:
    """Returns x shifted cyclically along the axes, or in row-major order if there are none."""
    if axis is not None and not ints(axis):
        return detached(asarray(x))
    fields = {"shift": integers(shift), "axis": None if axis is None else ints(axis)}
    return apply(Op("roll", roll=fields), x)


def squeeze(x: Operand, /, axis: Ints | None = None) -> Array:
    """Returns x without these axes, which must have extent 1; by default all such axes."""
    if axis is None:
        x = asarray(x)
        axis = [position for position, extent in enumerate(x.shape) if extent == 1]
    return view_of(asarray(x), Op("squeeze", squeeze={"axis": wire.axes(axis)}))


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
    return tuple(x[operands.key_along(axis, position)] for position in range(shape[axis]))
