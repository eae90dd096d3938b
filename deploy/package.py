"""Makes a release: the tarball, and the wheels of the server and of the Python client.

The tarball and the server's wheel hold the programs, the libraries that they load, and the
licences. They run from any folder on a machine that has the C library and nothing else. The
libraries and their licences come from the conda environment that built the programs.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

_PROJECT = Path(__file__).resolve().parent.parent
# The packages whose code is compiled into the programs, so that no library betrays them.
_COMPILED_IN = ("cpp-httplib", "fast_float", "libhwy", "nlohmann_json")
_PUBLIC_DOMAIN = ("blessing",)  # SQLite.
_C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d+")
# Where libraries look for their settings, in place of the toolchain's folder.
_PREFIX = b"/opt/tensord"
# The loader finds $ORIGIN through /proc, which a bare chroot lacks.
_LIBRARY_PATH = "$ORIGIN/../lib:/opt/tensord/lib"
_MAX_WHEEL_BYTES = 100_000_000  # PyPI's limit.


class PackagingError(Exception):
    """Something cannot be shipped."""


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


def _run(*command: str | Path, **variables: str) -> str:
    return subprocess.check_output(command, env={**os.environ, **variables}, text=True)


def _libraries(programs: Iterable[Path], toolchain: Path) -> dict[str, Path]:
    """Returns the files that the programs load, by the names that they ask for."""
    found: dict[str, Path] = {}
    pending = list(programs)
    while pending:
        user = pending.pop()
        for name in _run("patchelf", "--print-needed", user).split():
            if name in found or _C_LIBRARY.fullmatch(name):
                continue
            found[name] = (toolchain / "lib" / name).resolve()
            if not found[name].is_file():
                raise PackagingError(f"{user.name} needs {name}, which is not in {toolchain}")
            pending.append(found[name])
    return found


def _copy_library(source: Path, target: Path, toolchain: Path) -> None:
    """Copies it without the paths that the installer wrote in, which may be anybody's elsewhere."""
    prefix = bytes(toolchain)
    contents = re.sub(
        re.escape(prefix) + rb"[^\0]*",
        lambda text: text[0].replace(prefix, _PREFIX).ljust(len(text[0]), b"\0"),
        source.read_bytes(),
    )
    target.write_bytes(contents)


def _write_licences(folder: Path, libraries: dict[str, Path], toolchain: Path) -> None:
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


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.isdir() or Path(entry.name).parent.name == "bin" else 0o644
    return entry


def _gather(root: Path, programs: list[Path], toolchain: Path) -> None:
    """Fills a new folder with what the tarball and the server's wheel have in common."""
    libraries = _libraries(programs, toolchain)
    for folder in ("bin", "lib"):
        (root / folder).mkdir(parents=True)
    _write_licences(root / "licenses", libraries, toolchain)
    for program in programs:
        copy = shutil.copy(program, root / "bin")
        # Unlike a RUNPATH, an RPATH also serves the libraries, and outranks LD_LIBRARY_PATH.
        _run("patchelf", "--force-rpath", "--set-rpath", _LIBRARY_PATH, copy)
    for library, source in libraries.items():
        _copy_library(source, root / "lib" / library, toolchain)
    for licence in _PROJECT.glob("LICENSE*"):
        shutil.copy(licence, root)


def _tarball(root: Path, version: str) -> Path:
    name = f"tensord-{version}-linux-{platform.machine()}"
    tarball = root.with_name(f"{name}.tar.gz")
    with tarfile.open(tarball, "w:gz", compresslevel=3) as archive:
        archive.add(root, name, filter=_anonymous)
        unit = "tensord.service"
        archive.add(_PROJECT / "deploy" / unit, f"{name}/share/{unit}", filter=_anonymous)
    return tarball


def _platform_tag(root: Path) -> str:
    """Returns the tag of the oldest C library that has all that the programs and libraries need."""
    needs = _run("llvm-readelf", "--version-info", *root.glob("bin/*"), *root.glob("lib/*"))
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs)]
    if other := re.search(r"Name: (GLIBC_(?!2\.)\S+)", needs):
        raise PackagingError(f"no platform tag is known for a C library that has {other[1]}")
    return f"manylinux_2_{max(minors)}_{platform.machine()}"


def _wheel(project: Path, scratch: Path, **variables: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    _run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, project, **variables)
    [wheel] = folder.iterdir()
    if (size := wheel.stat().st_size) > _MAX_WHEEL_BYTES:
        raise PackagingError(
            f"{wheel.name} has {size:,} bytes, and PyPI takes {_MAX_WHEEL_BYTES:,}"
        )
    return wheel


def _wheels(root: Path, version: str) -> list[Path]:
    client = _wheel(_PROJECT / "client" / "python", root.parent)
    if not client.name.startswith(f"tensord-{version}-"):
        raise PackagingError(f"the server's version is {version}, unlike that of {client.name}")
    server = _wheel(
        _PROJECT / "deploy" / "wheel",
        root.parent,
        TENSORD_WHEEL_FILES=str(root),
        TENSORD_WHEEL_PLATFORM=_platform_tag(root),
        TENSORD_WHEEL_VERSION=version,
    )
    return [client, server]


def package(programs: list[Path], toolchain: Path, output: Path, only: str | None) -> list[Path]:
    """Writes the tarball and the wheels into the folder `output`, and returns their paths."""
    version = _run(programs[0], "--version").split()[1]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        _gather(root, programs, toolchain)
        made = [] if only == "wheels" else [_tarball(root, version)]
        made += [] if only == "tarball" else _wheels(root, version)
        output.mkdir(parents=True, exist_ok=True)
        return [Path(shutil.move(file, output / file.name)) for file in made]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", type=Path, required=True, help="the conda environment")
    parser.add_argument("--output", type=Path, required=True, help="the folder for the files")
    parser.add_argument("--only", choices=("tarball", "wheels"), help="leave the others out")
    parser.add_argument("programs", type=Path, nargs="+")
    arguments = parser.parse_args()
    try:
        made = package(arguments.programs, arguments.toolchain, arguments.output, arguments.only)
    except PackagingError as error:
        sys.exit(f"package: {error}")
    print(*made, sep="\n")


if __name__ == "__main__":
    main()
