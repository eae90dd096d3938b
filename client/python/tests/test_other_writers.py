"""What an array shows while others write: copies, pins, and updates that must not be lost."""

import concurrent.futures
import copy
import multiprocessing
import sys
import time

import numpy as np
import pytest

import tensord as td


def pin(session):
    """Does what the session does by itself after a pause."""
    with session._scheduler.lock:
        session._scheduler.pin()


@pytest.mark.parametrize(
    "take",
    [
        lambda x: td.asarray(x, copy=True),
        lambda x: td.asarray(x, dtype=td.float32, copy=True),
        lambda x: td.astype(x, x.dtype),
        lambda x: x[::-1].copy(),
        lambda x: (x * 1).copy(),
        lambda x: td.arange(3.0)[:, None].repeat(2, 1)[x.astype(int)[0]].copy(),
        copy.deepcopy,
    ],
)
def test_a_copy_is_fixed_when_it_is_taken(pair, take):
    mine, other = pair
    mine["x"] = [1.0, 1.0]
    backup = take(mine["x"])
    other["x"] += 1
    mine["x"] = backup
    assert (backup.tolist(), other["x"].tolist()) == ([1, 1], [1, 1])


def test_a_copy_in_a_private_session_is_fixed_against_other_threads(s):
    s["x"] = [1]
    backup = s["x"].copy()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(s.update, x=[2]).result()
    s["x"] = backup + 0
    assert s["x"].tolist() == [1]


def test_an_expression_that_stays_unused_is_computed_in_the_background(pair, watch):
    mine, other = pair
    mine["x"] = [1, 2]
    for expected in (3, 5):
        requests, before = watch(mine), td.sum(mine["x"])
        while not requests:
            time.sleep(0.01)
        with mine._scheduler.lock:
            other["x"] += 1
        assert int(before) == expected


def test_an_expression_is_pinned_before_a_transaction_begins(pair):
    mine, other = pair
    mine["x"] = 1
    before = mine["x"] * 1
    with mine.transaction():
        other["x"] = 2
        mine["y"] = before
    assert int(mine["y"]) == 1


def test_an_expression_is_pinned_before_a_wait(pair):
    mine, other = pair
    mine["x"] = 1
    before = mine["x"] * 1
    with pytest.raises(TimeoutError):
        mine.wait("y", timeout=0)
    other["x"] = 2
    assert int(before) == 1


def test_ctrl_c_as_a_transaction_ends_does_not_leave_it_open(pair, monkeypatch):
    mine, other = pair

    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("tensord._lazy.scheduler.Commit", interrupt)
    with pytest.raises(KeyboardInterrupt), mine.transaction():
        mine["x"] = 1
    mine["y"] = 2
    assert list(other) == ["y"]


@pytest.mark.parametrize("mistake", ['s["x"][[5]] = 1', 'del s["y"]', 's["x"][[5]].tolist()'])
def test_an_expression_is_pinned_although_the_next_request_fails(pair, mistake):
    mine, other = pair
    mine["x"] = [1]
    before = mine["x"] * 1
    with pytest.raises(LookupError):
        exec(mistake, {"s": mine})
    pin(mine)
    other["x"] = [2]
    assert before.tolist() == [1]


def test_a_search_is_one_request(pair, watch, monkeypatch):
    mine, _ = pair
    mine["docs"] = np.eye(4)
    docs = mine["docs"]
    monkeypatch.setattr(mine._scheduler._alarm, "_delay", 60)  # The machine may be busy.
    requests = watch(mine)
    _, ids = td.top_k(docs[1:] @ docs[2], 1)
    assert (ids.tolist(), len(requests)) == ([1], 1)


def test_a_pinned_update_is_computed_again_at_its_commit(pair):
    mine, other = pair
    mine["c"], mine["step"] = 0, 1
    step = mine["step"] * 1
    pin(mine)
    first = mine["c"] + step
    pin(mine)
    second = first * 2
    pin(mine)
    other["c"], other["step"] = 10, 5
    mine["c"] = second
    assert (int(mine["c"]), int(first), int(second), int(step)) == (22, 11, 22, 1)


def test_what_was_computed_from_a_pinned_update_changes_with_it(pair):
    mine, other = pair
    mine["c"] = 0
    count = mine["c"] + 1
    ticket = count * 100
    pin(mine)
    label = ticket + 1
    pin(mine)
    other["c"] = 10
    mine["c"] = count
    assert (int(count), int(ticket), int(label)) == (11, 1100, 1101)


def test_an_update_that_was_changed_in_place_is_computed_again(pair):
    mine, other = pair
    mine["c"] = [0, 0]
    update = mine["c"] + 1
    update[[1]] = 7
    update **= np.array([1, 2])
    other["c"] += 10
    mine["c"] = update
    assert mine["c"].tolist() == [11, 49]


def test_a_large_update_that_was_changed_in_place_is_stored_only_if_none_is_lost(pair):
    mine, other = pair
    mine["c"] = np.zeros(200_000)

    def update(meanwhile):
        new = mine["c"] + 1
        new[[0]] = 7
        meanwhile()
        mine["c"] = new

    update(lambda: None)
    with pytest.raises(td.ConflictError):
        update(lambda: other["c"].fill(10))
    assert mine["c"][:2].tolist() == [10, 10]


@pytest.mark.parametrize("writer", [None, "mine", "other"])
def test_an_update_too_old_to_compute_again_is_stored_only_if_none_is_lost(pair, writer):
    mine, other = pair
    mine["c"], mine["one"] = 0, 1
    update = mine["c"] + 0
    for _ in range(200):
        update = update + mine["one"]
        pin(mine)
    if writer is not None:
        (mine if writer == "mine" else other)["c"] = 10
    if writer == "other":
        for _ in range(2):
            with pytest.raises(td.ConflictError, match="cannot be computed again"):
                mine["c"] = update
        td.evaluate(update)
    mine["c"] = update
    assert int(mine["c"]) == 200


def test_a_pinned_update_in_a_transaction_is_computed_again(pair):
    mine, other = pair
    mine["c"] = [0, 0]
    element, seen = mine["c"][0] + 1, td.sum(mine["c"])
    pin(mine)
    other["c"] += 10
    with mine.transaction():
        mine["c"][0], mine["log"] = element, seen
    assert (mine["c"].tolist(), int(mine["log"])) == ([11, 10], 0)


def test_a_pinned_update_is_not_computed_twice_if_nobody_has_written(pair, watch):
    mine, _ = pair
    mine["c"] = 0.0
    update = td.exp(mine["c"])
    pin(mine)
    requests = watch(mine)
    mine["c"] = update
    [request] = requests
    assert [step.WhichOneof("op") for step in request.program.steps] == ["index"]


@pytest.mark.parametrize(
    "observe",
    [
        lambda s, x: int(x),
        lambda s, x: repr(x),
        lambda s, x: td.evaluate(x),
        lambda s, x: int(x * 2),
        lambda s, x: x.copy(),
        lambda s, x: s.update(log=x),
        lambda s, x: s.update(c=5),
        lambda s, x: s.call("reset"),
        lambda s, x: s.call("same", x),
    ],
)
@pytest.mark.parametrize("is_pinned", [False, True])
def test_what_has_been_observed_or_overtaken_is_stored_as_it_was(pair, observe, is_pinned):
    mine, other = pair
    mine["c"] = 0
    mine.define("reset", lambda: mine.update(c=5))
    mine.define("same", lambda x: x, np.int64(0))
    x = mine["c"] + 1
    if is_pinned:
        pin(mine)
    observe(mine, x)
    other["c"] = 10
    mine["c"] = x
    assert (int(mine["c"]), int(x)) == (1, 1)


def test_a_pinned_value_does_not_see_a_later_change_to_an_unnamed_input(pair):
    mine, other = pair
    mine["c"], step = [0, 0], td.ones(2, dtype=td.int64)
    td.evaluate(step)
    x = mine["c"] + step
    step[[0]] = 7
    other["c"] += 0
    mine["c"] = x
    assert mine["c"].tolist() == [1, 1]


def test_a_failed_commit_leaves_a_pinned_value_as_it_was(pair):
    mine, other = pair
    mine["c"] = [[1.0]]
    inverse = mine["c"] * 1
    pin(mine)
    other["c"] = [[0.0]]
    with pytest.raises(td.LinAlgError):
        mine["c"] = td.linalg.inv(inverse)
    assert mine["c"].tolist() == [[0]]


def test_pins_in_a_loop_keep_a_bounded_history(pair):
    mine, _ = pair
    mine["x"] = np.ones(100_000)
    total, most = td.zeros(100_000), 0
    for _ in range(30):
        total = total + mine["x"]
        pin(mine)
        most = max(most, mine.info().used_bytes)
    assert most < 8 * 800_000
    assert float(total[0]) == 30


def test_results_that_nobody_looks_at_do_not_keep_their_inputs(pair):
    mine, _ = pair
    mine["w"], losses = 1.0, []
    for batch in range(20):
        losses.append(td.sum(mine["w"] * np.full(200_000, float(batch))))
        pin(mine)
    assert mine.info().used_bytes < 5 * 1_600_000
    assert [float(loss) for loss in losses] == [200_000 * batch for batch in range(20)]


def test_pins_give_way_when_memory_is_short():
    with (
        td.start_server("--session_memory_limit=8MiB") as server,
        td.connect(server.address, "a") as s,
    ):
        s["x"] = 1.0
        total = td.sum(td.asarray(np.ones(700_000)) * s["x"])
        pin(s)
        s["y"] = np.ones(700_000)
        assert float(total) == 700_000


@pytest.mark.parametrize(
    ("before", "after", "compute"),
    [
        ([True], [0.25], lambda x: x + x),
        ([1], [0.25], lambda x: np.round(x, 1)),
        ([1], [0.25], lambda x: np.sum(x + 1, initial=0.5)),
        ([1], [[1], [2]], lambda x: np.hstack([x, x])),
    ],
)
@pytest.mark.parametrize("stores", [False, True])
def test_what_was_composed_for_a_former_type_raises_once(pair, before, after, compute, stores):
    def use():
        if stores:
            mine["y"] = compute(x)
        return (mine["y"] if stores else compute(x)).tolist()

    mine, other = pair
    mine["x"] = before
    x = mine["x"]
    other["x"] = after
    with pytest.raises(td.ConflictError, match="has made 'x'"):
        use()
    assert list(mine) == ["x"]
    assert use() == compute(np.array(after)).tolist()


def test_single_ops_adapt_to_another_type(pair):
    mine, other = pair
    mine["x"] = [1]
    x = mine["x"]
    other["x"] = [[0.25, 0.5]]
    assert td.sum(x * 2, axis=0).tolist() == [0.5, 1]


def add_to_element(s):
    s["c"][0] += 1


def add_and_assign(s):
    s["c"] = (s["c"] + 2) * 1 - 1


def add_to_listed(s):
    s["c"][[0]] += 1


def add_in_place(s):
    s["c"] += 1


def add_through_a_view(s):
    s["c"][::-1].reshape(1, 2).T[1] += 1


def add_in_a_transaction(s):
    with s.transaction():
        s["c"][0] = s["c"][0] + 1


UPDATES = [
    add_to_element,
    add_and_assign,
    add_to_listed,
    add_in_place,
    add_through_a_view,
    add_in_a_transaction,
]


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("is_private", [False, True])
def test_threads_lose_no_updates(s, pair, update, is_private):
    sessions = [s] * 4 if is_private else pair * 2
    sessions[0]["c"] = [0, 0]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda session: [update(session) for _ in range(60)], sessions))
    assert int(sessions[0]["c"][0]) == 240


def update_from_threads(address, name):
    with td.connect(address, name) as s, concurrent.futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda update: update(s), UPDATES * 30))


def test_processes_lose_no_updates(server, pair):
    pair[0]["c"] = [0, 0]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(update_from_threads, [(server.address, pair[0].name)] * 2)
    assert int(pair[0]["c"][0]) == 2 * 30 * len(UPDATES)
