"""What reading and writing mean at the moment: at once, in a transaction, a trace or a gradient.

Every method needs the lock.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tensord._base import errors, host
from tensord._base.dtypes import FROM_WIRE, string
from tensord._base.errors import Code, NotFoundError, ResourceError
from tensord._lazy.descriptions import ProgramInfo
from tensord._lazy.fingerprints import digest
from tensord._lazy.graph import Holder, Step, Type, Value, Writes, identity, moment, varies_with
from tensord._lazy.references import References
from tensord._lazy.sender import INLINE_BYTES, Sender, is_inline
from tensord._lazy.staged_tables import StagedTables, direct_write
from tensord._lazy.staging import Commit, Draft, Recording
from tensord._lazy.symbols import Trace, depends_on_call, frozen
from tensord._rpc import wire
from tensord._rpc.connection import Connection


class Scheduler(Sender):
    """One session's pending work and uncommitted writes.

    A function that is being traced or differentiated runs as a transaction does.

    Attributes:
        drafts: The programs that the open transaction defines, or with None deletes.
        called: The programs that it has called.
        effects: Its steps that must be sent even if nothing needs their results.
        tables: The tables that it has steps on.
        trace: That of the function that is being traced.
        variables: The arguments by which running functions are being differentiated.
        references: The holders that stand for names.
    """

    def __init__(self, connection: Connection, *, has_other_writers: bool) -> None:
        super().__init__(connection, has_other_writers=has_other_writers)
        self.drafts: dict[str, Draft | None] = {}
        self.called: list[ProgramInfo] = []
        self.effects: list[Step] = []
        self.tables = StagedTables()
        self.trace: Trace | None = None
        self.variables: list[Value] = []
        self.references = References()
        self._recording: Recording | None = None
        self._required: dict[str, int] = {}
        self._may_look = False  # Writes are staged only for a gradient or a trace.
        self._undo: list[Callable[[], None]] = []

    @property
    def is_in_bare_gradient(self) -> bool:
        """Whether writes are staged only because a function is being differentiated."""
        return self._may_look and self.trace is None

    def current(self, value: Value) -> Value:
        """Returns what reading the value gives, which differs if a transaction wrote its name."""
        if self.staged is None:
            return value
        recording = self._recording
        if not value.is_shared:
            is_captured = value.step is not None and self.predates_trace(value.step.order)
            return self.captured(value, lambda: value) if is_captured else value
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
        if name in self.tables.written:
            return self.tables.read(value, self.bind_read)
        if recording is not None and name in recording.surrounding:
            if name not in recording.awaited:
                recording.awaited[name] = identity(_undeleted(name, recording.surrounding))
            return recording.awaited[name]
        if recording is not None and value not in recording.trace.seen:
            try:
                self.refresh(value)
            except NotFoundError:
                recording.missing = name
                raise
            recording.trace.seen.add(value)
        return value

    def look_up(self, name: str) -> Value:
        """Returns what reading a name gives, with its type up to date. Raises if there is none."""
        shared = self.shared(name)
        value = self.current(shared)
        if value is shared and self.trace is None:
            self.refresh(shared)
        return value

    def guard_presence(self, name: str) -> bool:
        """Returns whether a traced function finds a name, and has a call fail if it would not."""
        assert self.staged is not None
        if name in self.staged:
            return self.staged[name] is not None
        try:
            self.effects.append(Step(wire.IDENTITY, (self.look_up(name),)))
        except NotFoundError:
            raise frozen(f"cannot rely on there being no {name!r}") from None
        return True

    def predates_trace(self, order: int) -> bool:
        """Returns whether a function is being traced, and had not begun at that moment."""
        return self._recording is not None and order < self._recording.start

    def captured(self, key: object, deferred: Callable[[], Value]) -> Value:
        """Returns as a constant what was deferred before a trace, and leaves that as it was."""
        assert self._recording is not None
        captured = self._recording.captured
        if key not in captured:
            with self._aside(deferred()) as stand_in:
                self._run([stand_in], observed=[stand_in])
            captured[key] = stand_in
        return captured[key]

    def uncommitted(self) -> dict[str, Value | None]:
        """Returns the writes that the running code sees and the server does not."""
        return {**(self._recording.surrounding if self._recording else {}), **(self.staged or {})}

    def presence(self) -> dict[str, bool]:
        """Returns, for each name that has uncommitted writes, whether it holds a tensor."""
        found = {name: value is not None for name, value in self.uncommitted().items()}
        return {**found, **self.tables.presence()}

    def is_stored_outside(self, name: str) -> bool:
        """Returns whether the transaction around the function being traced stores a name."""
        return self._recording is not None and self._recording.surrounding.get(name) is not None

    def refresh(self, value: Value) -> None:
        """Makes the value's type exact, as far as an open transaction allows."""
        if value.name is None:
            if self.staged is None or self._may_look:
                self._compute([value], observed=())
        elif value.is_shared:
            value.take_type(self.connection.tensor_info(value.name))

    def evaluate(self, values: Sequence[Value]) -> None:
        """Computes and fixes these values, and computes all else that is pending and held."""
        self._compute(values, observed=values)
        self.faults.report()

    def fix(self, value: Value) -> None:
        """Makes sure that no other client's write, from now on, changes a value that is held."""
        if value.provisional and self.staged is None:
            self.evaluate([value])
        else:
            self.pins.fix([value])

    def fetch(self, value: Value, also: Sequence[Value] = (), *, keep: bool = True) -> host.Host:
        """Returns the value's elements, which may be read-only, and caches those of `also`.

        Without `keep`, the value is not needed again and need not stay on the server.
        """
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
        array = self._elements(value, also, keep) if value.data is None else value.data
        self.faults.report()
        return array

    def example(self, value: Value) -> host.Host:
        """Returns the elements that a value has now, while all work stays deferred."""
        with self._aside(self.current(value)) as stand_in:
            return self.fetch(stand_in, keep=False)

    def write(self, name: str, value: Value) -> None:
        """Changes the tensor under a name: at once, or when the open transaction ends."""
        self._write(name, value)
        self._report_unless_staged()

    def assign(self, name: str, value: Value | None) -> None:
        """Stores another tensor under a name, or deletes it. This thread's arrays keep the old."""
        with self._undone_on_failure():
            self._detach(name)
            self._write(name, value)
        self._report_unless_staged()

    @contextlib.contextmanager
    def replacing(self, names: Iterable[str]) -> Iterator[None]:
        """Surrounds a step that does to these names what `assign` does."""
        with self._undone_on_failure():
            for name in names:
                self._detach(name)
            yield
        self._report_unless_staged()

    def change_table(self, step: Step) -> None:
        """Makes a step that writes to one of `tables` part of the open transaction."""
        self.tables.note(step)
        step.is_bound = True
        self.effects.append(step)

    def bind_read(self, step: Step) -> None:
        """Keeps a step that reads a table from running anywhere but in its place in the commit.

        In a traced function it may also run on its own, to give an example.
        """
        if self.trace is None:
            step.is_bound = True
            self.effects.append(step)

    def upload(self, name: str, array: host.Host) -> None:
        """Assigns an array to a name."""
        if self.staged is not None or is_inline(array):
            self.assign(name, self.constant(array))
            return
        with self._undone_on_failure():
            self._detach(name)
            self.flush()
            self.pins.fix_readers([name])
            self._note_types([self._with_room(self.connection.upload, name, array)])
        self.faults.report()

    def overwrite(self, target: Value, value: Value) -> None:
        """Stores a value of the same type under the target's "$" name, outside a transaction."""
        assert target.name is not None
        assert target.temporary is not None
        try:
            with self.pins.overwriting(target):
                self.commit(Commit({target.name: value}))
        finally:
            target.data = None  # Even an interrupted write may have been made.
        target.temporary.epoch = self.connection.epoch
        self.faults.report()

    def on_rollback(self, undo: Callable[[], None]) -> None:
        """Has `undo` called if the staged writes are dropped."""
        if self.staged is not None:
            self._undo.append(undo)

    @contextlib.contextmanager
    def transaction(self, required: Mapping[str, int]) -> Iterator[None]:
        """Stages writes, and commits them as one unless it is inside another transaction."""
        if required and self.trace is not None:
            raise errors.misuse(
                "a program cannot require versions; call it in a transaction that does", "IN_TRACE"
            )
        if self.staged is None:
            self.pin()  # The block may take long, and what came before it is no part of it.
        with self._undone_on_failure():
            outer = self.staged, self._required, self.drafts, self.called, self.effects
            tables, keeps_staged = self.tables, False
            try:
                self.staged, self.drafts = dict(self.staged or {}), dict(self.drafts)
                self._required = {**self._required, **required}
                self.called, self.effects = [*self.called], [*self.effects]
                self.tables = tables.copy()
                yield
                commit = Commit(
                    self.staged, self._required, self.effects, self.drafts, self.tables.written
                )
                keeps_staged = outer[0] is not None
            finally:
                # Python raises for Ctrl-C only at calls and loops, so there are none here.
                if not keeps_staged:
                    self.staged, self._required, self.drafts, self.called, self.effects = outer
                    self.tables = tables
            if not keeps_staged:
                self.commit(commit)
        self._report_unless_staged()

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Recording]:
        """Keeps every step deferred and stages writes, for a definition to take."""
        self.refuse_in_function("define a program")
        if self.staged is None:
            self.flush()  # What the function captures is saved as it is now.
        recording = Recording(
            Trace(self),
            self.staged is not None,
            self.staged or {},
            self.tables,
            moment(),
            not self.effects,
        )
        outer, pending = (self.staged, self.called, self.effects, self._undo), self._pending
        self.staged, self.called, self.effects, self._undo, self._pending = {}, [], [], [], []
        self.trace, self._recording, self._may_look = recording.trace, recording, True
        self.tables = recording.tables.copy()
        try:
            yield recording
        finally:
            recording.trace.active = False
            self._roll_back(0)
            self.staged, self.called, self.effects, self._undo = outer
            self.tables = recording.tables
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

    @contextlib.contextmanager
    def tracing_again(self) -> Iterator[None]:
        """Lets the function that has been traced start afresh, and keeps nothing of that run."""
        assert self._recording is not None
        guards = self._recording.trace.guards
        first, guard_count = (self.staged, self.called, self.effects, self.tables), len(guards)
        self._roll_back(0)
        self.staged, self.called, self.effects, self._recording.is_repeat = {}, [], [], True
        self.tables = self._recording.tables.copy()
        try:
            yield
        finally:
            self.staged, self.called, self.effects, self.tables = first
            del guards[guard_count:]

    def made_in_trace(self, holder: Holder) -> bool:
        """Returns whether the function that is being traced has made an array."""
        return any(ref() is holder for ref in reversed(self._pending))

    def admit_call(self, program: ProgramInfo) -> None:
        """Raises unless a stored program can be a step of the open transaction."""
        assert self.staged is not None
        if (program.stores or program.deletes) and self.is_in_bare_gradient:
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
        with self._undone_on_failure() if outermost else contextlib.nullcontext():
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
                self.commit(Commit(staged or {}, required))

    def _compute(self, values: Sequence[Value], observed: Sequence[Value]) -> None:
        if not self._may_look:
            self._refuse_in_transaction()
            self._run(values, observed=observed)
            return
        for value in values:
            with self._aside(self.current(value)) as stand_in:
                self._run([stand_in])
            value.dtype, value.shape = stand_in.dtype, stand_in.shape

    def _elements(self, value: Value, also: Sequence[Value], keep: bool) -> host.Host:
        if value.size > INLINE_BYTES:
            self._run([value], observed=[value])
        if value.size <= INLINE_BYTES:
            may_be_larger = value.provisional or value.dtype is string
            try:
                return self._fetch(value, also, keep=keep)
            except ResourceError:
                if not may_be_larger:
                    raise
                self._run([value], observed=[value])
        assert value.name is not None
        try:
            return self.connection.download(value.name)
        except NotFoundError:
            self._run([value])  # This explains a "$" name that went with its handle.
            raise

    def _uploaded(self, value: Value, array: host.Host) -> Value:
        recording = self._recording
        if recording is None:
            return super()._uploaded(value, array)
        key = digest(array)
        for earlier, found in recording.uploads.items() if recording.is_repeat else ():
            if found == key:
                return earlier
        recording.uploads[super()._uploaded(value, array)] = key
        return value

    def _write(self, name: str, value: Value | None) -> None:
        if self.staged is None:
            self.commit(Commit({name: value}))
            return
        if self.tables.covers(name):
            self.change_table(direct_write(name, value))
            return
        if any(name in program.reads for program in self.called):
            # The server dates a write by a step, and must see that it came after those calls.
            if value is None:
                self.effects.append(Step(wire.IDENTITY, (self.shared(name),)))
            elif value.step is None:
                value = identity(value)
        self.staged[name] = value

    def _detach(self, name: str) -> None:
        """Has this thread's arrays of a name keep the tensor that it holds now."""
        shared = self.shared(name)
        for holder in self.references.to(shared):
            self._undo.append(functools.partial(setattr, holder, "value", shared))
            holder.value = identity(self.current(shared), wire.SNAPSHOT)
            self.hold(holder)

    @contextlib.contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """Surrounds writes. If they fail, or are dropped later, arrays follow their names again."""
        count = len(self._undo)
        try:
            yield
        except BaseException:
            self._roll_back(count)
            raise
        if self.staged is None:
            del self._undo[count:]

    def _roll_back(self, count: int) -> None:
        while len(self._undo) > count:
            self._undo.pop()()

    def _report_unless_staged(self) -> None:
        if self.staged is None:
            self.faults.report()

    @contextlib.contextmanager
    def _aside(self, value: Value) -> Iterator[Value]:
        """Gives a copy of the value that can be computed while all else stays deferred."""
        stand_in = identity(value)
        stand_in.data = value.data
        saved = self.staged, self.trace, self._pending, self._weight, self._alarm.due
        assumes_types = self.assumes_types
        self.staged, self.trace, self._pending, self._may_look = None, None, [], False
        try:
            yield stand_in
        finally:
            self.staged, self.trace, self._pending, self._weight, self._alarm.due = saved
            self._may_look, self.assumes_types = True, assumes_types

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


def _undeleted(name: str, writes: Writes) -> Value:
    if (value := writes[name]) is None:
        raise NotFoundError(
            f"this transaction deleted {name!r}", "TENSOR_NOT_FOUND", Code.NOT_FOUND
        )
    return value
