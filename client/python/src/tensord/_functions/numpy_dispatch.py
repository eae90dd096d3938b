"""Joins NumPy's functions and tensord's of the same name.

NumPy's run on the server or refuse. tensord's also take the arguments that only NumPy's declare.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensord._base.errors import InvalidTypeError
from tensord._frontend.array import Array
from tensord._frontend.methods import Functions
from tensord._functions.outputs import into
from tensord._rpc.wire import Traceable

Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_SUBMODULES = {"numpy.linalg": "linalg", "numpy.fft": "fft"}
_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default
# Their job is to put elements into a file or a string of this process.
_DOWNLOADING = frozenset(
    [
        np.save,
        np.savez,
        np.savez_compressed,
        np.savetxt,
        np.array2string,
        np.array_repr,
        np.array_str,
    ]
)

_variants: dict[Function, Function] = {}


def install(namespace: ModuleType) -> None:
    """Lets arrays reach the public namespace, and gives its functions NumPy's arguments."""
    Functions.td = namespace
    Functions.call_ufunc = _call_ufunc
    Functions.call_function = _call_function
    for module, numpys in (namespace, np), (namespace.linalg, np.linalg), (namespace.fft, np.fft):
        for name in module.__all__:
            ours, theirs = getattr(module, name), vars(numpys).get(name)
            if inspect.isfunction(ours) and theirs and not isinstance(theirs, np.ufunc):
                function = _with_numpys_arguments(ours, theirs)
                function.__module__, function.__qualname__ = module.__name__, name  # For pickle.
                setattr(module, name, function)


def serves(theirs: Function) -> Callable[[F], F]:
    """Has a function answer for one of NumPy's whose namesake in the standard means another."""

    def register(ours: F) -> F:
        _variants[theirs] = ours
        return ours

    return register


def counterpart(theirs: Any) -> Function | None:
    """Returns the function that answers for one of NumPy's, if there is one."""
    if theirs in _variants:
        return _variants[theirs]
    name = theirs.__name__
    namespace = Functions.td
    # Other packages have ufuncs too, and NumPy other modules, whose names may mean something else.
    if getattr(theirs, "__module__", None) in _SUBMODULES:
        namespace = getattr(namespace, _SUBMODULES[theirs.__module__])
    elif name != "erf" and not any(
        getattr(module, name, None) is theirs for module in (np, np.lib.stride_tricks)
    ):
        return None
    return getattr(namespace, name) if name in namespace.__all__ else None


def _with_numpys_arguments(ours: Function, theirs: Function) -> Function:
    """Returns `ours`, which takes a call that does not fit its parameters as NumPy's namesake."""
    parameters = inspect.signature(ours).parameters.values()
    most = sum(p.kind in _POSITIONAL for p in parameters)
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}

    @functools.wraps(ours)
    def function(*args: Any, **kwargs: Any) -> Any:
        if (len(args) <= most or is_variadic) and (keywords.issuperset(kwargs) or takes_any):
            return ours(*args, **kwargs)
        route = _route(theirs)
        route.check(args, kwargs)
        return route.call(args, kwargs)

    return function


def _call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    for operand in (*inputs, *options.get("out", ())):
        if _is_foreign(type(operand), "__array_ufunc__"):
            return NotImplemented
    ours, keywords = _ufunc_route(ufunc, method)
    if not options:
        return ours(*inputs)
    if unknown := options.keys() - keywords:
        raise _refusal(f"the ufunc {ufunc.__name__} with {min(unknown)}=")
    return ours(*inputs, **{key: value for key, value in options.items() if value is not _NO_VALUE})


def _call_function(
    array: Array,
    function: Function,
    types: Collection[type],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    for kind in types:
        if _is_foreign(kind, "__array_function__"):
            return NotImplemented
    if function in _DOWNLOADING:
        return function(*map(_downloaded, args), **{k: _downloaded(v) for k, v in kwargs.items()})
    return _route(function).call(args, kwargs, array.device)


def _is_foreign(kind: type, protocol: str) -> bool:
    """Returns whether a type has its own answer to the protocol, and so must get its turn."""
    native = getattr(np.ndarray, protocol)
    return not issubclass(kind, Traceable) and getattr(kind, protocol, native) is not native


def _downloaded(argument: Any) -> Any:
    return np.asarray(argument) if isinstance(argument, Array) else argument


@functools.cache
def _ufunc_route(ufunc: np.ufunc, method: str) -> tuple[Function, frozenset[str]]:
    ours = counterpart(ufunc)
    if method != "__call__":
        ours = getattr(ours, method, None)
    if ours is None:
        raise _refusal(f"the ufunc {ufunc.__name__}.{method}".removesuffix(".__call__"))
    return ours, frozenset(inspect.signature(ours).parameters)


class _Route:
    """How the arguments of one of NumPy's functions become those of its counterpart.

    The parameters that the counterpart requires, or takes only by position, correspond by their
    order. The rest correspond by name, and one that it lacks must have NumPy's default.
    """

    def __init__(self, theirs: Function) -> None:
        self._label = f"{theirs.__module__}.{theirs.__name__}"
        found = counterpart(theirs)
        if found is None:
            raise _refusal(self._label)
        self._ours = inspect.unwrap(found)
        ours = inspect.signature(found).parameters
        try:
            self._signature = inspect.signature(theirs)
        except ValueError:  # NumPy before 2.4 gives no signature for its functions in C.
            self._signature = inspect.signature(found)
        numpys = self._signature.parameters
        self._names = [p.name for p in numpys.values() if p.kind in _POSITIONAL]
        self._defaults = {p.name: p.default for p in numpys.values()}
        self._is_variadic = any(p.kind is p.VAR_POSITIONAL for p in numpys.values())
        leading = [
            p
            for p in ours.values()
            if p.kind is p.POSITIONAL_ONLY or (p.kind in _POSITIONAL and p.default is p.empty)
        ]
        self._leading = self._names[: len(leading)]
        self._keywords = ours.keys() - {p.name for p in leading}
        # These take the array as `like=`, which NumPy does not pass on.
        self._creates = "like" in numpys and "device" in ours

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raises unless the arguments fit NumPy's signature."""
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidTypeError(f"{self._ours.__name__}: {error}") from None

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any], device: object = None) -> Any:
        """Calls the counterpart with arguments that fit NumPy's signature."""
        if self._is_variadic or len(args) > len(self._names):
            positional, given = list(args), dict(kwargs)
        else:
            positional, given = [], dict(zip(self._names, args, strict=False), **kwargs)
        positional += [given.pop(name) for name in self._leading if name in given]
        out = None if "out" in self._keywords else given.pop("out", None)
        keywords = {"device": device} if self._creates else {}
        for name, value in given.items():
            default = self._defaults.get(name, _NO_VALUE)
            if value is default or (type(value) is str and value == default):
                continue
            if name in self._keywords:
                keywords[name] = value
            elif not self._holds_anyway(name, value, positional):
                raise _refusal(f"{self._label} with {name}=")
        result = self._ours(*positional, **keywords)
        return result if out is None else into(out, result)

    def _holds_anyway(self, name: str, value: object, positional: Sequence[object]) -> bool:
        """Arrays have no subclasses, and are row-major unless a view is passed on uncopied."""
        if name != "order":
            return name == "subok"
        has_view = any(isinstance(x, Array) and x._view is not None for x in positional)
        return value == "C" and not (has_view and "copy" in self._keywords)


_route = functools.cache(_Route)


def _refusal(what: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"tensord cannot run {what} on the server. For NumPy to run it here, download the array "
        "first with np.asarray(x)",
        "UNSUPPORTED",
    )
