"""The server's TLS identity. Renewed files are picked up without a restart."""

import ssl
from pathlib import Path
from typing import NamedTuple

import structlog

from backprop.errors import InvalidArgument


class Identity(NamedTuple):
    chain: bytes
    key: bytes
    client_ca: bytes | None
    context: ssl.SSLContext


class Certificates:
    def __init__(self, chain: Path, key: Path, client_ca: Path | None) -> None:
        self._files = chain, key, client_ca
        try:
            self._identity = self._load(None)
        except OSError as error:
            raise InvalidArgument(f"the TLS files cannot be used: {error}") from error

    def current(self) -> Identity:
        """The same object until the files change. A mismatched pair, as in mid-renewal, is ignored."""
        try:
            self._identity = self._load(self._identity)
        except OSError as error:
            structlog.get_logger().warning("keeping the earlier certificate", error=str(error))
        return self._identity

    def _load(self, known: Identity | None) -> Identity:
        chain, key, client_ca = self._files
        contents = chain.read_bytes(), key.read_bytes(), client_ca.read_bytes() if client_ca else None
        if known and known[:3] == contents:
            return known
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(chain, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_OPTIONAL  # probes have none; every other route checks for one
        return Identity(*contents, context)
