"""When a session's deferred steps are sent, and what becomes of them if that fails.

Every method needs `lock`, which is held from reading an array's value until the step that uses it
is recorded, so that no write can come between the two.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

from tensord._base import errors, host
from tensord._base.dtypes import FROM_WIRE, as_dtype, bool_
from tensord._base.errors import Code, Error, NotFoundError, ResourceError, SessionError
from tensord._lazy.graph import (
    Program,
    Step,
    Temporary,
    Type,
    Value,
    Writes,
    lost_array,
    varies_with,
)
from tensord._lazy.staging import Commit, Draft, Recording
from tensord._lazy.symbols import Trace, depends_on_call
from tensord._rpc import wire
from tensord._rpc.connection import Connection, HandleReplacedError
from tensord.v1 import service_pb2, tensor_pb2

if TYPE_CHECKING:
    from tensord._frontend.programs import ProgramInfo

T = TypeVar("T")

CACHED_BYTES = 64 << 10  # A value up to this size keeps its elements once they are known.
INLINE_BYTES = 1 << 20  # A value up to this size travels inside a request or a reply.

# Pending work is sent once it weighs this much. A step weighs 1, and so does each
# `_BYTES_PER_WEIGHT` of inline data, which keeps a request under gRPC's 4 MiB.
_MAX_WEIGHT = 2048
_BYTES_PER_WEIGHT = 1024
# Beyond this, the elements that a program would carry are uploaded first.
_MAX_LITERAL_BYTES = 4 << 20
_NO_COMMIT = Commit({})
_SIZE = operator.attrgetter("size")


class Holder(Protocol):
    """What the user holds: an array."""

    _value: Value


class Scheduler:
    """The pending work of one session.

    Attributes:
        staged: The writes of the open transaction; None outside one. A function that is being
            traced or differentiated runs as a transaction does.
        drafts: The programs that it defines, or with None deletes.
        called: The programs that it has called.
        effects: Its steps that must be sent even if nothing needs their results.
        trace: That of the function that is being traced.
        variables: The arguments by which running functions are being differentiated.
    """

    def __init__(self, connection: Connection, *, has_other_writers: bool) -> None:
        self.connection = connection
        self._weight = 0
        self.staged: dict[str, Value | None] | None = None
        self.drafts: dict[str, Draft | None] = {}
        self.called: list[ProgramInfo] = []
        self.effects: list[Step] = []
        self.trace: Trace | None = None
        self._recording: Recording | None = None
        self._has_other_writers = has_other_writers
        self._required: dict[str, int] = {}
        self.variables: list[Value] = []
        self._may_look = False  # Writes are staged only for a gradient or a trace.
        self._pending: list[weakref.ref[Holder]] = []
        # Arrays whose program was interrupted or refused as a whole. They wait until they are
        # needed, so that one which is too much for the server does not hold up the rest.
        self._stalled: list[weakref.ref[Holder]] = []
        self._shared: weakref.WeakValueDictionary[str, Value] = weakref.WeakValueDictionary()

    @property
    def lock(self) -> contextlib.AbstractContextManager[bool]:
        """The re-entrant lock that guards the session's work."""
        return self.connection.work_lock

    def hold(self, *holders: Holder) -> None:
        """Has the next program compute the values of those holders that are still alive then."""
        self._pending += map(weakref.ref, holders)
        self._weight += len(holders)
        if self._weight >= _MAX_WEIGHT and self.staged is None:
            self._run()

    def constant(self, array: host.Host) -> Value:
        """Returns a value with the elements that the array has now."""
        value = Value(as_dtype(array.dtype), array.shape)
        if array.nbytes <= INLINE_BYTES and self._weight < _MAX_WEIGHT:
            value.data = host.snapshot(array)
            self._weight += array.nbytes // _BYTES_PER_WEIGHT
        else:
            self.deposit(value, lambda name: self.connection.upload(name, array))
        return value

    def deposit(self, value: Value, upload: Callable[[str], tensor_pb2.TensorInfo]) -> None:
        """Has `upload` put the value's elements under a "$" name."""
        temporary = Temporary(self.connection)
        value.settle(temporary, upload(temporary.name))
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

    def current(self, value: Value) -> Value:
        """Returns what reading the value gives, which differs if a transaction wrote its name."""
        if self.staged is None:
            return value
        recording = self._recording
        if not value.is_shared:
            is_captured = recording and value.step and value.step.order < recording.start
            return self._capture(value) if is_captured else value
        name = value.name
        assert name is not None
        for program in self.called:
            if name in program.stores or name in program.deletes:
                raise errors.misuse(
                    f"an earlier call writes {name!r}, and the steps of the same commit cannot "
                    "see that; read it before the call, or have the program return it",
                    "IN_TRANSACTION",
                )
        if name in self.staged:
            return _undeleted(name, self.staged)
        if recording is not None and name in recording.surrounding:
            if name not in recording.awaited:
                recording.awaited[name] = _identity(_undeleted(name, recording.surrounding))
            return recording.awaited[name]
        if self.trace is not None and value not in self.trace.seen:
            self.refresh(value)
            self.trace.seen.add(value)
        return value

    def uncommitted(self) -> dict[str, Value | None]:
        """Returns the writes that the running code sees and the server does not."""
        return {**(self._recording.surrounding if self._recording else {}), **(self.staged or {})}

    def is_stored_outside(self, name: str) -> bool:
        """Returns whether the transaction around the function being traced stores a name."""
        return self._recording is not None and self._recording.surrounding.get(name) is not None

    def refresh(self, value: Value) -> None:
        """Makes the value's type exact, as far as an open transaction allows."""
        if value.name is None:
            if self.staged is None or self._may_look:
                self.evaluate([value])
        elif value.is_shared:
            value.take_type(self.connection.tensor_info(value.name))

    def refresh_names(self, names: Iterable[str]) -> None:
        """Looks up the types of those names that are in use, after a write of unknown outcome."""
        for name in names:
            if (value := self._shared.get(name)) is not None:
                with contextlib.suppress(NotFoundError):
                    self.refresh(value)

    def note_types(self, reply: service_pb2.ExecuteResponse, *, skipped: int) -> None:
        """Adopts the types of the names that a program read, and of all but its first stores."""
        if self._has_other_writers:
            self._note_types(reply.read)
        self._note_types(reply.stored[skipped:])

    def flush(self, values: Sequence[Value] = ()) -> None:
        """Computes these values and all that is pending, as a write to any name may follow."""
        self.connection.send_releases(at_least=INLINE_BYTES)
        self._settle_stalled()
        if values or self._pending:
            try:
                self._run(values)
            except ResourceError:
                if values:
                    raise
            self._settle_stalled()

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

    def was_applied(self, request_id: str) -> bool:
        """Returns whether the session has committed a request with this id."""
        return self.connection.execute(b"", request_id=request_id).already_applied

    def evaluate(self, values: Sequence[Value]) -> None:
        """Computes these values, and everything else that is pending and held."""
        if self._may_look:
            for value in values:
                with self._aside(self.current(value)) as stand_in:
                    self._run([stand_in])
                value.dtype, value.shape = stand_in.dtype, stand_in.shape
            return
        self._refuse_in_transaction()
        self._run(values)

    def fetch(self, value: Value, also: Sequence[Value] = ()) -> host.Host:
        """Returns the value's elements, which may be read-only, and caches those of `also`."""
        if self.trace is not None and not self.current(value).is_constant:
            raise depends_on_call("the elements of an array")
        if self._may_look:
            if varies_with(self.current(value), self.variables):
                raise errors.misuse(
                    "this array depends on an argument that is being differentiated, and a copy "
                    "of its elements would have no gradient; compute with tensord's functions, or "
                    "download td.stop_gradient(x) to take it for a constant",
                    "IN_GRADIENT",
                )
            return self.example(value)
        self._refuse_in_transaction()
        if value.data is not None:
            return value.data
        if value.size > INLINE_BYTES:
            self._run([value])
        if value.size <= INLINE_BYTES:
            may_have_grown = value.provisional
            try:
                reply = self._run([value], fetch=[value, *also])
            except ResourceError:
                if not may_have_grown:
                    raise
                self._run([value])
            else:
                arrays = [host.from_tensor(result.tensor) for result in reply.results]
                for fetched, array in zip([value, *also], arrays, strict=True):
                    if array.nbytes <= CACHED_BYTES and not fetched.is_shared:
                        fetched.data = array
                return arrays[0]
        assert value.name is not None
        try:
            return self.connection.download(value.name)
        except NotFoundError:
            self._run([value])  # This explains a "$" name that went with its handle.
            raise

    def example(self, value: Value) -> host.Host:
        """Returns the elements that a value has now, while all work stays deferred."""
        with self._aside(self.current(value)) as stand_in:
            return self.fetch(stand_in)

    def write(self, name: str, value: Value | None) -> None:
        """Stores or deletes a name: at once, or when the open transaction ends."""
        if self.staged is None:
            self._commit(Commit({name: value}))
            return
        if any(name in program.reads for program in self.called):
            # The server dates a write by a step, and must see that it came after those calls.
            if value is None:
                self.effects.append(Step(wire.IDENTITY, (self.shared(name),)))
            elif value.step is None:
                value = _identity(value)
        self.staged[name] = value

    def overwrite(self, target: Value, value: Value) -> None:
        """Stores a value of the same type under the target's name, outside a transaction."""
        assert target.name is not None
        try:
            self._commit(Commit({target.name: value}))
        finally:
            target.data = None  # Even an interrupted write may have been made.
        if target.temporary is not None:
            target.temporary.epoch = self.connection.epoch

    def upload(self, name: str, array: host.Host) -> None:
        """Stores an array under a name."""
        if self.staged is not None or array.nbytes <= INLINE_BYTES:
            self.write(name, self.constant(array))
            return
        self._run()
        self._settle_stalled()
        self._note_types([self.connection.upload(name, array)])

    @contextlib.contextmanager
    def transaction(self, required: Mapping[str, int]) -> Iterator[None]:
        """Stages writes, and commits them as one unless it is inside another transaction."""
        if required and self.trace is not None:
            raise errors.misuse(
                "a program cannot require versions; call it in a transaction that does", "IN_TRACE"
            )
        outer = self.staged, self._required, self.drafts, self.called, self.effects
        self.staged, self._required = dict(self.staged or {}), {**self._required, **required}
        self.drafts, self.called, self.effects = dict(self.drafts), [*self.called], [*self.effects]
        try:
            yield
        except BaseException:
            self.staged, self._required, self.drafts, self.called, self.effects = outer
            raise
        if outer[0] is None:
            commit = Commit(self.staged, self._required, self.effects, self.drafts)
            self.staged, self._required, self.drafts, self.called, self.effects = outer
            self._commit(commit)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Recording]:
        """Keeps every step deferred and stages writes, for a definition to take."""
        self.refuse_in_function("define a program")
        if self.staged is None:
            self.flush()  # What the function captures is saved as it is now.
        start = Step(wire.IDENTITY, ()).order
        recording = Recording(
            Trace(self), self.staged is not None, self.staged or {}, start, can_try=not self.effects
        )
        outer, pending = (self.staged, self.called, self.effects), self._pending
        self.staged, self.called, self.effects, self._pending = {}, [], [], []
        self.trace, self._recording, self._may_look = recording.trace, recording, True
        try:
            yield recording
        finally:
            recording.trace.active = False
            self.staged, self.called, self.effects = outer
            self._pending = pending + self._pending
            self.trace, self._recording, self._may_look = None, None, False
            for step in recording.parameters:
                step.fail(
                    errors.misuse(
                        "this array was made while a program was traced, and has no elements "
                        "outside it; return it from the function, or store it under a name",
                        "IN_TRACE",
                    )
                )

    def made_in_trace(self, holder: Holder) -> bool:
        """Returns whether the function that is being traced has made an array."""
        return any(ref() is holder for ref in reversed(self._pending))

    def admit_call(self, program: ProgramInfo) -> None:
        """Raises unless a stored program can be a step of the open transaction."""
        assert self.staged is not None
        if (program.stores or program.deletes) and self._may_look and self.trace is None:
            raise errors.misuse(
                f"{program.name!r} writes, so it cannot be called while differentiating",
                "IN_GRADIENT",
            )
        # The server gets only the last write to each name, so it could not tell.
        if stale := sorted(self.staged.keys() & program.reads):
            raise errors.misuse(
                f"{program.name!r} reads {stale[0]!r}, and would not see what has been written to "
                "it in the same commit; call it before the write, or pass the value as an argument",
                "IN_TRANSACTION",
            )
        if self.trace is None and (changed := self._changed_programs(program)):
            raise errors.misuse(
                f"this transaction changes the program {changed[0]!r}, which its own calls would "
                "not see; call it before the change, or after the transaction",
                "IN_TRANSACTION",
            )

    def keeps_types(self, program: ProgramInfo) -> bool:
        """Returns whether the server can already tell what a call gives after the commit."""
        return not self._changed_programs(program) and all(
            value is not None and self._committed_type(name) == (value.dtype, value.shape)
            for name, value in self._awaited_by(program).items()
        )

    def note_call(self, program: ProgramInfo, step: Step) -> None:
        """Makes a call part of the open transaction."""
        if self._recording and (self._changed_programs(program) or self._awaited_by(program)):
            self._recording.can_try, step.is_bound = False, True
        if step.is_bound or program.stores or program.deletes:
            step.is_bound = True
            self.effects.append(step)
        self.called.append(program)

    def refuse_in_function(self, action: str) -> None:
        """Raises inside a trace or a gradient."""
        if self.trace is not None or self.variables:
            raise errors.misuse(
                f"cannot {action} inside a function that is being traced or differentiated",
                "IN_TRANSACTION",
            )

    def refuse_unless_idle(self, action: str) -> None:
        """Raises inside a transaction, a trace or a gradient."""
        if self.staged is not None:
            raise errors.misuse(
                f"cannot {action} inside a transaction, or a function that is being traced or "
                "differentiated",
                "IN_TRANSACTION",
            )

    @contextlib.contextmanager
    def differentiating(self, variables: Sequence[Value]) -> Iterator[None]:
        """Keeps every step deferred, so that a gradient can go through it, and stages writes."""
        outer = self.variables
        outermost = self.staged is None
        self.variables = [*outer, *variables]
        if outermost:
            self.staged, self._may_look = {}, True
        try:
            yield
        finally:
            self.variables = outer
            staged, required = self.staged, self._required
            if outermost:
                self.staged, self._required, self.called, self._may_look = None, {}, [], False
        if outermost and (staged or required):
            self._commit(Commit(staged or {}, required))

    @contextlib.contextmanager
    def _aside(self, value: Value) -> Iterator[Value]:
        """Gives a copy of the value that can be computed while all else stays deferred."""
        stand_in = _identity(value)
        stand_in.data = value.data
        saved = self.staged, self.trace, self._pending, self._weight
        self.staged, self.trace, self._pending, self._may_look = None, None, [], False
        try:
            yield stand_in
        finally:
            self.staged, self.trace, self._pending, self._weight = saved
            self._may_look = True

    def _capture(self, value: Value) -> Value:
        """Returns a deferred value as a constant, and leaves it to its transaction as it was."""
        assert self._recording is not None
        captured = self._recording.captured
        if value not in captured:
            with self._aside(value) as stand_in:
                self._run([stand_in])
            captured[value] = stand_in
        return captured[value]

    def _awaited_by(self, program: ProgramInfo) -> Writes:
        """Returns what the transaction around a traced function writes, and a program reads."""
        writes = self._recording.surrounding if self._recording else {}
        return {name: writes[name] for name in program.reads if name in writes}

    def _committed_type(self, name: str) -> Type | None:
        try:
            info = self.connection.tensor_info(name)
        except NotFoundError:
            return None
        return FROM_WIRE[info.dtype], tuple(info.shape)

    def _changed_programs(self, program: ProgramInfo) -> list[str]:
        return [name for name in (program.name, *program.calls) if name in self.drafts]

    def _refuse_in_transaction(self) -> None:
        if self.staged is not None:
            raise errors.misuse(
                "a transaction runs when its block ends, so no value can be had inside it; "
                "choose between values with td.where, or read them before or after",
                "IN_TRANSACTION",
            )

    def _commit(self, commit: Commit) -> None:
        # A dropped array that shares a written tensor's buffer would force a copy of it.
        self.connection.send_releases(at_least=INLINE_BYTES)
        self._settle_stalled()
        self._run(commit=commit)

    def _settle_stalled(self) -> None:
        """Computes the stalled arrays one by one, since a write would change their inputs."""
        for value in _unsettled(self._stalled):
            try:
                self._send_within_limit([value], [value], (), None, may_bring=[value])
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
    ) -> service_pb2.ExecuteResponse:
        """Sends one program with the pending work; or, if that is too much, without it."""
        wanted = [value for value in needed if value.name is None]
        held = _unsettled(self._pending)
        try:
            reply = self._send_within_limit(needed, [*wanted, *held], fetch, commit)
        except BaseException as failure:
            self._stalled = [ref for ref in self._stalled + self._pending if _unsettled([ref])]
            self._pending, self._weight = [], 0
            bystanders = set(held).difference(needed)
            if not (isinstance(failure, ResourceError) and bystanders and (needed or commit)):
                raise
            if commit is not None and commit.effects:
                raise  # Their results are among the bystanders, and cannot be had apart.
        else:
            self._pending, self._weight = [], 0
            return reply
        if commit is not None:
            self._settle_stalled()
        return self._send_within_limit(needed, wanted, fetch, commit)

    def _send_within_limit(
        self,
        needed: Sequence[Value],
        keep: Sequence[Value],
        fetch: Sequence[Value],
        commit: Commit | None,
        may_bring: Sequence[Value] = (),
    ) -> service_pb2.ExecuteResponse:
        """Runs a program. If the session has no room to keep its small values, they come here."""
        try:
            return self._send(needed, keep, fetch, commit)
        except ResourceError as error:
            if error.reason != "MEMORY_LIMIT" or "step" in error.metadata:
                raise
            small = _smallest(set(keep) - (set(needed) - {*fetch, *may_bring}))
            if not small:
                raise
        brought = [value for value in small if value.step is not None and value.step.error is None]
        keep = [value for value in keep if value not in small]
        reply = self._send(needed, keep, [*fetch, *brought], commit)
        for value in brought if reply.already_applied else ():
            assert value.step is not None
            value.step.fail(lost_array())
        for value, result in zip(brought, reply.results[len(fetch) :], strict=False):
            value.take_type(result.tensor)
            value.data, value.step, value.provisional = (
                host.from_tensor(result.tensor),
                None,
                False,
            )
        del reply.results[len(fetch) :]
        return reply

    def _send(
        self,
        needed: Sequence[Value],
        keep: Sequence[Value],
        fetch: Sequence[Value],
        commit: Commit | None,
    ) -> service_pb2.ExecuteResponse:
        """Runs a program. A step that fails takes down only the values that depend on it."""
        writes, _, effects, drafts = commit or _NO_COMMIT
        essential = [*needed, *fetch, *filter(None, writes.values())]
        options = {} if commit is None else commit.options()
        while True:
            program = self.program([*essential, *keep], effects)
            program.require(essential)
            for draft in filter(None, drafts.values()):
                if not all(value.is_stored(program.epoch) for value in draft.constants):
                    raise lost_array()
            kept = {
                value: Temporary(self.connection)
                for value in dict.fromkeys(keep)
                if value.name is None and program.error(value) is None
            }
            if not (kept or fetch or options):
                return service_pb2.ExecuteResponse()
            stores = {temporary.name: value for value, temporary in kept.items()}
            encoded = program.encode(fetch, {**stores, **writes})
            try:
                reply = self.connection.execute(encoded, epoch=program.epoch, **options)
            except HandleReplacedError:
                # Asking first spares an applied write the error for inputs that are now lost.
                if not (options and self.was_applied(options["request_id"])):
                    continue
                reply = service_pb2.ExecuteResponse(already_applied=True)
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
            self._absorb(reply, kept)
            if reply.already_applied:
                self.refresh_names(writes)
            return reply

    def _absorb(self, reply: service_pb2.ExecuteResponse, kept: Mapping[Value, Temporary]) -> None:
        if reply.already_applied:
            for value, temporary in kept.items():
                self._recover(value, temporary)
            return
        for (value, temporary), info in zip(kept.items(), reply.stored, strict=False):
            value.settle(temporary, info)
            if value.data is not None and value.data.nbytes > CACHED_BYTES:
                value.data = None
        self.note_types(reply, skipped=len(kept))

    def _recover(self, value: Value, temporary: Temporary) -> None:
        """Finds a value that was stored by a program whose reply was lost."""
        try:
            value.settle(temporary, self.connection.tensor_info(temporary.name))
        except NotFoundError:
            if value.step is not None:
                value.step.fail(lost_array())

    def _note_types(self, tensors: Iterable[tensor_pb2.TensorInfo]) -> None:
        for info in tensors:
            if (value := self._shared.get(info.name)) is not None:
                value.take_type(info)


def _identity(value: Value) -> Value:
    step = Step(wire.IDENTITY, (value,))
    return Value(value.dtype, value.shape, step, provisional=value.provisional)


def _undeleted(name: str, writes: Writes) -> Value:
    if (value := writes[name]) is None:
        raise NotFoundError(
            f"this transaction deleted {name!r}", "TENSOR_NOT_FOUND", Code.NOT_FOUND
        )
    return value


def _smallest(values: Iterable[Value]) -> set[Value]:
    """Returns as many of the values as can travel in one reply."""
    ordered = sorted(values, key=_SIZE)
    totals = itertools.accumulate(map(_SIZE, ordered))
    return {value for value, total in zip(ordered, totals, strict=True) if total <= INLINE_BYTES}


def _unsettled(holders: Iterable[weakref.ref[Holder]]) -> list[Value]:
    """Returns the values, not yet on the server, of the holders that are still alive."""
    return [
        holder._value
        for ref in holders
        if (holder := ref()) is not None and holder._value.name is None
    ]
