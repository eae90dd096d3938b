"""Arrays of text: in and out without loss, and NumPy's answer or an exception."""

import operator
import pickle
import random

import numpy as np
import pandas as pd
import pytest

import tensord as td
from tensord._base import strings

STRING = np.dtypes.StringDType()
ODD = [
    "",
    "\0",
    "a\0",
    "a\0b",
    "é",
    "日本語",
    "😀" * 30,
    "twelve bytes",
    "thirteen byte",
    "x" * 300,
]
WORDS = ["pear", "", "apple", "é", "a rather long name", "apple", "Zebra", "pea"]


def random_texts(seed, count):
    """Mostly short words, or with other seeds the cases that the fast decoder must hand over."""
    draw = random.Random(seed)
    rare = [[], ODD, [""] * 5000, ["\0" * 40, "y" * 70_000, "z" * 256]][seed % 4]
    return [
        draw.choice(rare)
        if rare and draw.random() < 0.02 + 0.9 * (seed % 4 == 2)
        else f"k{draw.randrange(10**6)}"
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_the_wire_has_a_length_and_utf8_for_each_string_however_it_is_cut(seed):
    texts = random_texts(seed, 3000)
    expected = b"".join(len(t.encode()).to_bytes(4, "little") + t.encode() for t in texts)
    array = np.array(texts, STRING)
    assert strings.encode(array) == b"".join(strings.chunks(array, 1000)) == expected
    assert strings.decode(expected, (3000,)).tolist() == texts
    decoder, size = strings.Decoder(), [3, 4999][seed // 4] if len(expected) < 10**5 else 4999
    pieces = [expected[at : at + size] for at in range(0, len(expected), size)]
    assert [text for piece in pieces for text in decoder.feed(piece).tolist()] == texts


@pytest.mark.parametrize(
    "make",
    [
        list,
        tuple,
        lambda texts: np.array(texts, STRING),
        lambda texts: np.array(texts[::-1], STRING)[::-1],
        lambda texts: np.array(texts, np.dtypes.StringDType(na_object=None)),
        lambda texts: np.array(texts, object),
        pd.Series,
        pd.Index,
        lambda texts: pd.Series(texts, dtype="category"),
    ],
)
def test_every_source_keeps_every_character(s, make):
    s["x"] = make(ODD)
    assert (s["x"].dtype, s["x"].tolist()) == (td.string, ODD)
    assert np.asarray(s["x"]).dtype == STRING


@pytest.mark.parametrize("dtype", ["<U20", ">U20"])
def test_fixed_width_arrays_become_strings(s, dtype):
    s["x"] = np.array(WORDS, dtype).reshape(2, 4).T
    assert s["x"].tolist() == [list(pair) for pair in zip(WORDS[:4], WORDS[4:], strict=True)]


def test_a_str_is_one_element(s):
    s["x"], s["none"] = "abc\0", td.asarray([], dtype=str)
    assert (s["x"].shape, s["x"].item(), s["none"].dtype) == ((), "abc\0", td.string)
    assert s.eval("x == y", y="abc\0").item() is True
    s.define("same", lambda text: (text == s["x"], text), "")
    assert [result.item() for result in s.call("same", "é")] == [False, "é"]


@pytest.mark.parametrize(
    "source",
    [["a", 1], [1, "a"], ["a", None], ["a", b"b"], pd.Series([None, "a"]), np.array([b"a"])],
)
def test_nothing_else_is_made_into_text(s, source):
    with pytest.raises(td.InvalidTypeError):
        s["x"] = source
    assert "x" not in s


@pytest.mark.parametrize(
    "source",
    ["\ud800", ["a", "\udfff"], np.array(["\ud800"]), np.frombuffer(b"\xff" * 4, "U1")],
    ids=type,
)
def test_invalid_unicode_is_refused(s, source):
    with pytest.raises(td.InvalidTextError) as raised:
        s["x"] = source
    assert raised.value.reason == "INVALID_UTF8"


@pytest.mark.parametrize(
    "texts", [lambda: random_texts(1, 200_000), lambda: ["é" * 3_000_000, "", "b" * 5_000_000]]
)
def test_many_strings_and_long_ones_travel_in_chunks(pair, texts):
    s, texts = pair[0], texts()
    s["x"] = texts
    assert s["x"].tolist() == texts
    assert td.asarray(texts)[::-1].copy().tolist() == texts[::-1]
    assert s.eval("x, y", y=texts)[1].tolist() == texts
    s.define("echo", lambda x: x[::-1], ["a"])
    assert s.call("echo", texts).tolist() == texts[::-1]
    assert s["x"][-1].item() == texts[-1]


@pytest.mark.parametrize(
    "formula",
    [
        "x[1:6:2]",
        "x[[3, 0, -1]]",
        "x.reshape(2, 4).T",
        "x[x > 'b']",
        "x == 'apple'",
        "'apple' != x",
        "x <= x[::-1]",
        "x[:, None] < ['pea', 'b']",
        "np.concatenate([x, ['new'], x[:2]])",
        "np.stack([x, x[::-1]], axis=1)",
        "np.sort(x)",
        "np.argsort(x, stable=True)",
        "np.unique(x)",
        "np.unique(x, return_counts=True)[1]",
        "np.isin(x, ['apple', '', 'fig'])",
        "np.where(x < 'b', x, 'late')",
        "np.take(x, [1, 1, 4])",
        "np.repeat(x, 2)",
        "np.full_like(x, 'same')",
        "np.zeros_like(x)",
        "np.strings.startswith(x, 'pea')",
        "np.strings.endswith(x[:, None], ['e', ''])",
        "np.strings.equal(x, 'é')",
    ],
)
def test_ops_give_what_numpy_gives(s, formula):
    s["x"] = WORDS
    ours, theirs = (eval(formula, {"np": np, "x": x}) for x in (s["x"], np.array(WORDS, STRING)))
    assert isinstance(ours, td.Array)
    assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_parts_are_found_as_python_finds_them(s):
    x, parts = td.asarray(ODD)[:, None], ["", "\0", "本", "bytes", "a"]
    for ours, theirs in (
        (td.startswith, str.startswith),
        (td.endswith, str.endswith),
        (td.contains, operator.contains),
    ):
        assert ours(x, parts).tolist() == [[theirs(text, part) for part in parts] for text in ODD]
    with pytest.raises(TypeError, match="start="):
        np.strings.startswith(x, "a", 1)


def test_writes_and_appends_change_the_stored_strings(s):
    s["x"], expected = WORDS, np.array(WORDS, STRING)
    for x in s["x"], expected:
        x[0] = "longer than twelve bytes\0"
        x[2:4] = ["b", "c"]
        x[x == "apple"] = "fig"
        x[::-1][:2] = x[:2].copy()
    s.append("x", "one")
    s.append("x", ["two", ""])
    s.append("x", [])
    assert s["x"].tolist() == [*expected.tolist(), "one", "two", ""]


@pytest.mark.parametrize(
    "statement",
    [
        "x + x",
        "x + 'a'",
        "'a' + x",
        "x * 2",
        "-x",
        "x < 1",
        "np.sum(x)",
        "np.mean(x)",
        "x @ x",
        "x.astype(float)",
        "n.astype(td.string)",
        "np.concatenate([x, n])",
        "x[0] = 1",
        "n[0] = 'a'",
        "x += 'a'",
    ],
)
def test_arithmetic_and_mixing_with_numbers_raise_at_their_line(s, statement):
    x, n = td.asarray(["1", "2"]), td.asarray([1, 2])
    with pytest.raises(td.InvalidTypeError, match=r"(?i)string"):
        exec(statement, {"np": np, "td": td, "x": x, "n": n})
    assert (x.tolist(), n.tolist()) == (["1", "2"], [1, 2])


def test_elements_act_as_str(s):
    x = td.asarray(["Mug", "<b>"])
    assert (", ".join(x), str(x[0]), f"{x[0]:>4}", x.item(1)) == ("Mug, <b>", "Mug", " Mug", "<b>")
    assert ("Mug" in x, "u" in x, "u" in x[0], bool(x[0] == "Mug")) == (True, False, True, True)
    assert repr(x) == "Array(['Mug', '<b>'], shape=(2,), dtype=StringDType())"
    assert "&lt;b&gt;" in x._repr_html_()
    assert pickle.loads(pickle.dumps(x)).tolist() == ["Mug", "<b>"]


def test_numbers_still_differ_from_a_word(s):
    assert (td.arange(3) == "auto", td.arange(3) != "auto") == (False, True)


def test_the_standard_has_no_string_dtype(s):
    assert td.string not in td.__array_namespace_info__().dtypes().values()
    assert not td.isdtype(td.string, ("numeric", "bool"))
    assert (td.can_cast(td.int8, td.string), td.can_cast(td.string, td.string)) == (False, True)


def test_an_npz_holds_strings_as_numpy_writes_them(s, tmp_path):
    texts = [text for text in ODD if not text.endswith("\0")] * 500
    s["x"], s["one"], s["none"] = np.array(texts, STRING).reshape(2, -1), "é", np.empty(0, STRING)
    s.export_file(tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as loaded:
        assert (loaded["x"].dtype, loaded["x"].ravel().tolist()) == ("<U300", texts)
        np.savez(tmp_path / "g.npz", **loaded, transposed=loaded["x"].T)
    s.import_file(tmp_path / "g.npz", prefix="new.")
    assert [s[f"new.{name}"].tolist() for name in ("x", "one", "none", "transposed")] == [
        s["x"].tolist(),
        "é",
        [],
        s["x"].T.tolist(),
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("f.npz", "ends in NUL"), ("f.safetensors", "npz can")]
)
def test_a_file_that_cannot_hold_the_strings_is_not_written(s, tmp_path, name, cause):
    s["x"] = ["a\0"]
    with pytest.raises(td.Error, match=cause):
        s.export_file(tmp_path / name)
    assert not list(tmp_path.iterdir())
