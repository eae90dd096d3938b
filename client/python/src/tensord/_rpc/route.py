"""The way to one server of a cluster, and how a client finds the server that it needs."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from tensord._base import errors
from tensord._base.errors import Code, Error, InvalidValueError, SessionError
from tensord._rpc.channel import Channel
from tensord._rpc.settings import Settings, is_host_and_port, is_local
from tensord.v1 import service_pb2

T = TypeVar("T")

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["TensorService"]
_PATHS = {
    method.name: f"/{_SERVICE.full_name}/{method.name}".encode() for method in _SERVICE.methods
}
_MAX_HOPS = 4
_LONGEST_TIMEOUT = 1e8  # Years. gRPC takes a deadline that overflows for one that has passed.

_CHANNEL_OPTIONS = (
    # Otherwise a new channel shares the connection, or the backoff, of an old one.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A restarted pod has a new IP address.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A name may stand for every pod of a cluster, and new sessions should spread over them.
    ("grpc.service_config", '{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":true}}]}'),
    # A long call to a server that has vanished would otherwise never end.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A chunk arrives as one frame, and at most two wait unread, however slow their reader is.
    ("grpc.http2.max_frame_size", 2 << 20),
    ("grpc.http2.lookahead_bytes", 2 << 20),
    ("grpc.http2.bdp_probe", 0),
    # gRPC's transparent retries keep a copy of what is sent.
    ("grpc.enable_retries", 0),
)


class Route:
    """A channel, and the headers of its calls. Dropping it closes the channel.

    Attributes:
        address: What was dialled.
        server: The server that a front should pass the calls to. Empty leaves it the choice.
    """

    def __init__(self, settings: Settings, address: str = "", server: str = "") -> None:
        """Dials the configured address, unless a server has named another."""
        self.address = address or settings.address
        self.server = server
        self._settings = settings
        target = f"dns:///{address}" if address else settings.address
        if settings.exposes_token(target):
            raise InvalidValueError(
                f"the token would cross the network to {self.address} in plain text. Use TLS "
                "(tls=True or TENSORD_TLS=1), or, if something else encrypts the link, pass "
                "allow_plaintext_tokens=True or set TENSORD_ALLOW_PLAINTEXT_TOKENS=1"
            )
        # A proxy would take what is meant for this machine off it.
        options = (*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(target))))
        credentials = None if settings.tls is None else settings.tls.credentials()
        self._channel = Channel(target, credentials, options)

    def call(self, method: str, request: bytes, timeout: float | None = None) -> Any:
        """Sends an encoded request, and returns the reply."""
        if timeout is not None and timeout > _LONGEST_TIMEOUT:
            timeout = None
        try:
            reply = self._channel.unary(_PATHS[method], request, self._headers(), timeout)
        except Error as error:
            raise self._explained(error) from None
        return getattr(service_pb2, f"{method}Response").FromString(reply)

    def upload(self, requests: Iterable[bytes]) -> service_pb2.UploadResponse:
        """Sends the encoded messages of an upload."""
        try:
            reply = self._channel.upload(_PATHS["Upload"], requests, self._headers())
        except Error as error:
            raise self._explained(error) from None
        return service_pb2.UploadResponse.FromString(reply)

    def download(self, request: bytes) -> Generator[bytes]:
        """Yields the encoded messages of a download. Closing the generator cancels it."""
        try:
            yield from self._channel.download(_PATHS["Download"], request, self._headers())
        except Error as error:
            raise self._explained(error) from None

    def unreachable(self, cause: Error) -> Error:
        """Returns the exception for a server that does not answer."""
        advice = "start one with `tensord` or td.start_server(), or set TENSORD_ADDRESS"
        if self._settings.tls is not None:
            advice = "check that it runs with TLS, and that each side trusts the other"
        elif "refused" not in str(cause):
            advice += "; if it uses TLS, pass tls=True or tls_ca="
        return SessionError(
            f"cannot reach a tensord server at {self.address}: {advice} ({cause})",
            Code.UNAVAILABLE.name,
            Code.UNAVAILABLE,
        )

    def close(self) -> None:
        """Cancels the calls under way."""
        self._channel.close()

    def follow(self, send: Callable[[Route], T], only: str = "", at: str = "") -> tuple[Route, T]:
        """Calls `send` here, then wherever WRONG_SERVER points, and says where it succeeded.

        Args:
            send: Makes the call.
            only: If given, a redirect to any other server is raised.
            at: The address of that server, for a redirect that lacks it.
        """
        route = self
        for _ in range(_MAX_HOPS):
            try:
                return route, send(route)
            except SessionError as error:
                owner = error.metadata.get("server", "")
                if error.reason != "WRONG_SERVER" or not owner or only not in ("", owner):
                    raise
                if route.server == owner and route.address == self._settings.address:
                    route = self._direct(owner, error.metadata.get("address") or at, error)
                else:
                    route = Route(self._settings, server=owner)
        return route, send(route)

    def _explained(self, error: Error) -> Error:
        # gRPC cancels the calls that reach a server in the last moment of its shutdown.
        if error.reason in (Code.UNAVAILABLE.name, Code.CANCELLED.name):
            return self.unreachable(error)
        if error.code is Code.UNAUTHENTICATED and not self._settings.token:
            return errors.reworded(error, f"{error} (pass token= or set TENSORD_TOKEN)")
        return error

    def _direct(self, server: str, address: str, cause: Error) -> Route:
        if not is_host_and_port(address):
            raise errors.reworded(cause, f"{cause}, and no HOST:PORT is known for it") from None
        if self._settings.token and not self._settings.covers(address):
            raise errors.reworded(
                cause,
                f"the session is on the server {server!r} at {address}, and the token is not sent "
                "to an address that you have not named: add it to TENSORD_PEERS or peers=",
            ) from None
        return Route(self._settings, address, server)

    def _headers(self) -> list[tuple[str, str]]:
        headers = []
        if self._settings.token:
            headers.append(("authorization", f"Bearer {self._settings.token}"))
        if self.server and self.server.isascii() and self.server.isprintable():
            headers.append(("tensord-server", self.server))
        return headers
