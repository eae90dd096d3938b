"""Reaching a session's one owner, through any pod."""

from __future__ import annotations

import base64
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import pytest

from control_plane import ControlPlane
from gateway import Gateway
from network import Network
from processes import PATIENCE, eventually
from release import Release, Stub, error_info, new_name
from tensord.v1 import service_pb2

_RACERS = 100


def _use_each(stub: Stub, names: dict[str, str]) -> None:
    """Makes every kind of call on each pod's session."""
    data = np.arange(3 << 18, dtype=np.float32).tobytes()
    for pod, name in names.items():
        opened = stub.call("OpenSession", name=name)
        assert (opened.session.server, opened.created) == (pod, False)
        header = {"handle": opened.handle, "name": "y", "dtype": "DTYPE_F32", "shape": [3 << 18]}
        parts = [service_pb2.UploadRequest(header=header), service_pb2.UploadRequest(data=data)]
        [stored] = stub.stream("Upload", iter(parts))
        found = stub.call("GetTensorInfo", handle=opened.handle, name="y", wait=True)
        assert found.tensor == stored.tensor

        download = service_pb2.DownloadRequest(handle=opened.handle, name="y")
        assert b"".join(part.data for part in stub.stream("Download", iter([download]))) == data
        step = {"flip": {}, "inputs": [{"stored": "y"}], "outputs": ["z"]}
        request = {"handle": opened.handle, "program": {"steps": [step], "fetch": ["z"]}}
        twice = [service_pb2.ExecuteStreamRequest(request=request)] * 2
        streamed = b"".join(part.data for part in stub.stream("ExecuteStream", iter(twice)))
        assert streamed == np.frombuffer(data, np.float32)[::-1].tobytes() * 2
        stub.call("CloseSession", handle=opened.handle)
    listed = {session.name: session.server for session in stub.call("ListSessions").sessions}
    assert [listed[name] for name in names.values()] == list(names)


def test_racing_opens_of_one_name_give_one_owner(main: Release) -> None:
    name, start = new_name(), threading.Barrier(_RACERS, timeout=PATIENCE)
    with contextlib.ExitStack() as stack:
        stubs = [stack.enter_context(main.stub(main.address_of(pod))) for pod in main.servers()]

        def race(index: int) -> Any:
            start.wait()
            return stubs[index % len(stubs)].call("OpenSession", name=name)

        opened = list(ThreadPoolExecutor(_RACERS).map(race, range(_RACERS)))

    assert sum(reply.created for reply in opened) == 1
    assert len({reply.session.id for reply in opened}) == 1
    assert {reply.session.server for reply in opened} == set(main.owners(name))


def test_racing_clients_all_end_up_in_one_session(main: Release) -> None:
    name, start = new_name(), threading.Barrier(_RACERS, timeout=PATIENCE)

    def race(index: int) -> None:
        start.wait()
        with main.connect(main.outside if index % 2 else main.inside, name) as session:
            session[f"racer-{index}"] = index

    list(ThreadPoolExecutor(_RACERS).map(race, range(_RACERS)))

    with main.connect(main.inside, name) as session:
        assert len(session) == _RACERS
        assert main.owners(name) == [session.info().server]


def test_a_bare_stub_reaches_every_pod_s_sessions_through_the_plain_service(main: Release) -> None:
    names = {pod: main.create_on(pod) for pod in main.servers()}
    for _ in names:  # Each connection goes to the next pod.
        with main.stub(main.outside) as stub:
            _use_each(stub, names)


def test_a_bare_stub_works_through_a_gateway_and_across_a_restart(
    main: Release, gateway: Gateway
) -> None:
    names = {pod: main.create_on(pod) for pod in main.servers()}
    with main.stub(gateway.address) as stub:
        _use_each(stub, names)
        private = stub.call("OpenSession", server="tensord-1").handle
        assert {stub.call("GetSession", handle=private).session.server for _ in names} == {
            "tensord-1"
        }

        old = main.servers()["tensord-1"]
        main.kubectl("delete", "pod/tensord-1")
        main.await_pods(3)
        assert main.servers()["tensord-1"].address != old.address
        gateway.follow_endpoints()
        main.await_forwarding()
        for _ in names:
            with pytest.raises(grpc.RpcError) as failure:
                stub.call("GetSession", handle=private)
            assert error_info(failure.value).reason == "SERVER_RESTARTED"
        _use_each(stub, names)


def test_no_server_dials_a_name_that_a_caller_made_up(main: Release, network: Network) -> None:
    with main.stub(main.address_of("tensord-0")) as stub:
        secret = stub.call("OpenSession").handle.rpartition(".tensord-0@")[0]
        before = network.dialled.copy()
        for name in ("tensord-7", "other"):
            with pytest.raises(grpc.RpcError) as header:
                stub.call("GetServerInfo", server=name)
            assert error_info(header.value).reason == "INVALID_ARGUMENT"
            with pytest.raises(grpc.RpcError) as handle:
                stub.call("GetSession", handle=f"{secret}.{name}@{main.address_of(name)}")
            assert error_info(handle.value).reason == "HANDLE_EXPIRED"
    assert [
        host for host in network.dialled - before if host.startswith(("tensord-7", "other"))
    ] == []


def test_256_mib_go_through_another_pod_and_back(main: Release) -> None:
    name, sent = main.create_on("tensord-1", durable=False), np.arange(2**25)
    with main.connect(main.address_of("tensord-0"), name) as session:
        session["large"] = sent
        assert np.array_equal(np.asarray(session["large"]), sent)
        del session["large"]


def test_a_rotated_service_account_token_is_used(main: Release, api: ControlPlane) -> None:
    volumes = main.servers()["tensord-0"].volumes
    volumes.refresh()
    [file] = [f / "token" for f in volumes.folders.values() if (f / "token").exists()]
    claims = json.loads(base64.urlsafe_b64decode(file.read_text().split(".")[1] + "=="))

    def is_used() -> bool:
        main.create_on("tensord-0", durable=False)
        used = (
            e["user"]["extra"]["authentication.kubernetes.io/credential-id"] for e in api.audit()
        )
        return [f"JTI={claims['jti']}"] in used

    eventually(is_used)
