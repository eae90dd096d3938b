"""The way to one address: a channel with tensord's options, headers and explanations."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any

from tensord._base import errors
from tensord._base.errors import Code, Error, InvalidValueError, SessionError
from tensord._rpc.channel import Channel
from tensord._rpc.interceptors import InterceptedChannel
from tensord._rpc.settings import Settings, is_local
from tensord.v1 import service_pb2

CONNECT_SECONDS = 5

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["TensorService"]
_PATHS = {
    method.name: f"/{_SERVICE.full_name}/{method.name}".encode() for method in _SERVICE.methods
}
_LONGEST_TIMEOUT = 1e8  # Years. gRPC takes a deadline that overflows for one that has passed.

_CHANNEL_OPTIONS = (
    # Otherwise a new channel shares the connection, or the backoff, of an old one.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A restarted pod has a new IP address, and the old one is silent. Despite its name, the first
    # of these is the time limit for connecting.
    ("grpc.min_reconnect_backoff_ms", CONNECT_SECONDS * 1000),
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
        is_shortcut: It is not the configured address, but one that a server has named.
    """

    def __init__(self, settings: Settings, address: str = "") -> None:
        self.address = address or settings.address
        self.is_shortcut = bool(address)
        self._settings = settings
        self._headers = [("authorization", f"Bearer {settings.token}")] if settings.token else []
        target = f"dns:///{address}" if address else settings.address
        if settings.exposes_token(target):
            raise InvalidValueError(
                f"the token would cross the network to {self.address} in plain text. Use TLS "
                "(tls=True or TENSORD_TLS=1), or, if something else encrypts the link, pass "
                "allow_plaintext_tokens=True or set TENSORD_ALLOW_PLAINTEXT_TOKENS=1"
            )
        # A proxy would take what is meant for this machine off it.
        proxy = "grpc.enable_http_proxy", int(not is_local(target))
        options = tuple(dict([*_CHANNEL_OPTIONS, proxy, *settings.channel_options]).items())
        credentials = None if settings.tls is None else settings.tls.credentials()
        self._channel = (
            InterceptedChannel(target, credentials, options, settings.interceptors)
            if settings.interceptors
            else Channel(target, credentials, options)
        )

    def call(self, method: str, request: bytes, timeout: float | None = None) -> Any:
        """Sends an encoded request, and returns the reply."""
        if timeout is not None and timeout > _LONGEST_TIMEOUT:
            timeout = None
        try:
            reply = self._channel.unary(_PATHS[method], request, self._headers, timeout)
        except Error as error:
            raise self._explained(error) from None
        return getattr(service_pb2, f"{method}Response").FromString(reply)

    def upload(self, requests: Iterable[bytes]) -> service_pb2.UploadResponse:
        """Sends the encoded messages of an upload."""
        try:
            reply = self._channel.upload(_PATHS["Upload"], requests, self._headers, None)
        except Error as error:
            raise self._explained(error) from None
        return service_pb2.UploadResponse.FromString(reply)

    def download(self, method: str, request: bytes) -> Generator[bytes]:
        """Sends an encoded request, and yields the replies. Closing the generator cancels it."""
        try:
            yield from self._channel.download(_PATHS[method], request, self._headers, None)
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

    def _explained(self, error: Error) -> Error:
        if error.reason == Code.UNAVAILABLE.name:
            return self.unreachable(error)
        if error.code is Code.UNAUTHENTICATED and not self._settings.token:
            return errors.reworded(error, f"{error} (pass token= or set TENSORD_TOKEN)")
        return error
