"""Searches are recognised however they are written, and give what their steps give."""

import itertools
import threading
import uuid
from concurrent import futures

import ml_dtypes
import numpy as np
import pytest

import tensord as td
from tensord.v1 import service_pb2

# Just large enough for its codes to be kept, at a width that no vector divides.
ROWS, WIDTH = 8219, 71
KEPT, PLAIN = "search: kept 8-bit codes", "search: plain scan"


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def searches_of(session, monkeypatch):
    """Returns a list that holds what `explain` said of the latest program's searches."""
    lines, route = [], session._connection.link.route
    call = route.call

    def explaining(method, encoded, *timeout):
        if method not in ("Execute", "CallProgram"):
            return call(method, encoded, *timeout)
        more = getattr(service_pb2, f"{method}Request")(explain=True).SerializeToString()
        reply = call(method, encoded + more, *timeout)
        if kernels := (reply if method == "Execute" else reply.response).kernels:
            lines[:] = [line for line in kernels if line.startswith("search:")]
        return reply

    monkeypatch.setattr(route, "call", explaining)
    return lines


@pytest.fixture
def searches(s, monkeypatch):
    return searches_of(s, monkeypatch)


def rows_read(searches):
    [line] = searches
    return sum(int(part.split()[0]) for part in line.split(", ")[-2:])


def rows_scored(searches):
    [line] = searches
    return int(line.split()[-2])


def assert_same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.asarray(actual), np.asarray(wanted), strict=True)


def as_written(s, scores, ranking, **inputs):
    """Scores that are also stored are computed in full."""
    return s.eval(f"all_scores = {scores}; {ranking.format('all_scores')}", **inputs)


def norm(xp, x, **options):
    return xp.linalg.norm(x, axis=-1, **options)


# Each takes a namespace, the matrix, a query and a mask. The largest scores win.
SPELLINGS = {
    "matmul": lambda xp, d, q, m: d @ q,
    "transposed": lambda xp, d, q, m: q @ d.T,
    "column": lambda xp, d, q, m: (d @ q[:, None])[:, 0],
    "row": lambda xp, d, q, m: (q[None] @ d.mT).reshape(-1),
    "dot": lambda xp, d, q, m: xp.dot(d, q),
    "inner": lambda xp, d, q, m: xp.inner(q, d),
    "vecdot": lambda xp, d, q, m: xp.vecdot(d, q),
    "einsum": lambda xp, d, q, m: xp.einsum("j,ij->i", q, d),
    "tensordot": lambda xp, d, q, m: xp.tensordot(d, q, 1),
    "sum of products": lambda xp, d, q, m: xp.sum(d * q, axis=1),
    "scaled": lambda xp, d, q, m: 2 * d @ q / 3 + 1,
    "negated matrix": lambda xp, d, q, m: -d @ q,
    "wider query": lambda xp, d, q, m: d @ q.astype(xp.float64),
    "bias": lambda xp, d, q, m: d @ q + 5 * m,
    "power": lambda xp, d, q, m: -xp.sum((d - q) ** 2, axis=1),
    "square": lambda xp, d, q, m: -xp.square(q - d).sum(-1),
    "product of differences": lambda xp, d, q, m: -((d - q) * (d - q)).sum(axis=1),
    "mean": lambda xp, d, q, m: -xp.mean((d - q[None]) ** 2, axis=1),
    "norm": lambda xp, d, q, m: -xp.linalg.norm(d - q, axis=1),
    "vector_norm": lambda xp, d, q, m: -xp.linalg.vector_norm(d - q, axis=-1),
    "sqrt": lambda xp, d, q, m: -xp.sqrt(xp.sum((d - q) ** 2, axis=1)),
    "root": lambda xp, d, q, m: 1 / (1 + ((d - q) ** 2).sum(1) ** 0.5),
    "expanded": lambda xp, d, q, m: -((d**2).sum(1) - 2 * d @ q + (q**2).sum()),
    "expanded by einsum": lambda xp, d, q, m: 2 * (d @ q) - xp.einsum("ij,ij->i", d, d),
    "cosine": lambda xp, d, q, m: d @ q / (norm(xp, d) * norm(xp, q)),
    "two divisions": lambda xp, d, q, m: d @ q / norm(xp, d) / norm(xp, q),
    "unit rows": lambda xp, d, q, m: (d / norm(xp, d, keepdims=True)) @ (q / norm(xp, q)),
    "distance of unit rows": lambda xp, d, q, m: -norm(xp, d / norm(xp, d)[:, None] - q),
    "cosine distance": lambda xp, d, q, m: -(1 - d @ q / xp.sqrt((d * d).sum(1) * (q @ q))),
    "least norm": lambda xp, d, q, m: d @ q / xp.maximum(norm(xp, d), 1e-8),
    "clipped": lambda xp, d, q, m: xp.clip(d @ q / norm(xp, d), -100, 100),
    "guarded": lambda xp, d, q, m: d @ q / xp.where(norm(xp, d) == 0, 1, norm(xp, d)),
    "where": lambda xp, d, q, m: xp.where(m, d @ q, -np.inf),
    "where not": lambda xp, d, q, m: xp.where(~m, -1e9, -norm(xp, d - q)),
    "added mask": lambda xp, d, q, m: d @ q + xp.where(m, 0, -np.inf),
    "masked scores": lambda xp, d, q, m: (d @ q)[m],
    "masked rows": lambda xp, d, q, m: d[m] @ q,
    "masked columns": lambda xp, d, q, m: q @ d.T[:, m],
    "masked cosine": lambda xp, d, q, m: d[m] @ q / norm(xp, d)[m] * 2,
    "first rows": lambda xp, d, q, m: d[:8100] @ q / norm(xp, d[:8100]),
    "later rows": lambda xp, d, q, m: d[77:] @ q,
    "some columns": lambda xp, d, q, m: d[::-1, 3:50] @ q[3:50],
}


def test_every_spelling_is_a_search_that_agrees_with_numpy(s, searches):
    docs, q, mask = normal(ROWS, WIDTH), normal(WIDTH, seed=1), normal(ROWS, seed=2) > 0
    s["docs"], s["mask"] = docs, mask
    for name, spelling in SPELLINGS.items():
        expected = spelling(np, docs.astype(np.float64), q.astype(np.float64), mask)
        best = np.argsort(-expected)[:10]
        s.define("f", lambda q, k: td.top_k(spelling(td, s["docs"], q, s["mask"]), k), q, 1)  # noqa: B023
        for stored in False, True:
            searches.clear()
            if stored:
                scores, ids = s.call("f", q, 10)
            else:
                scores, ids = td.top_k(spelling(td, s["docs"], td.asarray(q), s["mask"]), 10)
            assert ids.tolist() == best.tolist(), name
            np.testing.assert_allclose(np.asarray(scores), expected[best], 1e-4, 1e-5, err_msg=name)
            assert searches, name
        assert searches[0].startswith(PLAIN) or rows_read(searches) < ROWS / 3, name


def hostile_matrices():
    rng = np.random.default_rng(3)
    base = normal(ROWS, WIDTH)

    def sprinkled(*values):
        docs = base.copy()
        for value in values:
            docs[rng.integers(ROWS, size=4), rng.integers(WIDTH, size=4)] = value
        return docs

    return {
        "ties": base[rng.integers(5, size=ROWS)],
        "near duplicates": base[rng.integers(3, size=ROWS)] * (1 + base * np.float32(2e-7)),
        "any norm": base * (10 ** rng.uniform(-44, 37, (ROWS, 1))).astype(np.float32),
        "subnormal": base * np.float32(1e-41),
        "tiny": base * np.float32(1e-19),
        "offset": base + np.float32(1e4),
        "zero rows": base * (rng.random((ROWS, 1)) < 0.7),
        "sparse": base * (rng.random(base.shape) < 1e-4),
        "ascending": np.sort(base, axis=0),
        "infinities": sprinkled(np.inf, -np.inf, 3e38),
        "NaN": sprinkled(np.nan),
    }


# Sums and norms have the same bits in a search as among all scores.
SCORES = [
    "vecdot(docs, q)",
    "sum((docs - q) ** 2, axis=1)",
    "linalg.vector_norm(docs - q, axis=1)",
    "sum(docs * docs, axis=1) - 2 * sum(docs * q, axis=1)",
    "1 - vecdot(docs, q) / (linalg.vector_norm(docs, axis=1) * linalg.vector_norm(q))",
    "vecdot(docs / linalg.vector_norm(docs, axis=1, keepdims=True), q)",
    "sum(square(nn.normalize(docs) - q), axis=1)",
    "where(mask, vecdot(docs, q), -inf)",
    "vecdot(docs[mask], q)",
]
RANKINGS = ["top_k({}, 7)", "top_k({}, 7, mode='smallest')", "argmin({}), 0"]


@pytest.mark.parametrize("name", hostile_matrices())
def test_a_search_gives_the_bits_of_its_steps(s, searches, name):
    docs = hostile_matrices()[name]
    s["docs"], s["mask"] = docs, normal(ROWS, seed=2) > 0
    queries = itertools.cycle([normal(WIDTH, seed=1), docs[4000]])
    for scores, ranking in itertools.product(SCORES, RANKINGS):
        q = next(queries)
        expected = as_written(s, scores, ranking, q=q)
        assert not searches
        assert_same(s.eval(ranking.format(scores), q=q), expected)
        assert searches, scores
    assert searches[0].startswith(KEPT)


@pytest.mark.parametrize("factor", [0, 1e-42, 1e-20, 1e19, 1e38, np.inf, np.nan])
def test_a_query_may_have_any_norm(s, factor):
    s["docs"], s["mask"] = normal(ROWS, WIDTH), normal(ROWS, seed=2) > 0
    q = np.tanh(normal(WIDTH, seed=1)) * np.float32(factor)
    for scores, ranking in zip(SCORES, itertools.cycle(RANKINGS[:2])):
        assert_same(s.eval(ranking.format(scores), q=q), as_written(s, scores, ranking, q=q))


@pytest.mark.parametrize(
    ("dtype", "query_dtype", "scale"),
    [
        (np.float64, np.float64, 1),
        (np.float64, np.float32, 1e100),
        (np.float32, np.float64, 1),
        (np.float16, np.float16, 1),
        (np.float16, np.float16, 30),
        (np.float16, np.float16, 1e-4),
        (np.float16, np.float64, 1),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, 1),
        (ml_dtypes.bfloat16, np.float32, 1),
    ],
)
def test_every_float_dtype_is_searched(s, searches, dtype, query_dtype, scale):
    s["docs"] = (normal(ROWS, WIDTH, dtype=np.float64) * scale).astype(dtype)
    s["mask"], q = normal(ROWS, seed=2) > 0, normal(WIDTH, seed=1, dtype=query_dtype)
    for scores, ranking in zip(SCORES, itertools.cycle(RANKINGS)):
        expected = as_written(s, scores, ranking, q=q)
        assert_same(s.eval(ranking.format(scores), q=q), expected)
        assert searches, scores


def test_a_query_of_zeros_ties_all_rows_without_reading_them(s, searches):
    s["docs"] = normal(ROWS, WIDTH)
    for _ in range(2):
        scores, ids = s.eval("top_k(docs @ q, 3)", q=np.zeros(WIDTH, np.float32))
        assert (scores.tolist(), ids.tolist()) == ([0, 0, 0], [0, 1, 2])
    assert rows_read(searches) < ROWS / 4


def test_sparse_rows_that_tie_at_zero_are_not_scored(s, searches):
    docs, q = np.abs(normal(ROWS, WIDTH)), np.zeros(WIDTH, np.float32)
    docs[:, [3, 70]] = 0
    q[3], q[70], docs[5000, 3], docs[8000, 70] = 1, 2, 1e-40, 4
    s["docs"] = docs
    for _ in range(2):
        assert s.eval("top_k(docs @ q, 4)", q=q)[1].tolist() == [8000, 5000, 0, 1]
        assert rows_scored(searches) < 100
    assert searches[0].startswith(KEPT)
    assert rows_read(searches) < ROWS / 2
    for value in np.inf, np.nan:  # Neither gives 0 with a 0.
        s["docs"][6000, 40] = value
        assert s.eval("top_k(docs @ q, 4)", q=q)[1].tolist() == [6000, 8000, 5000, 0]


@pytest.mark.parametrize("kept", [0, 3, ROWS // 2])
def test_rows_that_a_mask_makes_nan_lose_without_being_scored(s, searches, kept):
    rows = np.random.default_rng(kept).choice(ROWS, kept, replace=False)
    mask, bias, q = np.zeros(ROWS, bool), np.zeros(ROWS, np.float32), normal(WIDTH, seed=1)
    mask[rows], bias[rows[:1]] = True, np.inf  # Even this beats NaN.
    s["docs"], s["mask"], s["bias"] = normal(ROWS, WIDTH), mask, bias
    smallest = "top_k({}, 10, mode='smallest')"
    for scores in (
        "where(mask, vecdot(docs, q) + bias, nan)",
        "1 - where(~mask, nan, vecdot(docs, q))",
    ):
        for ranking in "argmin({}), 0", "top_k({}, 10)", smallest:
            expected = as_written(s, scores, ranking, q=q)
            assert_same(s.eval(ranking.format(scores), q=q), expected)
        assert rows_scored(searches) < 200


def test_copies_of_the_last_winner_are_not_scored(s, searches):
    rows, bias = 5 * ROWS, np.zeros(5 * ROWS, np.float32)
    distinct = normal(3, WIDTH)
    docs = distinct[np.arange(rows) % 3]
    docs[-3] = distinct[0] * 1.0001
    bias[39_000] = 1e-4  # On a copy, and too small for bounds to see.
    s["docs"], s["bias"] = docs, bias
    for _ in range(2):
        ids = s.eval("top_k(docs @ q + bias, 4)", q=distinct[0])[1]
        assert ids.tolist() == [rows - 3, 39_000, 0, 3]
        assert rows_scored(searches) < rows / 2


def test_one_thread_has_bounds_for_a_large_k(monkeypatch):
    with td.start_server("--threads=1") as v, td.connect(v.address) as s:
        searches = searches_of(s, monkeypatch)
        s["docs"], q = normal(ROWS, WIDTH), normal(WIDTH, seed=1)
        for k in 200, 375:
            expected = as_written(s, SCORES[0], "top_k({}, k)", q=q, k=k)
            assert_same(s.eval(f"top_k({SCORES[0]}, k)", q=q, k=k), expected)
            assert rows_scored(searches) < k + 20


def test_equal_rows_tie_wherever_they_are_and_whatever_k(s):
    docs, q = normal(ROWS, WIDTH), normal(WIDTH, seed=1)
    places = [0, 1, 255, 256, 4099, ROWS - 1]
    docs[places] = q * np.float32(3.3)
    s["docs"] = docs
    found = [s.eval("top_k(docs @ q, k)", q=q, k=k) for k in (6, 6, 6, 300, ROWS + 5)]
    for scores, ids in found:
        assert ids[:6].tolist() == places
        assert set(scores[:6].tolist()) == {float(found[0][0][0])}
    assert sorted(found[-1][1].tolist()) == list(range(ROWS))


@pytest.mark.parametrize("kept", [0, 3, 80])
def test_a_mask_may_keep_fewer_rows_than_k_and_spares_the_others(s, searches, kept):
    mask = np.zeros(ROWS, bool)
    mask[np.random.default_rng(kept).choice(ROWS, kept, replace=False)] = True
    s["docs"], s["mask"], q = normal(ROWS, WIDTH), mask, normal(WIDTH, seed=1)
    for scores in SCORES[-2:]:
        expected = as_written(s, scores, "top_k({}, 10)", q=q)
        assert_same(s.eval(f"top_k({scores}, 10)", q=q), expected)
        assert rows_read(searches) < ROWS / 4


def test_errors_and_warnings_are_those_of_the_steps(s, searches):
    s["docs"], s["mask"], q = normal(ROWS, WIDTH), np.zeros(ROWS, bool), normal(WIDTH)
    with pytest.raises(ValueError, match="no extreme of no elements"):
        s.eval("argmax(docs[mask] @ q)", q=q)
    with pytest.raises(ValueError, match="k must not be negative, but is -1"):
        s.eval("top_k(docs @ q, sum(mask) - 1)", q=q)
    with pytest.raises(ValueError, match="do not broadcast"):
        s.eval("top_k(docs[mask] @ q + docs[:, 0], 3)", q=q)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        s.eval("top_k(docs @ q + 1 // astype(mask, i8), 3)", q=q)
    assert searches


def test_k_and_the_query_may_depend_on_data(s, searches):
    s["docs"], s["mask"] = normal(ROWS, WIDTH), np.arange(ROWS) < 4
    for scores, ranking in [
        ("vecdot(docs, docs[9])", "top_k({}, sum(mask))"),
        ("vecdot(docs, docs[9])", "top_k({}, sum(mask) - 4)"),
        ("vecdot(docs, mean(docs[mask], axis=0))", "top_k({}, 5)"),
        ("vecdot(docs, docs[9])", "argsort({})[:5], 0"),
        ("vecdot(docs, docs[9])", "argsort({}, descending=True)[:5], 0"),
        ("vecdot(docs, docs[9])", "argmax({}, keepdims=True), 0"),
    ]:
        expected = as_written(s, scores, ranking)
        assert_same(s.eval(ranking.format(scores)), expected)
        assert searches, ranking


def test_other_parts_of_an_argsort_are_left_as_they_are(s):
    s["docs"] = normal(5, WIDTH)[np.arange(ROWS) % 5]
    for part in "1:6", "-5:", "::-1", ":10:2":
        ranking = f"argsort({{}})[{part}], 0"
        scores = "vecdot(docs, docs[0])"
        assert_same(s.eval(ranking.format(scores)), as_written(s, scores, ranking))


def test_many_queries_each_get_what_they_would_alone(s, searches):
    s["docs"] = td.random.normal((65_536, 64), seed=1, dtype=td.float32)
    queries, masks = normal(9, 64), normal(9, 65_536) > 0
    s["masks"] = masks
    alone = "top_k(where(masks[i], docs @ q[i], -inf), 4)"
    scores, ids = s.eval("top_k(where(masks, q @ docs.T, -inf), 4)", q=queries)
    assert searches[0].startswith("search: 8-bit codes made on the way, 9 queries")
    by_columns = s.eval("top_k(where(masks.T, docs @ q.T, -inf), 4, axis=0)", q=queries)
    assert_same(by_columns, (scores.T, ids.T))
    for i in range(9):
        assert_same(s.eval(alone, q=queries, i=i), (scores[i], ids[i]))
    distances = "sum((docs[None] - q[:, None]) ** 2, axis=-1)"
    expected = as_written(s, distances, "argmin({}, axis=1), 0", q=queries[:3])
    assert_same(s.eval(f"argmin({distances}, axis=1), 0", q=queries[:3]), expected)
    assert searches


def test_a_program_searches_the_matrix_that_it_captured(s, searches):
    docs = td.asarray(normal(ROWS, WIDTH))
    s.define("f", lambda q: td.argmax(docs @ q), normal(WIDTH))
    for row in 5, 6, 7:
        assert int(s.call("f", normal(ROWS, WIDTH)[row])) == row
    assert searches[0].startswith(KEPT)


def test_the_best_scores_have_a_gradient(s):
    docs, q = normal(ROWS, WIDTH), normal(WIDTH, seed=1)
    s["docs"], s["mask"] = docs, np.ones(ROWS, bool)
    expected = docs[np.argsort(-docs @ q)[:3]].sum(axis=0)
    for scores in (lambda q: s["docs"] @ q), (lambda q: (s["docs"] @ q)[s["mask"]]):
        gradient = td.grad(lambda q, f=scores: td.top_k(f(q), 3)[0].sum())(td.asarray(q))
        np.testing.assert_allclose(np.asarray(gradient), expected, atol=1e-5)


def test_a_search_needs_little_more_room_than_its_matrix():
    docs = normal(33_000, 128)  # 16.1 MiB
    with td.start_server("--memory_limit=18MiB", "--threads=8") as v, td.connect(v.address) as s:
        s["docs"] = docs
        assert s.eval("top_k(docs[:8] @ docs.T, 10)")[1][:, 0].tolist() == list(range(8))
        assert len(s.eval("top_k(docs[docs[:, 0] > 0] @ docs[0], 2000)")[1]) == 2000


def nearest(s, q):
    return int(s.eval("argmin(linalg.vector_norm(docs - q, axis=1))", q=q))


def test_codes_follow_writes_and_appends(s, searches):
    s["docs"], fresh = normal(ROWS, WIDTH), normal(2000, WIDTH, seed=1)
    assert [nearest(s, fresh[0]) for _ in range(3)] == [nearest(s, fresh[0])] * 3
    for i, row in enumerate([4000, 4015, 4016, 8191, ROWS - 1]):
        s["docs"][row] = fresh[i]
        assert nearest(s, fresh[i]) == row
    s["docs"][[700, 7000], 1:] = fresh[5:7, 1:]
    assert [nearest(s, q) for q in fresh[5:7]] == [700, 7000]
    for start, stop in (10, 11), (11, 600), (600, 2000):
        s.append("docs", fresh[start:stop])
        assert nearest(s, fresh[stop - 1]) == ROWS + stop - 11
        assert nearest(s, fresh[start]) == ROWS + start - 10
    assert searches[0].startswith(KEPT)
    assert rows_read(searches) < ROWS / 4


def test_searches_see_each_write_that_came_before_them(server):
    name, fresh = uuid.uuid4().hex, normal(60, WIDTH, seed=1)
    written, finished = [], threading.Event()

    def search():
        with td.connect(server.address, name) as reader:
            while not finished.is_set():
                for row, q in written[-2:]:
                    assert nearest(reader, q) == row

    with td.connect(server.address, name) as s, futures.ThreadPoolExecutor() as pool:
        s["docs"] = normal(ROWS, WIDTH)
        written.append((0, normal(1, WIDTH)[0]))
        readers = [pool.submit(search) for _ in range(4)]
        try:
            for i, q in enumerate(fresh):
                row = 131 * (i + 1) if i % 2 else len(s["docs"]) + 99
                if i % 2:
                    s["docs"][row] = q
                else:
                    s.append("docs", np.vstack([normal(99, WIDTH, seed=100 + i), q]))
                written.append((row, q))
        finally:
            finished.set()
        for reader in readers:
            reader.result()
