"""Live networks, and the trace of one step."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd import training
from backpropd.config.names import checked
from backpropd.core.cache import LoadedVersion, ModelCache
from backpropd.core.context import RequestContext
from backpropd.core.decoding import cells_of
from backpropd.core.versions import publication
from backpropd.model.inspection.trace import trace_layers, trace_model
from backpropd.processes.counters import SharedCounters
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.tables.formats.wire_rows import row_count

T = TypeVar("T")

_INLINE_WORK = 100_000  # rows times parameters: less than the hop to a thread would cost


class LiveSession:
    """One live network. Its caller makes one call at a time."""

    def __init__(
        self, name: str, source: str, network: training.LiveNetwork, store: Store, threads: Threads
    ) -> None:
        self.network = network
        self._name = name
        self._source = source
        self._store = store
        self._threads = threads
        self._parameters = network.describe(False).parameter_count

    async def step(self, inputs: Array, targets: Array) -> tuple[Array, float]:
        return await self._run(len(inputs), lambda: self.network.step(inputs, targets))

    async def output(self, inputs: Array, targets: Array | None) -> tuple[Array, float]:
        return await self._run(len(inputs), lambda: self.network.output(inputs, targets))

    async def describe(self, neurons: bool) -> pb.Description:
        return await self._run(1, lambda: self.network.describe(neurons))

    async def commit(self, call: RequestContext) -> pb.Version:
        def publish() -> pb.Version:
            version, tensors = publication(self._name, self.network.model().tensors())
            version.lineage.author = call.caller.name
            version.lineage.parent = self._source
            return self._store.within(call.scope).models.publish(version, tensors)

        return await self._threads.store(publish)

    async def _run(self, rows: int, work: Callable[[], T]) -> T:
        return work() if rows * self._parameters < _INLINE_WORK else await self._threads.live(work)


class LearningService:
    def __init__(self, store: Store, cache: ModelCache, threads: Threads, counters: SharedCounters) -> None:
        self._store = store
        self._cache = cache
        self._threads = threads
        self._open = counters.gauge("live networks")

    @asynccontextmanager
    async def session(self, call: RequestContext, start: pb.StartLearning) -> AsyncIterator[LiveSession]:
        name = checked(start.model, "model")
        with self._open.incremented() as count:
            call.limits.check("live_networks", count, "live networks")
            source = await self._cache.get(call, start.start_from) if start.start_from else None
            model = source.model if source else None
            network = await self._threads.live(training.LiveNetwork, start, model, call.limits)
            yield LiveSession(name, source.version if source else "", network, self._store, self._threads)

    async def trace(self, call: RequestContext, request: pb.TraceStepRequest) -> pb.Trace:
        if bool(request.model) == bool(request.layers):
            raise InvalidArgument("give either layers or a model to trace", "layers")
        if request.layers:
            return await self._threads.live(trace_layers, request, call.limits)
        return await self._threads.live(
            self._trace_version, call, await self._cache.get(call, request.model), request
        )

    def _trace_version(
        self, call: RequestContext, loaded: LoadedVersion, request: pb.TraceStepRequest
    ) -> pb.Trace:
        row = request.row if request.HasField("row") else pb.Rows(samples=[request.sample])
        cells = cells_of(row, call.limits)
        if (count := row_count(cells)) != 1:
            raise InvalidArgument(f"a trace follows one row, not {count}", "row")
        batch = loaded.conformer.cells(cells, labelled=True)
        trace = trace_model(loaded.model, batch, request, call.limits)
        trace.version = loaded.version
        return trace
