"""Calls of stored programs: at once, or as a step of the transaction or program being built.

The caller holds the scheduler's lock.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensord._base import errors, host
from tensord._base.callers import origin
from tensord._base.dtypes import DEFAULT, LEVEL, Dtype, as_dtype, bool_
from tensord._base.errors import (
    Code,
    ConflictError,
    Error,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
)
from tensord._frontend import programs
from tensord._frontend.array import Array, holds_traceable, sources, value_of
from tensord._frontend.device import Base, Device
from tensord._lazy import inference, steps
from tensord._lazy.descriptions import Declaration, ProgramInfo
from tensord._lazy.graph import UNKNOWN, Step, Temporary, Type, Value, lost_array, results_lost
from tensord._lazy.sender import CACHED_BYTES
from tensord._lazy.staging import Draft
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire
from tensord._rpc.connection import HandleReplacedError, is_too_large_for_a_reply
from tensord._rpc.retries import RequestId
from tensord.v1 import service_pb2, tensor_pb2

# Arguments up to this size in all travel in the request, which saves uploading them first.
_INLINE_ARGUMENT_BYTES = 16 << 20
_MAX_REMEMBERED = 1024


class Results(tuple[Array, ...]):
    """The results of a call, in order. Each is also `results.name` and `results["name"]`."""

    _fields: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"the call has no result {name!r}")
        return self._asdict()[name]

    def _asdict(self) -> dict[str, Array]:
        return dict(zip(self._fields, self, strict=True))


@dataclasses.dataclass
class _Known:
    """What earlier calls have shown of a program, which another client may since have replaced.

    Attributes:
        large: The results that were too large to send back unasked.
    """

    info: ProgramInfo
    large: set[str] = dataclasses.field(default_factory=set)


class Caller:
    """Calls the programs of one session."""

    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}

    def learn(self, session: Device, name: str) -> ProgramInfo:
        """Asks the server about a program, and remembers the answer."""
        info = programs.Programs(session._scheduler)[name]
        if session._scheduler.staged is None:  # Else it may be about to change.
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            if name not in self._known or self._known[name].info != info:
                self._known[name] = _Known(info)
        return info

    def forget(self, name: str) -> None:
        """Drops what is known of a program that is being replaced."""
        self._known.pop(name, None)

    def call(
        self, session: Device, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Any, int | None]:
        """Returns None, an array or `Results`, as the program has no result, one or more.

        The version of the program that answered comes with it, if that is known.
        """
        if session._scheduler.staged is not None:
            values, version = _record(session, self.learn(session, name), args, kwargs), None
        else:
            values, version = self._run(session, programs.checked_name(name), args, kwargs)
        return returned(session, list(values), values.values()), version

    def _run(
        self, session: Device, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Value], int | None]:
        if name not in self._known:
            self.learn(session, name)
        while True:
            known = self._known[name]
            try:
                send = functools.partial(_send, session, known, args, kwargs)
                values, reply = session._scheduler.resending(send)
            except (InvalidValueError, InvalidTypeError):
                if self.learn(session, name).version == known.info.version:
                    raise
                continue
            version = reply.called[0].version if reply.called else None
            if version in (None, known.info.version):
                return values, version
            try:
                info = self.learn(session, name)
            except NotFoundError:  # It has been deleted since.
                return values, version
            if _positions(info, len(args)) == _positions(known.info, len(args)):
                return _in_order(values, info), version
            if info.stores or info.deletes:
                raise ConflictError(
                    f"call: {known.info} was replaced by {info}, which has run and committed with "
                    "the arguments named in the former order; pass them by name",
                    "PROGRAM_REPLACED",
                    Code.ABORTED,
                )


def returned(session: Device, names: Sequence[str], values: Iterable[Value]) -> Any:
    """Returns None, an array or `Results` for the values that a program has given."""
    arrays = [Array(session, Base(v), None, not v.shape) for v in values]
    if session._scheduler.staged is not None:
        session._scheduler.hold(*(array._base for array in arrays))
    else:
        session._scheduler.faults.report()
    if len(arrays) < 2:
        return arrays[0] if arrays else None
    results = Results(arrays)
    results._fields = tuple(names)
    return results


def downloaded(array: host.Host) -> Value:
    """Returns the value of a result that came with its reply."""
    array.setflags(write=False)
    value = Value(as_dtype(array.dtype), array.shape)
    value.data = array
    return value


def _positions(info: ProgramInfo, count: int) -> list[str]:
    """Returns the parameters that so many arguments by position go to."""
    return [parameter.name for parameter in info.parameters[:count]]


def _bind(
    info: ProgramInfo, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[tuple[Declaration, Any]]:
    """Returns each parameter with its argument."""
    if kwargs or len(args) != len(info.parameters):
        rest = [parameter.name for parameter in info.parameters[len(args) :]]
        if len(args) > len(info.parameters) or set(kwargs) != set(rest):
            named = f" and {list(kwargs)}" if kwargs else ""
            raise InvalidTypeError(
                f"call: {info} cannot take {len(args)} arguments by position{named}"
            )
        args = [*args, *(kwargs[name] for name in rest)]
    # A NumPy scalar takes its parameter's dtype, as a Python number does.
    return [
        (parameter, x if parameter.dtype is None else wire.plain(x))
        for parameter, x in zip(info.parameters, args, strict=True)
    ]


def _data(argument: Any, dtype: Dtype | None) -> host.Host:
    """Returns an argument's elements. Lists of Python numbers take the dtype if it suits them."""
    array = host.to_host(argument)
    if dtype is None or not isinstance(argument, list | tuple | range):
        return array
    suits = not array.size or LEVEL[as_dtype(array.dtype)] <= LEVEL[dtype]
    return host.to_host(argument, dtype) if suits else array


def _record(
    session: Device, info: ProgramInfo, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Value]:
    scheduler = session._scheduler
    scheduler.admit_call(info)
    bound = _bind(info, args, kwargs)
    given = sources(
        session,
        [x if type(x) in DEFAULT or holds_traceable(x) else _data(x, p.dtype) for p, x in bound],
    )
    op = wire.Op("call", call={"program": info.name})

    def infer() -> list[Type]:
        types: Sequence[Type | None]
        if scheduler.keeps_types(info):
            types = inference.check(
                session._connection, op, steps.signature(given), len(info.results)
            )
        else:
            types = _foreseen_types(scheduler.drafts.get(info.name), info, given)
        return [
            found or _declared_type(info, r) for found, r in zip(types, info.results, strict=True)
        ]

    types = steps.with_exact_types(scheduler, given, infer)
    inputs = steps.encode(
        [
            x.as_value(parameter.dtype or x.value.dtype) if isinstance(x, Symbol) else x
            for (parameter, _), x in zip(bound, given, strict=True)
        ]
    )
    step = Step(op, inputs, len(types), origin())
    scheduler.note_call(info, step)
    return {
        result.name: Value(dtype, shape, step, output, provisional=True)
        for output, (result, (dtype, shape)) in enumerate(zip(info.results, types, strict=True))
    }


def _foreseen_types(
    draft: Draft | None, info: ProgramInfo, given: Sequence[steps.Source]
) -> Sequence[Type | None]:
    """Returns the types of a call's results, as far as they are known without the server."""
    if draft is not None and all(
        not isinstance(x, Value) or (x.dtype, x.shape) == example
        for x, example in zip(given, draft.examples, strict=False)
    ):
        return draft.results
    return [None] * len(info.results)


def _declared_type(info: ProgramInfo, result: Declaration) -> Type:
    """Returns the type of a result that the server cannot give before it has the elements."""
    if result.dtype is None or result.shape is None:
        raise errors.misuse(
            f"call: the type of the result {result.name!r} depends on data, so {info.name!r} "
            "can be a step only if it declares that result's dtype and rank",
            "IN_TRANSACTION",
        )
    return result.dtype, tuple(n if isinstance(n, int) else UNKNOWN for n in result.shape)


def _send(
    session: Device, known: _Known, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Value], service_pb2.ExecuteResponse]:
    scheduler, connection, info = session._scheduler, session._connection, known.info
    arguments = prepare(session, _bind(info, args, kwargs))
    scheduler.pins.fix_readers([*info.stores, *info.deletes])
    request_id = RequestId()
    while True:
        epoch = connection.epoch
        kept = {result: Temporary(connection) for result in known.large}
        request = service_pb2.CallProgramRequest(name=info.name)
        arrays, numbers, names = by_kind(arguments, epoch)
        for name, number in numbers.items():
            request.arguments[name].scalar.CopyFrom(number)
        for name, stored_name in names.items():
            request.arguments[name].stored = stored_name
        for name, temporary in kept.items():
            request.store.add(name=temporary.name, local=name)
        try:
            reply = connection.call_program(request, arrays, epoch, request_id)
            break
        except HandleReplacedError:
            continue
        except Error as error:
            everything = {result.name for result in info.results}
            if is_too_large_for_a_reply(error) and known.large != everything:
                known.large = everything
            elif "step" in error.metadata:
                raise errors.blame(error, "call") from None
            else:
                raise
    stored = {info.name: info for info in reply.stored}
    scheduler.note_stores(reply, stored)
    if info.results and (reply.results_lost or not reply.called):
        raise results_lost(reply)
    values = {result.name: downloaded(host.from_tensor(result.tensor)) for result in reply.results}
    for name, temporary in kept.items():
        if temporary.name in stored:  # Else the reply is that of an earlier attempt.
            value = values[name] = Value(bool_, ())
            value.settle(temporary, stored[temporary.name])
    for warning in reply.warnings:
        scheduler.faults.note(warning.reason, f"the program {info.name!r}", origin(), None)
    known.large = {name for name, value in values.items() if value.size > CACHED_BYTES}
    return _in_order(values, info) if kept else values, reply


def _in_order(values: Mapping[str, Value], info: ProgramInfo) -> dict[str, Value]:
    order = [result.name for result in info.results]
    return {name: values[name] for name in [*order, *values] if name in values}


def prepare(session: Device, bound: Sequence[tuple[Declaration, Any]]) -> dict[str, Any]:
    """Returns a number, a NumPy array or a stored value for each parameter."""
    scheduler = session._scheduler
    arguments: dict[str, Any] = {}
    room = _INLINE_ARGUMENT_BYTES
    for parameter, argument in bound:
        if type(argument) in DEFAULT:
            argument = steps.number_for(parameter.dtype, argument)
        elif type(argument) is not np.ndarray and holds_traceable(argument):
            argument = value_of(session, argument)
        elif (size := host.size_of(argument := _data(argument, parameter.dtype))) > room:
            argument = scheduler.constant(argument)
        else:
            room -= size
        arguments[parameter.name] = argument
    # The call may write, and what was deferred before it must not see that.
    scheduler.flush([x for x in arguments.values() if isinstance(x, Value) and not x.is_shared])
    return arguments


def by_kind(
    arguments: Mapping[str, Any], epoch: int
) -> tuple[dict[str, host.Host], dict[str, tensor_pb2.Scalar], dict[str, str]]:
    """Returns prepared arguments as elements, numbers and the names of stored tensors."""
    arrays, numbers, names = {}, {}, {}
    for name, argument in arguments.items():
        if isinstance(argument, np.ndarray):
            arrays[name] = argument
        elif not isinstance(argument, Value):
            numbers[name] = wire.scalar(argument)
        elif argument.name is not None and argument.is_stored(epoch):
            names[name] = argument.name
        elif argument.data is not None:
            arrays[name] = argument.data
        else:
            raise lost_array()
    return arrays, numbers, names
