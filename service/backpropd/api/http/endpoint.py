"""Runs each HTTP call through its route's gate, and turns errors into a reply."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backprop import v1 as pb
from backprop.calls.endpoint import PROJECT_HEADER
from backprop.errors import BackpropError, PermissionDenied, ResourceExhausted, Unauthenticated
from backpropd.api.gate import Gate
from backpropd.api.http.connections import connection_of
from backpropd.api.http.held_bodies import SMALL_BODY
from backpropd.api.options import refuse_unknown
from backpropd.config.faults import advised
from backpropd.config.limits import Limits
from backpropd.config.settings import is_loopback
from backpropd.core.access import Role, bearer_token
from backpropd.core.context import RequestContext
from backpropd.core.service import Service

Handler = Callable[[RequestContext, Request], Awaitable[Response]]

_PROJECT_HEADER = PROJECT_HEADER.encode()


class JsonResponse(Response):
    """A response of JSON that is already encoded. It builds its headers more quickly than Starlette's."""

    def __init__(self, body: bytes, status: int = 200) -> None:
        self.body = body
        self.status_code = status
        self.background = None
        self.raw_headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]


def json_response(content: Any, status: int = 200) -> Response:
    return JsonResponse(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status)


def remedies_as_json(remedies: Sequence[pb.Remedy]) -> list[dict[str, Any]]:
    return [
        {
            "option": remedy.option,
            "column": remedy.column,
            "values": remedy.values[:],
            "condition": remedy.condition,
        }
        for remedy in remedies
    ]


def header(request: Request, name: bytes, default: str = "") -> str:
    """A header, by its lower-case name. `request.headers` is slow for one that is absent, as most are."""
    for key, value in request.scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return default


async def read_body(request: Request, limits: Limits) -> bytes:
    declared = header(request, b"content-length")
    if declared.isdecimal():
        limits.check("message_bytes", int(declared), "bytes in the request")
    chunks = []
    size = 0
    while True:
        message = await request.receive()
        chunks.append(message["body"])
        size += len(chunks[-1])
        if not declared:
            limits.check("message_bytes", size, "bytes in the request")
        if size > SMALL_BODY:
            connection_of(request).hold(size)
        if not message["more_body"]:
            return b"".join(chunks)


class HttpEndpoint:
    """An ASGI application for one route. `name` labels its metrics.

    `query` names the parameters that it takes. With None, the query is ignored.
    """

    def __init__(
        self,
        service: Service,
        name: str,
        role: Role,
        handle: Handler,
        query: Collection[str] | None = (),
        **gate_options: bool,
    ) -> None:
        self.service = service
        self.gate = Gate(service, name, role, **gate_options)
        self._handle = handle
        self.query = query

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = self.gate.open(began=connection_of(request).call_began)
        try:
            self.admit(call, request)
            if scope["query_string"] and self.query is not None:
                refuse_unknown(request.query_params, self.query, "the query")
            response = await self._handle(call, request)
            self.gate.succeeded(call)
        except asyncio.CancelledError:
            self.gate.cancelled(call)
            raise
        except Exception as error:
            response = self.refusal(call, request, self.gate.failed(call, error))
        await response(scope, receive, send)

    def admit(self, call: RequestContext, request: Request) -> None:
        if connection_of(request).lacks_certificate:
            raise Unauthenticated("this server needs a client certificate")
        if self.service.access.open:
            _refuse_web_pages(request)
            self.gate.admit(call, "", self.project_of(request))
        else:
            self.gate.admit(call, self.token_of(request), self.project_of(request))

    def token_of(self, request: Request) -> str:
        return bearer_token(header(request, b"authorization"))

    def project_of(self, request: Request) -> str:
        return header(request, _PROJECT_HEADER)

    def refusal(self, call: RequestContext, request: Request, error: BackpropError) -> Response:
        too_large = isinstance(error, ResourceExhausted) and error.field.endswith("_bytes")
        content: dict[str, Any] = {"error": advised(error), "field": error.field}
        if error.remedies:
            content["remedies"] = remedies_as_json(error.remedies)
        response = json_response(content, 413 if too_large else error.http_status)
        if isinstance(error, Unauthenticated):
            response.headers["www-authenticate"] = "Bearer"
        return response


class Probe(HttpEndpoint):
    """A health path. The kubelet sends neither a token nor a certificate, and names the pod as the host."""

    def __init__(self, service: Service, name: str, handle: Handler) -> None:
        # It has no options to mistype, and refusing a checker's query would have the server restarted.
        super().__init__(service, name, Role.ANYONE, handle, query=None)

    def admit(self, call: RequestContext, request: Request) -> None:
        pass


def _refuse_web_pages(request: Request) -> None:
    """Without tokens, any program on this machine may call. A web page in a browser here must not."""
    host = header(request, b"host")
    if not _is_this_machine(host):
        raise PermissionDenied(f"without tokens this server answers only as localhost, not as {host[:80]!r}")
    for key, value in request.scope["headers"]:
        if key == b"origin" and (origin := str(value, "latin-1")) != f"{request.scope['scheme']}://{host}":
            raise PermissionDenied(f"pages from {origin[:80]!r} may not call this server")


@lru_cache(16)
def _is_this_machine(host: str) -> bool:
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    return is_loopback(name.strip("[]").lower())
