"""The serving processes beside the main one, each replaced when it dies."""

import asyncio
import os
import shutil
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import structlog

from backpropd.config.settings import Settings
from backpropd.core.board import Board
from backpropd.core.metrics import Metrics
from backpropd.core.relay import Line, Relay
from backpropd.runner.handle import cause_of
from backpropd.store import Store

_RESPAWN_SECONDS = 1


class Siblings:
    def __init__(
        self, settings: Settings, store: Store, board: Board, relay: Relay, metrics: Metrics
    ) -> None:
        """The settings name the very ports that the main process has."""
        self._settings, self._store = settings, store
        self._board, self._relay, self._metrics = board, relay, metrics
        self.pids = {os.getpid()}  # of all that serve
        self.may_serve = asyncio.Event()  # they load meanwhile, but must not compile the engine too
        self._starting: set[asyncio.subprocess.Process] = set()
        self._draining = asyncio.Event()

    async def run(self) -> None:
        """After `drain`, returns once all have ended. Cancelling it kills them."""
        async with asyncio.TaskGroup() as group:
            for row in range(1, self._board.rows):
                group.create_task(self._keep_one(row))

    def drain(self) -> None:
        """Start no more. Those that serve are told to stop through the relay."""
        self._draining.set()
        for process in self._starting:
            _kill(process)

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
        ours, theirs = socket.socketpair()
        with theirs:
            line = Line(*await asyncio.open_unix_connection(sock=ours))
            # -P: nothing in the folder that the server was started from may be imported.
            command = (sys.executable, "-P", "-m", "backpropd.sibling")
            process = await asyncio.create_subprocess_exec(
                *command, stdin=theirs.fileno(), pass_fds=[self._board.descriptor]
            )
        self.pids.add(process.pid)
        self._starting.add(process)
        try:
            await self.may_serve.wait()
            line.tell(self._settings, scratch, row, self._board.descriptor)
            if await line.hear() and not self._draining.is_set():
                self._starting.remove(process)
                structlog.get_logger().debug("serving process ready", pid=process.pid)
                await self._relay.attend(line)
            line.close()
            return cause_of(await process.wait())
        finally:
            self._starting.discard(process)
            _kill(process)
            await process.wait()
            self.pids.discard(process.pid)
            self._board.forget(row)
            shutil.rmtree(scratch, ignore_errors=True)


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
