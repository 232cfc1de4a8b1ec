"""Listening on a port that a server's processes may share. The kernel spreads the connections over them."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from backprop.errors import FailedPrecondition
from backpropd.config.settings import Address

BACKLOG = 2048


def listening_socket(address: Address, *, is_shared: bool = False) -> socket.socket:
    """Either spelling of "every address" means both IPv4 and IPv6, as it does to gRPC."""
    host = "::" if address.host == "0.0.0.0" and socket.has_dualstack_ipv6() else address.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    is_dual = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
    return socket.create_server(
        (host, address.port), family=family, backlog=BACKLOG, reuse_port=is_shared, dualstack_ipv6=is_dual
    )


@contextmanager
def unused(address: Address, flag: str) -> Iterator[Address]:
    """The address, with a free port for 0, kept until the block ends. Raises if another program has it."""
    try:
        probe = listening_socket(address)
    except OSError as error:
        raise cannot_listen(address, flag) from error
    with probe:
        yield Address(address.host, probe.getsockname()[1])


def cannot_listen(address: Address, flag: str) -> FailedPrecondition:
    return FailedPrecondition(f"cannot listen on {address}; is it in use? Give another {flag}")
