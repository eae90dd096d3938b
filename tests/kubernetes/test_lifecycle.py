"""Scaling and failures, with the runbook's own commands."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

import grpc
import pytest

import tensord as td
from control_plane import ControlPlane
from load import under_load
from processes import CommandError, eventually, run
from release import Release, documented, error_info, new_name


def _placement(release: Release) -> dict[str, str]:
    flags = ("--all_servers", "--all_tenants", "--json")
    listed = json.loads(release.tensorctl(release.outside, "sessions", *flags))
    return {session["name"]: session["server"] for session in listed}


def _assert_unavailable(release: Release, name: str) -> None:
    for address in (release.inside, release.outside):
        with pytest.raises(td.Error) as failure:
            release.connect(address, name, timeout=1)
        assert failure.value.code == grpc.StatusCode.UNAVAILABLE
    with release.stub(release.outside) as stub, pytest.raises(grpc.RpcError) as refusal:
        stub.call("OpenSession", name=name)
    assert error_info(refusal.value).reason == "OWNER_UNAVAILABLE"


def _total(release: Release, name: str) -> int:
    with release.connect(release.outside, name) as session:
        return int(td.sum(session["x"]))


@pytest.fixture
def three_pods_afterwards(main: Release) -> Iterator[None]:
    yield
    main.scale(3)
    main.kubectl("delete", "persistentvolumeclaim", "data-tensord-3", "--ignore-not-found")


@pytest.mark.usefixtures("three_pods_afterwards")
def test_a_fourth_pod_takes_new_sessions_and_hands_them_back_without_loss(main: Release) -> None:
    for pod in main.servers():
        main.create_on(pod)
    before = _placement(main)

    main.scale(4)
    assert _placement(main) == before

    servers = set()

    def new_sessions_spread() -> bool:
        with main.connect(main.outside, new_name()) as session:
            servers.add(session.info().server)
        return len(servers) == 4

    eventually(new_sessions_spread)

    busy = main.create_on("tensord-3")
    with main.connect(main.outside, busy) as idle, under_load(main, [busy]):
        leaving = [name for name, pod in _placement(main).items() if pod == "tensord-3"]
        for name in leaving:
            main.tensorctl(main.outside, "move", name, "tensord-0")
        assert "tensord-3" not in _placement(main).values()
        main.scale(3)
        # This caller slept through the move, and its handle names a pod that is gone.
        assert (idle.info().server, int(td.sum(idle["x"]))) == ("tensord-0", 6)
    assert all(main.owners(name) == ["tensord-0"] for name in leaving)


@pytest.mark.usefixtures("three_pods_afterwards")
def test_a_pod_that_is_gone_keeps_its_names_until_they_are_released(
    main: Release, tmp_path: Path
) -> None:
    main.scale(4)
    name = main.create_on("tensord-3")
    script = f"cd {tmp_path}\n" + documented("tensorctl dump")
    run("bash", "-euo", "pipefail", "-c", script, env=main.environment(main.outside))
    assert len(list(tmp_path.iterdir())) == len(_placement(main))
    with main.connect(main.outside, name) as session:
        backup = tmp_path / f"{session.info().id}.dump"

    # It is silent, and its name does not resolve, but it may come back at any moment.
    main.servers()["tensord-3"].kill()
    with pytest.raises(CommandError, match="'tensord-3' is not known to be gone: its Pod exists"):
        main.tensorctl(main.inside, "release", "tensord-3")

    main.scale(3)
    main.kubectl("wait", "pod/tensord-3", "--for=delete")
    _assert_unavailable(main, name)
    assert main.owners(name) == ["tensord-3"]
    with pytest.raises(CommandError, match="cannot list the sessions of 'tensord-3'"):
        _placement(main)

    main.tensorctl(main.outside, "release", "tensord-3")
    assert main.owners(name) == []
    main.tensorctl(main.outside, "restore", str(backup), "--tenant=default")
    assert _total(main, name) == 6


def test_a_pod_that_starts_on_a_new_volume_frees_its_names(main: Release) -> None:
    name = main.create_on("tensord-2")
    main.kubectl("delete", "persistentvolumeclaim/data-tensord-2", "pod/tensord-2")
    main.await_pods(3)
    eventually(lambda: not main.owners(name))


def test_a_killed_pod_is_unavailable_and_then_serves_its_durable_sessions(main: Release) -> None:
    pod = main.servers()["tensord-1"]
    durable, other = main.create_on(pod.name), main.create_on("tensord-2")
    volatile = main.create_on(pod.name, durable=False)

    with under_load(main, [durable]):
        pod.kill()
        try:
            _assert_unavailable(main, durable)
            _assert_unavailable(main, volatile)
            assert main.owners(durable) == main.owners(volatile) == [pod.name]
            assert _total(main, other) == 6
        finally:
            main.revive(pod.name)

    assert _total(main, durable) == 6
    eventually(lambda: not main.owners(volatile))


@pytest.mark.parametrize("outage", ["frozen", "killed"])
def test_sessions_go_on_while_the_api_server_is_down(
    main: Release, api: ControlPlane, outage: str
) -> None:
    names = {pod: main.create_on(pod) for pod in main.servers()}
    unclaimed = new_name()
    witness = main.connect(main.address_of("tensord-0"), names["tensord-1"])

    down = api.api_server_frozen() if outage == "frozen" else api.api_server_killed()
    with under_load(main, list(names.values())) as await_progress, witness, down:
        await_progress()
        for pod, name in names.items():
            with main.connect(main.address_of(pod), name) as session:
                assert int(td.sum(session["x"])) == 6
        if outage == "killed":
            main.servers()["tensord-1"].kill()
            main.revive("tensord-1")
        # A pod that has found the owner before needs no Lease to find it again.
        assert int(td.sum(witness["x"])) == 6
        with main.connect(main.outside, None) as private:
            assert int(td.sum(td.arange(5, device=private))) == 10
        with main.stub(main.inside) as stub, pytest.raises(grpc.RpcError) as failure:
            stub.call("OpenSession", name=unclaimed)
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE

    with main.connect(main.outside, unclaimed) as session:
        assert main.owners(unclaimed) == [session.info().server]
    assert all(pod.is_ready for pod in main.servers().values())
