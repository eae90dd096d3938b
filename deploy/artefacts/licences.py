"""Gathers the licences of the libraries that ship, and refuses those that cannot."""

from __future__ import annotations

import dataclasses
import json
import re
import shutil
from pathlib import Path

from artefacts.commands import PackagingError

# The packages whose code is compiled into the programs, so that no library betrays them.
_COMPILED_IN = ("cli11", "cpp-httplib", "fast_float", "libhwy", "nlohmann_json")
_PUBLIC_DOMAIN = ("blessing",)  # SQLite.


@dataclasses.dataclass(frozen=True)
class Package:
    """An installed conda package."""

    name: str
    version: str
    licence: str
    files: frozenset[str]
    licence_texts: Path


def is_shippable(licence: str) -> bool:
    """Whether an SPDX expression leaves the programs' own licence free: LGPL does, GPL does not."""
    while group := re.search(r"\(([^()]*)\)", licence):
        licence = licence.replace(group[0], "MIT" if is_shippable(group[1]) else "GPL")
    return any(
        all(
            term.strip() and (not re.match(r"\s*A?GPL", term) or " WITH GCC-exception" in term)
            for term in choice.split(" AND ")
        )
        for choice in licence.split(" OR ")
    )


def _installed_packages(toolchain: Path) -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in toolchain.glob("conda-meta/*.json"))
    return {
        record["name"]: Package(
            record["name"],
            record["version"],
            record.get("license", ""),
            frozenset(record["files"]),
            Path(record["extracted_package_dir"], "info", "licenses"),
        )
        for record in records
    }


def write_licences(folder: Path, libraries: dict[str, Path], toolchain: Path) -> None:
    """Fills a new folder with each package's licence, and an index of them."""
    installed = _installed_packages(toolchain)
    shipped: dict[Package, list[str]] = {installed[name]: [] for name in _COMPILED_IN}
    for name, path in sorted(libraries.items()):
        file = str(path.relative_to(toolchain.resolve()))
        owner = next((package for package in installed.values() if file in package.files), None)
        if owner is None:
            raise PackagingError(f"no package owns {path}, so its licence is unknown")
        shipped.setdefault(owner, []).append(name)

    folder.mkdir()
    index = []
    for package, names in sorted(shipped.items(), key=lambda item: item[0].name):
        if not is_shippable(package.licence):
            raise PackagingError(f"{package.name} is under {package.licence!r}, so it cannot ship")
        if package.licence not in _PUBLIC_DOMAIN:
            _copy_licence_texts(package, folder / package.name, toolchain)
        if "GCC-exception" in package.licence:
            # GCC's packages hold only the exception. patchelf's holds the GPL that it amends.
            _copy_licence_texts(installed["patchelf"], folder / package.name, toolchain)
        index.append(
            {
                "package": package.name,
                "version": package.version,
                "license": package.licence,
                "libraries": names,
            }
        )
    (folder / "index.json").write_text(json.dumps(index, indent=2) + "\n")


def _copy_licence_texts(package: Package, folder: Path, toolchain: Path) -> None:
    if package.licence_texts.is_dir():
        shutil.copytree(package.licence_texts, folder, dirs_exist_ok=True)
    for file in package.files:
        if file.startswith("share/licenses/"):
            folder.mkdir(exist_ok=True)
            shutil.copy(toolchain / file, folder)
    if not folder.exists():
        raise PackagingError(
            f"the licence of {package.name} is missing from {package.licence_texts}. If conda's "
            f"cache was cleaned, delete {toolchain} and run this again"
        )
