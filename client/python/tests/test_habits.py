"""The lines of habits.txt give and change on tensord's arrays what they do on NumPy's."""

import ast
import contextlib
import math
import pathlib
import re
import uuid
import warnings

import numpy as np
import pytest

import tensord as td

LINES = [
    line
    for line in pathlib.Path(__file__).with_name("habits.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def inputs():
    random = np.random.default_rng(0)
    return {
        "X": random.normal(size=(6, 4)),
        "S": random.normal(size=(3, 3)),
        "T": random.normal(size=(2, 3, 4)),
        "F": random.normal(size=(3, 4)).astype(np.float32),
        "K": np.array([[3, -1, 0, 5], [-4, 2, 2, 1], [0, 4, -5, -2]]),
        "N": np.array([[1.5, np.nan, 3.0], [np.nan, np.nan, -2.0], [0.0, 4.0, 1.0]]),
        "v": np.array([0.75, -1.25, 2.5, 0.125, -0.5, 1.0625]),
        "k": np.array([0, 2, 1, 2, 3, 0]),
        "u": np.array([200, 100, 7, 0, 255, 31], np.uint8),
        "m": np.array([True, False, True, True, False, False]),
        "z": np.array([1.25 + 2j, -3j, 0.5]),
    }


def run(line, variables, namespace=np):
    """Runs statements, and returns the value of the last if it is an expression."""
    windows = namespace.lib.stride_tricks.sliding_window_view
    scope = {"np": namespace, "math": math, "windows": windows, **variables}
    tree = ast.parse(line)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(compile(tree, "habits.txt", "exec"), scope)
        return eval(ast.unparse(last), scope)


def assert_same(actual, expected, what="the result"):
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list if isinstance(expected, list) else tuple), what
        assert len(actual) == len(expected), what
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{what}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic):
        assert isinstance(actual, td.Array), f"{what} has left the server"
        actual, expected = np.asarray(actual), np.asarray(expected)
        slack = 16 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        if slack:
            np.testing.assert_allclose(actual, expected, slack, slack, err_msg=what, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=what, strict=True)
    else:
        assert actual == expected, what


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


@pytest.fixture(scope="module")
def session(server):
    with contextlib.closing(td.connect(server.address, uuid.uuid4().hex)) as session:
        yield session


@pytest.fixture(params=["temporary", "stored"])
def arrays(request, session):
    if request.param == "stored":
        with session.transaction():
            session.update(inputs())
        return {name: session[name] for name in inputs()}
    return {name: td.asarray(data, device=session) for name, data in inputs().items()}


def assert_same_inputs(arrays, line, expected):
    for name in set(re.findall(r"\w+", line)) & set(expected):
        assert_same(arrays[name], expected[name], name)


@pytest.mark.parametrize("line", [line for line in LINES if not line.startswith("!")])
def test_a_line_does_what_it_does_in_numpy(arrays, line):
    theirs = inputs()
    actual, expected = run(line, arrays), run(line, theirs)
    assert_same(actual, expected)
    # Writing to the results shows which of them are views.
    for ours, numpys in zip(leaves(actual), leaves(expected), strict=True):
        if isinstance(numpys, np.ndarray) and all(numpys.strides) and numpys.flags.writeable:
            ours[...] = numpys[...] = True
    assert_same_inputs(arrays, line, theirs)


@pytest.mark.parametrize("line", [line[2:] for line in LINES if line.startswith("!")])
def test_a_line_that_numpy_refuses_raises_and_changes_nothing(arrays, line):
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as refusal:
        run(line, inputs())
    with pytest.raises(td.Error) as ours:
        td.evaluate(*leaves(run(line, arrays)))
    assert isinstance(ours.value, TypeError) == isinstance(refusal.value, TypeError)
    assert_same_inputs(arrays, line, inputs())


# These have NumPy's scalars, or arguments that only NumPy's function of the name takes.
ONLY_THROUGH_NUMPY = re.compile(
    r"np\.(clip|conj|reciprocal|square|bitwise_not|float64|int8|int32)\(|like=|subok="
)


@pytest.mark.parametrize(
    "line",
    [
        line
        for line in LINES
        if re.match("[^!].*np|np", line) and not ONLY_THROUGH_NUMPY.search(line)
    ],
)
def test_tensords_functions_take_numpys_arguments(s, line):
    arrays, theirs = {name: td.asarray(data) for name, data in inputs().items()}, inputs()
    assert_same(run(line, arrays, td), run(line, theirs))
    assert_same_inputs(arrays, line, theirs)
