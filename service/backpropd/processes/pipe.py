"""The protocol between a parent and a child: pickled messages, each preceded by its length.

Pickles are safe here, because both ends are our own processes and the socket between them has no name.
"""

import asyncio
import pickle
import socket
from typing import Any, BinaryIO, Protocol

HEARTBEAT = "heartbeat"  # the message by which a child shows that it is not frozen
HEARTBEAT_SECONDS = 1

_LENGTH_BYTES = 4


class Peer(Protocol):
    """The process at the other end of a pipe."""

    def send(self, message: object) -> None: ...

    async def receive(self) -> Any:
        """The next message, or None once the other process has ended."""


class Pipe:
    """One end of a pipe, for an event loop."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, end: socket.socket) -> "Pipe":
        return cls(*await asyncio.open_unix_connection(sock=end))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(message))

    async def receive(self) -> Any:
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()


def encode(message: object) -> bytes:
    content = pickle.dumps(message)
    return len(content).to_bytes(_LENGTH_BYTES) + content


def read_message(stream: BinaryIO) -> Any:
    """Block until the next message. Returns None once the other process has ended."""
    try:
        length = int.from_bytes(stream.read(_LENGTH_BYTES))
        content = stream.read(length)
    except ConnectionError:
        return None
    if not content or len(content) < length:
        return None
    return pickle.loads(content)
