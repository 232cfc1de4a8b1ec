"""How one caller waits for another: as a thread, or as a task."""

import asyncio
import queue
from contextlib import suppress
from typing import Protocol


class Waiter(Protocol):
    def wake(self) -> None:
        """End the present wait or, if there is none, the next."""

    async def wait(self, seconds: float) -> None: ...


class ThreadWaiter:
    def __init__(self) -> None:
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._wakeups.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wakeups.get(timeout=seconds)


class TaskWaiter:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = self._loop.create_future()

    def wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    async def wait(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self.wake)
        try:
            await self._woken
        finally:
            timer.cancel()
            self._woken = self._loop.create_future()
