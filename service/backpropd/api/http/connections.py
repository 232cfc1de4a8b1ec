"""One HTTP connection. uvicorn would wait for ever for the rest of a request, and keep all that came."""

import asyncio
import ssl
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

import orjson
from starlette.requests import Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from backpropd.api.http.held_bodies import HeldBodies
from backpropd.config.limits import flag_of, too_much_under_way

_STATE_KEY = "connection"
_LONGEST_HEAD = 2**16
SMALL_BODY = 2**16  # is not counted


class Connection(HttpToolsProtocol):
    is_uncertified = False  # it lacks a client certificate that it needs; ASGI has no word for that
    is_lost = _is_between_calls = False
    call: "asyncio.Task[Any] | None" = None  # is cancelled if the caller leaves
    heard_at = 0.0
    _head_bytes = 0

    def __init__(self, bodies: HeldBodies, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._bodies = bodies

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
        self._bodies.let_go(self)
        if self.call:
            self.call.cancel()

    def data_received(self, data: bytes) -> None:
        self.heard_at, self._is_between_calls = time.monotonic(), False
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
        self._bodies.let_go(self)
        super().on_response_complete()

    def reply_at_once(self, headers: Iterable[tuple[bytes, bytes]], body: bytes | memoryview) -> bool:
        """A 200 in one write, unless something calls for uvicorn's two. Each costs a tenth of a call."""
        cycle = self.cycle
        if not cycle.keep_alive or cycle.more_body or self.pipeline or self.flow.write_paused or self.is_lost:
            return False
        head = [b"%b: %b\r\n" % header for header in (*cycle.default_headers, *headers)]
        self.transport.write(b"".join([b"HTTP/1.1 200 OK\r\n", *head, b"\r\n", body]))
        cycle.response_started = cycle.response_complete = True
        self._bodies.let_go(self)
        self.flow.resume_reading()
        self._is_between_calls = True  # in place of uvicorn's timer
        self.heard_at = time.monotonic()
        return True

    def whole_body(self) -> bytes | None:
        """The body of the request being answered, if it came along with the head."""
        cycle = self.cycle
        return None if cycle.more_body or self.pipeline or len(cycle.body) > SMALL_BODY else bytes(cycle.body)

    def hold(self, body_bytes: int) -> None:
        """Count a body until its reply."""
        self.flow.resume_reading()  # or after a large last part, the caller's leaving would go unseen
        self._bodies.hold(self, body_bytes)

    @property
    def is_unfinished(self) -> bool:
        return self.cycle.more_body

    def make_room(self) -> None:
        self._give_up(HTTPStatus(503), too_much_under_way().message)

    def end_if_stalled(self, seconds: int) -> None:
        is_answering = self.cycle and not (self.cycle.more_body or self.cycle.response_complete)
        if self._is_between_calls:
            if time.monotonic() - self.heard_at > self.timeout_keep_alive:
                self.timeout_keep_alive_handler()
        elif is_answering or self.flow.read_paused or self.timeout_keep_alive_task:
            self.heard_at = time.monotonic()
        elif time.monotonic() - self.heard_at > seconds:
            limit = flag_of("http_idle_seconds")
            self._give_up(
                HTTPStatus(408), f"the request was idle for {seconds} s, which is the limit ({limit})"
            )

    def _give_up(self, status: HTTPStatus, problem: str) -> None:
        self._bodies.let_go(self)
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
