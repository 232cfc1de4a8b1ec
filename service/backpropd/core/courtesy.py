"""Keeps a large upload out of the way of predictions, for as long as there are any.

Without them it is read on threads, which is sooner done, but shares the interpreter and takes every core.
"""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from backprop.errors import BackpropError, ResourceExhausted
from backpropd.config import logs
from backpropd.config.faults import explain
from backpropd.config.limits import MIB
from backpropd.config.machine import private_memory
from backpropd.config.settings import Settings
from backpropd.core.board import Board
from backpropd.core.children import cause_of, child, line_to_parent
from backpropd.store import Store

P = ParamSpec("P")
T = TypeVar("T")

_LARGE_BYTES = 32 * MIB  # a smaller file is read in less time than a process takes to start
_RECENT_SECONDS = 10
_PAUSE_SECONDS, _BYTES_A_PAUSE = 0.001, MIB // 8  # the event loop has no shorter pause
_LOOK_SECONDS = 0.05
_NICENESS = 5  # as the workers'


class Courtesy:
    def __init__(self, settings: Settings, board: Board) -> None:
        self._settings = settings
        self._predicted_at = board.amount("time of the last prediction")
        self.memory = board.amount("bytes of readers")

    def note_prediction(self) -> None:
        self._predicted_at.own = time.monotonic_ns()

    def is_due(self, upload_bytes: int) -> bool:
        if upload_bytes <= _LARGE_BYTES or not (last := max(self._predicted_at.column)):
            return False
        return time.monotonic_ns() - last < _RECENT_SECONDS * 1e9

    async def pause_after(self, part_bytes: int, upload_bytes: int) -> None:
        """A sender on a fast link would otherwise keep the event loop and a core to itself."""
        pauses = upload_bytes // _BYTES_A_PAUSE - (upload_bytes - part_bytes) // _BYTES_A_PAUSE
        if pauses and self.is_due(upload_bytes):
            await asyncio.sleep(pauses * _PAUSE_SECONDS)

    async def apart(
        self, scratch: Path, work: Callable[Concatenate[Store, P], T], *arguments: P.args, **_: P.kwargs
    ) -> T:
        """`work` in a process of its own, which leaves a core free. Cancelling this kills it."""
        async with child(__name__) as (process, line):
            _step_back(process.pid)
            line.tell(self._settings, scratch, work, arguments)
            hearing, held = asyncio.create_task(line.hear()), 0
            try:
                while not (await asyncio.wait([hearing], timeout=_LOOK_SECONDS))[0]:
                    before, held = held, private_memory(process.pid)
                    self.memory.own += held - before
            finally:
                self.memory.own -= held
                hearing.cancel()
            if (report := hearing.result()) is None:
                raise ResourceExhausted(f"the file's reader died: {cause_of(await process.wait())}")
        outcome: T = report[0]
        if isinstance(outcome, BackpropError):
            raise outcome
        return outcome


def _step_back(pid: int) -> None:
    """A low priority is not enough: once the kernel gives it a core, it has that for milliseconds."""
    os.setpriority(os.PRIO_PROCESS, pid, max(os.getpriority(os.PRIO_PROCESS, pid), _NICENESS))
    if hasattr(os, "sched_setaffinity") and (all_but_one := sorted(os.sched_getaffinity(0))[1:]):
        os.sched_setaffinity(pid, all_but_one)


async def _work_for_parent() -> None:
    line = await line_to_parent()
    settings, scratch, work, arguments = await line.hear() or os._exit(0)
    logs.configure(settings.log_level)

    def outcome() -> Any:
        try:
            return work(Store(settings.location, scratch), *arguments)
        except Exception as error:
            return explain(error)

    working = asyncio.create_task(asyncio.to_thread(outcome))
    working.add_done_callback(lambda done: line.tell(done.result()))
    await line.hear()  # until the parent has the outcome, or has died
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_work_for_parent())
