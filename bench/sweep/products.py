"""Matrix products and contractions."""

from bench.sweep.formulas import Formula

FORMULAS = [
    "a @ a.T",
    "a.T @ x[:1000, :1000]",
    "a[:, ::2] @ x[:500, :1000]",
    "embeddings.T @ embeddings",
    "tall_f64.T @ tall_f64",
    "points.T @ points",
    "points @ points[:3]",
    "table @ table[:20]",
    "embeddings[:2000] @ embeddings[2000:4000].T",
    "big @ row",
    "row @ big",
    "big_f64.T @ big_f64[0, :2000]",
    "dot(x.ravel(), y.ravel())",
    "batch_3x3 @ batch_3x3",
    "batch_4x4 @ batch_4x4[:, :, :1]",
    "batch_32x32 @ batch_32x32.mT",
    "heads @ heads.mT",
    "a_c64 @ a_c64",
    Formula(
        "a_f16 @ a_f16", numpy="astype(astype(a_f16, float32) @ astype(a_f16, float32), float16)"
    ),
    "a_i32 @ a_i32",
    "outer(column[:, 0], row)",
    "kron(a[:60, :60], x[:50, :50])",
    "einsum('ij,ij->i', x, y)",
    "einsum('bij,bj->bi', batch_32x32, batch_32x32[:, 0])",
    "tensordot(cube, cube[0], 1)",
    "linalg.cross(points, points[:1])",
]
