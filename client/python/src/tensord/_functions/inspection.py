"""What the namespace can do."""

from __future__ import annotations

from tensord._base import dtypes
from tensord._base.dtypes import Dtype
from tensord._frontend import default
from tensord._frontend.session import Session
from tensord._functions.data_types import isdtype
from tensord._rpc.wire import MAX_RANK


class Info:
    """The standard's inspection functions. Every session has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Returns which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Session:
        """Returns the session that new arrays go to."""
        return default.session()

    def default_dtypes(self, *, device: Session | None = None) -> dict[str, Dtype]:
        """Returns the dtypes that are used where none is given."""
        return {
            "real floating": dtypes.float64,
            "complex floating": dtypes.complex128,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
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
            for dtype in dtypes.TO_WIRE
            if dtype not in (dtypes.float16, dtypes.bfloat16)
            and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """Returns the standard's inspection functions."""
    return Info()
