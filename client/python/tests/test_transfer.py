"""Uploads and downloads: every source and layout, bit for bit."""

import array
import collections
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import tensord as td
from tensord._base import dlpack, dtypes


def random_bits(dtype, shape):
    """Returns any bit patterns, so NaNs with payloads too."""
    high = 2 if dtype == td.bool else 256
    bits = np.random.default_rng(0).integers(0, high, (*shape, dtype.itemsize), np.uint8)
    return bits.view(dtype).reshape(shape)


def through_server(source):
    # The op keeps the client from answering out of its own copy.
    return np.asarray(td.ascontiguousarray(td.asarray(source)))


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (1100, 1000)])
@pytest.mark.parametrize("dtype", dtypes.OF_NUMBERS, ids=str)
def test_every_dtype_makes_the_round_trip(s, dtype, shape):
    s["x"] = source = random_bits(dtype, shape)
    for result in (through_server(source), np.asarray(s["x"])):
        assert (result.dtype, result.shape) == (dtype, shape)
        assert result.tobytes() == source.tobytes()


@pytest.mark.parametrize("side", [6, 1500])
@pytest.mark.parametrize("dtype", [td.float32, td.complex64], ids=str)
def test_any_stride_and_byte_order(s, dtype, side):
    base = random_bits(dtype, (side, side))
    for view in (base.T, base[::-1, ::2], np.broadcast_to(base[0], base.shape)):
        assert through_server(view).tobytes() == view.tobytes()
    swapped = base.byteswap().view(dtype.newbyteorder())
    assert through_server(swapped).tobytes() == base.tobytes()


def test_a_large_transfer_takes_little_extra_memory(s):
    source = np.ones((4096, 4096), np.float32).T
    tracemalloc.start()
    s["x"] = source
    uploading = tracemalloc.get_traced_memory()[1]
    np.asarray(s["x"])
    downloading = tracemalloc.get_traced_memory()[1] - source.nbytes
    tracemalloc.stop()
    assert max(uploading, downloading) < 8 << 20


def test_many_small_arrays_may_exceed_one_message(s):
    assert float(td.sum(td.concat([np.ones(100_000)] * 12))) == 1_200_000
    with s.transaction():
        for name in "abcdefghijkl":
            s[name] = np.ones(100_000)
    assert len(s) == 12


def test_later_changes_to_the_source_do_not_reach_the_array(s):
    source = np.zeros(3)
    x = td.asarray(source)
    source[0] = 1
    assert (x + 0).tolist() == [0, 0, 0]


def test_buffers_and_lists(s):
    assert through_server(array.array("h", [1, -2])).dtype == np.int16
    assert through_server(memoryview(b"abcd")[::2]).tolist() == [97, 99]
    assert through_server(b"ab").tolist() == through_server(bytearray(b"ab")).tolist() == [97, 98]
    assert through_server([[2**64 - 1]]).tolist() == [[2**64 - 1]]
    assert td.asarray([2**53 + 1, 0.0], dtype=td.int64).tolist() == [2**53 + 1, 0]


ODD, HUGE = 2**61 + 1, 2**63 + 5  # float64 holds neither, and int64 only the first.


@pytest.mark.parametrize(
    ("source", "dtype", "expected"),
    [
        ([ODD, HUGE], td.uint64, [ODD, HUGE]),
        (([[ODD], [True]], [(0,), (HUGE,)]), td.uint64, [[[ODD], [1]], [[0], [HUGE]]]),
        (range(2**63 - 1, 2**63 + 1), td.uint64, [2**63 - 1, 2**63]),
        (collections.deque([1, HUGE]), td.uint64, [1, HUGE]),
        ([np.uint64(ODD), -1], td.int64, [ODD, -1]),
        ([np.array([ODD]), pd.Series([HUGE])], td.uint64, [[ODD], [HUGE]]),
        ([-1, HUGE, 1.0], td.float64, [-1, float(HUGE), 1]),
    ],
)
def test_integers_keep_every_digit_unless_a_float_is_among_them(s, source, dtype, expected):
    s["x"] = source
    for result in (td.asarray(source), s["x"], td.add(td.zeros((), dtype=dtype), source)):
        assert (result.dtype, result.tolist()) == (dtype, expected)


@pytest.mark.parametrize("source", [[-1, HUGE], [[np.int8(-1)], [HUGE]], [0, 2**64], -(2**63) - 1])
def test_integers_that_no_dtype_holds_are_rounded_only_on_request(s, source):
    rounded = np.asarray(source, float)
    s["whole"], s["real"] = np.zeros(rounded.shape, int), np.zeros(rounded.shape)
    for use in (
        lambda: td.asarray(source),
        lambda: s.update(x=source),
        lambda: s["whole"] + source,
        lambda: s["whole"].__setitem__(..., source),
    ):
        with pytest.raises(td.NumberOverflowError):
            use()
    s["real"][...] = source
    assert s["real"].tolist() == td.asarray(source, dtype=td.float64).tolist() == rounded.tolist()


@pytest.mark.parametrize(
    ("number", "dtype", "error"),
    [
        (float("nan"), td.int32, ValueError),
        (np.float32("inf"), td.int32, OverflowError),
        (1e30, td.int64, OverflowError),
        (300, td.int8, OverflowError),
        (-1, td.uint8, OverflowError),
        (1j, td.float32, TypeError),
    ],
)
def test_a_number_that_numpy_refuses_for_a_dtype_is_refused(s, number, dtype, error):
    for asarray in (np.asarray, td.asarray):
        with pytest.raises(error):
            asarray([number], dtype=dtype)


def test_a_number_that_becomes_infinite_warns_as_in_numpy(s):
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert td.asarray([1e300], dtype=td.float32).tolist() == [np.inf]


def test_pandas_objects_convert_as_in_numpy(s):
    mixed = pd.DataFrame({"flag": [True, False], "price": [0.5, 2]})
    assert td.asarray(mixed, dtype=td.float32).tolist() == [[1, 0.5], [0, 2]]
    assert td.asarray(pd.Series([ODD, HUGE])).tolist() == [ODD, HUGE]
    np.testing.assert_array_equal(through_server(pd.Series([1, None], dtype="Int64")), [1, np.nan])
    for source in (mixed, pd.Series([b"a"]), pd.to_datetime(["2020"])):
        with pytest.raises(td.InvalidTypeError):
            td.asarray(source)


def test_lists_of_arrays_are_stacked_on_the_server(s, watch):
    requests, x = watch(s), td.arange(2)
    stacked = td.asarray([[x[1], 5], x])
    stacked[1] = [x[1], x[0]]
    stacked += [x, x]
    assert requests == []
    s["y"] = [stacked]
    assert not requests[0].program.fetch
    assert s["y"].tolist() == [[[1, 6], [1, 1]]]


@pytest.mark.parametrize(
    "source", [None, [object()], np.ones(2, np.longdouble), np.ma.masked_all(2)], ids=type
)
def test_what_is_neither_numbers_nor_text_is_refused(s, source):
    with pytest.raises(td.InvalidTypeError):
        td.asarray(source)


def test_ragged_lists_and_impossible_sharing_are_refused(s):
    with pytest.raises(td.InvalidValueError):
        td.asarray([[1], [2, 3]])
    with pytest.raises(ValueError, match="without a copy"):
        td.asarray(np.ones(2), copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(td.ones(2), copy=False)


class TrackedTensor:
    """Behaves as a PyTorch tensor does: it has DLPack, but not while autograd tracks it."""

    def __init__(self, elements, tracked=True):
        self.elements, self.tracked = elements, tracked

    def detach(self):
        return TrackedTensor(self.elements, tracked=False)

    def __dlpack__(self, max_version=None, **options):
        if self.tracked:
            raise BufferError("can't export tensors that require gradient")
        return dlpack.produce(self.elements, max_version)


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16], ids=str)
def test_dlpack_import(s, dtype):
    source = random_bits(dtype, (3, 4)).T
    result = through_server(TrackedTensor(source))
    assert (result.dtype, result.tobytes()) == (dtype, source.tobytes())


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_export(s, max_version):
    assert np.from_dlpack(td.arange(3)).tolist() == [0, 1, 2]
    capsule = td.ones(2, dtype=td.bfloat16).__dlpack__(max_version=max_version)
    tensor = dlpack._tensor_in(capsule)
    assert (tensor.ndim, tensor.type_code) == (1, 4)  # kDLBfloat


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16], ids=str)
def test_a_dlpack_export_is_one_copy_and_says_so(s, dtype):
    s["x"] = source = np.ones((4096, 4096), dtype)
    tracemalloc.start()
    capsule = s["x"].__dlpack__(max_version=(1, 0), copy=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dlpack._contents(capsule).flags == 2  # IS_COPIED, and not READ_ONLY.
    assert peak < 1.5 * source.nbytes
