"""Elementwise functions as objects with the options and the methods of NumPy's ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensord._base.dtypes import DEFAULT, DtypeLike, as_dtype, bool_, promote
from tensord._base.errors import InvalidTypeError
from tensord._frontend.array import Array, Operand, elementwise
from tensord._functions import folds, scattering
from tensord._functions.folds import Fold
from tensord._functions.operands import among, arrays, common_dtype, rank
from tensord._functions.outputs import Out, changing, check_cast, converted, into, spread_into
from tensord._rpc.wire import Ints

_DIVISIONS = ("floor_divide", "remainder", "fmod")


class Ufunc:
    """An elementwise function: the server's of this name, unless `compute` composes it.

    A call takes NumPy's options. `out` receives the result, `where` keeps its other elements,
    `dtype` is the one to compute in, and `casting` is the rule for both conversions.
    """

    def __init__(self, name: str, doc: str, compute: Callable[..., Array] | None = None) -> None:
        self.__name__ = name
        self.__doc__ = doc
        self.__module__ = "tensord"
        self._compute = compute or functools.partial(elementwise, name)

    def __repr__(self) -> str:
        return f"<tensord ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _call(
        self,
        operands: Sequence[Operand],
        out: Out,
        where: Operand,
        dtype: DtypeLike | None,
        casting: str,
    ) -> Array:
        others = (*operands, out, where)
        given = [x if type(x) in DEFAULT else among(x, *others) for x in operands]
        if not any(isinstance(x, Array) for x in given):
            given[0] = among(given[0], *others, dtype=common_dtype(*given))
        if where is not True and self.__name__ in _DIVISIONS and isinstance(given[1], Array):
            given[1] = elementwise("where", where, given[1], True)  # A masked 0 must not warn.
        if dtype is None:
            for x in given:
                if isinstance(x, Array):
                    check_cast(self.__name__, x._value.dtype, common_dtype(*given), casting)
            return spread_into(out, self._compute(*given), where, casting)
        dtype = as_dtype(dtype)
        # For a predicate, bool is the result's dtype and not the operands'.
        if dtype is not bool_ or (result := self._compute(*given))._value.dtype is not bool_:
            for position, x in enumerate(given):
                if not isinstance(x, Array):
                    x = among(x, *others, dtype=promote((dtype, type(x))))
                given[position] = converted(self.__name__, x, dtype, casting)
            result = self._compute(*given)
        if result._value.dtype is not dtype:
            raise InvalidTypeError(f"{self.__name__} has no {dtype} results", "DTYPE_UNSUPPORTED")
        return spread_into(out, result, where, casting)


class Unary(Ufunc):
    """An elementwise function of one array."""

    def __call__(
        self,
        x: Operand,
        /,
        out: Out = None,
        *,
        where: Operand = True,
        dtype: DtypeLike | None = None,
        casting: str = "same_kind",
    ) -> Array:
        if out is None and where is True and dtype is None and casting == "same_kind":
            return self._compute(x)
        return self._call((x,), out, where, dtype, casting)


class Binary(Ufunc):
    """An elementwise function of two arrays. One with a `fold` can also combine many elements."""

    def __init__(
        self,
        name: str,
        doc: str,
        compute: Callable[..., Array] | None = None,
        *,
        fold: Fold | None = None,
    ) -> None:
        super().__init__(name, doc, compute)
        self._fold = fold

    def __call__(
        self,
        x1: Operand,
        x2: Operand,
        /,
        out: Out = None,
        *,
        where: Operand = True,
        dtype: DtypeLike | None = None,
        casting: str = "same_kind",
    ) -> Array:
        if out is None and where is True and dtype is None and casting == "same_kind":
            return self._compute(x1, x2)
        return self._call((x1, x2), out, where, dtype, casting)

    def outer(
        self, x1: Operand, x2: Operand, /, *, out: Out = None, dtype: DtypeLike | None = None
    ) -> Array:
        """Returns the function of each element of x1 with each of x2."""
        x1, x2 = arrays(x1, x2)
        return self(x1[(..., *[None] * rank(x2))], x2, out, dtype=dtype)

    def reduce(
        self,
        x: Operand,
        /,
        axis: Ints | None = 0,
        dtype: DtypeLike | None = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Operand | None = None,
        where: Operand = True,
    ) -> Array:
        """Returns the elements combined along the axes, by default the first."""
        fold, x = self._folding("reduce"), among(x, where)
        return into(out, folds.reduce(self, fold, x, axis, dtype, keepdims, initial, where))

    def accumulate(
        self, x: Operand, /, axis: int = 0, dtype: DtypeLike | None = None, out: Out = None
    ) -> Array:
        """Returns, at each position along the axis, the elements up to it combined."""
        return into(out, folds.accumulate(self, self._folding("accumulate"), among(x), axis, dtype))

    def at(self, x: Array, indices: Any, values: Operand, /) -> None:
        """Combines values with `x[indices]` in place, once for each time a position is listed."""
        if self.__name__ != "subtract":
            self._folding("at")
        with changing(f"{self.__name__}.at", x, indices, values) as target:
            scattering.combine_at(self.__name__, self._compute, target, indices, values)

    def _folding(self, method: str) -> Fold:
        if self._fold is None:
            raise InvalidTypeError(
                f"tensord has no {self.__name__}.{method}, whose result would depend on the order",
                "UNSUPPORTED",
            )
        return self._fold
