"""Runs the commands and the code of each page, as a reader would, against a real server."""

import contextlib
import io
import os
import pathlib
import re
import shlex
import signal
import subprocess

import pytest
from pages import PAGES, ROOT, blocks_of, name_of

import tensord as td

DEFAULT_ADDRESS = "127.0.0.1:7070"
COMPILED = {"cpp", "go", "java", "rust", "ts", "typescript"}


class Shell:
    """One bash, so that a block sees the variables and functions of those before it."""

    def __init__(self, folder):
        self.script, self.output = folder / "block.sh", folder / "block.out"
        self.bash = subprocess.Popen(
            ["bash", "-euo", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, code, place):
        self.script.write_text(code, "utf-8")
        script, output = shlex.quote(str(self.script)), shlex.quote(str(self.output))
        print(f"source {script} </dev/null >{output}; echo", file=self.bash.stdin, flush=True)
        assert self.bash.stdout.readline(), f"{place} failed"
        return self.output.read_text("utf-8")

    def close(self):
        """Ends what the page left running in the background too."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()


class Interpreter:
    def __init__(self):
        self.names = {"__name__": "__main__"}

    def run(self, code, place):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(code, place, "exec"), self.names)
        return output.getvalue()


@pytest.fixture
def address(tmp_path, monkeypatch):
    """Puts the test in an empty folder, with the programs in reach and a server running."""
    folder = tmp_path / "reader"
    folder.mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(folder)
    programs = pathlib.Path(os.environ["TENSORD_BINARY"]).parent
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python/src"))
    with td.start_server(f"--data_dir={tmp_path / 'data'}") as server:
        monkeypatch.setenv("TENSORD_ADDRESS", server.address)
        yield server.address


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_code_runs(page, address, tmp_path):
    with contextlib.closing(Shell(tmp_path)) as shell:
        runners = {"sh": shell, "python": Interpreter()}
        output = ""
        for block in blocks_of(page):
            if block.marker == "prints":
                pattern = ".*".join(map(re.escape, squeezed(block.code).split("...")))
                assert re.search(pattern, squeezed(output)), f"{block.place} is not:\n{output}"
            elif block.marker is None and block.language in runners:
                assert "sudo" not in block.code, f"{block.place} would change this machine"
                code = block.code.replace(DEFAULT_ADDRESS, address)
                output = runners[block.language].run(code, block.place)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_other_code_is_accounted_for(page):
    for block in blocks_of(page):
        if block.marker == "quotes":
            source = squeezed((ROOT / block.argument).read_text("utf-8"))
            missing = [line for line in block.code.splitlines() if squeezed(line) not in source]
            assert not missing, f"{block.place} is not in {block.argument}"
        elif block.marker == "run by":
            assert (ROOT / block.argument).exists(), block.place
        elif block.marker == "not run":
            assert block.argument, f"{block.place} gives no reason"
        else:
            assert block.language not in COMPILED, f"{block.place} must quote a tested file"
