"""Factorisations and solvers, of one large matrix and of batches of tiny ones."""

from typing import Any

import numpy as np

from bench.sweep.formulas import Formula


def unsigned(factor: Any, *_: Any) -> Any:
    """A vector of a factor may point either way."""
    return np.abs(factor)


FORMULAS = [
    "linalg.solve(a_f64, a_f64[0])",
    "linalg.solve(a, x[:1000, :1000])",
    "linalg.solve(a_c64, a_c64[0])",
    "linalg.inv(a_f64)",
    "linalg.inv(spd_f64[:300, :300])",
    "linalg.cholesky(spd_f64)",
    "linalg.slogdet(a_f64)",
    Formula("linalg.qr(a_f64)", essence=unsigned),
    Formula("linalg.qr(tall_f64)", essence=unsigned),
    Formula("linalg.eigh(spd_f64[:600, :600])", essence=unsigned),
    "linalg.eigvalsh(spd_f64)",
    Formula("linalg.svd(x_f64[:400, :400])", essence=unsigned),
    Formula("linalg.svd(tall_f64[:5000], full_matrices=False)", essence=unsigned),
    Formula("linalg.eigvals(x_f64[:200, :200])", essence=lambda values, _: np.sort(abs(values))),
    "linalg.lstsq(tall_f64[:, :50], tall_f64[:, 50:51])[0]",
    "linalg.svdvals(x_f64[:600, :600])",
    "linalg.pinv(x_f64[:500, :200])",
    "linalg.inv(batch_3x3)",
    "linalg.det(batch_3x3)",
    "linalg.solve(batch_3x3, batch_3x3[:, :, :1])",
    "linalg.inv(batch_4x4)",
    "linalg.cholesky(spd_3x3)",
    Formula("linalg.eigh(spd_3x3)", essence=unsigned),
    "linalg.svdvals(spd_3x3)",
    Formula("linalg.qr(spd_3x3)", essence=unsigned),
    Formula("linalg.svd(table[:8000, :8].reshape(-1, 8, 8))", essence=unsigned),
    "linalg.inv(batch_32x32[:1000])",
]
