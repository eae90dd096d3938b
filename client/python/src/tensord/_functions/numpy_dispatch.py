"""NumPy's functions on tensord arrays: each runs on the server or refuses, and none downloads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tensord as td
from tensord._base.errors import InvalidTypeError
from tensord._frontend.methods import Functions
from tensord._lazy.inference import FUNCTIONS

# NumPy's names for what tensord has under the standard's.
_RENAMED = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "around": "round",
    "concatenate": "concat",
    "conjugate": "conj",
    "fabs": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}
_RENAMED_PARAMETERS = {"ddof": "correction", "a_min": "min", "a_max": "max", "reps": "repetitions"}
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}

# Functions that mean the same in both, given the parameters that tensord's have.
_ALIKE = {
    "numpy": (
        "all allclose amax amin any argmax argmin around astype broadcast_to clip concatenate "
        "count_nonzero cumulative_prod cumulative_sum diff empty_like expand_dims flip full_like "
        "imag isclose isin matrix_transpose max mean min moveaxis nan_to_num nonzero ones_like "
        "prod real repeat reshape roll round searchsorted squeeze stack std sum take "
        "take_along_axis tensordot tile tril triu unique_all unique_counts unique_inverse "
        "unique_values unstack var zeros_like"
    ),
    "numpy.linalg": " ".join(set(td.linalg.__all__) - {"LinAlgError"}),
    "numpy.fft": "fft ifft rfft irfft hfft ihfft fftn ifftn rfftn irfftn fftshift ifftshift",
}


def _flat_unless(axis: int | None, a: Any) -> Any:
    return td.reshape(a, -1) if axis is None else a


def _dot(a: Any, b: Any) -> td.Array:
    if 0 in (np.ndim(a), np.ndim(b)):
        return td.multiply(a, b)
    return td.tensordot(a, b, axes=([-1], [-min(np.ndim(b), 2)]))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> td.Array:
    if ord is None or (np.ndim(x) == 1 if axis is None else np.ndim(axis) == 0):
        return td.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    if axis is not None or np.ndim(x) != 2:
        raise _refusal("numpy.linalg.norm over these axes")
    return td.linalg.matrix_norm(x, keepdims=keepdims, ord=ord)


def _array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(td.all(td.equal(a1, a2)))


def _swapaxes(a: Any, axis1: int, axis2: int) -> td.Array:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return td.permute_dims(a, order)


def _sorter(sort: Callable[..., td.Array]) -> Callable[..., td.Array]:
    def adapted(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> td.Array:
        return sort(_flat_unless(axis, a), axis=axis or 0)

    return adapted


# Functions that need more than renaming. Each takes NumPy's parameters, or the first few.
_ADAPTED: dict[Callable[..., Any], Callable[..., Any]] = {
    np.argsort: _sorter(td.argsort),
    np.array_equal: _array_equal,
    np.broadcast_arrays: td.broadcast_arrays,
    np.copy: lambda a: td.asarray(a, copy=True),
    np.cumprod: lambda a, axis=None, dtype=None: td.cumulative_prod(
        _flat_unless(axis, a), axis=axis, dtype=dtype
    ),
    np.cumsum: lambda a, axis=None, dtype=None: td.cumulative_sum(
        _flat_unless(axis, a), axis=axis, dtype=dtype
    ),
    np.dot: _dot,
    np.einsum: lambda subscripts, *operands, optimize=False: td.einsum(subscripts, *operands),
    np.iscomplexobj: lambda x: td.isdtype(x.dtype, "complex floating"),
    np.linalg.norm: _norm,
    np.meshgrid: td.meshgrid,
    np.ndim: lambda a: a.ndim,
    np.outer: lambda a, b: td.linalg.outer(td.reshape(a, -1), td.reshape(b, -1)),
    np.pad: td.pad,
    np.ravel: lambda a: td.reshape(a, -1),
    np.result_type: td.result_type,
    np.shape: lambda a: a.shape,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.sort: _sorter(td.sort),
    np.swapaxes: _swapaxes,
    np.transpose: lambda a, axes=None: a.T if axes is None else td.permute_dims(a, axes),
    np.where: lambda condition, *choices: (
        td.where(condition, *choices) if choices else td.nonzero(condition)
    ),
}

# NumPy before 2.4 gives no signature for its functions in C.
_SIGNATURES = {
    np.concatenate: inspect.signature(lambda arrays, /, axis=0, out=None, *, dtype=None: None),
    np.empty_like: inspect.signature(lambda prototype, /, dtype=None: None),
}


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """Implements `__array_ufunc__`."""
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    # Other packages have ufuncs too, whose names may mean something else.
    if getattr(np, ufunc.__name__, None) is ufunc or name == "erf":
        if (
            method == "__call__"
            and not options
            and (name in FUNCTIONS or name in ("matmul", "vecdot"))
        ):
            return getattr(td, name)(*inputs)
        if method == "reduce" and name in _REDUCTIONS:
            given = {
                key: value for key, value in options.items() if key != "dtype" or value is not None
            }
            return _call(
                f"numpy.{name}.reduce", getattr(td, _REDUCTIONS[name]), inputs, {"axis": 0, **given}
            )
    called = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
    raise _refusal(f"the ufunc {called}" + "".join(f" with {key}=" for key in options))


def call_function(
    array: Any, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Implements `__array_function__`."""
    module, name = function.__module__, function.__name__
    label = f"{module}.{name}"
    if function in _ADAPTED:
        return _call(label, _ADAPTED[function], args, kwargs)
    if name not in _ALIKE.get(module, "").split():
        raise _refusal(label)
    namespace = td if module == "numpy" else getattr(td, module.removeprefix("numpy."))
    ours = getattr(namespace, _RENAMED.get(name, name))
    theirs = _SIGNATURES.get(function) or inspect.signature(function)

    # The leading parameters correspond by position, and the rest by name.
    parameters = inspect.signature(ours).parameters.values()
    leading = list(theirs.parameters)[: sum(p.default is p.empty for p in parameters)]
    given = theirs.bind(*args, **kwargs).arguments
    if not all(key in given for key in leading):
        raise _refusal(f"{label} with these arguments")
    positional = [given.pop(key) for key in leading]
    keywords = {
        _RENAMED_PARAMETERS.get(key, key): value
        for key, value in given.items()
        if value is not theirs.parameters[key].default
    }
    return _call(label, ours, positional, keywords)


def _call(
    label: str, ours: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as error:
        raise _refusal(f"{label} with these arguments ({error})") from None
    return ours(*args, **kwargs)


def _refusal(what: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"tensord cannot run {what} on the server. Use the functions of the tensord module, or "
        "download the array first with np.asarray(x)",
        "UNSUPPORTED",
    )


Functions.td = td
Functions.call_ufunc = call_ufunc
Functions.call_function = call_function
