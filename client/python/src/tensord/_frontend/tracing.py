"""Turns a Python function into the definition of a stored program, by running it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensord._base import errors
from tensord._base.dtypes import TO_WIRE
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError
from tensord._frontend import default
from tensord._frontend.array import Array, hold, is_operand, value_of
from tensord._frontend.device import Device
from tensord._lazy.descriptions import ProgramInfo, info_of
from tensord._lazy.fingerprints import Fingerprints
from tensord._lazy.graph import Program, Step, Value, Writes
from tensord._lazy.staging import Draft, Recording
from tensord._lazy.symbols import Symbol, Trace, frozen
from tensord._rpc import bulk, wire
from tensord._rpc.connection import Connection, HandleReplacedError
from tensord.v1 import program_pb2
from tensord.v1.service_pb2 import ExecuteRequest, GetProgramInfoResponse

# For each axis a fixed extent, a name that must be the same extent wherever it appears, or None.
Extents: TypeAlias = Sequence[int | str | None]

_DESCRIPTION_CHARACTERS = 1000


class _Run(NamedTuple):
    """What one run of the function has recorded."""

    results: Mapping[str, Value]
    writes: Writes
    effects: Sequence[Step]


def define(
    session: Device,
    name: str,
    function: Callable[..., Any],
    examples: Sequence[Any],
    *,
    shapes: Mapping[str, Extents],
    results: Sequence[str] | None,
    description: str | None,
) -> None:
    """Traces the function and stores or stages its program. It needs the scheduler's lock."""
    scheduler = session._scheduler
    names = _parameter_names(function, len(examples))
    if strangers := sorted(set(shapes) - set(names)):
        raise InvalidValueError(f"define: shapes has {strangers}, but the parameters are {names}")
    parameters: dict[str, Value] = {}
    with scheduler.tracing() as recording, default.using(session):
        for label, example in zip(names, examples, strict=True):
            value = parameters[label] = _parameter(session, label, example)
            recording.parameters.append(_step_of(value))
            _fix_extents(recording.trace, label, value, shapes.get(label))

        def run() -> _Run:
            arguments = [
                Symbol(recording.trace, value, example, label)
                if type(example) in (bool, int, float)
                else Array(session, hold(session, value)._base, None, _is_scalar(example))
                for (label, value), example in zip(parameters.items(), examples, strict=True)
            ]
            returned = dict(_results(session, function(*arguments), results))
            if recording.missing is not None:
                raise frozen(f"cannot rely on there being no {recording.missing!r}")
            return _Run(returned, scheduler.staged or {}, scheduler.effects)

        first = run()
        with scheduler.tracing_again():
            _compare(first, run(), recording)
        returned = first.results
        declarations = program_pb2.Definition(
            parameters=[_declare(k, value, shapes.get(k)) for k, value in parameters.items()],
            results=[_declare(label, value) for label, value in returned.items()],
            description=_summary(function) if description is None else description,
        )
        while True:
            try:
                return _store(
                    session,
                    name,
                    declarations,
                    [*parameters.values()],
                    [*returned.values()],
                    recording,
                )
            except HandleReplacedError:
                continue


def _compare(first: _Run, second: _Run, recording: Recording) -> None:
    """Raises unless both runs have recorded the same program."""
    runs = first, second
    values = [v for run in runs for v in (*run.results.values(), *run.writes.values()) if v]
    last = [*(value.step for value in values), *first.effects, *second.effects]
    mark = Fingerprints(last, recording.uploads).of
    one, other = (
        {
            **{f"the result {name!r}": mark(value) for name, value in run.results.items()},
            **{f"what is written to {name!r}": mark(value) for name, value in run.writes.items()},
            "a call of a program or a change of a table": [mark(step) for step in run.effects],
        }
        for run in runs
    )
    for what in one | other:
        if one.get(what, ()) != other.get(what, ()):
            raise errors.misuse(
                f"define: {what} differed between two runs of the function, and a program would "
                "repeat the first for ever. Take random numbers from td.random with a seed that is "
                "a parameter, keep counters in stored tensors, and pass other changing state as "
                "arguments",
                "IN_TRACE",
            )


def _is_scalar(example: object) -> bool:
    return example._is_scalar if isinstance(example, Array) else np.isscalar(example)


def _store(
    session: Device,
    name: str,
    declarations: program_pb2.Definition,
    parameters: Sequence[Value],
    results: Sequence[Value],
    recording: Recording,
) -> None:
    scheduler, connection = session._scheduler, session._connection
    writes = scheduler.staged or {}
    roots = [*results, *filter(None, writes.values())]
    effects = [*recording.trace.guards, *scheduler.effects]

    def encode(writes: Writes, given: Sequence[Step]) -> tuple[Program, ExecuteRequest]:
        program = scheduler.program(roots, effects, given)
        program.require(roots)
        return program, program.request(results, writes)

    if recording.can_try:
        # Each step has been checked alone. This finds what only the whole shows, such as an op
        # without a gradient, now and not at the first call.
        possible = {k: v for k, v in writes.items() if v or not scheduler.is_stored_outside(k)}
        _check(connection, *encode(possible, given=()))
    with recording.by_name():
        program, request = encode(writes, recording.parameters)
        request.MergeFromString(b"".join(bulk.literals(program.inputs())))
        definition = program_pb2.Definition(body=request.program)
        definition.MergeFrom(declarations)
        if not recording.in_transaction:
            request = ExecuteRequest(define=[{"name": name, "definition": definition}])
            connection.change_programs(request, program.epoch)
            return
        scheduler.drafts[name] = Draft(
            definition,
            _describe(name, definition, program, scheduler.called),
            [value for value in program.stored_inputs() if not value.is_shared],
            [(value.dtype, value.shape) for value in parameters],
            [(value.dtype, value.shape) for value in results],
        )


def _check(connection: Connection, program: Program, request: ExecuteRequest) -> None:
    request.check_only = True
    try:
        connection.execute(request, program.inputs(), epoch=program.epoch)
    except Error as error:
        step = program.recorded_step(int(error.metadata.get("step", -1)))
        raise error if step is None else errors.blame(error, step.op.name, step.origin) from None


def _describe(
    name: str, definition: program_pb2.Definition, program: Program, called: Sequence[ProgramInfo]
) -> ProgramInfo:
    """Returns what the server will say of a definition, but for its version."""
    body, inputs = definition.body, [*program.stored_inputs(), *program.literals]
    names: dict[str, set[Any]] = {
        "reads": {value.name for value in inputs if value.is_shared},
        "stores": {store.name for store in body.store},
        "deletes": set(body.delete),
        "calls": {callee.name for callee in called},
    }
    described = GetProgramInfoResponse(
        program={
            "name": name,
            "description": definition.description,
            "parameters": definition.parameters,
            "results": definition.results,
            "step_count": len(body.steps),
            "constant_bytes": sum(int(value.size) for value in inputs if not value.is_shared),
        }
    )
    for field, own in names.items():
        getattr(described, field).extend(sorted(own.union(*(getattr(c, field) for c in called))))
    return info_of(described)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    if not callable(function):
        raise InvalidTypeError(f"define: a function is needed, not {type(function).__name__}")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Functions in C have none.
        return [f"args{position}" for position in range(count)]
    try:
        bound = signature.bind(*range(count))
    except TypeError as error:
        raise InvalidTypeError(f"define: each parameter needs an example: {error}") from None
    names = []
    for name, given in bound.arguments.items():
        names += [f"{name}{i}" for i in range(len(given))] if isinstance(given, tuple) else [name]
    return names


def _parameter(session: Device, name: str, example: Any) -> Value:
    """Returns a value that the definition takes as given, and a trial run as the example."""
    if not is_operand(example):
        raise InvalidTypeError(
            f"define: the example for {name!r} must be an array, a number or a str, "
            f"not {type(example).__name__}"
        )
    source = value_of(session, example)
    return Value(source.dtype, source.shape, Step(wire.IDENTITY, (source,), label=name))


def _step_of(value: Value) -> Step:
    assert value.step is not None
    return value.step


def _fix_extents(trace: Trace, name: str, value: Value, extents: Extents | None) -> None:
    if extents is None:
        return
    if len(extents) != len(value.shape) or any(
        not isinstance(declared, str | None) and declared != extent
        for declared, extent in zip(extents, value.shape, strict=False)
    ):
        raise InvalidValueError(
            f"define: {name!r} is declared as {tuple(extents)}, but its example is {value.shape}",
            "SHAPE_MISMATCH",
        )
    trace.fixed.update(
        (value, axis) for axis, extent in enumerate(extents) if not isinstance(extent, str | None)
    )


def _declare(name: str, value: Value, extents: Extents | None = None) -> dict[str, Any]:
    values = [
        {} if extent is None else {"symbol" if isinstance(extent, str) else "fixed": extent}
        for extent in ([None] * len(value.shape) if extents is None else extents)
    ]
    return {"name": name, "dtype": TO_WIRE[value.dtype], "shape": {"values": values}}


def _results(session: Device, returned: Any, names: Sequence[str] | None) -> list[Any]:
    """Returns a name and a value for each array that the function has returned."""
    found = list(_leaves(returned, ""))
    if names is None:
        names = [f"result{path}" if path[:1] in "0123456789" else path for path, _ in found]
    elif isinstance(names, str):
        names = [names]
    if len(names) != len(found) or len(set(names)) != len(names):
        raise InvalidValueError(
            f"define: the function has {len(found)} results, which cannot be named {list(names)}"
        )
    for name, (_, leaf) in zip(names, found, strict=True):
        if not is_operand(leaf):
            raise InvalidTypeError(
                f"define: the result {name!r} must be an array, a number or a str, "
                f"not {type(leaf).__name__}"
            )
    return [(name, value_of(session, leaf)) for name, (_, leaf) in zip(names, found, strict=True)]


def _leaves(tree: Any, path: str) -> Iterator[tuple[str, Array]]:
    if isinstance(tree, Mapping):
        branches = list(tree.items())
    elif isinstance(tree, list | tuple):
        branches = list(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    else:
        yield from [] if tree is None else [(path, tree)]
        return
    for key, branch in branches:
        yield from _leaves(branch, f"{path}.{key}" if path else str(key))


def _summary(function: Callable[..., Any]) -> str:
    """Returns the first paragraph of the docstring."""
    while isinstance(function, functools.partial):
        function = function.func
    text = inspect.cleandoc(function.__doc__ or "").split("\n\n")[0]
    return " ".join(text.split())[:_DESCRIPTION_CHARACTERS]
