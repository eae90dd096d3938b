"""The wheels of the Python client and of the server."""

from __future__ import annotations

import platform
import re
import sys
from pathlib import Path

from artefacts.commands import PackagingError, run
from artefacts.source import Source, append

_MAX_WHEEL_BYTES = 100_000_000  # PyPI's limit.


def _platform_tag(root: Path) -> str:
    """Returns the tag of the oldest C library that has all that the programs and libraries need."""
    needs = run("llvm-readelf", "--version-info", *root.glob("bin/*"), *root.glob("lib/*"))
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs)]
    if other := re.search(r"Name: (GLIBC_(?!2\.)\S+)", needs):
        raise PackagingError(f"no platform tag is known for a C library that has {other[1]}")
    return f"manylinux_2_{max(minors)}_{platform.machine()}"


def _wheel(source: Source, project: str, output: Path, **variables: str) -> None:
    folder = source.root / project
    if source.has_repository:
        urls = f'\n[project.urls]\nRepository = "{source.repository.url}"\n'
        append(folder / "pyproject.toml", urls)
    source.add_licence(folder)
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", output, folder, cwd=folder, **variables)


def wheels(source: Source, programs: Path, output: Path) -> None:
    """Makes both. The server's holds the folder `programs`."""
    _wheel(source, "client/python", output)
    _wheel(
        source,
        "deploy/wheel",
        output,
        TENSORD_WHEEL_FILES=str(programs),
        TENSORD_WHEEL_PLATFORM=_platform_tag(programs),
        TENSORD_WHEEL_VERSION=source.version,
    )
    for wheel in output.glob("*.whl"):
        if (size := wheel.stat().st_size) > _MAX_WHEEL_BYTES:
            raise PackagingError(
                f"{wheel.name} has {size:,} bytes, and PyPI takes {_MAX_WHEEL_BYTES:,}"
            )
