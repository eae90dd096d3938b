"""Order statistics, histograms, covariances, and statistics that skip NaN."""

from bench.sweep.formulas import Formula

FORMULAS = [
    Formula("median(v_f64)", torch=""),  # PyTorch's is the lower of the middle two.
    Formula("median(x_f64, axis=1)", torch=""),
    Formula("median(table, axis=0)", torch=""),
    "percentile(v, [5, 50, 95])",
    "quantile(table, 0.9, axis=1)",
    "ptp(x, axis=0)",
    "average(x, axis=1, weights=abs(row))",
    "histogram(v_f64, 100)",
    "histogram(v_f64, knots)",
    "histogram2d(table[:, 0], table[:, 1], 50)",
    "bincount(x_i64.ravel())",
    "bincount(labels, u_f64)",
    Formula("digitize(u_f64, knots)", torch="bucketize(u_f64, knots, right=True)"),
    "cov(table.T)",
    "corrcoef(table.T)",
    "corrcoef(a_f64)",
    "nansum(gappy, axis=0)",
    "nanmean(gappy, axis=1)",
    "nanstd(gappy, axis=0)",
    "nanmin(gappy)",
    "nanmax(gappy, axis=0)",
    "nanargmax(gappy, axis=1)",
    Formula("nanmedian(gappy[:500], axis=1)", torch=""),
    "allclose(x, x + 1e-9)",
]
