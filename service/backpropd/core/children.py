"""Processes of our own code, each with a line to its parent, which it does not outlive."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

_LENGTH_BYTES = 4


class Line:
    """Both ends are our own processes, on a socket that has no name, so messages may be pickles."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def tell(self, *message: Any) -> None:
        if not self._writer.is_closing():
            content = pickle.dumps(message)
            self._writer.write(len(content).to_bytes(_LENGTH_BYTES) + content)

    async def hear(self) -> Any:
        """The next message, or None once the other process has ended."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()


@asynccontextmanager
async def child(module: str, *descriptors: int) -> AsyncIterator[tuple[asyncio.subprocess.Process, Line]]:
    """Runs the module, and has it killed by the end of the block."""
    ours, theirs = socket.socketpair()
    with theirs:
        line = Line(*await asyncio.open_unix_connection(sock=ours))
        # -P: nothing in the folder that the server was started from may be imported.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module),
            stdin=theirs.fileno(),
            stdout=sys.stderr.fileno(),  # whoever reads the server's output waits for the server alone
            pass_fds=descriptors,
        )
    try:
        yield process, line
    finally:
        line.close()
        kill(process)
        await process.wait()


async def line_to_parent() -> Line:
    """A signal to the whole process group is the parent's to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return Line(*await asyncio.open_unix_connection(sock=socket.socket(fileno=os.dup(sys.stdin.fileno()))))


def kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()


def cause_of(code: int) -> str:
    """Of a process's death, from its return code."""
    if code == -signal.SIGKILL:
        return "it was killed (SIGKILL), which usually means that memory ran out"
    if code < 0:
        return f"it got signal {-code} ({signal.strsignal(-code)})"
    return f"it exited with status {code}"
