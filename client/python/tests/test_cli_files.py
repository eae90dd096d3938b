"""tensorctl against the files that NumPy itself writes and reads."""

import os
import subprocess
import zipfile

import numpy as np
import pytest

import tensord as td

ARRAYS = {
    "large": np.random.default_rng(0).standard_normal((300, 1000), np.float32),
    "fortran": np.asfortranarray(np.arange(60_000).reshape(20, 30, 100)),
    "big/endian é": np.array([1 + 2j, np.nan], ">c16"),
    "scalar": np.array(True),
    "empty": np.zeros((0, 3), np.float16),
}


@pytest.fixture
def session(server, request):
    with td.connect(server.address, session=request.node.name) as session:
        yield session


@pytest.fixture
def tensorctl(server, request, tmp_path):
    def run(*arguments, status=0):
        flags = f"--address={server.address}", f"--session={request.node.name}"
        done = subprocess.run(
            [os.environ["TENSORCTL_BINARY"], *arguments, *flags],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    return run


def assert_same(found):
    assert set(found) == set(ARRAYS)
    for name, array in ARRAYS.items():
        expected = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(np.asarray(found[name]), expected, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_makes_the_round_trip(save, tensorctl, session, tmp_path):
    save(tmp_path / "in.npz", **ARRAYS)
    tensorctl("import", "in.npz")
    assert_same(session)
    tensorctl("export", "out.npz")
    with np.load(tmp_path / "out.npz") as exported:
        assert_same(exported)


def test_put_takes_the_only_array_or_asks_which(tensorctl, session, tmp_path):
    np.savez(tmp_path / "one.npz", [1, 2])
    np.savez(tmp_path / "two.npz", a=[1], b=[300])
    tensorctl("put", "only", "one.npz")
    tensorctl("put", "chosen", "two.npz", "--key=b", "--dtype=f32")
    np.testing.assert_array_equal(np.asarray(session["only"]), [1, 2])
    np.testing.assert_array_equal(np.asarray(session["chosen"]), np.float32([300]), strict=True)
    assert "'a', 'b'; choose one with --key" in tensorctl("put", "x", "two.npz", status=1)
    assert "u8" in tensorctl("put", "x", "two.npz", "--key=b", "--dtype=u8", status=1)


def with_an_object_array(path):
    np.savez(path, fine=[1], bad=np.array([{}], object))


def with_a_flipped_bit(path):
    np.savez(path, fine=[1], bad=ARRAYS["large"])
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def cut_short(path):
    np.savez(path, **ARRAYS)
    path.write_bytes(path.read_bytes()[:-100])


def with_a_header_that_lies(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("bad.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": True, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)


def as_a_spreadsheet(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (with_an_object_array, "'bad': it holds an object array"),
        (with_a_flipped_bit, "CRC"),
        (cut_short, "cannot be read"),
        (with_a_header_that_lies, "takes 8000000000000 bytes"),
        (as_a_spreadsheet, "save a spreadsheet as CSV"),
    ],
)
def test_a_faulty_npz_stores_nothing(write, cause, tensorctl, session, tmp_path):
    write(tmp_path / "bad.npz")
    assert cause in tensorctl("import", "bad.npz", status=1)
    assert len(session) == 0
