"""Whether a write to one array can show in another."""

from __future__ import annotations

from tensord._base.dtypes import int64
from tensord._frontend.array import Array
from tensord._functions.creation import fill
from tensord._functions.sets import isin


def may_share_memory(a: object, b: object, /) -> bool:
    """Returns whether both are views of one array, and the ranges that they span overlap."""
    if not (isinstance(a, Array) and isinstance(b, Array) and _have_one_base(a, b)):
        return False
    first, second = _positions(a), _positions(b)
    return bool((first.min() <= second.max()) & (second.min() <= first.max()))


def shares_memory(a: object, b: object, /) -> bool:
    """Returns whether some element is in both. A NumPy array has none of the server's."""
    if not (isinstance(a, Array) and isinstance(b, Array) and _have_one_base(a, b)):
        return False
    return bool(isin(_positions(a), _positions(b)).any())


def _have_one_base(a: Array, b: Array) -> bool:
    """Returns whether both show something, and of the same array or the same stored name."""
    first, second = a._base.value, b._base.value
    is_same = a._base is b._base or (
        first.is_shared
        and second.is_shared
        and first.name == second.name
        and a._session._shares_names_with(b._session)
    )
    return is_same and a.size > 0 and b.size > 0


def _positions(x: Array) -> Array:
    """Returns where each element lies in x's base. A complex number takes two positions."""
    whole = Array(x._session, x._base)
    part = None if x._view is None else x._view.part
    view = None if x._view is None else x._view._replace(part=None)
    shown = Array(x._session, fill(whole.shape, "iota", dtype=int64, device=x.device)._base, view)
    if whole.dtype.kind != "c":
        return shown
    return 2 * shown[..., None] + {None: [0, 1], "real": [0], "imag": [1]}[part]
