"""A fixed number of warm worker processes, each replaced when it dies."""

import asyncio
import math
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import structlog

from backprop.errors import BackpropError
from backpropd.config.machine import private_memory
from backpropd.config.settings import Settings
from backpropd.core.metrics import Metrics
from backpropd.core.threads import Threads
from backpropd.runner.handle import Handle
from backpropd.runner.memory import guard_memory
from backpropd.store import Store
from backpropd.store.jobs import Ticket

_RESPAWN_SECONDS = 1
_RECHECK_SECONDS = 1  # whether a waiting job is still wanted, and whether the store is well again
_TROUBLED_SECONDS = 5  # after that a job is handed back, since the trouble may be this machine's alone


class Slots:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        threads: Threads,
        metrics: Metrics,
        on_change: Callable[[str], object],
    ) -> None:
        self.count = settings.workers
        self._settings = settings
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._on_change = on_change
        self._workers: list[Handle] = []  # those that are ready
        self._line: list[object] = []  # a place for each job that waits for room
        self._changed = asyncio.Event()
        self._draining = False
        self._troubled = False  # by the store, so that a job would only be interrupted

    async def keep_warm(self, other_bytes: Callable[[], int]) -> None:
        """Run the workers until cancelled. `other_bytes` is the memory of the server's other children."""
        async with asyncio.TaskGroup() as group:
            for _ in range(self.count):
                group.create_task(self._keep_one())
            if self.count:
                group.create_task(guard_memory(self._workers, other_bytes, self._settings.cores))

    async def run(
        self, ticket: Ticket, patience: float = math.inf, on_start: Callable[[], None] = lambda: None
    ) -> bool:
        """Call `run_job` in a worker, once one is free and the job's memory is. Returns what it returned.

        No later job passes one that waits here. After `patience` seconds of that, this returns False.
        """
        try:
            current = await self._wait_for_room(ticket, patience)
        except TimeoutError:
            return False
        if current is None:
            return True
        worker = self._idle()[-1]
        worker.ticket = current
        self._share_cores()
        worker.tell(ticket=list(current), stop=False)
        # Shielded, since a worker is not free until it has reported back.
        following = asyncio.create_task(self._follow(worker, current, on_start))
        try:
            return await asyncio.shield(following)
        except asyncio.CancelledError:
            if not following.done():
                worker.tell(stop=True)
                await following
            raise

    def drain(self) -> None:
        """Start nothing more, and have each running job save a checkpoint and return."""
        self._draining = True
        self._changed.set()
        for worker in self._busy():
            worker.tell(stop=True)

    async def _wait_for_room(self, ticket: Ticket, patience: float) -> Ticket | None:
        """The ticket as it stands when the job can start, or None if it has ended. Raises TimeoutError."""
        place, began, checked, logged = object(), time.monotonic(), -math.inf, False
        self._line.append(place)
        try:
            while True:
                if time.monotonic() - checked >= _RECHECK_SECONDS:
                    if not (current := await self._threads.store(self._recheck, ticket)):
                        return None
                    ticket, checked = current, time.monotonic()
                if self._draining or time.monotonic() - began > patience:
                    raise TimeoutError
                if self._troubled:
                    patience = min(patience, _TROUBLED_SECONDS)
                elif self._line[0] is place and self._idle():
                    if self._fits(ticket):
                        return ticket
                    if not logged:
                        logged = True
                        structlog.get_logger().info("job waits for memory", job=ticket.name)
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _RECHECK_SECONDS)
        finally:
            self._line.remove(place)
            self._changed.set()

    def _recheck(self, ticket: Ticket) -> Ticket | None:
        try:
            current = self._store.jobs.current(ticket)
            if current and self._troubled:
                self._store.check()
                self._troubled = not self._store.disk.has_room()
        except Exception:  # the server's own watch on the store logs it
            self._troubled = True
            return ticket
        return current

    def _idle(self) -> list[Handle]:
        return [worker for worker in self._workers if not worker.ticket and not worker.overgrown_bytes]

    def _busy(self) -> list[Handle]:
        return [worker for worker in self._workers if worker.ticket]

    def _fits(self, ticket: Ticket) -> bool:
        running = [worker.ticket.memory_bytes for worker in self._workers if worker.ticket]
        return not running or ticket.memory_bytes + sum(running) <= self._settings.limits.job_memory_bytes

    def _share_cores(self) -> None:
        for worker in (busy := self._busy()):
            worker.tell(cores=max(1, self._settings.cores // len(busy)))

    async def _follow(self, worker: Handle, ticket: Ticket, on_start: Callable[[], None]) -> bool:
        attempt = 0
        try:
            while report := await worker.hear():
                if report["event"] == "returned":
                    self._troubled |= report["troubled"]
                    return bool(report["ended"])
                if report["event"] == "checkpointed":
                    self._metrics.checkpoints.observe(report["seconds"])
                elif report["event"] == "started":
                    on_start()
                    if (attempt := report["attempt"]) == 1:
                        self._metrics.queue_wait.observe(report["waited"])
            cause = await worker.cause_of_death()
            with suppress(BackpropError):  # the next attempt counts it as an interruption instead
                record = self._store.attempts.record_crash
                await self._threads.store(record, ticket, attempt, cause, worker.overgrown_bytes)
            return False
        finally:
            worker.ticket = None
            self._share_cores()
            self._on_change(ticket.name)
            self._changed.set()

    async def _keep_one(self) -> None:
        while True:
            while not self._store.disk.has_room():  # noqa: ASYNC110 - nothing announces room on a disk
                await asyncio.sleep(_RESPAWN_SECONDS)
            try:
                cause = await self._live_one_life()
            except OSError as error:
                cause = f"it could not be started: {error}"
                await asyncio.sleep(_RESPAWN_SECONDS)
            self._metrics.worker_restarts.inc()
            structlog.get_logger().warning("worker died", cause=cause)

    async def _live_one_life(self) -> str:
        settings, pipe = self._settings, asyncio.subprocess.PIPE
        scratch = tempfile.mkdtemp(dir=self._store.scratch)
        # -P: nothing in the folder that the server was started from may be imported.
        command = (sys.executable, "-P", "-m", "backpropd.runner.worker")
        worker = Handle(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe))
        try:
            worker.tell(
                location=list(settings.location),
                scratch=scratch,
                limits=asdict(settings.limits),
                checkpoint_seconds=settings.checkpoint_seconds,
                log_level=settings.log_level,
            )
            if await worker.hear():
                structlog.get_logger().debug("worker ready", pid=worker.process.pid)
                worker.idle_bytes = private_memory(worker.process.pid)
                self._workers.append(worker)
                self._changed.set()
            else:
                await asyncio.sleep(_RESPAWN_SECONDS)
            return await worker.cause_of_death()
        finally:
            if worker in self._workers:
                self._workers.remove(worker)
            worker.kill()
            await worker.process.wait()
            shutil.rmtree(scratch, ignore_errors=True)
