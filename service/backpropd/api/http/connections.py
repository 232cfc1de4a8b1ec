"""One HTTP/1.1 connection. httptools parses the requests, and an ASGI application answers them in order.

This stands in for an ASGI server such as uvicorn, which cannot limit how long or how large an unfinished
request is, cancel a call whose caller has left, or show the application a client's certificate.
"""

import asyncio
import ssl
import time
from collections import deque
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import unquote

import httptools
import orjson
from starlette.requests import Request
from starlette.types import ASGIApp, Scope

from backpropd.api.http.exchange import HttpExchange
from backpropd.api.http.held_bodies import HeldBodies
from backpropd.config.faults import public_error
from backpropd.config.limits import Limits, flag_of, too_much_under_way

_LONGEST_HEAD = 2**16
_MAX_UNREAD_BYTES = 2**16
_ASGI = {"version": "3.0", "spec_version": "2.4"}


@dataclass
class ListenerState:
    """What all the connections of one listener share."""

    app: ASGIApp
    bodies: HeldBodies
    connections: set["Connection"] = field(default_factory=set)
    common_headers: bytes = b""


class Connection(asyncio.Protocol):
    lacks_certificate = False  # that the server requires
    call_began = 0.0  # of the request that is being answered, by `time.perf_counter`

    def __init__(self, listener: ListenerState) -> None:
        self.last_active_at = time.monotonic()
        self.writable = asyncio.Event()
        self.writable.set()
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._parser = self._new_parser()
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] | None = None  # while a request's head is being parsed
        self._head_bytes = 0
        self._expects_continue = False
        self._incoming: HttpExchange | None = None  # while a request's body is being parsed
        self._unanswered: deque[HttpExchange] = deque()
        self._task: asyncio.Task[None] | None = None  # answers the first of those
        self._is_reading = True

    # What asyncio calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._listener.connections.add(self)
        tls = transport.get_extra_info("ssl_object")
        if tls and tls.context.verify_mode != ssl.CERT_NONE:
            self.lacks_certificate = not tls.getpeercert()
        self._scope: Scope = {
            "type": "http",
            "asgi": _ASGI,
            "scheme": "https" if tls else "http",
            "server": (transport.get_extra_info("sockname") or ("", 0))[:2],
            "root_path": "",
        }

    def connection_lost(self, _: Exception | None) -> None:
        self._listener.connections.discard(self)
        self._abandon_requests()
        del self._parser  # it refers to this connection

    def data_received(self, data: bytes) -> None:
        if self._transport.is_closing():
            return
        self.last_active_at = time.monotonic()
        self._head_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._refuse(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP/1.1")
        if self._head_bytes > _LONGEST_HEAD:
            self._refuse(HTTPStatus(431), f"the request's headers are longer than {_LONGEST_HEAD:,} bytes")
        self.update_reading()

    def pause_writing(self) -> None:
        self.writable.clear()

    def resume_writing(self) -> None:
        self.writable.set()

    # What httptools calls.

    def on_message_begin(self) -> None:
        self._url = b""
        self._headers = []
        self._expects_continue = False

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._headers is None:
            return  # trailers are ignored
        name = name.lower()
        value = value.rstrip(b" \t")
        self._headers.append((name, value))
        if name == b"expect":
            self._expects_continue = value.lower() == b"100-continue"

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        if self._parser.should_upgrade():
            return
        scope = self._request_scope()
        self._headers = None
        is_modern = scope["http_version"] != "1.0"
        keep_alive = is_modern and self._parser.should_keep_alive()
        self._incoming = HttpExchange(self, scope, keep_alive, is_modern and self._expects_continue)
        self._unanswered.append(self._incoming)
        if self._task is None:
            self._start_call()

    def on_body(self, part: bytes) -> None:
        self._head_bytes = 0
        assert self._incoming
        self._incoming.add_body(part)

    def on_message_complete(self) -> None:
        if self._incoming:
            self._incoming.end_request()
            self._incoming = None

    # What an exchange calls.

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def common_headers(self) -> bytes:
        return self._listener.common_headers

    def update_reading(self) -> None:
        """Stop reading while the application is behind, so that a caller cannot fill our memory."""
        waiting = self._unanswered
        is_behind = len(waiting) > 1 or (len(waiting) == 1 and waiting[0].unread_bytes > _MAX_UNREAD_BYTES)
        if is_behind != self._is_reading or self._transport.is_closing():
            return
        self._is_reading = not is_behind
        if is_behind:
            self._transport.pause_reading()
        else:
            self.last_active_at = time.monotonic()
            self._transport.resume_reading()

    # What the listener and `HeldBodies` call.

    def hold(self, body_bytes: int) -> None:
        """Count a body against the limit until it has been answered."""
        self._listener.bodies.hold(self, body_bytes)

    @property
    def is_unfinished(self) -> bool:
        return bool(self._unanswered) and not self._unanswered[0].request_is_complete

    def evict(self) -> None:
        self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, too_much_under_way().message)

    def close_if_stalled(self, limits: Limits) -> None:
        if not self._is_reading or (self._unanswered and not self.is_unfinished):
            return  # it is the caller who waits
        silent_seconds = time.monotonic() - self.last_active_at
        if self._headers is None and not self._unanswered:
            if silent_seconds > limits.http_keep_alive_seconds:
                self._transport.close()
        elif silent_seconds > limits.http_idle_seconds:
            problem = f"the request was idle for {limits.http_idle_seconds} s, which is the limit"
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"{problem} ({flag_of('http_idle_seconds')})")

    def close_when_answered(self) -> None:
        if self._unanswered:
            self._unanswered[0].keep_alive = False
        else:
            self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(cast(Any, self))
        # Bytes after a request that says `connection: close` are ignored, and do not cost it its answer.
        parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return parser

    def _parse(self, data: bytes) -> None:
        """Declines any offer to upgrade, as RFC 9110 allows. Java's client and `curl --http2` offer h2c.

        httptools would take the body for the new protocol, so the request is parsed again without the offer.
        """
        while True:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self._parser.get_method() == b"CONNECT":
                    raise httptools.HttpParserError from None
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self._parser = self._new_parser()

    def _head_without_upgrade(self) -> bytes:
        version = self._parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self._parser.get_method(), self._url, version)]
        lines += [b"%b: %b" % header for header in self._headers or () if header[0] != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def _request_scope(self) -> Scope:
        url = httptools.parse_url(self._url)
        path = (url.path or b"/").decode("ascii")
        return {
            **self._scope,
            "http_version": self._parser.get_http_version(),
            "method": self._parser.get_method().decode(),
            "path": unquote(path) if "%" in path else path,
            "query_string": url.query or b"",
            "headers": self._headers,
            "state": {"connection": self},
        }

    def _start_call(self) -> None:
        self.call_began = time.perf_counter()
        self._task = self._loop.create_task(self._answer_first())

    async def _answer_first(self) -> None:
        exchange = self._unanswered[0]
        try:
            await self._listener.app(exchange.scope, exchange.receive, exchange.send)
        except Exception as error:
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, public_error(error).message)
            return
        if not (exchange.response_is_complete and exchange.keep_alive) or self._transport.is_closing():
            self._task = None
            self._close()
            return
        self._listener.bodies.release(self)
        self._unanswered.popleft()
        self._task = None
        if self._unanswered:
            self._start_call()
        self.last_active_at = time.monotonic()
        self.update_reading()

    def _refuse(self, status: HTTPStatus, problem: str) -> None:
        """Close the connection, with this answer unless another has been begun."""
        if not (self._unanswered and self._unanswered[0].response_has_begun):
            body = orjson.dumps({"error": problem, "field": "body"})
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.write(head.encode() + body)
        self._close()

    def _close(self) -> None:
        self._transport.close()
        self._abandon_requests()  # now, since closing waits for a caller that may never read

    def _abandon_requests(self) -> None:
        self._listener.bodies.release(self)
        self._unanswered.clear()
        self._incoming = None
        if self._task:
            self._task.cancel()


def connection_of(request: Request) -> Connection:
    connection: Connection = request.scope["state"]["connection"]
    return connection
