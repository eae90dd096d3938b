"""One cluster for all the tests, on a random part of the loopback range."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import pytest

from container import Image
from control_plane import ControlPlane
from gateway import Gateway
from kubelet import Kubelet
from network import PUBLIC_SUFFIX, Network
from processes import PROJECT, run
from release import Release

_LOG_FOLDER = pytest.StashKey[Path]()


@pytest.fixture(scope="session")
def subnet() -> Iterator[str]:
    """The first three parts of every address. The user's own settings are hidden meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_ours = name.startswith(("TENSORD_", "HELM_")) and name != "TENSORD_BINARY"
            if is_ours or name.lower().endswith("_proxy"):
                patch.delenv(name)
        yield f"127.{random.randint(1, 254)}.{random.randint(1, 254)}"


def _package(kind: str, folder: Path) -> Path:
    flags = ("--repository=git.example/acme/tensord", f"--output={folder}")
    return Path(run(sys.executable, PROJECT / "deploy/package.py", *flags, kind).strip())


@pytest.fixture(scope="session")
def tarball(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return _package("tarball", tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def chart(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The release's chart, which is the one that the cluster installs."""
    return _package("chart", tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def image(tarball: Path, tmp_path_factory: pytest.TempPathFactory) -> Image:
    """The files of the Dockerfile's image."""
    root = tmp_path_factory.mktemp("image")
    run(PROJECT / "deploy/image-root.sh", tarball, root)
    return Image(root, "/opt/tensord/bin")


@pytest.fixture(scope="session")
def api(subnet: str, tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    folder = tmp_path_factory.mktemp("control-plane")
    with contextlib.closing(ControlPlane(folder, f"{subnet}.1")) as control_plane:
        control_plane.start()
        yield control_plane


@pytest.fixture(scope="session")
def node(
    api: ControlPlane,
    image: Image,
    subnet: str,
    tmp_path_factory: pytest.TempPathFactory,
    pytestconfig: pytest.Config,
) -> Iterator[Kubelet]:
    folder = pytestconfig.stash[_LOG_FOLDER] = tmp_path_factory.mktemp("node")
    with contextlib.closing(Kubelet(api, folder, {"tensord": image}, subnet)) as kubelet:
        yield kubelet


@pytest.fixture(scope="session")
def network(node: Kubelet, subnet: str) -> Iterator[Network]:
    with (
        contextlib.closing(Network(node, f"{subnet}.2")) as names,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("grpc_proxy", names.proxy)
        patch.setenv("no_grpc_proxy", "127.0.0.1")  # Where the Gateway listens.
        node.env["grpc_proxy"] = names.proxy
        yield names


@pytest.fixture(scope="session")
def new_release(
    node: Kubelet, network: Network, chart: Path, tmp_path_factory: pytest.TempPathFactory
) -> Callable[[str], Release]:
    return lambda namespace: Release(node, chart, namespace, tmp_path_factory.mktemp(namespace))


@pytest.fixture(scope="session")
def main(new_release: Callable[[str], Release]) -> Release:
    """Three pods with volumes, tokens and TLS. Each test leaves it so."""
    release = new_release("main")
    release.create_namespace()
    release.install(
        {
            "resources": {"requests": {"cpu": "500m"}, "limits": {"memory": "2Gi"}},
            "tls": {"extraHosts": [release.namespace + PUBLIC_SUFFIX]},
        }
    )
    return release


@pytest.fixture
def gateway(main: Release, tmp_path: Path) -> Iterator[Gateway]:
    with contextlib.closing(Gateway(main, tmp_path)) as proxy:
        proxy.follow_endpoints()
        yield proxy


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds the end of each pod's log to the report of a failure."""
    report = yield
    if report.failed and _LOG_FOLDER in item.config.stash:
        for log in sorted(item.config.stash[_LOG_FOLDER].glob("*.log")):
            report.sections.append((log.name, log.read_text(errors="replace")[-1500:]))
    return report
