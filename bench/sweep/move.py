"""Copies that rearrange elements, and new arrays."""

from bench.sweep.formulas import Formula

FORMULAS = [
    "ascontiguousarray(x_f64.T)",
    "ascontiguousarray(x_f16.T)",
    "ascontiguousarray(x_c64.T)",
    "ascontiguousarray(points.T)",
    "ascontiguousarray(permute_dims(photo, (2, 0, 1)))",
    "ascontiguousarray(permute_dims(cube, (2, 1, 0)))",
    "ascontiguousarray(swapaxes(tokens.reshape(32, 256, 12, 64), 1, 2))",
    "ascontiguousarray(x[:, ::2])",
    "ascontiguousarray(photo[::2, ::2])",
    Formula("ascontiguousarray(x[:, ::-1])", torch="flip(x, (1,))"),
    Formula("ascontiguousarray(photo[..., ::-1])", torch="flip(photo, (2,))"),
    Formula("ascontiguousarray(rot90(photo))", torch="rot90(photo).contiguous()"),
    "concatenate([x, y], axis=1)",
    "concatenate([points, points[:, :1]], axis=1)",
    "stack([x, y])",
    "stack([v, v, v], axis=1)",
    "tile(row, (2000, 1))",
    "tile(points, (1, 2))",
    "repeat(v, 2)",
    "repeat(embeddings, 2, axis=0)",
    "repeat(u, labels % 5)",
    "roll(x, 7, 1)",
    Formula("pad(x, 2)", torch="nn.pad(x, (2, 2, 2, 2))"),
    Formula("pad(x, 2, 'reflect')", torch="nn.pad(x[None], (2, 2, 2, 2), 'reflect')[0]"),
    "triu(x)",
    "delete(table, 3, axis=1)",
    "arange(4_000_000)",
    Formula("linspace(0, 1, 4_000_000)", torch="linspace(0, 1, 4_000_000, dtype=float64)"),
]
