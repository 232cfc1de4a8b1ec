"""A reader: a child that reads one large upload, at a low priority and with one core left free."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from backprop.errors import BackpropError, ResourceExhausted
from backpropd.config import logs
from backpropd.config.faults import public_error
from backpropd.config.machine import BACKGROUND_NICENESS
from backpropd.config.settings import Settings
from backpropd.processes.child import Child, spawn
from backpropd.processes.counters import SharedCounters
from backpropd.processes.parent import BlockingParent
from backpropd.store import Store

T = TypeVar("T")

_MEMORY_POLL_SECONDS = 0.05


class _Task(NamedTuple):
    settings: Settings
    scratch: Path
    work: Callable[..., Any]
    arguments: Sequence[Any]


class Readers:
    def __init__(self, settings: Settings, counters: SharedCounters) -> None:
        self._settings = settings
        self.memory = counters.gauge("bytes of readers")

    async def run(self, scratch: Path, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(store, *arguments)` in a new reader. Cancelling this kills the reader."""
        async with spawn(__name__) as child:
            _lower_priority(child.pid)
            child.send(_Task(self._settings, scratch, work, arguments))
            outcome: T | BackpropError | None = await self._receive_counting_memory(child)
            if outcome is None:
                raise ResourceExhausted(f"the file's reader died: {await child.cause_of_death()}")
        if isinstance(outcome, BackpropError):
            raise outcome
        return outcome

    async def _receive_counting_memory(self, child: Child) -> Any:
        receiving = asyncio.create_task(child.receive())
        counted = 0
        try:
            while not receiving.done():
                await asyncio.wait([receiving], timeout=_MEMORY_POLL_SECONDS)
                growth = child.memory() - counted
                self.memory.own += growth
                counted += growth
            return receiving.result()
        finally:
            self.memory.own -= counted
            receiving.cancel()


def _lower_priority(pid: int) -> None:
    """Niceness alone is not enough: once the kernel gives a process a core, it keeps it for milliseconds."""
    os.setpriority(os.PRIO_PROCESS, pid, max(os.getpriority(os.PRIO_PROCESS, pid), BACKGROUND_NICENESS))
    if hasattr(os, "sched_setaffinity") and (all_but_one := sorted(os.sched_getaffinity(0))[1:]):
        os.sched_setaffinity(pid, all_but_one)


def main() -> None:
    parent = BlockingParent()
    task: _Task = parent.receive()
    parent.listen(lambda _: None)  # only to notice the parent's end
    logs.configure(task.settings.log_level)
    try:
        outcome = task.work(Store(task.settings.location, task.scratch), *task.arguments)
    except Exception as error:
        outcome = public_error(error)
    parent.send(outcome)
    os._exit(0)


if __name__ == "__main__":
    main()
