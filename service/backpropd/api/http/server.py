"""The HTTP listener."""

import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from typing import cast

import uvicorn
from starlette.routing import Match, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from backpropd.api.http.connections import Connection
from backpropd.api.http.endpoint import json_response
from backpropd.api.http.held_bodies import HeldBodies
from backpropd.api.ports import cannot_listen, listening_socket
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Address
from backpropd.core.service import Service

_NO_ROUTE = json_response({"error": "there is nothing at this path; see /openapi.json", "field": ""}, 404)
_KNOWN_PATHS = 256
_TICKS_A_SECOND = 10  # of uvicorn's loop


def _routed(routes: Sequence[Route]) -> ASGIApp:
    """Remembers where each path leads, as most calls repeat a few. The router words the refusals."""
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


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, bodies: HeldBodies, idle_seconds: int) -> None:
        super().__init__(config)
        self._bodies, self._idle_seconds = bodies, idle_seconds

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the app decides when to stop

    async def on_tick(self, counter: int) -> bool:
        self._bodies.look_for_silence()
        if counter % _TICKS_A_SECOND == 0:  # cheaper than a timer for each request
            for connection in list(cast(set[Connection], self.server_state.connections)):
                connection.end_if_stalled(self._idle_seconds)
        return await super().on_tick(counter)


class HttpListener:
    def __init__(
        self, service: Service, routes: Sequence[Route], address: Address, certificates: Certificates | None
    ) -> None:
        limits = service.limits
        try:
            self._socket = listening_socket(address, is_shared=service.board.rows > 1)
        except OSError as error:
            raise cannot_listen(address, "--http-listen") from error
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or a reply that is never read would be kept for good
            milliseconds = min(1000 * limits.http_idle_seconds, 2**31 - 1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        port = self._socket.getsockname()[1]
        self.url = f"{'https' if certificates else 'http'}://{Address(address.host, port)}"
        bodies = HeldBodies(service.board, limits)
        self._config = uvicorn.Config(
            _routed(routes),
            http=partial(Connection, bodies),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # above a load balancer's usual 60, or it would reuse a closed connection
        )
        self._config.load()
        if certificates:
            self._config.ssl = certificates.current().context
            self._config.ssl.sni_callback = lambda tls, *_: setattr(
                tls, "context", certificates.current().context
            )
        self._server = _Server(self._config, bodies, limits.http_idle_seconds)

    async def run(self) -> None:
        await self._server.serve([self._socket])

    def stop(self, grace_seconds: float) -> None:
        self._config.timeout_graceful_shutdown = max(1, round(grace_seconds))
        self._server.should_exit = True
