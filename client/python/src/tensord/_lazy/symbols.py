"""The numbers of a function that is being traced, which a call of its program may change.

They are the extents of its arrays and the Python numbers among its arguments. Arithmetic on them
becomes steps. Where Python insists on a plain number it gets the example's, and the program gets a
guard, which fails any call that would have given another.
"""

from __future__ import annotations

import math
import numbers
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensord._base import errors
from tensord._base.callers import origin
from tensord._base.dtypes import DEFAULT, Dtype, DtypeLike, bool_, float64, int64
from tensord._base.errors import Error, NumberOverflowError
from tensord._base.host import Host
from tensord._lazy.graph import Input, Step, Value, late
from tensord._lazy.inference import FUNCTIONS
from tensord._rpc import wire

_LONGEST_TEXT = 48

# The functions whose integer results can outgrow 64 bits: Python's grow, and the server's wrap.
_GROWING = frozenset(
    [
        "abs",
        "add",
        "bitwise_left_shift",
        "ceil",
        "floor",
        "multiply",
        "negative",
        "pow",
        "round",
        "subtract",
        "trunc",
    ]
)
# A result is in range if its estimate in floats is below this, which leaves room for rounding.
_SAFE_MAGNITUDE = 2.0**63 - 2.0**20


class Trace:
    """What tracing a function has gathered so far.

    Attributes:
        owner: The scheduler that records the steps.
        active: Whether the function is still running. Afterwards its symbols are plain numbers.
        guards: The steps that check what Python has taken for constants.
        fixed: The extents that parameters are declared with, by value and axis.
        seen: The stored tensors whose types have been looked up.
    """

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.active = True
        self.guards: list[Step] = []
        self.fixed: set[tuple[Value, int]] = set()
        self.seen: set[Value] = set()
        self._extents: dict[tuple[Value, int], Symbol] = {}

    def shape_of(self, value: Value) -> tuple[Any, ...]:
        """Returns the extents, as symbols where a call can change them."""
        if value.is_constant:
            return value.shape
        return tuple(
            extent if (value, axis) in self.fixed else self._extent(value, axis)
            for axis, extent in enumerate(value.shape)
        )

    def guard(self, value: Value, expected: int, text: str) -> None:
        """Has a call fail unless the value, which errors call `text`, is as expected."""
        what = f"{text}, used at {os.path.basename(origin())}"
        op = wire.Op("guard", guard={"value": expected, "what": what})
        self.guards.append(Step(op, (value,), 0))

    def _extent(self, value: Value, axis: int) -> Symbol:
        if (value, axis) not in self._extents:
            step = Step(wire.Op("shape", size={"axis": {"values": [axis]}}), (value,))
            name = f"s[{value.name!r}]" if value.step is None else value.step.label or "<array>"
            self._extents[value, axis] = Symbol(
                self, Value(int64, (), step), value.shape[axis], f"{name}.shape[{axis}]"
            )
        return self._extents[value, axis]


def depends_on_call(what: str) -> Error:
    """Returns the error for Python code that needs a value which only a call will give."""
    return errors.misuse(
        f"a program is traced once, so Python cannot branch on or look at {what}: each call has "
        "its own. Choose between values with td.where, and compute with tensord's functions",
        "IN_TRACE",
    )


def frozen(what: str) -> Error:
    """Returns the error for a traced function that depends on which names the session has."""
    return errors.misuse(
        f"a function that is being traced {what}: each call of its program would get the answer of "
        "today. Do that before `define`, and let the function use the outcome",
        "IN_TRACE",
    )


def _operator(
    function: str, sign: str, python: Callable[[Any, Any], Any], *, reflected: bool = False
) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        other = wire.plain(other)
        if not isinstance(other, Symbol | int | float | complex):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return self._derive(function, f"({{}} {sign} {{}})", python, operands)

    return method


def _operators(
    function: str, sign: str, python: Callable[[Any, Any], Any]
) -> tuple[Callable[[Symbol, Any], Any], Callable[[Symbol, Any], Any]]:
    return _operator(function, sign, python), _operator(function, sign, python, reflected=True)


def _unary(function: str, python: Callable[[Any], Any]) -> Callable[[Symbol], Any]:
    return lambda self: self._derive(function, f"{function}({{}})", python, (self,))


class Symbol(wire.Traceable):
    """A Python int, float or bool that the server works out at each call. It is weak, as they are.

    Attributes:
        value: The steps that give it, as an array of rank 0.
        example: What it is for the example arguments.
    """

    __slots__ = ("_forced", "_operands", "_text", "_trace", "example", "value")

    def __init__(
        self, trace: Trace, value: Value, example: float, text: str, operands: Sequence[Symbol] = ()
    ) -> None:
        self.value = value
        self.example = example
        self._trace = trace
        self._text = text
        self._operands = operands
        self._forced = False

    def within(self, trace: Trace | None) -> Symbol | float:
        """Returns the symbol for use in a trace. To any other it is a plain number."""
        return self if trace is self._trace else self.force()

    def force(self) -> Any:
        """Returns the plain number, and has the program check that it still holds."""
        pending = [self]
        while pending and self._trace.active:
            symbol = pending.pop()
            if symbol._forced:
                continue
            if symbol._operands and any(type(s.example) is float for s in symbol._family()):
                # The server may round otherwise than Python, so the integers behind it are checked.
                pending += symbol._operands
            elif type(symbol.example) is float:
                raise depends_on_call(f"the float {symbol._text}")
            else:
                self._trace.guard(symbol.value, int(symbol.example), symbol._text)
                symbol._forced = True
        return self.example

    def as_value(self, dtype: Dtype) -> Value:
        """Returns the number in a dtype. A call in which it does not fit fails."""
        if dtype is self.value.dtype:
            return self.value
        if dtype.kind in "ui" and type(self.example) is int:
            bits = 8 * dtype.itemsize - (dtype.kind == "i")
            lowest = 0 if dtype.kind == "u" else -(2**bits)
            if not lowest <= self <= min(2**bits - 1, wire.INT64_MAX):
                raise NumberOverflowError(
                    f"the integer {self.example} does not fit {dtype}", "VALUE_OUT_OF_RANGE"
                )
        return _cast(self.value, dtype)

    def _late(self, *, checked: bool) -> wire.Late | None:
        if type(self.example) is not int or not self._trace.active:
            return None
        return late(self._trace.owner, self.value, self.example)

    def _family(self) -> tuple[Symbol, ...]:
        return (self, *self._operands)

    def _derive(
        self, function: str, text: str, python: Callable[..., Any], operands: Sequence[Any]
    ) -> Any:
        trace = self._trace
        live = trace if trace.active else None
        operands = [x.within(live) if isinstance(x, Symbol) else x for x in operands]
        symbols = [x for x in operands if isinstance(x, Symbol)]
        examples = [x.example if isinstance(x, Symbol) else x for x in operands]
        result = python(*examples)
        grows = type(result) is int and function in _GROWING
        fits = all(map(_fits, [result, *examples]))
        if not symbols or not fits or (grows and abs(result) >= _SAFE_MAGNITUDE):
            for symbol in symbols:
                symbol.force()
            return result

        # Where Python would raise, or change to floats, the server's integers would not.
        last = operands[-1]
        if isinstance(last, Symbol) and type(last.example) is int:
            if function in ("divide", "floor_divide", "remainder"):
                bool(last != 0)
            elif function in ("pow", "bitwise_left_shift", "bitwise_right_shift"):
                bool(last >= 0)

        dtype = DEFAULT[type(result)]
        common = float64 if float in map(type, [result, *examples]) else dtype
        if common is not float64 and int in map(type, [result, *examples]):
            common = int64
        inputs: list[Input] = [
            _cast(x.value, common) if isinstance(x, Symbol) else wire.scalar_input(x)
            for x in operands
        ]
        computed = dtype if type(result) is bool else common
        value = _cast(Value(computed, (), Step(FUNCTIONS[function].op, inputs)), dtype)
        text = text.format(*(x._text if isinstance(x, Symbol) else x for x in operands))
        if len(text) > _LONGEST_TEXT:
            text = text[: _LONGEST_TEXT - 3] + "..."
        if grows:
            trace.guard(_in_range(function, operands), 1, f"whether {text} fits int64")
        return Symbol(trace, value, result, text, symbols)

    __add__, __radd__ = _operators("add", "+", operator.add)
    __sub__, __rsub__ = _operators("subtract", "-", operator.sub)
    __mul__, __rmul__ = _operators("multiply", "*", operator.mul)
    __truediv__, __rtruediv__ = _operators("divide", "/", operator.truediv)
    __floordiv__, __rfloordiv__ = _operators("floor_divide", "//", operator.floordiv)
    __mod__, __rmod__ = _operators("remainder", "%", operator.mod)
    __pow__, __rpow__ = _operators("pow", "**", operator.pow)
    __and__, __rand__ = _operators("bitwise_and", "&", operator.and_)
    __or__, __ror__ = _operators("bitwise_or", "|", operator.or_)
    __xor__, __rxor__ = _operators("bitwise_xor", "^", operator.xor)
    __lshift__, __rlshift__ = _operators("bitwise_left_shift", "<<", operator.lshift)
    __rshift__, __rrshift__ = _operators("bitwise_right_shift", ">>", operator.rshift)

    __eq__ = _operator("equal", "==", operator.eq)
    __ne__ = _operator("not_equal", "!=", operator.ne)
    __lt__ = _operator("less", "<", operator.lt)
    __le__ = _operator("less_equal", "<=", operator.le)
    __gt__ = _operator("greater", ">", operator.gt)
    __ge__ = _operator("greater_equal", ">=", operator.ge)

    __neg__ = _unary("negative", operator.neg)
    __pos__ = _unary("positive", operator.pos)
    __abs__ = _unary("abs", abs)
    __floor__ = _unary("floor", math.floor)
    __ceil__ = _unary("ceil", math.ceil)
    __trunc__ = _unary("trunc", math.trunc)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return self._derive("round", "round({})", round, (self,))
        return round(self.force(), digits)

    def __bool__(self) -> bool:
        return bool(self.force() if type(self.example) is bool else self != 0)

    def __index__(self) -> int:
        operator.index(self.example)  # type: ignore[arg-type]  # A float raises here.
        return int(self.force())

    def __int__(self) -> int:
        return int(self.force())

    def __float__(self) -> float:
        return float(self.force())

    def __format__(self, spec: str) -> str:
        return format(self.force(), spec)

    def __str__(self) -> str:
        return str(self.force())

    def __repr__(self) -> str:
        return f"<{self._text} = {self.example}>"

    def __hash__(self) -> int:
        return hash(self.force())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` also asks, so that code takes the branch that it takes untraced."""
        return type(self.example)

    def __copy__(self) -> Symbol:
        return self

    def __deepcopy__(self, memo: object) -> Symbol:
        return self

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return type(self.example), (self.force(),)

    def __array__(self, dtype: DtypeLike | None = None, copy: bool | None = None) -> Host:
        return np.array(self.force(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, wire.Traceable) and not isinstance(x, Symbol) for x in inputs):
            return NotImplemented
        plain = [x.force() if isinstance(x, Symbol) else x for x in inputs]
        return getattr(ufunc, method)(*plain, **options)


numbers.Real.register(Symbol)


def _fits(number: object) -> bool:
    if type(number) is int:
        return wire.INT64_MIN <= number <= wire.INT64_MAX
    return type(number) in (bool, float)


def _in_range(function: str, operands: Sequence[Any]) -> Value:
    """Returns whether the exact result of a function is surely an int64."""

    def compute(name: str, *inputs: Input, dtype: Dtype = float64) -> Value:
        return Value(dtype, (), Step(FUNCTIONS[name].op, inputs))

    floats: list[Input] = [
        _cast(x.value, float64) if isinstance(x, Symbol) else wire.scalar_input(float(x))
        for x in operands
    ]
    if function == "bitwise_left_shift":
        function, floats[1] = "multiply", compute("pow", wire.scalar_input(2.0), floats[1])
    magnitude = compute("abs", compute(function, *floats))
    return compute("less", magnitude, wire.scalar_input(_SAFE_MAGNITUDE), dtype=bool_)


def _cast(value: Value, dtype: Dtype) -> Value:
    return value if value.dtype is dtype else Value(dtype, (), Step(wire.CASTS[dtype], (value,)))
