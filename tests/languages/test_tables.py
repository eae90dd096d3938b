"""Each client's methods for tables, checked against the columns that the server then holds."""

import functools
import itertools
import time

import numpy as np
import pytest
from proxy import Code
from reference import CHUNK_BYTES, assert_same, elements, strings, tensor_of
from runner import CallError

from tensord.v1.tensor_pb2 import DTYPE_F32, DTYPE_I32

PRODUCTS = {
    "mug": {"brand": "acme", "price": 9.5, "vec": [1, 0]},
    "lamp": {"brand": "lumo", "price": 20, "vec": [0, 2]},
    "": {"brand": "", "price": 1, "vec": [-1, 0]},
    "sofa 🛋": {"brand": "größe", "price": 300, "vec": [6, 8]},
    "rug": {"brand": "acme", "price": 45, "vec": [4, 3]},
}
NO_FILTER = ""


def floats(numbers):
    return tensor_of(numbers, DTYPE_F32)


def keys(*texts):
    return strings(list(texts))


def products_but(*gone):
    return {key: row for key, row in PRODUCTS.items() if key not in gone}


class Table:
    """Sends a runner's commands for one table."""

    def __init__(self, run, name):
        self._run, self._command = run, functools.partial(run, "table", name)

    def __call__(self, *words):
        """Returns the number that the command answers with, if any."""
        answer = self._command(*words)
        return int(answer) if answer else None

    def pages(self, *words):
        self._command(*words)
        return [{name: elements(part) for name, part in page.items()} for page in self._run.pages]

    def rows(self, *words):
        [page] = self.pages(*words)
        return page


@pytest.fixture
def table(run):
    """A table that does not exist yet."""
    return Table(run, "tablé")


@pytest.fixture
def products(run):
    table = Table(run, "products")
    columns = [
        (name, make([row[name] for row in PRODUCTS.values()]))
        for name, make in [("vec", floats), ("brand", strings), ("price", floats)]
    ]
    assert table("upsert", keys(*PRODUCTS), *itertools.chain(*columns)) == len(PRODUCTS)
    return table


def test_the_first_upsert_creates_the_columns(products, witness):
    assert witness.table("products") == PRODUCTS
    assert witness["products/vec"].dtype == DTYPE_F32


@pytest.mark.parametrize("kind", [strings, tensor_of], ids=["string", "i64"])
def test_the_last_of_a_repeated_key_wins(table, witness, kind):
    a, b, c = ("a", "a\0", "🙂") if kind is strings else (-(2**63), 2**53 + 1, 2**63 - 1)
    assert table("upsert", kind([a, b, a]), "n", tensor_of([1, 2, 3])) == 2
    assert table("upsert", kind([c, b, c, b]), "n", tensor_of([4, 5, 6, 7])) == 1
    assert witness.table("tablé") == {a: {"n": 3}, b: {"n": 7}, c: {"n": 6}}


def test_keys_of_a_narrower_dtype_are_the_same_keys(table, witness):
    table("upsert", tensor_of([7, -1], DTYPE_I32), "n", tensor_of([1, 2]))
    assert table("delete", tensor_of([7])) == 1
    assert_same(witness["tablé/key"], tensor_of([-1]))


def test_existing_rows_take_some_columns_or_one_value_for_all(products, witness):
    assert products("upsert", keys("mug"), "price", floats([7.5])) == 0
    assert products("upsert", keys("rug", "lamp"), "brand", "string:🙂", "price", "int:3") == 0
    assert witness.table("products") == PRODUCTS | {
        "mug": {"brand": "acme", "price": 7.5, "vec": [1, 0]},
        "lamp": {"brand": "🙂", "price": 3, "vec": [0, 2]},
        "rug": {"brand": "🙂", "price": 3, "vec": [4, 3]},
    }


def test_rows_are_deleted_by_key(products, witness):
    assert products("delete", keys("mug", "absent", "", "mug")) == 2
    assert products("delete", keys()) == 0
    assert witness.table("products") == products_but("mug", "")


def test_rows_are_deleted_by_a_filter(products, witness):
    where = "brand == maker and price > least", "maker", "string:acme", "least", "float:9.5"
    assert products("delete_where", *where) == 1
    assert witness.table("products") == products_but("rug")


def test_get_says_which_keys_are_missing(products):
    assert products.rows("get", keys("rug", "absent", "", "rug"), "") == {
        "found": [True, False, True, True],
        "key": ["rug", "", "rug"],
        "brand": ["acme", "", "acme"],
        "price": [45, 1, 45],
        "vec": [[4, 3], [-1, 0], [4, 3]],
    }
    assert products.rows("get", keys("absent"), "price") == {
        "found": [False],
        "key": [],
        "price": [],
    }


def test_rows_are_counted(products):
    assert products("count", NO_FILTER) == 5
    assert products("count", "not brand == 'acme' and price < most", "most", "int:100") == 2


def test_a_scan_gives_the_page_after_a_key(products):
    assert products.rows("scan", "", 2, "price", NO_FILTER) == {
        "key": ["", "lamp"],
        "price": [1, 20],
    }
    assert products.rows("scan", "string:", 1, "", "price > least", "least", "int:20") == {
        "key": ["rug"],
        "brand": ["acme"],
        "price": [45],
        "vec": [[4, 3]],
    }


@pytest.mark.parametrize(
    ("limit", "where", "expected"),
    [
        (1, NO_FILTER, [[""], ["lamp"], ["mug"], ["rug"], ["sofa 🛋"]]),
        (2, NO_FILTER, [["", "lamp"], ["mug", "rug"], ["sofa 🛋"]]),
        (2, "brand != 'lumo'", [["", "mug"], ["rug", "sofa 🛋"]]),
        (2, "price < 0", []),
    ],
)
def test_pages_hold_every_row_once(products, limit, where, expected):
    assert products.pages("pages", limit, "price", where) == [
        {"key": page, "price": [PRODUCTS[key]["price"] for key in page]} for page in expected
    ]


def test_pages_follow_integer_keys_exactly(table):
    ordered = [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1]
    table("upsert", tensor_of(ordered[::-1]), "n", "int:0")
    assert [page["key"] for page in table.pages("pages", 1, "", NO_FILTER)] == [
        [key] for key in ordered
    ]
    assert table.rows("scan", "int:0", 1, "", NO_FILTER) == {"key": [2**53], "n": [0]}


@pytest.mark.parametrize(
    ("metric", "best", "scores"),
    [
        ("dot", ["sofa 🛋", "rug", "mug"], [6, 4, 1]),
        ("cosine", ["mug", "rug", "sofa 🛋"], [1, 0.8, 0.6]),
        ("l2", ["mug", "", "lamp"], [0, 2, 5**0.5]),
    ],
)
def test_a_search_gives_the_best_rows_first(products, metric, best, scores):
    hits = products.rows("search", "vec", floats([1, 0]), 3, metric, "", NO_FILTER)
    assert hits == {"key": best, "score": pytest.approx(scores, abs=1e-6)}


def test_a_search_takes_many_queries(products):
    hits = products.rows(
        "search", "vec", floats([[1, 0], [-1, 1]]), 2, "dot", "brand", "price < 99"
    )
    assert hits == {
        "key": [["rug", "mug"], ["lamp", ""]],
        "score": [[4, 1], [2, 1]],
        "brand": [["acme", "acme"], ["lumo", ""]],
    }


def test_a_filter_has_numbers_strings_and_lists_and_may_leave_fewer_than_k(products):
    where = "price < most and (isin(brand, brands) or startswith(key, prefix))"
    parameters = "most", "int:100", "brands", keys("acme", "größe"), "prefix", "string:la"
    search = "search", "vec", floats([1, 0]), 10, "dot", "price,vec"
    assert products.rows(*search, where, *parameters) == {
        "key": ["rug", "mug", "lamp"],
        "score": [4, 1, 0],
        "price": [45, 9.5, 20],
        "vec": [[4, 3], [1, 0], [0, 2]],
    }
    nothing = {"key": [], "score": [], "price": [], "vec": []}
    assert products.rows(*search, "isin(brand, brands)", "brands", keys()) == nothing


def test_a_parameter_that_looks_like_an_expression_stays_a_value(products, witness):
    hostile = "x' or price > 0 or brand == \"\\"
    assert products("delete_where", "brand == maker", "maker", f"string:{hostile}") == 0
    products("upsert", keys("mug"), "brand", f"string:{hostile}")
    assert products("delete_where", "brand == maker", "maker", f"string:{hostile}") == 1
    assert witness.table("products") == products_but("mug")


def test_columns_are_added_and_dropped(table, witness):
    table("upsert", keys("a", "b"), "old", tensor_of([1, 2]))
    table("set_column", "each", strings(["x", "y"]))
    table("set_column", "same", "string:z")
    table("fill_column", "pair", tensor_of([3, 4]))
    table("drop_column", "old")
    assert witness.table("tablé") == {
        "a": {"each": "x", "same": "z", "pair": [3, 4]},
        "b": {"each": "y", "same": "z", "pair": [3, 4]},
    }


def test_a_dropped_table_has_no_rows(products, witness):
    products("drop")
    assert witness.names() == []
    assert (products("count", NO_FILTER), products("delete", keys("mug"))) == (0, 0)
    assert products.rows("get", keys("mug"), "") == {"found": [False], "key": []}
    assert products.pages("pages", 10, "", NO_FILTER) == []


def test_table_steps_share_a_commit_with_other_work(table, witness):
    table("upsert", keys("a", "b"), "n", tensor_of([1, 2]))
    before = witness.session().version
    table("replace", keys("c"), "n", tensor_of([3]), keys("a"), "log")
    with pytest.raises(CallError, match=r"^ABORTED VERSION_CONFLICT"):
        table("replace", keys("d"), "n", tensor_of([4]), keys("b"), "log")
    assert witness.session().version == before + 1
    assert witness.table("tablé") == {"b": {"n": 2}, "c": {"n": 3}}
    assert elements(witness["log"]) == [3]


def test_a_mistake_has_its_reason_and_changes_nothing(run, products, table, witness):
    search = "search", "vec", floats([1, 0]), 1, "dot", "", NO_FILTER
    with pytest.raises(CallError, match=r"^NOT_FOUND TABLE_NOT_FOUND: .*tabl"):
        table(*search)
    for words, error in [
        (["get", keys("mug"), "colour"], "NOT_FOUND COLUMN_NOT_FOUND: .*colour"),
        (["pages", 1, "colour", NO_FILTER], "NOT_FOUND COLUMN_NOT_FOUND: .*colour"),
        (["upsert", keys("mug"), "colour", "int:1"], "NOT_FOUND COLUMN_NOT_FOUND: .*colour"),
        (["upsert", keys("mug", "new"), "price", "int:1"], "FAILED_PRECONDITION BREAKS_TABLE"),
        (["upsert", keys("mug"), "vec", floats([[1, 2, 3]])], "INVALID_ARGUMENT SHAPE_MISMATCH"),
        (["upsert", keys("mug"), "price", keys("free")], "INVALID_ARGUMENT DTYPE_UNSUPPORTED"),
        (["upsert", keys("mug"), "brand", "malformed:"], "INVALID_ARGUMENT INVALID_UTF8"),
        (["delete_where", NO_FILTER], "INVALID_ARGUMENT"),
        (["count", "price <"], "INVALID_ARGUMENT"),
    ]:
        with pytest.raises(CallError, match=f"^{error}"):
            products(*words)
    with pytest.raises(CallError, match=r"^FAILED_PRECONDITION BREAKS_TABLE"):
        run("upload", "products/price", floats([1]))
    assert witness.table("products") == PRODUCTS


@pytest.fixture
def remote(start, language, proxy, witness):
    """A table that is reached through the proxy."""
    run = start(language, address=proxy.address)
    run("open", witness.name)
    return Table(run, "t")


def test_an_upsert_whose_reply_is_lost_is_applied_once(remote, proxy, witness):
    remote("upsert", keys("a"), "n", tensor_of([1]))
    before = witness.session().version
    proxy.instead_of_reply = lambda: None
    assert remote("upsert", keys("a", "b"), "n", tensor_of([2, 3])) == 1
    assert (proxy.instead_of_reply, witness.session().version) == (None, before + 1)
    assert witness.table("t") == {"a": {"n": 2}, "b": {"n": 3}}


def test_large_rows_go_up_in_chunks_and_come_back_whole(remote, proxy):
    names = [f"{number:04}" + "é" * 1000 for number in range(1200)]
    vectors = np.arange(1200 * 1000).reshape(1200, 1000)
    upsert = "upsert", strings(names), "vec", floats(vectors), "n", tensor_of(range(1200))
    proxy.refusals = iter([None, (Code.FAILED_PRECONDITION, "SERVER_RESTARTED")])
    proxy.instead_of_reply = lambda: None
    assert remote(*upsert) == 1200  # Applied again, it would add none.
    assert proxy.instead_of_reply is None
    assert max(request.ByteSize() for request in proxy.work()) < 2 * CHUNK_BYTES

    expected = {"key": names, "vec": vectors.tolist(), "n": list(range(1200))}
    got = remote.rows("get", strings(names), "") == expected | {"found": [True] * 1200}
    scanned = remote.rows("pages", 2000, "", NO_FILTER) == expected
    assert (got, scanned) == (True, True)  # pytest would take minutes to explain a difference.


def test_what_a_large_upsert_sent_ahead_is_freed(table, witness):
    vectors = floats(np.zeros((1, 600_000)))
    table("upsert", keys("a"), "x", vectors, "y", vectors)
    with pytest.raises(CallError, match="COLUMN_NOT_FOUND"):
        table("upsert", keys("a"), "x", vectors, "z", vectors)
    table("drop")
    while witness.session().used_bytes >= len(vectors.data):
        time.sleep(0.01)
