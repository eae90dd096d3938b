"""Polynomials, whose coefficients come in the order of falling powers."""

from __future__ import annotations

from typing import Any

from tensord._base.dtypes import KIND, int64, promote
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, detached
from tensord._functions import statistics
from tensord._functions.creation import zeros, zeros_like
from tensord._functions.data_types import finfo
from tensord._functions.elementwise import sqrt
from tensord._functions.extents import extent, is_empty
from tensord._functions.guards import matched, provided
from tensord._functions.least_squares import Fit
from tensord._functions.linalg import inv
from tensord._functions.manipulation import broadcast_arrays, flip
from tensord._functions.operands import cast, inputs, optional_inputs


def vander(x: Operand, N: int | None = None, increasing: bool = False) -> Array:
    """Returns a row of the first N powers for each element; by default a square matrix."""
    [x] = inputs(x)
    if x.ndim != 1:
        raise InvalidValueError("vander: x must be a vector", "SHAPE_MISMATCH")
    count = x.shape[0] if N is None else N
    factors = broadcast_arrays(x, zeros((count, 1), device=x.device))[0]
    dtype = promote((x.dtype, int64))
    powers = statistics.cumulative_prod(factors[1:], axis=0, dtype=dtype, include_initial=True)
    return detached((powers[:count] if increasing else flip(powers[:count], axis=0)).T)


def polyval(p: Operand, x: Operand) -> Array:
    """Returns the polynomial at x, by Horner's rule."""
    p, x = inputs(p, x)
    total = zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def polyfit(
    x: Operand,
    y: Operand,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Operand | None = None,
    cov: bool | str = False,
) -> Any:
    """Returns the polynomial that fits the points by least squares; one for each column of y.

    `w` multiplies the residuals. `full` adds the last three results of `linalg.lstsq`, and `rcond`.
    Otherwise `cov` adds the coefficients' covariance, scaled by the residuals unless "unscaled".
    """
    x, y, w = (
        v if v is None or KIND[v.dtype] in "fc" else v + 0.0 for v in optional_inputs(x, y, w)
    )
    if deg < 0:
        raise InvalidValueError(f"polyfit: the degree must not be negative, as {deg} is")
    if x.ndim != 1 or is_empty(x) or y.ndim not in (1, 2) or (w is not None and w.ndim != 1):
        raise InvalidTypeError(
            "polyfit: x and w must be vectors with elements, and y a vector or a matrix"
        )
    x, terms = provided(x, extent(x) > 0, "polyfit", "x has elements"), int(deg) + 1
    targets = y if y.ndim == 2 else y[:, None]
    targets = matched(targets, x, "polyfit", "x and a column of y", [0], InvalidTypeError)
    powers = vander(x, terms)
    if w is not None:
        w = matched(w, x, "polyfit", "x and w", [0], InvalidTypeError)[:, None]
        powers = cast(powers * w, powers.dtype)
        targets = cast(targets * w, targets.dtype)
    # Columns of one length make the problem better conditioned.
    lengths = sqrt(statistics.sum(powers * powers, axis=0))
    powers = powers / lengths
    epsilon = finfo(x.dtype).eps
    fit = Fit(powers, targets, extent(x) * epsilon if rcond is None else rcond)
    coefficients = fit.solution / lengths[:, None]
    coefficients = coefficients if y.ndim == 2 else detached(coefficients[:, 0])
    if full:
        rcond = x.shape[0] * x.dtype.type(epsilon) if rcond is None else rcond
        return coefficients, fit.determined_residuals(), fit.rank, fit.singular_values, rcond
    if not cov:
        return coefficients

    covariance = inv(powers.T @ powers) / (lengths[:, None] * lengths)
    covariance = covariance if y.ndim == 1 else detached(covariance[..., None])
    if cov == "unscaled":
        return coefficients, covariance
    claim = "the points determine the coefficients, and outnumber them"
    residuals = provided(fit.residuals(), fit.is_overdetermined(), "polyfit", claim)
    return coefficients, covariance * (residuals / (extent(x) - terms))
