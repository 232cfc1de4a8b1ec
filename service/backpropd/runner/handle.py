"""The server's end of the line to a worker process."""

import asyncio
from typing import Any

import orjson

from backpropd.core.children import cause_of, kill
from backpropd.store.jobs import Ticket


class Handle:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.ticket: Ticket | None = None  # while it is busy
        self.idle_bytes = 0  # its memory before its first job
        self.overgrown_bytes = 0  # what it had added to that, if it was stopped for it

    def tell(self, **order: Any) -> None:
        assert self.process.stdin
        if not self.process.stdin.is_closing():
            self.process.stdin.write(orjson.dumps(order, default=str, option=orjson.OPT_APPEND_NEWLINE))

    async def hear(self) -> dict[str, Any] | None:
        """The next report, or None once the process is dead."""
        assert self.process.stdout
        line = await self.process.stdout.readline()
        return orjson.loads(line) if line else None

    def kill(self) -> None:
        kill(self.process)

    async def cause_of_death(self) -> str:
        code = await self.process.wait()
        if self.overgrown_bytes:
            return f"it was stopped at {self.overgrown_bytes >> 20:,} MiB, as the server's memory ran out"
        return cause_of(code)
