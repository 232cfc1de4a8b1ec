"""The epochs of the jobs last looked at. They never change, so a live page reads only the new ones."""

import numpy as np

from backprop.wire import Array
from backpropd.core.jobs import Jobs
from backpropd.core.threads import Pool
from backpropd.limits import MIB

_MOST_JOBS, _MOST_BYTES = 32, 64 * MIB


class Histories:
    def __init__(self, jobs: Jobs, work: Pool) -> None:
        self._jobs, self._work = jobs, work
        self._kept: dict[str, Array] = {}  # the least recently used first

    async def of(self, job: str) -> Array:
        history = self._kept.get(job, np.empty((0, 4)))
        newer = await self._jobs.history(job, int(history[-1, 0]) if len(history) else 0)
        if len(newer):
            history = await self._work(lambda: np.concatenate([history, newer]))
        self._kept.pop(job, None)
        self._kept[job] = history
        while len(self._kept) > _MOST_JOBS or sum(kept.nbytes for kept in self._kept.values()) > _MOST_BYTES:
            del self._kept[next(iter(self._kept))]
        return history
