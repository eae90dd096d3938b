"""Makes the packages of a release, and prints their paths. It publishes nothing.

`./dev release` runs this with the tools that it needs on the PATH. The tarball and the wheels hold
the programs that the variables TENSORD_BINARY and TENSORCTL_BINARY name.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from artefacts import clients, server, wheels
from artefacts.commands import PackagingError
from artefacts.programs import gather
from artefacts.source import Repository, Source

_PROJECT = Path(__file__).resolve().parent.parent
_FROM_SOURCE = {
    "chart": server.chart,
    "crate": clients.crate,
    "go": clients.go,
    "jar": clients.jar,
    "npm": clients.npm,
}
_FROM_PROGRAMS = {"tarball": server.tarball, "wheels": wheels.wheels}


def package(kinds: list[str], repository: Repository | None, output: Path) -> list[Path]:
    """Writes packages of these kinds into the folder `output`: all of them, or none."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Source(_PROJECT, Path(scratch, "source"), repository)
        programs, made = Path(scratch, "programs"), Path(scratch, "made")
        made.mkdir()
        if not _FROM_PROGRAMS.keys().isdisjoint(kinds):
            built = [Path(os.environ[f"{name}_BINARY"]) for name in ("TENSORD", "TENSORCTL")]
            gather(programs, built, source.version)
        for kind in dict.fromkeys(kinds):
            if kind in _FROM_PROGRAMS:
                _FROM_PROGRAMS[kind](source, programs, made)
            else:
                _FROM_SOURCE[kind](source, made)
        shutil.copytree(made, output, dirs_exist_ok=True)
        return sorted(output / file.relative_to(made) for file in made.rglob("*") if file.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", help="where it is published: github.com/acme/tensord")
    parser.add_argument("--output", type=Path, default=Path("dist"), help="the packages' folder")
    parser.add_argument("kinds", nargs="+", choices=[*_FROM_SOURCE, *_FROM_PROGRAMS])
    arguments = parser.parse_args()
    try:
        repository = None if arguments.repository is None else Repository(arguments.repository)
        print(*package(arguments.kinds, repository, arguments.output), sep="\n")
    except PackagingError as error:
        sys.exit(f"package: {error}")


if __name__ == "__main__":
    main()
