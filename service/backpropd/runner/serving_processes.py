"""Runs the serving processes other than the main one, and replaces any that dies or freezes."""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from backpropd.config.settings import Settings
from backpropd.core.metrics import ServerMetrics
from backpropd.core.scratch import remove_spare_folders
from backpropd.processes.child import Child, spawn
from backpropd.processes.counters import SharedCounters
from backpropd.processes.ipc import Ipc
from backpropd.store import Store

READY = "ready"

_RESPAWN_SECONDS = 1
# An event loop that computes for this long without a pause is of no more use to callers than a stopped one.
_MAX_MISSED_HEARTBEATS = 60


class ServingSetup(NamedTuple):
    """The first message to a serving process."""

    settings: Settings
    scratch: Path
    process_index: int
    counters_descriptor: int


class ServingProcesses:
    def __init__(
        self, settings: Settings, store: Store, counters: SharedCounters, ipc: Ipc, metrics: ServerMetrics
    ) -> None:
        """The settings must name the ports that the main process has bound, and not port 0."""
        self._settings = settings
        self._store = store
        self._counters = counters
        self._ipc = ipc
        self._metrics = metrics
        self.may_serve = asyncio.Event()  # until then they only import, so that none compiles the engine too
        self._children: set[Child] = set()
        self._starting: set[Child] = set()
        self._draining = asyncio.Event()

    async def run(self) -> None:
        """After `drain`, this returns once all have ended. Cancelling it kills them."""
        async with asyncio.TaskGroup() as group:
            for index in range(1, self._counters.processes):
                group.create_task(self._supervise(index))

    def drain(self) -> None:
        """Start no more. Those that already serve are told to stop by `Serving.stop_everywhere`."""
        self._draining.set()
        for child in self._starting:
            child.kill()

    def memory(self) -> int:
        return sum(child.memory() for child in self._children)

    async def _supervise(self, index: int) -> None:
        while not self._draining.is_set():
            if self._store.disk.has_room():
                try:
                    cause = await self._run_process(index)
                except OSError as error:
                    cause = f"it could not be started: {error}"
                if not self._draining.is_set():
                    self._metrics.serving_restarts.inc()
                    structlog.get_logger().warning("serving process died", cause=cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._draining.wait(), _RESPAWN_SECONDS)

    async def _run_process(self, index: int) -> str:
        """Returns the cause of its death."""
        descriptor = self._counters.descriptor
        with tempfile.TemporaryDirectory(dir=self._store.scratch, ignore_cleanup_errors=True) as scratch:
            try:
                async with spawn("backpropd.serving_process", [descriptor]) as child:
                    return await self._attend(
                        child, ServingSetup(self._settings, Path(scratch), index, descriptor)
                    )
            finally:
                self._counters.clear_gauges(index)
                remove_spare_folders(self._settings.location, index)

    async def _attend(self, child: Child, setup: ServingSetup) -> str:
        self._children.add(child)
        self._starting.add(child)
        try:
            await self.may_serve.wait()
            if self._draining.is_set():
                return "the server is stopping"
            child.send(setup)
            if await child.receive() == READY:
                self._starting.remove(child)
                child.most_missed_heartbeats = _MAX_MISSED_HEARTBEATS
                structlog.get_logger().debug("serving process ready", pid=child.pid)
                await self._ipc.serve(child)
            return await child.cause_of_death()
        finally:
            self._starting.discard(child)
            self._children.discard(child)
