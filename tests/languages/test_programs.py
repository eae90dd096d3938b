"""Programs as text, and results that are larger than one message or one page."""

import pytest
from reference import assert_same, integers, tensor, tensor_of
from runner import CallError, all_but

LARGE = tensor("u64[3,250000] 6000000 random bytes")


def test_text_takes_tensors_and_weak_numbers(run, witness):
    witness["a"] = tensor("f16[2] 3c00 c000")
    b = tensor("f16[2] 3c00 3c00")
    result = run("eval", "c = a * k + b; c[:n]", "k", "float:1.5", "b", b, "n", "int:1")
    assert_same(result, tensor("f16[1] 4100"))
    assert_same(witness["c"], tensor("f16[2] 4100 c000"))


# Python returns results by position alone.
@pytest.mark.parametrize("language", all_but("python"))
def test_results_come_in_order_and_are_named_after_their_text(run, witness):
    witness["n"] = tensor_of(5)
    assert integers(run("eval", "n + 2; n; n * 3")) == 15
    assert run.answer == "n + 2|n|n * 3"


def test_an_error_in_text_has_its_line_and_column(run):
    with pytest.raises(CallError, match=r"^INVALID_ARGUMENT.*summ.* at 1:5$"):
        run("eval", "1 + summ(x)")


def test_a_definition_as_text_checks_its_signature(run):
    run("define", "twice", "x: i64[n]", "_y = x * 2; _y")
    assert integers(run("call", "twice", tensor_of([1, 2]))) == [2, 4]
    with pytest.raises(CallError, match="SHAPE_MISMATCH"):
        run("call", "twice", tensor_of([[1, 2]]))


def test_results_may_be_larger_than_a_message(run, witness):
    witness["large"], witness["n"] = LARGE, tensor_of(0)
    assert_same(run("fetch", "stored:large"), LARGE)
    assert_same(run("eval", "n += 1; large[0]; n; large"), LARGE)
    run("define", "get", "x", "n += x; _y = large[:]; _y")
    assert_same(run("call", "get", tensor_of(1)), LARGE)
    assert integers(witness["n"]) == 2


def test_tiny_calls_beside_a_large_one_all_get_answers(run, witness):
    large = tensor("u8[25165824] 25165824 random bytes")
    witness["n"] = tensor_of(0)
    assert_same(run("increment", "n", 8, "", large), large)
    assert integers(witness["n"]) == 8


def test_a_list_has_every_page(run, witness):
    names = [f"t{number:04}" for number in range(1001)]
    witness.store_all([*names, "other"], tensor_of(0))
    assert run("list", "t").split() == names
