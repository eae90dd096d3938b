"""Neural networks, with the names, arguments and results of `torch.nn.functional`.

An argument that tensord has no counterpart for raises unless it is at its default. Wherever PyTorch
takes a list with an entry for each spatial axis, one number stands for them all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

from tensord._base.dtypes import DtypeLike
from tensord._base.errors import InvalidTypeError, InvalidValueError
from tensord._frontend.array import Array, Operand, apply, seeded
from tensord._functions.creation import asarray
from tensord._functions.data_types import astype
from tensord._functions.statistics import mean, var
from tensord._rpc.wire import Ints, Op, axes, choice, index, integers, ints

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "huber_loss",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse_loss",
    "normalize",
    "prelu",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]

_Sizes = int | Iterable[int | None] | None


def _op(family: str, name: str, **fields: Any) -> Op:
    return Op(f"nn.{name}", **{family: {"function": f"FUNCTION_{name.upper()}", **fields}})


def _given(*optional: tuple[Operand | None, float]) -> list[Operand]:
    """Returns optional inputs. If one is missing before another, its number stands for it."""
    count = max((i + 1 for i, (x, _) in enumerate(optional) if x is not None), default=0)
    return [neutral if x is None else x for x, neutral in optional[:count]]


def _refuse(name: str, **arguments: object) -> None:
    """Raises if one of these arguments, which are off by default, is on."""
    for argument, given in arguments.items():
        if given is not None and given is not False:
            raise InvalidValueError(f"nn.{name}: {argument} is not supported", "UNSUPPORTED")


def _into(target: Operand, name: str, result: Array) -> Array:
    """Returns `target`, after writing the result to it as an in-place operator does."""
    if not isinstance(target, Array):
        raise InvalidTypeError(
            f"nn.{name}: only a tensord array can be changed in place, not {type(target).__name__}"
        )
    target._update(f"nn.{name}", result)
    return target


def _activation(name: str, input: Operand, inplace: bool, **fields: Any) -> Array:
    result = apply(_op("activation", name, **fields), input)
    return _into(input, name, result) if inplace else result


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Array:
    """Returns `input @ weight.T + bias`."""
    return apply(Op("nn.linear", linear={}), input, weight, *_given((bias, 0)))


def embedding(
    input: Operand,
    weight: Operand,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Array:
    """Returns the rows of `weight` that `input` lists. Row `padding_idx` gets no gradient."""
    # `norm_type` means nothing without `max_norm`.
    _refuse("embedding", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
    fields = {"padding_idx": None if padding_idx is None else index(padding_idx)}
    return apply(Op("nn.embedding", embedding=fields), input, weight)


def dropout(
    input: Operand,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: int | Array | None = None,
) -> Array:
    """Zeroes elements at random and scales the rest. Without a seed, each call gets a new one."""
    op = Op("nn.dropout", dropout={"p": p, "training": training})
    result = seeded(op, "dropout", seed, input) if training else apply(op, input)
    return _into(input, "dropout", result) if inplace else result


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """Returns `softmax(query @ key.mT * scale + attn_mask) @ value`, in linear memory.

    A bool mask is true where a key takes part. `dropout_p` must be 0.
    """
    name = "nn.scaled_dot_product_attention"
    if dropout_p != 0:
        raise InvalidValueError(f"{name}: dropout_p must be 0; apply nn.dropout to the result")
    op = Op(name, attention={"is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa})
    return apply(op, query, key, value, *_given((attn_mask, 0.0)))


# Convolutions


def _convolution(
    name: str,
    operands: tuple[Operand, Operand, Operand | None],
    padding: Ints | str,
    groups: int,
    **lists: Ints,
) -> Array:
    fields: dict[str, Any] = {field: ints(numbers) for field, numbers in lists.items()}
    if isinstance(padding, str):
        choice("padding", padding, "valid", "same")
        fields["same_padding"] = padding == "same"
    else:
        fields["padding"] = ints(padding)
    input, weight, bias = operands
    op = _op("convolution", name, groups=index(groups), **fields)
    return apply(op, input, weight, *_given((bias, 0)))


def conv1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """Returns a convolution along one axis. `padding` may also be "valid" or "same"."""
    operands = input, weight, bias
    return _convolution("conv1d", operands, padding, groups, stride=stride, dilation=dilation)


def conv2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """Returns a convolution along two axes. `padding` may also be "valid" or "same"."""
    operands = input, weight, bias
    return _convolution("conv2d", operands, padding, groups, stride=stride, dilation=dilation)


def conv3d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Array:
    """Returns a convolution along three axes. `padding` may also be "valid" or "same"."""
    operands = input, weight, bias
    return _convolution("conv3d", operands, padding, groups, stride=stride, dilation=dilation)


def conv_transpose1d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """Returns the transpose of `conv1d`."""
    lists = {"stride": stride, "dilation": dilation, "output_padding": output_padding}
    return _convolution("conv_transpose1d", (input, weight, bias), padding, groups, **lists)


def conv_transpose2d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """Returns the transpose of `conv2d`."""
    lists = {"stride": stride, "dilation": dilation, "output_padding": output_padding}
    return _convolution("conv_transpose2d", (input, weight, bias), padding, groups, **lists)


def conv_transpose3d(
    input: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Array:
    """Returns the transpose of `conv3d`."""
    lists = {"stride": stride, "dilation": dilation, "output_padding": output_padding}
    return _convolution("conv_transpose3d", (input, weight, bias), padding, groups, **lists)


# Pooling and interpolation


def _pool(
    name: str, input: Operand, kernel_size: Ints, stride: Ints | None, padding: Ints, **fields: Any
) -> Array:
    fields.update(kernel_size=ints(kernel_size), padding=ints(padding))
    return apply(
        _op("pool", name, stride=None if stride is None else ints(stride), **fields), input
    )


def _adaptive_pool(name: str, input: Operand, output_size: _Sizes) -> Array:
    sizes = output_size if isinstance(output_size, Iterable) else [output_size]
    extents = integers([-1 if size is None else size for size in sizes])
    return apply(_op("pool", name, output_size=extents), input)


def max_pool1d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """Returns the largest element of each window along one axis."""
    _refuse("max_pool1d", return_indices=return_indices)
    fields = {"dilation": ints(dilation), "ceil_mode": ceil_mode}
    return _pool("max_pool1d", input, kernel_size, stride, padding, **fields)


def max_pool2d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """Returns the largest element of each window along two axes."""
    _refuse("max_pool2d", return_indices=return_indices)
    fields = {"dilation": ints(dilation), "ceil_mode": ceil_mode}
    return _pool("max_pool2d", input, kernel_size, stride, padding, **fields)


def max_pool3d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Array:
    """Returns the largest element of each window along three axes."""
    _refuse("max_pool3d", return_indices=return_indices)
    fields = {"dilation": ints(dilation), "ceil_mode": ceil_mode}
    return _pool("max_pool3d", input, kernel_size, stride, padding, **fields)


def avg_pool1d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """Returns the mean of each window along one axis."""
    fields = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool("avg_pool1d", input, kernel_size, stride, padding, **fields)


def avg_pool2d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """Returns the mean of each window along two axes."""
    fields = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool(
        "avg_pool2d",
        input,
        kernel_size,
        stride,
        padding,
        divisor_override=divisor_override,
        **fields,
    )


def avg_pool3d(
    input: Operand,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """Returns the mean of each window along three axes."""
    fields = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool(
        "avg_pool3d",
        input,
        kernel_size,
        stride,
        padding,
        divisor_override=divisor_override,
        **fields,
    )


def adaptive_avg_pool1d(input: Operand, output_size: _Sizes) -> Array:
    """Returns the means of `output_size` windows along one axis. None keeps an extent."""
    return _adaptive_pool("adaptive_avg_pool1d", input, output_size)


def adaptive_avg_pool2d(input: Operand, output_size: _Sizes) -> Array:
    """Returns the means of `output_size` windows along two axes. None keeps an extent."""
    return _adaptive_pool("adaptive_avg_pool2d", input, output_size)


def adaptive_avg_pool3d(input: Operand, output_size: _Sizes) -> Array:
    """Returns the means of `output_size` windows along three axes. None keeps an extent."""
    return _adaptive_pool("adaptive_avg_pool3d", input, output_size)


def interpolate(
    input: Operand,
    size: Ints | None = None,
    scale_factor: float | Iterable[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Returns images at another resolution, given as `size` or as `scale_factor`."""
    _refuse("interpolate", antialias=antialias)
    if scale_factor is not None and not isinstance(scale_factor, Iterable):
        scale_factor = [scale_factor]
    if recompute_scale_factor:
        if size is not None or scale_factor is None:
            raise InvalidValueError(
                "nn.interpolate: recompute_scale_factor needs scale_factor, and no size"
            )
        input = asarray(input)
        size, scale_factor = _scaled(input.shape[2:], list(scale_factor)), None
    fields = {
        "size": None if size is None else integers(size),
        "scale_factor": scale_factor,
        "mode": choice("mode", mode, "nearest", "linear", "bilinear", "trilinear"),
        "align_corners": align_corners,
    }
    return apply(Op("nn.interpolate", interpolate=fields), input)


def _scaled(extents: tuple[int, ...], factors: list[float]) -> list[int]:
    if len(factors) not in (1, len(extents)) or not all(0 < f < math.inf for f in factors):
        raise InvalidValueError(
            "nn.interpolate: scale_factor must be one positive number, or one for each of the "
            f"{len(extents)} spatial axes, not {factors}"
        )
    return [math.floor(n * f) for n, f in zip(extents, itertools.cycle(factors))]


# Norms


def batch_norm(
    input: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Standardises each channel by the running statistics or, in training, by its own.

    In training it also writes to the running statistics, if they are given.
    """
    if not training and (running_mean is None or running_var is None):
        raise InvalidValueError(
            "nn.batch_norm: outside training it needs running_mean and running_var"
        )
    op = _op("normalization", "batch_norm", training=training, eps=eps)
    result = apply(op, input, *_given((running_mean, 0), (running_var, 1), (weight, 1), (bias, 0)))
    if training:
        x = asarray(input, device=result.device)
        others = (0, *range(2, x.ndim))
        if running_mean is not None:
            _blend(running_mean, mean(x, axis=others), momentum)
        if running_var is not None:
            _blend(running_var, var(x, axis=others, correction=1), momentum)
    return result


def _blend(running: Operand, latest: Array, momentum: float) -> None:
    if not isinstance(running, Array):
        raise InvalidTypeError(
            "nn.batch_norm: training updates only tensord arrays, not " + type(running).__name__
        )
    running[...] = running * (1 - momentum) + astype(latest, running.dtype) * momentum


def layer_norm(
    input: Operand,
    normalized_shape: Ints,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Array:
    """Standardises the last axes, which have `normalized_shape`."""
    op = _op("normalization", "layer_norm", normalized_shape=integers(normalized_shape), eps=eps)
    return apply(op, input, *_given((weight, 1), (bias, 0)))


def group_norm(
    input: Operand,
    num_groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Array:
    """Standardises each group of channels of each sample."""
    op = _op("normalization", "group_norm", num_groups=index(num_groups), eps=eps)
    return apply(op, input, *_given((weight, 1), (bias, 0)))


def rms_norm(
    input: Operand, normalized_shape: Ints, weight: Operand | None = None, eps: float | None = None
) -> Array:
    """Divides the last axes, which have `normalized_shape`, by their root mean square."""
    op = _op("normalization", "rms_norm", normalized_shape=integers(normalized_shape), eps=eps)
    return apply(op, input, *_given((weight, 1)))


def normalize(
    input: Operand, p: float = 2.0, dim: Ints = 1, eps: float = 1e-12, out: Array | None = None
) -> Array:
    """Divides vectors by their norm of order `p`, or by `eps` if that is larger."""
    result = apply(Op("nn.normalize", normalize={"p": p, "dim": axes(dim), "eps": eps}), input)
    return result if out is None else _into(out, "normalize", result)


# Activations


def softmax(
    input: Operand, dim: int | None = -1, _stacklevel: int = 3, dtype: DtypeLike | None = None
) -> Array:
    """Returns exponentials that sum to 1 along an axis. The input is first cast to `dtype`."""
    return _softmax("softmax", input, dim, dtype)


def log_softmax(
    input: Operand, dim: int | None = -1, _stacklevel: int = 3, dtype: DtypeLike | None = None
) -> Array:
    """Returns the logarithm of `softmax`."""
    return _softmax("log_softmax", input, dim, dtype)


def _softmax(name: str, input: Operand, dim: int | None, dtype: DtypeLike | None) -> Array:
    if dtype is not None:
        input = asarray(input, dtype=dtype)
    if dim is None:  # PyTorch's implicit choice.
        input = asarray(input)
        dim = 0 if input.ndim in (0, 1, 3) else 1
    return apply(_op("softmax", name, dim=index(dim)), input)


def relu(input: Operand, inplace: bool = False) -> Array:
    """Returns 0 where the input is negative."""
    return _activation("relu", input, inplace)


def leaky_relu(input: Operand, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """Scales the negative elements."""
    return _activation("leaky_relu", input, inplace, negative_slope=negative_slope)


def prelu(input: Operand, weight: Operand) -> Array:
    """Scales the negative elements by one weight, or by one for each channel along axis 1."""
    return apply(_op("activation", "prelu"), input, weight)


def gelu(input: Operand, approximate: str = "none") -> Array:
    """Returns x times the normal distribution function of x, or its "tanh" approximation."""
    choice("approximate", approximate, "none", "tanh")
    form = f"APPROXIMATION_{approximate.upper()}"
    return apply(_op("activation", "gelu", approximate=form), input)


def silu(input: Operand, inplace: bool = False) -> Array:
    """Returns `x * sigmoid(x)`."""
    return _activation("silu", input, inplace)


def sigmoid(input: Operand) -> Array:
    """Returns `1 / (1 + exp(-x))`."""
    return apply(_op("activation", "sigmoid"), input)


def softplus(input: Operand, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """Returns `log(1 + exp(beta * x)) / beta`, or x where `beta * x` is above `threshold`."""
    return apply(_op("activation", "softplus", beta=beta, threshold=threshold), input)


# Losses


def _loss(name: str, reduction: str, **fields: Any) -> Op:
    return _op(
        "loss", name, reduction=choice("reduction", reduction, "mean", "sum", "none"), **fields
    )


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Returns the reduction, which PyTorch's two deprecated arguments override."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Returns the loss of scores along axis 1, for class numbers or probabilities."""
    op = _loss(
        "cross_entropy",
        _reduction(size_average, reduce, reduction),
        ignore_index=index(ignore_index),
        label_smoothing=label_smoothing,
    )
    return apply(op, input, target, *_given((weight, 1)))


def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Operand | None = None,
) -> Array:
    """Returns the loss of scores before a sigmoid, for probabilities."""
    op = _loss("binary_cross_entropy_with_logits", _reduction(size_average, reduce, reduction))
    return apply(op, input, target, *_given((weight, 1), (pos_weight, 1)))


def mse_loss(
    input: Operand,
    target: Operand,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Operand | None = None,
) -> Array:
    """Returns the squared difference."""
    _refuse("mse_loss", weight=weight)
    return apply(_loss("mse_loss", _reduction(size_average, reduce, reduction)), input, target)


def huber_loss(
    input: Operand,
    target: Operand,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Operand | None = None,
) -> Array:
    """Returns half the squared difference up to `delta`, and a linear loss beyond."""
    _refuse("huber_loss", weight=weight)
    return apply(_loss("huber_loss", reduction, delta=delta), input, target)
