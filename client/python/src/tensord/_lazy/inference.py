"""The dtypes and shapes of results, known before anything is computed.

The client knows broadcasting and promotion. For everything else it asks the server, with
`check_only`, and remembers the answer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensord._base import errors, host
from tensord._base.dtypes import FROM_WIRE, KIND, TO_WIRE, Dtype, bool_, promote
from tensord._base.errors import Error, InvalidValueError
from tensord._lazy.graph import UNKNOWN, Shape, Type
from tensord._rpc import wire
from tensord._rpc.connection import Connection
from tensord.v1 import ops_pb2, service_pb2

# For each input, its type or its encoded weak number.
Signature: TypeAlias = tuple[Type | bytes, ...]

_MAX_ANSWERS = 4096
_answers: dict[tuple[bytes, Signature, int], list[Type]] = {}


def recall(op: wire.Op, inputs: Signature, output_count: int) -> list[Type] | None:
    """Returns what `ask` has answered before, if it is still known."""
    return _answers.get((op.checked, inputs, output_count))


def ask(connection: Connection, op: wire.Op, inputs: Signature, output_count: int) -> list[Type]:
    """Returns the types of an op's results, or raises what running it would."""
    types = recall(op, inputs, output_count)
    if types is None:
        found = check(connection, op, inputs, output_count)
        if None in found:  # The op reads a number, as `arange` does.
            found = check(connection, op, inputs, output_count, with_ones=True)
        types = [kind for kind in found if kind is not None]
        if len(_answers) >= _MAX_ANSWERS:
            _answers.clear()
        if len(inputs) + output_count <= 64:
            _answers[op.checked, inputs, output_count] = types
    return types


def check(
    connection: Connection, op: wire.Op, inputs: Signature, count: int, *, with_ones: bool = False
) -> list[Type | None]:
    """Asks the server. A type is None if even its dtype and rank depend on the inputs' elements.

    With `with_ones`, inputs of one element hold 1.
    """
    # An extent that depends on data is tried as 1. That still gives the dtypes and the ranks.
    vague = with_ones
    request = service_pb2.ExecuteRequest(check_only=True)
    step = request.program.steps.add()
    step.ParseFromString(op.checked)
    for number, source in enumerate(inputs, 1):
        if isinstance(source, bytes):
            step.MergeFromString(source)
            continue
        name = "x" if len(inputs) == 1 else f"x{number}"
        dtype, shape = source
        vague |= UNKNOWN in shape
        declared = request.program.inputs[name]
        declared.dtype, declared.shape[:] = TO_WIRE[dtype], map(abs, shape)
        if with_ones and abs(math.prod(shape)) == 1:
            declared.data = bytes(host.elements(np.ones(1, dtype), dtype))
        step.inputs.add(local=name)
    step.outputs[:] = request.program.fetch[:] = [f"y{number}" for number in range(count)]
    try:
        reply = connection.execute(request)
    except Error as error:
        if isinstance(error, ConnectionError):
            raise
        raise errors.blame(error, op.name) from None
    return [
        (FROM_WIRE[r.tensor.dtype], tuple(UNKNOWN if vague else n for n in r.tensor.shape))
        if r.HasField("tensor")
        else None
        for r in reply.results
    ]


def broadcast(op: str, a: Shape, b: Shape) -> Shape:
    """Returns the shape that two shapes broadcast to."""
    rank = max(len(a), len(b))
    result = []
    for m, n in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True):
        if m == n or n == 1 or (n == UNKNOWN and m != 1):
            result.append(m)
        elif m in (1, UNKNOWN):
            result.append(n)
        else:
            raise InvalidValueError(f"{op}: shapes {a} and {b} do not broadcast", "SHAPE_MISMATCH")
    return tuple(result)


def _promoted(dtype: Dtype) -> Dtype:
    return dtype


def _boolean(dtype: Dtype) -> Dtype:
    return bool_


# For the kinds of promoted dtype that the standard defines a function for, how its result's dtype
# follows. The server is asked about all other cases.
_RULES: tuple[tuple[str, Callable[[Dtype], Dtype], str], ...] = (
    ("uifc", _promoted, "add subtract multiply pow negative positive sign square conj round"),
    ("uif", _promoted, "abs real floor_divide remainder minimum maximum ceil floor trunc"),
    ("fc", _promoted, "divide reciprocal sqrt exp expm1 log log1p log2 log10"),
    ("fc", _promoted, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    ("f", _promoted, "atan2 hypot logaddexp copysign nextafter erf"),
    ("bui", _promoted, "bitwise_and bitwise_or bitwise_xor bitwise_invert"),
    ("ui", _promoted, "bitwise_left_shift bitwise_right_shift"),
    ("buifcT", _promoted, "where"),
    ("buifcT", _boolean, "equal not_equal"),
    ("buifc", _boolean, "isfinite isinf isnan"),
    ("uifT", _boolean, "less less_equal greater greater_equal"),
    ("b", _boolean, "logical_and logical_or logical_xor logical_not"),
    ("f", _boolean, "signbit"),
)


class Known(NamedTuple):
    """How an elementwise function is computed on inputs of given dtypes.

    Attributes:
        dtype: The result's.
        integers: The Python integers among the inputs for which this holds.
        can_fault: It divides integers.
    """

    op: wire.Op
    dtype: Dtype
    integers: range
    can_fault: bool = False


class Function:
    """An elementwise function.

    Attributes:
        known: What has been worked out, by the inputs' dtypes or the types of Python numbers.
    """

    def __init__(self, name: str) -> None:
        self.op = wire.Op(name, elementwise={"function": f"FUNCTION_{name.upper()}"})
        self.known: dict[tuple[object, ...], Known] = {}
        self._kinds, self._rule = next(
            ((kinds, rule) for kinds, rule, names in _RULES if name in names.split()),
            ("", _promoted),
        )

    def promoted(self, inputs: Sequence[Dtype | type]) -> Dtype:
        """Returns the dtype in which the function is computed."""
        try:
            return promote(inputs[1:] if self.op.name == "where" else inputs)
        except Error as error:
            raise errors.blame(error, self.op.name) from None

    def standard_dtype(self, inputs: Sequence[Dtype | type]) -> Dtype | None:
        """Returns the result's dtype, if the standard's promotion decides it."""
        if self.op.name == "where" and inputs[0] is not bool_:
            return None
        dtype = self.promoted(inputs)
        return self._rule(dtype) if KIND[dtype] in self._kinds else None


def integer_range(dtype: Dtype) -> range:
    """Returns the Python integers that can be sent beside a tensor of this dtype."""
    if KIND[dtype] in "ui":
        limits = np.iinfo(dtype)
        return range(limits.min, limits.max + 1)
    return range(wire.INT64_MIN, wire.INT64_MAX + 1)


_ENUM = ops_pb2.Elementwise.DESCRIPTOR.enum_types_by_name["Function"]
_NAMES = [value.name.removeprefix("FUNCTION_").lower() for value in _ENUM.values if value.number]
FUNCTIONS = {name: Function(name) for name in _NAMES}
