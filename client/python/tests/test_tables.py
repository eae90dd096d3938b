"""Tables: their methods, and their order with deferred work, transactions and stored programs."""

import contextlib
import copy
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import tensord as td

VECTORS = np.float32([[1, 0], [0, 2], [3, 4]])


def stocked(session):
    table = session.table("products")
    table.upsert(["a", "b", "c"], vec=VECTORS, price=[9.5, 20, 45], title=["Mug", "Lamp", "Chair"])
    return table


@pytest.fixture
def t(s):
    return stocked(s)


def lists(rows):
    return {name: array.tolist() for name, array in rows.items()}


def prices(table):
    rows = table.scan(columns="price")
    return dict(zip(rows["key"].tolist(), rows["price"].tolist(), strict=True))


def test_upserts_add_and_replace_rows_and_the_last_of_a_key_wins(t):
    assert t.upsert(["d", "a", "d"], vec=VECTORS, price=[1, 2, 3], title="New") == 1
    assert t.upsert(keys="b", price=7) == 0
    assert prices(t) == {"a": 2, "b": 7, "c": 45, "d": 3}
    assert (len(t), list(t), t.columns) == (4, ["a", "b", "c", "d"], ["price", "title", "vec"])


def test_get_gives_numpy_arrays_and_the_missing_keys_in_one_request(s, t, watch):
    requests = watch(s, checks=True)
    rows = t.get(["c", "z", "a"])
    assert lists(rows) == {
        "key": ["c", "a"],
        "price": [45, 9.5],
        "title": ["Chair", "Mug"],
        "vec": [[3, 4], [1, 0]],
    }
    assert (rows.found.tolist(), rows.missing, len(requests)) == ([True, False, True], ["z"], 1)
    assert [type(title) for title in rows["title"]] == [str, str]
    rows["price"] += 1
    assert list(t.get({"b"}, "title")) == ["key", "title"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("t.upsert(['a'], title={'a': 'Cup'})", "cannot be a mapping"),
        ("t.upsert(pd.DataFrame({'key': ['a'], 'price': [1.0]}).to_dict())", "cannot be a mapping"),
        ("t.upsert([{'key': 'a', 'price': 1.0}])", "cannot be records"),
        ("t.upsert(pd.DataFrame({'sku': ['a'], 'price': [1.0]}), key='sku')", "frame.drop"),
        ("t['price'] = pd.Series([1.0, 2, 3], ['c', 'b', 'a'])", "by position"),
    ],
)
def test_values_that_would_reach_the_wrong_keys_are_refused(t, statement, words):
    with pytest.raises(TypeError, match=words):
        exec(statement, {"t": t, "pd": pd})
    assert prices(t) == {"a": 9.5, "b": 20, "c": 45}


def test_a_mapping_of_columns_can_be_given_by_keyword(t):
    t.upsert(["a"], columns={"price": [1.0]})
    assert prices(t)["a"] == 1


def test_a_single_str_is_one_key(t):
    assert (t.get("abc").missing, t.delete("abc"), len(t)) == (["abc"], 0, 3)
    assert [key in t for key in ("a", "ab", 1, None, ["a"], "\ud800")] == [True] + [False] * 5
    with pytest.raises(TypeError, match="bytes"):
        t.delete(b"a")


def test_delete_needs_keys_or_a_filter(t):
    for arguments in {}, {"where": ""}, {"keys": ["a"], "where": "price > 0"}:
        with pytest.raises(TypeError, match="either"):
            t.delete(**arguments)
    assert (t.delete([]), t.delete(key for key in "az")) == (0, 1)
    assert t.delete(where="price > least", parameters={"least": 30}) == 1
    assert list(t) == ["b"]


@pytest.mark.parametrize(
    ("where", "value", "count"),
    [
        ("price < x", 20, 1),
        ("price <= x", np.float32(20), 2),
        ("title == x", "Mug", 1),
        ("title == x", "Mug' or 'a' == 'a", 0),
        ("isin(title, x)", {"Mug", "Lamp", "Bed"}, 2),
        ("isin(title, x)", [], 0),
        ("startswith(title, x) or not price < 40", "La", 2),
    ],
)
def test_parameters_are_values_and_never_text(t, where, value, count):
    assert t.count(where, {"x": value}) == count


def test_pages_give_each_row_once_in_the_order_of_the_keys(s):
    t = s.table("numbers")
    t.upsert(np.random.default_rng(0).permutation(10).astype(np.uint8), even=True)
    t["even"] = t["key"] % 2 == 0
    assert [page["key"].tolist() for page in t.pages(5)] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert [page["key"].tolist() for page in t.pages(3, where="even")] == [[0, 2, 4], [6, 8]]
    assert lists(t.scan(7)) == {"key": [8, 9], "even": [True, False]}
    assert (3 in t, np.int8(3) in t, "3" in t, 2**70 in t) == (True, True, False, False)


@pytest.mark.parametrize(
    ("metric", "keys", "scores"),
    [
        ("dot", ["c", "b"], [4, 2]),
        ("cosine", ["b", "c"], [1, 0.8]),
        ("l2", ["b", "a"], [1, 2**0.5]),
    ],
)
def test_search_gives_the_best_rows_first(t, metric, keys, scores):
    hits = t.search("vec", [0, 1], 2, metric=metric)
    assert (list(hits), list(hits["key"])) == (["key", "score"], keys)
    assert hits["score"].tolist() == pytest.approx(scores)


def test_search_takes_many_queries_and_a_filter(s, t):
    t["score"] = [1, 2, 3]
    queries = td.eye(2, dtype=td.float32) * 2
    hits = t.search(
        "vec", queries, where="price < most", parameters={"most": 30}, columns=["title", "score"]
    )
    assert lists(hits) == {
        "key": [["a", "b"], ["b", "a"]],
        "score": [[2, 0], [4, 0]],
        "title": [["Mug", "Lamp"], ["Lamp", "Mug"]],
        "products/score": [[1, 2], [2, 1]],
    }


def test_a_table_that_does_not_exist_has_no_rows(s):
    t = s.table("none")
    assert (len(t), t.delete([1]), t.get([1]).missing, list(t), t.columns) == (0, 0, [1], [], [])
    assert (t.upsert([], title=[]), t.drop(), s.tables(), list(s)) == (0, None, [], [])
    assert repr(t) == "<tensord table 'none', which does not exist yet>"
    for use in lambda: t["x"], lambda: t.search("x", [1.0]), lambda: t.add_column("x", 0):
        with pytest.raises(td.TableNotFoundError):
            use()


def test_columns_can_have_any_name_and_come_from_a_data_frame(s):
    t = s.table("a/b")
    t.upsert([1], {"unit price": [2.5]}, keys=["k"], self=[1], where=[True], columns=[[1, 2]])
    frame = pd.DataFrame(
        {"key": [2], "unit price": [3], "keys": ["é"], "self": [2], "where": False}
    )
    t.upsert(frame.assign(columns=[np.array([3, 4])]))
    t.upsert(frame[:0])
    assert s.table("copy").upsert(t.scan()) == 2
    assert lists(s.table("copy").get([2])) == {
        "key": [2],
        "columns": [[3, 4]],
        "keys": ["é"],
        "self": [2],
        "unit price": [3],
        "where": [False],
    }
    assert (s.tables(), s.table("a").columns) == (["a/b", "copy"], [])


def test_lists_reach_their_columns_without_loss(s):
    t = s.table("t")
    t.upsert([1], whole=np.int64([0]), real=[0.0], small=np.uint8([0]), text=["a"], vec=[[0, 0]])
    t.upsert([1, 1], whole=[1.0, 2**61 + 1], real=[0.5, 2**70], small=[0, 255], text=["", "\0"])
    t.upsert([], whole=[], real=[], small=[], text=[], vec=[])
    for column, values in (
        ("small", [256]),
        ("whole", [0.5]),
        ("real", [1, "1"]),
        ("real", [None]),
        ("text", [1]),
    ):
        with pytest.raises(td.Error, match=column):
            t.upsert([1], {column: values})
    assert [x[0] for x in lists(t.get(1)).values()] == [1, 2.0**70, 255, "\0", [0, 0], 2**61 + 1]


def test_columns_are_added_replaced_and_dropped(t):
    old, title = t["price"], t["title"]
    t.add_column("tags", ["new", ""])
    t.add_column("stock", 0, td.uint8)
    t["stock"] += 2
    t["price"] = td.astype(old, td.int32)
    del t["title"]
    assert repr(t) == (
        "<tensord table 'products' of 3 rows: key: StringDType(), price: int32, stock: uint8, "
        "tags: StringDType()[2], vec: float32[2]>"
    )
    assert list(lists(t.get("a")).values()) == [["a"], [9], [2], [["new", ""]], [[1, 0]]]
    assert (old.tolist(), title[0].item()) == ([9.5, 20, 45], "Mug")
    with pytest.raises(ValueError, match="already has"):
        t.add_column("price", 0)
    with pytest.raises(td.ColumnNotFoundError):
        t["title"]


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("t['key'][0] = 'b'", td.BreaksTableError),
        ("s['products/price'] = [1.0]", td.BreaksTableError),
        ("s['products/price'] = 1.0", td.BreaksTableError),
        ("s.append('products/price', 1.0)", td.BreaksTableError),
        ("del t['key']", td.BreaksTableError),
        ("t.upsert(['new'], price=1)", td.Error),
        ("t.upsert(['a'], colour='red')", td.ColumnNotFoundError),
        ("t.upsert({'a', 'b'}, price=[1, 2])", td.InvalidTypeError),
        ("t.upsert([1], price=1)", td.InvalidTypeError),
        ("t.delete(where='cost > 1')", td.ColumnNotFoundError),
    ],
)
@pytest.mark.parametrize("is_staged", [False, True])
def test_a_refused_write_changes_nothing(s, t, statement, error, is_staged):
    held, before = t["price"], lists(t.scan())

    def write():
        with s.transaction() if is_staged else contextlib.nullcontext():
            if is_staged:
                t.upsert(["b"], price=0)
            exec(statement, {"s": s, "t": t})

    with pytest.raises((error, ValueError) if is_staged else error):
        write()
    assert lists(t.scan()) == before
    t.upsert(["a"], price=1)
    assert held.tolist() == [1, 20, 45]


def test_deferred_work_sees_the_table_as_it_was_and_held_columns_as_it_is(s, t):
    price = t["price"]
    doubled, first = price * 2, price[:1]
    t.upsert(["a", "d"], vec=VECTORS[:2], price=[1, 2], title="")
    assert (doubled.tolist(), first.tolist(), (price + 1).shape) == ([19, 40, 90], [1], (4,))
    total = td.sum(price)
    t.delete(["a", "b"])
    assert (float(total), (price * 1).shape) == (68, (2,))
    t.drop()
    assert (sorted(price.tolist()), list(s)) == ([2, 45], [])


def test_arrays_go_into_a_table_without_a_download(s, traffic):
    t, vectors, moved = s.table("t"), td.random.normal((50_000, 8), seed=1), traffic(s)
    t.upsert(td.arange(50_000), vec=vectors * 2)
    hits = t.search("vec", vectors[7] * 2, 1, metric="l2")
    assert (hits["key"].tolist(), moved.up + moved.down < 1000) == ([7], True)


def test_large_values_are_not_copied_here_nor_kept_twice_there(tmp_path):
    vectors = np.arange(2**23, dtype=np.float32).reshape(-1, 512)
    with td.start_server(f"--data_dir={tmp_path}") as server, td.connect(server.address, "d") as s:
        t = s.table("t")
        tracemalloc.start()
        t.upsert(range(len(vectors)), vec=vectors)
        t.upsert(range(len(vectors)), vec=vectors[::-1])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        with td.connect(server.address, "d") as other:
            assert peak < vectors.nbytes / 4 < other.info().used_bytes / 4 < vectors.nbytes / 3
        assert np.array_equal(t.get(range(len(vectors)))["vec"], vectors[::-1])


def test_a_refused_upsert_leaves_no_upload_behind(pair):
    t, used = stocked(pair[0]), pair[1].info().used_bytes
    with pytest.raises(td.ColumnNotFoundError):
        t.upsert(["a"], unknown=np.zeros((1, 2**18)))
    assert pair[1].info().used_bytes < used + 2**16


def test_deferred_work_that_is_too_large_does_not_stop_an_upsert(s, t):
    huge = td.ones(2**20)[:, None] * td.ones(2**20)
    assert t.upsert(["a"], price=0) == 0
    with pytest.raises(MemoryError):
        td.evaluate(huge)


def test_an_update_from_the_table_itself_loses_no_other_write(pair):
    mine, other = stocked(pair[0]), pair[1].table("products")
    doubled = mine["price"] * 2
    pair[0]._scheduler.pin()
    other.delete("a")
    mine.upsert(mine["key"], price=doubled)
    assert prices(other) == {"b": 40, "c": 90}


def test_a_transaction_is_one_commit_whose_steps_see_each_other(s, t, watch):
    requests, price = watch(s), t["price"]
    with s.transaction():
        price[0] = 1
        t["stock"] = [5, 6, 7]
        added = t.upsert(["d"], vec=[[9, 9]], price=4, title="Bed", stock=8)
        price[3] += 1
        s["products/stock"] = t["stock"] * 2
        del s["products/title"]
        deleted = t.delete(where="price > 40")
        rows, hits = t.get(["d", "c", "a"]), t.search("vec", [1, 0], 1, columns="stock")
        s["total"] = td.sum(price) + t.count()
        assert (t.columns, "products/title" in s) == (["price", "stock", "vec"], False)
    assert (len(requests), s.version("total")) == (1, s.version("products/key"))
    assert (int(added), int(deleted), float(s["total"]), rows.missing) == (1, 1, 29, ["c"])
    assert lists(rows) == {
        "key": ["d", "a"],
        "price": [5, 1],
        "stock": [16, 10],
        "vec": [[9, 9], [1, 0]],
    }
    assert lists(hits) == {"key": ["d"], "score": [9], "stock": [16]}


def test_a_transaction_can_create_and_drop_tables(s, t):
    new = s.table("new")
    with s.transaction():
        new.upsert(t["key"], cost=t["price"] * 2)
        t.drop()
        cost = new["cost"]
        assert (s.tables(), list(s), cost.dtype) == (["new"], ["new/cost", "new/key"], td.float64)
    assert (s.tables(), (cost + 1).tolist()) == (["new"], [20, 41, 91])


def test_a_transaction_that_raises_leaves_no_row_and_no_result(s, t):
    with contextlib.suppress(ZeroDivisionError), s.transaction():
        t.delete("a")
        total, count = td.sum(t["price"]), t.count()
        raise ZeroDivisionError
    assert len(t) == 3
    for result in total, count:
        with pytest.raises(ValueError, match="committed"):
            float(result)


@pytest.mark.parametrize("read", [len, list, lambda t: "a" in t, lambda t: len(t["price"])])
def test_a_transaction_refuses_reads_that_could_not_see_its_writes(s, t, read):
    with s.transaction():
        t.delete("a")
        with pytest.raises(ValueError, match="transaction"):
            read(t)


def test_stored_programs_go_from_inputs_to_rows_and_back(s, t):
    def put(key, raw, title):
        return t.upsert(key, vec=(raw * 2)[None], price=td.sum(raw), title=title), t.count()

    def find(q, most, k):
        return t.search(
            "vec", q, k, where="price <= most", parameters={"most": most}, columns="title"
        )

    s.define("put", put, "", np.float32([0, 0]), "")
    s.define("find", find, np.float32([0, 0]), 1.0, 1)
    s.define("look", lambda keys: t.get(keys, "price"), [""])
    s.define("remove", t.delete, [""])
    price = t["price"]
    assert len(t) == 3
    assert [int(n) for n in s.call("put", "d", [5, 1], "Bed")] == [1, 4]
    assert (price * 1).shape == (4,)
    assert lists(s.call("find", [1, 0], 10, 5)._asdict()) == {
        "key": ["d", "a"],
        "score": [10, 1],
        "title": ["Bed", "Mug"],
    }
    assert int(s.call("remove", ["a", "z"])) == 1
    assert s.call("look", ["a", "d"]).price.tolist() == [6]


def test_a_traced_number_is_as_weak_in_a_filter_as_a_plain_one(s):
    t = s.table("t")
    t.upsert([1], x=np.float32([0.1]))
    s.define("count", lambda x: t.count("x == wanted", {"wanted": x}), 0.0)
    assert int(s.call("count", 0.1)) == t.count("x == wanted", {"wanted": 0.1}) == 1


def test_a_program_can_be_defined_with_its_table(s):
    t = s.table("t")
    with s.transaction():
        t.upsert([1, 2], x=[1.5, 2.5])
        s.define("look", lambda keys: t.get(keys)["x"] / td.sum(t["x"]), [0])
    assert s.call("look", [2]).tolist() == [0.625]


def test_a_column_cannot_be_read_after_a_call_that_changes_its_table(s, t):
    s.define("remove", t.delete, [""])
    with s.transaction():
        s.call("remove", ["a"])
        with pytest.raises(ValueError, match="earlier call"):
            td.sum(t["price"])
        count = t.count()
    assert int(count) == 2


def test_clear_drops_tables_too(s, t):
    s["other"] = 1
    assert list(s) == ["other", "products/key", "products/price", "products/title", "products/vec"]
    s.clear()
    assert (list(s), s.tables()) == ([], [])


@pytest.mark.parametrize("name", ["f.npz", "f.safetensors"])
def test_a_saved_table_is_loaded_as_a_table(s, tmp_path, name):
    t = s.table("t")
    t.upsert([3, 1], x=[1.5, 2.5])
    s["attention/key"] = [0, 0]
    s.export_file(tmp_path / name)
    t.upsert([7], x=0)
    s.import_file(tmp_path / name)
    s.import_file(tmp_path / name, prefix="old.")
    assert s.tables() == ["old.t", "t"]
    assert lists(t.scan()) == lists(s.table("old.t").scan()) == {"key": [1, 3], "x": [2.5, 1.5]}
    t["y"] = 0
    with pytest.raises(td.BreaksTableError, match="'y'"):
        s.import_file(tmp_path / name)


class Model:
    """Makes the same random changes to a table and to a dict of rows."""

    def __init__(self, session, seed):
        self.session, self.draw = session, random.Random(seed)
        self.keys = [f"{'long key ' * (n % 3)}{n}" for n in range(12)] if seed % 2 else range(-6, 6)
        self.table, self.rows, self.has_extra = session.table("t"), {}, False
        self.expected = []  # Results, each with what it must come to.
        self.upsert()

    def some_keys(self):
        return self.draw.choices(self.keys, k=self.draw.randint(1, 5))

    def upsert(self):
        keys = self.some_keys()
        names = ["n", "text", "extra"][: 2 + self.has_extra]
        if set(keys) <= self.rows.keys():
            names = self.draw.sample(names, 1)
        numbers = [self.draw.randrange(100) for _ in keys]
        columns = {
            name: ["é" * n for n in numbers] if name == "text" else numbers for name in names
        }
        self.expected.append((self.table.upsert(keys, columns), len(set(keys) - self.rows.keys())))
        for position, key in enumerate(keys):
            self.rows.setdefault(key, {}).update({k: x[position] for k, x in columns.items()})

    def delete(self):
        keys = self.some_keys()
        self.expected.append((self.table.delete(keys), len(self.rows.keys() & keys)))
        self.rows = {key: row for key, row in self.rows.items() if key not in keys}

    def delete_where(self):
        least, count = self.draw.randrange(60, 120), len(self.rows)
        deleted = self.table.delete(where="n > least", parameters={"least": least})
        self.rows = {key: row for key, row in self.rows.items() if row["n"] <= least}
        self.expected.append((deleted, count - len(self.rows)))

    def write_directly(self):
        key, column = self.draw.choice(self.keys), self.table["n"]
        column[self.table["key"] == key] = 0
        column += 1
        for other, row in self.rows.items():
            row["n"] = 1 if other == key else row["n"] + 1

    def toggle_column(self):
        self.has_extra = not self.has_extra
        if self.has_extra:
            self.table.add_column("extra", 7)
        else:
            del self.table["extra"]
        for row in self.rows.values():
            row.update(extra=7) if self.has_extra else row.pop("extra")

    def read(self):
        keys = self.some_keys()
        found = [self.rows[key] for key in keys if key in self.rows]
        for name, column in list(self.table.get(keys).items())[1:]:
            self.expected.append((column, [row[name] for row in found]))
        total = sum(row["n"] for row in self.rows.values())
        self.expected += [(td.sum(self.table["n"]), total), (self.table.count(), len(self.rows))]

    def transaction(self):
        before = copy.deepcopy(self.rows), self.has_extra, list(self.expected)
        with contextlib.suppress(ZeroDivisionError), self.session.transaction():
            for _ in range(self.draw.randint(1, 5)):
                self.act()
            if self.draw.random() < 0.3:
                self.rows, self.has_extra, self.expected = before
                raise ZeroDivisionError

    def act(self):
        changes = [self.delete, self.delete_where, self.write_directly, self.toggle_column]
        self.draw.choice([*changes, *[self.upsert, self.read] * 2, self.transaction])()


@pytest.mark.parametrize("seed", range(6))
def test_a_table_agrees_with_a_dict(s, pair, seed):
    model = Model(s if seed < 4 else pair[0], seed)
    for _ in range(60):
        model.act()
        columns = lists(model.table.scan())
        keys = columns.pop("key")
        rows = [{name: x[position] for name, x in columns.items()} for position in range(len(keys))]
        assert list(zip(keys, rows, strict=True)) == sorted(model.rows.items())
    for result, expected in model.expected:
        assert np.asarray(result).tolist() == expected
