"""Programs as text, which the server parses. The caller holds the scheduler's lock."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tensord._base import errors
from tensord._base.callers import origin
from tensord._base.errors import Code, Error, NotFoundError
from tensord._base.host import Host
from tensord._frontend import calls
from tensord._frontend.device import Device
from tensord._lazy.descriptions import Declaration, info_of
from tensord._lazy.graph import TEMPORARY_PREFIX, results_lost
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.staging import Draft
from tensord._rpc import wire
from tensord._rpc.connection import HandleReplacedError
from tensord._rpc.retries import RequestId
from tensord.v1.program_pb2 import Definition
from tensord.v1.service_pb2 import ExecuteRequest, ExecuteResponse, GetProgramInfoResponse

# After these a request may have committed all the same.
_IN_DOUBT = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.INTERNAL)


def evaluate(session: Device, source: str, inputs: Mapping[str, Any]) -> Any:
    """Runs text as one commit, after the pending work, and returns its results as a call does."""
    scheduler = session._scheduler
    scheduler.refuse_unless_idle("run text")
    wire.text("the source", source)
    bound = [
        (Declaration(wire.text("an input's name", k), None, None), x) for k, x in inputs.items()
    ]
    try:
        reply, arrays = scheduler.resending(lambda: _send(session, source, bound))
    except BaseException as failure:
        if not isinstance(failure, Error) or failure.code in _IN_DOUBT:
            scheduler.pins.fix_readers(scheduler.pins.names())
        raise
    scheduler.note_stores(reply, {info.name: info for info in reply.stored})
    if reply.version and ("del" in source or reply.called):
        _note_deletions(scheduler)
    if reply.results_lost:
        scheduler.pins.fix_readers(scheduler.pins.names())
        raise results_lost(reply)
    for warning in reply.warnings:
        op, place = (
            warning.message.partition(":")[0],
            f"line {warning.line}, column {warning.column}",
        )
        scheduler.faults.note(warning.reason, op, origin(), None, f" ({place} of the text)")
    names = [result.name for result in reply.results]
    return calls.returned(session, names, map(calls.downloaded, arrays))


def _send(
    session: Device, source: str, bound: Sequence[tuple[Declaration, Any]]
) -> tuple[ExecuteResponse, list[Host]]:
    connection = session._connection
    inputs, request_id = calls.prepare(session, bound), RequestId()
    while True:
        epoch = connection.epoch
        arrays, numbers, names = calls.by_kind(inputs, epoch)
        request = ExecuteRequest(program={"source": source, "scalars": numbers, "aliases": names})
        try:
            return connection.execute_any_size(request, arrays, epoch, request_id)
        except HandleReplacedError:
            continue
        except Error as error:
            message = str(error)
            for name, stored in names.items():
                if stored.startswith(TEMPORARY_PREFIX):  # The user knows it only as the input.
                    message = message.replace(f"'{stored}'", f"'{name}'")
            raise errors.reworded(error, message) from None


def _note_deletions(scheduler: Scheduler) -> None:
    """Fixes the pinned values whose names are gone. A reply does not list those."""
    for name in scheduler.pins.names():
        try:
            scheduler.connection.tensor_info(name)
        except NotFoundError:
            scheduler.pins.fix_readers([name])


def define(
    scheduler: Scheduler,
    name: str,
    source: str,
    signature: str,
    results: Sequence[str] | None,
    description: str | None,
) -> None:
    """Stores text as a program, or makes that a part of the open transaction."""
    scheduler.refuse_in_function("define a program")
    names = [results] if isinstance(results, str) else results or ()
    definition = Definition(
        signature=wire.text("a signature", signature),
        results=[{"name": wire.text("a result's name", result)} for result in names],
        body={"source": wire.text("the source", source)},
        description=wire.text("a description", description or ""),
    )
    request = ExecuteRequest(check_only=scheduler.staged is not None)
    # The text may call what its transaction has defined, which must come before it.
    earlier = {other: draft for other, draft in scheduler.drafts.items() if other != name}
    for other, draft in earlier.items():
        if draft is not None:
            request.define.add(name=other, definition=draft.definition)
    request.define.add(name=name, definition=definition)
    if scheduler.staged is None:
        scheduler.flush()
        scheduler.connection.change_programs(request)
        return
    checked = scheduler.connection.execute(request).defined[-1]
    info = dataclasses.replace(info_of(GetProgramInfoResponse(program=checked)), version=0)
    draft = Draft(definition, info, (), (), [None] * len(info.results))
    scheduler.drafts = {**earlier, name: draft}
