"""How one caller waits for another: as a thread, or as a task."""

import asyncio
import queue
from contextlib import suppress
from typing import Protocol


class Bell(Protocol):
    def ring(self) -> None:
        """Ends the present wait, or else the next."""

    async def wait(self, seconds: float) -> None: ...


class ThreadBell:
    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._rings.get(timeout=seconds)


class TaskBell:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._rung = self._loop.create_future()

    def ring(self) -> None:
        if not self._rung.done():
            self._rung.set_result(None)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self.ring)
        try:
            await self._rung
        finally:
            timer.cancel()
            self._rung = self._loop.create_future()
