"""Fits scikit-learn estimators on the handwritten digits, with the data on a tensord server.

The same code runs on NumPy arrays too, and the two sets of results are compared.

    ./dev package
    pip install dist/*.whl scikit-learn
    python examples/scikit-learn/digits.py
"""

import os

# SciPy reads this when it is imported.
os.environ["SCIPY_ARRAY_API"] = "1"

import pathlib
import sys
from typing import Any

import numpy as np
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import tensord as td

DIGITS = pathlib.Path(__file__).parent.parent / "digits" / "digits.csv"
TRAINING_ROWS = 1500
TOLERANCE = 1e-8


def fit_and_predict(table: Any) -> dict[str, Any]:
    """Returns each estimator's output for the held-out rows, as arrays of the table's kind."""
    xp = table.__array_namespace__()
    pixels, labels = table[:, :-1], xp.astype(table[:, -1], xp.int64)
    train, test = pixels[:TRAINING_ROWS, :], pixels[TRAINING_ROWS:, :]
    known = labels[:TRAINING_ROWS]

    scaler = StandardScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    pca = PCA(n_components=30, svd_solver="full").fit(train)
    ridge = Ridge(solver="svd").fit(train, xp.astype(known, xp.float64))
    lda = LinearDiscriminantAnalysis().fit(train, known)
    return {
        "StandardScaler": test,
        "PCA": pca.transform(test),
        "Ridge": ridge.predict(test),
        "LinearDiscriminantAnalysis": lda.predict(test),
    }


def main() -> None:
    sklearn.set_config(array_api_dispatch=True)
    table = np.loadtxt(DIGITS, delimiter=",")
    expected = fit_and_predict(table)

    with td.start_server() as server, td.connect(server.address) as session:
        session["digits"] = table
        results = fit_and_predict(session["digits"])
        differences = {}
        for name, result in results.items():
            assert result.device is session
            differences[name] = float(td.max(abs(result - expected[name])))
            print(f"{name:<27} differs from NumPy by at most {differences[name]:.1e}")
        guesses = results["LinearDiscriminantAnalysis"]
        right = td.count_nonzero(guesses == session["digits"][TRAINING_ROWS:, -1])
        print(f"{int(right)} of {len(guesses)} held-out digits are classified correctly")

    if not all(difference <= TOLERANCE for difference in differences.values()):
        sys.exit("The results do not match NumPy's.")


if __name__ == "__main__":
    main()
