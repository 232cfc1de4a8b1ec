"""Stops a worker before memory runs out. Under Kubernetes, the kernel would kill the whole container."""

import asyncio
import os
from collections.abc import Callable, Collection

from backpropd.config.limits import GIB
from backpropd.config.machine import private_memory, usable_memory
from backpropd.runner.handle import Handle

_CEILING = 0.9  # the rest is for the kernel, for mapped files, and for what is taken between two looks
_WORTH_STOPPING = 0.02  # of all memory: ending a worker that has grown by less would free nothing
_FILLED_PER_CORE_SECOND = 2 * GIB
_SOONEST_SECONDS, _LATEST_SECONDS = 0.01, 1


async def guard_memory(workers: Collection[Handle], other_bytes: Callable[[], int], cores: int) -> None:
    """Runs until cancelled, and looks more often as room gets short."""
    total = usable_memory()
    while True:
        held = {
            worker: private_memory(worker.process.pid) for worker in workers if not worker.overgrown_bytes
        }
        room = _CEILING * total - private_memory(os.getpid()) - other_bytes() - sum(held.values())
        growth = {worker: size - worker.idle_bytes for worker, size in held.items()}
        if room < 0 and (grown := [worker for worker in held if growth[worker] > _WORTH_STOPPING * total]):
            worst = max(grown, key=lambda worker: growth[worker] - _estimate(worker))
            worst.overgrown_bytes = growth[worst]
            worst.kill()
        soonest_full = room / (cores * _FILLED_PER_CORE_SECOND)
        await asyncio.sleep(min(max(soonest_full, _SOONEST_SECONDS), _LATEST_SECONDS))


def _estimate(worker: Handle) -> int:
    return worker.ticket.memory_bytes if worker.ticket else 0
