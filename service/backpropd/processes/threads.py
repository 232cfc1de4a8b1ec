"""Thread pools for work that would block the event loop. Each kind has its own, so none starves another."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

from backprop.errors import DeadlineExceeded
from backpropd.config.cancellation import cancellation_check
from backpropd.config.limits import MIB
from backpropd.processes.counters import SharedCounters, SharedSemaphore

P = ParamSpec("P")
T = TypeVar("T")
_Semaphore = asyncio.Semaphore | SharedSemaphore

# An input counts as large once it is known to unpack to more than this, or one step has taken longer.
_SMALL_BYTES = 16 * MIB
_SMALL_SECONDS = 2
# How many are worked on at one time. Each may take memory in proportion to its size.
_LARGE_INPUTS = 2
_LARGE_STREAMS = 4
_INPUT_THREADS = 128  # most of them only ever wait for a permit


class _Cancellation:
    is_requested = False

    def check(self, _unpacked_bytes: float = 0) -> None:
        if self.is_requested:
            raise DeadlineExceeded("the caller has gone")


class ThreadPool:
    """Work that is cancelled never starts, or stops at its next cancellation check."""

    def __init__(self, name: str, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, name)

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        cancellation = _Cancellation()
        try:
            return await self.start(partial(work, *args, **kwargs), cancellation.check)
        finally:
            cancellation.is_requested = True

    def start(self, work: Callable[[], T], check: Callable[[float], None]) -> asyncio.Future[T]:
        context = contextvars.copy_context()
        context.run(cancellation_check.set, check)
        return asyncio.get_running_loop().run_in_executor(self._executor, context.run, work)


class InputRunner:
    """Runs the steps of the work on one input, each under a permit.

    It takes a permit for small inputs at first, and trades that for a large one if the input proves large.
    """

    def __init__(
        self,
        pool: ThreadPool,
        small: _Semaphore,
        large: _Semaphore,
        size_bytes: int,
        *,
        keeps_large_permit: bool,
    ) -> None:
        self._pool = pool
        self._small = small
        self._large = large
        self._keeps_large_permit = keeps_large_permit  # between steps
        self._loop = asyncio.get_running_loop()
        self._is_large = size_bytes > _SMALL_BYTES
        self._permit_from: _Semaphore | None = None
        self._trading: asyncio.Task[None] | None = None
        self._cancellation = _Cancellation()
        self._step_began = 0.0

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if not self._permit_from:
            await self._acquire(self._large if self._is_large else self._small)
        self._step_began = time.monotonic()
        step = self._pool.start(partial(work, *args, **kwargs), self._check)
        try:
            return await asyncio.shield(step)
        except asyncio.CancelledError:
            self._cancellation.is_requested = True
            if self._trading:
                self._trading.cancel()
            await asyncio.gather(step, return_exceptions=True)  # until then it uses its memory and its files
            raise
        finally:
            if not (self._is_large and self._keeps_large_permit):
                self.release()

    def release(self) -> None:
        if self._permit_from:
            self._permit_from.release()
            self._permit_from = None

    async def _acquire(self, semaphore: _Semaphore) -> None:
        await semaphore.acquire()
        self._permit_from = semaphore

    def _check(self, unpacked_bytes: float) -> None:
        """The cancellation check of a step. It runs on the step's thread."""
        self._cancellation.check()
        if self._is_large:
            return
        if unpacked_bytes > _SMALL_BYTES or time.monotonic() - self._step_began > _SMALL_SECONDS:
            self._is_large = True
            asyncio.run_coroutine_threadsafe(self._trade_permit(), self._loop).result()

    async def _trade_permit(self) -> None:
        self._cancellation.check()
        self._trading = asyncio.current_task()
        self.release()
        try:
            await self._acquire(self._large)
        except asyncio.CancelledError:
            self._cancellation.check()
            raise


class Threads:
    def __init__(self, cores: int, counters: SharedCounters) -> None:
        self.store = ThreadPool("store", 12)
        self.lookup = ThreadPool("lookup", 3)  # the store calls that predictions wait for
        self.compute = ThreadPool("compute", cores + 2)  # work that is known to be brief
        self.heavy = ThreadPool("heavy", max(cores, 2))  # large messages, which take many times their size
        self.live = ThreadPool("live", cores)
        self._inputs = ThreadPool("input", _INPUT_THREADS)
        self._small = asyncio.Semaphore(cores + 2)
        self._large = SharedSemaphore(counters, "large inputs", _LARGE_INPUTS)
        self._large_streams = SharedSemaphore(counters, "large streams", _LARGE_STREAMS)

    def for_input(self, size_bytes: int) -> InputRunner:
        """For work on a whole table or model file."""
        return InputRunner(self._inputs, self._small, self._large, size_bytes, keeps_large_permit=False)

    @asynccontextmanager
    async def large_input_permit(self) -> AsyncIterator[None]:
        """For work on a large input in another process."""
        await self._large.acquire()
        try:
            yield
        finally:
            self._large.release()

    @contextmanager
    def for_stream(self, size_bytes: int) -> Iterator[InputRunner]:
        """For a file that stays open while its caller reads replies. It must not hold up uploads."""
        runner = InputRunner(
            self._inputs, self._small, self._large_streams, size_bytes, keeps_large_permit=True
        )
        try:
            yield runner
        finally:
            runner.release()
