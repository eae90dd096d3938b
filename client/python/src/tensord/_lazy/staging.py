"""What a transaction or a traced function gathers before anything is sent."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tensord._lazy.descriptions import ProgramInfo
from tensord._lazy.graph import Step, Type, Value, Writes
from tensord._lazy.staged_tables import StagedTables
from tensord._lazy.symbols import Trace
from tensord.v1 import program_pb2, service_pb2


class Draft(NamedTuple):
    """A program that a transaction has defined.

    Attributes:
        constants: The "$" tensors that it names, which the commit will save with it.
        examples: The types of the arguments that it was traced with. Text has none.
        results: The types of its results for those, if they are known.
    """

    definition: program_pb2.Definition
    info: ProgramInfo
    constants: Sequence[Value]
    examples: Sequence[Type]
    results: Sequence[Type | None]


class Commit(NamedTuple):
    """What takes effect together.

    Attributes:
        columns: The columns that `effects` may change, each with an input that goes into it.
    """

    writes: Writes
    required: Mapping[str, int] = {}
    effects: Sequence[Step] = ()
    programs: Mapping[str, Draft | None] = {}
    columns: Mapping[str, Value | None] = {}

    @property
    def changes(self) -> Writes:
        """The names that change, and what goes into them."""
        return {**self.writes, **self.columns} if self.columns else self.writes

    def add_to(self, request: service_pb2.ExecuteRequest) -> None:
        """Sets the fields of a request beside its program."""
        for name, version in self.required.items():
            request.preconditions.add(name=name, version=version)
        for name, draft in self.programs.items():
            if draft is None:
                request.delete_programs.append(name)
            else:
                request.define.add(name=name, definition=draft.definition)


@dataclasses.dataclass
class Recording:
    """What a definition is made of, besides its results.

    Attributes:
        surrounding: The writes of the transaction that the program is defined in.
        tables: The tables that it has steps on.
        start: The order of the function's first step.
        awaited: For each name in `surrounding` that the function reads, a copy of what it will be.
        captured: What the values that were still deferred at the start came to, and the views.
        uploads: The arrays that the function has uploaded, with their digests.
        is_repeat: The function is being run for the second time.
        missing: A name that the function has looked for in vain.
        can_try: Whether the server can run the function's steps before the commit.
    """

    trace: Trace
    in_transaction: bool
    surrounding: Writes
    tables: StagedTables
    start: int
    can_try: bool
    parameters: list[Step] = dataclasses.field(default_factory=list)
    awaited: dict[str, Value] = dataclasses.field(default_factory=dict)
    captured: dict[object, Value] = dataclasses.field(default_factory=dict)
    uploads: dict[Value, bytes] = dataclasses.field(default_factory=dict)
    is_repeat: bool = False
    missing: str | None = None

    @contextlib.contextmanager
    def by_name(self) -> Iterator[None]:
        """Has the awaited values stand for their names, as they must in the definition."""
        steps = [value.step for value in self.awaited.values()]
        try:
            for name, value in self.awaited.items():
                value.step, value.name = None, name
            yield
        finally:
            for value, step in zip(self.awaited.values(), steps, strict=True):
                value.step, value.name = step, None
