"""Gathers the programs, the libraries that they load, and those libraries' licences.

The result runs from any folder, on a machine that has the C library and nothing else. The
libraries and their licences come from the conda environment that built the programs.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from artefacts.commands import PackagingError, run
from artefacts.licences import write_licences

_C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d+")
# Where libraries look for their settings, in place of the toolchain's folder.
_PREFIX = b"/opt/tensord"
# The loader finds $ORIGIN through /proc, which a bare chroot lacks.
_LIBRARY_PATH = "$ORIGIN/../lib:/opt/tensord/lib"


def _toolchain(program: Path) -> Path:
    """Returns the conda environment in which a program, as it was built, looks for libraries."""
    for folder in run("patchelf", "--print-rpath", program).strip().split(":"):
        if Path(folder, "../conda-meta").is_dir():
            return Path(folder).resolve().parent
    raise PackagingError(f"{program} was not built by ./dev, so its libraries are unknown")


def _libraries(programs: Iterable[Path], toolchain: Path) -> dict[str, Path]:
    """Returns the files that the programs load, by the names that they ask for."""
    found: dict[str, Path] = {}
    pending = list(programs)
    while pending:
        user = pending.pop()
        for name in run("patchelf", "--print-needed", user).split():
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
    # Symbols and debugging data are a fifth of the libraries, and PyPI limits a wheel's size.
    run("llvm-strip", "--strip-all", target)


def gather(root: Path, programs: list[Path], version: str) -> None:
    """Fills a new folder with bin/, lib/ and licenses/."""
    for program in programs:
        if (built := run(program, "--version").split()[-1]) != version:
            raise PackagingError(f"{program} has version {built}, but version.txt has {version}")
    toolchain = _toolchain(programs[0])
    # tensorctl loads these by name when it needs them, so no program's headers list them.
    modules = sorted(programs[0].parent.parent.glob("lib/libtensorctl_*.so"))
    libraries = _libraries([*programs, *modules], toolchain)
    for folder in ("bin", "lib"):
        (root / folder).mkdir(parents=True)
    write_licences(root / "licenses", libraries, toolchain)
    for file in (*programs, *modules):
        copy = shutil.copy(file, root / ("lib" if file in modules else "bin"))
        # Unlike a RUNPATH, an RPATH also serves the libraries, and outranks LD_LIBRARY_PATH.
        run("patchelf", "--force-rpath", "--set-rpath", _LIBRARY_PATH, copy)
    for library, file in libraries.items():
        _copy_library(file, root / "lib" / library, toolchain)
