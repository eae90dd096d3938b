"""The array object: its operators, its types before computing, and how it shows itself."""

import copy
import itertools
import operator
import pickle

import numpy as np
import pytest

import tensord as td
from tensord._base import dtypes
from tensord._lazy import inference
from tensord._rpc import wire
from tensord.v1 import program_pb2, service_pb2, tensor_pb2

OPERATORS = ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
OPERATORS += ["truediv", "matmul"]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_work_forward_reflected_and_in_place(s, name):
    dtype = float if name == "truediv" else int
    a, b = np.array([[7, 2], [3, 5]], dtype), np.array([[1, 2], [3, 4]], dtype)
    forward, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    expected = forward(a, b).tolist()
    x = td.asarray(a)
    assert forward(x, td.asarray(b)).tolist() == expected
    assert forward(a.tolist(), td.asarray(b)).tolist() == expected
    assert in_place(x, b) is x
    assert x.tolist() == expected


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons(s, name):
    compare, a = getattr(operator, name), np.arange(3)
    assert compare(td.asarray(a), 1).tolist() == compare(a, 1).tolist()


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("number", [-1, 256, 10**30])
def test_comparisons_take_integers_that_do_not_fit(s, name, number):
    compare, a = getattr(operator, name), np.array([0, 255], np.uint8)
    assert compare(td.asarray(a), number).tolist() == compare(a, number).tolist()


def test_unary_operators_and_transposes(s):
    x = td.asarray([[1, -2]])
    assert [y.tolist() for y in (-x, +x, abs(x), ~x)] == [[[-1, 2]], [[1, -2]], [[1, 2]], [[-2, 1]]]
    assert x.T.tolist() == x.mT.tolist() == [[1], [-2]]


def test_in_place_operators_keep_dtype_and_shape(s):
    x = td.ones(2, dtype=td.float32)
    x += td.ones(2, dtype=td.float64)
    assert x.dtype == td.float32
    with pytest.raises(TypeError, match="does not fit"):
        x *= 1j
    with pytest.raises(ValueError, match="in place"):
        x += td.ones((3, 2))
    assert x.tolist() == [2, 2]


def test_python_numbers_are_weak_and_numpy_scalars_are_not(s):
    x = td.ones(2, dtype=td.float32)
    assert [(x * n).dtype for n in (2.0, 10**30, 1j, np.float64(2))] == [
        td.float32,
        td.float32,
        td.complex64,
        td.float64,
    ]
    assert (td.zeros(1, dtype=td.uint64) + (2**64 - 1)).tolist() == [2**64 - 1]
    with pytest.raises(OverflowError, match="300 does not fit uint8"):
        td.ones(2, dtype=td.uint8) + 300


@pytest.mark.parametrize("name", inference.FUNCTIONS)
def test_the_client_predicts_the_dtypes_that_the_server_gives(s, name):
    function = inference.FUNCTIONS[name]
    kinds = [*dtypes.OF_NUMBERS, bool, int, float, complex]
    arity = 2 if name == "where" else 1 + hasattr(getattr(td, name), "outer")
    cases = itertools.product(*[[td.bool]] * (name == "where"), *[kinds] * arity)
    steps, inputs, predicted = [], {}, []
    for case in cases:
        if (dtype := function.standard_dtype(case)) is None:
            continue
        step = function.op.encoded + wire.output(f"y{len(steps)}")
        for kind in case:
            if isinstance(kind, type):
                step += wire.scalar_input(kind(1))
            else:
                inputs[kind.name] = tensor_pb2.Tensor(dtype=dtypes.TO_WIRE[kind])
                step += wire.local_input(kind.name)
        steps.append(program_pb2.Step.FromString(step))
        predicted.append((case, dtype))
    fetch = [f"y{n}" for n in range(len(steps))]
    program = program_pb2.Program(inputs=inputs, steps=steps, fetch=fetch)
    reply = s._connection.execute(service_pb2.ExecuteRequest(program=program, check_only=True))
    for (case, dtype), result in zip(predicted, reply.results, strict=True):
        assert dtypes.FROM_WIRE[result.tensor.dtype] == dtype, case


def test_half_precision_promotion_and_limits():
    assert td.result_type(td.bfloat16, td.float16) == td.float32
    assert td.result_type(td.bfloat16, td.int8, 2.0) == td.bfloat16
    assert td.isdtype(td.bfloat16, "real floating")
    assert (td.finfo(td.bfloat16).eps, td.finfo(td.complex64).dtype) == (2**-7, td.float32)
    assert (td.iinfo(td.int8).min, td.iinfo(td.uint64).max) == (-128, 2**64 - 1)


def test_inspection(s):
    info = td.__array_namespace_info__()
    assert info.default_device() is s
    assert info.devices() == (s,)
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert info.default_dtypes()["real floating"] == td.ones(1).dtype
    assert td.ones((1,) * info.capabilities()["max dimensions"]).size == 1
    assert td.ones(1).__array_namespace__(api_version="2025.12") is td


def test_conversion_to_python(s):
    x = td.arange(4) * 2
    assert [int(x[1]), float(x[2]), complex(x[3]), bool(x[0])] == [2, 4.0, 6 + 0j, False]
    assert "abcde"[x[1]] == "c"
    assert x[operator.ne(x, None)].tolist() == [0, 2, 4, 6]
    assert (x.item(3), x.reshape(2, 2).item(1, 0), (x + range(4)).tolist()) == (6, 4, [0, 3, 6, 9])
    assert f"{td.mean(x):.2f}" == "3.00"
    assert [int(element) for element in x] == [0, 2, 4, 6]
    assert (4 in x, 5 in x, len(x)) == (True, False, 4)
    with pytest.raises(ValueError, match="neither true nor false"):
        bool(x)
    with pytest.raises(TypeError, match="not a single number"):
        float(x)


def test_arrays_pickle_by_value(server, pair):
    mine, _ = pair
    mine["m"] = np.arange(6.0).reshape(2, 3)
    saved = pickle.dumps(
        [mine["m"], mine["m"].T[1], td.sum(mine["m"]), td.ones(1, dtype=td.bfloat16)]
    )
    mine["m"] += 1
    with td.connect(server.address) as later:
        m, column, total, half = pickle.loads(saved)
        assert (m.device, m.tolist(), column.tolist()) == (later, [[0, 1, 2], [3, 4, 5]], [1, 4])
        before = total
        total += 1
        assert (float(before), half.dtype) == (15, td.bfloat16)
    assert b"tensord._" not in saved


@pytest.mark.parametrize("length", [3, 300_000])
def test_copies_do_not_share_writes(s, length):
    x = td.zeros(length)
    td.evaluate(x)
    others = [td.asarray(x, copy=True), copy.deepcopy(x), td.reshape(x, -1, copy=True), x * 1]
    x[0] = 1
    others[0][1] = 2
    assert x[:2].tolist() == [1, 0]
    assert [y[:2].tolist() for y in others] == [[0, 2]] + [[0, 0]] * 3


def test_a_sum_that_is_added_to_is_replaced(s):
    total, history = 0, []
    for x in ([1], [2], [3]):
        total += np.sum(td.asarray(x))
        history.append(total)
    total += 0.5
    assert ([int(n) for n in history], float(total)) == ([1, 3, 6], 6.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.asarray(1),
        lambda xp: xp.zeros(()),
        lambda xp: xp.ones(2)[0],
        lambda xp: xp.ones(2)[0, ...],
        lambda xp: xp.asarray(xp.sum(xp.ones(2))),
        lambda xp: xp.asarray(1) + 1,
        lambda xp: xp.astype(xp.asarray(1), xp.float32),
        lambda xp: xp.reshape(xp.ones(1), ()),
        lambda xp: xp.ones(2) @ xp.ones(2),
        lambda xp: copy.copy(xp.max(xp.ones(2))),
    ],
)
def test_rank_0_is_changed_in_place_where_numpy_has_an_array(s, make):
    def kept(xp):
        before = changed = make(xp)
        changed += 1
        return float(before), float(changed)

    assert kept(td) == kept(np)


@pytest.mark.parametrize(
    "operate", [operator.add, operator.mul, operator.iadd, operator.imul, operator.matmul]
)
def test_masks_add_and_multiply_as_in_numpy(s, operate):
    a, b = [True, True, False, False], [True, False, True, False]
    result = operate(td.asarray(a), td.asarray(b))
    assert (result.dtype, result.tolist()) == (td.bool, operate(np.array(a), np.array(b)).tolist())


def test_a_download_is_the_callers_own(s):
    x = td.arange(3)
    np.asarray(x)[0] = 9
    assert x.tolist() == [0, 1, 2]


def test_a_failed_write_leaves_the_array_as_it_was(s):
    x = td.arange(3)
    with pytest.raises(IndexError):
        x[td.asarray([0, 7])] = 1
    with pytest.raises(ValueError, match="write"):
        x[x > 0] = td.asarray([1, 2, 3])
    with pytest.raises(OverflowError):
        x[0] = 2**70
    with pytest.raises(ValueError, match="nan does not fit"):
        x[0] = td.nan
    with pytest.raises(ValueError, match=r"2\.5 does not fit"):
        x[:2] = td.asarray([1.0, 2.5])
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize("key", [5, -4, 2**70, (0, 0), 1.5, "a", [0.5], (..., ...)])
def test_bad_indices_raise_at_once(s, key):
    with pytest.raises(IndexError):
        td.arange(3)[key]


def test_bounds_and_offsets_may_be_any_integer(s):
    x = td.ones((1, 2), dtype=td.int8)
    assert x[:, -(2**70) : 2**70].tolist() == td.tril(x, k=2**70).tolist() == [[1, 1]]
    assert td.eye(1, 2, k=-(2**70)).tolist() == td.tril(x, k=-(2**70)).tolist() == [[0, 0]]
    assert td.linalg.diagonal(x, offset=-(2**70)).shape == (0,)


def test_repr_of_a_small_array(s):
    assert repr(td.asarray([[1, 2], [3, 4]], dtype=td.int8)) == (
        "Array([[1, 2],\n       [3, 4]], shape=(2, 2), dtype=int8)"
    )


def test_showing_a_huge_array_fetches_only_a_sample(relay):
    with td.connect(relay.address) as s:
        s["<b>"] = td.fill((2000, 3000), "iota", dtype=td.int32)
        text, page = repr(s["<b>"]), s["<b>"]._repr_html_()
    whole = np.arange(6_000_000).reshape(2000, 3000)
    elements = np.array2string(whole, separator=", ", prefix="Array(")
    assert text == f"Array({elements}, shape=(2000, 3000), dtype=int32)"
    assert "int32 (2000, 3000)" in page
    assert page.count("<rect") == 24 * 48
    assert "<b>" not in page
    assert relay.received < 20_000


def test_an_array_that_cannot_be_computed_still_shows(s):
    failed = td.take(td.zeros((1, 2)), td.arange(2), axis=0)
    assert "take" in repr(failed)
    assert "float64 (2, 2)" in failed._repr_html_()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: td.scatter_add(x, [0], [300]),
        lambda x: td.scatter_add(x, [0], [2.5]),
        lambda x: td.scatter_add(x, [0], td.asarray([-1])),
        lambda x: td.full_like(x, np.int64(300)),
        lambda x: x.__setitem__(0, np.int64(300)),
        lambda x: x.__setitem__(0, 0.5),
        lambda x: x.__setitem__(..., [1, 0.5]),
        lambda x: x.__setitem__(..., np.array([1, 256])),
    ],
)
def test_numbers_that_take_an_arrays_dtype_must_fit_it(s, call):
    with pytest.raises(OverflowError, match=r"u(int)?8"):
        call(td.asarray([1, 2], dtype=td.uint8)).tolist()


def test_numbers_that_fit_are_written_whatever_their_type(s):
    x, y = td.zeros(4, dtype=td.uint64), td.zeros(2, dtype=td.float32)
    x[0], x[1:3], x[3] = 7.0, [2**64 - 1, 1], td.asarray(5)
    y[0], y[1:] = 2**70, [-(2**70)]
    with pytest.raises(OverflowError, match="does not fit f32"):
        y[0] = 1e300
    assert (x.tolist(), y.tolist()) == ([7, 2**64 - 1, 1, 5], [2**70, -(2**70)])
