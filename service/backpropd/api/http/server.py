"""The HTTP listener."""

import asyncio
import itertools
import socket
import ssl
import time
from collections.abc import Sequence
from email.utils import formatdate
from functools import lru_cache, partial

from starlette.routing import Match, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from backpropd.api.http.connections import Connection, ListenerState
from backpropd.api.http.endpoint import json_response
from backpropd.api.http.held_bodies import HeldBodies
from backpropd.api.ports import BACKLOG, cannot_listen, listening_socket
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Address
from backpropd.core.service import Service

_NO_ROUTE = json_response({"error": "there is nothing at this path; see /openapi.json", "field": ""}, 404)
_KNOWN_PATHS = 256
_TICKS_PER_SECOND = 10
_TICK_SECONDS = 1 / _TICKS_PER_SECOND
_LEAST_GRACE_SECONDS = 1


def _routed(routes: Sequence[Route]) -> ASGIApp:
    """Caches the route of each path, as most calls repeat a few. Starlette's router sends 404 and 405."""
    router = Router(routes, redirect_slashes=False, default=_NO_ROUTE)

    @lru_cache(_KNOWN_PATHS)
    def find(method: str, path: str) -> tuple[ASGIApp, dict[str, str]]:
        for route in routes:
            match, found = route.matches({"type": "http", "method": method, "path": path})
            if match == Match.FULL:
                return route.app, found["path_params"]
        return router, {}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        endpoint, scope["path_params"] = find(scope["method"], scope["path"])
        await endpoint(scope, receive, send)

    return app


class HttpListener:
    def __init__(
        self, service: Service, routes: Sequence[Route], address: Address, certificates: Certificates | None
    ) -> None:
        self._limits = service.limits
        try:
            self._socket = listening_socket(address, is_shared=service.counters.processes > 1)
        except OSError as error:
            raise cannot_listen(address, "--http-listen") from error
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or a reply that is never read would be kept for good
            milliseconds = min(1000 * self._limits.http_idle_seconds, 2**31 - 1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        port = self._socket.getsockname()[1]
        self.url = f"{'https' if certificates else 'http'}://{Address(address.host, port)}"
        self._tls = _renewing_context(certificates) if certificates else None
        self._state = ListenerState(_routed(routes), HeldBodies(service.counters, service.limits))

    async def start(self) -> None:
        self._ticking = asyncio.create_task(self._tick())
        self._server = await asyncio.get_running_loop().create_server(
            partial(Connection, self._state), sock=self._socket, ssl=self._tls, backlog=BACKLOG
        )

    async def stop(self, grace_seconds: float) -> None:
        """Take no more connections, and give the calls under way that long to finish."""
        self._server.close()
        connections = self._state.connections
        deadline = time.monotonic() + max(grace_seconds, _LEAST_GRACE_SECONDS)
        while connections and time.monotonic() < deadline:
            for connection in list(connections):
                connection.close_when_answered()
            await asyncio.sleep(_TICK_SECONDS)
        for connection in list(connections):
            connection.abort()
        self._ticking.cancel()

    async def _tick(self) -> None:
        """One timer for all connections costs less than one for each request."""
        for tick in itertools.count():
            self._state.bodies.evict_silent()
            if tick % _TICKS_PER_SECOND == 0:
                date = formatdate(usegmt=True).encode()
                self._state.common_headers = b"date: %b\r\nx-content-type-options: nosniff\r\n" % date
                for connection in list(self._state.connections):
                    connection.close_if_stalled(self._limits)
            await asyncio.sleep(_TICK_SECONDS)


def _renewing_context(certificates: Certificates) -> ssl.SSLContext:
    def use_current_certificate(tls: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        tls.context = certificates.current().context

    context = certificates.current().context
    context.sni_callback = use_current_certificate
    return context
