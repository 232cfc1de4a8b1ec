"""The parent's side: starting a child, talking to it, and killing it if it freezes."""

import asyncio
import math
import signal
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from backpropd.config.machine import is_busy, private_memory
from backpropd.processes.pipe import HEARTBEAT, HEARTBEAT_SECONDS, Pipe

# A child is frozen once it has missed this many heartbeats while it was not even trying to run.
_MISSED_WHILE_IDLE = 6


class Child:
    def __init__(self, process: asyncio.subprocess.Process, pipe: Pipe) -> None:
        self.pid = process.pid
        # Long computations can delay heartbeats, so by default a busy child may miss any number of them.
        self.most_missed_heartbeats = math.inf
        self._process = process
        self._pipe = pipe
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._missed = 0
        self._missed_while_idle = 0
        self._kill_reason = ""

    def send(self, message: object) -> None:
        self._pipe.send(message)

    async def receive(self) -> Any:
        """The next message, or None once the child has ended."""
        message = await self._inbox.get()
        if message is None:
            self._inbox.put_nowait(None)  # for the next receiver
        return message

    def memory(self) -> int:
        return private_memory(self.pid)

    def kill(self, reason: str = "") -> None:
        self._kill_reason = self._kill_reason or reason
        with suppress(ProcessLookupError):
            self._process.kill()

    async def cause_of_death(self) -> str:
        """Wait for the child to end, and say why it did."""
        status = await self._process.wait()
        if self._kill_reason:
            return self._kill_reason
        if status == -signal.SIGKILL:
            return "it was killed (SIGKILL), which usually means that memory ran out"
        if status < 0:
            return f"it got signal {-status} ({signal.strsignal(-status)})"
        return f"it exited with status {status}"

    async def _read(self) -> None:
        try:
            while (message := await self._pipe.receive()) is not None:
                self._missed = 0
                self._missed_while_idle = 0
                if message != HEARTBEAT:
                    self._inbox.put_nowait(message)
        finally:
            self._inbox.put_nowait(None)

    async def _kill_if_frozen(self) -> None:
        """This counts its own checks and not seconds, so suspending the whole server kills nothing."""
        while self._missed_while_idle <= _MISSED_WHILE_IDLE and self._missed <= self.most_missed_heartbeats:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._missed += 1
            if self._missed > 1 and not is_busy(self.pid):
                self._missed_while_idle += 1
        self.kill("it froze, and was killed")


@asynccontextmanager
async def spawn(module: str, pass_fds: Sequence[int] = ()) -> AsyncIterator[Child]:
    """Run a module as a child, with the pipe as its standard input. It is dead when the block ends."""
    parent_end, child_end = socket.socketpair()
    with child_end:
        pipe = await Pipe.open(parent_end)
        try:
            # -P: nothing in the folder that the server was started from may be imported.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", module),
                stdin=child_end.fileno(),
                stdout=sys.stderr.fileno(),  # so that the server's output ends when the server does
                pass_fds=pass_fds,
            )
        except BaseException:
            pipe.close()
            raise
    child = Child(process, pipe)
    reading = asyncio.create_task(child._read())
    watching = asyncio.create_task(child._kill_if_frozen())
    try:
        yield child
    finally:
        watching.cancel()
        pipe.close()
        child.kill()
        await process.wait()
        await reading
