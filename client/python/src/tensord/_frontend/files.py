"""Moves many tensors between a file and a session, with a megabyte or so in memory at a time.

Both ways they pass through "$" names, so that all come from one snapshot or appear in one commit.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import pathlib
import secrets
import stat
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from tensord._base import errors
from tensord._base.dtypes import bfloat16, float32
from tensord._base.errors import BreaksTableError, Code, InvalidValueError, NotFoundError
from tensord._frontend import npz, safetensors
from tensord._frontend.archive import Entry, Export, invalid
from tensord._lazy import steps, tables
from tensord._lazy.graph import Value, lost_array
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.schemas import KEY, split, table_op
from tensord._rpc import wire
from tensord._rpc.settings import Path

_WRITERS = {".safetensors": safetensors.write, ".npz": npz.write}
_REVERSE_AXES = wire.Op("import_file", permute={})
_ROW_MAJOR = wire.Op("import_file", copy={})


def import_file(scheduler: Scheduler, path: Path, prefix: str) -> list[str]:
    """Stores every tensor of a file, and returns their names."""
    try:
        with open(path, "rb") as file:
            entries = _entries(file, prefix)
            values = {prefix + entry.name: _upload(scheduler, entry) for entry in entries}
    except InvalidValueError as error:
        raise errors.reworded(error, f"{os.fspath(path)}: {error}") from None
    keys = [split(prefix + entry.name) for entry in entries if entry.is_table_key]
    saved: dict[str, dict[str, Value]] = {t: {} for t, column in keys if t and column == KEY}
    with scheduler.lock, scheduler.transaction({}):
        for name, value in values.items():
            table, column = split(name)
            if table in saved:
                saved[table][column] = value
            else:
                scheduler.assign(name, value)
        for table, columns in saved.items():
            _replace_table(scheduler, table, columns)
    return list(values)


def _replace_table(scheduler: Scheduler, table: str, columns: dict[str, Value]) -> None:
    present = tables.schema(scheduler, table).columns
    if lost := sorted(present.keys() - columns.keys()):
        raise BreaksTableError(
            f"the table {table!r} has the column {lost[0]!r}, which the file lacks; drop "
            "the column or the table first",
            "BREAKS_TABLE",
            Code.FAILED_PRECONDITION,
        )
    keys = columns.pop(KEY)
    with scheduler.replacing(f"{table}/{column}" for column in present):
        tables.write(scheduler, table_op("drop_table", table), ())
        upsert = table_op("upsert", table, columns=list(columns))
        tables.write(scheduler, upsert, [keys, *columns.values()])


def _entries(file: BinaryIO, prefix: str) -> list[Entry]:
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        raise invalid("it is not a regular file, so its size cannot be checked")
    start = file.read(64)
    file.seek(0)
    if start.startswith(b"\x93NUMPY"):
        raise invalid("a .npy file holds one array; store it with s[name] = np.load(path)")
    if start.startswith(b"version https://git-lfs"):
        raise invalid("this is a Git LFS pointer; fetch the file with `git lfs pull`")
    read = npz.read if npz.recognises(start) else safetensors.read
    entries = read(file, status.st_size)
    for name, count in collections.Counter(prefix + entry.name for entry in entries).items():
        if count > 1:
            raise invalid(f"it has two tensors named {name!r}")
        if name[:1] in ("", "$") or name != name.encode(errors="replace").decode():
            raise invalid(f"{name!r} cannot be a tensor's name")
    return entries


def _upload(scheduler: Scheduler, entry: Entry) -> Value:
    value = Value(entry.dtype, entry.shape[::-1] if entry.transposed else entry.shape)
    scheduler.deposit(
        value,
        lambda name: scheduler.connection.upload_from(name, value.dtype, value.shape, entry.read),
    )
    for op in (_REVERSE_AXES, _ROW_MAJOR) if entry.transposed else ():
        value = steps.record_typed(op, (value,), entry.dtype, entry.shape)
    return value


def export_file(
    scheduler: Scheduler, path: Path, names: Iterable[str] | None, prefix: str
) -> list[str]:
    """Writes these tensors, or all that have the prefix, and returns their names in the file."""
    suffix = pathlib.Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InvalidValueError(
            f"export_file: {os.fspath(path)} should end in .safetensors or .npz"
        )
    connection = scheduler.connection
    is_key = {info.name.removeprefix(prefix): info.table_key for info in connection.tensors(prefix)}
    if names is None:
        names = list(is_key)
        if not names:
            raise NotFoundError(
                f"export_file: no tensor's name begins with {prefix!r}"
                if prefix
                else "export_file: the session has no tensors",
                "TENSOR_NOT_FOUND",
                Code.NOT_FOUND,
            )
    with scheduler.lock:
        scheduler.refuse_unless_idle("export a file")
        snapshot = {name: steps.copy(scheduler.shared(prefix + name)) for name in names}
        scheduler.evaluate(list(snapshot.values()))
        if suffix == ".npz":  # NumPy has no bfloat16, and float32 holds each one exactly.
            snapshot = {
                name: steps.cast(value, float32) if value.dtype is bfloat16 else value
                for name, value in snapshot.items()
            }
            scheduler.evaluate(list(snapshot.values()))
    tensors = [
        Export(
            name,
            v.dtype,
            v.shape,
            functools.partial(connection.download_to, v.name or ""),
            is_key.get(name, False),
        )
        for name, v in snapshot.items()
    ]
    try:
        with _replacing(path) as file:
            _WRITERS[suffix](file, tensors)
    except NotFoundError:
        raise lost_array() from None
    return list(snapshot)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path` once the block has ended well."""
    target = pathlib.Path(os.path.realpath(path))
    draft = target.with_name(f".tensord-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)
