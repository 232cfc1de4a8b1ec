"""The runner of a single server: it feeds its own workers from the store's queue."""

import asyncio
from contextlib import suppress

import structlog

from backpropd.config.faults import public_error
from backpropd.config.logs import with_cause
from backpropd.processes.threads import Threads
from backpropd.runner.pool import WorkerPool
from backpropd.store import Store
from backpropd.store.jobs.ticket import Ticket

_SWEEP_SECONDS = 2
_RETRY_SECONDS = 0.5


class LocalRunner:
    """The folder's lock makes this the only runner, so a running job unknown to it was interrupted."""

    def __init__(self, store: Store, workers: WorkerPool, threads: Threads) -> None:
        self._schedule = store.schedule
        self._workers = workers
        self._threads = threads
        self._taken: set[str] = set()
        self._wake = asyncio.Event()
        self._draining = False

    def notify(self, ticket: Ticket) -> None:
        self._wake.set()

    def drain(self) -> None:
        self._draining = True
        self._workers.drain()
        self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as running:
            while not self._draining:
                self._wake.clear()
                for ticket in await self._next_tickets():
                    self._taken.add(ticket.name)
                    running.create_task(self._run_one(ticket))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _SWEEP_SECONDS)

    async def _next_tickets(self) -> list[Ticket]:
        if len(self._taken) >= self._workers.size:
            return []
        try:
            tickets = await self._threads.store(self._unfinished)
        except Exception as error:
            structlog.get_logger().warning("the queue cannot be read", error=with_cause(public_error(error)))
            return []
        untaken = {ticket.name: ticket for ticket in tickets if ticket.name not in self._taken}
        return list(untaken.values())[: self._workers.size - len(self._taken)]

    def _unfinished(self) -> list[Ticket]:
        return [*self._schedule.running(), *self._schedule.queued(self._workers.size)]

    async def _run_one(self, ticket: Ticket) -> None:
        if not await self._workers.run(ticket, on_start=self._wake.set) and not self._draining:
            await asyncio.sleep(_RETRY_SECONDS)
        self._taken.remove(ticket.name)
        self._wake.set()
