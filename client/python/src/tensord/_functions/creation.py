"""Creation functions. A new array goes to `device`, else beside its model, else to the default."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensord._base.dtypes import DEFAULT, DtypeLike, as_dtype, float64, wire_dtype
from tensord._base.errors import InvalidValueError
from tensord._frontend.array import (
    Array,
    Operand,
    apply,
    apply_many,
    from_data,
    mutable,
    place_of,
    session_of,
    snapshot,
)
from tensord._frontend.session import Session
from tensord._functions.data_types import astype
from tensord._functions.numpy_dispatch import serves
from tensord._lazy import steps
from tensord._rpc.wire import Ints, Op, choice, clamped, integer, integers, plain, scalar


def asarray(
    obj: object,
    /,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
    copy: bool | None = None,
) -> Array:
    """Returns an array with these elements.

    `obj` is a tensord array, a number, nested lists, a NumPy array of any layout, or anything with
    DLPack or the buffer protocol. Later changes to it do not reach the result. For a tensord array
    the result is that array itself unless something must change. `copy=True` takes a snapshot,
    which no later write changes.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if not isinstance(obj, Array):
        if copy is False:
            raise InvalidValueError("asarray: data cannot get to the server without a copy")
        session, is_placed = place_of((obj,), device)
        return from_data(session, obj, wanted, is_placed)
    result = obj if device is None else obj.to_device(device)
    if wanted is not None:
        result = astype(result, wanted, copy=False)
    if copy is False:
        if result is not obj:
            raise InvalidValueError("asarray: another dtype or session needs a copy")
        return result
    return mutable(snapshot(result) if copy else result)


def array(
    obj: object,
    /,
    dtype: DtypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: Session | None = None,
) -> Array:
    """Returns what `asarray` does, but by default a copy, with at least `ndmin` axes."""
    result = asarray(obj, dtype=dtype, device=device, copy=copy)
    missing = ndmin - len(result._value.shape)
    return result[(None,) * missing] if missing > 0 else result


def copy(x: Operand, /, order: str = "K") -> Array:
    """Returns the elements as they are now. The server chooses their layout."""
    choice("order", order, "C", "F", "A", "K")
    return asarray(x, copy=True)


def from_dlpack(x: Any, /, *, device: Session | None = None, copy: bool | None = None) -> Array:
    """Returns an array with the elements of an object that has `__dlpack__`."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__")
    if copy is False and not isinstance(x, Array):
        raise BufferError("from_dlpack: data cannot get to the server without a copy")
    return asarray(x, device=device, copy=copy)


def frombuffer(
    buffer: Any,
    /,
    dtype: DtypeLike = float64,
    count: int = -1,
    offset: int = 0,
    *,
    device: Session | None = None,
) -> Array:
    """Returns a vector of `count` elements, by default all, read from bytes at `offset`."""
    as_dtype(dtype)
    try:
        elements = np.frombuffer(buffer, dtype, count, offset)
    except ValueError as error:
        raise InvalidValueError(f"frombuffer: {error}", "SIZE_MISMATCH") from None
    return asarray(elements, device=device)


def arange(
    start: Operand,
    /,
    stop: Operand | None = None,
    step: Operand = 1,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Array:
    """Returns numbers `step` apart from `start` up to `stop`; or from 0, given only one bound."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    op = Op("arange", arange={"dtype": wire_dtype(dtype)})
    return apply(op, *[_number(bound, dtype) for bound in bounds], device=device)


def linspace(
    start: Operand,
    stop: Operand,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DtypeLike | None = None,
    device: Session | None = None,
) -> Array:
    """Returns `num` evenly spaced numbers from `start` to `stop`."""
    fields = {"num": integer(num), "endpoint": bool(endpoint), "dtype": wire_dtype(dtype)}
    return apply(
        Op("linspace", linspace=fields),
        _number(start, float64),
        _number(stop, float64),
        device=device,
    )


@serves(np.linspace)
def _linspace_with_step(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Any:
    numbers = linspace(start, stop, num, endpoint, dtype=dtype, device=device)
    if not retstep:
        return numbers
    gaps = num - 1 if endpoint else num
    if gaps < 1:
        return numbers, math.nan
    ends = linspace(start, stop, 2, device=numbers.device)
    return numbers, (ends[1] - ends[0]) / gaps


def logspace(
    start: Operand,
    stop: Operand,
    /,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Array:
    """Returns `base` to the power of `linspace`."""
    return asarray(base ** linspace(start, stop, num, endpoint, device=device), dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Array:
    """Returns a matrix with ones on the kth diagonal and zeros elsewhere."""
    fields = {
        "n_rows": integer(n_rows),
        "n_cols": integer(n_cols),
        "k": integer(clamped(k)),
        "dtype": wire_dtype(dtype),
    }
    return apply(Op("eye", eye=fields), device=device)


def identity(n: int, dtype: DtypeLike | None = None, *, device: Session | None = None) -> Array:
    """Returns the identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Array:
    """Returns a matrix with ones on and below the kth diagonal, and zeros above it."""
    return tril(ones((N, N if M is None else M), dtype, device=device), k)


def fill(
    shape: Ints, how: str, *, dtype: DtypeLike | None = None, device: Session | None = None
) -> Array:
    """Returns 0, 1, 2... for "iota", or the dtype's "lowest", "highest" or "smallest_normal"."""
    how = choice("how", how, "iota", "lowest", "highest", "smallest_normal", "zeros", "ones")
    return _fill("fill", how, shape, dtype, device)


def full(
    shape: Ints,
    fill_value: Operand,
    dtype: DtypeLike | None = None,
    *,
    device: Session | None = None,
) -> Array:
    """Returns an array with `fill_value` everywhere, by default of the dtype that suits it."""
    if type(fill_value) not in DEFAULT:
        element = asarray(fill_value, dtype=dtype, device=device)
        return mutable(apply(Op("full", broadcast={"shape": integers(shape)}), element))
    return _fill("full", "HOW_FULL", shape, dtype, device, fill_value)


def full_like(
    x: Operand,
    /,
    fill_value: Operand,
    dtype: DtypeLike | None = None,
    *,
    shape: Ints | None = None,
    device: Session | None = None,
) -> Array:
    """Returns an array like x with `fill_value` everywhere."""
    if type(fill_value) not in DEFAULT:
        result = zeros_like(x, dtype, shape=shape, device=device)
        result[...] = fill_value
        return result
    return _fill_like("full_like", "HOW_FULL", x, shape, dtype, device, fill_value)


def zeros(shape: Ints, dtype: DtypeLike | None = None, *, device: Session | None = None) -> Array:
    """Returns an array of zeros."""
    return _fill("zeros", "HOW_ZEROS", shape, dtype, device)


def zeros_like(
    x: Operand,
    /,
    dtype: DtypeLike | None = None,
    *,
    shape: Ints | None = None,
    device: Session | None = None,
) -> Array:
    """Returns `zeros` with the shape of x, and by default its dtype."""
    return _fill_like("zeros_like", "HOW_ZEROS", x, shape, dtype, device)


def ones(shape: Ints, dtype: DtypeLike | None = None, *, device: Session | None = None) -> Array:
    """Returns an array of ones."""
    return _fill("ones", "HOW_ONES", shape, dtype, device)


def ones_like(
    x: Operand,
    /,
    dtype: DtypeLike | None = None,
    *,
    shape: Ints | None = None,
    device: Session | None = None,
) -> Array:
    """Returns `ones` with the shape of x, and by default its dtype."""
    return _fill_like("ones_like", "HOW_ONES", x, shape, dtype, device)


def empty(shape: Ints, dtype: DtypeLike | None = None, *, device: Session | None = None) -> Array:
    """Returns an array of zeros, as the server never shows unwritten memory."""
    return _fill("empty", "HOW_ZEROS", shape, dtype, device)


def empty_like(
    x: Operand,
    /,
    dtype: DtypeLike | None = None,
    *,
    shape: Ints | None = None,
    device: Session | None = None,
) -> Array:
    """Returns `empty` with the shape of x, and by default its dtype."""
    return _fill_like("empty_like", "HOW_ZEROS", x, shape, dtype, device)


def meshgrid(*arrays: Operand, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    """Returns a coordinate grid for each vector; if `sparse`, of extent 1 along the other axes."""
    op = Op("meshgrid", meshgrid={"indexing": choice("indexing", indexing, "xy", "ij")})
    if not sparse:
        return apply_many(op, arrays, len(arrays)) if arrays else ()
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = [integers([-1 if a == axis else 1 for a in range(len(axes))]) for axis in axes]
    return tuple(
        apply(Op("meshgrid", reshape={"shape": shape}), vector, device=session_of(arrays))
        for vector, shape in zip(arrays, shapes, strict=True)
    )


def tril(x: Operand, /, k: int = 0) -> Array:
    """Returns each matrix with zeros above its kth diagonal."""
    return apply(Op("tril", tril={"k": integer(clamped(k))}), x)


def triu(x: Operand, /, k: int = 0) -> Array:
    """Returns each matrix with zeros below its kth diagonal."""
    return apply(Op("triu", triu={"k": integer(clamped(k))}), x)


def _fill(
    name: str,
    how: str,
    shape: Ints,
    dtype: DtypeLike | None,
    device: Session | None,
    element: Any = None,
) -> Array:
    fields: dict[str, object] = {"how": how, "shape": integers(shape), "dtype": wire_dtype(dtype)}
    if element is not None:
        fields["fill_value"] = scalar(_number(element, dtype))
    return mutable(apply(Op(name, fill=fields), device=device))


def _fill_like(
    name: str,
    how: str,
    x: Operand,
    shape: Ints | None,
    dtype: DtypeLike | None,
    device: Session | None,
    element: Any = None,
) -> Array:
    x = x if isinstance(x, Array) else asarray(x, device=device)
    dtype = x._value.dtype if dtype is None else dtype
    device = x.device if device is None else device
    if shape is not None or device is not x.device:
        return _fill(name, how, x.shape if shape is None else shape, dtype, device, element)
    fields: dict[str, object] = {"how": how, "dtype": wire_dtype(dtype)}
    if element is not None:
        fields["fill_value"] = scalar(_number(element, dtype))
    return mutable(apply(Op(name, fill=fields), x))


def _number(number: Any, dtype: DtypeLike | None) -> Any:
    """Returns an argument that is one number in the form that is cheapest to send."""
    return steps.number_for(None if dtype is None else as_dtype(dtype), plain(number))
