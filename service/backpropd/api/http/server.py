"""The HTTP listener."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import uvicorn
from starlette.routing import Route, Router
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from backprop.errors import FailedPrecondition
from backpropd.api.http.endpoint import UNCERTIFIED, json_response
from backpropd.config.certificates import Certificates
from backpropd.config.settings import Address

_NO_ROUTE = json_response({"error": "there is nothing at this path; see /openapi.json", "field": ""}, 404)


class _CertificateAware(HttpToolsProtocol):
    """ASGI has no word for a client certificate, so each request's state says if one is lacking."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        tls = transport.get_extra_info("ssl_object")
        if tls and tls.context.verify_mode != ssl.CERT_NONE and not tls.getpeercert():
            self.app_state = {UNCERTIFIED: True}


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the app decides when to stop


class HttpListener:
    def __init__(self, routes: Sequence[Route], address: Address, certificates: Certificates | None) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._socket = socket.create_server(address, family=family, backlog=2048)
        except OSError as error:
            problem = f"cannot listen on {address}; is it in use? Give another --http-listen"
            raise FailedPrecondition(problem) from error
        port = self._socket.getsockname()[1]
        self.url = f"{'https' if certificates else 'http'}://{Address(address.host, port)}"
        self._config = uvicorn.Config(
            Router(routes, redirect_slashes=False, default=_NO_ROUTE),
            http=_CertificateAware,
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
        self._server = _Server(self._config)

    async def run(self) -> None:
        await self._server.serve([self._socket])

    def stop(self, grace_seconds: float) -> None:
        self._config.timeout_graceful_shutdown = max(1, round(grace_seconds))
        self._server.should_exit = True
