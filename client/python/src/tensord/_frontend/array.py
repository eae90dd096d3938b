"""The array, and the way from a function of the namespace to a deferred step."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tensord._base import dlpack, errors
from tensord._base.dtypes import DEFAULT, KIND, LEVEL, Dtype, DtypeLike, int64
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._base.host import Host, to_host, unchanged
from tensord._frontend import default
from tensord._frontend.methods import NumpyMethods
from tensord._frontend.references import Reference
from tensord._lazy import steps, subscripts
from tensord._lazy.graph import UNKNOWN, Shape, Value, late
from tensord._lazy.inference import FUNCTIONS
from tensord._lazy.scheduler import INLINE_BYTES
from tensord._lazy.symbols import Symbol
from tensord._rpc import wire

if TYPE_CHECKING:
    from tensord._frontend.session import Session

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


def is_operand(other: object) -> bool:
    """Returns whether the object is an array or can be made into one."""
    return isinstance(other, Array | Symbol | int | float | complex | list | tuple) or (
        hasattr(other, "__array__") or hasattr(other, "__dlpack__")
    )


def _unary(name: str) -> Callable[[Array], Array]:
    return lambda self: elementwise(name, self)


def _binary(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        return elementwise(name, self, other) if is_operand(other) else NotImplemented

    return method


def _reflected(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        return elementwise(name, other, self) if is_operand(other) else NotImplemented

    return method


def _in_place(name: str) -> _Operator:
    def method(self: Array, other: Operand) -> Any:
        if not is_operand(other):
            return NotImplemented
        scheduler = self._session._scheduler

        def update() -> None:
            operands = sources(self._session, (self, other))
            self._update(name, steps.elementwise(scheduler, FUNCTIONS[name], operands))

        with scheduler.lock:
            scheduler.resending(update)
        return self

    return method


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return _binary(name), _reflected(name), _in_place(name)


class Array(NumpyMethods["Array"], wire.Traceable):
    """A tensor on the server, or one that is yet to be computed there.

    Arrays do not share elements: changing one never changes another. The exception is
    `session[name]`, a live reference, which reads and writes whatever the name holds.
    """

    __slots__ = ("__weakref__", "_reference", "_session", "_value")

    def __init__(self, session: Session, value: Value, reference: Reference | None = None) -> None:
        """Arrays come from `asarray` and the other functions, not from this constructor."""
        self._session = session
        self._value = value
        self._reference = reference

    @property
    def device(self) -> Session:
        """The session that holds the array."""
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
        """The extent of each axis. Where only computing the array can tell, this does so.

        In a function that `Session.define` traces, the extents are symbols that act as integers.
        """
        scheduler = self._session._scheduler
        if scheduler.trace is not None:
            with scheduler.lock:
                if scheduler.trace is not None:  # Else it was another thread's.
                    value = scheduler.current(self._value)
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
        return apply(_REVERSE_AXES, self)

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return apply(_MATRIX_TRANSPOSE, self)

    def to_device(self, device: Session, /, *, stream: object = None) -> Array:
        """Returns the array in a session. It gets to another one by way of this process."""
        if stream is not None:
            raise InvalidValueError("tensord has no streams")
        return self if device is self._session else from_data(session_of((), device), self._fetch())

    def item(self) -> Any:
        """Returns the only element as a Python number."""
        scheduler = self._session._scheduler
        with scheduler.lock:
            value = self._use()
            if value.size != value.dtype.itemsize and self._count() != 1:
                raise InvalidTypeError(f"an array of shape {self.shape} is not a single number")
            return scheduler.fetch(value, _read_ahead(value)).item()

    def tolist(self) -> Any:
        """Returns the elements as nested lists of Python numbers."""
        return self._fetch().tolist()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise InvalidValueError(f"the standard has no version {api_version!r} that tensord has")
        return sys.modules["tensord"]

    def __array__(self, dtype: DtypeLike | None = None, copy: bool | None = None) -> Host:
        if copy is False:
            raise InvalidValueError("an array on a server cannot be had without a copy")
        array = self._fetch()
        is_ours = array.flags.writeable and array is not self._value.data
        return np.array(array, dtype, copy=None if is_ours else True)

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
        from tensord._frontend import display

        return display.text(self)

    def _repr_html_(self) -> str:
        from tensord._frontend import display

        return display.html(self)

    def __format__(self, spec: str) -> str:
        return format(self._constant().item(), spec) if spec else str(self)

    def __bool__(self) -> bool:
        if self._value.size != self._value.dtype.itemsize and self._count() != 1:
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
        if KIND[self._value.dtype] not in "ui" or self._value.shape:
            raise InvalidTypeError("only an integer array of rank 0 can stand for an integer")
        return int(self.item())

    def __len__(self) -> int:
        shape = self.shape
        if not shape:
            raise InvalidTypeError("an array of rank 0 has no length")
        return shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, element: Operand) -> bool:
        return bool(apply(wire.Op("any", reduce={"function": "FUNCTION_ANY"}), self == element))

    def __copy__(self) -> Array:
        with self._session._scheduler.lock:
            return hold(self._session, steps.copy(value_of(self._session, self)))

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError(
            "an array on a server cannot be pickled; download it with np.asarray, or store it "
            "under a name that the other process can read"
        )

    def __getitem__(self, key: object, /) -> Array:
        session = self._session
        with session._scheduler.lock:
            parsed = subscripts.Key(key, lambda entry: value_of(session, entry))
            source = value_of(session, self)
            return hold(session, subscripts.read(session._scheduler, source, parsed))

    def __setitem__(self, key: object, values: Operand, /) -> None:
        scheduler = self._session._scheduler
        scheduler.connection.check_open()
        with scheduler.lock:
            scheduler.resending(lambda: self._write(key, values))

    def __matmul__(self, other: Operand, /) -> Array:
        return apply(_MATMUL, self, other) if is_operand(other) else NotImplemented

    def __rmatmul__(self, other: Operand, /) -> Array:
        return apply(_MATMUL, other, self) if is_operand(other) else NotImplemented

    def __imatmul__(self, other: Operand, /) -> Array:
        session = self._session
        with session._scheduler.lock:
            operands = sources(session, (self, other))
            self._update("matmul", steps.record(session._scheduler, _MATMUL, operands)[0])
        return self

    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")

    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")

    def _count(self) -> int:
        """Returns the number of elements that a download would give."""
        return math.prod(self._described(exact=True).shape)

    def _late(self, *, checked: bool) -> wire.Late | None:
        scheduler = self._session._scheduler
        with scheduler.lock:
            if scheduler.staged is None or (checked and scheduler.trace is None):
                return None
            value = scheduler.current(self._value)
            if KIND[value.dtype] not in "ui" or value.shape:
                return None
            example = scheduler.example(value).item() if checked else 0
            return late(scheduler, steps.cast(value, int64), example)

    def _fetch(self) -> Host:
        """Returns the elements, which the caller must not change."""
        with self._session._scheduler.lock:
            return self._session._scheduler.fetch(self._use())

    def _use(self) -> Value:
        """Returns the value, for reading or writing its elements."""
        if self._reference is not None:
            self._reference.use()
        return self._value

    def _constant(self) -> Array:
        """Returns the array to download for showing or deciding, which needs no gradient."""
        varies = self._session._scheduler.variables and not self._value.is_constant
        return apply(wire.STOP_GRADIENT, self) if varies else self

    def _described(self, *, exact: bool) -> Value:
        """Returns the value with its dtype and rank up to date; if `exact`, its extents too."""
        value = self._value
        if value.is_shared or (exact and (value.provisional or UNKNOWN in value.shape)):
            scheduler = self._session._scheduler
            with scheduler.lock:
                value = scheduler.current(self._value)
                if exact or scheduler.trace is None:
                    scheduler.refresh(value)
        return value

    def _write(self, key: object, values: Any) -> None:
        session, scheduler = self._session, self._session._scheduler
        parsed = subscripts.Key(key, lambda entry: value_of(session, entry))
        target = value_of(session, self)
        source = wire.plain(values)
        if type(source) not in DEFAULT:
            source = values_for(session, values, target.dtype)
        fits = subscripts.surely_fits(source, target.dtype)
        if not (fits or isinstance(source, Value)):
            source = values_for(session, source, target.dtype)
        # A write is made at once, under the array's own name, if deferring it would copy a large
        # array, or if it can fail on its indices or values and would take the array with it.
        at_once = scheduler.staged is None and (
            target.is_shared
            or (target.name is not None and target.size > INLINE_BYTES)
            or any(KIND[t.dtype] != "b" for t in parsed.tensors)
            or (bool(parsed.tensors) and isinstance(source, Value) and bool(source.shape))
            or not fits
        )
        if at_once and target.name is None:
            scheduler.evaluate([target])
        result = subscripts.write(scheduler, target, parsed, source, check=not at_once)
        if at_once:
            scheduler.overwrite(target, result)
        else:
            self._assign(result)

    def _update(self, name: str, result: Value) -> None:
        """Takes the result of an in-place operator, as far as NumPy would."""
        scheduler = self._session._scheduler
        target = scheduler.current(self._value)
        if LEVEL[result.dtype] > LEVEL[target.dtype]:
            raise InvalidTypeError(
                f"{name}: the {result.dtype} result does not fit a {target.dtype} array in place",
                "DTYPE_UNSUPPORTED",
            )
        if len(result.shape) != len(target.shape) or any(
            new != old and UNKNOWN not in (new, old)
            for new, old in zip(result.shape, target.shape, strict=True)
        ):
            raise InvalidValueError(
                f"{name}: a result of shape {result.shape} cannot replace {target.shape} in place",
                "SHAPE_MISMATCH",
            )
        self._assign(result if result.dtype is target.dtype else steps.cast(result, target.dtype))

    def _assign(self, result: Value) -> None:
        scheduler = self._session._scheduler
        if self._value.is_shared:
            assert self._value.name is not None
            scheduler.write(self._value.name, result)
        elif scheduler.trace is not None and not scheduler.made_in_trace(self):
            raise errors.misuse(
                "a program cannot change an array that was made outside its function; store the "
                "array under a name, and change that",
                "IN_TRACE",
            )
        else:
            self._value = result
            scheduler.hold(self)


def _read_ahead(value: Value) -> list[Value]:
    """Returns the array that the value is an element of, if fetching it whole is as cheap."""
    if value.step is None or value.step.op.name != "index" or len(value.step.inputs) != 1:
        return []
    [whole] = value.step.inputs
    assert isinstance(whole, Value)
    is_fixed = not (whole.is_shared or whole.provisional)
    return [whole] if is_fixed and whole.size <= _READ_AHEAD_BYTES else []


def session_of(operands: Sequence[object], device: Session | None = None) -> Session:
    """Returns where a result belongs: on `device`, else with the arrays, else by default."""
    if device is not None:
        if not hasattr(device, "_scheduler"):
            raise InvalidValueError(f"a device is a tensord session, not {device!r}")
        return device
    for operand in operands:
        if isinstance(operand, Array):
            return operand._session
    for operand in operands:
        if isinstance(inner := _traceable_within(operand), Array):
            return inner._session
    return default.session()


def holds_traceable(nested: object) -> bool:
    """Returns whether the object is an array or a symbol, or nested lists that hold one."""
    return _traceable_within(nested) is not None


def _traceable_within(nested: object) -> wire.Traceable | None:
    if isinstance(nested, wire.Traceable):
        return nested
    if isinstance(nested, list | tuple) and not set(map(type, nested)) <= DEFAULT.keys():
        for item in nested:
            if (found := _traceable_within(item)) is not None:
                return found
    return None


def value_of(session: Session, operand: Any, dtype: Dtype | None = None) -> Value:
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
    if operand._session is not session:
        raise InvalidValueError(
            f"arrays of two sessions cannot be combined: {operand._session!r} and {session!r}; "
            "move one with x.to_device(y.device)",
            "SESSION_MISMATCH",
        )
    return session._scheduler.current(operand._use())


def values_for(session: Session, operand: Any, dtype: Dtype) -> Value:
    """Returns the value of what is to go into an array of this dtype. The server casts it."""
    if isinstance(operand, Symbol):
        operand = operand.within(session._scheduler.trace)
    if isinstance(operand, Array | Symbol):
        return value_of(session, operand)
    if not holds_traceable(operand):
        return session._scheduler.constant(unchanged(operand, dtype))
    parts = [values_for(session, part, dtype) for part in operand]
    return steps.record(session._scheduler, _STACK, parts)[0]


def sources(session: Session, operands: Sequence[Any]) -> list[steps.Source]:
    """Returns the inputs of a step."""
    session._connection.check_open()
    trace = session._scheduler.trace
    return [
        x if type(x) in DEFAULT else x.within(trace) if type(x) is Symbol else value_of(session, x)
        for x in operands
    ]


def hold(session: Session, value: Value) -> Array:
    """Returns the array for a new value, which will be computed if the array is kept."""
    array = Array(session, value)
    session._scheduler.hold(array)
    return array


def from_data(session: Session, data: object, dtype: Dtype | None = None) -> Array:
    """Returns an array with these elements, cast on the server if need be."""
    session._connection.check_open()
    with session._scheduler.lock:
        value = value_of(session, data, dtype)
        if dtype is not None and dtype is not value.dtype:
            value = steps.cast(value, dtype)
        return hold(session, value)


def elementwise(name: str, *operands: Operand) -> Array:
    """Applies an elementwise function."""
    session = session_of(operands)
    scheduler = session._scheduler
    with scheduler.lock:
        inputs = sources(session, operands)
        return hold(session, steps.elementwise(scheduler, FUNCTIONS[name], inputs))


def apply(op: wire.Op, *operands: Operand, device: Session | None = None) -> Array:
    """Applies an op that has one result."""
    return apply_many(op, operands, 1, device)[0]


def seeded(
    op: wire.Op,
    field: str,
    seed: int | Array | None,
    *operands: Operand,
    device: Session | None = None,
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
        return apply(op, *operands, device=session)


def apply_many(
    op: wire.Op, operands: Sequence[Operand], count: int, device: Session | None = None
) -> tuple[Array, ...]:
    """Applies an op that has `count` results."""
    session = session_of(operands, device)
    with session._scheduler.lock:
        values = steps.record(session._scheduler, op, sources(session, operands), count)
        arrays = tuple([Array(session, value) for value in values])
        session._scheduler.hold(*arrays)
        return arrays


def detached(x: Array) -> Array:
    """Returns the elements as a function's result: a new array that is no view. It is free."""
    with x._session._scheduler.lock:
        return hold(x._session, steps.copy(value_of(x._session, x)))
