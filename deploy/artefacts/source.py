"""The scratch copy of the checkout that packages are made from, so that none changes it."""

from __future__ import annotations

import dataclasses
import re
import shutil
import string
from pathlib import Path

from artefacts.commands import PackagingError
from artefacts.version import read_version, write_version

_FOLDERS = (
    *(f"client/{language}" for language in ("go", "java", "node", "python", "rust")),
    "deploy",
    "examples",
    "proto",
    "tests/languages",  # Maven runs the unit tests, which read tables there.
)
_NOT_SOURCE = shutil.ignore_patterns(".*_cache", "__pycache__", "dist", "node_modules", "target")
# What Go accepts as a module's path, which is the strictest of the registries' rules.
_REPOSITORY = re.compile(r"([a-z0-9][a-z0-9-]*\.)+[a-z0-9]+(/[\w-]+(\.[\w-]+)*)+", re.ASCII)


@dataclasses.dataclass(frozen=True)
class Repository:
    """Where the project is published, such as github.com/acme/tensord."""

    path: str

    def __post_init__(self) -> None:
        if not _REPOSITORY.fullmatch(self.path) or self.path.endswith(".git"):
            raise PackagingError(
                f"{self.path!r} is not a repository's path. Give a host in lower case and a path, "
                "without a scheme, a port or '.git', as in github.com/acme/tensord"
            )

    @property
    def url(self) -> str:
        return f"https://{self.path}"

    @property
    def owner(self) -> str:
        return self.path.split("/")[-2]


class Source:
    """A copy that has the release's version in every manifest, and go_package in the protocol.

    Without a repository it serves only the tarball and the wheels, which need none to work.
    """

    def __init__(self, project: Path, root: Path, repository: Repository | None) -> None:
        self.root = root
        self.version = read_version(project)
        self._repository = repository
        for folder in _FOLDERS:
            shutil.copytree(project / folder, root / folder, symlinks=True, ignore=_NOT_SOURCE)
        for file in (project / "version.txt", *project.glob("LICENSE")):
            shutil.copy(file, root)
        write_version(root)
        if repository:
            option = f'option go_package = "{self.go_module}/tensordpb";\n'
            for file in root.glob("proto/tensord/v1/*.proto"):
                replace(file, "option java_multiple_files", f"{option}option java_multiple_files")

    @property
    def has_repository(self) -> bool:
        return self._repository is not None

    @property
    def repository(self) -> Repository:
        if self._repository is None:
            raise PackagingError("only the tarball and the wheels can be made without a repository")
        return self._repository

    @property
    def go_module(self) -> str:
        """The module's path, which Go wants to end in the major version from 2 on."""
        major = int(self.version.partition(".")[0])
        return f"{self.repository.path}/client/go" + (f"/v{major}" if major > 1 else "")

    def add_licence(self, folder: Path) -> bool:
        """Copies the project's own licence into a package, and returns whether it has one."""
        licence = self.root / "LICENSE"
        if licence.exists():
            shutil.copy(licence, folder)
        return licence.exists()

    def add_readme(self, folder: Path, kind: str, example: str = "") -> None:
        """Writes a package's README from its template. `example` is a file in examples/."""
        fields = {"version": self.version}
        if self._repository:
            fields |= {"url": self.repository.url, "go_module": self.go_module}
        if example:
            fields["example"] = (self.root / "examples" / example).read_text().strip()
        template = (self.root / f"deploy/artefacts/readmes/{kind}.md").read_text()
        (folder / "README.md").write_text(string.Template(template).substitute(fields))


def replace(file: Path, old: str, new: str) -> None:
    """Replaces the first `old` in a file, which must have one."""
    text = file.read_text()
    if old not in text:
        raise PackagingError(f"{file.name} no longer has {old!r}, which a release rewrites")
    file.write_text(text.replace(old, new, 1))


def append(file: Path, text: str) -> None:
    file.write_text(file.read_text() + text)
