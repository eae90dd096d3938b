"""Runs cases.toml from every client, and has the clients read each other's work."""

import re
from pathlib import Path

import pytest
import tomllib
from reference import assert_same, tensor
from runner import LANGUAGES, CallError, all_but

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text("utf-8"))


def each(kind):
    return pytest.mark.parametrize("case", CASES[kind], ids=lambda case: case["name"])


def spelled_alike(numbers, *, floats):
    words = numbers.lower().replace("true", "1").replace("false", "0").split()
    return [repr(float(word)) for word in words] if floats else words


@each("tensor")
def test_a_tensor_travels_unchanged(run, witness, case):
    name, expected = case["name"], tensor(case["bits"])
    run("upload", name, expected)
    assert_same(witness[name], expected)
    assert_same(run("download", name), expected)
    if "numbers" in case:
        assert_same(run("fetch", expected), expected)
        floats = bool(re.match("f|bf|c", case["bits"]))
        seen = spelled_alike(run("numbers", name), floats=floats)
        assert seen == spelled_alike(case["numbers"], floats=floats)


@each("request")
def test_a_request_has_its_outcome(run, witness, case):
    given = case.get("given", {})
    for name, bits in given.items():
        witness[name] = tensor(bits)
    words = [tensor(word) if "[" in word else word for word in case["command"]]
    if "error" in case:
        with pytest.raises(CallError, match=f"^{case['error']}: "):
            run(*words)
    elif "result" in case:
        assert_same(run(*words), tensor(case["result"]))
    else:
        run(*words)
    left = case.get("leaves", given)
    assert {name: witness[name] for name in witness.names()} == {
        name: tensor(bits) for name, bits in left.items()
    }


def test_every_client_reads_and_calls_what_each_has_written(shared_runners, witness):
    witness["factor"] = tensor("f32[] 40000000")
    written = {
        language: tensor(f"u64[2] ffffffffffffffff {index:016x}")
        for index, language in enumerate(LANGUAGES)
    }
    for language, run in shared_runners.items():
        run("open", witness.name)
        run("upload", language, written[language])
        run("define", language)
    for run in shared_runners.values():
        for author in LANGUAGES:
            assert_same(run("download", author), written[author])
            doubled = run("call", author, tensor("f32[2] 3f800000 c0000000"))
            assert_same(doubled, tensor("f32[2] 40000000 c0800000"))
        run("close")


def test_a_program_and_its_weights_change_in_one_commit(run, witness):
    two, three = tensor("f32[] 40000000"), tensor("f32[] 40400000")
    x = tensor("f32[2] 3f800000 00000000")
    witness["factor"] = two
    run("define", "old")
    with pytest.raises(CallError, match="PROGRAM_NOT_FOUND"):
        run("deploy", "new", "absent", three)
    assert_same(witness["factor"], two)
    run("deploy", "new", "old", three)
    assert_same(run("call", "new", x), tensor("f32[2] 40400000 00000000"))
    assert run("called", "new", x) == run("version", "factor")
    with pytest.raises(CallError, match="PROGRAM_NOT_FOUND"):
        run("call", "old", x)


def test_a_wait_ends_with_a_newer_version(run, witness):
    first = run("upload", "x", tensor("u8[] 01"))
    assert run("version", "x") == first
    run.send("wait", "x", first, 60)
    witness["x"] = tensor("u8[] 02")
    assert int(run.receive()) == int(first) + 1


# Python makes its own request ids.
@pytest.mark.parametrize("language", all_but("python"))
def test_programs_with_one_request_id_take_effect_once(run, witness):
    witness["n"] = tensor("u8[] 00")
    run("increment", "n", 4, "once")
    assert_same(witness["n"], tensor("u8[] 01"))


def test_a_closed_session_gives_its_handle_back_and_stays_closed(run, witness):
    witness["x"] = tensor("u8[] 01")
    assert witness.session().handle_count == 2
    run("close")
    with pytest.raises(CallError, match=r"^FAILED_PRECONDITION"):
        run("version", "x")
    assert witness.session().handle_count == 1
