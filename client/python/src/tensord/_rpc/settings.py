"""Where the server is, how to prove who calls, who may see that proof, and how long to retry."""

from __future__ import annotations

import contextlib
import dataclasses
import ipaddress
import os
import pathlib
import re
import ssl
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import grpc

from tensord._base.errors import InvalidTypeError, InvalidValueError

Path: TypeAlias = str | os.PathLike[str]
ChannelOptions: TypeAlias = Mapping[str, int | str] | Iterable[tuple[str, int | str]]

_DEFAULT_ADDRESS = "127.0.0.1:7070"
_ADDRESS = re.compile(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\]):([0-9]+)")
# gRPC's schemes are in lower case: "UNIX:7070" names a host.
_LOCAL = re.compile(
    r"unix(-abstract)?:.*|(dns:(///)?)?"
    r"(?i:localhost|(?P<v4>[0-9.]+)|\[(?P<v6>[0-9a-f:.]+)\])(:[0-9]+)?"
)
_INTERCEPTORS = (
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
)
_PEER = re.compile(r"(\*[a-z0-9_.-]*|[a-z0-9_.-]+|\[[0-9a-f:.]+\]):([0-9]+|\*)")


@dataclasses.dataclass(frozen=True)
class Tls:
    """PEM files. They are read for each new channel, so that renewed ones take effect."""

    ca: Path | None
    cert: Path | None
    key: Path | None

    def credentials(self) -> grpc.ChannelCredentials:
        """Returns the credentials. Without `ca` they trust the system's roots."""
        if (self.cert is None) != (self.key is None):
            raise InvalidValueError("mutual TLS needs both tls_cert and tls_key")
        # gRPC would report a bad file only as a failure to connect.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca is not None:
                what = f"tls_ca {self.ca}"
                context.load_verify_locations(self.ca)
            if self.cert is not None:
                what = f"tls_cert {self.cert} with the unencrypted tls_key {self.key}"
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise InvalidValueError(f"cannot use {what}: {error.strerror}") from None
        files = self.ca or ssl.get_default_verify_paths().cafile, self.key, self.cert
        return grpc.ssl_channel_credentials(
            *(None if file is None else pathlib.Path(file).read_bytes() for file in files)
        )


@dataclasses.dataclass(frozen=True)
class Settings:
    """What `connect` was told, by its arguments or else by the environment.

    Attributes:
        retry_seconds: None stands for the default windows.
    """

    address: str
    token: str = dataclasses.field(repr=False)
    tls: Tls | None
    peers: tuple[str, ...]
    allow_plaintext_tokens: bool = False
    retry_seconds: float | None = None
    channel_options: tuple[tuple[str, int | str], ...] = ()
    interceptors: tuple[object, ...] = ()

    @classmethod
    def resolve(
        cls,
        address: str | None,
        token: str | None,
        tls: bool | None,
        files: Tls,
        peers: str | Iterable[str] | None,
        allow_plaintext_tokens: bool | None = None,
        retry_seconds: float | None = None,
        channel_options: ChannelOptions = (),
        interceptors: Iterable[object] = (),
    ) -> Settings:
        """Fills in what is None, and checks the result."""
        token = (os.environ.get("TENSORD_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidValueError("a token consists of printable ASCII characters")
        return cls(
            address or os.environ.get("TENSORD_ADDRESS") or _DEFAULT_ADDRESS,
            token,
            _resolve_tls(tls, files),
            _resolve_peers(os.environ.get("TENSORD_PEERS", "") if peers is None else peers),
            _switch("TENSORD_ALLOW_PLAINTEXT_TOKENS", allow_plaintext_tokens),
            _resolve_retry_seconds(retry_seconds),
            _checked_options(channel_options),
            _checked_interceptors(interceptors),
        )

    def exposes_token(self, target: str) -> bool:
        """Returns whether dialling a target would put the token on a network, against the rule."""
        is_safe = self.tls is not None or self.allow_plaintext_tokens or is_local(target)
        return bool(self.token) and not is_safe

    def trusts(self, address: str) -> bool:
        """Returns whether to dial an address that a server has named. It must be HOST:PORT."""
        if (named := _ADDRESS.fullmatch(address.lower())) is None:
            return False
        if not self.token:
            return True
        host, port = named.groups()
        patterns = list(self.peers)
        if own := _ADDRESS.fullmatch(re.sub("^dns:/*(?![0-9]+$)", "", self.address.lower())):
            patterns += [own[0]] if _is_ip(own[1]) else [own[0], f"*.{own[0]}"]
        return any(
            their_port in ("*", port)
            and (host.endswith(their_host[1:]) if their_host[0] == "*" else host == their_host)
            for their_host, their_port in (pattern.rsplit(":", 1) for pattern in patterns)
        )


def is_local(target: str) -> bool:
    """Returns whether a gRPC target is a Unix socket, `localhost` or a loopback address."""
    if (match := _LOCAL.fullmatch(target)) is None:
        return False
    try:
        if match["v6"]:
            address = ipaddress.IPv6Address(match["v6"])
            return (address.ipv4_mapped or address).is_loopback
        return not match["v4"] or ipaddress.IPv4Address(match["v4"]).is_loopback
    except ValueError:
        return False


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def _resolve_tls(wanted: bool | None, given: Tls) -> Tls | None:
    nothing = Tls(None, None, None)
    if wanted is False:
        if given != nothing:
            raise InvalidValueError("tls=False contradicts tls_ca, tls_cert and tls_key")
        return None
    files = Tls(
        given.ca or os.environ.get("TENSORD_TLS_CA") or None,
        given.cert or os.environ.get("TENSORD_TLS_CERT") or None,
        given.key or os.environ.get("TENSORD_TLS_KEY") or None,
    )
    return files if _switch("TENSORD_TLS", wanted) or files != nothing else None


def _switch(variable: str, given: bool | None) -> bool:
    """Returns an option, which by default an environment variable turns on."""
    if given is not None:
        return given
    text = os.environ.get(variable, "").lower()
    if text not in ("", "0", "false", "1", "true"):
        raise InvalidValueError(f"{variable} must be 1 or 0, not {text!r}")
    return text in ("1", "true")


def _resolve_retry_seconds(given: float | None) -> float | None:
    what = "TENSORD_RETRY_SECONDS" if given is None else "timeout"
    setting = os.environ.get(what, "") if given is None else given
    if setting == "":
        return None
    with contextlib.suppress(ValueError):
        if (seconds := float(setting)) >= 0:
            return seconds
    raise InvalidValueError(f"{what} is a number of seconds, 0 or more, not {setting!r}")


def _checked_options(options: ChannelOptions) -> tuple[tuple[str, int | str], ...]:
    with contextlib.suppress(TypeError, ValueError):
        pairs = tuple(dict(options).items())
        if all(isinstance(key, str) and isinstance(value, int | str) for key, value in pairs):
            return pairs
    raise InvalidTypeError("channel_options are pairs of a name and an integer or a string")


def _checked_interceptors(interceptors: Iterable[object]) -> tuple[object, ...]:
    listed = tuple(interceptors) if isinstance(interceptors, Iterable) else None
    if listed is None or not all(isinstance(each, _INTERCEPTORS) for each in listed):
        raise InvalidTypeError(
            "interceptors is a list of objects such as a grpc.UnaryUnaryClientInterceptor"
        )
    return listed


def _resolve_peers(peers: str | Iterable[str]) -> tuple[str, ...]:
    listed = peers.split(",") if isinstance(peers, str) else peers
    patterns = tuple(pattern.strip().lower() for pattern in listed if pattern.strip())
    for pattern in patterns:
        if not _PEER.fullmatch(pattern):
            raise InvalidValueError(
                f"the peer {pattern!r} is not HOST:PORT, where * may begin the host or be the port"
            )
    return patterns
