"""The HTTP listener."""

import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import cast

import uvicorn
from starlette.routing import Match, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from backprop.errors import FailedPrecondition
from backpropd.api.http.connections import Connection
from backpropd.api.http.endpoint import json_response
from backpropd.config.certificates import Certificates
from backpropd.config.limits import Limits
from backpropd.config.settings import Address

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
    def __init__(self, config: uvicorn.Config, idle_seconds: int) -> None:
        super().__init__(config)
        self._idle_seconds = idle_seconds

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the app decides when to stop

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SECOND == 0:  # cheaper than a timer for each request
            for connection in list(cast(set[Connection], self.server_state.connections)):
                connection.end_if_stalled(self._idle_seconds)
        return await super().on_tick(counter)


def listening_socket(address: Address) -> socket.socket:
    """Either spelling of "every address" means both IPv4 and IPv6, as it does to gRPC."""
    host = "::" if address.host == "0.0.0.0" and socket.has_dualstack_ipv6() else address.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    is_dual = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
    return socket.create_server((host, address.port), family=family, backlog=2048, dualstack_ipv6=is_dual)


class HttpListener:
    def __init__(
        self, routes: Sequence[Route], address: Address, certificates: Certificates | None, limits: Limits
    ) -> None:
        try:
            self._socket = listening_socket(address)
        except OSError as error:
            problem = f"cannot listen on {address}; is it in use? Give another --http-listen"
            raise FailedPrecondition(problem) from error
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or a reply that is never read would be kept for good
            milliseconds = min(1000 * limits.http_idle_seconds, 2**31 - 1)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        port = self._socket.getsockname()[1]
        self.url = f"{'https' if certificates else 'http'}://{Address(address.host, port)}"
        self._config = uvicorn.Config(
            _routed(routes),
            http=Connection,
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
        self._server = _Server(self._config, limits.http_idle_seconds)

    async def run(self) -> None:
        await self._server.serve([self._socket])

    def stop(self, grace_seconds: float) -> None:
        self._config.timeout_graceful_shutdown = max(1, round(grace_seconds))
        self._server.should_exit = True
