"""What a table's reads give."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Rows(dict[str, Any]):
    """Some rows of a table, as a dict from "key" and each column's name to an array.

    Those are NumPy arrays, which came with the reply. In a transaction or a traced function they
    are tensord arrays, which are computed at the commit or the call.
    """

    __module__ = "tensord"


class Found(Rows):
    """The `Rows` that `Table.get` has found, in the order of the keys that it was given.

    Attributes:
        found: For each of those keys, whether the table has it.
    """

    __module__ = "tensord"

    def __init__(self, columns: Iterable[tuple[str, Any]], keys: Any, found: Any) -> None:
        super().__init__(columns)
        self.found = found
        self._keys = keys

    @property
    def missing(self) -> list[Any]:
        """The keys that the table does not have."""
        pairs = zip(self._keys.tolist(), self.found.tolist(), strict=True)
        return [key for key, is_found in pairs if not is_found]
