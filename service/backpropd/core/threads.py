"""Threads for work that would block the event loop, in separate pools so that no kind starves another."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_BULK_BYTES = 16 * 2**20


class Pool:
    def __init__(self, name: str, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, name)

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        bound = partial(work, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, contextvars.copy_context().run, bound
        )


class Threads:
    def __init__(self, cores: int) -> None:
        self.store = Pool("store", 12)
        self.lookup = Pool("lookup", 3)  # the store calls that predictions wait for
        self.compute = Pool("compute", cores + 2)
        self.live = Pool("live", cores)
        self._bulk = Pool("bulk", 2)  # each may take memory in proportion to its file

    def for_input(self, size_bytes: int) -> Pool:
        return self._bulk if size_bytes > _BULK_BYTES else self.compute
