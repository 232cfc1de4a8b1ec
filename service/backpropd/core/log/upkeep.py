"""The main process's background work on logs: expiring rows, merging segments, and scoring for the gauges."""

import asyncio
import time
from contextlib import suppress

import structlog

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, NotFound
from backpropd.config.faults import public_error
from backpropd.config.logs import with_cause
from backpropd.core.log import open_log
from backpropd.core.log.metrics import LogMetrics
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import ThreadPool, Threads
from backpropd.store import Scope, Store

_LONGEST_INTERVAL = 60
_LEASE_SECONDS = 600
_SCORES_SECONDS = 3600  # without new outcomes, scores change only as rows come and expire
_REST_PER_WORK = 20  # so that a large log takes at most a twentieth of a core


class LogUpkeep:
    def __init__(self, store: Store, threads: Threads, metrics: LogMetrics, ipc: Ipc) -> None:
        self.show_scores = ipc.on_main(self._show_scores)
        self._store = store
        self._threads = threads
        self._metrics = metrics
        self._thread = ThreadPool("upkeep", 1)

    async def run(self, collect_seconds: float) -> None:
        interval = min(_LONGEST_INTERVAL, collect_seconds)
        while True:
            await asyncio.sleep(interval / 2)
            try:
                while due := await self._thread(self._store.log_schedule.claim_due, _LEASE_SECONDS):
                    await self._thread(self._tend, *due, interval)
                await self._show_scores()
            except Exception as error:
                structlog.get_logger().warning("log upkeep failed", error=with_cause(public_error(error)))

    async def _show_scores(self) -> None:
        self._metrics.show_scores(await self._threads.store(self._store.log_schedule.scores))

    def _tend(self, project: str, model: str, interval: float) -> None:
        logs = self._store.within(Scope(project)).logs
        began = time.monotonic()
        try:
            # It may have been deleted since it was claimed.
            with suppress(NotFound, FailedPrecondition), open_log(self._store, Scope(project), model) as log:
                log.remove_expired()
                log.merge_small_segments()
                if logs.claim_scoring(model, _SCORES_SECONDS):
                    logs.save_scores(model, log.scores(pb.PERIOD_WEEK))
        finally:
            logs.postpone_upkeep(model, max(interval, _REST_PER_WORK * (time.monotonic() - began)))
