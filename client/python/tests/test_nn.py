"""td.nn: each argument reaches the server, and layers fuse without changing a bit."""

import math

import numpy as np
import pytest

import tensord as td
from tensord import nn

LINE = np.array([[[1.0, 2, 3, 4]]])
SQUARE = np.arange(1.0, 5).reshape(1, 1, 2, 2)
CUBE = np.arange(1.0, 9).reshape(1, 1, 2, 2, 2)
TAPS = np.array([[[10.0, 1]]])
SIGNS = np.array([[-1.0, 2]])
PAIRS = np.array([[1.0, 3], [5, 11]])
SCORES = np.log([[1.0, 3], [4, 4]])
CLASSES = np.array([0, 1])
TWO = np.array([1.0, 2])
ZEROS = np.zeros((2, 1))

# For each function, calls and their results.
CASES = {
    "linear": [(lambda f: f(SIGNS, PAIRS, TWO), [[6, 19]])],
    "embedding": [(lambda f: f(np.array([1, 0]), PAIRS, padding_idx=0), PAIRS[::-1])],
    "dropout": [(lambda f: f(TWO, 0.9, training=False), TWO), (lambda f: f(TWO, 1), [0, 0])],
    "scaled_dot_product_attention": [
        (lambda f: f(ZEROS, ZEROS, PAIRS, is_causal=True), [[1, 3], [3, 7]]),
        (lambda f: f(ZEROS, ZEROS, PAIRS, np.array([False, True])), [[5, 11], [5, 11]]),
        (lambda f: f(ZEROS[:1] + 1, SCORES[:1].T, PAIRS, scale=2), [[4.6, 10.2]]),
    ],
    "conv1d": [
        (lambda f: f(LINE, TAPS, TWO[:1], 2, 1), [[[2, 24, 41]]]),
        (lambda f: f(LINE, TAPS, padding="same"), [[[12, 23, 34, 40]]]),
        (lambda f: f(LINE, TAPS, padding="valid", dilation=2), [[[13, 24]]]),
    ],
    "conv2d": [
        (lambda f: f(PAIRS[:, None], TWO.reshape(2, 1, 1, 1), groups=2), [[[1, 3]], [[10, 22]]])
    ],
    "conv3d": [(lambda f: f(CUBE, CUBE), [[[[[204]]]]])],
    "conv_transpose1d": [(lambda f: f(TWO[None], TAPS, None, 3, 1, 2), [[1, 0, 20, 2, 0]])],
    "conv_transpose2d": [
        (lambda f: f(SQUARE[..., :1, :1], SQUARE, dilation=(1, 2)), [[[[1, 0, 2], [3, 0, 4]]]])
    ],
    "conv_transpose3d": [(lambda f: f(np.full((1, 1, 1, 1, 1), 2.0), CUBE), 2 * CUBE)],
    "max_pool1d": [
        (lambda f: f(LINE, 3, ceil_mode=True), [[[3, 4]]]),
        (lambda f: f(LINE, 2, 1, 1, 2), [[[2, 3, 4, 3]]]),
    ],
    "max_pool2d": [(lambda f: f(SQUARE, (1, 2)), [[[[2], [4]]]])],
    "max_pool3d": [(lambda f: f(CUBE, 2), [[[[[8]]]]])],
    "avg_pool1d": [(lambda f: f(LINE, 2, padding=1, count_include_pad=False), [[[1, 2.5, 4]]])],
    "avg_pool2d": [(lambda f: f(SQUARE, 2, divisor_override=5), [[[[2]]]])],
    "avg_pool3d": [(lambda f: f(CUBE, 2), [[[[[4.5]]]]])],
    "adaptive_avg_pool1d": [(lambda f: f(LINE, 3), [[[1.5, 2.5, 3.5]]])],
    "adaptive_avg_pool2d": [(lambda f: f(SQUARE, (None, 1)), [[[[1.5], [3.5]]]])],
    "adaptive_avg_pool3d": [(lambda f: f(CUBE, 1), [[[[[4.5]]]]])],
    "interpolate": [
        (lambda f: f(LINE, scale_factor=0.5), [[[1, 3]]]),
        (lambda f: f(SQUARE, (1, 3), mode="bilinear", align_corners=True), [[[[1, 1.5, 2]]]]),
    ],
    "batch_norm": [(lambda f: f(SIGNS, TWO, TWO**2 - 1, bias=TWO, eps=1), [[-1, 2]])],
    "layer_norm": [(lambda f: f(PAIRS, 2, bias=TWO, eps=0), [[0, 3], [0, 3]])],
    "group_norm": [(lambda f: f(PAIRS, 1, TWO, eps=0), [[-1, 2], [-1, 2]])],
    "rms_norm": [(lambda f: f(np.array([1.0, 7]), [2], TWO), [0.2, 2.8])],
    "normalize": [(lambda f: f(PAIRS, p=1, dim=-1), [[0.25, 0.75], [5 / 16, 11 / 16]])],
    "softmax": [
        (lambda f: f(SCORES, 0), [[0.2, 3 / 7], [0.8, 4 / 7]]),
        (lambda f: f(np.array([1, 1]), dtype=td.float64), [0.5, 0.5]),
    ],
    "log_softmax": [(lambda f: f(SCORES, 1), np.log([[0.25, 0.75], [0.5, 0.5]]))],
    "relu": [(lambda f: f(SIGNS), [[0, 2]])],
    "leaky_relu": [(lambda f: f(SIGNS, 0.5), [[-0.5, 2]])],
    "prelu": [(lambda f: f(SIGNS, TWO[::-1]), [[-2, 2]])],
    "gelu": [
        (lambda f: f(TWO[:1]), [0.841344746068543]),
        (lambda f: f(TWO[:1], approximate="tanh"), [0.841191990608277]),
    ],
    "silu": [(lambda f: f(SCORES[0]), [0, 0.75 * math.log(3)])],
    "sigmoid": [(lambda f: f(SCORES[0]), [0.5, 0.75])],
    "softplus": [(lambda f: f(SIGNS + 1, 2, 5), [[math.log(2) / 2, 3]])],
    "cross_entropy": [
        (lambda f: f(SCORES, CLASSES, TWO), math.log(16) / 3),
        (lambda f: f(SCORES, CLASSES, ignore_index=0, reduction="none"), [0, math.log(2)]),
        (lambda f: f(SCORES[0], np.array(0), label_smoothing=1), math.log(16 / 3) / 2),
    ],
    "binary_cross_entropy_with_logits": [
        (lambda f: f(SCORES[0], TWO * 0 + 1, pos_weight=TWO, reduction="none"), np.log([2, 16 / 9]))
    ],
    "mse_loss": [(lambda f: f(SIGNS[0], TWO), 2)],
    "huber_loss": [(lambda f: f(SIGNS[0], TWO, "sum", 0.5), 0.875)],
}


@pytest.mark.parametrize("name", nn.__all__)
def test_function_gives_the_value_worked_out_by_hand(s, name):
    for call, expected in CASES[name]:
        actual = np.asarray(call(getattr(nn, name)))
        np.testing.assert_allclose(actual, np.asarray(expected, float), 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.conv1d(LINE, TAPS, padding="full"), "padding must be one of 'valid', 'same'"),
        (lambda: nn.conv1d(LINE, TAPS, groups=2), "channels do not form 2 equal groups"),
        (lambda: nn.linear(LINE, PAIRS), r"weight \[out, in\].*f64\[1,1,4\]"),
        (lambda: nn.interpolate(LINE, 2, mode="bicubic"), "mode must be one of"),
        (lambda: nn.batch_norm(PAIRS, None, None, TWO), "needs running_mean and running_var"),
        (lambda: nn.mse_loss(TWO, TWO, reduction="max"), "reduction must be one of"),
        (lambda: nn.scaled_dot_product_attention(PAIRS, PAIRS, PAIRS, None, 0.1), "dropout_p"),
    ],
)
def test_bad_arguments_are_refused_on_the_spot(s, call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_batch_norm_in_training_updates_stored_statistics(s):
    s["mean"], s["var"] = np.zeros(2), np.ones(2)
    y = nn.batch_norm(PAIRS, s["mean"], s["var"], training=True, momentum=0.5, eps=0)
    np.testing.assert_allclose(y, [[-1, -1], [1, 1]])
    np.testing.assert_allclose(s["mean"], [1.5, 3.5])
    np.testing.assert_allclose(s["var"], [4.5, 16.5])


def test_dropout_follows_its_seed_and_keeps_the_mean(s):
    ones = td.ones(100_000)
    first, again, other = (np.asarray(nn.dropout(ones, 0.2, seed=seed)) for seed in (1, 1, 2))
    assert set(first) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == again).all()
    assert (first != other).any()
    assert (np.asarray(nn.dropout(ones)) != np.asarray(nn.dropout(ones))).any()


def test_a_write_to_a_weight_takes_effect_at_once(s):
    x = np.ones((8, 3), np.float32)
    s["w"] = np.ones((2, 3), np.float32)
    assert np.asarray(nn.linear(x, s["w"]))[0].tolist() == [3, 3]
    s["w"][1, 0] = 5
    assert np.asarray(nn.linear(x, s["w"]))[0].tolist() == [3, 7]


def test_the_padding_row_and_later_ties_get_no_gradient(s):
    ids = np.array([0, 1, 1])
    rows = td.grad(lambda w: td.sum(nn.embedding(ids, w, padding_idx=-2)))(td.asarray(PAIRS))
    assert np.asarray(rows).tolist() == [[0, 0], [2, 2]]
    image = td.asarray([[[0.0, 1], [1, 1]]])
    ties = td.grad(lambda x: td.sum(nn.max_pool2d(x, 2)))(image)
    assert np.asarray(ties).tolist() == [[[0, 1], [0, 0]]]


TAILS = {
    "residual": lambda y, other, c: nn.relu(nn.batch_norm(y, c * 2, c * c, c, c) + other()),
    "diamond": lambda y, other, c: y * nn.sigmoid(y) - nn.prelu(y, c + 1),
    "another dtype": lambda y, other, c: nn.gelu(y) > 0.5,
    "wider": lambda y, other, c: (y + 1) * td.ones((2, 1, 1, 1, 1), dtype=y.dtype),
    "reduced": lambda y, other, c: td.sum(nn.relu(y), axis=1),
    "unchanged": lambda y, other, c: td.astype(+y, y.dtype),
    "ignored": lambda y, other, c: td.imag(y),
}


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16])
@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_fusing_steps_into_a_convolution_changes_no_bit(s, tail, dtype):
    x, w, c = (
        td.random.normal(shape, seed=1, dtype=dtype)
        for shape in ((2, 16, 9, 9), (20, 16, 3, 3), 20)
    )
    td.evaluate(x, w, c)

    def layer():
        return nn.conv2d(x, w, padding=1)

    fused = np.asarray(tail(layer(), layer, c))
    y = layer()
    td.evaluate(y)
    assert fused.tobytes() == np.asarray(tail(y, lambda: y, c)).tobytes()


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("relu", (), [[0, 2]]),
        ("leaky_relu", (0.5,), [[-0.5, 2]]),
        ("silu", (), SIGNS / (1 + np.exp(-SIGNS))),
        ("dropout", (1.0, True), [[0, 0]]),
    ],
)
def test_inplace_changes_its_input(s, name, options, expected):
    s["x"] = SIGNS
    for x in (td.asarray(SIGNS), s["x"]):
        assert getattr(nn, name)(x, *options, True) is x
        np.testing.assert_allclose(np.asarray(x), expected)
    with pytest.raises(TypeError, match="only a tensord array"):
        getattr(nn, name)(SIGNS, *options, inplace=True)


def test_arguments_have_pytorchs_positions(s):
    out = td.zeros((1, 2))
    for actual, expected in [
        (nn.mse_loss(TWO, TWO * 2, False), 5),
        (nn.mse_loss(TWO, TWO * 2, None, False, "sum"), [1, 4]),
        (nn.mse_loss(TWO, TWO * 2, True, None, "sum"), 2.5),
        (nn.cross_entropy(SCORES, CLASSES, None, None, 0, None, "none"), [0, math.log(2)]),
        (nn.binary_cross_entropy_with_logits(TWO * 0, TWO / 2, None, False), math.log(4)),
        (nn.softmax(np.zeros((2, 1, 1)), None, 3, td.float32), [[[0.5]], [[0.5]]]),
        (nn.interpolate(LINE, None, 0.6, "linear", False, True), [[[1.5, 3.5]]]),
        (nn.normalize([[3.0, 4.0]], 2, 1, 1e-12, out), [[0.6, 0.8]]),
        (out, [[0.6, 0.8]]),
    ]:
        np.testing.assert_allclose(np.asarray(actual), expected)


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: nn.max_pool1d(LINE, 2, None, 0, 1, False, True), "return_indices"),
        (lambda: nn.embedding(CLASSES, PAIRS, None, 0.0), "max_norm"),
        (lambda: nn.embedding(CLASSES, PAIRS, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda: nn.interpolate(LINE, 2, antialias=True), "antialias"),
        (lambda: nn.interpolate(LINE, 2, recompute_scale_factor=True), "recompute_scale_factor"),
        (lambda: nn.mse_loss(TWO, TWO, weight=TWO), "weight"),
        (lambda: nn.huber_loss(TWO, TWO, "mean", 1.0, TWO), "weight"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(s, call, argument):
    with pytest.raises(ValueError, match=argument):
        call()
