"""Threads for a large table's columns. A small table never starts one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from backpropd.config.machine import usable_cores

T = TypeVar("T")
R = TypeVar("R")

_MANY_ROWS = 10_000  # with fewer, threads mostly wait for the GIL
_MAX_THREADS = 4


class ColumnThreads:
    @cached_property
    def _size(self) -> int:
        return min(usable_cores(), _MAX_THREADS)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._size, "reader")

    def map(self, work: Callable[[T], R], columns: Sequence[T], rows: int) -> Iterable[R]:
        """Starts the work, and gives its results, or its first error, in order."""
        if rows < _MANY_ROWS:
            return [work(column) for column in columns]
        return self._pool.map(work, columns)

    def ahead(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """Results in order, of which only a few wait in memory."""
        if len(items) == 1:
            yield work(items[0])
            return
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(self._pool.submit(work, item))
            if len(waiting) > 2 * self._size:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)

    def close(self) -> None:
        if "_pool" in self.__dict__:
            self._pool.shutdown(cancel_futures=True)
