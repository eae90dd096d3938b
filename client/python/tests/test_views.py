"""Views share their elements with their base, both ways, as NumPy's do."""

import itertools

import numpy as np
import pytest

import tensord as td


def start():
    return np.arange(24.0).reshape(2, 3, 4)


VIEWS = [
    "m[0][1]",
    "m[1:, ::-1][..., 2]",
    "m[None, 1, :, None]",
    "m.T",
    "m.mT[0]",
    "xp.reshape(m, (6, 4), copy=False)[4]",
    "xp.reshape(m[:, 1], -1)",
    "xp.reshape(m[:, :, ::2], -1)",
    "xp.reshape(m.T, -1)",
    "xp.ascontiguousarray(m[1])",
    "xp.ascontiguousarray(m[:, 1])",
    "xp.permute_dims(m, (1, 2, 0))[1]",
    "xp.moveaxis(m, 0, -1)",
    "xp.flip(m, axis=(0, 2))[0]",
    "xp.squeeze(m[:1], axis=0)",
    "xp.expand_dims(m, axis=1)",
    "xp.unstack(m, axis=1)[2]",
    "xp.real(m)",
    "xp.asarray(m[0])",
    "xp.einsum('ijk->kji', m)",
    "xp.einsum('...ii->...i', m[:, :, :3])",
    "xp.einsum('ijk->ij', m)",
    "m[xp.argmax(m[:, 0, 0])]",
    "m[xp.asarray(1)]",
    "m[[1]]",
]


def through(expression, m, xp):
    view = eval(expression, {"m": m, "xp": xp})
    view *= 2
    m[1] += 100
    view[(0,) * view.ndim] = -1
    view[view > 120] = -2
    return view


@pytest.mark.parametrize("expression", VIEWS)
@pytest.mark.parametrize("where", ["unnamed", "stored", "transaction", "program"])
def test_writes_go_both_ways_exactly_where_they_do_in_numpy(s, expression, where):
    expected = start()
    expected_view = through(expression, expected, np)
    s["m"] = start()
    m = td.asarray(start()) if where == "unnamed" else s["m"]
    if where == "transaction":
        with s.transaction():
            view = through(expression, m, td)
    elif where == "program":
        s.define("f", lambda: through(expression, m, td))
        view = s.call("f")
    else:
        view = through(expression, m, td)
    assert (m.tolist(), view.tolist()) == (expected.tolist(), expected_view.tolist())


@pytest.mark.parametrize("function", [np.shares_memory, np.may_share_memory])
def test_arrays_share_memory_where_they_do_in_numpy(s, function):
    ours, theirs = td.asarray(start() * 1j), start() * 1j
    ways = ["m", "m[0]", "m[1].T", "m[..., ::2]", "m[..., 1::2]", "m.real", "m.imag", "m[:0]", "+m"]
    for pair in itertools.product(ways, repeat=2):
        expected = function(*[eval(way, {"m": theirs}) for way in pair])
        assert function(*[eval(way, {"m": ours}) for way in pair]) is expected, pair
    assert not function(ours, theirs)


def test_two_connections_share_the_memory_of_a_name(pair):
    mine, other = pair
    mine["a"] = mine["b"] = start()
    assert np.shares_memory(mine["a"][1], other["a"].T)
    assert not np.shares_memory(mine["a"][1], other["a"][0])
    assert not np.shares_memory(mine["a"], other["b"])


def test_the_bytes_cannot_be_viewed_as_another_dtype(s):
    with pytest.raises(td.InvalidTypeError, match="float64 as int64"):
        td.asarray(start()).view(np.int64)


def test_rows_and_embeddings_are_updated_in_a_loop(s):
    def train(m, ids):
        for row in m:
            row /= row.sum()
        for u in ids:
            p = m[u]
            p += 1
        m[0][1] = 5

    expected, ids = np.arange(1.0, 7).reshape(3, 2), np.array([2, 0, 2])
    s["m"], s["ids"] = expected, ids
    train(expected, ids)
    train(s["m"], s["ids"])
    assert s["m"].tolist() == expected.tolist()


def test_a_view_keeps_the_position_that_it_was_taken_at(s):
    s["m"], s["best"] = np.zeros((3, 2)), [1]
    row = s["m"][s["best"][0]]
    s["best"][0] = 2
    row += 1
    assert s["m"][:, 0].tolist() == [0, 1, 0]


def test_a_position_out_of_range_does_not_take_the_array_with_it(s):
    m = td.zeros((2, 2))
    with pytest.raises(IndexError):
        m[td.sum(td.ones(5, dtype=td.int64))][0] = 1
    assert m.tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    "make",
    [
        lambda m: td.broadcast_to(m, (2, 2, 2)),
        lambda m: td.broadcast_arrays(m[0], m)[0],
        lambda m: td.linalg.diagonal(m)[::-1],
    ],
)
def test_what_repeats_or_is_a_diagonal_follows_its_base_but_is_read_only(s, make):
    m = td.zeros((2, 2))
    view = make(m)
    m += 1
    with pytest.raises(ValueError, match="read-only"):
        view += 1
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 2
    assert td.all(view == 1)


def test_an_array_that_broadcasting_leaves_alone_is_the_same_array(s):
    m = td.zeros((2, 2))
    assert td.broadcast_arrays(m, m[0])[0] is m


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("generator", [np.random.default_rng(0), np.random.RandomState(0)])
def test_numpys_shuffle_loses_no_rows(s, generator):
    m, vector = td.reshape(td.arange(20), (10, 2)), td.arange(10)
    with pytest.raises(TypeError, match=r"td\.random\.shuffle"):
        generator.shuffle(m)
    assert m.tolist() == np.arange(20).reshape(10, 2).tolist()
    generator.shuffle(vector)
    m[0] = m[1]
    assert (sorted(vector.tolist()), m[0].tolist()) == (list(range(10)), [2, 3])


def test_the_parts_of_complex_numbers_are_views(s):
    def change(z):
        real = z.real
        real *= 2
        z.imag[1:] = [np.inf, np.nan, -np.inf]
        z.T.real[0] = 7
        return real

    expected = np.array([1 + 2j, 3 + 4j, 5 + 6j, 7j], np.complex64)
    s["z"] = expected
    np.testing.assert_array_equal(np.asarray(change(s["z"])), change(expected))
    np.testing.assert_array_equal(np.asarray(s["z"]).view(np.float32), expected.view(np.float32))


def test_a_reshape_that_needs_a_copy_refuses_to_do_without(s):
    with pytest.raises(ValueError, match="without a copy"):
        td.reshape(td.ones((2, 3)).T, -1, copy=False)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_write_through_a_view_needs_no_room_for_a_second_tensor(in_transaction):
    def change(m):
        m[5][1] = 1
        m[1:][6] += 2
        m.T[3, 9] = 3
        m.reshape(-1)[-1] = 4
        m[::-1][np.array([1, 2])] = 5

    expected = np.zeros((1500, 1000), np.float32)
    with td.start_server("--session_memory_limit=8MiB") as server, td.connect(server.address) as s:
        s["m"] = expected
        kept = s["m"][2].copy(), s["m"].T
        with s.transaction() if in_transaction else np.errstate():
            change(s["m"])
        change(expected)
        np.testing.assert_array_equal(np.asarray(s["m"]), expected)
        assert float(kept[1][3, 9]) == 3


def test_adding_to_a_row_is_one_request(s, watch):
    s["m"] = np.zeros((3, 2))
    m, requests = s["m"], watch(s)
    m[1] += 1
    assert (len(requests), m[1].tolist()) == (1, [1, 1])


def test_a_view_does_not_grow_with_what_this_thread_appends(s):
    s["log"] = [[1], [2]]
    log, last = s["log"], s["log"][-1]
    s.define("add", lambda: s.append("log", [0]))
    s.append("log", [3])
    last += 10
    assert (log.tolist(), last.tolist(), log[-1].tolist()) == ([[1], [12], [3]], [12], [3])


def test_slices_of_slices_can_go_on(s):
    s["x"] = np.arange(6000).reshape(-1, 2)
    rest = s["x"][::-1, ...]
    for _ in range(2998):
        rest = rest[1:]
    rest[:, 1] = 0
    assert (rest.tolist(), s["x"][:3].tolist()) == ([[2, 0], [0, 0]], [[0, 0], [2, 0], [4, 5]])


@pytest.mark.parametrize(
    "step", ["x.reshape(2, 3).reshape(-1)", "x.T.T", "x[..., :][..., 0:]", "x[:9][:, :9]"]
)
def test_a_loop_can_rebind_a_view_for_ever(s, step):
    x = base = td.zeros(6) if "reshape" in step else td.zeros((2, 3))
    for _ in range(600):
        x = eval(step)
    x += 1
    assert int(base.sum()) == 6


def test_long_chains_of_slices_hold_for_any_extent(s):
    bounds = [None, 0, 1, 3, -1, -2]
    slices = [slice(*pair) for pair in itertools.product(bounds, bounds)]

    def chains(x):
        for _ in range(4):
            x = x[::-1][::-1]
        return [x[a][b] for a, b in itertools.product(slices, slices[::5])]

    s.define("f", lambda x: td.concat(chains(x)), np.arange(3))
    for x in map(np.arange, (0, 2, 7)):
        assert s.call("f", x).tolist() == np.concat(chains(x)).tolist()


def test_a_program_writes_through_a_view_at_a_position_that_it_is_given(s):
    def step(u, g):
        p = s["U"][u]
        p += g
        s["U"].reshape(-1)[-1] += 1

    s["U"] = np.zeros((2, 2))
    s.define("step", step, 0, np.ones(2))
    s.append("U", [0, 0])
    s.call("step", 1, [1.0, 2.0])
    assert s["U"].tolist() == [[0, 0], [1, 2], [0, 1]]


def test_a_program_saves_a_view_and_not_its_base(s):
    head = td.arange(100_000.0)[:2]
    info = s.define("f", lambda x: x + head, 1.0)
    assert (info.constant_bytes, s.call("f", 1.0).tolist()) == (16, [1, 2])


def test_a_gradient_goes_through_writes_to_views(s):
    def f(x):
        y = x * 1
        column = y.T[0]
        column *= x[1]
        y.reshape(-1)[1] = 7
        return td.sum(y)

    # The sum is a c + 7 + c d + d.
    assert td.grad(f)(td.asarray([[1.0, 2.0], [3.0, 4.0]])).tolist() == [[3, 0], [5, 4]]
