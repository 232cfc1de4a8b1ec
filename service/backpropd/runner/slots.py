"""A fixed number of warm worker processes, each replaced when it dies."""

import asyncio
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import orjson
import structlog

from backprop.errors import BackpropError
from backpropd.config.settings import Settings
from backpropd.core.metrics import Metrics
from backpropd.core.threads import Threads
from backpropd.store import Store
from backpropd.store.jobs import Ticket

_RESPAWN_SECONDS = 1
_ROOM_SECONDS = 20  # after that the job is handed back, since another machine may have room


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    def tell(self, **order: Any) -> None:
        assert self.process.stdin
        if not self.process.stdin.is_closing():
            self.process.stdin.write(orjson.dumps(order, default=str, option=orjson.OPT_APPEND_NEWLINE))

    async def hear(self) -> dict[str, Any] | None:
        """The next report, or None once the process is dead."""
        assert self.process.stdout
        line = await self.process.stdout.readline()
        return orjson.loads(line) if line else None

    async def cause_of_death(self) -> str:
        code = await self.process.wait()
        if code == -signal.SIGKILL:
            return "it was killed (SIGKILL), which usually means that memory ran out"
        return (
            f"it exited with status {code}"
            if code >= 0
            else f"it got signal {-code} ({signal.strsignal(-code)})"
        )


class Slots:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        threads: Threads,
        metrics: Metrics,
        on_change: Callable[[str], None],
    ) -> None:
        self.count = settings.workers
        self._settings = settings
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._on_change = on_change
        self._idle: list[Worker] = []
        self._busy: dict[Worker, Ticket] = {}
        self._changed = asyncio.Event()
        self._draining = False

    async def keep_warm(self) -> None:
        """Run the workers until cancelled."""
        async with asyncio.TaskGroup() as group:
            for _ in range(self.count):
                group.create_task(self._keep_one())

    async def run(self, ticket: Ticket) -> bool:
        """Call `run_job` in a worker, once one is free and the job's memory is. Returns what it returned."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROOM_SECONDS):
                while not self._draining and not self._has_room(ticket):
                    self._changed.clear()
                    await self._changed.wait()
        if self._draining or not self._has_room(ticket):
            return False
        worker = self._idle.pop()
        self._busy[worker] = ticket
        self._share_cores()
        worker.tell(ticket=list(ticket), stop=False)
        # Shielded, since a worker is not free until it has reported back.
        following = asyncio.create_task(self._follow(worker, ticket))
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
        for worker in self._busy:
            worker.tell(stop=True)

    def _has_room(self, ticket: Ticket) -> bool:
        needed = ticket.memory_bytes + sum(running.memory_bytes for running in self._busy.values())
        return bool(self._idle) and (not self._busy or needed <= self._settings.limits.job_memory_bytes)

    def _share_cores(self) -> None:
        for worker in self._busy:
            worker.tell(cores=max(1, self._settings.cores // len(self._busy)))

    async def _follow(self, worker: Worker, ticket: Ticket) -> bool:
        attempt = 0
        try:
            while report := await worker.hear():
                if report["event"] == "returned":
                    if worker.process.returncode is None:
                        self._idle.append(worker)
                    return bool(report["ended"])
                if report["event"] == "checkpointed":
                    self._metrics.checkpoints.observe(report["seconds"])
                elif (attempt := report["attempt"]) == 1:
                    self._metrics.queue_wait.observe(report["waited"])
            cause = await worker.cause_of_death()
            with suppress(BackpropError):  # the next attempt counts it as an interruption instead
                await self._threads.store(self._store.attempts.record_crash, ticket, attempt, cause)
            return False
        finally:
            del self._busy[worker]
            self._share_cores()
            self._on_change(ticket.name)
            self._changed.set()

    async def _keep_one(self) -> None:
        while True:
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
        worker = Worker(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe))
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
                self._idle.append(worker)
                self._changed.set()
            else:
                await asyncio.sleep(_RESPAWN_SECONDS)
            return await worker.cause_of_death()
        finally:
            if worker in self._idle:
                self._idle.remove(worker)
            with suppress(ProcessLookupError):
                worker.process.kill()
            await worker.process.wait()
            shutil.rmtree(scratch, ignore_errors=True)
