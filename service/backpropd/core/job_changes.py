"""Wakes the watchers of jobs. Workers write to the store, and one periodic query serves all watchers."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backprop.errors import BackpropError
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import Threads
from backpropd.store import Store

_TICK_SECONDS = 0.05


class Subscription:
    def __init__(self) -> None:
        self.revision: int | None = None
        self.changed = asyncio.Event()

    async def wait(self, seen_revision: int, seconds: float) -> None:
        """Return when the job may have changed, or after `seconds`."""
        self.revision = seen_revision
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.changed.wait()
        self.revision = None
        self.changed.clear()


class JobChanges:
    def __init__(self, store: Store, threads: Threads, ipc: Ipc) -> None:
        self._schedule = store.schedule
        self._threads = threads
        self._subscriptions: defaultdict[str, set[Subscription]] = defaultdict(set)
        self._poller: asyncio.Task[None] | None = None
        self.announce = ipc.everywhere(self._announce)

    @contextmanager
    def subscribe(self, job: str) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions[job].add(subscription)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            yield subscription
        finally:
            self._subscriptions[job].remove(subscription)
            if not self._subscriptions[job]:
                del self._subscriptions[job]

    def _announce(self, job: str) -> None:
        """Wake the watchers of a job that this server has changed, without waiting for the next query."""
        for subscription in self._subscriptions.get(job, ()):
            subscription.changed.set()

    def announce_all(self) -> None:
        for job in self._subscriptions:
            self._announce(job)

    async def _poll(self) -> None:
        await asyncio.sleep(_TICK_SECONDS)
        while self._subscriptions:
            with suppress(BackpropError):  # each watcher finds the store down at its next heartbeat
                revisions = await self._threads.store(self._schedule.revisions, list(self._subscriptions))
                for job, subscriptions in self._subscriptions.items():
                    for subscription in subscriptions:
                        if subscription.revision not in (None, revisions.get(job)):
                            subscription.changed.set()
            await asyncio.sleep(_TICK_SECONDS)
