"""An installation of the chart in a namespace of its own, and the ways to call it."""

from __future__ import annotations

import base64
import functools
import json
import os
import uuid
from pathlib import Path
from typing import Any

import grpc
import trustme
import yaml
from google.rpc import error_details_pb2, status_pb2

import tensord as td
from control_plane import Object
from kubelet import Kubelet, Pod
from network import CLUSTER_SUFFIX, PUBLIC_SUFFIX
from processes import PATIENCE, PROJECT, eventually, run
from tensord.v1 import service_pb2

CHART = PROJECT / "deploy/helm/tensord"


def render(values: Object) -> list[Object]:
    """Returns the chart's objects for the release `tensord` in the namespace `main`."""
    flags = ("--namespace=main", "--set=image.repository=tensord", "--values=-")
    text = run("helm", "template", "tensord", CHART, *flags, stdin=json.dumps(values))
    return [item for item in yaml.safe_load_all(text) if item]


def of_kind(kind: str, objects: list[Object]) -> list[Object]:
    return [item for item in objects if item["kind"] == kind]


def documented(word: str, page: str = "kubernetes") -> str:
    """Returns the one block of code in that page of docs/ that has the word."""
    blocks = (PROJECT / f"docs/{page}.md").read_text().split("```")[1::2]
    [block] = [block for block in blocks if word in block]
    return block.partition("\n")[2]


def new_token(tenant: str, role: str) -> dict[str, str]:
    """Returns a "token", and its "entry" for the tokens file."""
    flags = (f"--tenant={tenant}", f"--role={role}", "--json")
    return dict(json.loads(run(os.environ["TENSORCTL_BINARY"], "token", *flags)))


def new_name() -> str:
    return f"session-{uuid.uuid4().hex[:8]}"


def error_info(failure: grpc.RpcError) -> Any:
    """Returns a failed call's google.rpc.ErrorInfo, which is empty if none was sent."""
    info = error_details_pb2.ErrorInfo()
    trailers: dict[str, Any] = dict(iter(failure.trailing_metadata() or ()))  # type: ignore[arg-type]
    for detail in status_pb2.Status.FromString(
        trailers.get("grpc-status-details-bin", b"")
    ).details:
        detail.Unpack(info)
    return info


class Release:
    """The release `tensord`, in a new namespace that enforces the restricted profile.

    Attributes:
        inside: The address for callers in the cluster, who dial the pods.
        outside: The public address of the plain Service. It does not cover the pods' names.
    """

    def __init__(self, node: Kubelet, chart: Path, namespace: str, folder: Path) -> None:
        self.namespace = namespace
        self.host = f"tensord.{namespace}{CLUSTER_SUFFIX}"
        self.inside = f"{self.host}:7070"
        self.outside = f"{namespace}{PUBLIC_SUFFIX}:7070"
        self.token = ""
        self.tls: dict[str, str] = {}
        self._node = node
        self._chart = chart
        self._folder = folder

    def create_namespace(self) -> None:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"metadata": {"name": self.namespace, "labels": labels}}
        self._node.api.request("POST", "/api/v1/namespaces", namespace)

    def create_certificate(self) -> str:
        """Makes a Secret with the names that docs/kubernetes.md asks for, and returns its name."""
        authority = trustme.CA()
        leaf = authority.issue_cert(self.host, f"*.{self.host}")
        authority.cert_pem.write_to_path(self._folder / "ca.crt")
        leaf.cert_chain_pems[0].write_to_path(self._folder / "tls.crt")
        leaf.private_key_pem.write_to_path(self._folder / "tls.key")
        self.kubectl("create", "secret", "generic", "tensord-tls", f"--from-file={self._folder}")
        self.tls = {"tls_ca": f"{self._folder}/ca.crt"}
        return "tensord-tls"

    def present_certificate(self) -> None:
        """Has callers show that Secret's certificate as their own."""
        self.tls |= {"tls_cert": f"{self._folder}/tls.crt", "tls_key": f"{self._folder}/tls.key"}

    def install(self, values: Object) -> None:
        quick = ("--set=image.repository=tensord", "--set=shutdown.delaySeconds=1")
        self.helm("install", "tensord", self._chart, *quick, "--values=-", stdin=json.dumps(values))
        if values.get("auth", {}).get("enabled", True):
            self.fetch_token()
        if values.get("tls", {}).get("enabled", True) and not self.tls:
            self.fetch_authority()
        self.await_pods(values.get("replicas", 3))

    def upgrade(self, values: Object) -> None:
        flags = ("--reuse-values", "--values=-")
        self.helm("upgrade", "tensord", self._chart, *flags, stdin=json.dumps(values))

    def scale(self, replicas: int) -> None:
        self.upgrade({"replicas": replicas})
        self.await_pods(replicas)
        self.await_forwarding()

    def revive(self, server: str) -> None:
        """Lets a killed server start, and waits until the others have found it again."""
        self.servers()[server].revive()
        self.await_forwarding()

    def await_pods(self, count: int) -> None:
        """Waits until this many servers are ready."""
        eventually(
            lambda: (
                len(self.servers()) == count
                and all(pod.is_ready for pod in self._node.pods(self.namespace))
            )
        )

    def await_forwarding(self) -> None:
        """Waits until each server reaches the others, which it may have just failed to."""
        for entry in self.servers():
            with self.stub(self.address_of(entry)) as stub:
                for server in self.servers():
                    ask = functools.partial(stub.call, "GetServerInfo", server=server)
                    eventually(ask, despite=(grpc.RpcError,))

    def secret(self, name: str) -> dict[str, str]:
        data = json.loads(self.kubectl("get", "secret", name, "--output=jsonpath={.data}"))
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def fetch_token(self) -> None:
        self.token = self.secret("tensord-tokens")["admin-token"]

    def fetch_authority(self) -> None:
        query, file = r"--output=jsonpath={.data.ca\.crt}", self._folder / "ca.crt"
        file.write_text(self.kubectl("get", "configmap", "tensord-certificate", query))
        self.tls = {"tls_ca": str(file)}

    def helm(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._node.api.run("helm", *arguments, f"--namespace={self.namespace}", stdin=stdin)

    def kubectl(self, *arguments: str | Path) -> str:
        return self._node.api.run("kubectl", *arguments, f"--namespace={self.namespace}")

    def servers(self) -> dict[str, Pod]:
        return {
            pod.name: pod
            for pod in self._node.pods(self.namespace)
            if pod.manifest["metadata"]["labels"]["app.kubernetes.io/component"] == "server"
        }

    def address_of(self, server: str) -> str:
        return f"{server}.{self.inside}"

    def owners(self, name: str) -> list[str]:
        """Returns the holders of the Leases for a session's name."""
        path = f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"
        return [
            lease["spec"]["holderIdentity"]
            for lease in self._node.api.request("GET", path)["items"]
            if lease["metadata"]["annotations"]["tensord.io/session"] == name
        ]

    def connect(self, address: str, name: str | None, **options: Any) -> td.Session:
        options = {"token": self.token, "timeout": PATIENCE, **self.tls, **options}
        return td.connect(address, name, **options)

    def create_on(self, server: str, **options: Any) -> str:
        """Returns the name of a new session on that pod, in which x is [1, 2, 3]."""
        name = new_name()
        with self.connect(self.address_of(server), name, **options) as session:
            session["x"] = [1, 2, 3]
        return name

    def environment(self, address: str) -> dict[str, str]:
        """Returns what an admin's shell has set."""
        programs = Path(os.environ["TENSORCTL_BINARY"]).parent
        env = {"TENSORD_ADDRESS": address, "TENSORD_TOKEN": self.token}
        env |= {f"TENSORD_{option.upper()}": path for option, path in self.tls.items()}
        return env | {"PATH": f"{programs}:{os.environ['PATH']}"}

    def tensorctl(self, address: str, *arguments: str) -> str:
        return run("tensorctl", *arguments, env=self.environment(address))

    def stub(self, address: str) -> Stub:
        return Stub(address, self.tls.get("tls_ca"), self.token)


class Stub:
    """What the generated stub does: one connection, with no routing and no retries."""

    def __init__(self, address: str, authority: str | None, token: str) -> None:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 500)]
        if authority:
            credentials = grpc.ssl_channel_credentials(Path(authority).read_bytes())
            self._channel = grpc.secure_channel(address, credentials, options)
        else:
            self._channel = grpc.insecure_channel(address, options)
        self._token = token

    def __enter__(self) -> Stub:
        grpc.channel_ready_future(self._channel).result(PATIENCE)
        return self

    def __exit__(self, *exception: object) -> None:
        self._channel.close()

    def call(self, method: str, *, server: str = "", **fields: Any) -> Any:
        request = getattr(service_pb2, f"{method}Request")(**fields)
        return self._start(self._channel.unary_unary, method, request, server, PATIENCE)

    def stream(self, method: str, requests: Any, *, server: str = "") -> Any:
        return self._start(self._channel.stream_stream, method, requests, server, None)

    def _start(self, kind: Any, method: str, request: Any, server: str, timeout: int | None) -> Any:
        headers = {"authorization": f"Bearer {self._token}", "tensord-server": server}
        return kind(
            f"/tensord.v1.TensorService/{method}",
            getattr(service_pb2, f"{method}Request").SerializeToString,
            getattr(service_pb2, f"{method}Response").FromString,
        )(request, metadata=[(k, v) for k, v in headers.items() if v], timeout=timeout)
