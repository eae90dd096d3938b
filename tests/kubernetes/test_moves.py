"""Moves that are cut short at each of their steps, and calls that reach a pod that is no owner."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import grpc
import pytest

import tensord as td
from control_plane import ControlPlane
from processes import CommandError, eventually
from release import Release, Stub, error_info
from tensord.v1 import service_pb2


def _hand_over(stub: Stub, name: str) -> Any:
    request = service_pb2.DumpSessionRequest(name=name, hand_over=True)
    return stub.stream("DumpSession", iter([request]))


def _take_over(release: Release, pod: str, dump: list[Any]) -> None:
    requests = [service_pb2.RestoreSessionRequest(header={"ticket": dump[0].ticket})]
    requests += [service_pb2.RestoreSessionRequest(data=part.data) for part in dump]
    with release.stub(release.address_of(pod)) as stub:
        [reply] = stub.stream("RestoreSession", iter(requests))
    assert (reply.session.id, reply.session.problem) == (dump[0].session.id, "")


def _copies(release: Release, name: str) -> list[str]:
    """Returns the pods that have the session, whether or not they serve it."""
    with release.stub(release.inside) as stub:
        pods = release.servers()
        return [pod for pod in pods if stub.call("ListSessions", server=pod, prefix=name).sessions]


def _total(release: Release, name: str) -> str:
    return release.tensorctl(release.outside, "eval", f"--session={name}", "sum(x)")


def _restart(release: Release, pod: str) -> None:
    release.servers()[pod].kill()
    release.revive(pod)


def test_a_session_is_served_again_as_soon_as_its_dump_is_cut_off(main: Release) -> None:
    name = main.create_on("tensord-0", durable=False)
    with main.connect(main.inside, name) as session:
        session["more than is buffered"] = td.arange(8 << 20)

    with main.stub(main.address_of("tensord-0")) as stub:
        dump = _hand_over(stub, name)
        next(dump)
        with pytest.raises(grpc.RpcError) as refusal:
            stub.call("OpenSession", name=name)
        assert error_info(refusal.value).reason == "SESSION_MOVING"
        dump.cancel()

    # tensorctl waits for 30 seconds, and the hand-over's own time is twice that.
    assert _total(main, name) == "6\n"
    main.tensorctl(main.outside, "sessions", f"--delete={name}")


def test_a_pod_that_restarts_before_the_take_over_keeps_the_session(main: Release) -> None:
    name = main.create_on("tensord-0")
    with main.stub(main.address_of("tensord-0")) as stub:
        dump = list(_hand_over(stub, name))
    _restart(main, "tensord-0")
    main.tensorctl(main.inside, "eval", f"--session={name}", "x += 1")

    with pytest.raises(grpc.RpcError) as refusal:
        _take_over(main, "tensord-1", dump)
    assert error_info(refusal.value).reason == "HAND_OVER_ENDED"
    assert _copies(main, name) == main.owners(name) == ["tensord-0"]
    assert _total(main, name) == "9\n"


def test_a_pod_that_restarts_after_the_take_over_drops_its_copy(main: Release) -> None:
    name = main.create_on("tensord-0")
    with main.stub(main.address_of("tensord-0")) as stub:
        dump = list(_hand_over(stub, name))
    # A pod that runs would notice the take-over, and drop its copy before the restart.
    main.servers()["tensord-0"].kill()
    _take_over(main, "tensord-1", dump)
    main.tensorctl(main.address_of("tensord-1"), "eval", f"--session={name}", "x += 1")

    main.revive("tensord-0")
    assert main.tensorctl(main.inside, "eval", f"--session={name}", "sum(x)") == "9\n"
    eventually(lambda: _copies(main, name) == ["tensord-1"])


def test_a_name_is_taken_on_every_pod_until_it_is_deleted(main: Release, tmp_path: Path) -> None:
    name, backup = main.create_on("tensord-0"), str(tmp_path / "backup")
    other = main.address_of("tensord-1")
    with pytest.raises(CommandError, match="its Pod exists"):
        main.tensorctl(other, "release", "tensord-0")

    main.tensorctl(other, "dump", backup, f"--session={name}")
    with pytest.raises(CommandError, match="'tensord-0' already"):
        main.tensorctl(other, "restore", backup)
    main.tensorctl(other, "sessions", f"--delete={name}")
    main.tensorctl(other, "restore", backup)
    assert _copies(main, name) == main.owners(name) == ["tensord-1"]


def test_a_pod_that_restarts_while_the_api_server_is_down_serves_its_sessions(
    main: Release, api: ControlPlane
) -> None:
    name, owner = main.create_on("tensord-2"), main.address_of("tensord-2")
    with api.api_server_killed():
        _restart(main, "tensord-2")
        assert main.tensorctl(owner, "eval", f"--session={name}", "sum(x)") == "6\n"
    eventually(lambda: main.create_on("tensord-2"))
