"""The packages as users get them, and the examples that they start from."""

import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import tensord as td

PACKAGE = pathlib.Path(__file__).parent.parent
ROOT = PACKAGE.parent.parent
C_LIBRARY = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt", "libutil"}

# Making and installing the wheels counts towards whichever test comes first.
pytestmark = pytest.mark.timeout(600)


def run(*command, cwd, python_path=""):
    environment = {**os.environ, "PYTHONPATH": python_path}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def run_bare(*command, cwd, **variables):
    """Runs a command with nothing on the PATH, and no trace of the checkout."""
    return subprocess.check_output(command, cwd=cwd, env={"PATH": "", **variables}, text=True)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """The client's wheel and the server's."""
    dist = tmp_path_factory.mktemp("dist")
    flags = "--repository=git.example/acme/tensord", f"--output={dist}"
    run(sys.executable, ROOT / "deploy/package.py", *flags, "wheels", cwd=dist)
    yield sorted(dist.iterdir())
    shutil.rmtree(dist)


@pytest.fixture(scope="module")
def venv(wheels, tmp_path_factory):
    """A new virtual environment with both wheels."""
    venv = tmp_path_factory.mktemp("user") / "a new environment"
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv.parent)
    pip = sys.executable, "-m", "pip", "--python", venv / "bin/python"
    run(*pip, "install", "--no-compile", *wheels, cwd=venv.parent)
    yield venv
    shutil.rmtree(venv)


def test_each_wheel_has_a_readme_and_names_the_repository(wheels):
    for wheel in wheels:
        [info] = (path for path in zipfile.Path(wheel).iterdir() if path.suffix == ".dist-info")
        headers, readme = (info / "METADATA").read_text().split("\n\n", 1)
        assert f"\nVersion: {(ROOT / 'version.txt').read_text()}" in headers
        assert "Project-URL: Repository, https://git.example/acme/tensord" in headers
        assert readme.startswith("# tensord")


def test_the_readmes_example_needs_only_the_wheels(venv, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    docs = np.random.default_rng(0).normal(size=(10_000, 384))
    output = run_bare(venv / "bin/python", "-c", example, cwd=tmp_path)
    assert output == f"{np.argsort(-docs @ docs[7])[:5]}\n"


WHICH_SERVER = """
import os, tensord as td
with td.start_server() as server:
    print(os.readlink(f"/proc/{server.pid}/exe"))
assert not os.path.exists(f"/proc/{server.pid}")
"""


def test_start_server_takes_the_variable_then_the_wheel_then_the_path(venv, tmp_path):
    built = pathlib.Path(os.environ["TENSORD_BINARY"]).resolve()
    [installed] = venv.resolve().glob("lib/*/site-packages/tensord_server/bin/tensord")
    for expected, variables in (
        (built, {"TENSORD_BINARY": str(built)}),
        (installed, {"PATH": str(built.parent)}),
    ):
        output = run_bare(venv / "bin/python", "-c", WHICH_SERVER, cwd=tmp_path, **variables)
        assert output == f"{expected}\n"


def test_the_programs_are_commands_of_the_environment(venv, tmp_path):
    command = [venv / "bin/tensord", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, env={"PATH": ""}, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            tensorctl = venv / "bin/tensorctl", f"--address={address}"
            assert run_bare(*tensorctl, "eval", "sum(arange(5))", cwd=tmp_path) == "10\n"
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0  # The signal would have killed a launcher.


def test_the_servers_wheel_has_every_library_and_its_licence(venv, wheels, tmp_path):
    [root] = venv.glob("lib/*/site-packages/tensord_server")
    index = json.loads((root / "licenses/index.json").read_text())
    assert sorted(name for entry in index for name in entry["libraries"]) == sorted(
        name for name in os.listdir(root / "lib") if "tensorctl" not in name
    )
    assert "Apache License" in (root / "licenses/libgrpc/LICENSE").read_text()

    loaded = run("ldd", "--verbose", *root.glob("bin/*"), cwd=tmp_path)
    outside = re.findall(r"^\t(\S+) => (?!.*/tensord_server/)", loaded, re.MULTILINE)
    assert {name.split(".")[0] for name in outside} <= C_LIBRARY
    ours = "".join(re.findall(r"/tensord_server/.*:\n((?:\t\t.*\n)*)", loaded))
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", ours)))
    assert wheels[1].name.startswith(
        f"tensord_server-{td.__version__}-py3-none-manylinux_2_{newest}_"
    )


def test_a_git_url_gives_the_same_client(wheels, tmp_path):
    def contents(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {e.filename: e.CRC for e in archive.infolist() if "dist-info" not in e.filename}

    clone = tmp_path / "clone"
    shutil.copytree(
        PACKAGE, clone / "client/python", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        run(*git, *command, cwd=clone)
    url = f"git+{clone.as_uri()}#subdirectory=client/python"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", url, cwd=tmp_path)
    assert contents(tmp_path / wheels[0].name) == contents(wheels[0])
    assert "tensord/py.typed" in contents(wheels[0])


def test_scikit_learn_matches_numpy_on_the_digits(tmp_path, monkeypatch):
    monkeypatch.delenv("SCIPY_ARRAY_API")  # The example must set it itself.
    example = ROOT / "examples/scikit-learn/digits.py"
    output = run(sys.executable, example, cwd=tmp_path, python_path=str(PACKAGE / "src"))
    differences = re.findall(r"differs from NumPy by at most (\S+)", output)
    assert [float(difference) < 1e-8 for difference in differences] == [True] * 4
