"""The cluster's names, without a change to this machine's resolver.

gRPC cannot be pointed at a DNS server, so clients and servers dial through an HTTP CONNECT proxy,
which also plays the part of kube-proxy. It knows no address but the pods'.
"""

from __future__ import annotations

import collections
import contextlib
import socket
import socketserver
import threading

import requests

from control_plane import Object
from kubelet import Kubelet, Pod

CLUSTER_SUFFIX = ".svc.cluster.local"
# NAMESPACE + this is the public name of the Service tensord-front in that namespace.
PUBLIC_SUFFIX = ".example.test"


class Network:
    """The proxy.

    Attributes:
        dialled: How often each host has been asked for.
    """

    def __init__(self, node: Kubelet, host: str) -> None:
        self.dialled: collections.Counter[str] = collections.Counter()
        self._node = node
        self._services: dict[tuple[str, str], Object] = {}
        relay = self._relay

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                relay(self.request)

        self._proxy = socketserver.ThreadingTCPServer((host, 0), Handler)
        self._proxy.daemon_threads = True
        self._proxy.socket.listen(256)
        self.proxy = f"http://{host}:{self._proxy.server_address[1]}"
        threading.Thread(target=self._proxy.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._proxy.shutdown()
        self._proxy.server_close()

    def _resolve(self, host: str) -> tuple[Object, list[Pod]]:
        """Returns the spec of the Service that a name belongs to, and the pods behind the name."""
        if host.endswith(PUBLIC_SUFFIX):
            host = f"tensord-front.{host.removesuffix(PUBLIC_SUFFIX)}{CLUSTER_SUFFIX}"
        if not host.endswith(CLUSTER_SUFFIX):
            raise LookupError(host)
        *pod_name, name, namespace = host.removesuffix(CLUSTER_SUFFIX).split(".")
        service = self._service(namespace, name)
        return service, [
            pod
            for pod in self._node.pods(namespace)
            if service["selector"].items() <= pod.manifest["metadata"]["labels"].items()
            and pod.is_ready
            and (
                not pod_name or (pod_name, name) == ([pod.name], pod.manifest["spec"]["subdomain"])
            )
        ]

    def _service(self, namespace: str, name: str) -> Object:
        # Kept, because names must go on resolving while the API server is down.
        if (namespace, name) not in self._services:
            path = f"/api/v1/namespaces/{namespace}/services/{name}"
            try:
                self._services[namespace, name] = self._node.api.request("GET", path)["spec"]
            except requests.RequestException as error:
                raise LookupError(name) from error
        return self._services[namespace, name]

    def _relay(self, caller: socket.socket) -> None:
        with contextlib.suppress(OSError), caller.makefile("rb") as head:
            words = head.readline().decode().split()
            while head.readline().strip():
                pass
            host, _, port = words[1].rpartition(":") if words else ("", "", "0")
            try:
                pod = self._connect(host, int(port))
            except LookupError:
                caller.sendall(b"HTTP/1.0 502 Bad Gateway\r\n\r\n")
                return
            with pod:
                caller.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                replies = threading.Thread(target=_pump, args=(pod, caller), daemon=True)
                replies.start()
                _pump(caller, pod)
                replies.join()

    def _connect(self, host: str, port: int) -> socket.socket:
        """Connects to the first pod that answers, beginning with the next each time."""
        self.dialled[host] += 1
        turn = self.dialled[host]
        service, pods = self._resolve(host)
        target = {entry["port"]: entry["targetPort"] for entry in service["ports"]}[port]
        for offset in range(len(pods)):
            pod = pods[(turn + offset) % len(pods)]
            with contextlib.suppress(ConnectionError):
                return socket.create_connection((pod.address, pod.port(target)))
        raise LookupError(host)


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
