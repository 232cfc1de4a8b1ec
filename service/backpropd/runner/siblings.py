"""The serving processes beside the main one, each replaced when it dies."""

import asyncio
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import structlog

from backpropd.config.machine import private_memory
from backpropd.config.settings import Settings
from backpropd.core.board import Board
from backpropd.core.children import cause_of, child, kill
from backpropd.core.metrics import Metrics
from backpropd.core.relay import Relay
from backpropd.store import Store

_RESPAWN_SECONDS = 1


class Siblings:
    def __init__(
        self, settings: Settings, store: Store, board: Board, relay: Relay, metrics: Metrics
    ) -> None:
        """The settings name the very ports that the main process has."""
        self._settings, self._store = settings, store
        self._board, self._relay, self._metrics = board, relay, metrics
        self.may_serve = asyncio.Event()  # they load meanwhile, but must not compile the engine too
        self._serving: dict[int, asyncio.subprocess.Process] = {}  # by row
        self._starting: dict[int, asyncio.subprocess.Process] = {}  # those of them that are not ready
        self._draining = asyncio.Event()

    async def run(self) -> None:
        """After `drain`, returns once all have ended. Cancelling it kills them."""
        async with asyncio.TaskGroup() as group:
            for row in range(1, self._board.rows):
                group.create_task(self._keep_one(row))

    def drain(self) -> None:
        """Start no more. Those that serve are told to stop through the relay."""
        self._draining.set()
        for process in self._starting.values():
            kill(process)

    def memory(self) -> int:
        return sum(private_memory(process.pid) for process in self._serving.values())

    async def _keep_one(self, row: int) -> None:
        while not self._draining.is_set():
            if self._store.disk.has_room():
                try:
                    cause = await self._live_one_life(row)
                except OSError as error:
                    cause = f"it could not be started: {error}"
                if not self._draining.is_set():
                    self._metrics.serving_restarts.inc()
                    structlog.get_logger().warning("serving process died", cause=cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), _RESPAWN_SECONDS)

    async def _live_one_life(self, row: int) -> str:
        scratch = Path(tempfile.mkdtemp(dir=self._store.scratch))
        try:
            async with child("backpropd.sibling", self._board.descriptor) as (process, line):
                self._serving[row] = self._starting[row] = process
                await self.may_serve.wait()
                line.tell(self._settings, scratch, row, self._board.descriptor)
                if not self._draining.is_set() and await line.hear():
                    del self._starting[row]
                    structlog.get_logger().debug("serving process ready", pid=process.pid)
                    await self._relay.attend(line)
                line.close()
                return cause_of(await process.wait())
        finally:
            self._starting.pop(row, None)
            self._serving.pop(row, None)
            self._board.forget(row)
            shutil.rmtree(scratch, ignore_errors=True)
