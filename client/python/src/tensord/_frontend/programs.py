"""What a session's stored programs are, as a mapping of their descriptions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tensord._base.errors import Code, NotFoundError
from tensord._lazy.descriptions import ProgramInfo, info_of
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.staging import Draft
from tensord._rpc import wire
from tensord._rpc.connection import Connection
from tensord.v1 import service_pb2


class Programs(Mapping[str, ProgramInfo]):
    """The stored programs of a session, by name. `del` removes one.

    Inside a transaction, they are what its commit will leave.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._connection = scheduler.connection

    def __getitem__(self, name: str) -> ProgramInfo:
        drafts = self._drafts()
        if checked_name(name) not in drafts:
            return _describe(self._connection, name)
        if (draft := drafts[name]) is None:
            message = f"this transaction deleted the program {name!r}"
            raise NotFoundError(message, "PROGRAM_NOT_FOUND", Code.NOT_FOUND)
        return draft.info

    def __delitem__(self, name: str) -> None:
        scheduler = self._scheduler
        self._connection.check_open()
        with scheduler.lock:
            scheduler.refuse_in_function("delete a program")
            if scheduler.staged is None:
                scheduler.flush()
                request = service_pb2.ExecuteRequest(delete_programs=[checked_name(name)])
                self._connection.change_programs(request)
            elif self._is_committed(self[name].name):
                scheduler.drafts[name] = None
            else:
                scheduler.drafts.pop(name, None)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        drafts = self._drafts()
        return drafts[name] is not None if name in drafts else self._is_committed(name)

    def __iter__(self) -> Iterator[str]:
        drafts, names = self._drafts(), self._connection.program_names()
        if not drafts:
            return names
        return (name for name in sorted({*names, *drafts}) if drafts.get(name, True) is not None)

    def __len__(self) -> int:
        if self._drafts():
            return sum(1 for _ in self)
        return self._connection.session_info().program_count

    def __repr__(self) -> str:
        return f"<tensord programs {list(self)}>"

    def _drafts(self) -> dict[str, Draft | None]:
        with self._scheduler.lock:
            return dict(self._scheduler.drafts)

    def _is_committed(self, name: str) -> bool:
        return next(self._connection.program_names(name), None) == name


def checked_name(name: object) -> str:
    """Returns an argument that must be a program's name."""
    return wire.text("a program's name", name)


def _describe(connection: Connection, name: str) -> ProgramInfo:
    return info_of(connection.unary("GetProgramInfo", service_pb2.GetProgramInfoRequest(name=name)))
