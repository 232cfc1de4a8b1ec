"""Numbers that all of a server's serving processes see, so that its limits and metrics are the server's.

Each process writes only its own row, so there is no lock that a dying one could keep.
"""

import asyncio
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_AMOUNTS, _COUNTS = 32, 8160
_ROW = _AMOUNTS + _COUNTS
_NUMBER_BYTES = 8
_POLL_SECONDS = 0.005


class Amount:
    """What the processes hold of something at present. A process that dies holds none."""

    def __init__(self, column: memoryview, row: int) -> None:
        self.column, self._row = column, row

    @property
    def own(self) -> int:
        return self.column[self._row]

    @own.setter
    def own(self, amount: int) -> None:
        self.column[self._row] = amount

    @property
    def total(self) -> int:
        """To keep a limit, add to `own` first and then read this: of two rivals, one sees the other."""
        return sum(self.column)

    @contextmanager
    def one_more(self) -> Iterator[int]:
        """Gives the total with it."""
        self.own += 1
        try:
            yield self.total
        finally:
            self.own -= 1


class Counts:
    """Numbers that only grow. A process goes on from those of the one that it replaces."""

    def __init__(self, rows: list[memoryview], row: int) -> None:
        self._rows, self.own = rows, rows[row]

    def totals(self) -> list[int]:
        return [sum(column) for column in zip(*self._rows, strict=True)]


class Board:
    """Places are given out in the order in which names are first asked for, the same in every process."""

    def __init__(self, rows: int = 1, row: int = 0, descriptor: int = -1) -> None:
        """Without a descriptor this makes the memory, which is not a file and so needs no room on a disk."""
        size = rows * _ROW * _NUMBER_BYTES
        if rows > 1 and descriptor < 0:
            descriptor = os.memfd_create("backprop-board")
            os.ftruncate(descriptor, size)
        self.rows, self.descriptor, self._row = rows, descriptor, row
        self._numbers = memoryview(mmap.mmap(descriptor, size)).cast("q")
        self._free_amounts, self._first_free_count = iter(range(_AMOUNTS)), _AMOUNTS
        self.amount, self.counts = cache(self._new_amount), cache(self._new_counts)

    def forget(self, row: int) -> None:
        """What a dead process held."""
        for place in range(_AMOUNTS):
            self._numbers[row * _ROW + place] = 0

    def _new_amount(self, name: str) -> Amount:
        return Amount(self._numbers[next(self._free_amounts) :: _ROW], self._row)

    def _new_counts(self, name: str, size: int) -> Counts:
        start, self._first_free_count = self._first_free_count, self._first_free_count + size
        assert self._first_free_count <= _ROW
        starts = range(start, len(self._numbers), _ROW)
        return Counts([self._numbers[start : start + size] for start in starts], self._row)


class SharedSemaphore:
    """Among all the processes, in the order of asking."""

    def __init__(self, board: Board, name: str, size: int) -> None:
        self._held, self._waiting_since = board.amount(name), board.amount(f"waiting for {name}")
        self._size, self._line = size, asyncio.Lock()

    async def acquire(self) -> None:
        since = time.monotonic_ns()
        async with self._line:
            self._waiting_since.own = since
            try:
                while not self._take(since):  # noqa: ASYNC110 - another process cannot announce a release
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                self._waiting_since.own = 0

    def release(self) -> None:
        self._held.own -= 1

    def _take(self, since: int) -> bool:
        if any(0 < other < since for other in self._waiting_since.column):
            return False
        self._held.own += 1
        if is_over := self._held.total > self._size:
            self.release()
        return not is_over
