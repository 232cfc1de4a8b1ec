"""Whether the server is ready, and the background work that keeps its store in order."""

import asyncio
import time
from contextlib import suppress

import structlog

from backprop.calls.status import Starting
from backprop.errors import BackpropError
from backpropd.config.faults import public_error
from backpropd.config.logs import with_cause
from backpropd.core.metrics import ServerMetrics
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import ThreadPool, Threads
from backpropd.store import Store

_CHECK_SECONDS = 2
_CHECK_TIMEOUT_SECONDS = 5


class Health:
    def __init__(self, store: Store, threads: Threads, metrics: ServerMetrics, ipc: Ipc) -> None:
        self.starting = False
        self.compiling = False
        self.draining = False
        self.metrics_text = ipc.on_main(self._metrics_text)
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._checker = ThreadPool("check", 1)  # its own, so that a busy store does not look like a dead one
        self._store_is_reachable = True
        self._disk_is_full = not store.disk.has_room()
        metrics.ready.set_function(lambda: not self.problem)

    @property
    def problem(self) -> str:
        """Why the server cannot do all its work. It is empty if the server can."""
        if self.starting:
            return "starting"
        if self.draining:
            return "draining"
        if not self._store_is_reachable:
            return "cut off from the store"
        if self._disk_is_full:
            return "the disk is full"
        return ""

    @property
    def takes_calls(self) -> bool:
        """On a full disk it still does, so that callers can predict and free space."""
        return self._store_is_reachable and not self.starting and not self.draining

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
            except Exception as error:  # the server must survive a store that is being restored under it
                problem = public_error(error).message
            if self._store_is_reachable and problem:
                structlog.get_logger().error("store unreachable", error=problem)
            elif not self._store_is_reachable and not problem:
                structlog.get_logger().info("store reachable again")
            self._store_is_reachable = not problem

    async def collect_blobs(self, grace_seconds: float) -> None:
        """Remove deleted files twice in each grace period, and more often while the disk is full."""
        due = time.monotonic() + grace_seconds / 2
        while True:
            await asyncio.sleep(min(grace_seconds / 2, _CHECK_SECONDS))
            if time.monotonic() < due and not self._disk_is_full:
                continue
            due = time.monotonic() + grace_seconds / 2
            try:
                if count := await self._threads.store(self._store.collect, grace_seconds):
                    structlog.get_logger().debug("blobs collected", count=count)
            except Exception as error:
                structlog.get_logger().warning("collection failed", error=with_cause(public_error(error)))

    def _check(self) -> None:
        was_full = self._disk_is_full
        self._disk_is_full = not self._store.disk.has_room()
        if self._disk_is_full and not was_full:
            structlog.get_logger().error("disk full")
        elif was_full and not self._disk_is_full:
            structlog.get_logger().info("disk has room again")
        self._store.check()

    async def _metrics_text(self, project: str) -> bytes:
        """While the store cannot be reached, the counts of jobs are left out, and not repeated stale."""
        if project:  # it is not shown the whole store's jobs
            return self._metrics.render(project)
        job_counts = None
        if self._store_is_reachable:
            with suppress(BackpropError, TimeoutError):
                async with asyncio.timeout(_CHECK_TIMEOUT_SECONDS):
                    job_counts = await self._threads.store(self._store.schedule.counts)
        self._metrics.count_jobs(job_counts)
        return self._metrics.render(project)
