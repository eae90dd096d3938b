"""Records steps: checks each on the spot, and returns the values that it will make.

The caller holds the scheduler's lock.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensord._base import errors
from tensord._base.callers import origin
from tensord._base.dtypes import KIND, Dtype, Number, bool_, string
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError, NumberOverflowError
from tensord._lazy import faults, inference
from tensord._lazy.graph import UNKNOWN, Input, Shape, Step, Type, Value, identity
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire

T = TypeVar("T")
Source: TypeAlias = Value | Number | Symbol

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
# What NumPy does for arithmetic on bools, which the server refuses.
_ON_BOOLS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}
_GRADIENT = wire.Op("grad", gradient={})


def record(
    scheduler: Scheduler, op: wire.Op, sources: Sequence[Source], output_count: int = 1
) -> list[Value]:
    """Records a step whose results' types the server knows."""
    if op.late and any(parameter.owner is not scheduler for parameter in op.late):
        raise InvalidValueError(
            f"{op.name}: its parameters come from another session", "SESSION_MISMATCH"
        )
    types = inference.recall(op, signature(sources), output_count) or with_exact_types(
        scheduler,
        sources,
        lambda: inference.ask(scheduler.connection, op, signature(sources), output_count),
    )
    if scheduler.trace is not None and Symbol in map(type, sources):
        sources = _strengthened(scheduler, op, sources, types)
    inputs = encode(sources)
    step = Step(op, inputs, output_count, origin())
    provisional = _any_provisional(inputs)
    for parameter in op.late:
        if (naming := parameter.source.step) is not None:
            provisional |= _any_provisional(naming.inputs)
    return [
        Value(dtype, shape, step, output, provisional)
        for output, (dtype, shape) in enumerate(types)
    ]


def record_typed(op: wire.Op, sources: Sequence[Source], dtype: Dtype, shape: Shape) -> Value:
    """Records a step whose result's type the caller knows."""
    inputs = encode(sources)
    return Value(dtype, shape, Step(op, inputs), 0, _any_provisional(inputs))


def gradient(y: Value, xs: Sequence[Value]) -> list[Value]:
    """Records the derivatives of one number by each of `xs`."""
    step = Step(_GRADIENT, (y, *xs), len(xs), origin())
    provisional = _any_provisional(step.inputs)
    return [Value(x.dtype, x.shape, step, output, provisional) for output, x in enumerate(xs)]


def cast(value: Value, dtype: Dtype) -> Value:
    """Records a conversion."""
    if (value.dtype is string) != (dtype is string):
        raise InvalidTypeError(
            "astype: tensord does not convert between strings and numbers", "DTYPE_UNSUPPORTED"
        )
    result = record_typed(wire.CASTS[dtype], (value,), dtype, value.shape)
    if KIND[dtype] in "ui" and KIND[value.dtype] in "fc":
        _expect_faults(result, faults.CAST)
    return result


def copy(value: Value, op: wire.Op = wire.IDENTITY) -> Value:
    """Records a copy, which later writes to the value's name do not change."""
    result = identity(value, op)
    result.data = value.data
    return result


def elementwise(
    scheduler: Scheduler, function: inference.Function, sources: Sequence[Source]
) -> Value:
    """Records an elementwise step."""
    if scheduler.trace is not None and Symbol in map(type, sources):
        return _elementwise_of_symbols(scheduler, function, sources)
    try:
        return _elementwise(scheduler, function, sources)
    except Error:
        if not _refresh(scheduler, sources):
            raise
    return _elementwise(scheduler, function, sources)


def with_exact_types(scheduler: Scheduler, sources: Sequence[Source], check: Callable[[], T]) -> T:
    """Runs a check; if it fails on types that may be out of date, again on exact ones."""
    try:
        return check()
    except Error as error:
        if not _refresh(scheduler, sources):
            raise
        if any(isinstance(source, Value) and UNKNOWN in source.shape for source in sources):
            raise errors.reworded(
                error,
                f"{error} (inside a transaction, an extent that depends on data is checked as 1)",
            ) from None
    return check()


def number_for(dtype: Dtype | None, number: Number) -> Number:
    """Returns a number as the wire can carry it: an integer of over 64 bits only as a float."""
    if (
        type(number) is int
        and not wire.INT64_MIN <= number <= wire.UINT64_MAX
        and dtype is not None
        and KIND[dtype] in "fc"
    ):
        try:
            return float(number)
        except OverflowError as error:
            raise NumberOverflowError(str(error), "VALUE_OUT_OF_RANGE") from None
    return number


def signature(sources: Sequence[Source]) -> inference.Signature:
    """Returns what a check needs to know of a step's inputs. A symbol counts as its example."""
    return tuple(
        [
            (s.dtype, s.shape) if isinstance(s, Value) else wire.scalar_input(_example(s))
            for s in sources
        ]
    )


def encode(sources: Sequence[Source]) -> list[Input]:
    """Returns a step's inputs."""
    return [
        s if isinstance(s, Value) else s.value if isinstance(s, Symbol) else wire.scalar_input(s)
        for s in sources
    ]


def _example(source: Any) -> Any:
    return source.example if isinstance(source, Symbol) else source


def _strengthened(
    scheduler: Scheduler, op: wire.Op, sources: Sequence[Source], types: Sequence[Type]
) -> list[Source]:
    """Returns arrays in the place of symbols, of dtypes that leave the results' as they are."""
    strong: list[Source] = [s.value if isinstance(s, Symbol) else s for s in sources]
    dtype = types[0][0]
    if inference.ask(scheduler.connection, op, signature(strong), len(types))[0][0] is dtype:
        return strong
    return [s.as_value(dtype) if isinstance(s, Symbol) else s for s in sources]


def _elementwise_of_symbols(
    scheduler: Scheduler, function: inference.Function, sources: Sequence[Source]
) -> Value:
    """Records the step as for Python numbers, with each symbol in the dtype that they take."""
    result = elementwise(scheduler, function, [_example(source) for source in sources])
    assert result.step is not None
    common = function.promoted(
        [s.dtype if isinstance(s, Value) else type(_example(s)) for s in sources]
    )
    if KIND[common] in "bui" and KIND[result.dtype] in "fc":
        common = result.dtype
    if function.op.name == "pow" and KIND[common] in "ui" and isinstance(sources[1], Symbol):
        bool(sources[1] >= 0)  # This guards against what a plain number raises for.
    # Integers compare exactly, whatever their dtypes.
    exact = function.op.name in _COMPARISONS and KIND[common] in "bui"
    inputs = list(result.step.inputs)
    for position, source in enumerate(sources):
        if isinstance(source, Symbol):
            is_condition = function.op.name == "where" and position == 0
            inputs[position] = source.value if exact or is_condition else source.as_value(common)
    result.step = Step(result.step.op, inputs)
    return result


def _elementwise(
    scheduler: Scheduler, function: inference.Function, sources: Sequence[Any]
) -> Value:
    dtypes = tuple([s.dtype if isinstance(s, Value) else type(s) for s in sources])
    # A dtype equals the Python type that it is the default for, but the two hash differently.
    known = function.known.get(dtypes)
    if known is None:
        known = function.known[dtypes] = _elementwise_type(scheduler, function, dtypes)
    op, dtype, integers, can_fault = known

    shape: Shape = ()
    provisional = False
    inputs: list[Input] = []
    for source in sources:
        if isinstance(source, Value):
            if source.shape != shape and source.shape:
                other = source.shape
                shape = inference.broadcast(function.op.name, shape, other) if shape else other
            provisional |= source.provisional
            inputs.append(source)
            continue
        if type(source) is int:
            if source < 0 and inputs and function.op.name == "pow" and KIND[dtype] in "ui":
                raise InvalidValueError("pow: integers cannot be raised to a negative integer")
            if source not in integers:
                source = _wide_integer(function, dtypes, source)
        inputs.append(wire.scalar_input(source))
    result = Value(dtype, shape, Step(op, inputs), 0, provisional)
    if provisional and op is not function.op:
        scheduler.assumes_types = True
    if can_fault and (type(sources[1]) is not int or sources[1] in (0, -1)):
        _expect_faults(result, faults.DIVISION)
    return result


def _expect_faults(result: Value, reasons: tuple[str, ...]) -> None:
    """Has the step remember where it was called, and what is to be done there about its faults."""
    step = result.step
    assert step is not None
    step.origin, step.policy = origin(), faults.policy(reasons, step.op.name)
    if faults.is_fatal(step.policy):
        step.op = step.op.strict()


def _elementwise_type(
    scheduler: Scheduler, function: inference.Function, dtypes: Sequence[Dtype | type]
) -> inference.Known:
    name = function.op.name
    if function.promoted(dtypes) is bool_:
        if name == "abs":
            return inference.Known(wire.IDENTITY, bool_, range(0))
        function = inference.FUNCTIONS[_ON_BOOLS.get(name, name)]
    dtype = function.standard_dtype(dtypes)
    if dtype is None:
        signature = tuple(
            wire.scalar_input(kind(1)) if isinstance(kind, type) else (kind, ()) for kind in dtypes
        )
        [(dtype, _)] = inference.ask(scheduler.connection, function.op, signature, 1)
    common = function.promoted(dtypes)
    # A function that gives floats for integers, as `divide` does, takes any integer.
    integers = inference.integer_range(dtype if KIND[dtype] in "fc" else common)
    exponent = dtypes[1] if name == "pow" and KIND[dtype] in "ui" else None
    if isinstance(exponent, np.dtype) and KIND[exponent] == "i":  # NumPy raises if it is negative.
        return inference.Known(function.op.strict(), dtype, integers)
    divides = KIND[dtype] in "ui" and name in ("floor_divide", "remainder")
    return inference.Known(function.op, dtype, integers, divides)


def _wide_integer(
    function: inference.Function, dtypes: Sequence[Dtype | type], number: int
) -> Number:
    """Returns a stand-in for an integer that is out of the usual range, or raises."""
    common = function.promoted(dtypes)
    if KIND[common] in "fc":
        return number_for(common, number)
    if number in inference.integer_range(common):
        return number
    if function.op.name in _COMPARISONS:
        return math.inf if number > 0 else -math.inf  # It lies beyond every element, as these do.
    shown = number if number.bit_length() < 256 else f"of {number.bit_length()} bits"
    raise NumberOverflowError(
        f"{function.op.name}: the integer {shown} does not fit {common}", "VALUE_OUT_OF_RANGE"
    )


def _refresh(scheduler: Scheduler, sources: Sequence[Source]) -> bool:
    """Makes the sources' types exact, and returns whether any was in doubt."""
    doubtful = [
        source
        for source in sources
        if isinstance(source, Value) and (source.provisional or UNKNOWN in source.shape)
    ]
    for value in doubtful:
        scheduler.refresh(value)
    return bool(doubtful)


def _any_provisional(inputs: Sequence[Input]) -> bool:
    return True in [source.provisional for source in inputs if isinstance(source, Value)]
