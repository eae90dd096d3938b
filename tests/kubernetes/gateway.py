"""Traefik in the part of a Gateway: it ends TLS, and sends each call to the next ready pod."""

from __future__ import annotations

import json
from pathlib import Path

import grpc

from processes import end, eventually, free_port, spawn
from release import Release


class Gateway:
    """It shows callers the servers' own certificate, which covers the loopback address."""

    def __init__(self, release: Release, folder: Path) -> None:
        self.address = f"127.0.0.1:{free_port('127.0.0.1')}"
        self._release = release
        self._routes = folder / "routes.yaml"
        self._process = spawn(
            folder / "log",
            "traefik",
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            f"--entryPoints.grpc.address={self.address}",
            "--entryPoints.grpc.transport.respondingTimeouts.readTimeout=0",
            "--providers.providersThrottleDuration=10ms",
            f"--providers.file.directory={folder}",
        )

    def close(self) -> None:
        end(self._process)

    def follow_endpoints(self) -> None:
        """Routes to the pods that are ready now, and waits until each of them gets calls."""
        release, certificate = self._release, self._release.secret("tensord-certificate")
        pods = {name: pod for name, pod in release.servers().items() if pod.is_ready}
        backends = [{"url": f"https://{pod.address}:{pod.port('grpc')}"} for pod in pods.values()]
        http = {
            "routers": {"all": {"rule": "PathPrefix(`/`)", "service": "pods", "tls": {}}},
            "services": {
                "pods": {"loadBalancer": {"servers": backends, "serversTransport": "tls"}}
            },
            "serversTransports": {
                "tls": {"serverName": release.host, "rootCAs": [certificate["ca.crt"]]}
            },
        }
        shown = {"certFile": certificate["tls.crt"], "keyFile": certificate["tls.key"]}
        tls = {"stores": {"default": {"defaultCertificate": shown}}}
        self._routes.write_text(json.dumps({"http": http, "tls": tls}))

        def reaches_each() -> bool:
            with release.stub(self.address) as stub:
                return {stub.call("GetServerInfo").server for _ in range(6)} == pods.keys()

        eventually(reaches_each, despite=(grpc.RpcError,))
