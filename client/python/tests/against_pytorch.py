"""Every function of td.nn against PyTorch's, in values and gradients, on seeded random arguments.

It needs torch, so it runs only when it is named: `check.sh test tests/against_pytorch.py`.
"""

import functools
import random
import zlib

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensord as td
from tensord import nn

DRAWS = 40
# By dtype, the error that is allowed as a share of the largest element.
TOLERANCES = {td.float64: 1e-9, td.float32: 1e-4, td.float16: 4e-3, td.bfloat16: 3e-2}


class Draw(random.Random):
    """Makes arguments. Those from `array` are differentiated by; those from `fixed` are not."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng(seed)

    def sizes(self, count, low=1, high=6):
        return tuple(self.randint(low, high) for _ in range(count))

    def flag(self):
        return self.choice([False, True])

    def array(self, *shape):
        return self.rng.normal(size=shape) * 2

    def optional(self, *shape):
        return self.choice([None, self.array(*shape)])

    def fixed(self, *shape):
        return Fixed(self.rng.uniform(0.1, 1, shape))

    def image(self, rank, channels=None):
        return self.array(self.randint(1, 3), channels or self.randint(1, 20), *self.sizes(rank, 5))

    def reduction(self):
        return self.choice(["mean", "sum", "none"])


class Fixed:
    def __init__(self, array):
        self.array = array


def convolution(d, rank, *, transposed):
    groups, (inner, outer) = d.randint(1, 3), d.sizes(2, 1, 18 // rank)
    kernel, stride, dilation = d.sizes(rank, 1, 3), d.sizes(rank, 1, 3), d.sizes(rank, 1, 2)
    options = {"stride": stride, "padding": d.sizes(rank, 0, 2), "dilation": dilation}
    if transposed:
        weight = d.array(groups * inner, outer, *kernel)
        options["output_padding"] = tuple(d.randrange(n) for n in stride)
    else:
        weight = d.array(groups * outer, inner, *kernel)
        options.update(d.choice([{}, {"stride": 1}, {"stride": 1, "padding": "same"}]))
    x = d.image(rank, groups * inner)
    return (d.choice([x, x[0]]), weight, d.optional(groups * outer)), {"groups": groups, **options}


def pooling(d, rank, *, average):
    kernel = d.sizes(rank, 1, 3)
    padding = tuple(d.randint(0, n // 2) for n in kernel)
    more = {"count_include_pad": d.flag()} if average else {"dilation": d.sizes(rank, 1, 2)}
    if average and rank > 1:
        more["divisor_override"] = d.choice([None, 3])
    return (d.image(rank), kernel, d.sizes(rank, 1, 3), padding), {"ceil_mode": d.flag(), **more}


def adaptive_pooling(d, rank):
    return (d.image(rank), d.sizes(rank, 1, 9)), {}


def interpolation(d):
    rank = d.randint(1, 3)
    linear = {"mode": ["linear", "bilinear", "trilinear"][rank - 1], "align_corners": d.flag()}
    size = d.choice([{"size": d.sizes(rank, 1, 12)}, {"scale_factor": d.choice([0.5, 1.7, 2.0])}])
    return (d.image(rank),), {**size, **d.choice([{}, linear])}


def attention(d):
    batch, heads, shared = d.sizes(3, 1, 3)
    (queries, keys), (width, values) = d.sizes(2, 1, 70), d.sizes(2, 1, 20)
    visible = d.rng.random((batch, 1, queries, keys)) < 0.7
    mask = d.choice([None, visible, d.array(queries, keys)])
    inputs = (
        d.array(batch, heads * shared, queries, width),
        d.array(batch, heads, keys, width),
        d.array(batch, heads, keys, values),
        mask,
    )
    causal = mask is None and d.flag()
    return inputs, {"is_causal": causal, "scale": d.choice([None, 0.1]), "enable_gqa": shared > 1}


def batch_norm(d):
    n, training = d.randint(1, 20), d.flag()
    statistics = (None, None) if training else (d.fixed(n), d.fixed(n))
    return (d.image(d.randint(1, 3), n), *statistics, d.optional(n), d.optional(n), training), {}


def last_axes_norm(d, parameters):
    shape = d.sizes(d.randint(1, 2), 3, 20)
    affine = [d.optional(*shape) for _ in range(parameters)]
    return (d.array(3, *shape), shape, *affine), {"eps": d.choice([1e-5, 0.1])}


def group_norm(d):
    groups = d.randint(1, 4)
    n = groups * d.randint(1, 5)
    return (d.image(d.randint(1, 2), n), groups, d.array(n), d.optional(n)), {}


def cross_entropy(d):
    scores = d.image(d.randint(0, 2), classes := d.randint(2, 20))
    options = {"reduction": d.reduction(), "label_smoothing": d.choice([0, 0.1])}
    if d.flag():
        target = d.fixed(*scores.shape)
    else:
        target = d.rng.integers(classes, size=scores[:, 0].shape)
        options["ignore_index"] = d.choice([-100, 0])
    return (scores, target, d.choice([None, d.fixed(classes)])), options


def pair_loss(d, **options):
    shape = d.sizes(2, 1, 20)
    return (d.array(*shape), d.array(*shape)), {"reduction": d.reduction(), **options}


def unary(d, *more):
    return (d.image(d.randint(0, 2)), *more), {}


# For each function, what draws its arguments by position and by name.
CASES = {
    "linear": lambda d: (
        (d.array(*d.sizes(d.randint(0, 2), 1, 20), 37), d.array(21, 37), d.optional(21)),
        {},
    ),
    "embedding": lambda d: (
        (d.rng.integers(5, size=d.sizes(2)), d.array(5, 19), d.choice([None, 2, -1])),
        {},
    ),
    "scaled_dot_product_attention": attention,
    "interpolate": interpolation,
    "batch_norm": batch_norm,
    "layer_norm": lambda d: last_axes_norm(d, 2),
    "rms_norm": lambda d: last_axes_norm(d, 1),
    "group_norm": group_norm,
    "normalize": lambda d: ((d.array(5, 19), d.choice([1, 2, 3.5]), d.choice([0, -1])), {}),
    "softmax": lambda d: unary(d, d.choice([0, 1, -1])),
    "log_softmax": lambda d: unary(d, d.choice([0, 1, -1])),
    "relu": unary,
    "silu": unary,
    "sigmoid": unary,
    "leaky_relu": lambda d: unary(d, d.random()),
    "softplus": lambda d: unary(d, d.choice([1, 3]), d.choice([20, 2])),
    "gelu": lambda d: ((d.image(1),), {"approximate": d.choice(["none", "tanh"])}),
    "prelu": lambda d: ((d.image(2, 5), d.array(d.choice([1, 5]))), {}),
    "cross_entropy": cross_entropy,
    "binary_cross_entropy_with_logits": lambda d: (
        (d.array(4, 7), d.fixed(4, 7), d.choice([None, d.fixed(4, 1)])),
        {"reduction": d.reduction(), "pos_weight": d.choice([None, d.fixed(7)])},
    ),
    "mse_loss": pair_loss,
    "huber_loss": lambda d: pair_loss(d, delta=d.choice([1, 0.3])),
}
for rank in 1, 2, 3:
    CASES[f"conv{rank}d"] = functools.partial(convolution, rank=rank, transposed=False)
    CASES[f"conv_transpose{rank}d"] = functools.partial(convolution, rank=rank, transposed=True)
    CASES[f"max_pool{rank}d"] = functools.partial(pooling, rank=rank, average=False)
    CASES[f"avg_pool{rank}d"] = functools.partial(pooling, rank=rank, average=True)
    CASES[f"adaptive_avg_pool{rank}d"] = functools.partial(adaptive_pooling, rank=rank)


def converted(argument, dtype, convert):
    array = argument.array if isinstance(argument, Fixed) else argument
    if not isinstance(array, np.ndarray):
        return argument
    return convert(array.astype(dtype) if array.dtype.kind == "f" else array)


def exact(array):
    """PyTorch gets the rounded inputs in float64, so that its own errors do not count."""
    return torch.from_numpy(array if array.dtype.kind in "bi" else array.astype(np.float64))


def compare(name, arguments, options, dtype, draw):
    def given(convert):
        named = {key: converted(x, dtype, convert) for key, x in options.items()}
        return [converted(x, dtype, convert) for x in arguments], named

    varied = [i for i, x in enumerate(arguments) if getattr(x, "dtype", None) is td.float64]
    theirs, named = given(exact)
    variables = [theirs[i].requires_grad_() for i in varied]
    expected = getattr(functional, name)(*theirs, **named)
    weights = np.asarray(draw.array(*expected.shape), dtype)
    wanted = [expected, *torch.autograd.grad(expected, variables, exact(weights))]

    def weighted(*inputs):
        result = getattr(nn, name)(*inputs, **named)
        return td.sum(result * weights), result

    ours, named = given(td.asarray)
    gradients, result = td.grad(weighted, tuple(varied), has_aux=True)(*ours)
    for what, got, want in zip(["value", *varied], [result, *gradients], wanted, strict=True):
        assert got.dtype is dtype
        got, want = np.asarray(got, np.float64), want.detach().numpy()
        allowed = TOLERANCES[dtype] * np.abs(want[np.isfinite(want)]).max(initial=1)
        shown = [getattr(x, "shape", x) for x in arguments]
        np.testing.assert_allclose(
            got, want, 0, allowed, err_msg=f"{what} of {shown} {options}", strict=True
        )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("name", sorted(set(nn.__all__) - {"dropout"}))  # Its zeros differ.
def test_agrees_with_pytorch(s, name, dtype):
    draw = Draw(zlib.crc32(name.encode()))
    for _ in range(DRAWS):
        compare(name, *CASES[name](draw), dtype, draw)
