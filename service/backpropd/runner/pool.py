"""A fixed number of warm worker processes. Each is replaced when it dies or freezes."""

import asyncio
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from backprop.errors import BackpropError
from backpropd.config.settings import Settings
from backpropd.core.metrics import ServerMetrics
from backpropd.processes.child import spawn
from backpropd.processes.threads import Threads
from backpropd.runner.memory import Worker, guard_memory
from backpropd.runner.messages import READY, STOP, Checkpointed, Returned, Run, Started, UseCores, WorkerSetup
from backpropd.store import Store
from backpropd.store.jobs.ticket import Ticket

_RESPAWN_SECONDS = 1
_RECHECK_SECONDS = 1  # how often to ask whether a waiting job is still wanted, and the store healthy again
# While the store fails, a job is handed back after so long, since the fault may be this machine's alone.
_STORE_FAILURE_SECONDS = 5


class WorkerPool:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        threads: Threads,
        metrics: ServerMetrics,
        on_change: Callable[[str], object],
    ) -> None:
        self.size = settings.workers
        self._settings = settings
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._on_change = on_change
        self._workers: list[Worker] = []
        self._waiting: list[object] = []  # a placeholder for each job that waits here, oldest first
        self._changed = asyncio.Event()
        self._draining = False
        self._store_is_failing = False  # a job that started now would only be interrupted

    async def keep_warm(self, other_bytes: Callable[[], int]) -> None:
        """Run the workers until cancelled. `other_bytes` gives the memory of the server's other children."""
        async with asyncio.TaskGroup() as group:
            for _ in range(self.size):
                group.create_task(self._supervise())
            if self.size:
                group.create_task(guard_memory(self._workers, other_bytes, self._settings.cores))

    async def run(
        self, ticket: Ticket, timeout_seconds: float = math.inf, on_start: Callable[[], None] = lambda: None
    ) -> bool:
        """Call `run_job` in a worker, once a worker and enough memory are free. Returns what it returned.

        Jobs start in the order of these calls. If the wait exceeds the timeout, this returns False.
        """
        try:
            current = await self._wait_for_worker(ticket, timeout_seconds)
        except TimeoutError:
            return False
        if current is None:
            return True
        worker = self._idle()[-1]
        worker.ticket = current
        self._share_cores()
        worker.child.send(Run(current))
        # Shielded, since a worker is not free until it has reported back.
        following = asyncio.create_task(self._follow(worker, current, on_start))
        try:
            return await asyncio.shield(following)
        except asyncio.CancelledError:
            if not following.done():
                worker.child.send(STOP)
                await following
            raise

    def drain(self) -> None:
        """Start nothing more, and have each running job save a checkpoint and return."""
        self._draining = True
        self._changed.set()
        for worker in self._busy():
            worker.child.send(STOP)

    async def _wait_for_worker(self, ticket: Ticket, timeout_seconds: float) -> Ticket | None:
        """The job's current ticket once it can start, or None if it has ended. Raises TimeoutError."""
        place = object()
        began = time.monotonic()
        checked_at = -math.inf
        has_logged = False
        self._waiting.append(place)
        try:
            while True:
                if time.monotonic() - checked_at >= _RECHECK_SECONDS:
                    current = await self._threads.store(self._recheck, ticket)
                    if current is None:
                        return None
                    ticket = current
                    checked_at = time.monotonic()
                if self._draining or time.monotonic() - began > timeout_seconds:
                    raise TimeoutError
                if self._store_is_failing:
                    timeout_seconds = min(timeout_seconds, _STORE_FAILURE_SECONDS)
                elif self._waiting[0] is place and self._idle():
                    if self._fits(ticket):
                        return ticket
                    if not has_logged:
                        has_logged = True
                        structlog.get_logger().info("job waits for memory", job=ticket.name)
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _RECHECK_SECONDS)
        finally:
            self._waiting.remove(place)
            self._changed.set()

    def _recheck(self, ticket: Ticket) -> Ticket | None:
        try:
            current = self._store.schedule.current(ticket)
            if current and self._store_is_failing:
                self._store.check()
                self._store_is_failing = not self._store.disk.has_room()
        except Exception:  # the server's health check logs it
            self._store_is_failing = True
            return ticket
        return current

    def _idle(self) -> list[Worker]:
        return [worker for worker in self._workers if not worker.ticket and not worker.overgrown_bytes]

    def _busy(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.ticket]

    def _fits(self, ticket: Ticket) -> bool:
        running = [worker.estimated_bytes for worker in self._busy()]
        return not running or ticket.memory_bytes + sum(running) <= self._settings.limits.job_memory_bytes

    def _share_cores(self) -> None:
        busy = self._busy()
        for worker in busy:
            worker.child.send(UseCores(max(1, self._settings.cores // len(busy))))

    async def _follow(self, worker: Worker, ticket: Ticket, on_start: Callable[[], None]) -> bool:
        attempt = 0
        try:
            while report := await worker.child.receive():
                if isinstance(report, Returned):
                    self._store_is_failing |= report.store_failed
                    return report.job_has_ended
                if isinstance(report, Checkpointed):
                    self._metrics.checkpoints.observe(report.seconds)
                elif isinstance(report, Started):
                    on_start()
                    attempt = report.attempt
                    if attempt == 1:
                        self._metrics.queue_wait.observe(report.waited_seconds)
            cause = await worker.child.cause_of_death()
            with suppress(BackpropError):  # the next attempt then counts it as an interruption
                record = self._store.attempts.record_crash
                await self._threads.store(record, ticket, attempt, cause, worker.overgrown_bytes)
            return False
        finally:
            worker.ticket = None
            self._share_cores()
            self._on_change(ticket.name)
            self._changed.set()

    async def _supervise(self) -> None:
        while True:
            while not self._store.disk.has_room():  # noqa: ASYNC110 - nothing signals free space on a disk
                await asyncio.sleep(_RESPAWN_SECONDS)
            try:
                cause = await self._run_worker()
            except OSError as error:
                cause = f"it could not be started: {error}"
                await asyncio.sleep(_RESPAWN_SECONDS)
            self._metrics.worker_restarts.inc()
            structlog.get_logger().warning("worker died", cause=cause)

    async def _run_worker(self) -> str:
        """Returns the cause of its death."""
        with tempfile.TemporaryDirectory(dir=self._store.scratch, ignore_cleanup_errors=True) as scratch:
            async with spawn("backpropd.runner.worker") as child:
                child.send(WorkerSetup(self._settings, Path(scratch)))
                if await child.receive() != READY:
                    await asyncio.sleep(_RESPAWN_SECONDS)
                    return await child.cause_of_death()
                structlog.get_logger().debug("worker ready", pid=child.pid)
                worker = Worker(child, idle_bytes=child.memory())
                self._workers.append(worker)
                self._changed.set()
                try:
                    return await child.cause_of_death()
                finally:
                    self._workers.remove(worker)
