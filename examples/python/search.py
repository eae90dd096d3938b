"""Stores vectors in a table, searches them, updates a row and searches again."""

import numpy as np

import tensord as td


def print_best_rows(docs: td.Table, query: list[float]) -> None:
    hits = docs.search("vector", query, k=2)
    print("best rows:", ", ".join(map(str, hits["key"])))


with td.connect() as session:
    docs = session.table("docs")
    docs.upsert([0, 1, 2], vector=np.array([[1, 0], [0, 1], [0.6, 0.8]], np.float32))
    print_best_rows(docs, [0, 1])
    docs.upsert([0], vector=[[0, 2]])
    print_best_rows(docs, [0, 1])
