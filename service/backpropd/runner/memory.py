"""Kills a worker before memory runs out. Under Kubernetes, the kernel would kill the whole container."""

import asyncio
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass

from backpropd.config.limits import GIB
from backpropd.config.machine import private_memory, usable_memory
from backpropd.processes.child import Child
from backpropd.store.jobs.ticket import Ticket

_CEILING = 0.9  # the rest is for the kernel, for mapped files, and for what is allocated between two checks
_WORTH_KILLING = 0.02  # of all memory: killing a worker that has grown by less would free nothing
_ALLOCATED_PER_CORE_SECOND = 2 * GIB
_SHORTEST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 1


@dataclass(eq=False)
class Worker:
    """A worker that is ready, as the server sees it."""

    child: Child
    idle_bytes: int  # its memory before its first job
    ticket: Ticket | None = None  # while it is busy
    overgrown_bytes: int = 0  # how much it had grown, if it was killed for that

    @property
    def estimated_bytes(self) -> int:
        return self.ticket.memory_bytes if self.ticket else 0


async def guard_memory(workers: Collection[Worker], other_bytes: Callable[[], int], cores: int) -> None:
    """Runs until cancelled, and checks more often as memory gets short."""
    total = usable_memory()
    while True:
        held = {worker: worker.child.memory() for worker in workers if not worker.overgrown_bytes}
        free = _CEILING * total - private_memory(os.getpid()) - other_bytes() - sum(held.values())
        growth = {worker: size - worker.idle_bytes for worker, size in held.items()}
        grown = [worker for worker in held if growth[worker] > _WORTH_KILLING * total]
        if free < 0 and grown:
            worst = max(grown, key=lambda worker: growth[worker] - worker.estimated_bytes)
            worst.overgrown_bytes = growth[worst]
            worst.child.kill(f"it was stopped at {growth[worst] >> 20:,} MiB, as the server's memory ran out")
        seconds_to_fill = free / (cores * _ALLOCATED_PER_CORE_SECOND)
        await asyncio.sleep(min(max(seconds_to_fill, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
