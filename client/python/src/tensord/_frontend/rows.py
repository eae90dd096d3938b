"""What a table's reads give."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np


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
        keys: list[Any] = np.asarray(self._keys)[~np.asarray(self.found)].tolist()
        return keys
