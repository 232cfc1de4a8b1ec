"""Saves the rows of live calls every few seconds. What cannot be saved is dropped, and counted."""

import asyncio
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

import structlog

from backprop.errors import FailedPrecondition, NotFound, ResourceExhausted
from backpropd.config.faults import public_error
from backpropd.config.limits import MIB
from backpropd.core.answers import Answer
from backpropd.core.cache import LoadedVersion
from backpropd.core.log import open_log
from backpropd.core.log.buffer import RowBuffer
from backpropd.core.log.metrics import LOGGED, LogMetrics
from backpropd.processes.ipc import Ipc
from backpropd.processes.threads import ThreadPool
from backpropd.store import Scope, Store

_SAVE_SECONDS = 5
_SAVE_BYTES = 16 * MIB  # so much is saved at once
_MOST_BYTES = 128 * MIB
_PATIENCE_SECONDS = 2  # for which a stream waits for a save, before the store counts as away
_WRITERS = 4

_ProjectModel = tuple[str, str]


class LogRecorder:
    def __init__(self, store: Store, metrics: LogMetrics, ipc: Ipc) -> None:
        self.save_everywhere = ipc.everywhere(self.save)
        self._store = store
        self._show = ipc.on_main(metrics.count_rows)
        self._writers = ThreadPool("log", _WRITERS)
        self._loop = asyncio.get_running_loop()
        self._is_due = asyncio.Event()
        self._saving = asyncio.Lock()
        self._store_is_away = False
        self._uncounted: defaultdict[_ProjectModel, Counter[str]] = defaultdict(Counter)  # in the store
        self._lock = threading.Lock()  # for the rest
        self._buffers: dict[tuple[str, str, tuple[str, ...]], RowBuffer] = {}
        self._refused: Counter[_ProjectModel] = Counter()
        self._new_bytes = 0
        self._saving_bytes = 0

    def record(self, answer: Answer) -> None:
        """Any thread may call this."""
        loaded = answer.loaded
        place = loaded.project, loaded.version, loaded.log_key
        with self._lock:
            held = self._new_bytes
            if held + self._saving_bytes > _MOST_BYTES:
                self._refused[_model_of(loaded)] += answer.inputs.row_count
                return
            buffer = self._buffers.get(place)
            if buffer is None:
                buffer = self._buffers[place] = RowBuffer(answer)
            self._new_bytes += buffer.add(answer)
            if held < _SAVE_BYTES <= self._new_bytes:
                self._loop.call_soon_threadsafe(self._is_due.set)

    async def keep_up(self) -> None:
        """A file can be answered faster than it is saved, so it waits here, unless the store is away."""
        if self._new_bytes < 2 * _SAVE_BYTES or self._store_is_away:
            return
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS), self._saving:
                pass
        except TimeoutError:
            self._store_is_away = True

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SAVE_SECONDS):
                    await self._is_due.wait()
            await self.save()

    async def save(self) -> None:
        """A caller that leaves does not stop it."""
        await asyncio.shield(self._save())

    async def _save(self) -> None:
        async with self._saving:
            with self._lock:
                buffers = [buffer for buffer in self._buffers.values() if buffer.row_count]
                refused = self._refused
                self._saving_bytes = self._new_bytes
                self._buffers = {}
                self._refused = Counter()
                self._new_bytes = 0
                self._is_due.clear()
            results = await asyncio.gather(*(self._writers(self._write, buffer) for buffer in buffers))
            self._saving_bytes = 0
            if results:
                self._store_is_away = any("store" in result for result in results)
            for buffer, result in zip(buffers, results, strict=True):
                await self._count(_model_of(buffer.loaded), result)
            for model, rows in refused.items():
                await self._count(model, {"backlog": rows})
            if self._uncounted:
                await self._writers(self._store_counts)

    def _write(self, buffer: RowBuffer) -> Mapping[str, int]:
        """How many of its rows were logged, and how many were dropped for each cause."""
        project, model = _model_of(buffer.loaded)
        try:
            with open_log(self._store, Scope(project), model) as log:
                return log.add_predictions(buffer)
        except (NotFound, FailedPrecondition):  # the log has been deleted
            return {}
        except Exception as raised:
            error = public_error(raised)
        cause = "store"
        if isinstance(error, ResourceExhausted):
            cause = "quota" if error.field == "quota" else "disk_full"
        return {cause: buffer.row_count}

    async def _count(self, model: _ProjectModel, result: Mapping[str, int]) -> None:
        dropped = {cause: rows for cause, rows in result.items() if rows and cause != LOGGED}
        if dropped:
            self._uncounted[model].update(dropped)
            structlog.get_logger().warning(
                "predictions not logged", project=model[0], model=model[1], **dropped
            )
        await self._show(*model, result)

    def _store_counts(self) -> None:
        """Those that the store does not take now are kept for the next save."""
        for (project, model), dropped in [*self._uncounted.items()]:
            try:
                self._store.within(Scope(project)).logs.count_dropped(model, dropped)
            except (NotFound, FailedPrecondition):
                pass
            except Exception as error:
                public_error(error)  # this logs it, if it is a fault of ours
                return
            del self._uncounted[project, model]


def _model_of(loaded: LoadedVersion) -> _ProjectModel:
    return loaded.project, loaded.version.partition("@")[0]
