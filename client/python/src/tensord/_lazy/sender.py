"""Which of a session's deferred values go into a request, and what becomes of them if it fails.

Every method needs `lock`, which is held from reading an array's value until the step that uses it
is recorded, so that no write can come between the two.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tensord._base import errors, host
from tensord._base.dtypes import as_dtype, bool_
from tensord._base.errors import (
    Code,
    ConflictError,
    Error,
    NotFoundError,
    ResourceError,
    SessionError,
)
from tensord._lazy import faults, pins
from tensord._lazy.alarm import Alarm
from tensord._lazy.graph import (
    Holder,
    Program,
    Recipe,
    Step,
    Temporary,
    Value,
    ancestry,
    lost_array,
    results_lost,
)
from tensord._lazy.staging import Commit
from tensord._rpc.connection import Connection, HandleReplacedError
from tensord._rpc.retries import RequestId
from tensord.v1 import service_pb2, tensor_pb2

T = TypeVar("T")

CACHED_BYTES = 64 << 10  # A value up to this size keeps its elements once they are known.
# One up to this size is kept only here once it is fetched: sending it again is cheaper than a name.
TINY_BYTES = 1 << 10
INLINE_BYTES = 1 << 20  # A value up to this size travels inside a request or a reply.

# Pending work is sent once it weighs this much. A step weighs 1, and so does each
# `_BYTES_PER_WEIGHT` of inline data, which keeps a request under gRPC's 4 MiB.
_MAX_WEIGHT = 2048
_BYTES_PER_WEIGHT = 1024
# Beyond this, the elements that a program would carry are uploaded first.
_MAX_LITERAL_BYTES = 4 << 20
# A restart loses what has been uploaded for a write, and the caller's array may change meanwhile.
# So on a durable session this many bytes of uploads are also kept here, until the next program.
_MAX_SPARED_BYTES = 64 << 20
# A value that reads what other clients can write waits this many seconds for its first use. That is
# long enough for the rest of its formula to be recorded, so that all of it takes one request.
_PIN_DELAY = 0.05
_NO_CAPACITY = (ResourceError, SessionError)
_NO_COMMIT = Commit({})
_SIZE = operator.attrgetter("size")


class _Request(NamedTuple):
    """What a program is sent for: the arguments of `Sender._run`."""

    needed: Sequence[Value]
    fetch: Sequence[Value] = ()
    commit: Commit | None = None
    observed: Sequence[Value] = ()


class Sender:
    """The pending work of one session.

    Attributes:
        staged: The writes of the open transaction, during which pending work waits; else None.
        faults: What replies have warned of, and the user has not been told.
        pins: The values that were computed before they were needed.
        assumes_types: Pending steps were chosen by a dtype or a rank that another client may have
            changed. A single op adapts to the tensor that it finds; those would be wrong for it.
    """

    def __init__(self, connection: Connection, *, has_other_writers: bool) -> None:
        self.connection = connection
        self.staged: dict[str, Value | None] | None = None
        self.faults = faults.Faults()
        self.pins = pins.Pins()
        self.assumes_types = False
        self._has_other_writers = has_other_writers
        self._weight = 0
        self._pending: list[weakref.ref[Holder]] = []
        # Arrays whose program was interrupted or refused as a whole. They wait until they are
        # needed, so that one which is too much for the server does not hold up the rest.
        self._stalled: list[weakref.ref[Holder]] = []
        self._shared: weakref.WeakValueDictionary[str, Value] = weakref.WeakValueDictionary()
        self._spared: weakref.WeakSet[Value] = weakref.WeakSet()
        self._alarm = Alarm(_PIN_DELAY, self._pin_in_background)
        self._is_background = False

    @property
    def lock(self) -> threading.RLock:
        """The re-entrant lock that guards the session's work."""
        return self.connection.work_lock

    def hold(self, *holders: Holder) -> None:
        """Has the next program compute the values of those holders that are still alive then."""
        self._pending += map(weakref.ref, holders)
        self._weight += len(holders)
        value = holders[0].value if holders else None
        if value is not None and value.provisional and self._alarm.due is None:
            self._alarm.set()
        if self.staged is not None:
            return
        if value and value.step and value.step.policy and faults.is_awaited(value.step.policy):
            self.attempt(value)
        elif self._weight >= _MAX_WEIGHT:
            self._run()

    def attempt(self, value: Value) -> None:
        """Raises now if a value cannot be computed. That does not observe it."""
        self._run([value])
        self.faults.report()

    def constant(self, array: host.Host) -> Value:
        """Returns a value with the elements that the array has now."""
        value = Value(as_dtype(array.dtype), array.shape)
        if self._weight < _MAX_WEIGHT and is_inline(array):
            value.data = host.snapshot(array)
            self._weight += host.size_of(array) // _BYTES_PER_WEIGHT
            return value
        return self._uploaded(value, array)

    def deposit(self, value: Value, upload: Callable[[str], tensor_pb2.TensorInfo]) -> None:
        """Has `upload` put the value's elements under a "$" name."""
        temporary = Temporary(self.connection)
        value.settle(temporary, self._with_room(upload, temporary.name))
        temporary.epoch = self.connection.epoch  # The upload may have reopened the session.

    def resending(self, action: Callable[[], T]) -> T:
        """Runs an action, and again if what it uploaded was lost before it could take effect."""
        while True:
            epoch = self.connection.epoch
            try:
                return action()
            except SessionError as error:
                if error.reason != "HANDLE_EXPIRED" or self.connection.epoch == epoch:
                    raise

    def shared(self, name: str) -> Value:
        """Returns the value that stands for a name. Its type is set by `refresh`."""
        value = self._shared.get(name)
        if value is None:
            value = self._shared[name] = Value(bool_, (), provisional=self._has_other_writers)
            value.name = name
        return value

    def note_stores(
        self, reply: service_pb2.ExecuteResponse, written: Mapping[str, tensor_pb2.TensorInfo]
    ) -> None:
        """Takes note of the tensors that a program has read, and of these that it has written."""
        if self._has_other_writers:
            self._note_types(reply.read)
        if written:
            self._note_types(written.values())
            self.pins.fix_readers(written)
        elif reply.already_applied and not reply.stored:  # The server had no room to keep the list.
            for name, value in list(self._shared.items()):
                with contextlib.suppress(NotFoundError):
                    value.take_type(self.connection.tensor_info(name))

    def flush(self, values: Sequence[Value] = ()) -> None:
        """Computes and fixes these values, and computes all that is pending: a write may follow."""
        self.connection.send_releases(at_least=INLINE_BYTES)
        self._settle_stalled()
        if values or self._pending:
            try:
                self._run(values, observed=values)
            except ResourceError:
                if values:
                    raise
            self._settle_stalled()

    def commit(self, commit: Commit, results: Sequence[Value] = ()) -> None:
        """Sends the pending work with writes, which must not rest on outdated pins.

        The `results` of its effects are small, and come with the reply.
        """
        # A dropped array that shares a written tensor's buffer would force a copy of it.
        self.connection.send_releases(at_least=INLINE_BYTES)
        self._settle_stalled()
        changes = commit.changes
        reply: service_pb2.ExecuteResponse | None
        try:
            pinned = self.pins.behind(changes)
            if not pinned:
                reply = self._run((), results, commit)
            elif (reply := self._commit_if_unchanged(commit, results, pinned)) is None:
                with pins.unpinned(self.pins.with_dependents(pinned)) as values:
                    reply = self._run(values, results, commit)
        except ConflictError:
            raise  # Nothing has been written, and a second try must fail as this one has.
        except BaseException:
            self.pins.fix_readers(changes)  # Even an interrupted write may have been made.
            raise
        self.pins.fix_readers(changes)
        if results and reply.results_lost:
            raise results_lost(reply)
        for value, result in zip(results, reply.results, strict=False):
            value.bring(host.from_tensor(result.tensor))

    def program(
        self, roots: Sequence[Value], effects: Sequence[Step] = (), parameters: Sequence[Step] = ()
    ) -> Program:
        """Returns the program for these values, small enough to send."""
        program = Program(roots, self.connection.epoch, effects, parameters)
        if sum(map(_SIZE, program.literals)) <= _MAX_LITERAL_BYTES:
            return program
        for value in program.literals:
            assert value.data is not None
            self.deposit(value, functools.partial(self.connection.upload, array=value.data))
        return Program(roots, self.connection.epoch, effects, parameters)

    def pin(self) -> None:
        """Computes what is pending, if any of it reads what other clients can write."""
        self._alarm.due = None
        if any(value.provisional for value in _unsettled(self._pending)):
            with contextlib.suppress(Error):  # It comes again for whoever needs the value.
                self._run()

    def _pin_in_background(self) -> None:
        with self.lock:
            if self._alarm.has_rung():
                self._is_background = True
                try:
                    self.pin()
                finally:
                    self._is_background = False

    def _uploaded(self, value: Value, array: host.Host) -> Value:
        is_durable = self.connection.link.session.durable
        if is_durable and host.size_of(array) + sum(map(_SIZE, self._spared)) <= _MAX_SPARED_BYTES:
            array = value.data = host.snapshot(array)
            self._spared.add(value)
        self.deposit(value, lambda name: self.connection.upload(name, array))
        return value

    def _fetch(self, value: Value, also: Sequence[Value], *, keep: bool) -> host.Host:
        """Returns the elements of a value that fits a reply, and caches small ones."""
        is_tiny = value.step is not None and value.size <= TINY_BYTES
        needed = [value] if keep and not is_tiny else []
        reply = self._run(needed, fetch=[value, *also], unkept=value if is_tiny else None)
        array = host.from_tensor(reply.results[0].tensor)
        if is_tiny:
            value.bring(array)
        elif not value.is_shared and host.size_of(array) <= CACHED_BYTES:
            value.data = array
        for position, whole in enumerate(also, 1):
            whole.data = host.from_tensor(reply.results[position].tensor)
        return array

    def _commit_if_unchanged(
        self, commit: Commit, results: Sequence[Value], pinned: Sequence[Recipe]
    ) -> service_pb2.ExecuteResponse | None:
        """Commits with the pinned values as they are, unless computing them again could differ."""
        versions = pins.versions_read(pinned, commit.changes)
        if versions is None or any(commit.required.get(k, v) != v for k, v in versions.items()):
            return None
        try:
            return self._run((), results, commit._replace(required={**commit.required, **versions}))
        except ConflictError:
            return None

    def _with_room(self, request: Callable[..., T], *arguments: object) -> T:
        """Makes a request; if memory is short, again without the inputs that only pins keep."""
        try:
            return request(*arguments)
        except ResourceError as error:
            if error.reason != "MEMORY_LIMIT" or not self.pins:
                raise
        self.pins.cut()
        self.connection.send_releases()
        return request(*arguments)

    def _settle_stalled(self) -> None:
        """Computes the stalled arrays one by one, since a write would change their inputs."""
        for value in _unsettled(self._stalled):
            try:
                self._send_within_limit(_Request([value]), [value], may_bring=[value])
            except Error as error:
                if isinstance(error, ConnectionError):
                    raise
                if value.step is not None and value.step.error is None:
                    value.step.fail(errors.blame(error, value.step.op.name, value.step.origin))
        self._stalled.clear()

    def _run(
        self,
        needed: Sequence[Value] = (),
        fetch: Sequence[Value] = (),
        commit: Commit | None = None,
        observed: Sequence[Value] = (),
        unkept: Value | None = None,
    ) -> service_pb2.ExecuteResponse:
        """Sends one program with the pending work; or, if that is too much, without it.

        Args:
            needed: The values that must be on the server afterwards.
            fetch: Those whose elements the reply must hold.
            commit: What takes effect.
            observed: The values to fix, besides those that are fetched or written.
            unkept: A fetched value that need not stay on the server, even if it is held.
        """
        wanted = [value for value in needed if value.name is None]
        held = _unsettled(self._pending, but=unkept)
        request = _Request(needed, fetch, commit, observed)
        try:
            reply = self._send_within_limit(request, [*wanted, *held])
        except ConflictError:
            raise  # Nothing has run, and nothing is wrong with the pending work.
        except BaseException as failure:
            is_needed = needed or fetch or commit
            if is_needed and isinstance(failure, Error) and not isinstance(failure, _NO_CAPACITY):
                self.pin()  # Stalled values are not pinned, and these are not to blame.
            self._stalled = [ref for ref in self._stalled + self._pending if _unsettled([ref])]
            self._pending, self._weight, self._alarm.due = [], 0, None
            bystanders = set(held).difference(needed)
            if not (isinstance(failure, ResourceError) and bystanders and is_needed):
                raise
            if commit and set(commit.effects).intersection(ancestry(v.step for v in bystanders)):
                raise  # They come from the commit's effects, and cannot be had apart.
        else:
            self._pending, self._weight, self._alarm.due = [], 0, None
            self.assumes_types = self.assumes_types and bool(self._stalled)
            return reply
        if commit is not None:
            self._settle_stalled()
        return self._send_within_limit(request, wanted)

    def _send_within_limit(
        self, request: _Request, keep: Sequence[Value], may_bring: Sequence[Value] = ()
    ) -> service_pb2.ExecuteResponse:
        """Runs a program. If the session has no room to keep its small values, they come here."""
        needed, fetch = request.needed, request.fetch
        try:
            return self._with_room(self._send, request, keep)
        except ResourceError as error:
            if error.reason != "MEMORY_LIMIT" or "step" in error.metadata:
                raise
            small = _smallest(set(keep) - (set(needed) - {*fetch, *may_bring}))
            if not small:
                raise
        brought = [value for value in small if value.step is not None and value.step.error is None]
        keep = [value for value in keep if value not in small]
        reply = self._send(request._replace(fetch=[*fetch, *brought]), keep)
        for value in brought if reply.results_lost else ():
            assert value.step is not None
            value.step.fail(lost_array())
        for value, result in zip(brought, reply.results[len(fetch) :], strict=False):
            value.bring(host.from_tensor(result.tensor))
        del reply.results[len(fetch) :]
        return reply

    def _send(self, request: _Request, keep: Sequence[Value]) -> service_pb2.ExecuteResponse:
        """Runs a program. A step that fails takes down only the values that depend on it."""
        needed, fetch, commit, observed = request
        writes, _, effects, drafts, columns = commit or _NO_COMMIT
        observed = [*observed, *fetch, *filter(None, (*writes.values(), *columns.values()))]
        essential = [*needed, *observed]
        request_id = RequestId() if commit is not None and any(commit) else None
        while True:
            program = self.program([*essential, *keep], effects)
            program.require(essential)
            if request_id and self.assumes_types and self._is_outdated(program):
                continue
            for draft in filter(None, drafts.values()):
                if not all(value.is_stored(program.epoch) for value in draft.constants):
                    raise lost_array()
            kept = {
                value: Temporary(self.connection)
                for value in dict.fromkeys(keep)
                if value.name is None and program.error(value) is None
            }
            if not (kept or fetch or request_id):
                self.pins.fix(observed)
                return service_pb2.ExecuteResponse()
            stores = {temporary.name: value for value, temporary in kept.items()}
            message = program.request(fetch, {**stores, **writes})
            if commit is not None:
                commit.add_to(message)
            try:
                reply = self.connection.execute(
                    message, program.inputs(), program.epoch, request_id
                )
            except HandleReplacedError:
                continue
            except Error as error:
                if "step" not in error.metadata:
                    raise
                step = program.recorded_step(int(error.metadata["step"]))
                if step is None:
                    raise errors.blame(error, "read") from None
                # These depend on the moment, so the step may well succeed later.
                if error.code in (Code.RESOURCE_EXHAUSTED, Code.CANCELLED, Code.UNAVAILABLE):
                    raise errors.blame(error, step.op.name, step.origin) from None
                step.fail(errors.blame(error, step.op.name, step.origin))
                continue
            if self.assumes_types and not request_id and self._is_outdated(program, reply):
                continue
            self._absorb(reply, program, kept, observed)
            return reply

    def _is_outdated(
        self, program: Program, reply: service_pb2.ExecuteResponse | None = None
    ) -> bool:
        """Fails the steps that rest on former types. A commit must ask before it has a reply."""
        if reply is None:
            names = [value for value in program.stored_inputs() if value.is_shared]
            reading = Program((), program.epoch).request(names, {})
            reading.check_only = True
            with contextlib.suppress(NotFoundError):  # The program itself will find that.
                reply = self.connection.execute(reading) if names else None
        if reply is not None:
            self._note_types(reply.read)
        return program.fail_outdated()

    def _absorb(
        self,
        reply: service_pb2.ExecuteResponse,
        program: Program,
        kept: Mapping[Value, Temporary],
        observed: Sequence[Value],
    ) -> None:
        self.pins.fix(observed)
        if reply.already_applied:
            kept = self._surviving(kept, reply)
        for warning in reply.warnings:
            if (step := program.recorded_step(warning.step)) is not None:
                self.faults.note(warning.reason, step.op.name, step.origin, step.policy)
        seen: set[Step | None] = {value.step for value in observed}
        made = {v: v.step for v in kept if v.step and v.step not in seen}
        if made and (reply.read or self.pins):
            seen = set(ancestry(seen))
            made = {value: step for value, step in made.items() if step not in seen}
        stored = {info.name: info for info in reply.stored}
        for value, temporary in kept.items():
            value.settle(temporary, stored.pop(temporary.name))
            if value.data is not None and value.size > CACHED_BYTES:
                value.data = None
        if made and (reply.read or self.pins):
            versions = {info.name: info.version for info in reply.read}
            sender = None if self._is_background else threading.get_ident()
            self.pins.note(program, made, seen, versions, sender)
        for value in list(self._spared) if self._spared else ():
            if value.is_stored(self.connection.epoch):
                value.data = None
                self._spared.remove(value)
        self.note_stores(reply, stored)

    def _surviving(
        self, kept: Mapping[Value, Temporary], reply: service_pb2.ExecuteResponse
    ) -> dict[Value, Temporary]:
        """Returns what an earlier attempt has kept. After its commit, the rest is lost."""
        names = {info.name for info in reply.stored}
        surviving = {}
        for value, temporary in kept.items():
            if temporary.name in names and temporary.epoch == self.connection.epoch:
                surviving[value] = temporary
            elif value.step is not None:
                value.step.fail(lost_array())
        return surviving

    def _note_types(self, tensors: Iterable[tensor_pb2.TensorInfo]) -> None:
        for info in tensors:
            if (value := self._shared.get(info.name)) is not None:
                value.take_type(info)


def is_inline(array: host.Host) -> bool:
    """Returns whether an array is small enough to travel inside a request."""
    return array.nbytes <= INLINE_BYTES and host.size_of(array) <= INLINE_BYTES


def _smallest(values: Iterable[Value]) -> set[Value]:
    """Returns as many of the values as can travel in one reply."""
    ordered = sorted(values, key=_SIZE)
    totals = itertools.accumulate(map(_SIZE, ordered))
    return {value for value, total in zip(ordered, totals, strict=True) if total <= INLINE_BYTES}


def _unsettled(holders: Iterable[weakref.ref[Holder]], but: Value | None = None) -> list[Value]:
    """Returns the values, not yet on the server, of the holders that are still alive."""
    values = [holder.value for ref in holders if (holder := ref()) is not None]
    return [value for value in values if value.name is None and value is not but]
