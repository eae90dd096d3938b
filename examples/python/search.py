"""Stores a matrix, searches it, updates a row and searches again."""

import numpy as np

import tensord as td


def print_best_rows(session: td.Session, query: list[float]) -> None:
    _, rows = td.top_k(session["docs"] @ td.asarray(query, dtype=td.float32), 2)
    print("best rows:", ", ".join(map(str, np.asarray(rows))))


with td.connect() as session:
    session["docs"] = np.array([[1, 0], [0, 1], [0.6, 0.8]], np.float32)
    print_best_rows(session, [0, 1])
    session["docs"][0, :] = np.array([0, 2], np.float32)
    print_best_rows(session, [0, 1])
