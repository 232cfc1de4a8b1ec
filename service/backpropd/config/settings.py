"""A server's settings, checked as a whole before anything is opened."""

import ipaddress
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from backprop.errors import InvalidArgument
from backpropd.config.limits import Limits


class Location(NamedTuple):
    """Where the store is. If both URLs are given, the folder holds only scratch files."""

    folder: Path
    database_url: str = ""
    blob_url: str = ""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.rpartition(":")
        if not colon or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Listeners:
    """Where calls come in, and what guards them. A worker has no gRPC address."""

    grpc: Address | None
    http: Address
    tokens_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    mesh_provides_tls: bool

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InvalidArgument("--tls-cert and --tls-key go together")
        if self.tls_client_ca and not self.tls_cert:
            raise InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key")
        for address in filter(None, (self.grpc, self.http)):
            if is_loopback(address.host):
                continue
            exposed = f"other machines can reach {address}, so it needs"
            if not self.tokens_file:
                raise InvalidArgument(f"{exposed} --tokens-file (make one with `backpropd token`)")
            if not self.tls_cert and not self.mesh_provides_tls:
                raise InvalidArgument(f"{exposed} --tls-cert and --tls-key, or --mesh-provides-tls")


@dataclass(frozen=True)
class Temporal:
    address: str
    namespace: str
    task_queue: str
    tls: bool
    tls_ca: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    api_key_file: Path | None

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InvalidArgument("--temporal-tls-cert and --temporal-tls-key go together")


@dataclass(frozen=True)
class Settings:
    location: Location
    listeners: Listeners
    temporal: Temporal | None
    limits: Limits
    cores: int
    workers: int
    serving_processes: int
    checkpoint_seconds: float | None
    collect_seconds: float
    drain_delay_seconds: float
    drain_seconds: float
    log_level: str
    stop_with_stdin: bool

    def __post_init__(self) -> None:
        if self.serving_processes > 1 and sys.platform != "linux":
            raise InvalidArgument(
                "--serving-processes above 1 needs Linux, which spreads a port's connections"
            )
        cluster = {
            "--database-url": self.location.database_url,
            "--blob-url": self.location.blob_url,
            "--temporal": self.temporal,
        }
        missing = [flag for flag, value in cluster.items() if not value]
        if missing and (len(missing) < len(cluster) or self.listeners.grpc is None):
            raise InvalidArgument(
                f"a cluster needs {', '.join(cluster)} together; add {' and '.join(missing)}"
            )
