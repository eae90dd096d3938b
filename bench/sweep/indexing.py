"""Reading and writing by positions and masks."""

from bench.sweep.formulas import Formula

FORMULAS = [
    "v[keys]",
    "points[keys]",
    Formula("embeddings[ids]", torch="index_select(embeddings, 0, ids)"),
    "take(x, columns, axis=1)",
    "take(x.T, columns, axis=0)",
    "table[:, [0, 3, 7, 12]]",
    "x[labels, keys % 4000]",
    "x_f64[columns[:, None], columns]",
    "take_along_axis(x, picks, axis=1)",
    Formula("row[photo[:1000]]", torch="row[photo[:1000].long()]"),
    "x[mask]",
    "x[x > 2]",
    "points[points[:, 0] > 0]",
    "table[table[:, 0] > 0]",
    Formula("nonzero(mask)", torch="nonzero(mask, as_tuple=True)"),
    Formula("flatnonzero(v > 2)", torch="nonzero(v > 2)[:, 0]"),
    "argwhere(x > 2)",
    Formula("select([x < -1, x > 1], [-x, y], 0)", torch="where(x < -1, -x, where(x > 1, y, 0))"),
    "assign(copy(x), x < 0, 0)",
    "assign(copy(x), s_[:, ::2], y[:, ::2])",
    "assign(copy(v), keys, 1)",
    "assign(copy(embeddings), ids, embeddings[0])",
    Formula(
        "at(add, zeros(1000), labels, u_f64)",
        torch="zeros(1000, dtype=float64).index_add_(0, labels, u_f64)",
    ),
    Formula(
        "at(add, zeros_like(embeddings), ids, embeddings)",
        torch="zeros_like(embeddings).index_add_(0, ids, embeddings)",
    ),
    Formula(
        "at(maximum, zeros(1000), labels, u_f64)",
        torch="zeros(1000, dtype=float64).scatter_reduce_(0, labels, u_f64, 'amax')",
    ),
]
