"""Results that go into an array which the caller gives: NumPy's `out=`, `where=` and `casting=`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from tensord._base.dtypes import KIND, Dtype, as_dtype
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._base.host import Host
from tensord._frontend.array import Array, Operand, apply, elementwise
from tensord._functions.data_types import can_cast
from tensord._functions.operands import among, cast
from tensord._lazy.graph import UNKNOWN, Shape, Value
from tensord._rpc.wire import Op, integers

Out: TypeAlias = Array | Host | tuple[Array | Host | None] | None


def into(out: Out, result: Array, where: Operand = True, casting: str = "same_kind") -> Array:
    """Writes the result into `out` where the mask is true, and returns `out`.

    Without an `out` it returns the result, with zeros where the mask is false. A NumPy array as
    `out` receives a download, and is returned in the place of a tensord array.
    """
    if out is None and where is True:
        return result
    target = destination(out)
    if target is None:
        return result if where is True else masked(result, where, False)
    result = converted("out", result, as_dtype(_known(target).dtype), casting)
    if not _surely_alike(result, target) and result.shape != target.shape:
        raise InvalidValueError(
            f"out has the shape {target.shape}, but the result {result.shape}", "SHAPE_MISMATCH"
        )
    if where is not True:
        result = masked(result, where, target)
    if isinstance(target, Array):
        target._update("out", result)
    else:
        target[...] = np.asarray(result)
    return target  # type: ignore[return-value]


def spread_into(out: Out, result: Array, where: Operand, casting: str) -> Array:
    """Does what `into` does, after broadcasting the result to the shape of `out`."""
    target = destination(out)
    if target is not None and not _surely_alike(result, target):
        result = apply(Op("out", broadcast={"shape": integers(target.shape)}), result)
    return into(target, result, where, casting)


def destination(out: Out) -> Array | Host | None:
    """Returns the array that an `out` argument names. NumPy's ufuncs pass it in a tuple."""
    target = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if target is None or is_changeable(target):
        return target
    raise InvalidTypeError(f"out must be an array, not {_describe(target)}")


def is_changeable(x: object) -> TypeGuard[Array | Host]:
    """Returns whether it is an array, and no scalar."""
    return isinstance(x, np.ndarray) or (isinstance(x, Array) and not x._is_scalar)


def masked(x: Array, where: Operand, other: Operand) -> Array:
    """Returns x where a `where=` argument is true, else `other`."""
    mask = among(where, x)
    if KIND[mask._value.dtype] != "b":
        raise InvalidTypeError(f"where must hold bools, not {mask.dtype}", "DTYPE_UNSUPPORTED")
    if not _spreads(mask._value.shape, x._value.shape) and not _spreads(mask.shape, x.shape):
        raise InvalidValueError(
            f"where has the shape {mask.shape}, which does not broadcast to {x.shape}",
            "SHAPE_MISMATCH",
        )
    return elementwise("where", mask, x, other)


def converted(name: str, x: Array, dtype: Dtype, casting: str) -> Array:
    """Returns x in a dtype, if the rule allows that."""
    check_cast(name, x._value.dtype, dtype, casting)
    return cast(x, dtype)


def check_cast(name: str, source: Dtype, target: Dtype, casting: str) -> None:
    """Raises in the name of a function unless the rule allows a conversion."""
    if not can_cast(source, target, casting):
        raise InvalidTypeError(
            f"{name}: {source} does not become {target} by the rule {casting!r}",
            "DTYPE_UNSUPPORTED",
        )


@contextlib.contextmanager
def changing(name: str, target: object, *others: Any) -> Iterator[Array]:
    """Gives the array that a function changes in place. A NumPy array goes there and back."""
    if not is_changeable(target):
        raise InvalidTypeError(f"{name} changes an array in place, not {_describe(target)}")
    changed = target if isinstance(target, Array) else among(target, *others)
    yield changed
    if changed is not target:
        target[...] = np.asarray(changed)


def _describe(other: object) -> str:
    return "a scalar" if isinstance(other, Array) else f"this {type(other).__name__}"


def _spreads(small: Shape, large: Shape) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(m == 1 or m == n != UNKNOWN for m, n in pairs)


def _known(target: Array | Host) -> Value | Host:
    return target._value if isinstance(target, Array) else target


def _surely_alike(result: Array, target: Array | Host) -> bool:
    return result._value.shape == _known(target).shape and UNKNOWN not in result._value.shape
