"""Where the server is, and how to prove who we are."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Any, TypedDict, Unpack

import grpc

from backprop.errors import InvalidArgument

DEFAULT_ADDRESS = "localhost:50051"
PROJECT_HEADER = "backprop-project"

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Otherwise a new client inherits the backoff of an old one that found no server.
    ("grpc.use_local_subchannel_pool", 1),
]


class AccessOptions(TypedDict, total=False):
    """The project and credentials. Each that is left out is read from BACKPROP_<NAME>, as BACKPROP_TLS_CA."""

    project: str | None
    token: str | None
    tls: bool | None
    tls_ca: str | os.PathLike[str] | None
    tls_cert: str | os.PathLike[str] | None
    tls_key: str | os.PathLike[str] | None
    insecure: bool | None


class Endpoint:
    def __init__(self, address: str | None, **access: Unpack[AccessOptions]) -> None:
        if unknown := access.keys() - AccessOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")

        def setting(name: str) -> Any:
            given = access.get(name)
            return os.environ.get(f"BACKPROP_{name.upper()}", "") if given is None else given

        def is_on(name: str) -> bool:
            return str(setting(name)).lower() in ("1", "true", "yes", "on")

        self.address = address or os.environ.get("BACKPROP_SERVER") or DEFAULT_ADDRESS
        if self.address.startswith(("http://", "https://")):
            raise InvalidArgument(
                f"give the server's gRPC address as HOST:PORT, not {self.address!r}", "server"
            )
        is_local = is_this_machine(self.address)
        self.options: list[tuple[str, Any]] = [
            *_CHANNEL_OPTIONS,
            ("grpc.enable_http_proxy", int(not is_local)),
        ]
        self.is_balanced = self.address.startswith(("dns:", "ipv4:", "ipv6:"))
        if self.is_balanced:
            self.options.append(("grpc.lb_policy_name", "round_robin"))

        ca, key, cert = (_read(setting(name), name) for name in ("tls_ca", "tls_key", "tls_cert"))
        if bool(key) != bool(cert):
            raise InvalidArgument("give tls_cert and tls_key together", "tls_key" if cert else "tls_cert")
        self.credentials = grpc.ssl_channel_credentials(ca, key, cert) if is_on("tls") or ca or cert else None

        token = setting("token").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidArgument("the token holds characters that no token has", "token")
        if token and not (self.credentials or is_local or is_on("insecure")):
            raise InvalidArgument(
                f"refusing to send a token in clear to {self.address!r}: set BACKPROP_TLS=1 (tls=True), or "
                "BACKPROP_INSECURE=1 (insecure=True) if the network encrypts it for you",
                "token",
            )
        self.metadata = _metadata(token, str(setting("project")))

    def open_channel(self, api: Any) -> Any:
        """A channel of `api`, which is grpc or grpc.aio."""
        if self.credentials:
            return api.secure_channel(self.address, self.credentials, self.options)
        return api.insecure_channel(self.address, self.options)


def _metadata(token: str, project: str) -> tuple[tuple[str, str], ...]:
    if not (project.isascii() and project.isprintable()):
        raise InvalidArgument(f"{project[:80]!r} is not the name of a project", "project")
    metadata = []
    if token:
        metadata.append(("authorization", f"Bearer {token}"))
    if project:
        metadata.append((PROJECT_HEADER, project))
    return tuple(metadata)


def is_this_machine(address: str) -> bool:
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    hosts = re.sub(r"^(dns|ipv4|ipv6):(///)?", "", address).split(",")
    return all(_is_loopback(re.sub(r":\d+$", "", host).strip("[]")) for host in hosts)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read(path: str | os.PathLike[str], field: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise InvalidArgument(f"cannot read {field} {str(path)!r}: {error.strerror}", field) from None
