"""Gradients of functions, as in JAX. The server does the differentiating."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensord._base.dtypes import KIND
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, hold, session_of, value_of
from tensord._frontend.device import Device
from tensord._lazy import steps
from tensord._lazy.graph import Value
from tensord._rpc import wire


def stop_gradient(x: Operand, /) -> Array:
    """Returns the same elements, which `grad` takes for constants."""
    return apply(wire.STOP_GRADIENT, x)


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Returns a function that gives the gradient of `fun`; see `value_and_grad`.

    With `has_aux` it gives the pair of the gradient and the second thing that `fun` returned.
    """
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun)
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient_of


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Returns a function that gives the pair of the value of `fun` and its gradient.

    Both are deferred like any other array. What `fun` writes to the session is committed when it
    returns. It may print arrays and branch on them, but downloading one that depends on the
    chosen arguments raises, since the copy would have no gradient.

    Args:
        fun: Returns a real floating-point array of rank 0.
        argnums: The position of the argument to differentiate by, or several, which make the
            gradient a tuple. Each argument is a real floating-point array, or lists, tuples and
            dicts of them, and its gradient has the same structure.
        has_aux: `fun` returns a pair, whose first member is to be differentiated.
    """
    several = isinstance(argnums, Sequence)
    positions = wire.ints(argnums)

    @functools.wraps(fun)
    def value_and_gradient_of(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        chosen = _resolve(positions, len(args))
        trees = tuple(args[position] for position in chosen)
        leaves = list(_leaves(trees))
        session = session_of([*leaves, *args, *kwargs.values()])
        session._connection.check_open()
        with session._scheduler.lock:
            variables = [_variable(session, leaf) for leaf in leaves]
            replaced = _rebuilt(trees, (hold(session, value) for value in variables))
            arguments = list(args)
            for position, tree in zip(chosen, replaced, strict=True):
                arguments[position] = tree
            with session._scheduler.differentiating(variables):
                returned = fun(*arguments, **kwargs)
                y = _number(session, _first_of_pair(returned) if has_aux else returned)
                values = steps.gradient(y, variables) if variables else []
                gradients = _rebuilt(trees, (hold(session, value) for value in values))
                value = hold(session, steps.copy(y))
        return (value, returned[1]) if has_aux else value, gradients if several else gradients[0]

    return value_and_gradient_of


def _resolve(positions: Sequence[int], count: int) -> list[int]:
    for position in positions:
        if not -count <= position < count:
            raise InvalidTypeError(
                f"grad: argnums has {position}, but {count} positional arguments were given"
            )
    chosen = [position % count for position in positions]
    if len(set(chosen)) < len(chosen):
        raise InvalidValueError(f"grad: argnums names an argument twice: {tuple(positions)}")
    return chosen


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(branch)
    elif tree is not None:
        yield tree


def _rebuilt(tree: Any, leaves: Iterator[Array]) -> Any:
    """Returns the same structure with other leaves."""
    if isinstance(tree, dict):
        return {key: _rebuilt(branch, leaves) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [_rebuilt(branch, leaves) for branch in tree]
        return getattr(tree, "_make", type(tree))(branches)
    return None if tree is None else next(leaves)


def _variable(session: Device, leaf: Any) -> Value:
    """Returns a copy, so that other uses of the same array count as constants."""
    value = value_of(session, leaf)
    if KIND[value.dtype] != "f":
        raise InvalidTypeError(
            f"grad: only real floating-point arguments have gradients, not {value.dtype}",
            "DTYPE_UNSUPPORTED",
        )
    return steps.record_typed(wire.IDENTITY, (value,), value.dtype, value.shape)


def _first_of_pair(returned: Any) -> Any:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise InvalidTypeError("grad: with has_aux the function must return a pair")
    return returned[0]


def _number(session: Device, result: Any) -> Value:
    if not isinstance(result, Array | float):
        raise InvalidTypeError(
            f"grad: the function must return an array of rank 0, not {type(result).__name__}"
        )
    value = value_of(session, result)
    if KIND[value.dtype] != "f" or value.shape:
        raise InvalidTypeError(
            "grad: the function must return one real floating-point number, "
            f"not {value.dtype} of shape {value.shape}",
            "SHAPE_MISMATCH" if value.shape else "DTYPE_UNSUPPORTED",
        )
    return value
