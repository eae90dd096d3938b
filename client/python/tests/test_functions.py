"""Every function of the namespace against NumPy, on generated arguments.

A case draws the arguments of one call. Both libraries get them, and must agree on the dtype, the
shape and the values, both as predicted before the work is done and as computed.
"""

import inspect
import math

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensord as td
from tensord._functions.ufuncs import Ufunc

BOOL = [td.bool]
SIGNED = [td.int8, td.int16, td.int32, td.int64]
INTEGER = [*SIGNED, td.uint8, td.uint16, td.uint32, td.uint64]
REAL_FLOAT = [td.float32, td.float64]
COMPLEX = [td.complex64, td.complex128]
FLOAT = REAL_FLOAT + COMPLEX
REAL = INTEGER + REAL_FLOAT
NUMERIC = REAL + COMPLEX
ANY = BOOL + NUMERIC + [td.float16]
ORDERED = BOOL + REAL + [td.float16]

CASES = {}


def case(names, reference=None):
    """Registers a function `(draw) -> (args, kwargs)` for each of the names."""

    def register(arguments):
        CASES.update(dict.fromkeys(names.split(), (arguments, reference)))
        return arguments

    return register


def call(*args, **kwargs):
    return args, kwargs


def one_of(draw, choices):
    return draw(st.sampled_from(choices))


def shape(draw, min_dims=0, max_dims=4, min_side=0):
    return draw(
        hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=5)
    )


def array(draw, dtypes, extents=None, *, wild=False):
    """Draws an array: with any elements if `wild`, else with small ones, whose sums are exact."""
    dtype = one_of(draw, dtypes)
    extents = shape(draw) if extents is None else extents
    if wild and dtype.kind != "c":
        return draw(hnp.arrays(dtype, extents))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    real, imag = rng.integers(0 if dtype.kind in "bu" else -8, 9, (2, *extents))
    if dtype.kind in "bui":
        return np.asarray(real % 2 if dtype.kind == "b" else real).astype(dtype)
    return np.asarray((real + 1j * imag if dtype.kind == "c" else real) / 4).astype(dtype)


def broadcastable(draw, count):
    return draw(
        hnp.mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=4)
    ).input_shapes


def axis(draw, rank):
    return draw(st.integers(-rank, rank - 1))


def axes(draw, rank):
    return draw(st.none() | hnp.valid_tuple_axes(rank))


def flag(draw):
    return draw(st.booleans())


def positions(draw, extent, extents):
    return draw(hnp.arrays(np.int64, extents, elements=st.integers(-extent, extent - 1)))


# Elementwise


def unary(names, dtypes, reference=None):
    case(names, reference)(lambda draw: call(array(draw, dtypes, wild=True)))


def binary(names, dtypes, reference=None, *, wild=True):
    @case(names, reference)
    def _(draw):
        x1, x2 = (array(draw, dtypes, extents, wild=wild) for extents in broadcastable(draw, 2))
        if np.result_type(x1, x2).kind == "f" and "f" not in {dtype.kind for dtype in dtypes}:
            x2 = x2.astype(x1.dtype)
        number = abs(array(draw, [x1.dtype], ())).item()
        return call(*one_of(draw, [(x1, x2), (x1, x2), (x1, number), (number, x1)]))


unary("abs negative positive sign square conj real round isfinite isinf isnan", NUMERIC)
unary("ceil floor trunc", REAL)
unary("imag", COMPLEX)
unary("sqrt exp expm1 log log1p log2 log10", FLOAT)
unary("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", [*FLOAT, td.int32])
unary("reciprocal signbit", REAL_FLOAT)
unary("erf", REAL_FLOAT, scipy.special.erf)
unary("bitwise_invert", BOOL + INTEGER)
unary("logical_not", BOOL + REAL)
unary("nan_to_num", REAL)
binary("add subtract multiply", [*NUMERIC, td.float16])
binary("divide", REAL)
binary("floor_divide remainder", REAL, wild=False)
binary("pow", [*REAL_FLOAT, td.uint8], wild=False)
binary("minimum maximum less less_equal greater greater_equal", REAL)
binary("equal not_equal", ANY)
binary("atan2 hypot logaddexp copysign nextafter", REAL_FLOAT)
binary("bitwise_and bitwise_or bitwise_xor", BOOL + INTEGER)
binary("bitwise_left_shift bitwise_right_shift", INTEGER, wild=False)
binary("logical_and logical_or logical_xor", BOOL)


@case("isclose allclose")
def _(draw):
    a, b = (array(draw, FLOAT, extents) for extents in broadcastable(draw, 2))
    return call(
        a, b, rtol=one_of(draw, [0, 0.3]), atol=one_of(draw, [0, 0.6, 9]), equal_nan=flag(draw)
    )


@case("clip")
def _(draw):
    x = array(draw, REAL, wild=True)
    return call(
        x,
        min=one_of(draw, [None, 1, array(draw, [x.dtype], x.shape) % 5]),
        max=one_of(draw, [None, 5]),
    )


@case("where")
def _(draw):
    condition, x1, x2 = broadcastable(draw, 3)
    other = one_of(draw, [array(draw, ANY, x2), 1, 2.5, True])
    return call(array(draw, BOOL, condition), array(draw, ANY, x1, wild=True), other)


# Creation and dtypes


def filled(extents, how, dtype):
    if how == "iota":
        return np.arange(math.prod(extents)).reshape(extents).astype(dtype)
    info = np.finfo(dtype)
    return np.full(
        extents, {"lowest": info.min, "highest": info.max, "smallest_normal": info.tiny}[how]
    )


case("zeros ones")(lambda draw: call(shape(draw), dtype=one_of(draw, [None, *ANY])))
case("empty", np.zeros)(lambda draw: call(shape(draw), dtype=one_of(draw, ANY)))
case("zeros_like ones_like")(lambda draw: call(array(draw, ANY), dtype=one_of(draw, [None, *ANY])))
case("empty_like", np.zeros_like)(lambda draw: call(array(draw, ANY)))
case("full")(
    lambda draw: call(shape(draw), one_of(draw, [True, -3, 2**63, 0.5, 1j, np.float32(2)]))
)
case("full_like")(lambda draw: call(array(draw, NUMERIC), one_of(draw, [3, np.int8(7)])))
case("fill", filled)(
    lambda draw: call(
        shape(draw),
        one_of(draw, ["iota", "lowest", "highest", "smallest_normal"]),
        dtype=one_of(draw, REAL_FLOAT),
    )
)
case("asarray")(lambda draw: call(array(draw, ANY, wild=True).tolist()))
case("from_dlpack")(lambda draw: call(array(draw, ANY, wild=True)))
case("frombuffer")(
    lambda draw: call(
        draw(st.binary(min_size=24, max_size=24)), dtype=one_of(draw, INTEGER), offset=8
    )
)
case("astype")(lambda draw: call(abs(array(draw, BOOL + REAL)), one_of(draw, ANY)))
case("ascontiguousarray", np.asarray)(lambda draw: call(array(draw, ANY)))
case("tril triu")(lambda draw: call(array(draw, ANY, shape(draw, 2)), k=draw(st.integers(-6, 6))))


@case("arange")
def _(draw):
    start, stop = draw(st.integers(-9, 9)), draw(st.none() | st.integers(-9, 9))
    return call(start) if stop is None else call(start, stop, one_of(draw, [1, 3, -2, 0.25]))


@case("linspace")
def _(draw):
    stop = one_of(draw, [4, -2.5, 3j])
    return call(draw(st.integers(-9, 9)), stop, draw(st.integers(0, 9)), endpoint=flag(draw))


@case("eye")
def _(draw):
    return call(*shape(draw, 1, 2), k=draw(st.integers(-6, 6)), dtype=one_of(draw, ANY))


@case("meshgrid")
def _(draw):
    vectors = [array(draw, [td.int32], (extent,)) for extent in shape(draw)]
    return call(*vectors, indexing=one_of(draw, ["xy", "ij"]))


case("can_cast result_type")(lambda draw: call(one_of(draw, ANY), one_of(draw, ANY)))
case("isdtype")(
    lambda draw: call(
        one_of(draw, ANY),
        one_of(
            draw, ["bool", "integral", "numeric", "real floating", ("signed integer", td.float32)]
        ),
    )
)

# Manipulation and indexing

case("broadcast_shapes")(lambda draw: call(*broadcastable(draw, 3)))
case("broadcast_arrays")(lambda draw: call(*(array(draw, ANY, s) for s in broadcastable(draw, 3))))
case("matrix_transpose linalg.matrix_transpose")(
    lambda draw: call(array(draw, ANY, shape(draw, 2)))
)
case("tile")(lambda draw: call(array(draw, ANY, shape(draw, 0, 3)), shape(draw, 0, 3)))


@case("broadcast_to")
def _(draw):
    source, other = broadcastable(draw, 2)
    return call(array(draw, ANY, source), np.broadcast_shapes(source, other))


@case("concat stack")
def _(draw):
    extents = shape(draw, 1)
    parts = [array(draw, REAL_FLOAT + SIGNED[:2], extents) for _ in range(draw(st.integers(1, 3)))]
    return call(parts, axis=axis(draw, len(extents)))


@case("expand_dims")
def _(draw):
    x = array(draw, ANY)
    return call(x, one_of(draw, [axis(draw, x.ndim + 1), (0, -1)]))


@case("flip")
def _(draw):
    x = array(draw, ANY)
    return call(x, axis=axes(draw, x.ndim))


@case("moveaxis")
def _(draw):
    x = array(draw, ANY, shape(draw, 1))
    return call(x, axis(draw, x.ndim), axis(draw, x.ndim))


@case("pad")
def _(draw):
    x = array(draw, REAL, shape(draw, 1, 3, min_side=2))
    width = one_of(draw, [2, (0, 3), [(n, 1) for n in range(x.ndim)]])
    mode = one_of(draw, ["constant", "edge", "reflect", "symmetric", "wrap"])
    return call(x, width, mode, **({"constant_values": 7} if mode == "constant" else {}))


@case("permute_dims")
def _(draw):
    x = array(draw, ANY)
    return call(x, tuple(draw(st.permutations(range(x.ndim)))))


@case("repeat")
def _(draw):
    x = array(draw, ANY, shape(draw, 1))
    along = axis(draw, x.ndim)
    return call(x, one_of(draw, [0, 2, array(draw, [td.uint8], (x.shape[along],))]), axis=along)


@case("reshape")
def _(draw):
    x = array(draw, ANY)
    return call(x, one_of(draw, [x.shape[::-1], (-1,), (1, x.size)]))


@case("roll")
def _(draw):
    x = array(draw, ANY, shape(draw, 1))
    return call(x, draw(st.integers(-9, 9)), axis=axes(draw, x.ndim))


@case("squeeze")
def _(draw):
    return call(array(draw, ANY, (1, *shape(draw), 1)), axis=one_of(draw, [None, 0, (0, -1), ()]))


@case("unstack")
def _(draw):
    x = array(draw, ANY, shape(draw, 1))
    return call(x, axis=axis(draw, x.ndim))


@case("take")
def _(draw):
    x = array(draw, ANY, shape(draw, 1, min_side=1))
    along = axis(draw, x.ndim)
    return call(x, positions(draw, x.shape[along], shape(draw, 0, 2)), axis=along)


@case("take_along_axis")
def _(draw):
    x = array(draw, ANY, shape(draw, 1, min_side=1))
    along = axis(draw, x.ndim)
    return call(x, positions(draw, x.shape[along], x.shape), axis=along)


def scatter_add(x, indices, values):
    result = x.copy()
    np.add.at(result, indices, values)
    return result


@case("scatter_add", scatter_add)
def _(draw):
    x = array(draw, NUMERIC, shape(draw, 1, min_side=1))
    return call(x, positions(draw, len(x), (6,)), array(draw, [x.dtype], (6, *x.shape[1:])))


# Reductions, searching, sorting and sets


def reduction(names, dtypes, reference=None, *, min_side=0, wild=False, **options):
    @case(names, reference)
    def _(draw):
        x = array(draw, dtypes, shape(draw, max_dims=3, min_side=min_side), wild=wild)
        return call(x, axis=axes(draw, x.ndim), keepdims=flag(draw), **options)


reduction("sum", BOOL + NUMERIC)
reduction("prod", [*INTEGER, td.float64, td.complex128])
reduction("mean", NUMERIC, min_side=1)
reduction("var std", REAL_FLOAT, min_side=1, correction=0.5)
reduction("min max", ORDERED, min_side=1, wild=True)
reduction("all any count_nonzero", ANY, wild=True)
reduction(
    "logsumexp",
    REAL_FLOAT,
    lambda x, axis, keepdims: np.log(np.sum(np.exp(x), axis, keepdims=keepdims)),
    min_side=1,
)


@case("argmin argmax")
def _(draw):
    x = array(draw, ORDERED, shape(draw, 1, min_side=1), wild=True)
    return call(x, axis=one_of(draw, [None, axis(draw, x.ndim)]), keepdims=flag(draw))


@case("cumulative_sum cumulative_prod")
def _(draw):
    x = array(draw, NUMERIC, shape(draw, 1))
    return call(x, axis=axis(draw, x.ndim), include_initial=flag(draw))


@case("diff")
def _(draw):
    x = array(draw, NUMERIC, shape(draw, 1))
    ends = {end: array(draw, [x.dtype], x.shape) for end in ("prepend", "append") if flag(draw)}
    return call(x, axis=axis(draw, x.ndim), n=draw(st.integers(1, 3)), **ends)


@case("sort argsort")
def _(draw):
    x = array(draw, ORDERED, shape(draw, 1), wild=True)
    return call(x, axis=axis(draw, x.ndim), stable=True)


def top_k(x, k, mode):
    order = np.argsort(x if mode == "smallest" else -x.astype(float), stable=True)[..., :k]
    return np.take_along_axis(x, order, -1), order


@case("top_k", top_k)
def _(draw):
    return call(
        array(draw, REAL, shape(draw, 1)),
        draw(st.integers(0, 6)),
        mode=one_of(draw, ["largest", "smallest"]),
    )


@case("searchsorted")
def _(draw):
    x = array(draw, REAL, shape(draw, 1, 1), wild=True)
    sorter = {"sorter": np.argsort(x)} if flag(draw) else {}
    needles = array(draw, [x.dtype], wild=True)
    return call(
        x if sorter else np.sort(x), needles, side=one_of(draw, ["left", "right"]), **sorter
    )


case("nonzero")(lambda draw: call(array(draw, ANY, shape(draw, 1))))
case("isin")(lambda draw: call(array(draw, SIGNED), array(draw, SIGNED), invert=flag(draw)))
case("unique_values", np.unique)(lambda draw: call(array(draw, BOOL + NUMERIC)))
case("unique_all unique_counts unique_inverse")(lambda draw: call(array(draw, BOOL + REAL)))

# Products and linear algebra


def matrices(draw, rows=None, columns=None, dtypes=FLOAT):
    """Draws a batch of well-conditioned matrices, with distinct singular values."""
    rows = rows or draw(st.integers(1, 5))
    x = array(draw, dtypes, (*shape(draw, 0, 2), rows, columns or rows))
    return x / 8 + (np.eye(*x.shape[-2:]) * 4 * np.arange(1, x.shape[-1] + 1)).astype(x.dtype)


def hermitian(draw):
    x = matrices(draw)
    return x + x.mT.conj()


def oblong(draw):
    return matrices(draw, columns=draw(st.integers(1, 5)))


@case("matmul linalg.matmul")
def _(draw):
    shapes = draw(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0))
    return call(*(array(draw, NUMERIC, extents) for extents in shapes.input_shapes))


@case("vecdot linalg.vecdot")
def _(draw):
    length = draw(st.integers(0, 5))
    return call(*(array(draw, NUMERIC, (*s, length)) for s in broadcastable(draw, 2)))


@case("tensordot linalg.tensordot")
def _(draw):
    x1, x2 = array(draw, NUMERIC, (2, 3, 4)), array(draw, NUMERIC, (3, 4, 2))
    return call(x1, x2, axes=one_of(draw, [0, 2, ([0], [-1]), ([2, 1], [1, 0]), ([], [])]))


@case("einsum")
def _(draw):
    equation = one_of(
        draw, ["ij,jk", "bij,bjk->bik", "ii", "ii->i", "ij,ij,j->i", "...j,j", "ij->"]
    )
    extents = dict(zip("bijk.", shape(draw, 5, 5, min_side=1), strict=True))
    terms = equation.split("->")[0].split(",")
    return call(equation, *(array(draw, FLOAT, [extents[c] for c in term]) for term in terms))


@case("linalg.cross")
def _(draw):
    return call(*(array(draw, SIGNED + FLOAT, (*s, 3)) for s in broadcastable(draw, 2)))


@case("linalg.solve")
def _(draw):
    x = matrices(draw)
    return call(x, array(draw, [x.dtype], one_of(draw, [x.shape[-1:], (*x.shape[:-1], 2)])))


@case("linalg.vector_norm")
def _(draw):
    x = array(draw, FLOAT, shape(draw, 1, min_side=1))
    order = one_of(draw, [2, 1, 0, 3, -1, math.inf, -math.inf])
    return call(x, axis=one_of(draw, [None, axis(draw, x.ndim)]), keepdims=flag(draw), ord=order)


@case("linalg.matrix_norm")
def _(draw):
    order = one_of(draw, ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf])
    return call(oblong(draw), keepdims=flag(draw), ord=order)


case("linalg.outer")(lambda draw: call(*(array(draw, NUMERIC, (n,)) for n in shape(draw, 2, 2))))
case("linalg.diagonal linalg.trace")(
    lambda draw: call(array(draw, NUMERIC, shape(draw, 2)), offset=draw(st.integers(-6, 6)))
)
case("linalg.det linalg.slogdet linalg.inv")(lambda draw: call(matrices(draw)))
case("linalg.cholesky")(lambda draw: call(hermitian(draw), upper=flag(draw)))
case("linalg.eigvalsh")(lambda draw: call(hermitian(draw)))
case("linalg.svdvals")(lambda draw: call(oblong(draw)))
case("linalg.pinv linalg.matrix_rank")(
    lambda draw: call(oblong(draw), rtol=one_of(draw, [None, 0.45]))
)
case("linalg.matrix_power")(lambda draw: call(matrices(draw), draw(st.integers(-2, 3))))


# A decomposition is unique only up to signs and order, so it is checked by what it must satisfy.


def check_eig(x, result):
    values, vectors = result
    assert values.dtype == vectors.dtype == np.result_type(x, np.complex64)
    assert_close(np.linalg.vector_norm(vectors, axis=-2), np.ones(values.shape, x.real.dtype))
    assert_close(vectors * values[..., None, :], x @ vectors)


def check_eigvals(x, result):
    expected = np.linalg.eigvals(x).astype(np.result_type(x, np.complex64))
    assert_close(np.sort(result), np.sort(expected))


def check_eigh(x, result):
    values, vectors = result
    assert_close(values, np.linalg.eigvalsh(x))
    assert_close(vectors * values[..., None, :] @ vectors.mT.conj(), x)


def check_qr(x, result, mode):
    q, r = result
    assert_close(abs(r), abs(np.linalg.qr(x, mode=mode).R))
    assert_close(q @ r, x)


def check_svd(x, result, full_matrices):
    u, values, vh = result
    expected = np.linalg.svd(x, full_matrices=full_matrices)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_close(values, expected.S)
    k = values.shape[-1]
    assert_close(u[..., :k] * values[..., None, :] @ vh[..., :k, :], x)


CHECKS = {check_eig, check_eigvals, check_eigh, check_qr, check_svd}
case("linalg.eig", check_eig)(lambda draw: call(matrices(draw)))
case("linalg.eigvals", check_eigvals)(lambda draw: call(matrices(draw)))
case("linalg.eigh", check_eigh)(lambda draw: call(hermitian(draw)))
case("linalg.qr", check_qr)(
    lambda draw: call(oblong(draw), mode=one_of(draw, ["reduced", "complete"]))
)
case("linalg.svd", check_svd)(lambda draw: call(oblong(draw), full_matrices=flag(draw)))

# Fourier transforms


def transforms(names, dtypes):
    @case(names)
    def _(draw):
        x = array(draw, dtypes, shape(draw, 1, 3, min_side=2))
        options = {"norm": one_of(draw, ["backward", "ortho", "forward"])}
        length = one_of(draw, [None, 1, 8, 13, 101])
        if names.endswith("n"):
            return call(x, s=length and [length], axes=length and [axis(draw, x.ndim)], **options)
        return call(x, n=length, axis=axis(draw, x.ndim), **options)


transforms("fft.fft fft.ifft fft.irfft fft.hfft", COMPLEX)
transforms("fft.rfft fft.ihfft", REAL_FLOAT)
transforms("fft.fftn fft.ifftn fft.irfftn", COMPLEX)
transforms("fft.rfftn", REAL_FLOAT)
case("fft.fftfreq fft.rfftfreq")(
    lambda draw: call(draw(st.integers(1, 9)), d=one_of(draw, [1, 0.1]))
)


@case("fft.fftshift fft.ifftshift")
def _(draw):
    x = array(draw, FLOAT, shape(draw, 1))
    return call(x, axes=one_of(draw, [None, axis(draw, x.ndim)]))


def find(module, name):
    for part in name.split("."):
        module = getattr(module, part)
    return module


def upload(argument):
    if isinstance(argument, list) and argument and isinstance(argument[0], np.ndarray):
        return [td.asarray(part) for part in argument]
    return td.asarray(argument) if isinstance(argument, np.ndarray) else argument


def download(result):
    if isinstance(result, tuple):
        return tuple(map(download, result))
    if not isinstance(result, td.Array):
        return result
    predicted = result.dtype, result.shape
    array = np.asarray(result)
    assert (array.dtype, array.shape) == predicted
    return array


def assert_close(actual, expected, *, pointwise=False):
    if isinstance(actual, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif not isinstance(actual, np.ndarray):
        assert actual == expected
    elif actual.dtype.kind in "bui":
        np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)
    else:
        expected, info = np.asarray(expected), np.finfo(actual.dtype)
        rtol, atol = 8 * info.eps, info.smallest_subnormal * 8
        if not pointwise:  # Rounding errors follow the largest elements.
            atol = (
                200 * float(info.eps) * float(abs(expected[np.isfinite(expected)]).max(initial=1))
            )
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_agrees_with_numpy(s, name, data):
    arguments, reference = CASES[name]
    args, kwargs = arguments(data.draw)
    function = find(td, name)
    actual = download(function(*map(upload, args), **{k: upload(v) for k, v in kwargs.items()}))
    if reference in CHECKS:
        reference(*args, actual, **kwargs)
    else:
        expected = (reference or find(np, name))(*args, **kwargs)
        assert_close(
            actual,
            expected,
            pointwise=isinstance(function, Ufunc)
            or inspect.unwrap(function).__module__ == "tensord._functions.elementwise",
        )


def test_every_function_has_a_case():
    modules = {"": td, "linalg.": td.linalg, "fft.": td.fft}
    functions = {
        prefix + name
        for prefix, module in modules.items()
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) or isinstance(getattr(module, name), Ufunc)
    }
    elsewhere = {
        "__array_namespace_info__",
        "connect",
        "evaluate",
        "finfo",
        "grad",
        "iinfo",
        "start_server",
        "stop_gradient",
        "value_and_grad",
    }
    # What the standard lacks and NumPy has is compared with NumPy in the tests of its chapter.
    numpys = {prefix + name for prefix in modules for name in dir(getattr(np, prefix[:-1], np))}
    elsewhere |= {"contains", "endswith", "startswith"}
    assert functions - elsewhere - numpys - {"sliding_window_view"} <= set(CASES)


@given(data=st.data())
def test_reading_agrees_with_numpy(s, data):
    x = array(data.draw, ANY, shape(data.draw, min_side=1))
    key = data.draw(keys(x.shape))
    for source in (td.asarray(x), td.asarray(x)[None][0], td.ascontiguousarray(x)):
        assert_close(download(source[key]), x[key])


@given(data=st.data())
def test_writing_agrees_with_numpy(s, data):
    x = array(data.draw, ANY, shape(data.draw, min_side=1))
    key = data.draw(keys(x.shape))
    values = one_of(data.draw, [True, 1, array(data.draw, [x.dtype], x[key].shape)])
    s["x"], private = x, td.asarray(x)
    s["x"][key] = private[key] = x[key] = values
    assert_close(download(private), x)
    assert_close(download(s["x"]), x)


def keys(extents):
    masks = hnp.arrays(bool, extents) | hnp.arrays(bool, extents[:1])
    choices = hnp.basic_indices(extents, allow_newaxis=True) | masks
    return choices | hnp.integer_array_indices(extents) if extents else choices


@pytest.mark.parametrize("draw", [td.random.uniform, td.random.normal])
def test_random_arrays_follow_the_seed_and_the_distribution(s, draw):
    sample = np.asarray(draw(100_000, seed=2**64 - 1, dtype=td.float32))
    assert sample.dtype == np.float32
    assert np.array_equal(sample, np.asarray(draw(100_000, seed=-1, dtype=td.float32)))
    assert not np.array_equal(sample, np.asarray(draw(100_000, seed=1, dtype=td.float32)))
    assert float(draw(())) != float(draw(()))
    mean, variance = (0.5, 1 / 12) if draw is td.random.uniform else (0, 1)
    assert (sample.mean(), sample.var()) == pytest.approx((mean, variance), abs=0.02)
