"""Copies the number in version.txt into the manifests that cannot read that file themselves."""

from __future__ import annotations

import re
from pathlib import Path

from artefacts.commands import PackagingError

_NUMBER = r"(?:0|[1-9]\d*)\.(?:0|[1-9]\d*)\.(?:0|[1-9]\d*)"
_NPM = r'"name": "tensord",\s+"version": "'
_CARGO = r'name = "tensord"\nversion = "'
_MAVEN = r"<artifactId>tensord-client</artifactId>\s+<version>"
# Each manifest, and a pattern for the text that comes just before the number.
_MANIFESTS = {
    "client/java/pom.xml": _MAVEN,
    "client/node/package-lock.json": _NPM,
    "client/node/package.json": _NPM,
    "client/python/src/tensord/__init__.py": '__version__ = "',
    "client/rust/Cargo.lock": _CARGO,
    "client/rust/Cargo.toml": _CARGO,
    "deploy/helm/tensord/Chart.yaml": r"\n(?:version|appVersion): ",
    "examples/java/pom.xml": _MAVEN,
}


def read_version(project: Path) -> str:
    version = (project / "version.txt").read_text().strip()
    # PyPI and the others spell a pre-release differently, so one number could not serve them all.
    if not re.fullmatch(_NUMBER, version):
        raise PackagingError(f"version.txt has {version!r}, not three numbers such as 1.4.0")
    return version


def write_version(project: Path) -> None:
    """Brings the project's manifests into line with its version.txt."""
    version = read_version(project)
    for name, before in _MANIFESTS.items():
        old = (project / name).read_text()
        new, count = re.subn(f"({before}){_NUMBER}", rf"\g<1>{version}", old)
        if not count:
            raise PackagingError(f"{name} has no version where one is expected")
        if new != old:
            (project / name).write_text(new)


if __name__ == "__main__":
    write_version(Path(__file__).resolve().parents[2])
