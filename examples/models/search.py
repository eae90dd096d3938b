"""Semantic search as three stored programs, which any client can call by name.

all-MiniLM-L6-v2 embeds the documents into a table. Callers send token ids and get document ids,
and no vector leaves the server. The example calls the programs from Python and from tensorctl
(TENSORCTL_BINARY, or the PATH), and checks that PyTorch agrees.
"""

import functools
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

import minilm
import numpy as np

import tensord as td

SESSION = "search"
DOCUMENTS = {
    0: "Choose 'Forgot password' on the sign-in page to get a reset link.",
    1: "Accounts are locked for an hour after five failed logins.",
    2: "Orders ship within two working days.",
    3: "You can send an item back within 30 days for a full refund.",
    4: "We accept cards, bank transfers and gift vouchers.",
    5: "The shop in Lisbon is open from nine to six.",
    6: "Two-factor authentication uses a code from your phone.",
}


def install(s: td.Session) -> None:
    """Stores the model, an empty table, and the programs."""
    embed = functools.partial(minilm.embed, minilm.load(s))
    documents = s.table("documents")
    documents.upsert(np.zeros(0, np.int64), vector=np.zeros((0, minilm.WIDTH), np.float32))

    def delete(ids: td.Array) -> None:
        """Removes the documents with these ids."""
        documents.delete(ids)

    def upsert(ids: td.Array, tokens: td.Array, mask: td.Array) -> None:
        """Adds or replaces documents. The mask is 0 for padding."""
        documents.upsert(ids, vector=s.call("embed", tokens, mask))

    def search(tokens: td.Array, allowed: td.Array, k: int) -> dict[str, td.Array]:
        """Finds the k best documents for a query, among those for which allowed[id] is true."""
        query = s.call("embed", tokens[None], td.ones_like(tokens)[None])[0]
        hits = documents.search(
            "vector", query, k, where="allowed[key]", parameters={"allowed": allowed}
        )
        return {"ids": hits["key"], "scores": hits["score"]}

    # The examples give only dtypes and ranks.
    row, rows = np.zeros(1, np.int64), np.zeros((1, 1), np.int64)
    batch = {"tokens": ("batch", "length"), "mask": ("batch", "length")}
    s.define("embed", embed, rows, rows, shapes=batch, results=["vectors"])
    s.define("delete", delete, row)
    s.define("upsert", upsert, row, rows, rows, shapes={"ids": ("batch",), **batch})
    s.define("search", search, row, [True], 1)


class Check:
    """Calls the programs through `call`, and keeps the same collection in PyTorch to compare."""

    def __init__(self, tokenizer: Any, model: Any, call: Callable[..., Any]) -> None:
        self.tokenizer, self.model, self.call = tokenizer, model, call
        self.texts: dict[int, str] = {}
        self.difference = 0.0

    def upsert(self, documents: dict[int, str]) -> None:
        encoded = self.tokenizer(list(documents.values()), padding=True)
        tokens, mask = encoded["input_ids"], encoded["attention_mask"]
        self.call("upsert", ids=list(documents), tokens=tokens, mask=mask)
        self.texts.update(documents)

    def delete(self, ids: list[int]) -> None:
        self.call("delete", ids=ids)
        self.texts = {id_: text for id_, text in self.texts.items() if id_ not in ids}

    def search(self, query: str, k: int, hidden: Sequence[int] = ()) -> None:
        allowed = [id_ not in hidden for id_ in range(max(self.texts, default=0) + 1)]
        found = self.call("search", tokens=self.tokenizer(query)["input_ids"], allowed=allowed, k=k)
        print(f"  {query!r}, k={k}" + (f", without {hidden}" if hidden else ""), found["ids"])

        visible = [id_ for id_ in self.texts if allowed[id_]]
        texts = [query, *(self.texts[id_] for id_ in visible)]
        encoded = self.tokenizer(texts, padding=True, return_tensors="pt")
        vectors = self.model(encoded["input_ids"], encoded["attention_mask"]).detach()
        scores, rows = (vectors[1:] @ vectors[0]).topk(min(k, len(visible)))
        np.testing.assert_array_equal(found["ids"], [visible[row] for row in rows])
        np.testing.assert_allclose(found["scores"], scores, rtol=0, atol=1e-4)
        self.difference = np.abs(found["scores"] - scores.numpy()).max(initial=self.difference)

    def run(self) -> None:
        self.upsert(DOCUMENTS)
        self.search("I cannot log in", k=3)
        self.search("I cannot log in", k=3, hidden=[0, 1])
        self.search("When will my parcel arrive?", k=100)
        self.upsert({2: "Gift cards never expire.", 7: "Delivery takes about a week."})
        self.delete([3, 5])
        self.search("When will my parcel arrive?", k=100)
        self.delete(list(self.texts))
        self.search("Is anything left?", k=3)
        print(f"  largest difference from PyTorch: {self.difference:.1e}")


def call_from_python(s: td.Session, program: str, **arguments: Any) -> Any:
    results = s.call(program, **arguments)
    return results and {name: x.tolist() for name, x in results._asdict().items()}


def call_from_tensorctl(s: td.Session, program: str, **arguments: Any) -> Any:
    command = [os.environ.get("TENSORCTL_BINARY", "tensorctl"), "call", program, "--json"]
    command += [f"--address={s.address}", f"--session={s.name}"]
    command += [f"{name}={value}" for name, value in arguments.items()]
    reply = json.loads(subprocess.check_output(command))
    return {result["name"].split(".")[-1]: result["values"] for result in reply["results"]}


def main() -> None:
    from transformers import AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(minilm.NAME), minilm.in_pytorch()
    with td.start_server() as server, td.connect(server.address, SESSION) as s:
        install(s)
        print(*s.programs.values(), sep="\n")
        for client, call in ("Python", call_from_python), ("tensorctl", call_from_tensorctl):
            print(f"from {client}:")
            Check(tokenizer, model, functools.partial(call, s)).run()


if __name__ == "__main__":
    main()
