"""The methods that an array shares with NumPy's, each a call of the function of the same name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from tensord._base.dtypes import DtypeLike, as_dtype
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._base.host import Host
from tensord._rpc.wire import Ints, choice, index

A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)


class _Namespace(Protocol[A_co]):
    """The public functions, as far as a type checker can know them from down here."""

    def __getattr__(self, name: str) -> Callable[..., A_co]: ...


class Functions:
    """The way up to the functions, whose layer lies above this one. Importing tensord sets it.

    Attributes:
        td: The public namespace.
        call_ufunc: Implements `__array_ufunc__`.
        call_function: Implements `__array_function__`.
    """

    td: Any
    call_ufunc: Callable[..., Any]
    call_function: Callable[..., Any]


class Flat(Generic[A]):
    """`x.flat`: an array's elements by their positions in row-major order, to read or to write."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[A]:
        return (self[position] for position in range(len(self)))

    def __array__(self, dtype: DtypeLike | None = None, copy: bool | None = None) -> Host:
        return np.array(self._array, dtype, copy=copy).reshape(-1)

    def __getitem__(self, key: Any, /) -> A:
        return cast(A, Functions.td.take(self._array, self._positions(key)))

    def __setitem__(self, key: Any, values: Any, /) -> None:
        Functions.td.put(self._array, self._positions(key), values)

    def _positions(self, key: Any) -> Any:
        td, device = Functions.td, self._array.device
        if isinstance(key, slice) or key is ...:
            chosen = slice(None) if key is ... else key
            return td.arange(*chosen.indices(len(self)), device=device)
        positions = td.asarray(key, device=device)
        return td.arange(len(self), device=device)[key] if positions.dtype == bool else positions


class NumpyMethods(Generic[A]):
    """The part of `numpy.ndarray` that needs only functions. `A` is the array class itself."""

    __slots__ = ()

    @property
    def _td(self) -> _Namespace[A]:
        return cast("_Namespace[A]", Functions.td)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Functions.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        return Functions.call_function(self, function, types, args, kwargs)

    def __divmod__(self, other: Any, /) -> tuple[A, A]:
        return cast(tuple[A, A], Functions.td.divmod(self, other))

    def __rdivmod__(self, other: Any, /) -> tuple[A, A]:
        return cast(tuple[A, A], Functions.td.divmod(other, self))

    def __round__(self: Any, ndigits: int | None = None, /) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    def __trunc__(self: Any) -> int:
        return int(self.item())

    @property
    def flat(self) -> Flat[A]:
        """The elements by their positions in row-major order."""
        return Flat(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        Flat(self)[...] = values

    @property
    def itemsize(self: Any) -> int:
        """The size of one element in bytes."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> int:
        """The size of all elements in bytes."""
        return cast(int, self.size * self.itemsize)

    @property
    def real(self) -> A:
        """The real part."""
        return self._td.real(self)

    @real.setter
    def real(self, values: Any) -> None:
        Functions.td.real(self)[...] = values

    @property
    def imag(self) -> A:
        """The imaginary part."""
        return self._td.imag(self)

    @imag.setter
    def imag(self, values: Any) -> None:
        Functions.td.imag(self)[...] = values

    def all(
        self,
        axis: Ints | None = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> A:
        """Returns whether every element is non-zero."""
        return self._td.all(self, axis, out, keepdims, where=where)

    def any(
        self,
        axis: Ints | None = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> A:
        """Returns whether some element is non-zero."""
        return self._td.any(self, axis, out, keepdims, where=where)

    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> A:
        """Returns the position of the largest element."""
        return self._td.argmax(self, axis, out, keepdims=keepdims)

    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> A:
        """Returns the position of the smallest element."""
        return self._td.argmin(self, axis, out, keepdims=keepdims)

    def argpartition(
        self, kth: Ints, axis: int | None = -1, kind: str = "introselect", order: None = None
    ) -> A:
        """Returns the positions that would `partition` the array."""
        return self._td.argpartition(self, kth, axis, kind, order)

    def argsort(
        self,
        axis: int | None = -1,
        kind: str | None = None,
        order: None = None,
        **options: bool,
    ) -> A:
        """Returns the positions that put the elements in order, with the options of `sort`."""
        return self._as_numpy(np.argsort, axis, kind, order, **options)

    def astype(
        self: Any,
        dtype: DtypeLike,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> A:
        """Returns the elements in another dtype. The server chooses their layout."""
        choice("order", order, "C", "F", "A", "K")
        if casting != "unsafe" and not self._td.can_cast(self, dtype, casting):
            raise InvalidTypeError(
                f"astype: {self.dtype} does not become {np.dtype(dtype)} by the rule {casting!r}",
                "DTYPE_UNSUPPORTED",
            )
        if not copy and order in "CF" and self._value.shape:  # Another layout makes it a copy.
            rows = self if order == "C" else self.T
            copy = self._td.ascontiguousarray(rows) is not rows
        return cast(A, self._td.astype(self, dtype, copy=copy))

    def choose(self, choices: Any, out: Any = None, mode: str = "raise") -> A:
        """Returns, for each element, the element of the choice that it numbers."""
        return self._td.choose(self, choices, out, mode)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> A:
        """Returns the elements kept between the bounds, in the dtype that all three promote to."""
        return self._as_numpy(np.clip, min, max, out)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> A:
        """Returns the slices along the axis for which `condition` is true."""
        return self._td.compress(condition, self, axis, out)

    def conj(self: Any) -> A:
        """Returns the complex conjugate. A real array is returned as it is."""
        return cast(A, self._td.conj(self) if self._td.iscomplexobj(self) else self)

    conjugate = conj

    def copy(self: Any, order: str = "C") -> A:
        """Returns the elements as they are now, at a cost that does not depend on their number."""
        result = self._td.copy(self, order)
        result._is_scalar = self._is_scalar  # The function gives an array, as NumPy's does.
        return cast(A, result)

    def cumprod(
        self, axis: int | None = None, dtype: DtypeLike | None = None, out: Any = None
    ) -> A:
        """Returns running products along the axis, or of all elements."""
        return self._td.cumprod(self, axis, dtype, out)

    def cumsum(self, axis: int | None = None, dtype: DtypeLike | None = None, out: Any = None) -> A:
        """Returns running sums along the axis, or of all elements."""
        return self._td.cumsum(self, axis, dtype, out)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> A:
        """Returns a diagonal of the two axes, as the last axis."""
        return self._td.diagonal(self, offset, axis1, axis2)

    def dot(self, b: Any, out: Any = None) -> A:
        """Returns the dot product."""
        return self._td.dot(self, b, out)

    def fill(self: Any, value: Any) -> None:
        """Sets every element to one number."""
        if np.ndim(value):
            raise InvalidValueError(f"fill: an array of shape {np.shape(value)} is not one number")
        self[...] = value

    def flatten(self, order: str = "C") -> A:
        """Returns a copy with one axis."""
        return self._td.copy(self._td.ravel(self, order))

    def max(
        self,
        axis: Ints | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> A:
        """Returns the largest element; NaN if any is."""
        return self._td.max(self, axis, out, keepdims, initial, where)

    def mean(
        self,
        axis: Ints | None = None,
        dtype: DtypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> A:
        """Returns the mean."""
        return self._td.mean(self, axis, dtype, out, keepdims, where=where)

    def min(
        self,
        axis: Ints | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> A:
        """Returns the smallest element; NaN if any is."""
        return self._td.min(self, axis, out, keepdims, initial, where)

    def nonzero(self) -> tuple[A, ...]:
        """Returns, for each axis, the positions of the elements that are not zero."""
        return cast(tuple[A, ...], Functions.td.nonzero(self))

    def partition(
        self: Any, kth: Ints, axis: int = -1, kind: str = "introselect", order: None = None
    ) -> None:
        """Moves the kth element to its sorted place, with no larger one before it, in place."""
        self[...] = self._td.partition(self, kth, index(axis), kind, order)

    def prod(
        self,
        axis: Ints | None = None,
        dtype: DtypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> A:
        """Returns the product."""
        return self._td.prod(self, axis, dtype, out, keepdims, initial, where)

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        """Writes values at positions that count through the array in row-major order."""
        self._td.put(self, indices, values, mode)

    def ravel(self, order: str = "C") -> A:
        """Returns the elements along one axis, as a view where NumPy gives one."""
        return self._td.ravel(self, order)

    def repeat(self, repeats: Any, axis: int | None = None) -> A:
        """Returns each slice along the axis repeated."""
        return self._td.repeat(self, repeats, axis=axis)

    def reshape(self, shape: Ints, /, *more: int, order: str = "C", copy: bool | None = None) -> A:
        """Returns the elements in another shape, given as one sequence or extent by extent."""
        return self._td.reshape(self, (shape, *more) if more else shape, order, copy=copy)

    def round(self, decimals: int = 0, out: Any = None) -> A:
        """Returns the elements rounded to this many decimals, ties to even."""
        return self._td.round(self, decimals, out)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> A:
        """Returns where each element of v would go in this sorted vector."""
        return self._td.searchsorted(self, v, side=side, sorter=sorter)

    def sort(
        self: Any, axis: int = -1, kind: str | None = None, order: None = None, **options: bool
    ) -> None:
        """Puts the elements in order, in place. The options are `stable` and `descending`."""
        self[...] = self._as_numpy(np.sort, index(axis), kind, order, **options)

    def squeeze(self, axis: Ints | None = None) -> A:
        """Returns a view without these axes of extent 1; by default without any."""
        return self._td.squeeze(self, axis)

    def std(
        self,
        axis: Ints | None = None,
        dtype: DtypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> A:
        """Returns the standard deviation."""
        return self._td.std(self, axis, dtype, out, ddof, keepdims, where=where, mean=mean)

    def sum(
        self,
        axis: Ints | None = None,
        dtype: DtypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> A:
        """Returns the sum."""
        return self._td.sum(self, axis, dtype, out, keepdims, initial, where)

    def swapaxes(self, axis1: int, axis2: int) -> A:
        """Returns a view with two axes swapped."""
        return self._td.swapaxes(self, axis1, axis2)

    def take(
        self, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
    ) -> A:
        """Returns the slices at these indices along the axis; by default of the flat array."""
        return self._td.take(self, indices, axis, out, mode)

    def tobytes(self, order: str = "C") -> bytes:
        """Downloads the elements, in row-major order or, for "F", in column-major order."""
        return np.asarray(self if order == "C" else self.ravel(order)).tobytes()

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DtypeLike | None = None,
        out: Any = None,
    ) -> A:
        """Returns the sum along a diagonal of the two axes."""
        return self._td.trace(self, offset, axis1, axis2, dtype, out)

    def transpose(self, axes: Ints | None = None, /, *more: int) -> A:
        """Returns a view with the axes in this order, by default reversed."""
        return self._td.transpose(self, (axes, *more) if more else axes)

    def var(
        self,
        axis: Ints | None = None,
        dtype: DtypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> A:
        """Returns the variance."""
        return self._td.var(self, axis, dtype, out, ddof, keepdims, where=where, mean=mean)

    def view(self: Any, dtype: DtypeLike | None = None) -> A:
        """Returns a view of all elements. The server cannot read them as another dtype."""
        if dtype is not None and as_dtype(dtype) is not self.dtype:
            raise InvalidTypeError(
                f"view: the server cannot read the bytes of {self.dtype} as {np.dtype(dtype)}; "
                "convert the numbers with astype, or download them first with np.asarray(x)",
                "UNSUPPORTED",
            )
        return cast(A, self[...])

    def _as_numpy(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> A:
        """Calls a function with NumPy's meaning, where tensord's has the standard's."""
        return cast(A, function(self, *args, **kwargs))
