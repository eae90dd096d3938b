"""Values, the deferred steps that make them, and the program that a set of values needs.

References run only from results to inputs, so Python's reference counts do the bookkeeping: a step
that nothing needs disappears, and a "$" name is released when its last user is gone.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias

from tensord._base import errors, host
from tensord._base.dtypes import FROM_WIRE, KIND, Dtype, as_dtype
from tensord._base.errors import Code, ConflictError, Error, SessionError
from tensord._lazy.faults import Policy
from tensord._rpc import wire
from tensord._rpc.connection import Connection
from tensord.v1 import service_pb2, tensor_pb2

Shape: TypeAlias = tuple[int, ...]
Type: TypeAlias = tuple[Dtype, Shape]
# A step's input: a value, or an encoded weak number.
Input: TypeAlias = "Value | bytes"
# New values by name; None deletes.
Writes: TypeAlias = Mapping[str, "Value | None"]

UNKNOWN = -1  # An extent that depends on data.
TEMPORARY_PREFIX = "$py."

_serial = itertools.count()
_ERROR, _ORDER, _STEP = map(operator.attrgetter, ("error", "order", "step"))


class Temporary:
    """A "$" name, which is released when this object dies."""

    __slots__ = ("_released", "epoch", "name", "size")

    def __init__(self, connection: Connection) -> None:
        self._released = connection.released
        self.epoch = connection.epoch
        self.name = f"{TEMPORARY_PREFIX}{next(_serial)}"
        self.size = 0

    def __del__(self) -> None:
        self._released.append((self.name, self.size))


class Step:
    """An op that has been checked but not run.

    Attributes:
        origin: The user's file and line, for errors that only running finds.
        label: The local name of its only result, if that matters.
        is_bound: It writes through a program or to a table, or it awaits a commit. So it may run
            only as an effect of the request or the definition that it is for.
        error: Why it cannot run, once that is known.
        thread: The thread that recorded it.
        policy: What to do about its faults, if it is an op that is known for them.
    """

    __slots__ = (
        "error",
        "inputs",
        "is_bound",
        "label",
        "op",
        "order",
        "origin",
        "output_count",
        "policy",
        "thread",
    )

    def __init__(
        self,
        op: wire.Op,
        inputs: Sequence[Input],
        output_count: int = 1,
        origin: str = "",
        label: str = "",
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.output_count = output_count
        self.origin = origin
        self.label = label
        self.is_bound = False
        self.order = next(_serial)
        self.error: Error | None = None
        self.thread = threading.get_ident()
        self.policy: Policy | None = None

    def fail(self, error: Error) -> None:
        """Gives the step up, and lets go of its inputs."""
        self.error = error
        self.inputs = ()


class Recipe:
    """How the results of one step were computed, while they are pinned.

    Attributes:
        versions: Those of the shared names that it read, other than through pinned values.
        groups: For each name that it read, the recipes that did. They live as long as one does.
        is_cut: It cannot be computed again: `step` only lists the shared values that it came from.
    """

    __slots__ = ("__weakref__", "_results", "groups", "is_cut", "step", "versions")

    def __init__(self, step: Step, results: Sequence[Value], versions: Mapping[str, int]) -> None:
        self.step = step
        self.versions = versions
        self.is_cut = False
        self.groups: list[weakref.WeakSet[Recipe]] = []
        self._results = [weakref.ref(value) for value in results]
        for value in results:
            value.recipe = self

    def results(self) -> list[Value]:
        """Returns those that are still alive."""
        return [value for ref in self._results if (value := ref()) is not None]

    def fix(self) -> None:
        """Leaves the results as they are for good."""
        for value in self.results():
            value.recipe = None


class Value:
    """A tensor that is stored (`name`), to be computed (`step`) or to be sent (`data`).

    Attributes:
        output: Which result of `step` it is.
        data: Its elements, if this process has them. They are never changed.
        temporary: The owner of `name`, unless the name is shared.
        provisional: Another client may have changed the tensors that its type came from.
        recipe: What `step` was, while the value is pinned.
        retyped: For a shared value, the `moment` at which it was last found with another dtype or
            rank. None until it has a type.
    """

    __slots__ = (
        "__weakref__",
        "data",
        "dtype",
        "name",
        "output",
        "provisional",
        "recipe",
        "retyped",
        "shape",
        "step",
        "temporary",
    )

    def __init__(
        self,
        dtype: Dtype,
        shape: Shape,
        step: Step | None = None,
        output: int = 0,
        provisional: bool = False,
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.step = step
        self.output = output
        self.provisional = provisional
        self.data: host.Host | None = None
        self.name: str | None = None
        self.temporary: Temporary | None = None
        self.recipe: Recipe | None = None
        self.retyped: int | None = None

    @property
    def size(self) -> float:
        """Its size in bytes; infinite if an extent depends on data.

        The text of strings counts only if this process has it.
        """
        if self.data is not None:
            return host.size_of(self.data)
        return math.inf if UNKNOWN in self.shape else math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_shared(self) -> bool:
        """Whether it stands for whatever a name in the session holds."""
        return self.name is not None and self.temporary is None

    @property
    def is_constant(self) -> bool:
        """Whether its elements are decided already."""
        return self.step is None and not self.is_shared

    def is_stored(self, epoch: int) -> bool:
        """Returns whether a handle of this epoch finds it under `name`."""
        return self.name is not None and (self.temporary is None or self.temporary.epoch == epoch)

    def take_type(self, source: tensor_pb2.TensorInfo | tensor_pb2.Tensor) -> None:
        """Adopts the dtype and shape in a reply."""
        dtype, shape = FROM_WIRE[source.dtype], tuple(source.shape[:])  # The slice is faster.
        if self.retyped is None:
            self.retyped = 0
        elif dtype is not self.dtype or len(shape) != len(self.shape):
            self.retyped = moment()
        self.dtype, self.shape = dtype, shape

    def bring(self, array: host.Host) -> None:
        """Notes that the value has been computed, and is kept in this process alone."""
        self.dtype, self.shape, self.data = as_dtype(array.dtype), array.shape, array
        self.step, self.provisional = None, False

    def settle(self, temporary: Temporary, info: tensor_pb2.TensorInfo) -> None:
        """Notes that the server now holds the value."""
        self.take_type(info)
        self.temporary = temporary
        self.name = temporary.name
        self.step = None
        self.provisional = False
        temporary.size = int(self.size)


class Holder(Protocol):
    """What the user's arrays refer to. A value is worth computing while its holder lives."""

    value: Value


def moment() -> int:
    """Returns a number between the `order` of all earlier steps and that of all later ones."""
    return next(_serial)


def identity(value: Value, op: wire.Op = wire.IDENTITY) -> Value:
    """Returns a new value with the same elements, which later writes to a name do not change."""
    return Value(value.dtype, value.shape, Step(op, (value,)), provisional=value.provisional)


def late(owner: object, value: Value, example: int) -> wire.Late:
    """Returns a parameter of an op that takes its number from an integer of rank 0."""
    name = f"#{moment():010x}"  # Of one length, so that equal ops differ in nothing else.
    named = Value(value.dtype, (), Step(wire.IDENTITY, (value,), label=name))
    return wire.Late(owner, name, named, example)


def lost_array() -> Error:
    """Returns the error for a value that went with a handle."""
    return SessionError(
        "this array was lost when its session had to be reopened; only tensors that are stored "
        "under a name outlast a handle",
        "HANDLE_EXPIRED",
        Code.FAILED_PRECONDITION,
    )


def results_lost(reply: service_pb2.ExecuteResponse) -> Error:
    """Returns the error for a request that has committed, and whose first reply was not kept."""
    return SessionError(
        f"the call did commit, at version {reply.version}, but its reply was lost with the "
        "connection, and the server had no room to keep the results",
        "RESULTS_LOST",
        Code.DATA_LOSS,
        {"version": str(reply.version)},
    )


def varies_with(value: Value, variables: Iterable[Value]) -> bool:
    """Returns whether a gradient of the value could reach one of the variables."""
    goals, seen = set(variables), set()
    stack: list[Input] = [value]
    while stack:
        source = stack.pop()
        if not isinstance(source, Value) or KIND[source.dtype] not in "fc":
            continue
        if source in goals:
            return True
        step = source.step
        if step is not None and step.op is not wire.STOP_GRADIENT and step not in seen:
            seen.add(step)
            stack.extend(step.inputs)
    return False


@functools.lru_cache(maxsize=4096)
def _local(key: int | str) -> tuple[str, bytes, bytes]:
    """Returns a local's name, and the parts of a step that have it as an input and an output."""
    name = key if isinstance(key, str) else f"%{key}"  # No parameter can be named so.
    return name, wire.local_input(name), wire.output(name)


class Program:
    """The steps that some values need, in the order in which they were recorded.

    Attributes:
        epoch: That of the "$" names in it.
        literals: The values whose elements travel with it.
        steps: Those that were recorded, without the ones that `request` adds.
    """

    def __init__(
        self,
        roots: Sequence[Value],
        epoch: int,
        effects: Sequence[Step] = (),
        parameters: Iterable[Step] = (),
    ) -> None:
        """`effects` are there even if nothing needs them. `parameters` are taken as given."""
        self.epoch = epoch
        self.literals: list[Value] = []
        self._effects = effects
        self._steps: list[Step] = []
        self._request = service_pb2.ExecuteRequest()
        self._message = self._request.program
        self._new_step = self._message.steps.add
        self._locals: dict[Step | Value, int] = {}
        self._local_count = 0
        for step in ancestry([*map(_STEP, roots), *effects], parameters):
            self._add(step)
        self.steps = self._steps.copy()
        for value in roots:
            if value.step is None and value.data is not None and not value.is_stored(epoch):
                self._literal(value)

    def recorded_step(self, index: int) -> Step | None:
        """Returns the step at an index, unless it is one that `request` added."""
        return self.steps[index] if 0 <= index < len(self.steps) else None

    def stored_inputs(self) -> list[Value]:
        """Returns the values that the steps read by name."""
        inputs = dict.fromkeys(source for step in self._steps for source in step.inputs)
        return [x for x in inputs if isinstance(x, Value) and x.is_stored(self.epoch)]

    def fail_outdated(self) -> bool:
        """Fails the steps that took a name for another dtype or rank; returns whether any did."""
        outdated = [
            (step, source)
            for step in self.steps
            for source in step.inputs
            if isinstance(source, Value) and source.is_shared and step.op is not wire.SNAPSHOT
            if step.order < (source.retyped or 0)
        ]
        for step, source in outdated:
            message = (
                f"another writer has made {source.name!r} {source.dtype} of rank "
                f"{len(source.shape)}, and this array was composed for its former type; compute it "
                "again"
            )
            step.fail(ConflictError(message, "TYPE_CHANGED", Code.ABORTED))
        return bool(outdated)

    def error(self, value: Value) -> Error | None:
        """Returns the reason why the value cannot be had, if there is one."""
        if value.step is not None:
            return value.step.error
        if value.data is None and not value.is_stored(self.epoch):
            return lost_array()
        return None

    def require(self, values: Iterable[Value]) -> None:
        """Raises unless these values can be had, and all of the effects can take place."""
        for error in [*map(self.error, values), *map(_ERROR, self._effects)]:
            if error is not None:
                raise errors.reworded(error, str(error))

    def request(self, fetch: Iterable[Value], writes: Writes) -> service_pb2.ExecuteRequest:
        """Completes the program, to fetch and store these roots. It can be called once."""
        for value in fetch:
            self._message.fetch.append(self._local_of(value))
        for name, written in writes.items():
            if written is None:
                self._message.delete.append(name)
            else:
                self._message.store.add(name=name, local=self._local_of(written))
        return self._request

    def inputs(self) -> dict[str, host.Host]:
        """Returns the elements of the literals by their local names, which `request` leaves out."""
        return {_local(self._locals[x])[0]: x.data for x in self.literals if x.data is not None}

    def _local_of(self, value: Value) -> str:
        """Returns the local name of one of the roots."""
        if value.step is not None:
            return _local(value.step.label or self._locals[value.step] + value.output)[0]
        if not value.is_stored(self.epoch):
            return _local(self._literal(value))[0]
        read = Step(wire.IDENTITY, (value,))
        self._add(read)
        return _local(self._locals[read])[0]

    def _literal(self, value: Value) -> int:
        if value not in self._locals:
            self._locals[value] = self._local_count
            self.literals.append(value)
            self._local_count += 1
        return self._locals[value]

    def _add(self, step: Step) -> None:
        if step.is_bound and step.error is None and step not in self._effects:
            step.fail(_uncommitted_call())
        for parameter in step.op.late:
            if (error := self.error(parameter.source)) is not None:
                step.fail(error)
        if step.error is not None:
            return
        parts = [step.op.encoded]
        for source in step.inputs:
            if isinstance(source, bytes):
                parts.append(source)
            elif (error := self.error(source)) is not None:
                step.fail(error)
                return
            elif (maker := source.step) is not None:
                parts.append(_local(maker.label or self._locals[maker] + source.output)[1])
            elif source.name is not None and source.is_stored(self.epoch):
                parts.append(wire.stored_input(source.name))
            else:
                parts.append(_local(self._literal(source))[1])
        first = self._locals[step] = self._local_count
        self._local_count += step.output_count
        for number in range(first, self._local_count):
            parts.append(_local(step.label or number)[2])
        self._new_step().MergeFromString(b"".join(parts))
        self._steps.append(step)


def _uncommitted_call() -> Error:
    """Returns the error for the result of a call that cannot be made on its own."""
    return errors.misuse(
        "this array comes from a table's step or a call that writes, or that depends on what a "
        "transaction has yet to commit, so it exists only once that has committed",
        "IN_TRANSACTION",
    )


def ancestry(
    last: Iterable[Step | None],
    given: Iterable[Step] = (),
    maker: Callable[[Value], Step | None] = _STEP,
) -> list[Step]:
    """Returns these steps and all that they need but the given ones, in the order of recording."""
    found, seen = [], set(given)
    waiting = list(last)
    for step in waiting:  # The list grows meanwhile.
        if step is not None and step not in seen:
            seen.add(step)
            found.append(step)
            for source in step.inputs:
                if isinstance(source, Value):
                    waiting.append(maker(source))
            for parameter in step.op.late:
                waiting.append(maker(parameter.source))
    found.sort(key=_ORDER)
    return found
