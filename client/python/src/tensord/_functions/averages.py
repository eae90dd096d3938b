"""Weighted means, ranges, covariances and correlations."""

from __future__ import annotations

from tensord._base.dtypes import KIND, DtypeLike, as_dtype, float64, promote
from tensord._base.errors import InvalidTypeError, InvalidValueError, ZeroWeightsError
from tensord._frontend.array import Array, Operand, detached, mutable
from tensord._functions import elementwise, statistics
from tensord._functions.complex_numbers import adjoint
from tensord._functions.extents import extent
from tensord._functions.guards import checked, matched, provided
from tensord._functions.linalg import diagonal
from tensord._functions.manipulation import broadcast_arrays, concat, expand_dims, moveaxis, squeeze
from tensord._functions.operands import cast, inputs, listed_axes, optional_inputs
from tensord._rpc.wire import Ints

_WEIGHTS_COUNT = "the weights do not sum to zero"


def average(
    a: Operand,
    axis: Ints | None = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    """Returns the weighted mean; if `returned`, also the sum of the weights."""
    if weights is None:
        [a] = inputs(a)
        mean, total = statistics.mean(a, axis=axis, keepdims=keepdims), extent(a, axis)
    else:
        a, given = inputs(a, weights)
        dtype = promote((a.dtype, given.dtype, *([] if KIND[a.dtype] in "fc" else [float64])))
        weights = cast(aligned_weights("average", a, given, axis), dtype)
        if (known := given._value.data) is not None:
            summed = tuple(listed_axes("average", axis, a.ndim)) if given.ndim == a.ndim else None
            if not known.sum(summed, dtype).all():
                raise ZeroWeightsError(f"average requires that {_WEIGHTS_COUNT}")
        total = statistics.sum(weights, axis=axis, keepdims=keepdims)
        total = provided(total, total != 0, "average", _WEIGHTS_COUNT)
        mean = statistics.sum(a * weights, axis=axis, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, detached(cast(broadcast_arrays(total, mean)[0], mean.dtype))


def aligned_weights(name: str, a: Array, weights: Array, axis: Ints | None) -> Array:
    """Returns weights for all elements, or for the positions along the axes, in the rank of a."""
    axes = listed_axes(name, axis, a.ndim)
    is_listed_in_order = axes == sorted(axes)
    if weights.ndim == a.ndim and (is_listed_in_order or weights.shape == a.shape):
        return matched(weights, a, name, "the weights and the array")
    if axis is None:
        raise InvalidTypeError(f"{name}: weights of another shape than the array's need an axis")
    if weights.ndim != len(axes):
        raise InvalidValueError(
            f"{name}: weights of rank {weights.ndim} do not suit {len(axes)} axes", "SHAPE_MISMATCH"
        )
    along = moveaxis(expand_dims(weights, range(len(axes), a.ndim)), range(len(axes)), axes)
    return matched(along, a, name, "the weights and the axes", axes)


def ptp(a: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Returns the largest element minus the smallest."""
    [a] = inputs(a)
    largest = statistics.max(a, axis=axis, keepdims=keepdims)
    return largest - statistics.min(a, axis=axis, keepdims=keepdims)


def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: DtypeLike | None = None,
) -> Array:
    """Returns the covariances of the variables in m and y, which are rows if `rowvar`.

    `fweights` says how often each observation was made, and `aweights` how much it matters.
    """
    if ddof is not None and ddof != int(ddof):
        raise InvalidValueError(f"cov: ddof must be an integer, not {ddof}")
    ddof = int(not bias) if ddof is None else ddof
    m, y, fweights, aweights = optional_inputs(m, y, fweights, aweights)
    x = _variables(m, y, rowvar, dtype)
    if fweights is None and aweights is None:
        x = weighted = x - statistics.mean(x, axis=1, keepdims=True)
        freedom = cast(extent(x, 1), float64) - ddof
    else:
        if fweights is not None:
            fweights = _observation_weights(x, fweights, "fweights")
            claim = "fweights are integers"
            fweights = checked(fweights, lambda w: w % 1 == 0, "cov", claim, InvalidTypeError)
        importance = 1.0 if aweights is None else _observation_weights(x, aweights, "aweights")
        weights = cast(
            elementwise.multiply(1 if fweights is None else fweights, importance), float64
        )
        total = statistics.sum(weights)
        total = provided(total, total != 0, "cov", _WEIGHTS_COUNT)
        x = cast(x - statistics.sum(x * weights, axis=1, keepdims=True) / total, x.dtype)
        weighted = x * weights
        freedom = total - ddof * statistics.sum(weights * importance) / total
    products = x @ adjoint(weighted)
    scale = 1 / elementwise.maximum(freedom, 0)
    result = cast(products * scale, products.dtype)
    return mutable(detached(squeeze(result)))


def corrcoef(
    x: Operand, y: Operand | None = None, rowvar: bool = True, *, dtype: DtypeLike | None = None
) -> Array:
    """Returns Pearson's correlation coefficients of the variables, which are as in `cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = elementwise.sqrt(elementwise.real(diagonal(c)))
    c = c / deviations[:, None] / deviations
    # Rounding can carry a coefficient past 1.
    real = elementwise.clip(elementwise.real(c), -1, 1)
    return (
        real + 1j * elementwise.clip(elementwise.imag(c), -1, 1) if KIND[c.dtype] == "c" else real
    )


def _variables(m: Array, y: Array | None, rowvar: bool, dtype: DtypeLike | None) -> Array:
    """Returns a matrix with a row for each variable."""
    given = [m] if y is None else [m, y]
    if any(part.ndim > 2 for part in given):
        raise InvalidValueError("cov: the data has more than 2 axes", "SHAPE_MISMATCH")
    dtype = (
        promote([float64, *(part.dtype for part in given)]) if dtype is None else as_dtype(dtype)
    )
    if KIND[dtype] not in "fc":
        raise InvalidTypeError(f"cov: {dtype} is not a floating-point dtype", "DTYPE_UNSUPPORTED")
    rows = []
    for index, part in enumerate(given):
        # NumPy takes a y of one row for one variable, whatever `rowvar` says.
        has_columns = part.ndim == 2 and not rowvar and (index == 0 or part.shape[0] != 1)
        part = part.T if has_columns else expand_dims(part, range(2 - part.ndim))
        rows.append(cast(part, dtype))
    return rows[0] if y is None else concat(rows)


def _observation_weights(x: Array, weights: Array, what: str) -> Array:
    if weights.ndim != 1:
        raise InvalidValueError(f"cov: {what} must be a vector", "SHAPE_MISMATCH")
    weights = checked(weights, lambda w: ~(w < 0), "cov", f"{what} are not negative")
    return matched(weights, x.T, "cov", f"{what} and a variable", [0])
