"""The functions of `tensord.fft`."""

from __future__ import annotations

from collections.abc import Sequence

from tensord._base.dtypes import DtypeLike, wire_dtype
from tensord._frontend.array import Array, Operand, apply
from tensord._frontend.session import Session
from tensord._rpc import wire
from tensord._rpc.wire import Ints, Op


def _transform(name: str, x: Operand, norm: str | None, **fields: object) -> Array:
    fields["function"] = f"FUNCTION_{name.upper()}"
    fields["norm"] = wire.choice("norm", norm or "backward", "backward", "ortho", "forward")
    return apply(Op(f"fft.{name}", fft=fields), x)


def _along_axis(name: str, x: Operand, n: int | None, axis: int, norm: str) -> Array:
    return _transform(name, x, norm, n=wire.integer(n), axis=axis)


def _over_axes(name: str, x: Operand, s: Ints | None, axes: Ints | None, norm: str | None) -> Array:
    return _transform(
        name, x, norm, s=None if s is None else wire.integers(s), axes=wire.axes(axes)
    )


def fft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the transform along one axis, which is first cut or padded to n."""
    return _along_axis("fft", x, n, axis, norm)


def ifft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the inverse of `fft`."""
    return _along_axis("ifft", x, n, axis, norm)


def rfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the non-negative frequencies of real input."""
    return _along_axis("rfft", x, n, axis, norm)


def irfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the inverse of `rfft`, a real signal of length n."""
    return _along_axis("irfft", x, n, axis, norm)


def hfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the real transform of a Hermitian signal, given its first half."""
    return _along_axis("hfft", x, n, axis, norm)


def ihfft(x: Operand, /, n: int | None = None, axis: int = -1, norm: str = "backward") -> Array:
    """Returns the inverse of `hfft`."""
    return _along_axis("ihfft", x, n, axis, norm)


def fftn(
    x: Operand,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str = "backward",
) -> Array:
    """Returns the transform along several axes, which are first cut or padded to s."""
    return _over_axes("fftn", x, s, axes, norm)


def ifftn(
    x: Operand,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str = "backward",
) -> Array:
    """Returns the inverse of `fftn`."""
    return _over_axes("ifftn", x, s, axes, norm)


def rfftn(
    x: Operand,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str = "backward",
) -> Array:
    """Returns `fftn` of real input, with only the non-negative frequencies along the last axis."""
    return _over_axes("rfftn", x, s, axes, norm)


def irfftn(
    x: Operand,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str = "backward",
) -> Array:
    """Returns the inverse of `rfftn`."""
    return _over_axes("irfftn", x, s, axes, norm)


def fft2(
    a: Operand, s: Ints | None = None, axes: Ints | None = (-2, -1), norm: str | None = None
) -> Array:
    """Returns `fftn`, by default along the last two axes."""
    return _over_axes("fftn", a, s, axes, norm)


def ifft2(
    a: Operand, s: Ints | None = None, axes: Ints | None = (-2, -1), norm: str | None = None
) -> Array:
    """Returns `ifftn`, by default along the last two axes."""
    return _over_axes("ifftn", a, s, axes, norm)


def rfft2(
    a: Operand, s: Ints | None = None, axes: Ints | None = (-2, -1), norm: str | None = None
) -> Array:
    """Returns `rfftn`, by default along the last two axes."""
    return _over_axes("rfftn", a, s, axes, norm)


def irfft2(
    a: Operand, s: Ints | None = None, axes: Ints | None = (-2, -1), norm: str | None = None
) -> Array:
    """Returns `irfftn`, by default along the last two axes."""
    return _over_axes("irfftn", a, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DtypeLike | None = None, device: Session | None = None
) -> Array:
    """Returns the frequencies of `fft` for n samples that lie d apart."""
    frequencies = {"n": wire.integer(n), "d": d, "dtype": wire_dtype(dtype)}
    return apply(Op("fft.fftfreq", fft_frequencies=frequencies), device=device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DtypeLike | None = None, device: Session | None = None
) -> Array:
    """Returns the frequencies of `rfft` for n samples that lie d apart."""
    frequencies = {"n": wire.integer(n), "d": d, "dtype": wire_dtype(dtype)}
    return apply(Op("fft.rfftfreq", rfft_frequencies=frequencies), device=device)


def fftshift(x: Operand, /, axes: Ints | None = None) -> Array:
    """Returns x with frequency 0 moved to the middle of the axes, by default all."""
    return apply(Op("fft.fftshift", fft_shift={"axes": wire.axes(axes)}), x)


def ifftshift(x: Operand, /, axes: Ints | None = None) -> Array:
    """Returns the inverse of `fftshift`."""
    return apply(Op("fft.ifftshift", ifft_shift={"axes": wire.axes(axes)}), x)
