"""The example in each language, and with no client at all."""

import subprocess
import sys

import pytest
from runner import HERE, all_but, command_for, environment

ROOT = HERE.parents[1]
EXAMPLES = ROOT / "examples"
CATALOGUES = {
    "go": "go/catalogue.go",
    "java": "java/src/main/java/Catalogue.java",
    "node": "node/catalogue.ts",
}


def assert_searches(command, server, **variables):
    env = environment(address=server.address) | variables
    output = subprocess.check_output(command, env=env, text=True, timeout=100)
    assert output == "best rows: 1, 2\nbest rows: 0, 1\n"


# tests/client/cpp builds and runs the C++ one, through find_package.
@pytest.mark.parametrize("language", all_but("cpp"))
def test_the_example_runs(language, server):
    assert_searches(command_for(language, "search"), server)


@pytest.mark.parametrize("language", CATALOGUES)
def test_the_catalogue_is_loaded_changed_and_searched_in_under_60_lines(language, server):
    command, env = command_for(language, "catalogue"), environment(address=server.address)
    assert subprocess.check_output(command, env=env, text=True, timeout=100).splitlines() == [
        "1.00 mug-1: Enamel mug, 7.50",
        "0.60 lamp-1: Desk lamp, 24.00",
    ]
    assert len((EXAMPLES / CATALOGUES[language]).read_text().splitlines()) < 60


def test_the_example_runs_with_grpcurl(server):
    assert_searches([EXAMPLES / "grpcurl/search.sh"], server)


def test_the_example_runs_with_bare_stubs(server, tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    protos = ROOT.glob("proto/tensord/v1/*.proto")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}/proto"]
    subprocess.run([*protoc, *outputs, *protos], check=True)
    script = EXAMPLES / "stubs/search.py"
    assert_searches([sys.executable, script], server, PYTHONPATH=str(tmp_path))
