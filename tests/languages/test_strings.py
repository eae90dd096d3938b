"""Text passes through each language's own strings unchanged, wherever a tensor can go."""

import pytest
from reference import CHUNK_BYTES, assert_same, elements, strings
from runner import CallError

# A byte-order mark and the replacement character are what a careless decoder drops or refuses.
AWKWARD = ["", "\0", "a\0b\0", "größe", "名前", "🙂\U0010ffff", "\ufeffx", "\ufffd", " \t\r\n "]
TEXTS = {
    "awkward": AWKWARD,
    "rank 0": "thirteen byte",
    "matrix": [["a", "", "twelve bytes"], ["🙂", "b", ""]],
    "no elements": [[], []],
    "only empty ones": ["", "", ""],
    "a character across two chunks": ["x", "🙂" * (CHUNK_BYTES // 2), ""],
    "a length across two chunks": ["x" * (CHUNK_BYTES - 6), "y"],
    "many across chunks": [f"{'é' * (number % 40)}{number}" for number in range(50_000)],
}


@pytest.mark.parametrize("name", TEXTS)
def test_strings_travel_unchanged(run, witness, name):
    expected = strings(TEXTS[name])
    run("upload", "x", expected)
    assert_same(witness["x"], expected)
    assert_same(run("download", "x"), expected)
    assert_same(run("fetch", expected), expected)


def test_streamed_results_are_cut_at_their_own_ends(run, witness):
    large = strings(["é" * 1_500_000, "", "🙂" * 600_000])
    witness["large"], witness["small"] = large, strings(AWKWARD)
    assert_same(run("eval", "large[:1]; small; arange(3); large"), large)
    assert elements(run("eval", "large; small")) == AWKWARD


@pytest.mark.parametrize("text", ["", "größe: 🙂"])
def test_a_string_of_the_language_is_an_input_wherever_a_number_is(run, witness, text):
    witness["x"] = strings(["other", text])
    assert elements(run("compute", "equal", "stored:x", f"string:{text}")) == [False, True]
    assert elements(run("eval", "x == s", "s", f"string:{text}")) == [False, True]
    run("define", "find", "x: string", "_y = x; _y")
    assert_same(run("call", "find", f"string:{text}"), strings(text))


def test_strings_are_inputs_of_text_and_of_calls(run):
    assert elements(run("eval", "sort(x)", "x", strings(AWKWARD))) == sorted(AWKWARD)
    run("define", "reverse", "x: string[n]", "_y = x[::-1]; _y")
    assert elements(run("call", "reverse", strings(AWKWARD))) == AWKWARD[::-1]


def test_strings_of_any_size_are_appended(run, witness):
    witness["x"] = strings(["first"])
    run("append", "x", strings(AWKWARD))
    run("append", "x", strings(["é" * CHUNK_BYTES]))
    assert_same(witness["x"], strings(["first", *AWKWARD, "é" * CHUNK_BYTES]))


def test_arithmetic_on_strings_is_refused(run):
    with pytest.raises(CallError, match=r"^INVALID_ARGUMENT DTYPE_UNSUPPORTED"):
        run("compute", "multiply", strings(["a"]), strings(["b"]))


def test_a_string_that_is_not_text_is_refused(run, witness):
    with pytest.raises(CallError, match=r"^INVALID_ARGUMENT INVALID_UTF8"):
        run("eval", "x = s", "s", "malformed:")
    assert witness.names() == []
