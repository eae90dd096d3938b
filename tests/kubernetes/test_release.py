"""What all the packages of a release share: one version, the repository's path and the licence."""

from __future__ import annotations

import json
import re
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomllib
import yaml

from artefacts import server
from artefacts.commands import PackagingError
from artefacts.programs import gather
from artefacts.source import Repository, Source
from processes import PROJECT, CommandError, run

_VERSION = (PROJECT / "version.txt").read_text().strip()
_REPOSITORY = Repository("git.example/acme/tensord")


def _stated_versions(root: Path) -> set[str | None]:
    """Reads every manifest with its own format's parser."""

    def text(name: str) -> str:
        return (root / name).read_text()

    chart = yaml.safe_load(text("deploy/helm/tensord/Chart.yaml"))
    npm_lock = json.loads(text("client/node/package-lock.json"))
    crates = tomllib.loads(text("client/rust/Cargo.lock"))["package"]
    return {
        chart["version"],
        chart["appVersion"],
        json.loads(text("client/node/package.json"))["version"],
        npm_lock["version"],
        npm_lock["packages"][""]["version"],
        tomllib.loads(text("client/rust/Cargo.toml"))["package"]["version"],
        *(crate["version"] for crate in crates if crate["name"] == "tensord"),
        ElementTree.fromstring(text("client/java/pom.xml")).findtext("{*}version"),
        ElementTree.fromstring(text("examples/java/pom.xml")).findtext("*/*/{*}version"),
        *re.findall(r'__version__ = "(.*)"', text("client/python/src/tensord/__init__.py")),
    }


@pytest.fixture
def project(tmp_path: Path) -> Path:
    """A copy of the checkout's packages, for a test to edit."""
    return Source(PROJECT, tmp_path / "project", None).root


def test_every_manifest_has_the_number_in_version_txt() -> None:
    assert _stated_versions(PROJECT) == {_VERSION}, "run ./dev generate"


def test_a_new_version_takes_one_edit(project: Path, tmp_path: Path) -> None:
    (project / "version.txt").write_text("12.3.4\n")
    source = Source(project, tmp_path / "source", _REPOSITORY)

    assert _stated_versions(source.root) == {"12.3.4"}
    option = 'option go_package = "git.example/acme/tensord/client/go/v12/tensordpb";'
    assert option in (source.root / "client/rust/proto/tensord/v1/service.proto").read_text()


@pytest.mark.parametrize("version", ["", "1.2", "v1.2.3", "1.2.3-rc1", "1.02.3"])
def test_a_version_that_some_registry_would_respell_is_refused(
    version: str, project: Path, tmp_path: Path
) -> None:
    (project / "version.txt").write_text(version)
    with pytest.raises(PackagingError, match="not three numbers"):
        Source(project, tmp_path / "source", None)


def test_programs_of_another_version_are_not_packaged(tmp_path: Path) -> None:
    program = tmp_path / "tensord"
    program.write_text("#!/bin/sh\necho tensord 0.0.1\n")
    program.chmod(0o755)
    with pytest.raises(PackagingError, match=r"has version 0\.0\.1, but version\.txt has 1\.0\.0"):
        gather(tmp_path / "root", [program], "1.0.0")


@pytest.mark.parametrize(
    "path",
    [
        "",
        "tensord",
        "acme/tensord",
        "git.example",
        "https://git.example/acme/tensord",
        "git@git.example:acme/tensord",
        "git.example/acme/tensord.git",
        "git.example/acme/tensord/",
        "git.example/../tensord",
        'git.example/acme/a"b',
        "Git.example/acme/tensord",
    ],
)
def test_a_bad_repository_is_refused_before_anything_is_made(path: str, tmp_path: Path) -> None:
    flags = (f"--repository={path}", f"--output={tmp_path}/dist")
    with pytest.raises(CommandError, match="is not a repository's path"):
        run(sys.executable, PROJECT / "deploy/package.py", *flags, "chart")
    assert not (tmp_path / "dist").exists()


def test_the_chart_has_its_version_its_repository_and_a_readme(chart: Path) -> None:
    about = yaml.safe_load(run("helm", "show", "chart", chart))
    assert (about["version"], about["home"]) == (_VERSION, "https://git.example/acme/tensord")
    assert f"helm install tensord {chart.name} " in run("helm", "show", "readme", chart)


def test_the_project_s_licence_goes_into_a_package(project: Path, tmp_path: Path) -> None:
    (project / "LICENSE").write_text("The terms.\n")
    server.chart(Source(project, tmp_path / "source", _REPOSITORY), tmp_path)
    with tarfile.open(tmp_path / f"helm/tensord-{_VERSION}.tgz") as archive:
        assert "tensord/LICENSE" in archive.getnames()
