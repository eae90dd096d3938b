"""The packages that run the server: the tarball and the chart."""

from __future__ import annotations

import platform
import shutil
import tarfile
from pathlib import Path

from artefacts.commands import run
from artefacts.source import Source, append


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode = 0o755 if entry.isdir() or Path(entry.name).parent.name == "bin" else 0o644
    return entry


def tarball(source: Source, programs: Path, output: Path) -> None:
    """Packs the folder `programs` with a README, the systemd unit and the protocol."""
    extras = source.root / "tarball"
    shutil.copytree(source.root / "proto/tensord/v1", extras / "share/proto/tensord/v1")
    shutil.copy(source.root / "deploy/tensord.service", extras / "share")
    source.add_readme(extras, "tarball")
    source.add_licence(extras)
    name = f"tensord-{source.version}-linux-{platform.machine()}"
    with tarfile.open(output / f"{name}.tar.gz", "w:gz", compresslevel=3) as archive:
        for entry in sorted([*programs.iterdir(), *extras.iterdir()]):
            archive.add(entry, f"{name}/{entry.name}", filter=_anonymous)


def chart(source: Source, output: Path) -> None:
    folder, url = source.root / "deploy/helm/tensord", source.repository.url
    append(folder / "Chart.yaml", f"home: {url}\nsources: [{url}]\n")
    source.add_readme(folder, "chart")
    source.add_licence(folder)
    run("helm", "package", folder, "--destination", output / "helm")
