"""The tables that an open transaction or a traced function has steps on.

The server applies a request's steps on a table in their order, and later steps read the columns as
those leave them. So a change is a step that must be sent, and not a new value for each column as
other staged writes are. Such a request cannot also store a column, so a direct write to one becomes
a step too.
"""

from __future__ import annotations

from collections.abc import Callable

from tensord._base.errors import BreaksTableError, Code
from tensord._lazy.graph import Step, Value
from tensord._lazy.schemas import Schema, split, table_op, written_by
from tensord._rpc import wire


class StagedTables:
    """Their schemas, and what has been put into them.

    Attributes:
        schemas: By table, as the steps so far leave it.
        written: By the name of each column that a step has changed, the first input that went into
            it, if any did.
    """

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = {}
        self.written: dict[str, Value | None] = {}
        self._reads: dict[str, Value] = {}

    def copy(self) -> StagedTables:
        """Returns the state for an inner block, which may be dropped."""
        inner = StagedTables()
        inner.schemas, inner.written = dict(self.schemas), dict(self.written)
        return inner

    def covers(self, name: str) -> bool:
        """Returns whether a tensor of this name is, or would be, a column of one of them."""
        return bool(self.schemas) and split(name)[0] in self.schemas

    def presence(self) -> dict[str, bool]:
        """Returns, for each column that has been changed, whether it is still there."""
        return {
            name: column in self.schemas[table].columns
            for name in self.written
            for table, column in [split(name)]
        }

    def note(self, step: Step) -> None:
        """Takes note of a step that writes. It raises, and notes nothing, for a missing column."""
        table = step.op.fields["table"]["name"]
        before = self.schemas[table]
        after = self.schemas[table] = before.after(step)
        given = written_by(step)
        for column in {*before.columns, *after.columns}:
            if self.written.get(name := f"{table}/{column}") is None:
                self.written[name] = given.get(column)
        self._reads.clear()

    def read(self, shared: Value, bind: Callable[[Step], None]) -> Value:
        """Returns what a name in `written` holds at this point. A new step goes to `bind`."""
        assert shared.name is not None
        if shared.name in self._reads:
            return self._reads[shared.name]
        table, column = split(shared.name)
        schema = self.schemas[table]
        dtype, row = schema.type_of(column)
        bind(step := Step(wire.IDENTITY, (shared,)))
        value = self._reads[shared.name] = Value(
            dtype, (schema.rows, *row), step, 0, shared.provisional
        )
        return value


def direct_write(name: str, value: Value | None) -> Step:
    """Returns the step that stores a value under a column's name, or with None deletes that."""
    table, column = split(name)
    if value is None:
        return Step(table_op("drop_column", table, column=column), (), 0)
    if not value.shape:  # The step would give it to every row.
        raise BreaksTableError(
            f"the column {name!r} needs a row for each key, not an array of rank 0",
            "BREAKS_TABLE",
            Code.FAILED_PRECONDITION,
        )
    return Step(table_op("set_column", table, column=column), (value,), 0)
