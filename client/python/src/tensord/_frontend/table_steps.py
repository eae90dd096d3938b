"""Sends one step on a table, or makes it part of the open transaction or the traced function.

Inputs are what `table_inputs` gives. The caller holds the scheduler's lock.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensord._base import errors, host
from tensord._base.callers import origin
from tensord._base.dtypes import DEFAULT, as_dtype, bool_, float32, int64, promote, string
from tensord._base.errors import Error
from tensord._frontend import calls
from tensord._frontend.array import hold, value_of
from tensord._frontend.device import Device
from tensord._lazy import steps, tables
from tensord._lazy.descriptions import Declaration
from tensord._lazy.graph import UNKNOWN, Type, Value
from tensord._lazy.schemas import KEY, Schema, table_op
from tensord._lazy.sender import is_inline
from tensord._rpc import wire
from tensord._rpc.connection import HandleReplacedError
from tensord.v1.service_pb2 import ExecuteRequest


def write(session: Device, op: wire.Op, inputs: Sequence[Any]) -> Any:
    """Changes a table, and returns how many rows that added or deleted, if the step says."""
    scheduler = session._scheduler
    if scheduler.staged is not None:
        results = tables.write(scheduler, op, [_source(session, x) for x in inputs])
        return hold(session, results[0]) if results else None
    results = scheduler.resending(lambda: _write_now(session, op, inputs))
    return None if not results or (count := results[0].data) is None else count.item()


def read(
    session: Device,
    function: str,
    table: str,
    inputs: Sequence[Any],
    columns: Sequence[str] | None,
    **fields: Any,
) -> dict[str, Any]:
    """Returns a step's results by the server's names. None stands for all columns."""
    scheduler = session._scheduler
    if scheduler.staged is None:
        op = table_op(
            function, table, columns=columns, all_columns=columns is None, fetch=True, **fields
        )
        return scheduler.resending(lambda: _fetch(session, op, inputs))
    schema = tables.schema(scheduler, table)
    if columns is None:
        columns = sorted(schema.columns.keys() - {KEY})
    op = table_op(function, table, columns=columns, **fields)
    sources = [_source(session, x) for x in inputs]
    types = _result_types(op, schema, sources)
    values = tables.read(scheduler, op, sources, list(types.values()))
    return {name: hold(session, value) for name, value in zip(types, values, strict=True)}


def _source(session: Device, given: Any) -> steps.Source:
    source: steps.Source = given if type(given) in DEFAULT else value_of(session, given)
    return source


def _write_now(session: Device, op: wire.Op, inputs: Sequence[Any]) -> list[Value]:
    """Large inputs are not copied, as they are at hand for another try, and are freed at once."""
    scheduler, connection = session._scheduler, session._connection
    uploads: list[Value] = []

    def source(given: Any) -> steps.Source:
        if not isinstance(given, np.ndarray) or is_inline(given):
            return _source(session, given)
        uploads.append(value := Value(as_dtype(given.dtype), given.shape))
        scheduler.deposit(value, functools.partial(connection.upload, array=given))
        return value

    def release() -> None:
        for value in uploads:
            value.temporary = None  # A traceback may keep the value itself.
        if uploads:
            with contextlib.suppress(Error):  # The next request releases them then.
                connection.send_releases()

    try:
        results = tables.write(scheduler, op, [source(x) for x in inputs])
    except Error as error:
        if not isinstance(error, ConnectionError):
            release()
        raise
    release()
    return results


def _fetch(session: Device, op: wire.Op, inputs: Sequence[Any]) -> dict[str, host.Host]:
    """Runs a step that only reads, and gets results of any size with its reply."""
    connection = session._connection
    bound = [(Declaration(f"%{i}", None, None), x) for i, x in enumerate(inputs)]
    prepared = calls.prepare(session, bound)
    while True:
        epoch = connection.epoch
        arrays, numbers, names = calls.by_kind(prepared, epoch)
        request = ExecuteRequest()
        step = request.program.steps.add()
        step.MergeFromString(op.encoded)
        for name in prepared:
            if name in numbers:
                step.inputs.add(scalar=numbers[name])
            else:
                step.inputs.add(stored=names.get(name), local=None if name in names else name)
        try:
            reply, results = connection.execute_any_size(request, arrays, epoch)
        except HandleReplacedError:
            continue
        except Error as error:
            raise errors.blame(error, op.name) if "step" in error.metadata else error from None
        session._scheduler.note_stores(reply, {})
        for warning in reply.warnings:
            session._scheduler.faults.note(warning.reason, op.name, origin(), None)
        session._scheduler.faults.report()
        return {
            result.name: array if array.flags.writeable else array.copy()
            for result, array in zip(reply.results, results, strict=True)
        }


def _result_types(
    op: wire.Op, schema: Schema, sources: Sequence[steps.Source]
) -> Mapping[str, Type]:
    fields = op.fields["table"]
    if op.name == "count_rows":
        return {"count": (int64, ())}
    types: dict[str, Type] = {}
    leading: tuple[int, ...] = (UNKNOWN,)
    key, _ = schema.columns.get(KEY, (string, ()))
    if op.name != "scan_rows":
        first = sources[0]
        assert isinstance(first, Value)
        if op.name == "search":
            leading = (*first.shape[:-1], UNKNOWN)
            dtype, _ = schema.type_of(fields["column"])
            types["score"] = promote((dtype, float32)), leading
        else:
            types["found"] = bool_, first.shape
            if not schema.columns and first.dtype is not string:
                key = int64
    types[f"{schema.table}/{KEY}"] = key, leading
    for column in fields["columns"]:
        dtype, row = schema.type_of(column)
        types[f"{schema.table}/{column}"] = dtype, (*leading, *row)
    return types
