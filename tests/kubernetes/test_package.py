"""The tarball, the image's files, and the other ways to run one server."""

from __future__ import annotations

import configparser
import contextlib
import json
import os
import re
import shlex
import shutil
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pytest
import trustme

import tensord as td
from artefacts.licences import is_shippable
from container import Container, Image, Mount
from processes import PATIENCE, PROJECT, CommandError, eventually, run
from release import documented, new_token

_DEPLOY = PROJECT / "deploy"
_CREDENTIALS = "/run/credentials/tensord.service"


@pytest.mark.parametrize("hidden", [[], ["--tmpfs", "/proc"]], ids=["container", "bare chroot"])
def test_the_digits_job_runs_in_a_root_that_holds_only_the_image(
    image: Image, hidden: list[str], tmp_path: Path
) -> None:
    digits = PROJECT / "examples/digits"
    sandbox = shlex.join(image.command([Mount(digits, str(digits))]) + hidden)
    env = {}
    for program in ("tensord", "tensorctl"):
        wrapper = tmp_path / program
        wrapper.write_text(f'#!/bin/sh\nexec {sandbox} {program} "$@"\n')
        wrapper.chmod(0o755)
        env[f"{program.upper()}_BINARY"] = str(wrapper)

    assert "accuracy: 281 of 297" in run(digits / "demo.sh", env=env)
    with pytest.raises(CommandError, match="No such file"):
        run(*image.command(), "/bin/sh")


def test_the_tarball_runs_from_any_folder_and_loads_nothing_of_the_toolchain(
    tarball: Path, tmp_path: Path
) -> None:
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "a folder", filter="data")
    [root] = (tmp_path / "a folder").iterdir()
    toolchain = os.environ["CMAKE_PREFIX_PATH"]

    for program in ("tensord", "tensorctl"):
        assert run(root / "bin" / program, "--version").startswith(program)
        assert toolchain not in run("ldd", root / "bin" / program)
    assert not [f.name for f in (root / "lib").iterdir() if toolchain.encode() in f.read_bytes()]


def test_the_packaged_tensorctl_loads_its_module_for_arrow(image: Image, tmp_path: Path) -> None:
    (tmp_path / "quoted.csv").write_text('name,n\n"Doe, J",7\n')  # Only Arrow splits this.
    with td.start_server() as server:
        tensorctl = (*image.command([Mount(tmp_path, str(tmp_path))]), "tensorctl")
        address = f"--address={server.address}"
        run(*tensorctl, "put", "n", f"{tmp_path}/quoted.csv", "--columns=n", address)
        assert run(*tensorctl, "eval", "n", address) == "[7]\n"


def test_the_example_in_the_tarball_s_readme_runs(
    image: Image, monkeypatch: pytest.MonkeyPatch
) -> None:
    root = image.root / "opt/tensord"
    _, example = re.findall(r"```sh\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)
    monkeypatch.setenv("TENSORD_BINARY", str(root / "bin/tensord"))
    with td.start_server() as server:
        script = f"cd {shlex.quote(str(root))}; {example}"
        assert run("sh", "-c", script, env={"TENSORD_ADDRESS": server.address}) == "10\n"


def test_the_tarball_s_protocol_names_the_go_package(image: Image) -> None:
    files = sorted(image.root.glob("opt/tensord/share/proto/tensord/v1/*"))
    assert [file.name for file in files] == sorted(os.listdir(PROJECT / "proto/tensord/v1"))
    for file in files:
        assert 'go_package = "git.example/acme/tensord/client/go/tensordpb";' in file.read_text()


def test_every_library_comes_with_its_licence(image: Image) -> None:
    root = image.root / "opt/tensord"
    index = json.loads((root / "licenses/index.json").read_text())

    listed = [library for entry in index for library in entry["libraries"]]
    assert sorted(listed) == sorted(n for n in os.listdir(root / "lib") if "tensorctl" not in n)
    for entry in index:
        assert entry["license"] == "blessing" or os.listdir(root / "licenses" / entry["package"])
    under_the_gpl = {e["license"] for e in index if re.search(r"\bA?GPL", e["license"])}
    assert under_the_gpl == {"GPL-3.0-only WITH GCC-exception-3.1"}


@pytest.mark.parametrize(
    ("licence", "expected"),
    [
        ("Apache-2.0", True),
        ("LGPL-2.1-or-later", True),
        ("GPL-3.0-only WITH GCC-exception-3.1", True),
        ("BSD-2-Clause OR GPL-2.0-or-later", True),
        ("MIT AND (GPL-2.0-only OR BSD-3-Clause)", True),
        ("GPL-3.0-only", False),
        ("AGPL-3.0-only", False),
        ("MIT AND GPL-2.0-or-later", False),
        ("(MIT OR Zlib) AND GPL-2.0-only", False),
        ("", False),
    ],
)
def test_only_licences_that_leave_the_programs_free_can_ship(licence: str, expected: bool) -> None:
    assert is_shippable(licence) == expected


def test_a_program_that_links_a_library_under_the_gpl_is_not_packaged(tmp_path: Path) -> None:
    program = shutil.copy(os.environ["TENSORCTL_BINARY"], tmp_path)
    run("patchelf", "--add-needed", "libreadline.so.8", program)
    command = (sys.executable, _DEPLOY / "package.py", f"--output={tmp_path}", "tarball")

    with pytest.raises(CommandError, match=r"readline is under 'GPL-3.0-only'"):
        run(*command, env={"TENSORCTL_BINARY": str(program)})


@contextlib.contextmanager
def _serving(
    image: Image, command: list[str], mounts: list[Mount], address: str, log: Path
) -> Iterator[None]:
    log.write_text("")
    # The server takes a mapped address, like the wildcard, for one that other machines can reach.
    server = Container(image, command, address=f"[::ffff:{address}]", log=log, mounts=mounts)
    try:
        eventually(lambda: "listening on" in log.read_text() or server.exit_status() is not None)
        assert server.exit_status() is None, log.read_text()
        yield
        assert server.stop(PATIENCE) == 0
    finally:
        server.stop()


def _check_that_a_session_outlives(
    image: Image, command: list[str], mounts: list[Mount], address: str, log: Path, *flags: str
) -> None:
    tensorctl = (*image.command(mounts), "tensorctl", f"--address={address}:7070", *flags)
    with _serving(image, command, mounts, address, log):
        run(*tensorctl, "eval", "x = arange(5)")
    with _serving(image, command, mounts, address, log):
        assert run(*tensorctl, "eval", "sum(x)") == "10\n"


def test_the_compose_service_keeps_sessions(image: Image, subnet: str, tmp_path: Path) -> None:
    made = new_token("me", "write")
    (tmp_path / "tokens").write_text(made["entry"])
    (tmp_path / "data").mkdir()
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/absent", "DOCKER_CONFIG": str(tmp_path)}
    file = f"--file={_DEPLOY}/compose.yaml"
    config = run("docker-compose", file, "config", "--format=json", env=no_engine)
    service = json.loads(config)["services"]["tensord"]
    mounts = [Mount(tmp_path / v["source"], v["target"], True) for v in service["volumes"]]
    mounts += [Mount(tmp_path / s["source"], s["target"]) for s in service["secrets"]]

    command = ["tensord", *service["command"]]
    token = f"--token={made['token']}"
    _check_that_a_session_outlives(image, command, mounts, f"{subnet}.3", tmp_path / "log", token)


@pytest.mark.parametrize("for_other_machines", [False, True])
def test_the_systemd_unit_s_command_keeps_sessions(
    image: Image, subnet: str, for_other_machines: bool, tmp_path: Path
) -> None:
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(image.root / "opt/tensord/share/tensord.service")
    service, address = unit["Service"], f"{subnet}.4"
    (tmp_path / "state").mkdir()
    mounts = [Mount(tmp_path / "state", f"/var/lib/{service['StateDirectory']}", True)]
    server_flags, client_flags = f"--listen={address}:7070", []

    if for_other_machines:
        made, authority = new_token("me", "write"), trustme.CA()
        leaf = authority.issue_cert(address)
        (tmp_path / "tokens").write_text(made["entry"])
        leaf.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        leaf.private_key_pem.write_to_path(tmp_path / "tls.key")
        authority.cert_pem.write_to_path(tmp_path / "ca.crt")
        mounts += [Mount(tmp_path, path) for path in ("/etc/tensord", _CREDENTIALS)]
        server_flags = documented("TENSORD_FLAGS", "install").partition("=")[2].replace("\\\n", "")
        client_flags = [f"--token={made['token']}", "--tls_ca=/etc/tensord/ca.crt"]

    command = service["ExecStart"].replace("$TENSORD_FLAGS", server_flags).split()
    _check_that_a_session_outlives(image, command, mounts, address, tmp_path / "log", *client_flags)
