"""Tables: stored tensors whose rows are found by key."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from tensord._base.dtypes import DtypeLike, as_dtype
from tensord._base.errors import Error, InvalidTypeError, InvalidValueError, NotFoundError
from tensord._frontend import table_inputs, table_steps
from tensord._frontend.array import Array, Operand, from_data
from tensord._frontend.rows import Found, Rows
from tensord._lazy import tables
from tensord._lazy.descriptions import Declaration
from tensord._lazy.schemas import KEY, Schema, table_op
from tensord._lazy.symbols import frozen
from tensord._rpc import wire

Keys: TypeAlias = "Operand | Iterable[str] | Iterable[int]"
Columns: TypeAlias = str | Iterable[str] | None
Parameters: TypeAlias = Mapping[str, Any] | None

_PAGE = 1000


class Table:
    """The table of a name, from `Session.table`. Until its first upsert it has no rows.

    `table[column]` is the stored tensor "NAME/COLUMN". Assigning to it adds or replaces a column,
    in the order of `table["key"]`, and `del` drops one. `len(table)` counts the rows,
    `key in table` looks for one, and iterating gives the keys in ascending order.

    Keys are str or integers, and one key counts as a list of one. `where` is a filter over the
    columns, such as "price < most", and `parameters` has the values of its other names.

    In a transaction or a traced function, the methods are steps of that commit or program. They see
    the writes before them, and give tensord arrays in the place of numbers and NumPy arrays.
    """

    __module__ = "tensord"

    def __init__(self, session: Any, name: str) -> None:
        """Tables come from `Session.table`, not from this constructor."""
        self._session = session
        self._name = name

    @property
    def name(self) -> str:
        """The table's name."""
        return self._name

    @property
    def columns(self) -> list[str]:
        """The names of the columns other than "key", in alphabetical order."""
        return sorted(self._schema().columns.keys() - {KEY})

    def upsert(self, keys: Any = None, columns: Any = None, /, **more: Operand) -> Any:
        """Writes a row for each key, and returns how many are new. Of a repeated key the last wins.

        The first upsert creates the table, with the dtypes and shapes of its values. Later ones can
        leave columns out if no key is new, and raise for a value that its column would change by
        more than a float's rounding.

        Args:
            keys: The keys; or, alone, a mapping or a DataFrame that has them as "key".
            columns: A mapping or a DataFrame of columns.
            **more: Further columns. Each has a row for each key, or one number or str for all.
        """
        if keys is None and "keys" in more:
            keys = more.pop("keys")
        if columns is None and table_inputs.is_mapping(more.get("columns")):
            columns = more.pop("columns")
        if keys is None or (columns is None and table_inputs.is_mapping(keys)):
            given = table_inputs.columns(columns if keys is None else keys, more)
            if KEY not in given:
                raise InvalidTypeError(f"upsert: no keys are given, and no column is {KEY!r}")
            keys = given.pop(KEY)
            if isinstance(more.get(KEY), str) and keys in given:
                raise InvalidTypeError(
                    f"upsert: to take the keys from a column, write upsert(frame[{keys!r}],"
                    f" frame.drop(columns={keys!r}))"
                )
        else:
            given = table_inputs.columns(columns, more)
        with self._session._locked():
            inputs = table_inputs.rows(keys, given, self._schema)
            return 0 if inputs is None else self._write("upsert", inputs, columns=list(given))

    def delete(
        self, keys: Keys | None = None, *, where: str | None = None, parameters: Parameters = None
    ) -> Any:
        """Removes the rows that have these keys, or those that pass a filter, and counts them."""
        fields, inputs = _filter(where, parameters)
        if (keys is None) == (not where):
            raise InvalidTypeError("delete: give either keys or where=")
        if keys is not None:
            inputs.insert(0, table_inputs.keys(keys))
        return self._write("delete_rows", inputs, **fields)

    def get(self, keys: Keys, columns: Columns = None) -> Found:
        """Returns the rows that have these keys, with some columns or by default all."""
        wanted = table_inputs.keys(keys)
        # `missing` needs them as they are now.
        wanted = (
            from_data(self._session, wanted) if isinstance(wanted, list | tuple) else wanted.copy()
        )
        results = self._read("get_rows", [wanted], columns)
        found = results.pop("found")
        return Found(self._by_column(results), wanted, found)

    def count(self, where: str | None = None, parameters: Parameters = None) -> Any:
        """Returns the number of rows that pass a filter, or of all."""
        fields, inputs = _filter(where, parameters)
        count = self._read("count_rows", inputs, (), **fields)["count"]
        return count if isinstance(count, Array) else int(count)

    def scan(
        self,
        after: str | int | Array | None = None,
        limit: int = _PAGE,
        *,
        where: str | None = None,
        parameters: Parameters = None,
        columns: Columns = None,
    ) -> Rows:
        """Returns the first rows in ascending order of their keys, or the first after a key."""
        fields, inputs = _filter(where, parameters)
        if after is not None:
            inputs.insert(0, table_inputs.operand(after))
        results = self._read("scan_rows", inputs, columns, limit=wire.integer(limit), **fields)
        return Rows(self._by_column(results))

    def pages(
        self,
        size: int = _PAGE,
        *,
        where: str | None = None,
        parameters: Parameters = None,
        columns: Columns = None,
    ) -> Iterator[Rows]:
        """Yields all rows, as `scan` gives them. One that stays in the table comes exactly once."""
        if wire.index(size) < 1:
            raise InvalidValueError(f"pages: a page has at least one row, not {size}")
        columns = None if columns is None else table_inputs.column_names(columns)
        parameters, after = table_inputs.parameters(parameters), None
        while True:
            with self._at_once("page through a table"):
                page = self.scan(after, size, where=where, parameters=parameters, columns=columns)
            if count := len(page[KEY]):
                after = page[KEY][-1]
                yield page
            if count < size:
                return

    def search(
        self,
        column: str,
        query: Operand,
        k: int = 10,
        *,
        metric: str = "dot",
        where: str | None = None,
        parameters: Parameters = None,
        columns: Columns = (),
    ) -> Rows:
        """Returns the k rows whose vectors best match a query, best first; fewer if fewer pass.

        Args:
            column: The column of vectors.
            query: A vector; or a matrix of them, which gives each result a first axis.
            k: The most rows for each query.
            metric: "dot" or "cosine", for which the largest score is best, or "l2", the Euclidean
                distance.
            where: Only rows that pass this filter are searched.
            parameters: The values of its other names.
            columns: What to return besides "key" and "score"; None for all. A column that is itself
                called "score" comes as "NAME/score".
        """
        fields, inputs = _filter(where, parameters)
        results = self._read(
            "search",
            [table_inputs.operand(query), *inputs],
            columns,
            column=table_inputs.column_name(column),
            k=wire.integer(k),
            metric=wire.choice("metric", metric, "dot", "cosine", "l2"),
            **fields,
        )
        hits = Rows({KEY: None, "score": results.pop("score")})
        for name, array in self._by_column(results):
            hits[self._stored(name) if name == "score" else name] = array
        return hits

    def add_column(self, column: str, default: Operand, dtype: DtypeLike | None = None) -> None:
        """Adds a column in which every row is `default`: a number, a str or an array.

        Later upserts of new keys must give it, as they must every column.
        """
        scheduler, stored = self._session._scheduler, self._stored(column)
        with self._session._locked():
            if scheduler.trace is not None:
                raise frozen(f"cannot rely on there being no {stored!r}")
            if column in self._schema().columns:
                raise InvalidValueError(
                    f"add_column: the table {self._name!r} already has a column {column!r}",
                    "DUPLICATE_NAME",
                )
            if dtype is None:
                row = table_inputs.values(default, column)
            else:
                row = from_data(self._session, default, as_dtype(dtype))
            # Another client may be adding it too, and must not lose what it has put there.
            with scheduler.transaction({} if stored in scheduler.presence() else {stored: 0}):
                self._write("set_column", [row], column=column, fill=True)

    def drop(self) -> None:
        """Removes the table with all its columns, if it exists."""
        scheduler = self._session._scheduler
        with (
            self._session._locked(),
            scheduler.replacing(map(self._stored, self._schema().columns)),
        ):
            self._write("drop_table", [])

    def __getitem__(self, column: str) -> Array:
        try:
            array: Array = self._session[self._stored(column)]
        except NotFoundError as error:
            if error.reason != "TENSOR_NOT_FOUND":
                raise
            raise self._schema().lacks(column) from None
        return array

    def __setitem__(self, column: str, values: Operand) -> None:
        scheduler, stored = self._session._scheduler, self._stored(column)
        with self._session._locked():
            # `table["x"] += 1` ends by assigning the column's own array to it.
            if isinstance(values, Array) and values._is(scheduler.shared(stored)):
                return
            if hasattr(values, "iloc"):
                raise InvalidTypeError(
                    "a column is assigned by position, which would ignore pandas' index; write it"
                    f" by key with upsert(keys, {{{column!r}: values}}), or pass values.to_numpy()"
                )
            with scheduler.replacing([stored]):
                self._write("set_column", [table_inputs.values(values, column)], column=column)

    def __delitem__(self, column: str) -> None:
        with self._session._locked(), self._session._scheduler.replacing([self._stored(column)]):
            self._write("drop_column", [], column=column)

    def __len__(self) -> int:
        with self._at_once("take len() of a table"):
            return int(self.count())

    def __contains__(self, key: object) -> bool:
        if isinstance(key, Array) and not key.ndim:
            key = key.item()
        if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
            return False
        with self._at_once("look for a key with `in`"):
            try:
                return bool(self.get(key, ()).found[0])
            except (InvalidTypeError, OverflowError, UnicodeError):  # No key here is of its kind.
                return False

    def __iter__(self) -> Iterator[Any]:
        return (key for page in self.pages(columns=()) for key in page[KEY].tolist())

    def __repr__(self) -> str:
        try:
            _, columns, rows = self._schema()
        except Error as error:
            return f"<tensord table {self._name!r}: {error}>"
        if not columns:
            return f"<tensord table {self._name!r}, which does not exist yet>"
        listed = ", ".join(
            str(Declaration(name, *columns[name]))
            for name in [KEY, *sorted(columns.keys() - {KEY})]
        )
        size = "" if rows < 0 else f" of {rows:,} row{'s' * (rows != 1)}"
        return f"<tensord table {self._name!r}{size}: {listed}>"

    def _stored(self, column: str) -> str:
        """Returns the name of a column's tensor."""
        if "/" in table_inputs.column_name(column):
            raise InvalidValueError(f"a column's name may not have a '/': {column!r}")
        return f"{self._name}/{column}"

    def _schema(self) -> Schema:
        with self._session._locked():
            return tables.schema(self._session._scheduler, self._name)

    @contextlib.contextmanager
    def _at_once(self, action: str) -> Iterator[None]:
        with self._session._locked():
            self._session._scheduler.refuse_unless_idle(action)
            yield

    def _write(self, function: str, inputs: list[Any], **fields: Any) -> Any:
        with self._session._locked():
            return table_steps.write(
                self._session, table_op(function, self._name, **fields), inputs
            )

    def _read(
        self, function: str, inputs: list[Any], columns: Columns, **fields: Any
    ) -> dict[str, Any]:
        names = None if columns is None else table_inputs.column_names(columns)
        with self._session._locked():
            return table_steps.read(self._session, function, self._name, inputs, names, **fields)

    def _by_column(self, results: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [(name.removeprefix(f"{self._name}/"), array) for name, array in results.items()]


def _filter(where: str | None, parameters: Parameters) -> tuple[dict[str, Any], list[Any]]:
    """Returns a step's fields for a filter, and its last inputs."""
    given = table_inputs.parameters(parameters)
    text = "" if where is None else wire.text("a filter", where)
    return {"where": text, "parameters": list(given)}, list(given.values())
