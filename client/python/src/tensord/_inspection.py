"""What the namespace can do."""

from __future__ import annotations

from tensord import _default, _dtypes
from tensord._data_types import isdtype
from tensord._dtypes import Dtype
from tensord._session import Session
from tensord._wire import MAX_RANK


class Info:
    """The standard's inspection functions. Every session has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Returns which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Session:
        """Returns the session that new arrays go to."""
        return _default.session()

    def default_dtypes(self, *, device: Session | None = None) -> dict[str, Dtype]:
        """Returns the dtypes that are used where none is given."""
        return {
            "real floating": _dtypes.float64,
            "complex floating": _dtypes.complex128,
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def devices(self) -> tuple[Session, ...]:
        """Returns the default session. `connect` makes others."""
        return (self.default_device(),)

    def dtypes(
        self, *, device: Session | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, Dtype]:
        """Returns the standard's dtypes of a kind, by name; so neither float16 nor bfloat16."""
        return {
            dtype.name: dtype
            for dtype in _dtypes.TO_WIRE
            if dtype not in (_dtypes.float16, _dtypes.bfloat16)
            and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """Returns the standard's inspection functions."""
    return Info()
