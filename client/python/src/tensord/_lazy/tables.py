"""Records steps on tables. The caller holds the scheduler's lock."""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base import errors
from tensord._base.callers import origin
from tensord._base.dtypes import int64
from tensord._lazy import steps
from tensord._lazy.graph import Step, Type, Value
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.schemas import KEY, Schema, split, written_by
from tensord._lazy.staged_tables import direct_write
from tensord._lazy.staging import Commit
from tensord._rpc import wire

_COUNTING = ("upsert", "delete_rows")


def schema(scheduler: Scheduler, table: str) -> Schema:
    """Returns a table's columns as the running code sees them."""
    if (found := scheduler.tables.schemas.get(table)) is not None:
        return found
    found = Schema.stored(scheduler.connection, table)
    columns = dict(found.columns)
    for name, value in scheduler.uncommitted().items():
        if KEY in columns and split(name)[0] == table:
            columns.pop(column := split(name)[1], None)
            if value is not None:
                columns[column] = value.dtype, value.shape[1:]
    return found._replace(columns=columns)


def read(
    scheduler: Scheduler, op: wire.Op, sources: Sequence[steps.Source], types: Sequence[Type]
) -> list[Value]:
    """Records a step that only reads, in a transaction or a traced function."""
    _enter(scheduler, op)
    step = Step(op, steps.encode(sources), len(types), origin())
    scheduler.bind_read(step)
    return [
        Value(dtype, shape, step, i, provisional=True) for i, (dtype, shape) in enumerate(types)
    ]


def write(scheduler: Scheduler, op: wire.Op, sources: Sequence[steps.Source]) -> list[Value]:
    """Changes a table: at once, or when the open transaction ends. Returns the step's results."""
    if scheduler.staged is not None:
        _enter(scheduler, op)
    step = Step(op, steps.encode(sources), int(op.name in _COUNTING), origin())
    results = [Value(int64, (), step)] * step.output_count
    if scheduler.staged is not None:
        scheduler.change_table(step)
        return results
    step.is_bound, table = True, op.fields["table"]["name"]
    columns: dict[str, Value | None] = dict.fromkeys(
        name for name in scheduler.pins.names() if split(name)[0] == table
    )
    columns.update((f"{table}/{column}", value) for column, value in written_by(step).items())
    scheduler.commit(Commit({}, effects=[step], columns=columns), results)
    scheduler.faults.report()
    return results


def _enter(scheduler: Scheduler, op: wire.Op) -> None:
    """Makes the op's table one of those that the transaction has steps on."""
    assert scheduler.staged is not None
    if scheduler.is_in_bare_gradient:
        raise errors.misuse(
            f"{op.name}: a table's methods cannot be used while differentiating; use its columns",
            "IN_GRADIENT",
        )
    table = op.fields["table"]["name"]
    if table in scheduler.tables.schemas:
        return
    direct = {name: value for name, value in scheduler.staged.items() if split(name)[0] == table}
    earlier = [direct_write(name, value) for name, value in direct.items()]
    found = Schema.stored(scheduler.connection, table) if direct else schema(scheduler, table)
    for step in earlier:
        found.after(step)  # If one is refused, all stay as they are.
    scheduler.tables.schemas[table] = found
    for name, step in zip(direct, earlier, strict=True):
        scheduler.change_table(step)
        del scheduler.staged[name]
