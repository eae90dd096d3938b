"""What a caller knows of a stored program."""

from __future__ import annotations

import dataclasses

from tensord._base.dtypes import FROM_WIRE, Dtype
from tensord.v1 import program_pb2, service_pb2


@dataclasses.dataclass(frozen=True)
class Declaration:
    """A parameter or a result of a stored program.

    Attributes:
        name: What a call passes it by, or finds it under.
        dtype: Its dtype; None allows any.
        shape: Its extents; None allows any rank. An extent is a number, a name that stands for one
            number throughout a call, or None for any.
    """

    name: str
    dtype: Dtype | None
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        kind = "" if self.dtype is None else str(self.dtype)
        if self.shape:
            kind += f"[{', '.join('?' if n is None else str(n) for n in self.shape)}]"
        return f"{self.name}: {kind}" if kind else self.name


@dataclasses.dataclass(frozen=True)
class ProgramInfo:
    """A stored program. As a string it is its signature.

    Attributes:
        name: What clients call it by.
        description: What it does, as its definition says.
        parameters: A `Declaration` for each, in order.
        results: A `Declaration` for each, in order.
        version: The number of the commit that defined it; 0 inside that transaction.
        step_count: The number of its own steps.
        constant_bytes: The size of the tensors that are saved with it.
        reads: The stored tensors that a call reads, also through other programs. For text,
            this and the three below are empty until its transaction has committed.
        stores: The tensors that a call stores.
        deletes: The tensors that a call deletes.
        calls: The other programs that it runs.
    """

    name: str
    description: str
    parameters: tuple[Declaration, ...]
    results: tuple[Declaration, ...]
    version: int
    step_count: int
    constant_bytes: int
    reads: tuple[str, ...]
    stores: tuple[str, ...]
    deletes: tuple[str, ...]
    calls: tuple[str, ...]

    def __str__(self) -> str:
        parameters, results = (", ".join(map(str, x)) for x in (self.parameters, self.results))
        return f"{self.name}({parameters}) -> ({results})"


def info_of(described: service_pb2.GetProgramInfoResponse) -> ProgramInfo:
    """Returns the description that a message holds."""
    program = described.program
    return ProgramInfo(
        name=program.name,
        description=program.description,
        parameters=tuple(map(_declaration, program.parameters)),
        results=tuple(map(_declaration, program.results)),
        version=program.version,
        step_count=program.step_count,
        constant_bytes=program.constant_bytes,
        reads=tuple(described.reads),
        stores=tuple(described.stores),
        deletes=tuple(described.deletes),
        calls=tuple(described.calls),
    )


def _declaration(message: program_pb2.Declaration) -> Declaration:
    extents = tuple(
        getattr(extent, kind) if (kind := extent.WhichOneof("kind")) else None
        for extent in message.shape.values
    )
    shape = extents if message.HasField("shape") else None
    return Declaration(message.name, FROM_WIRE.get(message.dtype), shape)
