"""What goes on in the background: watching the store's health, and collecting dead blobs."""

import asyncio
import time
from contextlib import suppress

import structlog

from backprop.calls.status import Starting
from backprop.errors import BackpropError
from backpropd.config.faults import explain
from backpropd.config.logs import with_cause
from backpropd.core.metrics import Metrics
from backpropd.core.threads import Pool, Threads
from backpropd.processes.ipc import Ipc
from backpropd.store import Store

_CHECK_SECONDS = 2
_CHECK_TIMEOUT_SECONDS = 5


class Upkeep:
    def __init__(self, store: Store, threads: Threads, metrics: Metrics, ipc: Ipc) -> None:
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._checker = Pool("check", 1)  # its own, so that a busy store does not look like a dead one
        self._reachable = True
        self.starting = False
        self.compiling = False
        self.draining = False
        self._full = not store.disk.has_room()
        self.metrics_text = ipc.on_main(self._metrics_text)
        metrics.ready.set_function(lambda: not self.unready)

    @property
    def unready(self) -> str:
        """Why the server cannot do all its work, or nothing if it can."""
        reasons = {
            "starting": self.starting,
            "draining": self.draining,
            "cut off from the store": not self._reachable,
            "the disk is full": self._full,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    @property
    def ready(self) -> bool:
        """Whether calls should come here. On a full disk they should: to predict, and to free space."""
        return self._reachable and not self.starting and not self.draining

    def require_started(self) -> None:
        if not self.starting:
            return
        if self.compiling:
            raise Starting(
                "the server is starting; it is compiling its engine, which takes about half a minute"
            )
        raise Starting("the server is starting, and will be ready in a moment")

    async def watch_store(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                await asyncio.wait_for(self._checker(self._check), _CHECK_TIMEOUT_SECONDS)
                problem = None
            except (BackpropError, OSError) as error:
                problem = with_cause(error) or "it does not answer"
            except Exception as error:  # the server must outlive a store that is being restored under it
                problem = explain(error).message
            if self._reachable and problem:
                structlog.get_logger().error("store unreachable", error=problem)
            elif not self._reachable and not problem:
                structlog.get_logger().info("store reachable again")
            self._reachable = not problem

    def _check(self) -> None:
        was_full, self._full = self._full, not self._store.disk.has_room()
        if self._full and not was_full:
            structlog.get_logger().error("disk full")
        elif was_full and not self._full:
            structlog.get_logger().info("disk has room again")
        self._store.check()

    async def _metrics_text(self) -> bytes:
        """Without the store there are no counts of jobs, rather than stale ones."""
        census = None
        if self._reachable:
            with suppress(BackpropError, TimeoutError):
                census = await asyncio.wait_for(
                    self._threads.store(self._store.jobs.census), _CHECK_TIMEOUT_SECONDS
                )
        self._metrics.count_jobs(census)
        return self._metrics.render()

    async def collect(self, grace_seconds: float) -> None:
        due = time.monotonic() + grace_seconds / 2
        while True:
            await asyncio.sleep(min(grace_seconds / 2, _CHECK_SECONDS))
            if time.monotonic() < due and not self._full:
                continue
            due = time.monotonic() + grace_seconds / 2
            try:
                if count := await self._threads.store(self._store.collect, grace_seconds):
                    structlog.get_logger().debug("blobs collected", count=count)
            except Exception as error:
                structlog.get_logger().warning("collection failed", error=with_cause(explain(error)))
