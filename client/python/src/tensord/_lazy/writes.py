"""Changes in place, to a base or through a view of it. The caller holds the scheduler's lock."""

from __future__ import annotations

from collections.abc import Callable

from tensord._base import errors
from tensord._base.dtypes import KIND, keeps_kind
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._lazy import steps
from tensord._lazy.graph import UNKNOWN, Holder, Value
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.sender import INLINE_BYTES
from tensord._lazy.subscripts import EVERYTHING, Key
from tensord._lazy.views import View


def write(
    scheduler: Scheduler, base: Holder, view: View, key: Key, values: steps.Source, *, fits: bool
) -> None:
    """Replaces a selection of a view. `fits` says that the server will accept the values."""
    if view.is_read_only:
        raise InvalidValueError(
            "the array is a read-only view, as in NumPy; change a copy of it",
            "READ_ONLY_VIEW",
        )
    can_fail = not fits or view.has_late_links()
    if key.tensors:
        can_fail |= isinstance(values, Value) and bool(values.shape)
        can_fail |= any(KIND[tensor.dtype] != "b" for tensor in key.tensors)
    edit(
        scheduler,
        base,
        lambda target, check: view.write(scheduler, target, key, values, check=check),
        can_fail=can_fail,
    )


def edit(
    scheduler: Scheduler, base: Holder, make: Callable[[Value, bool], Value], *, can_fail: bool
) -> None:
    """Changes part of a base. Outside a transaction that is done at once where waiting would harm.

    It would if a large array had to be copied, or if a failure would take the array with it.

    Args:
        scheduler: The base's.
        base: What is changed.
        make: Records the step on the base's value, and checks it if told to.
        can_fail: The step may be refused for its indices or values.
    """
    target, is_staged = scheduler.current(base.value), scheduler.staged is not None
    if is_staged or target.is_shared:
        _replace(scheduler, base, make(target, is_staged))
    elif target.size > INLINE_BYTES and (can_fail or target.name is not None):
        if target.name is None:
            scheduler.attempt(target)
        scheduler.overwrite(target, make(target, False))
    else:  # What has been overwritten cannot be computed again, so a small array is replaced.
        result = make(target, not can_fail)
        if can_fail:
            scheduler.attempt(result)
        _replace(scheduler, base, result)


def update(
    scheduler: Scheduler, base: Holder, view: View | None, shown: Value, name: str, result: Value
) -> None:
    """Takes the result of an in-place operator on the elements `shown`, as far as NumPy would."""
    if not keeps_kind(result.dtype, shown.dtype):
        raise InvalidTypeError(
            f"{name}: the {result.dtype} result does not fit a {shown.dtype} array in place",
            "DTYPE_UNSUPPORTED",
        )
    if len(result.shape) != len(shown.shape) or any(
        new != old and UNKNOWN not in (new, old)
        for new, old in zip(result.shape, shown.shape, strict=True)
    ):
        raise InvalidValueError(
            f"{name}: a result of shape {result.shape} cannot replace {shown.shape} in place",
            "SHAPE_MISMATCH",
        )
    if result.dtype is not shown.dtype:
        result = steps.cast(result, shown.dtype)
        scheduler.assumes_types |= shown.provisional
    if view is None:
        _replace(scheduler, base, result)
    else:
        write(scheduler, base, view, EVERYTHING, result, fits=not _is_strict(result))


def _is_strict(value: Value) -> bool:
    return value.step is not None and value.step.op.is_strict


def _replace(scheduler: Scheduler, base: Holder, result: Value) -> None:
    if base.value.is_shared:
        assert base.value.name is not None
        scheduler.write(base.value.name, result)
    elif scheduler.trace is not None and not scheduler.made_in_trace(base):
        raise errors.misuse(
            "a program cannot change an array that was made outside its function; store the "
            "array under a name, and change that",
            "IN_TRACE",
        )
    else:
        if scheduler.staged is None and _is_strict(result):
            scheduler.attempt(result)  # If it fails, the array must stay as it is.
        base.value = result
        scheduler.hold(base)
