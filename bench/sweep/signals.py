"""Differences, filters, interpolation and fitting."""

from bench.sweep.formulas import Formula

FORMULAS = [
    "diff(x.ravel())",
    "diff(x, axis=0)",
    "gradient(x_f64)",
    "trapezoid(big)",
    "convolve(v_f64, [0.25, 0.5, 0.25], 'same')",
    "convolve(u_f64, taps)",
    "correlate(u[:20_000], u[:5000], 'full')",
    Formula("mean(sliding_window_view(u, 20), axis=1)", torch="mean(u.unfold(0, 20, 1), 1)"),
    "interp(u_f64, knots, sin(knots))",
    "polyval(taps[:6], v_f64)",
    "polyfit(table[:, 0], table[:, 1], 3)",
    "unwrap(u_f64 * 3)",
]
