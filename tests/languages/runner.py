"""Drives a runner: a small program, one for each client, that does what a line tells it.

A runner is configured by the TENSORD_ variables alone. It reads commands whose words are separated
by tabs, and answers each with `ok ANSWER` or `error CODE REASON MESSAGE`. If the error's metadata
has a line and a column, MESSAGE ends with ` at LINE:COLUMN`. An interceptor of the runner's adds
the header `x-runner: yes` to every call.

    open NAME [in_memory]         opens a session; a private one if NAME is empty
    close
    drop NAME                     deletes a session; not in Python, which has no such call
    upload NAME TENSOR            answers with the version
    append NAME TENSOR            answers with the version
    delete NAME
    list PREFIX                   answers with the names, separated by spaces
    download NAME                 gives a result
    numbers NAME                  answers with the elements in decimal, separated by spaces
    version NAME
    wait NAME NEWER_THAN SECONDS  answers with the version
    fetch VALUE                   gives the value as a program's result
    compute FUNCTION VALUE VALUE  gives the result of an elementwise function
    rename FROM TO                in one program, which requires that TO does not exist
    increment NAME COUNT ID       adds 1 in COUNT concurrent programs that have the request id ID
    increment NAME COUNT ID VALUE the same, beside a `fetch` of VALUE that starts first
    eval SOURCE [NAME VALUE]...   answers with the results' names, joined by "|"; gives the last
    define NAME                   stores the program y = x * factor, where factor is stored
    define NAME SIGNATURE SOURCE  stores text as a program
    deploy NAME OLD TENSOR        in one commit: defines, deletes the program OLD, and stores factor
    call NAME VALUE               gives its y
    called NAME TENSOR            answers with the version of the program that gave it
    table TABLE COMMAND           one of these, through the client's methods for tables:

    upsert KEYS [COLUMN VALUE]...                answers with the number of new rows
    delete KEYS                                  answers with the number deleted
    delete_where FILTER                          the same
    count FILTER                                 answers with the number
    get KEYS COLUMNS                             gives rows, with `found`
    scan AFTER LIMIT COLUMNS FILTER              gives rows; AFTER is a VALUE or empty
    pages LIMIT COLUMNS FILTER                   gives rows for each page of the iterator
    search COLUMN QUERY K METRIC COLUMNS FILTER  gives rows, with `score`
    set_column COLUMN VALUE
    fill_column COLUMN TENSOR                    every row gets the TENSOR
    drop_column COLUMN
    drop
    replace KEYS COLUMN VALUE OLD NAME           in one program, which requires that NAME does not
                                                 exist: upserts, deletes OLD, stores VALUE as NAME

A VALUE is `stored:NAME`, `bool:B`, `int:N`, `uint:N`, `float:X`, `string:TEXT`, `malformed:`, which
is a string that UTF-8 cannot encode, or a TENSOR, which is `tensor:FILE`. That file holds a Tensor
message with its elements in `data`, as does result.pb after a command that gives a result. Both
pass through the language's own arrays on the way.

A FILTER is `WHERE [NAME VALUE]...`. COLUMNS has names between commas, or is empty for the client's
default. Rows are a file rows.PAGE.NAME.pb for each of `key`, `found`, `score` and the columns.
"""

import collections
import os
import subprocess
import sys
from pathlib import Path

import grpc

from tensord.v1.tensor_pb2 import Tensor

HERE = Path(__file__).parent
PROJECTS = Path(os.environ["TENSORD_PROJECTS"])
LANGUAGES = os.environ["TENSORD_LANGUAGES"].split()
CODES = {str(code.value[0]): code.name for code in grpc.StatusCode}


def all_but(*others: str) -> list[str]:
    """Returns the other languages. conftest.py drops the tests of those that were not chosen."""
    return [each for each in ("cpp", "python", "go", "java", "node", "rust") if each not in others]


def command_for(language: str, program: str, *, archiving: bool = False) -> list[str | Path]:
    """Returns what starts a language's "runner", or an example such as "search"."""
    project = PROJECTS / language
    match language:
        case "cpp":
            return [Path(os.environ["TENSORD_BINARY"]).with_name(f"cpp_{program}")]
        case "python":
            folder = HERE if program == "runner" else HERE.parents[1] / "examples"
            return [sys.executable, folder / "python" / f"{program}.py"]
        case "java":
            classes = (project / "classpath").read_text().strip()
            quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xlog:disable"]
            archive = "ArchiveClassesAtExit" if archiving else "SharedArchiveFile"
            quick_start.append(f"-XX:{archive}={project}/classes.jsa")
            return ["java", *quick_start, "-cp", classes, program.title()]
        case "node":
            return ["node", project / f"{program}.js"]
        case _:
            return [project / "bin" / program]


def environment(**settings: object) -> dict[str, str]:
    """Returns this process's environment with only these TENSORD_ variables."""
    inherited = {name: value for name, value in os.environ.items() if "TENSORD_" not in name}
    own = {f"TENSORD_{name.upper()}": str(value) for name, value in settings.items()}
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(HERE)])  # For reference.py.
    return inherited | own | {"PYTHONUTF8": "1", "PYTHONPATH": path}


class CallError(Exception):
    """The client raised its typed error."""

    def __init__(self, code: str, reason: str, message: str) -> None:
        self.code = CODES.get(code, code)
        self.reason = reason or self.code
        super().__init__(f"{self.code} {self.reason}: {message}")


class Runner:
    """A running runner. Calling it sends a command, in which a Tensor stands for itself."""

    def __init__(self, language: str, folder: Path, **settings: object) -> None:
        self.language = language
        self.answer = ""  # Of the last command that succeeded.
        self.pages: list[dict[str, Tensor]] = []  # The rows that it gave.
        self._folder = folder
        self._process = subprocess.Popen(
            command_for(language, "runner"),
            cwd=folder,
            env=environment(**settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def __call__(self, *words: object) -> Tensor | str:
        self.send(*words)
        return self.receive()

    def send(self, *words: object) -> None:
        line = "\t".join(self._spell(position, word) for position, word in enumerate(words))
        print(line, file=self._process.stdin, flush=True)

    def receive(self) -> Tensor | str:
        """Returns the command's result if it gave one, else its answer."""
        line = self._process.stdout.readline()
        assert line, f"the {self.language} runner has ended"
        outcome, *fields = line.removesuffix("\n").split("\t", 3)
        result = self._folder / "result.pb"
        try:
            if outcome == "error":
                raise CallError(*fields)
            self.answer, self.pages = fields[0], self._read_pages()
            return Tensor.FromString(result.read_bytes()) if result.exists() else self.answer
        finally:
            for file in self._folder.glob("*.pb"):
                file.unlink()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _read_pages(self) -> list[dict[str, Tensor]]:
        pages = collections.defaultdict(dict)
        for file in self._folder.glob("rows.*.pb"):
            _, page, name = file.stem.split(".", 2)
            pages[int(page)][name] = Tensor.FromString(file.read_bytes())
        return [pages[page] for page in range(len(pages))]

    def _spell(self, position: int, word: object) -> str:
        if not isinstance(word, Tensor):
            return str(word)
        (self._folder / f"{position}.pb").write_bytes(word.SerializeToString())
        return f"tensor:{position}.pb"
