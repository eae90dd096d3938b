"""The package as users get it, and the example that they start from."""

import os
import pathlib
import re
import shutil
import subprocess
import sys

PACKAGE = pathlib.Path(__file__).parent.parent
ROOT = PACKAGE.parent.parent

FIRST_USE = """
import pathlib, tensord as td
assert (pathlib.Path(td.__file__).parent / "py.typed").exists()
with td.start_server() as server, td.connect(server.address):
    print(int(td.sum(td.arange(5))))
"""


def run(*command, cwd, python_path=""):
    environment = {**os.environ, "PYTHONPATH": python_path}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def test_a_wheel_built_from_a_git_url_works_in_an_empty_environment(tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(
        PACKAGE, clone / "client/python", ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        run(*git, *command, cwd=clone)
    url = f"git+{clone.as_uri()}#subdirectory=client/python"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", url, cwd=tmp_path)
    [wheel] = tmp_path.glob("tensord-*.whl")

    run(sys.executable, "-m", "venv", "--without-pip", "empty", cwd=tmp_path)
    python = tmp_path / "empty/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        wheel,
        cwd=tmp_path,
    )
    assert run(python, "-c", FIRST_USE, cwd=tmp_path) == "10\n"


def test_scikit_learn_matches_numpy_on_the_digits(tmp_path):
    example = ROOT / "examples/scikit-learn/digits.py"
    output = run(sys.executable, example, cwd=tmp_path, python_path=str(PACKAGE / "src"))
    differences = re.findall(r"differs from NumPy by at most (\S+)", output)
    assert [float(difference) < 1e-8 for difference in differences] == [True] * 4
