"""NumPy's own functions on tensord arrays."""

import numpy as np
import pytest

import tensord as td

MATRIX = np.array([[4.0, 1.0, -2.0], [1.0, 3.0, 0.5], [-2.0, 0.5, 5.0]])

CALLS = [
    "np.exp(x)",
    "np.arctan2(x, 2)",
    "MATRIX + x",
    "MATRIX @ x",
    "MATRIX < x",
    "np.float32(2) * x",
    "np.add.reduce(x)",
    "np.maximum.reduce(x, axis=None)",
    "np.mean(x)",
    "np.sum(x, 1, keepdims=True)",
    "np.std(x, ddof=1)",
    "np.amax(x, axis=0)",
    "np.argmin(x)",
    "np.clip(x, 0, 2)",
    "np.round(x)",
    "np.concatenate([x, MATRIX], axis=1)",
    "np.concatenate([x, x], None)",
    "np.stack([x, x], -1)",
    "np.reshape(x, (9,))",
    "np.transpose(x[:2])",
    "np.swapaxes(x[:2], 0, -1)",
    "np.ravel(x)",
    "np.squeeze(x[:1])",
    "np.expand_dims(x, 1)",
    "np.tile(x, 2)",
    "np.repeat(x, 2, 0)",
    "np.roll(x, 1)",
    "np.sort(x)",
    "np.argsort(x, axis=None, kind='stable')",
    "np.cumsum(x)",
    "np.cumprod(x, 1)",
    "np.where(x > 0, x, 0)",
    "np.where(x > 0)[1]",
    "np.dot(x, x[0])",
    "np.dot(x, 2)",
    "np.outer(x, x)",
    "np.einsum('ij,jk', x, x)",
    "np.tensordot(x, x, 1)",
    "np.diff(x, 2, 0)",
    "np.take(x, [1], 1)",
    "np.zeros_like(x)",
    "np.full_like(x, 2)",
    "np.pad(x, 1)",
    "np.copy(x)",
    "np.isclose(x, 1)",
    "np.allclose(x, MATRIX)",
    "np.linalg.inv(x)",
    "np.linalg.solve(x, x[0])",
    "np.linalg.svd(x).S",
    "np.fft.rfft(x, 4)",
]


@pytest.mark.parametrize("call", CALLS)
def test_runs_on_the_server(s, watch, call):
    requests = watch(s)
    result = eval(call, globals(), {"x": td.asarray(MATRIX) + 0})
    assert isinstance(result, td.Array)
    assert requests == []
    expected = eval(call, globals(), {"x": MATRIX})
    np.testing.assert_allclose(np.asarray(result), expected, atol=1e-12, strict=True)


def test_questions_about_an_array(s):
    x = td.asarray(MATRIX)
    assert (np.shape(x), np.ndim(x), np.size(x), np.iscomplexobj(x)) == ((3, 3), 2, 9, False)
    assert (np.array_equal(x, MATRIX), np.array_equal(x, MATRIX[0])) == (True, False)


@pytest.mark.parametrize(
    "call",
    [
        "np.i0(x)",
        "np.spacing(x)",
        "np.add.reduceat(x, [0])",
        "np.add(x, 1, order='F')",
        "np.sort(x, order='age')",
        "np.emath.sqrt(x)",
    ],
)
def test_anything_else_is_refused_without_a_download(s, watch, call):
    requests = watch(s)
    with pytest.raises(TypeError, match=r"download the array first with np\.asarray"):
        eval(call, globals(), {"x": td.ones((3, 3))})
    assert requests == []
