"""Import and export of safetensors and .npz files."""

import io
import json
import os
import struct
import subprocess
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensord as td
from tensord._base.dtypes import OF_NUMBERS

ARRAYS = {
    **{str(dtype): np.arange(6).reshape(2, 3).astype(dtype) for dtype in OF_NUMBERS},
    "layer.0/ä": np.float32(np.nan).reshape(()),
    "empty": np.zeros((0, 3), np.int16),
    "large": np.arange(400_000.0),
}
FORMATS = pytest.mark.parametrize("suffix", [".safetensors", ".npz"])


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape, offsets, dtype="I16"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def npy(descr="<i2", shape=(1,), data=b"\1\0"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + data


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def with_claimed_size(archive, size):
    place = archive.index(b"PK\1\2") + 24
    return archive[:place] + struct.pack("<I", size) + archive[place + 4 :]


def assert_holds(mapping, arrays, prefix=""):
    for name, array in arrays.items():
        found = np.asarray(mapping[prefix + name])
        assert (found.dtype, found.shape) == (array.dtype.newbyteorder("="), array.shape)
        assert found.tobytes() == array.astype(found.dtype).tobytes()


def test_a_safetensors_file_is_stored_in_one_commit(s, tmp_path):
    header = {"b": entry([], [4, 6], "BF16"), "a": entry([2], [0, 4]), "__metadata__": {"k": "v"}}
    (tmp_path / "f").write_bytes(safetensors(header, b"\1\0\xff\xff\xc0\x3f"))
    assert s.import_file(tmp_path / "f", prefix="m.") == ["m.a", "m.b"]
    assert (s["m.a"].tolist(), float(s["m.b"]), s["m.b"].dtype) == ([1, -1], 1.5, td.bfloat16)
    assert s.version("m.a") == s.version("m.b")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("F8_E4M3", [2**-9, 1, 352, 448, np.nan, -0.0]),
        ("F8_E5M2", [2**-16, 0.5, 57344, np.nan, np.nan, -0.0]),
        ("F8_E4M3FNUZ", [2**-10, 0.5, 176, 224, 240, np.nan]),
        ("F8_E5M2FNUZ", [2**-17, 0.25, 28672, 49152, 57344, np.nan]),
    ],
)
def test_fp8_is_widened_exactly(s, tmp_path, code, expected):
    data = b"\x01\x38\x7b\x7e\x7f\x80"
    (tmp_path / "f").write_bytes(safetensors({"a": entry([6], [0, 6], code)}, data))
    s.import_file(tmp_path / "f")
    assert_array_equal(np.asarray(s["a"]), np.float16(expected), strict=True)


def test_a_tensor_of_an_unknown_dtype_is_named_and_does_not_block_the_rest(s, tmp_path):
    header = {"packed": entry([2], [0, 1], "F4"), "a": entry([1], [1, 3])}
    (tmp_path / "f").write_bytes(safetensors(header, b".\7\0"))
    with pytest.warns(UserWarning, match="skipped.*'packed' is 'F4'") as caught:
        assert s.import_file(tmp_path / "f") == ["a"]
    assert (s["a"].tolist(), caught[0].filename) == ([7], __file__)


def test_a_safetensors_file_is_written_aligned(s, tmp_path):
    s["m.a"], s["m.b"], s["other"] = np.uint8([7]), np.int32([1, -1]), 0
    assert s.export_file(tmp_path / "f.safetensors", prefix="m.") == ["a", "b"]
    contents = (tmp_path / "f.safetensors").read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    assert json.loads(contents[8:start]) == {
        "b": entry([2], [0, 8], "I32"),
        "a": entry([1], [8, 9], "U8"),
    }
    assert (start % 8, contents[start:]) == (0, b"\1\0\0\0\xff\xff\xff\xff\7")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_what_numpy_saves_is_read(s, tmp_path, save):
    cube = np.arange(600_000.0).reshape(100, 200, 30)
    arrays = {name: x for name, x in ARRAYS.items() if name != "bfloat16"}
    arrays.update(fortran=np.asfortranarray(cube), swapped=cube[:9].astype(">c8"))
    save(tmp_path / "f.npz", **arrays)
    assert s.import_file(str(tmp_path / "f.npz")) == list(arrays)
    assert_holds(s, arrays)


def test_numpy_loads_what_is_written(s, tmp_path):
    s.update(ARRAYS)
    s.export_file(tmp_path / "f.NPZ")
    with np.load(tmp_path / "f.NPZ") as loaded:
        assert sorted(loaded) == sorted(ARRAYS)
        assert_holds(loaded, {**ARRAYS, "bfloat16": ARRAYS["float32"]})


@FORMATS
def test_tensorctl_reads_and_writes_the_same_files(pair, tmp_path, suffix):
    def tensorctl(*arguments):
        flags = [f"--address={s.address}", f"--session={s.name}"]
        subprocess.run([os.environ["TENSORCTL_BINARY"], *arguments, *flags], check=True)

    s, path = pair[0], tmp_path / f"f{suffix}"
    unfit = "bfloat16" if suffix == ".npz" else "complex128"
    arrays = {name: x for name, x in ARRAYS.items() if name != unfit}
    s.update(arrays)
    s.export_file(path, arrays)
    tensorctl("import", path, "--prefix=theirs.")
    tensorctl("export", path, "--prefix=theirs.")
    s.import_file(path, prefix="ours.")
    assert_holds(s, arrays, "ours.")


@FORMATS
def test_files_are_streamed(s, tmp_path, suffix):
    s["x"] = td.arange(8 << 20)
    tracemalloc.start()
    try:
        s.export_file(tmp_path / f"f{suffix}")
        s.import_file(tmp_path / f"f{suffix}", prefix="again.")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 << 20
    assert td.all(s["again.x"] == s["x"])


def test_an_export_is_one_snapshot_and_survives_a_broken_link(relay, tmp_path, monkeypatch):
    def write_then_disturb(member, data):
        if len(data) > 1000 and not disturbed:
            disturbed.append(True)
            s["b"] = 0
            relay.cut()
        return write(member, data)

    disturbed, write = [], zipfile._ZipWriteFile.write
    monkeypatch.setattr(zipfile._ZipWriteFile, "write", write_then_disturb)
    with td.connect(relay.address) as s:
        s["a"], s["b"] = td.arange(4_000_000), [1, 2]
        s.export_file(tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as loaded:
        assert_array_equal(loaded["a"], np.arange(4_000_000))
        assert (loaded["b"].tolist(), disturbed) == ([1, 2], [True])


GOOD = {"good.npy": npy()}
BAD_FILES = {
    "neither": b"",
    "longer than the file": struct.pack("<Q", 2**62) + b"{}",
    "not an object": safetensors([]),
    "recursion": safetensors(b"[" * 200_000),
    "a name twice": safetensors(b'{"a": 1, "a": 2}'),
    "no dtype for any .* 'F4'": safetensors({"a": entry([2], [0, 1], "F4")}, b"."),
    "takes 2 bytes": safetensors({"a": entry([2], [0, 1], "F8_E4M3")}, b"."),
    "in order": safetensors({"a": entry([1], [0, 2]), "b": entry([2], [2, 1], "F4")}, b"."),
    "'a' has no dtype": safetensors({"a": 5}),
    "shape is not a list": safetensors({"a": entry([-1], [0, 2])}, b".."),
    "not a pair": safetensors({"a": entry([1], [0])}, b".."),
    "takes 2000000000000 bytes": safetensors({"a": entry([10**12], [0, 2])}, b".."),
    "cut short: it has": safetensors({"a": entry([10**12], [0, 2 * 10**12])}, b".."),
    "does not begin": safetensors({"a": entry([1], [0, 2]), "b": entry([1], [0, 2])}, b".."),
    "bytes follow": safetensors({"a": entry([1], [0, 2])}, b"..."),
    "cannot be a tensor's name": safetensors({"$a": entry([1], [0, 2])}, b".."),
    "ud800' cannot be": safetensors({"\ud800": entry([1], [0, 2])}, b".."),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "holds one array": npy(),
    "damaged or cut short": zipped(GOOD)[:-9],
    "data.pkl' is not a .npy": zipped({**GOOD, "data.pkl": b"."}),
    "holds object": zipped({**GOOD, "a.npy": npy("|O", data=b"\x80\x04N.")}),
    "holds .S1": zipped({**GOOD, "a.npy": npy("|S1", data=b"a")}),
    "holds <U0": zipped({**GOOD, "a.npy": npy("<U0", shape=(10**12,), data=b"")}),
    "'a' is damaged: the magic": zipped({**GOOD, "a.npy": b"not an array"}),
    "takes 2000000000000 bytes, and": zipped({**GOOD, "a.npy": npy(shape=(10**12,))}),
    "claims more": with_claimed_size(zipped(GOOD, zipfile.ZIP_DEFLATED), 2**31),
    "method": zipped(GOOD, zipfile.ZIP_BZIP2),
    "CRC": zipped({**GOOD, "a.npy": npy(shape=(2**20,), data=b"ab" * 2**20)}).replace(
        b"abPK", b"??PK"
    ),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_explained_and_stores_nothing(s, tmp_path, message):
    (tmp_path / "bad").write_bytes(BAD_FILES[message])
    with pytest.raises(ValueError, match=f"bad: .*{message}") as raised:
        s.import_file(tmp_path / "bad")
    assert (raised.value.reason, list(s)) == ("INVALID_FILE", [])


@FORMATS
def test_any_damage_is_refused_or_harmless(s, tmp_path, suffix):
    path = tmp_path / f"f{suffix}"
    s["x"] = np.int16([1, 2])
    s.export_file(path)
    whole, reasons = path.read_bytes(), set()
    for position, byte in enumerate(whole):
        flipped = whole[:position] + bytes([byte ^ 0x81]) + whole[position + 1 :]
        for contents in whole[:position], flipped:
            path.write_bytes(contents)
            try:
                s.import_file(path)
            except td.Error as error:
                reasons.add(error.reason)
    assert reasons == {"INVALID_FILE"}


@pytest.mark.parametrize(
    ("name", "names", "error", "message"),
    [
        ("f.safetensors", None, TypeError, "cannot hold 'z'"),
        ("f.safetensors", ["a", "nope"], KeyError, "nope"),
        ("f.safetensors", "__metadata__", ValueError, "reserves"),
        ("f.txt", None, ValueError, "should end in"),
        ("nowhere/f.npz", None, FileNotFoundError, "nowhere/f.npz"),
    ],
)
def test_a_failed_export_leaves_the_folder_as_it_was(s, tmp_path, name, names, error, message):
    s["a"], s["z"] = 1, 1j
    if names == "__metadata__":
        s[names] = 1
    (tmp_path / "f.safetensors").write_text("old")
    with pytest.raises(error, match=message):
        s.export_file(tmp_path / name, names)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"f.safetensors": "old"}
