"""What the namespace can do, and what shape an array has."""

from __future__ import annotations

import math
from typing import cast

from tensord._base import dtypes
from tensord._base.dtypes import Dtype
from tensord._frontend import default
from tensord._frontend.array import Operand
from tensord._frontend.session import Session
from tensord._functions.creation import asarray
from tensord._functions.data_types import isdtype
from tensord._functions.operands import axis_of
from tensord._rpc.wire import MAX_RANK, Ints, ints


class Info:
    """The standard's inspection functions. Every session has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Returns which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Session:
        """Returns the session that new arrays go to."""
        return cast(Session, default.place()[0])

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
        """Returns the standard's dtypes of a kind, by name; so not float16, bfloat16 or string."""
        return {
            dtype.name: dtype
            for dtype in dtypes.OF_NUMBERS
            if dtype not in (dtypes.float16, dtypes.bfloat16)
            and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """Returns the standard's inspection functions."""
    return Info()


def ndim(x: Operand, /) -> int:
    """Returns the number of axes."""
    return asarray(x).ndim


def shape(x: Operand, /) -> tuple[int, ...]:
    """Returns the extent of each axis."""
    return asarray(x).shape


def size(x: Operand, /, axis: Ints | None = None) -> int:
    """Returns the number of elements, or the product of some extents."""
    extents = shape(x)
    axes = range(len(extents)) if axis is None else ints(axis)
    return math.prod(extents[axis_of("size", a, len(extents))] for a in axes)
