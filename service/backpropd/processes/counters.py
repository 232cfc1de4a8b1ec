"""Numbers in shared memory, so that limits and metrics cover all of a server's serving processes.

Each process writes only its own row, so there is no lock that a dying process could leave held.
"""

import asyncio
import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_GAUGES = 32
_COUNTS = 73_696
_ROW_LENGTH = _GAUGES + _COUNTS
_NUMBER_BYTES = 8
_POLL_SECONDS = 0.005
_MFD_CLOEXEC = 1  # see memfd_create(2)


class SharedGauge:
    """How much of something each process holds at present. It drops to 0 when that process dies."""

    def __init__(self, by_process: memoryview, index: int) -> None:
        self.by_process = by_process
        self._index = index

    @property
    def own(self) -> int:
        return self.by_process[self._index]

    @own.setter
    def own(self, amount: int) -> None:
        self.by_process[self._index] = amount

    @property
    def total(self) -> int:
        """To enforce a limit, add to `own` first and then read this. If two race, one sees the other."""
        return sum(self.by_process)

    @contextmanager
    def incremented(self) -> Iterator[int]:
        """Add one for the length of the block. Yields the new total."""
        self.own += 1
        try:
            yield self.total
        finally:
            self.own -= 1


class SharedCounts:
    """Numbers that only grow. A process continues from those of the process that it replaces."""

    def __init__(self, by_process: list[memoryview], index: int) -> None:
        self.by_process = by_process
        self.own = by_process[index]

    def totals(self) -> list[int]:
        return [sum(column) for column in zip(*self.by_process, strict=True)]


class SharedCounters:
    """Names get their places in the order of first use, so every process must ask in the same order."""

    def __init__(self, processes: int = 1, index: int = 0, descriptor: int = -1) -> None:
        """The main process gives no descriptor, and creates the memory."""
        size = processes * _ROW_LENGTH * _NUMBER_BYTES
        if processes > 1 and descriptor < 0:
            descriptor = _create_shared_memory(size)
        self.processes = processes
        self.descriptor = descriptor
        self.index = index
        self._numbers = memoryview(mmap.mmap(descriptor, size)).cast("q")
        self._free_gauges = iter(range(_GAUGES))
        self._first_free_count = _GAUGES
        self.gauge = cache(self._new_gauge)
        self.counts = cache(self._new_counts)

    def clear_gauges(self, index: int) -> None:
        """Release what a dead process held."""
        for place in range(_GAUGES):
            self._numbers[index * _ROW_LENGTH + place] = 0

    def _new_gauge(self, name: str) -> SharedGauge:
        return SharedGauge(self._numbers[next(self._free_gauges) :: _ROW_LENGTH], self.index)

    def _new_counts(self, name: str, size: int) -> SharedCounts:
        first = self._first_free_count
        self._first_free_count += size
        assert self._first_free_count <= _ROW_LENGTH
        starts = range(first, len(self._numbers), _ROW_LENGTH)
        return SharedCounts([self._numbers[start : start + size] for start in starts], self.index)


class SharedSemaphore:
    """A first-come, first-served semaphore across all the processes."""

    def __init__(self, counters: SharedCounters, name: str, size: int) -> None:
        self._held = counters.gauge(name)
        self._waiting_since = counters.gauge(f"waiting for {name}")
        self._size = size
        self._local_queue = asyncio.Lock()

    async def acquire(self) -> None:
        since = time.monotonic_ns()
        async with self._local_queue:
            self._waiting_since.own = since
            try:
                while not self._try_acquire(since):  # noqa: ASYNC110 - other processes cannot signal a release
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                self._waiting_since.own = 0

    def release(self) -> None:
        self._held.own -= 1

    def _try_acquire(self, since: int) -> bool:
        if any(0 < other < since for other in self._waiting_since.by_process):
            return False
        self._held.own += 1
        if self._held.total > self._size:
            self.release()
            return False
        return True


def _create_shared_memory(size: int) -> int:
    """A descriptor of memory that needs no room on any disk.

    This calls the C library, because Pythons built for old systems, as conda's are, lack `os.memfd_create`.
    """
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"backprop-counters", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot create shared memory; try --serving-processes 1")
    os.ftruncate(descriptor, size)
    return descriptor
