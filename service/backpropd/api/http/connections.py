"""One HTTP connection. uvicorn would wait for ever for the rest of a request, and keep all that came."""

import asyncio
import ssl
from http import HTTPStatus
from typing import Any, cast

import orjson
from starlette.requests import Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from backpropd.config.limits import FULL_MESSAGES_AT_ONCE, Limits, flag_of, too_much_under_way

_STATE_KEY = "connection"
_LONGEST_HEAD = 2**16


class Connection(HttpToolsProtocol):
    is_uncertified = False  # it lacks a client certificate that it needs; ASGI has no word for that
    is_lost = False
    call: "asyncio.Task[Any] | None" = None  # is cancelled if the caller leaves
    _heard_at = 0.0
    _head_bytes = _body_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {_STATE_KEY: self}
        tls = transport.get_extra_info("ssl_object")
        self.is_uncertified = bool(tls and tls.context.verify_mode != ssl.CERT_NONE and not tls.getpeercert())
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.is_lost, self.app_state = True, {}
        if self.call:
            self.call.cancel()

    def data_received(self, data: bytes) -> None:
        self._heard_at = self.loop.time()
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _LONGEST_HEAD:
            self._give_up(HTTPStatus(431), f"the request's headers are longer than {_LONGEST_HEAD:,} bytes")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._body_bytes = 0
        super().on_response_complete()

    def hold(self, body_bytes: int, limits: Limits) -> None:
        """Count a body until its reply. If all of them take too much, the longest silent one makes room."""
        self._body_bytes = body_bytes
        self.flow.resume_reading()  # or after a large last part, the caller's leaving would go unseen
        holders = [other for other in cast(set[Connection], self.connections) if other._body_bytes]
        excess = sum(other._body_bytes for other in holders) - FULL_MESSAGES_AT_ONCE * limits.message_bytes
        unfinished = (other for other in holders if other is self or other.cycle.more_body)
        for other in sorted(unfinished, key=lambda other: (other is self, other._heard_at)):
            if excess <= 0:
                return
            excess -= other._body_bytes
            other._give_up(HTTPStatus(503), too_much_under_way().message)

    def end_if_stalled(self, seconds: int) -> None:
        is_answering = self.cycle and not (self.cycle.more_body or self.cycle.response_complete)
        if is_answering or self.flow.read_paused or self.timeout_keep_alive_task:
            self._heard_at = self.loop.time()
        elif self.loop.time() - self._heard_at > seconds:
            limit = flag_of("http_idle_seconds")
            self._give_up(
                HTTPStatus(408), f"the request was idle for {seconds} s, which is the limit ({limit})"
            )

    def _give_up(self, status: HTTPStatus, problem: str) -> None:
        self._body_bytes = 0
        if self.transport.is_closing():
            return
        if not (self.cycle and self.cycle.response_started and not self.cycle.response_complete):
            body = orjson.dumps({"error": problem, "field": "body"})
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
        if self.cycle:
            self.cycle.disconnected = True
        self.is_lost = True
        if self.call:  # now, since closing waits for a caller that may never read
            self.call.cancel()


def connection_of(request: Request) -> Connection:
    connection: Connection = request.scope["state"][_STATE_KEY]
    return connection
