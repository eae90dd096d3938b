"""A view: the ops that lead from a base to some of its elements.

The server has only values. So reading a view applies its ops to what the base is then, and writing
it is one `write` step on the base that goes through the same ops, at the cost of what it changes.
The caller holds the scheduler's lock.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensord._base.host import Host
from tensord._lazy import steps, subscripts
from tensord._lazy.graph import UNKNOWN, Shape, Value
from tensord._lazy.inference import FUNCTIONS
from tensord._lazy.scheduler import Scheduler
from tensord._lazy.subscripts import EVERYTHING, Key
from tensord._rpc import wire

# From this many links on, two become one where they can, so that `x = x[1:]` can go on for ever.
_LONG_CHAIN = 8
_SELF_INVERSE: tuple[object, ...] = ({"permute": {}}, {"matrix_transpose": {}})


class Anchor:
    """A link that keeps views to the rows that a stored tensor had before an append.

    Attributes:
        rows: What selects those; None until the append.
    """

    def __init__(self) -> None:
        self.rows: Key | None = None


Link: TypeAlias = Key | wire.Op | Anchor


class View(NamedTuple):
    """The way from a base to a view.

    Attributes:
        links: The ops that select and arrange elements, in order.
        part: "real" or "imag", if the view is of that part of complex elements.
        order: The `moment` at which it was taken.
    """

    links: tuple[Link, ...] = ()
    part: str | None = None
    is_read_only: bool = False
    order: int = 0

    def read(self, scheduler: Scheduler, base: Value) -> Value:
        """Returns the view's elements."""
        value = _follow(scheduler, base, self.links)
        if self.part is None:
            return value
        return steps.elementwise(scheduler, FUNCTIONS[self.part], [value])

    def write(
        self,
        scheduler: Scheduler,
        base: Value,
        key: Key,
        values: steps.Source,
        *,
        check: bool,
    ) -> Value:
        """Returns the base with a selection of the view replaced."""
        links = _taken(self.links) if self.links else []
        if key is EVERYTHING and links and isinstance(links[-1], Key):
            key, links = links[-1], links[:-1]  # The plain form is cheaper to make and to check.
        shown = _follow(scheduler, base, links) if links else base
        if self.part is not None:
            former = subscripts.read(scheduler, shown, key)
            values = _with_part(scheduler, former, self.part, values)
        through = [_op(link).fields for link in links]
        return subscripts.write(scheduler, base, shown.shape, key, values, through, check=check)

    def has_late_links(self) -> bool:
        """Returns whether only the server knows if the view is in range."""
        return bool(self.links) and any(link.late for link in _taken(self.links))

    def is_like(self, other: View) -> bool:
        """Returns whether both surely show the same elements of one base."""
        mine, theirs = _taken(self.links), _taken(other.links)
        return (len(mine), self.part) == (len(theirs), other.part) and all(
            a is b or (isinstance(a, Key) and isinstance(b, Key) and a.is_like(b))
            for a, b in zip(mine, theirs, strict=True)
        )

    def layout(self, base: Shape) -> Host | None:
        """Returns a NumPy array with the view's strides, and no memory behind it.

        It is None if NumPy would have to copy. A base counts as row-major.
        """
        shape = [2 if extent == UNKNOWN else extent for extent in base]
        size = 1 if self.part is None else 2
        strides = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        array: Host = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)
        try:
            for link in _taken(self.links):
                [(name, fields)] = _op(link).fields.items()
                array = _IN_NUMPY[name](array, link if isinstance(link, Key) else fields)
        except (ValueError, IndexError):
            return None
        return array


def extended(links: tuple[Link, ...], link: Link) -> tuple[Link, ...]:
    """Returns the links of a view of a view. They hold for any extents that the base may get."""
    last = links[-1] if len(links) >= _LONG_CHAIN else None
    if isinstance(last, Key) and isinstance(link, Key):
        if (merged := last.followed_by(link)) is not None:
            return (*links[:-1], merged)
    elif isinstance(last, wire.Op) and isinstance(link, wire.Op):
        if "reshape" in last.fields and "reshape" in link.fields:
            return (*links[:-1], link)
        if last.fields == link.fields and link.fields in _SELF_INVERSE:
            return links[:-1]
    return (*links, link)


def _numbers(integers: Sequence[dict[str, int]]) -> list[int]:
    return [integer["value"] for integer in integers]


def _axes(fields: dict[str, Any]) -> tuple[int, ...] | None:
    return None if fields["axis"] is None else tuple(fields["axis"]["values"])


# What each op that can be a link does to a NumPy array, given its fields.
_IN_NUMPY: dict[str, Callable[[Host, Any], Host]] = {
    "index": lambda a, key: a[key.for_numpy()],
    "reshape": lambda a, f: np.reshape(a, _numbers(f["shape"]), copy=False),
    "permute": lambda a, f: a.transpose(f.get("axes")),
    "move_axis": lambda a, f: np.moveaxis(a, f["source"], f["destination"]),
    "matrix_transpose": lambda a, _: a.mT,
    "flip": lambda a, f: np.flip(a, _axes(f)) if a.ndim else a,
    "squeeze": lambda a, f: a.squeeze(_axes(f)),
    "expand": lambda a, f: np.expand_dims(a, _axes(f) or ()),
    "diagonal": lambda a, f: np.linalg.diagonal(a, offset=f["offset"]["value"]),
    "broadcast": lambda a, f: np.broadcast_to(a, _numbers(f["shape"])),
}


def _taken(links: Sequence[Link]) -> list[Key | wire.Op]:
    resolved = [link.rows if isinstance(link, Anchor) else link for link in links]
    return [link for link in resolved if link is not None]


def _op(link: Key | wire.Op) -> wire.Op:
    return link.index if isinstance(link, Key) else link


def _follow(scheduler: Scheduler, value: Value, links: Sequence[Link]) -> Value:
    for link in _taken(links):
        if isinstance(link, Key):
            value = subscripts.read(scheduler, value, link)
        else:
            [value] = steps.record(scheduler, link, (value,))
    return value


def _with_part(scheduler: Scheduler, former: Value, part: str, values: steps.Source) -> Value:
    """Returns complex numbers with their real or their imaginary parts replaced."""

    def compute(function: str, *inputs: steps.Source) -> Value:
        return steps.elementwise(scheduler, FUNCTIONS[function], inputs)

    parts = {name: compute(name, former) for name in ("real", "imag")}
    whole = parts[part]
    parts[part] = subscripts.write(scheduler, whole, whole.shape, EVERYTHING, values, check=True)
    real, imag = parts["real"], parts["imag"]
    # Multiplying 1j by a number that is not finite would make the real part NaN.
    turned = compute("multiply", steps.cast(imag, former.dtype), 1j)
    for special in (math.inf, -math.inf):
        turned = compute("where", compute("equal", imag, special), complex(0, special), turned)
    turned = compute("where", compute("isnan", imag), complex(0, math.nan), turned)
    return compute("add", steps.cast(real, former.dtype), turned)
