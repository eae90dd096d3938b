"""Arithmetic, comparisons and casts, element by element."""

from bench.sweep.formulas import Formula

FORMULAS = [
    # Layouts.
    "x * 2 + 1",
    "x.T + y.T",
    "x_f64 + y_f64.T",
    "x[:, ::2] * y[:, 1::2]",
    "x[1:-1, 2:] - x[1:-1, :-2]",
    "(x - column) / 3",
    "column * row",
    "points * points[0]",
    "points / points[:, :1]",
    "images * images[0, :, :1, :1]",
    # Functions.
    "log(amounts)",
    "sqrt(amounts)",
    "amounts ** 1.5",
    "sin(x)",
    "1 / (1 + exp(-x))",
    "arctan2(x, y)",
    "clip(x, -1, 1)",
    "maximum(x, y)",
    "floor(x * 10)",
    "exp(x_f64)",
    "log1p(abs(x_f64))",
    "cos(x_f64)",
    "x_f64 % 1.5",
    "isclose(x, y)",
    "nan_to_num(gappy)",
    # Halves, integers and bools.
    "x_f16 * x_f16 + 1",
    Formula("tanh(x_bf16)", numpy=""),
    "x_i32 * 3 + 7",
    "x_i32 // 7",
    "x_i64 % 10",
    "(x_i32 >> 2) & 15",
    "255 - photo",
    "x > y",
    "mask & ~(x > 0)",
    "where(x > 0, x, 0.1 * x)",
    # Casts.
    "astype(photo, float32) / 255",
    "astype(x, int32)",
    "astype(x_f16, float32)",
    "astype(x_i64, float64)",
    # Complex numbers.
    "x_c64 * y_c64",
    "x_c64 / y_c64",
    "x_c64 * conj(y_c64) + 1",
    "abs(x_c64)",
    "angle(x_c64)",
    "exp(x_c64)",
    "x_c128 * x_c128",
    "x_c128.real ** 2 + x_c128.imag ** 2",
    "exp(1j * v_f64)",
]
