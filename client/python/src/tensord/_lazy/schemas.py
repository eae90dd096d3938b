"""What columns tables have: on the server, and as the steps of an open transaction leave them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensord._base.dtypes import FROM_WIRE, int64, string
from tensord._base.errors import Code, ColumnNotFoundError, Error, TableNotFoundError
from tensord._lazy.graph import UNKNOWN, Step, Type, Value
from tensord._rpc import wire
from tensord._rpc.connection import Connection

KEY = "key"


def table_op(function: str, table: str, **fields: Any) -> wire.Op:
    """Returns the op that applies one of the functions of `Table`, such as "upsert"."""
    fields.update(function=f"FUNCTION_{function.upper()}", name=table)
    return wire.Op(function, table=fields)


def split(name: str) -> tuple[str, str]:
    """Returns the table and the column that a tensor of this name would be."""
    table, _, column = name.rpartition("/")
    return table, column


def written_by(step: Step) -> dict[str, Value]:
    """Returns the inputs that a step puts into each column."""
    fields = step.op.fields["table"]
    columns = {"upsert": [KEY, *fields.get("columns", ())], "set_column": [fields.get("column")]}
    pairs = zip(columns.get(step.op.name, ()), step.inputs, strict=False)
    return {column: value for column, value in pairs if isinstance(value, Value)}


class Schema(NamedTuple):
    """A table's columns.

    Attributes:
        columns: The dtype of each, "key" included, and the shape of one row. A table that does not
            exist has none.
        rows: How many there are, or UNKNOWN.
    """

    table: str
    columns: Mapping[str, Type]
    rows: int

    @classmethod
    def stored(cls, connection: Connection, table: str) -> Schema:
        """Asks the server."""
        found = {
            split(info.name)[1]: info
            for info in connection.tensors(f"{table}/")
            if split(info.name)[0] == table
        }
        if KEY not in found or not found[KEY].table_key:
            return cls(table, {}, 0)
        columns = {k: (FROM_WIRE[info.dtype], tuple(info.shape[1:])) for k, info in found.items()}
        return cls(table, columns, found[KEY].shape[0])

    def type_of(self, column: str) -> Type:
        """Returns what `columns` has, or raises."""
        if column not in self.columns:
            raise self.lacks(column)
        return self.columns[column]

    def lacks(self, column: str) -> Error:
        """Returns the error for a column that is not there."""
        if not self.columns:
            message = f"no table is named {self.table!r}; its first upsert creates one"
            return TableNotFoundError(message, "TABLE_NOT_FOUND", Code.NOT_FOUND)
        message = f"the table {self.table!r} has no column {column!r}; it has {list(self.columns)}"
        return ColumnNotFoundError(message, "COLUMN_NOT_FOUND", Code.NOT_FOUND)

    def after(self, step: Step) -> Schema:
        """Returns the schema that a step which writes leaves. It raises for a missing column."""
        function, fields = step.op.name, step.op.fields["table"]
        skipped = 0 if fields.get("fill") else 1
        given = {k: (v.dtype, v.shape[skipped:]) for k, v in written_by(step).items()}
        if function == "drop_table":
            return Schema(self.table, {}, 0)
        if function == "drop_column":
            self.type_of(fields["column"])
            kept = {k: kind for k, kind in self.columns.items() if k != fields["column"]}
            return self._replace(columns=kept)
        if function == "set_column":
            self.type_of(KEY)
            return self._replace(columns={**self.columns, **given})
        if function == "upsert" and not self.columns:
            given[KEY] = (string if given[KEY][0] is string else int64), ()
            return Schema(self.table, given, UNKNOWN)
        for column in given:
            self.type_of(column)
        keeps_rows = function == "upsert" and len(given) < len(self.columns)
        return self if keeps_rows else self._replace(rows=UNKNOWN)
