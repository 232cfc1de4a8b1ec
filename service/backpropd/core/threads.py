"""Threads for work that would block the event loop, kept apart so that no kind of work starves another."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

from backprop.errors import DeadlineExceeded
from backpropd.config.limits import MIB
from backpropd.config.pace import watcher
from backpropd.processes.counters import SharedCounters, SharedSemaphore

P = ParamSpec("P")
T = TypeVar("T")
_Lane = asyncio.Semaphore | SharedSemaphore

# An input is large once it is known to unpack to more than this, or has taken longer.
_SMALL_BYTES, _SMALL_SECONDS = 16 * MIB, 2
_LARGE_INPUTS, _LARGE_STREAMS = 2, 4  # at one time: each may take memory in proportion to its size
_INPUT_THREADS = 128  # most only ever wait for a turn


class _Caller:
    has_gone = False

    def check(self, _: float = 0) -> None:
        if self.has_gone:
            raise DeadlineExceeded("the caller has gone")


class Pool:
    """Work that is cancelled never starts, or stops when it next calls `pace`."""

    def __init__(self, name: str, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, name)

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        caller = _Caller()
        try:
            return await self.start(partial(work, *args, **kwargs), caller.check)
        finally:
            caller.has_gone = True

    def start(self, work: Callable[[], T], watch: Callable[[float], None]) -> asyncio.Future[T]:
        context = contextvars.copy_context()
        context.run(watcher.set, watch)
        return asyncio.get_running_loop().run_in_executor(self._executor, context.run, work)


class Turns:
    """Runs the steps of one input's work: among small inputs, until it proves to be a large one."""

    def __init__(self, pool: Pool, small: _Lane, large: _Lane, size_bytes: int) -> None:
        self._pool, self._small, self._large = pool, small, large
        self._loop = asyncio.get_running_loop()
        self._is_large = size_bytes > _SMALL_BYTES
        self._held: _Lane | None = None
        self._changing: asyncio.Task[None] | None = None
        self._caller = _Caller()
        self._step_began = 0.0
        self.keeps_large_turn = False

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if not self._held:
            await self._take(self._large if self._is_large else self._small)
        self._step_began = time.monotonic()
        step = self._pool.start(partial(work, *args, **kwargs), self._watch)
        try:
            return await asyncio.shield(step)
        except asyncio.CancelledError:
            self._caller.has_gone = True
            if self._changing:
                self._changing.cancel()
            await asyncio.gather(step, return_exceptions=True)  # it has its memory and its files until then
            raise
        finally:
            if not (self._is_large and self.keeps_large_turn):
                self.release()

    def release(self) -> None:
        if self._held:
            self._held.release()
            self._held = None

    async def _take(self, lane: _Lane) -> None:
        await lane.acquire()
        self._held = lane

    def _watch(self, unpacked_bytes: float) -> None:
        self._caller.check()
        if self._is_large:
            return
        if unpacked_bytes > _SMALL_BYTES or time.monotonic() - self._step_began > _SMALL_SECONDS:
            self._is_large = True
            asyncio.run_coroutine_threadsafe(self._change_lanes(), self._loop).result()

    async def _change_lanes(self) -> None:
        self._caller.check()
        self._changing = asyncio.current_task()
        self.release()
        try:
            await self._take(self._large)
        except asyncio.CancelledError:
            self._caller.check()
            raise


class Threads:
    def __init__(self, cores: int, counters: SharedCounters) -> None:
        self.store = Pool("store", 12)
        self.lookup = Pool("lookup", 3)  # the store calls that predictions wait for
        self.compute = Pool("compute", cores + 2)  # for what is known to be brief
        self.heavy = Pool("heavy", max(cores, 2))  # large messages, which take many times their size
        self.live = Pool("live", cores)
        self._inputs = Pool("input", _INPUT_THREADS)
        self._small = asyncio.Semaphore(cores + 2)
        self._large = SharedSemaphore(counters, "large inputs", _LARGE_INPUTS)
        self._large_streams = SharedSemaphore(counters, "large streams", _LARGE_STREAMS)

    def for_input(self, size_bytes: int) -> Turns:
        """For work on a whole table or model file."""
        return Turns(self._inputs, self._small, self._large, size_bytes)

    @asynccontextmanager
    async def large_turn(self) -> AsyncIterator[None]:
        """For such work in another process."""
        await self._large.acquire()
        try:
            yield
        finally:
            self._large.release()

    @contextmanager
    def for_stream(self, size_bytes: int) -> Iterator[Turns]:
        """For a file that stays open while its caller takes replies, which must not hold up uploads."""
        turns = Turns(self._inputs, self._small, self._large_streams, size_bytes)
        turns.keeps_large_turn = True
        try:
            yield turns
        finally:
            turns.release()
