"""The arrays that the sweep's formulas name.

A peer should take a millisecond or more, which is well over a round trip, so a short shape is a
short axis of a large array. Floats are f32 unless the name says otherwise.
"""

from typing import Any

import ml_dtypes
import numpy as np

from bench.cases import Input

MATRIX, HALF_MATRIX = (2000, 4000), (2000, 2000)
MILLION = 1_000_000


def above_zero(numbers: Any) -> Any:
    return np.abs(numbers) + 0.5


def with_gaps(numbers: Any) -> Any:
    """One in twenty is NaN."""
    return np.where(np.abs(numbers) < 0.063, np.nan, numbers)


def definite(matrices: Any) -> Any:
    """Symmetric, positive definite and well conditioned."""
    side = matrices.shape[-1]
    return matrices @ matrices.mT / side + np.eye(side)


def invertible(matrices: Any) -> Any:
    """Well conditioned, and with the large elements off the diagonal, so that LU must pivot."""
    side = matrices.shape[-1]
    return matrices / np.sqrt(side) + 6 * np.roll(np.eye(side), 1, axis=0)


INPUTS = {
    wanted.name: wanted
    for wanted in (
        # Matrices, in every kind of dtype.
        Input("x", MATRIX),
        Input("y", MATRIX),
        Input("x_f64", HALF_MATRIX, np.float64),
        Input("y_f64", HALF_MATRIX, np.float64),
        Input("x_f16", MATRIX, np.float16),
        Input("x_bf16", MATRIX, ml_dtypes.bfloat16),
        Input("x_i32", MATRIX, np.int32, 1000),
        Input("x_i64", HALF_MATRIX, np.int64, 1000),
        Input("x_c64", HALF_MATRIX, np.complex64),
        Input("y_c64", HALF_MATRIX, np.complex64),
        Input("x_c128", (1000, 2000), np.complex128),
        Input("mask", MATRIX, np.bool_, 2),
        Input("amounts", MATRIX, then=above_zero),
        Input("gappy", HALF_MATRIX, np.float64, then=with_gaps),
        Input("row", MATRIX[1:]),
        Input("column", (MATRIX[0], 1)),
        # Larger ones, for calls that only read.
        Input("big", (4000, 4000)),
        Input("big_f64", MATRIX, np.float64),
        Input("big_f16", (8000, 4000), np.float16),
        Input("big_c64", MATRIX, np.complex64),
        Input("big_images", (64, 256, 28, 28)),
        # Short axes, and batches.
        Input("points", (2 * MILLION, 3)),
        Input("table", (200_000, 20), np.float64),
        Input("embeddings", (50_000, 128)),
        Input("cube", (200, 200, 200)),
        Input("photo", (2160, 3840, 3), np.uint8, 256),
        Input("images", (32, 64, 56, 56)),
        Input("tokens", (32, 256, 768)),
        # Vectors.
        Input("v", (4 * MILLION,)),
        Input("v_f64", (2 * MILLION,), np.float64),
        Input("u", (MILLION,)),
        Input("u_f64", (MILLION,), np.float64),
        Input("u_c64", (1 << 20,), np.complex64),
        Input("ordered", (100_000,), then=np.sort),
        Input("knots", (1000,), np.float64, then=np.sort),
        Input("taps", (101,), np.float64),
        Input("labels", (MILLION,), np.int64, 1000),
        Input("keys", (MILLION,), np.int64, MILLION),
        Input("few_keys", (100_000,), np.int64, MILLION),
        Input("ids", (50_000,), np.int64, 50_000),
        Input("columns", (2000,), np.int64, 2000),
        Input("picks", (2000, 500), np.int64, 4000),
        # For products and factorisations.
        Input("a", (1000, 1000), then=invertible),
        Input("a_f64", (1000, 1000), np.float64, then=invertible),
        Input("a_c64", (500, 500), np.complex64, then=invertible),
        Input("a_f16", (250, 250), np.float16),
        Input("a_i32", (300, 300), np.int32, 100),
        Input("spd_f64", (1000, 1000), np.float64, then=definite),
        Input("tall_f64", (20_000, 100), np.float64),
        Input("batch_3x3", (50_000, 3, 3), np.float64, then=invertible),
        Input("spd_3x3", (20_000, 3, 3), np.float64, then=definite),
        Input("batch_4x4", (200_000, 4, 4), then=invertible),
        Input("batch_32x32", (4000, 32, 32), then=invertible),
        Input("heads", (8, 12, 256, 64)),
    )
}
