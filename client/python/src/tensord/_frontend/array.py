"""The array, and the way from a function of the namespace to a deferred step."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from tensord._base import callers, dlpack, errors
from tensord._base.dtypes import DEFAULT, KIND, Dtype, DtypeLike, bool_, int64, string, uint64
from tensord._base.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from tensord._base.host import Host, to_host, unchanged
from tensord._frontend import default, display
from tensord._frontend.device import Base, Device
from tensord._frontend.methods import Functions, NumpyMethods
from tensord._lazy import steps, subscripts, writes
from tensord._lazy.graph import UNKNOWN, Shape, Value, late, moment
from tensord._lazy.inference import FUNCTIONS
from tensord._lazy.subscripts import Key
from tensord._lazy.symbols import Symbol
from tensord._lazy.views import Anchor, Link, View, extended
from tensord._rpc import wire

# Whatever is not an array yet is uploaded, except Python numbers, which stay weak.
Operand: TypeAlias = "Array | ArrayLike"
_Operator: TypeAlias = "Callable[[Array, Operand], Array]"

API_VERSION = "2025.12"
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", API_VERSION)

# Reading one element of an array up to this size fetches them all, as more reads tend to follow.
_READ_AHEAD_BYTES = 4096

_MATMUL = wire.Op("matmul", matmul={})
_MATRIX_TRANSPOSE = wire.Op("matrix_transpose", matrix_transpose={})
_STACK = wire.Op("asarray", stack={})
_REVERSE_AXES = wire.Op("permute_dims", permute={})
_ROW_MAJOR = wire.Op("copy", copy={})
_WHOLE = View()
_PLAIN = {*DEFAULT, str}


def is_operand(other: object) -> bool:
    """Returns whether the object is an array or can be made into one."""
    return isinstance(other, _OPERANDS) or (
        hasattr(other, "__array__") or hasattr(other, "__dlpack__")
    )


def _product(a: Any, b: Any) -> Array:
    if (a if isinstance(a, Array) else b)._base.value.dtype is bool_:
        return cast(Array, Functions.td.matmul(a, b))  # The server has no product of two masks.
    return apply(_MATMUL, a, b)


def _unary(name: str) -> Callable[[Array], Array]:
    return lambda self: elementwise(name, self)


def _binary(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        return elementwise(name, self, other) if is_operand(other) else NotImplemented

    return method


def _equality(name: str) -> _Operator:
    compare = _binary(name)

    def method(self: Array, other: Operand) -> Any:
        is_word = isinstance(other, str) and self._base.value.dtype is not string
        if is_word and self.dtype is not string:  # The second look may ask the server.
            return NotImplemented  # Libraries ask `bins == "auto"` of what may be an array.
        # No element equals None, as none equals NaN.
        return compare(self, math.nan if other is None else other)

    return method


def _reflected(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        return elementwise(name, other, self) if is_operand(other) else NotImplemented

    return method


def _in_place(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        if self._is_scalar or not is_operand(other):
            return NotImplemented  # Python then takes the plain operator, and rebinds the name.
        scheduler = self._session._scheduler

        def update() -> None:
            shown, operand = sources(self._session, (self, self._beside(other)))
            assert isinstance(shown, Value)
            result = steps.elementwise(scheduler, FUNCTIONS[name], (shown, operand))
            writes.update(scheduler, self._base, self._view, shown, name, result)

        with scheduler.lock:
            scheduler.resending(update)
        return self

    return method


def _unless_repeating(multiply: _Operator) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        is_count = self._is_scalar and KIND[self._base.value.dtype] in "ui"
        if is_count and isinstance(other, list | tuple):
            return NotImplemented  # Python then repeats the sequence, as for NumPy's integers.
        return multiply(self, other)

    return method


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return _binary(name), _reflected(name), _in_place(name)


class Array(NumpyMethods["Array"], wire.Traceable):
    """A tensor on the server, or one that is yet to be computed there.

    It has NumPy's operators and indexing, and `np.asarray(x)` downloads it. As in NumPy, slicing
    and rearranging give views, which share their elements with the array, and a result of rank 0
    is a scalar, which `+=` replaces instead of changing.
    """

    __module__ = "tensord"  # Pickles name it so, and must outlast the package's layout.
    __slots__ = ("__weakref__", "_base", "_is_scalar", "_session", "_view")

    def __init__(
        self, session: Device, base: Base, view: View | None = None, is_scalar: bool = False
    ) -> None:
        """Arrays come from `asarray` and the other functions, not from this constructor."""
        self._session = session
        self._base = base
        self._view = view
        self._is_scalar = is_scalar

    @property
    def device(self) -> Any:
        """The `Session` that holds the array."""
        return self._session

    @property
    def dtype(self) -> Dtype:
        """The type of the elements."""
        return self._described(exact=False).dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._described(exact=False).shape)

    @property
    def shape(self) -> Shape:
        """The extent of each axis. If that depends on data, asking for it computes the array.

        In a function that `Session.define` traces, the extents are symbols that act as integers.
        """
        scheduler = self._session._scheduler
        if scheduler.trace is not None:
            with scheduler.lock:
                if scheduler.trace is not None:  # Else it was another thread's.
                    value = self._read()
                    if UNKNOWN in value.shape:
                        scheduler.refresh(value)
                    return scheduler.trace.shape_of(value)
        shape = self._described(exact=True).shape
        if UNKNOWN in shape:
            raise errors.misuse(
                "this shape depends on data, which a transaction cannot read", "IN_TRANSACTION"
            )
        return shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Array:
        """The array with its axes reversed."""
        return self if self._is_scalar else view_of(self, _REVERSE_AXES)

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return view_of(self, _MATRIX_TRANSPOSE)

    def to_device(self, device: Device, /, *, stream: object = None) -> Array:
        """Returns the array in a session. It gets to another one by way of this process."""
        if stream is not None:
            raise InvalidValueError("tensord has no streams")
        return self if device is self._session else from_data(session_of((), device), self._fetch())

    def item(self, *position: Any) -> Any:
        """Returns as a number or a str the only element, or that at an index or a flat position."""
        if position:
            index = position[0] if len(position) == 1 else position
            return (self if isinstance(index, tuple) else self.flat)[index].item()
        with self._session._scheduler.lock:
            if self._count() != 1:
                raise InvalidTypeError(f"an array of shape {self.shape} is not a single number")
            return self._fetch(reads_ahead=True).item()

    def tolist(self) -> Any:
        """Returns the elements as nested lists of Python numbers or of str."""
        return self._fetch().tolist()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise InvalidValueError(f"the standard has no version {api_version!r} that tensord has")
        return Functions.td

    def __array__(self, dtype: DtypeLike | None = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise InvalidValueError("an array on a server cannot be had without a copy")
        array = self._fetch()
        return np.array(array, dtype, copy=None if array.flags.writeable else True)

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False or stream is not None or dl_device not in (None, dlpack.CPU):
            raise BufferError("an array on a server is exported only as a copy in CPU memory")
        return dlpack.produce(self.__array__(), max_version)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return dlpack.CPU

    def __repr__(self) -> str:
        return display.text(self)

    def __str__(self) -> str:
        if self._is_scalar:
            with contextlib.suppress(errors.Error):  # Then `repr` says why there is no number.
                return str(self._constant()._fetch()[()])
        return repr(self)

    def _repr_html_(self) -> str:
        return display.html(self)

    def __format__(self, spec: str) -> str:
        return format(self._constant().item(), spec) if spec else str(self)

    def __bool__(self) -> bool:
        if self._count() != 1:
            raise InvalidValueError(
                f"an array of shape {self.shape} is neither true nor false; use td.any or td.all"
            )
        return bool(self._constant().item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        value = self._last_known()
        if KIND[value.dtype] not in "ui" or value.shape:
            raise InvalidTypeError("only an integer array of rank 0 can stand for an integer")
        return int(self.item())

    def __len__(self) -> int:
        shape = self.shape
        if not shape:
            raise InvalidTypeError("an array of rank 0 has no length")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        rows = (self[position] for position in range(len(self)))
        value, can_download = self._last_known(), self._session._scheduler.staged is None
        if value.dtype is string and len(value.shape) == 1 and can_download:
            return map(Array.item, rows)
        return rows

    def __contains__(self, element: Operand) -> bool:
        if self._is_scalar and self._base.value.dtype is string:  # NumPy's scalar is a str.
            return (element.item() if isinstance(element, Array) else element) in self.item()
        return bool(apply(wire.Op("any", reduce={"function": "FUNCTION_ANY"}), self == element))

    def __copy__(self) -> Array:
        return snapshot(self)

    def __deepcopy__(self, memo: object) -> Array:
        return snapshot(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Array._unpickle, (self.__array__(), self._is_scalar)

    @classmethod
    def _unpickle(cls, elements: Host, is_scalar: bool) -> Array:
        session, is_placed = default.place()
        return Array(session, from_data(session, elements, None, is_placed)._base, None, is_scalar)

    def __getitem__(self, key: object, /) -> Array:
        session, is_placed = place_of((self, key))
        scheduler = session._scheduler
        session._connection.check_open()
        with scheduler.lock:
            parsed = Key(key, lambda entry: value_of(session, entry))
            source = value_of(session, self)
            if not parsed.picks_one(len(source.shape)):
                if not self._is_scalar and parsed.selection(source.shape) is not None:
                    return self._viewed(parsed)
                link = _with_late_scalars(self._session, key, parsed) if parsed.tensors else parsed
                if link is not None:
                    return view_of(self, link)
            result = hold(session, subscripts.read(scheduler, source, parsed), is_placed)
        result._is_scalar &= Ellipsis not in parsed.entries
        return result

    def __setitem__(self, key: object, values: Operand, /) -> None:
        if isinstance(values, Array) and values._base is self._base:
            if self._shows_at(key, values):
                return  # This is how `x[0] += 1` ends, and the view has made the change.
            # NumPy's `shuffle` never asks a foreign array. It swaps rows as if they were copies,
            # which with views would lose half of them.
            if type(key) is int and callers.is_within_call_of("shuffle"):
                raise InvalidTypeError(
                    "NumPy cannot shuffle the rows of a tensord array; use td.random.shuffle",
                    "UNSUPPORTED",
                )
        scheduler = self._session._scheduler
        scheduler.connection.check_open()
        with scheduler.lock:
            scheduler.resending(lambda: self._write(key, values))

    def __matmul__(self, other: Operand, /) -> Array:
        return _product(self, other) if is_operand(other) else NotImplemented

    def __rmatmul__(self, other: Operand, /) -> Array:
        return _product(other, self) if is_operand(other) else NotImplemented

    def __imatmul__(self, other: Operand, /) -> Array:
        with self._session._scheduler.lock:
            self._update("matmul", self @ other)
        return self

    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")

    __eq__ = _equality("equal")  # type: ignore[assignment]
    __ne__ = _equality("not_equal")  # type: ignore[assignment]
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__ = _unless_repeating(_binary("multiply"))
    __rmul__ = _unless_repeating(_reflected("multiply"))
    __imul__ = _in_place("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")

    @property
    def _value(self) -> Value:
        """The elements, for choosing steps by their type. It asks the server nothing.

        If another client has changed that dtype or rank, those steps will fail.
        """
        scheduler = self._session._scheduler
        with scheduler.lock:
            value = self._read()
            scheduler.assumes_types |= value.provisional
            return value

    def _last_known(self) -> Value:
        """Returns the elements, with the type that the client last knew."""
        with self._session._scheduler.lock:
            return self._read()

    def _read(self) -> Value:
        """Returns the elements as they are now. It needs the lock."""
        scheduler, base, view = self._session._scheduler, self._base.value, self._view
        if view is None:
            return base if scheduler.staged is None else scheduler.current(base)
        if scheduler.predates_trace(view.order) and not base.is_shared:
            # The program needs only these elements, and not all of the base.
            return scheduler.captured(view.order, lambda: view.read(scheduler, base))
        return view.read(scheduler, scheduler.current(base))

    def _viewed(
        self, link: Link | None, part: str | None = None, is_read_only: bool = False
    ) -> Array:
        """Returns a view without checking it. It needs the lock."""
        base, view = self._base, self._view or _WHOLE
        links = view.links
        if not links and base.value.is_shared:
            base.anchor = base.anchor or Anchor()
            links = (base.anchor,)
        if link is not None:
            links = extended(links, link)
        view = View(links, part or view.part, is_read_only or view.is_read_only, moment())
        return Array(self._session, base, view)

    def _count(self) -> int:
        """Returns the number of elements that a download would give."""
        shape = self._last_known().shape
        return 1 if set(shape) <= {1} else math.prod(self._described(exact=True).shape)

    def _late(self, *, checked: bool) -> wire.Late | None:
        scheduler = self._session._scheduler
        with scheduler.lock:
            if scheduler.staged is None or (checked and scheduler.trace is None):
                return None
            value = self._read()
            if KIND[value.dtype] not in "ui" or value.shape:
                return None
            example = scheduler.example(value).item() if checked else 0
            return late(scheduler, steps.cast(value, int64), example)

    def _fetch(self, *, reads_ahead: bool = False) -> Host:
        """Returns the elements, which are read-only unless they are the caller's own."""
        scheduler = self._session._scheduler
        with scheduler.lock:
            value = self._read()
            also = _read_ahead(value) if reads_ahead else ()
            return scheduler.fetch(value, also, keep=self._view is None)

    def _constant(self) -> Array:
        """Returns the array to download for showing or deciding, which needs no gradient."""
        varies = self._session._scheduler.variables and not self._last_known().is_constant
        return apply(wire.STOP_GRADIENT, self) if varies else self

    def _described(self, *, exact: bool) -> Value:
        """Returns the value with its dtype and rank up to date; if `exact`, its extents too."""
        base = self._base.value
        is_in_doubt = base.is_shared or (exact and (base.provisional or UNKNOWN in base.shape))
        if self._view is None and not is_in_doubt:
            return base
        scheduler = self._session._scheduler
        with scheduler.lock:
            if is_in_doubt and (exact or scheduler.trace is None):
                scheduler.refresh(scheduler.current(self._base.value))
            return self._read()

    def _beside(self, operand: Any) -> Any:
        """Returns what is to go into this array. It comes to this session if that was a default."""
        session = self._session
        if self._base.is_placed or not isinstance(operand, Array) or operand._session is session:
            return operand
        with session._waiting_for(operand._session):
            return operand.to_device(session)

    def _write(self, key: object, values: Any) -> None:
        session, scheduler = self._session, self._session._scheduler
        parsed = Key(key, lambda entry: value_of(session, self._beside(entry)))
        view = self._view or _WHOLE
        dtype = self._read().dtype
        source = wire.plain(values)
        if type(source) not in DEFAULT:
            source = values_for(session, self._beside(values), dtype)
        fits = subscripts.surely_fits(source, dtype)
        if not (fits or isinstance(source, Value)):
            source = values_for(session, source, dtype)
        writes.write(scheduler, self._base, view, parsed, source, fits=fits)

    def _is(self, value: Value) -> bool:
        """Returns whether the array is all of this value, and no view of it."""
        return self._view is None and self._base.value is value

    def _shows_at(self, key: object, other: Array) -> bool:
        """Returns whether an array of the same base is surely the view that `self[key]` gives."""
        if other._view is None or other._view.is_read_only:
            return False
        view = self._view or _WHOLE
        try:
            return other._view.is_like(View((*view.links, Key(key)), view.part))
        except OutOfRangeError:  # The key has arrays, or is no key.
            return False

    def _update(self, name: str, result: Array) -> None:
        """Takes a result as an in-place operator does."""
        scheduler = self._session._scheduler
        with scheduler.lock:
            value = steps.copy(value_of(self._session, self._beside(result)))
            writes.update(scheduler, self._base, self._view, self._read(), name, value)


_OPERANDS = (Array, Symbol, int, float, complex, str, list, tuple, range)


def _with_late_scalars(session: Device, key: object, parsed: Key) -> Key | None:
    """Returns the key without tensors if they are all scalars, which count as integers."""
    given = key if isinstance(key, tuple) else (key,)
    entries = list(parsed.entries)
    for position, value in enumerate(entries):
        if isinstance(value, Value):
            scalar = given[position]
            if not (isinstance(scalar, Array) and scalar._is_scalar and KIND[value.dtype] in "ui"):
                return None
            if value.data is not None or value.dtype is uint64 or scalar._session is not session:
                entries[position] = int(scalar)
                continue
            number = hold(session, steps.cast(value, int64))._base
            entries[position] = late(session._scheduler, number.value, 0)
            entries[position].holder = number
    return Key(tuple(entries))


def _read_ahead(value: Value) -> list[Value]:
    """Returns the array that the value is an element of, if fetching it whole is as cheap."""
    found = []
    while value.step and value.step.op.name == "index" and len(value.step.inputs) == 1:
        [whole] = value.step.inputs
        assert isinstance(whole, Value)
        if whole.is_shared or whole.provisional or whole.size > _READ_AHEAD_BYTES:
            break
        found, value = [whole], whole
    return found


def place_of(operands: Sequence[object], device: Device | None = None) -> tuple[Device, bool]:
    """Returns where a result belongs, and whether the user has chosen that session.

    It is `device`, else that of the arrays, else the default. Among arrays the placed ones decide.
    """
    if device is not None:
        if not isinstance(device, Device):
            raise InvalidValueError(f"a device is a tensord session, not {device!r}")
        return device, True
    first = None
    for operand in operands:
        if isinstance(operand, list | tuple):
            operand = _traceable_within(operand)
        if isinstance(operand, Array):
            if operand._base.is_placed:
                return operand._session, True
            first = first or operand._session
    return default.place() if first is None else (first, False)


def session_of(operands: Sequence[object], device: Device | None = None) -> Any:
    """Returns the `Session` where a result belongs."""
    return place_of(operands, device)[0]


def holds_traceable(nested: object) -> bool:
    """Returns whether the object is an array or a symbol, or nested lists that hold one."""
    return _traceable_within(nested) is not None


def _traceable_within(nested: object) -> wire.Traceable | None:
    if isinstance(nested, wire.Traceable):
        return nested
    if isinstance(nested, list | tuple) and not set(map(type, nested)) <= _PLAIN:
        for item in nested:
            if (found := _traceable_within(item)) is not None:
                return found
    return None


def value_of(session: Device, operand: Any, dtype: Dtype | None = None) -> Value:
    """Returns the value of an array of this session, or of data that is uploaded to it.

    Python numbers, alone or in lists, take `dtype`.
    """
    if isinstance(operand, Symbol):
        operand = operand.within(session._scheduler.trace)
        if isinstance(operand, Symbol):
            return operand.as_value(dtype or operand.value.dtype)
    if not isinstance(operand, Array):
        if not holds_traceable(operand):
            return session._scheduler.constant(to_host(operand, dtype))
        parts = [value_of(session, part, dtype) for part in operand]
        return steps.record(session._scheduler, _STACK, parts)[0]
    return operand._read() if operand._session is session else _brought(session, operand)


def _brought(session: Device, x: Array) -> Value:
    """Returns the value, for this session, of an array that another connection has made."""
    scheduler, base, view = session._scheduler, x._base.value, x._view or _WHOLE
    is_same_session = session._shares_names_with(x._session)
    if is_same_session and base.is_shared and not view.has_late_links():
        assert base.name is not None
        return view.read(scheduler, scheduler.look_up(base.name))
    if x._base.is_placed and not is_same_session:
        raise InvalidValueError(
            f"arrays of two sessions cannot be combined: {x._session!r} and {session!r}; "
            "move one with x.to_device(y.device)",
            "SESSION_MISMATCH",
        )
    if base.data is not None and x._view is None:
        return scheduler.constant(base.data)
    with session._waiting_for(x._session):
        return scheduler.constant(x._fetch())


def values_for(session: Device, operand: Any, dtype: Dtype) -> Value:
    """Returns the value of what is to go into an array of this dtype. The server casts it."""
    if isinstance(operand, Symbol):
        operand = operand.within(session._scheduler.trace)
    if isinstance(operand, Array | Symbol):
        return value_of(session, operand)
    if not holds_traceable(operand):
        return session._scheduler.constant(unchanged(operand, dtype))
    parts = [values_for(session, part, dtype) for part in operand]
    return steps.record(session._scheduler, _STACK, parts)[0]


def sources(session: Device, operands: Sequence[Any]) -> list[steps.Source]:
    """Returns the inputs of a step."""
    session._connection.check_open()
    trace = session._scheduler.trace
    return [
        x if type(x) in DEFAULT else x.within(trace) if type(x) is Symbol else value_of(session, x)
        for x in operands
    ]


def hold(session: Device, value: Value, is_placed: bool = True) -> Array:
    """Returns the array or the scalar for a new value, which will be computed if that is kept."""
    base = Base(value, is_placed)
    session._scheduler.hold(base)
    return Array(session, base, None, not value.shape)


def from_data(
    session: Device, data: object, dtype: Dtype | None = None, is_placed: bool = True
) -> Array:
    """Returns an array with these elements, cast on the server if need be."""
    session._connection.check_open()
    with session._scheduler.lock:
        value = value_of(session, data, dtype)
        if dtype is not None and dtype is not value.dtype:
            value = steps.cast(value, dtype)
        return Array(session, hold(session, value, is_placed)._base)


def elementwise(name: str, *operands: Operand) -> Array:
    """Applies an elementwise function."""
    session, is_placed = place_of(operands)
    scheduler = session._scheduler
    with scheduler.lock:
        inputs = sources(session, operands)
        return hold(session, steps.elementwise(scheduler, FUNCTIONS[name], inputs), is_placed)


def apply(op: wire.Op, *operands: Operand, device: Device | None = None) -> Array:
    """Applies an op that has one result."""
    return apply_many(op, operands, 1, device)[0]


def seeded(
    op: wire.Op,
    field: str,
    seed: int | Array | None,
    *operands: Operand,
    device: Device | None = None,
) -> Array:
    """Applies a random op, whose message is that field of `Step`. None stands for a new seed."""
    session = session_of(operands, device)
    with session._scheduler.lock:
        if seed is None and session._scheduler.trace is not None:
            raise errors.misuse(
                f"{op.name}: in a program it needs a seed, or each call would draw the same "
                "numbers; make the seed a parameter, or a stored counter",
                "IN_TRACE",
            )
        op.add_unchecked(**{field: {"seed": wire.seed(op.name, seed)}})
        return apply(op, *operands, device=device)


def apply_many(
    op: wire.Op, operands: Sequence[Operand], count: int, device: Device | None = None
) -> tuple[Array, ...]:
    """Applies an op that has `count` results."""
    session, is_placed = place_of(operands, device)
    with session._scheduler.lock:
        values = steps.record(session._scheduler, op, sources(session, operands), count)
        bases = [Base(value, is_placed) for value in values]
        session._scheduler.hold(*bases)
        return tuple([Array(session, base, None, not base.value.shape) for base in bases])


def view_of(
    x: Array, link: Link | None = None, *, part: str | None = None, is_read_only: bool = False
) -> Array:
    """Returns a view of x: by one more link, of a part of its complex numbers, or read-only."""
    x._session._connection.check_open()
    with x._session._scheduler.lock:
        result = mutable(x)._viewed(link, part, is_read_only)
        result._read()  # This checks it.
        return result


def read_only(x: Array) -> Array:
    """Returns a view of x that cannot be written."""
    return view_of(x, is_read_only=True)


def mutable(x: Array) -> Array:
    """Returns x; or, if it is a scalar, a new array of rank 0."""
    return Array(x._session, detached(x)._base) if x._is_scalar else x


def detached(x: Array) -> Array:
    """Returns the elements as a function's result: a new array that is no view. It is free."""
    with x._session._scheduler.lock:
        return hold(x._session, steps.copy(x._read()), x._base.is_placed)


def snapshot(x: Array) -> Array:
    """Returns a copy, which is fixed now if another client could change what it comes from."""
    session, scheduler = x._session, x._session._scheduler
    session._connection.check_open()
    with scheduler.lock:
        value = x._read()
        if x._view is not None and value.data is None:
            value = steps.record_typed(_ROW_MAJOR, (value,), value.dtype, value.shape)
        base = hold(session, steps.copy(value, wire.SNAPSHOT), x._base.is_placed)._base
        scheduler.fix(base.value)
        return Array(session, base, None, x._is_scalar)
