"""The `linalg` extension. Matrices lie in the last two axes, and the others are batches.

Like all work, a decomposition is deferred: `LinAlgError` comes when its result is first needed.
Inside a `try`, however, `inv`, `solve` and `cholesky` raise it at once.
"""

from tensord._base.errors import LinAlgError
from tensord._functions.least_squares import lstsq
from tensord._functions.linalg import (
    cholesky,
    cross,
    det,
    diagonal,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    matrix_norm,
    matrix_power,
    matrix_rank,
    outer,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
    trace,
    vector_norm,
)
from tensord._functions.norms import cond, norm
from tensord._functions.products import matmul, matrix_transpose, multi_dot, tensordot, vecdot

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
