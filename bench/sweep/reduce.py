"""Reductions and scans."""

from bench.sweep.formulas import Formula

FORMULAS = [
    # Transposed and strided.
    "sum(big.T)",
    "sum(big.T, axis=0)",
    "sum(big.T, axis=1)",
    "max(big.T, axis=0)",
    "mean(big_f64.T, axis=1)",
    "argmax(big.T, axis=0)",
    "var(big.T, axis=0)",
    "sum(big[:, ::2], axis=1)",
    "sum(big[::2], axis=0)",
    # Short axes, and batches.
    "sum(points, axis=1)",
    "mean(points, axis=0)",
    "max(points, axis=1)",
    "min(points, axis=0)",
    "argmin(points, axis=1)",
    "std(table, axis=0)",
    "mean(table, axis=1)",
    "sum(cube, axis=1)",
    "max(cube, axis=(0, 2))",
    "mean(big_images, axis=(2, 3))",
    "var(big_images, axis=(0, 2, 3))",
    # Functions.
    "argmax(x, axis=0)",
    "argmin(x)",
    "std(x, axis=1)",
    "prod(1 + x / 1000, axis=1)",
    "sum(x * y)",
    "max(abs(x - y))",
    Formula("logsumexp(x, axis=1)", torch="logsumexp(x, 1)"),
    "linalg.norm(embeddings, axis=1)",
    "linalg.norm(big_f64)",
    # Dtypes.
    "sum(big_f64, axis=0)",
    "sum(big_f16, axis=1)",
    Formula("mean(x_bf16, axis=0)", numpy=""),
    "sum(x_i32, axis=1)",
    "max(x_i64, axis=0)",
    "max(photo, axis=2)",
    "sum(photo, axis=(0, 1))",
    "sum(mask, axis=0)",
    "any(x > 4, axis=1)",
    "sum(big_c64, axis=1)",
    # Scans.
    "cumsum(v_f64, axis=0)",
    "cumsum(x, axis=0)",
    "cumsum(points, axis=1)",
    "cumsum(x_i64.T, axis=1)",
    Formula("maximum.accumulate(v)", torch="cummax(v, 0).values"),
]
