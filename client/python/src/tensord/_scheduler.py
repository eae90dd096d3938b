"""When a session's deferred steps are sent, and what becomes of them if that fails.

Every method needs `lock`, which is held from reading an array's value until the step that uses it
is recorded, so that no write can come between the two.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tensord import _errors, _host, _wire
from tensord._connection import Connection, HandleReplacedError, new_request_id
from tensord._dtypes import as_dtype, bool_
from tensord._errors import Code, Error, NotFoundError, ResourceError
from tensord._graph import Program, Step, Temporary, Value, Writes, lost_array, varies_with
from tensord._symbols import Trace, depends_on_call
from tensord.v1 import service_pb2, tensor_pb2

CACHED_BYTES = 64 << 10  # A value up to this size keeps its elements once they are known.
INLINE_BYTES = 1 << 20  # A value up to this size travels inside a request or a reply.

# Pending work is sent once it weighs this much. A step weighs 1, and so does each
# `_BYTES_PER_WEIGHT` of inline data, which keeps a request under gRPC's 4 MiB.
_MAX_WEIGHT = 2048
_BYTES_PER_WEIGHT = 1024
# Beyond this, the elements that a program would carry are uploaded first.
_MAX_LITERAL_BYTES = 4 << 20
_SIZE = operator.attrgetter("size")


class _Commit(NamedTuple):
    """What takes effect together."""

    writes: Writes
    required: Mapping[str, int] = {}
    calls: Sequence[Step] = ()


class Holder(Protocol):
    """What the user holds: an array."""

    _value: Value


@dataclasses.dataclass
class Recording:
    """What a definition is made of, besides its results."""

    trace: Trace
    parameters: list[Step] = dataclasses.field(default_factory=list)
    writes: Writes = dataclasses.field(default_factory=dict)


class Scheduler:
    """The pending work of one session.

    Attributes:
        staged: The writes of the open transaction; None outside one. A function that is being
            traced or differentiated runs as a transaction does.
        writing_calls: Its calls of programs that write, each with the names that it writes.
        trace: That of the function that is being traced.
        variables: The arguments by which running functions are being differentiated.
    """

    def __init__(self, connection: Connection, *, has_other_writers: bool) -> None:
        self.connection = connection
        self._weight = 0
        self.staged: dict[str, Value | None] | None = None
        self.writing_calls: list[tuple[Step, frozenset[str]]] = []
        self.trace: Trace | None = None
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

    def constant(self, array: _host.Host) -> Value:
        """Returns a value with the elements that the array has now."""
        value = Value(as_dtype(array.dtype), array.shape)
        if array.nbytes <= INLINE_BYTES and self._weight < _MAX_WEIGHT:
            value.data = _host.snapshot(array)
            self._weight += array.nbytes // _BYTES_PER_WEIGHT
        else:
            self.deposit(value, lambda name: self.connection.upload(name, array))
        return value

    def deposit(self, value: Value, upload: Callable[[str], tensor_pb2.TensorInfo]) -> None:
        """Has `upload` put the value's elements under a "$" name."""
        temporary = Temporary(self.connection)
        value.settle(temporary, upload(temporary.name))
        temporary.epoch = self.connection.epoch  # The upload may have reopened the session.

    def shared(self, name: str) -> Value:
        """Returns the value that stands for a name. Its type is set by `refresh`."""
        value = self._shared.get(name)
        if value is None:
            value = self._shared[name] = Value(bool_, (), provisional=self._has_other_writers)
            value.name = name
        return value

    def current(self, value: Value) -> Value:
        """Returns what reading the value gives, which differs if a transaction wrote its name."""
        if self.staged is None or not value.is_shared:
            return value
        self._refuse_if_called_for([value.name])
        if value.name not in self.staged:
            if self.trace is not None and value not in self.trace.seen:
                self.refresh(value)
                self.trace.seen.add(value)
            return value
        written = self.staged[value.name]
        if written is None:
            raise NotFoundError(
                f"this transaction deleted {value.name!r}", "TENSOR_NOT_FOUND", Code.NOT_FOUND
            )
        return written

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
                with self._aside(value) as stand_in:
                    self._run([stand_in])
                value.dtype, value.shape = stand_in.dtype, stand_in.shape
            return
        self._refuse_in_transaction()
        self._run(values)

    def fetch(self, value: Value, also: Sequence[Value] = ()) -> _host.Host:
        """Returns the value's elements, which may be read-only, and caches those of `also`."""
        if self.trace is not None and not self.current(value).is_constant:
            raise depends_on_call("the elements of an array")
        if self._may_look:
            if varies_with(self.current(value), self.variables):
                raise _errors.misuse(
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
                arrays = [_host.from_tensor(result.tensor) for result in reply.results]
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

    def example(self, value: Value) -> _host.Host:
        """Returns the elements that a value has now, while all work stays deferred."""
        with self._aside(value) as stand_in:
            return self.fetch(stand_in)

    def write(self, name: str, value: Value | None) -> None:
        """Stores or deletes a name: at once, or when the open transaction ends."""
        if self.staged is None:
            self._commit(_Commit({name: value}))
        else:
            self.staged[name] = value

    def overwrite(self, target: Value, value: Value) -> None:
        """Stores a value of the same type under the target's name, outside a transaction."""
        assert target.name is not None
        try:
            self._commit(_Commit({target.name: value}))
        finally:
            target.data = None  # Even an interrupted write may have been made.
        if target.temporary is not None:
            target.temporary.epoch = self.connection.epoch

    def upload(self, name: str, array: _host.Host) -> None:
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
            raise _errors.misuse(
                "a program cannot require versions; call it in a transaction that does", "IN_TRACE"
            )
        outer, outer_required, outer_calls = self.staged, self._required, len(self.writing_calls)
        self.staged = dict(outer or {})
        self._required = {**outer_required, **required}
        try:
            yield
        except BaseException:
            self.staged, self._required = outer, outer_required
            del self.writing_calls[outer_calls:]
            raise
        if outer is None:
            staged, required, calls = self.staged, self._required, self.writing_calls
            self.staged, self._required, self.writing_calls = None, {}, []
            self._commit(_Commit(staged, required, [step for step, _ in calls]))

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Recording]:
        """Keeps every step deferred and stages writes, for a definition to take."""
        self.refuse_unless_idle("define a program")
        self.flush()  # What the function captures is saved as it is now.
        recording = Recording(Trace(self))
        self.staged, self.trace, self._may_look = {}, recording.trace, True
        try:
            yield recording
        finally:
            recording.trace.active = False
            self.staged, self.trace, self._may_look, self.writing_calls = None, None, False, []
            for step in recording.parameters:
                step.fail(
                    _errors.misuse(
                        "this array was made while a program was traced, and has no elements "
                        "outside it; return it from the function, or store it under a name",
                        "IN_TRACE",
                    )
                )

    def made_in_trace(self, holder: Holder) -> bool:
        """Returns whether the function that is being traced has made an array."""
        return any(ref() is holder for ref in reversed(self._pending))

    def admit_call(self, program: str, reads: Sequence[str], *, writes: bool) -> None:
        """Raises unless a stored program can be a step of the open transaction."""
        assert self.staged is not None
        if writes and self._may_look and self.trace is None:
            raise _errors.misuse(
                f"{program!r} writes, so it cannot be called while differentiating", "IN_GRADIENT"
            )
        self._refuse_if_called_for(reads)
        if stale := sorted(self.staged.keys() & reads):
            raise _errors.misuse(
                f"{program!r} reads {stale[0]!r}, and would not see what has been written to it "
                "in the same commit; call it before the write, or pass the value as an argument",
                "IN_TRANSACTION",
            )

    def refuse_unless_idle(self, action: str) -> None:
        """Raises inside a transaction, a trace or a gradient."""
        if self.staged is not None:
            raise _errors.misuse(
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
                self.staged, self._required, self._may_look = None, {}, False
        if outermost and (staged or required):
            self._commit(_Commit(staged or {}, required))

    @contextlib.contextmanager
    def _aside(self, value: Value) -> Iterator[Value]:
        """Gives a copy of the value that can be computed while all else stays deferred."""
        value = self.current(value)
        stand_in = Value(value.dtype, value.shape, Step(_wire.IDENTITY, (value,)))
        stand_in.provisional, stand_in.data = value.provisional, value.data
        saved = self.staged, self.trace, self._pending, self._weight
        self.staged, self.trace, self._pending, self._may_look = None, None, [], False
        try:
            yield stand_in
        finally:
            self.staged, self.trace, self._pending, self._weight = saved
            self._may_look = True

    def _refuse_if_called_for(self, names: Sequence[str | None]) -> None:
        for _, written in self.writing_calls:
            for name in written.intersection(names):
                raise _errors.misuse(
                    f"an earlier call writes {name!r}, and the steps of the same commit cannot "
                    "see that; read it before the call, or have the program return it",
                    "IN_TRANSACTION",
                )

    def _refuse_in_transaction(self) -> None:
        if self.staged is not None:
            raise _errors.misuse(
                "a transaction runs when its block ends, so no value can be had inside it; "
                "choose between values with td.where, or read them before or after",
                "IN_TRANSACTION",
            )

    def _commit(self, commit: _Commit) -> None:
        # A dropped array that shares a written tensor's buffer would force a copy of it.
        self.connection.send_releases(at_least=INLINE_BYTES)
        self._settle_stalled()
        self._run(commit=commit)

    def _settle_stalled(self) -> None:
        """Computes the stalled arrays one by one, since a write would change their inputs."""
        for value in _unsettled(self._stalled):
            try:
                self._send([value], [value], (), None)
            except Error as error:
                if isinstance(error, ConnectionError):
                    raise
                if value.step is not None and value.step.error is None:
                    value.step.fail(_errors.blame(error, value.step.op.name, value.step.origin))
        self._stalled.clear()

    def _run(
        self,
        needed: Sequence[Value] = (),
        fetch: Sequence[Value] = (),
        commit: _Commit | None = None,
    ) -> service_pb2.ExecuteResponse:
        """Sends one program with the pending work; or, if that is too much, without it."""
        wanted = [value for value in needed if value.name is None]
        held = _unsettled(self._pending)
        try:
            reply = self._send(needed, [*wanted, *held], fetch, commit)
        except BaseException as failure:
            self._stalled = [ref for ref in self._stalled + self._pending if _unsettled([ref])]
            self._pending, self._weight = [], 0
            bystanders = set(held).difference(needed)
            if not (isinstance(failure, ResourceError) and bystanders and (needed or commit)):
                raise
            if commit is not None and commit.calls:
                raise  # Their results are among the bystanders, and cannot be had apart.
        else:
            self._pending, self._weight = [], 0
            return reply
        if commit is not None:
            self._settle_stalled()
        return self._send(needed, wanted, fetch, commit)

    def _send(
        self,
        needed: Sequence[Value],
        keep: Sequence[Value],
        fetch: Sequence[Value],
        commit: _Commit | None,
    ) -> service_pb2.ExecuteResponse:
        """Runs a program. A step that fails takes down only the values that depend on it."""
        writes, required, calls = commit or ({}, {}, ())
        essential = [*needed, *fetch, *filter(None, writes.values())]
        options: dict[str, Any] = {}
        if writes or required or calls:
            options["request_id"] = new_request_id()
        if required:
            options["preconditions"] = [
                {"name": name, "version": version} for name, version in required.items()
            ]
        while True:
            program = self.program([*essential, *keep], calls)
            program.require(essential)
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
                    raise _errors.blame(error, "read") from None
                # These depend on the moment, so the step may well succeed later.
                if error.code in (Code.RESOURCE_EXHAUSTED, Code.CANCELLED, Code.UNAVAILABLE):
                    raise _errors.blame(error, step.op.name, step.origin) from None
                step.fail(_errors.blame(error, step.op.name, step.origin))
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


def _unsettled(holders: Iterable[weakref.ref[Holder]]) -> list[Value]:
    """Returns the values, not yet on the server, of the holders that are still alive."""
    return [
        holder._value
        for ref in holders
        if (holder := ref()) is not None and holder._value.name is None
    ]
