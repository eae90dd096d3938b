"""Fixtures: one real server, a fresh session on it for each test, and runners."""

import contextlib
import os
import subprocess
import uuid

import pytest
from proxy import Proxy
from reference import Witness
from runner import LANGUAGES, CallError, Runner, command_for, environment
from tensorctl import Tensorctl

import tensord as td


def pytest_collection_modifyitems(items):
    chosen = {None, *LANGUAGES, *(["tensorctl"] if "cpp" in LANGUAGES else [])}
    items[:] = [
        item
        for item in items
        if not hasattr(item, "callspec") or item.callspec.params.get("language") in chosen
    ]


@pytest.fixture(scope="session")
def server():
    with td.start_server("--memory_limit=1GiB") as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def java_archive(server):
    """Archives the classes that Java's example loads, which halves the start of each JVM."""
    if "java" in LANGUAGES:
        command = command_for("java", "search", archiving=True)
        subprocess.run(command, env=environment(address=server.address), capture_output=True)


@pytest.fixture
def witness(server):
    with contextlib.closing(Witness(server.address, f"sesión-{uuid.uuid4().hex}")) as witness:
        yield witness


@pytest.fixture
def proxy(server):
    with contextlib.closing(Proxy(server.address)) as proxy:
        yield proxy


@pytest.fixture
def direct_connections(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@contextlib.contextmanager
def runners(folders):
    def start(language, **settings):
        folder = folders.mktemp(language)
        if language == "tensorctl":
            return Tensorctl(folder, **settings)
        return stack.enter_context(contextlib.closing(Runner(language, folder, **settings)))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def start(tmp_path_factory):
    """Returns a function that starts a runner with settings of its own."""
    with runners(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="session")
def shared_runners(server, tmp_path_factory):
    with runners(tmp_path_factory) as start:
        yield {language: start(language, address=server.address) for language in LANGUAGES}


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def run(language, shared_runners, witness):
    """A runner that has the witness's session open."""
    runner = shared_runners[language]
    runner("open", witness.name)
    yield runner
    with contextlib.suppress(CallError):  # A test may have closed it.
        runner("close")
