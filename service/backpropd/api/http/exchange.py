"""One HTTP request and its response, as an ASGI application sees them."""

import asyncio
from http import HTTPStatus
from typing import Protocol

from starlette.types import Message, Scope

_STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}
_JOINED_BYTES = 2**16  # a smaller body goes in one write with the head, which saves a system call


class Wire(Protocol):
    """What an exchange needs of its connection."""

    writable: asyncio.Event

    def write(self, data: bytes) -> None: ...

    def update_reading(self) -> None: ...

    def common_headers(self) -> bytes: ...


class HttpExchange:
    request_is_complete = False
    response_has_begun = False
    response_is_complete = False
    unread_bytes = 0
    _is_chunked = False
    _unsent_head = b""
    _reader: asyncio.Future[None] | None = None

    def __init__(self, wire: Wire, scope: Scope, keep_alive: bool, expects_continue: bool) -> None:
        self.scope = scope
        self.keep_alive = keep_alive
        self._wire = wire
        self._expects_continue = expects_continue
        self._unread: list[bytes] = []

    def add_body(self, part: bytes) -> None:
        if not self.response_is_complete:
            self._unread.append(part)
            self.unread_bytes += len(part)
            self._wake_reader()

    def end_request(self) -> None:
        self.request_is_complete = True
        self._wake_reader()

    async def receive(self) -> Message:
        """There is no `http.disconnect`: if the caller leaves, the application's task is cancelled."""
        if not (self._unread or self.request_is_complete):
            if self._expects_continue and not self.response_has_begun:
                self._expects_continue = False
                self._wire.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._reader = asyncio.get_running_loop().create_future()
            await self._reader
        body = b"".join(self._unread)
        self._unread.clear()
        self.unread_bytes = 0
        self._wire.update_reading()
        return {"type": "http.request", "body": body, "more_body": not self.request_is_complete}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._unsent_head = self._head(message["status"], message["headers"])
            return
        if not self._wire.writable.is_set():
            await self._wire.writable.wait()
        is_last = not message.get("more_body")
        body = self._framed(message.get("body", b""), is_last)
        head = self._unsent_head
        self._unsent_head = b""
        self.response_has_begun = True
        self.response_is_complete = is_last
        if len(body) <= _JOINED_BYTES:
            self._wire.write(head + body)
        else:
            self._wire.write(head)
            self._wire.write(body)

    def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> bytes:
        lines = b"".join([b"%b: %b\r\n" % header for header in headers])
        if not lines.count(b"\n") == lines.count(b"\r") == len(headers):
            raise ValueError("a header of the response holds a line break")
        if self._expects_continue and not self.request_is_complete:
            self.keep_alive = False  # the caller may never send the body that it announced
        # An HTTP/1.0 connection is never kept, so its end marks the end of the body.
        if b"content-length" not in dict(headers) and self.scope["http_version"] != "1.0":
            self._is_chunked = True
            lines += b"transfer-encoding: chunked\r\n"
        if not self.keep_alive:
            lines += b"connection: close\r\n"
        return b"%b%b%b\r\n" % (_STATUS_LINES[status], self._wire.common_headers(), lines)

    def _framed(self, body: bytes, is_last: bool) -> bytes:
        if self.scope["method"] == "HEAD":
            return b""
        if not self._is_chunked:
            return body
        chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
        return chunk + b"0\r\n\r\n" if is_last else chunk

    def _wake_reader(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
