"""Tells whether two runs of a traced function have recorded the same computation."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Mapping

from tensord._base import host
from tensord._lazy.graph import Input, Step, Value, ancestry


def digest(array: host.Host) -> bytes:
    """Returns a hash of an array's type and elements."""
    found = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    for chunk in host.chunks(array):
        found.update(chunk)
    return found.digest()


class Fingerprints:
    """Gives one number to all steps that apply the same op to the same inputs."""

    def __init__(self, last: Iterable[Step | None], uploads: Mapping[Value, bytes]) -> None:
        """Numbers these steps and all that they need. `uploads` has the digests of constants."""
        self._constants = dict(uploads)
        self._numbers: dict[Step, int] = {}
        known: dict[Hashable, int] = {}
        for step in ancestry(last):
            op = step.op.encoded
            for parameter in step.op.late:
                op = op.replace(parameter.name.encode(), b"")
            inputs = [*step.inputs, *(parameter.source for parameter in step.op.late)]
            is_parameter = step.label.isidentifier()
            key = op, step.label if is_parameter else tuple(map(self.of, inputs))
            self._numbers[step] = known.setdefault(key, len(known))

    def of(self, source: Input | Step | None) -> Hashable:
        """Returns what is equal for things that are computed alike."""
        if isinstance(source, Step):
            return self._numbers[source]
        if not isinstance(source, Value):
            return source
        if source.step is not None:
            return self._numbers[source.step], source.output
        if source not in self._constants and source.data is not None:
            self._constants[source] = digest(source.data)
        return self._constants.get(source, source.name)
