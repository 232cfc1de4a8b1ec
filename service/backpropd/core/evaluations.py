"""Measuring versions on a table: their scores, a comparison, and drift."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.core.access import Role
from backpropd.core.answers import NO_OPTIONS, row_bytes
from backpropd.core.batches import upload_batches
from backpropd.core.cache import LoadedVersion, ModelCache
from backpropd.core.context import RequestContext
from backpropd.core.drift_monitor import DriftMonitor
from backpropd.core.sizing import HELD_OUTPUT_BYTES, split_to_fit
from backpropd.core.uploads import SentTable, Uploads
from backpropd.evaluation import drift, evaluate
from backpropd.evaluation.comparison import Contender, compare
from backpropd.evaluation.entities import Reader
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.tables import Batch, Conformer, Frame

T = TypeVar("T")
Table = SentTable | str  # or the name of a dataset

_MAX_COMPARED = 8
_BLOCK_CELLS = 2**23  # of a stored table, which may not fit in memory


class EvaluationService:
    def __init__(
        self, store: Store, cache: ModelCache, uploads: Uploads, monitor: DriftMonitor, threads: Threads
    ) -> None:
        self._store = store
        self._cache = cache
        self._uploads = uploads
        self._monitor = monitor
        self._threads = threads

    async def evaluate(
        self, call: RequestContext, reference: str, table: Table, threshold: float | None = None
    ) -> pb.Evaluation:
        loaded = await self._cache.get(call, reference)
        rules = loaded.decisions.rules(threshold)
        evaluation = await self._measure(
            call, loaded, table, lambda read: evaluate(loaded.model, read(loaded.conformer), rules)
        )
        evaluation.version = loaded.version
        return evaluation

    async def compare(self, call: RequestContext, references: Sequence[str], table: Table) -> pb.Comparison:
        contenders, widest = await self._contenders(call, references)
        return await self._measure(call, widest, table, partial(compare, contenders))

    async def drift(self, call: RequestContext, reference: str, table: Table) -> pb.Drift:
        loaded = await self._cache.get(call, reference)
        loaded.decisions.needed_profile()  # so that a version without one is refused before the upload
        report = await self._measure(
            call,
            loaded,
            table,
            lambda read: drift.measure(loaded.decisions, read(loaded.conformer)),
            labelled=False,
        )
        report.version = loaded.version
        return report

    async def recent_drift(self, call: RequestContext, reference: str) -> pb.Drift:
        """The drift of the version's recent live calls."""
        loaded = await self._cache.get(call, reference)
        report = await self._monitor.recent(loaded)
        report.version = loaded.version
        return report

    async def _measure(
        self,
        call: RequestContext,
        widest: LoadedVersion,
        table: Table,
        measure: Callable[[Reader], T],
        *,
        labelled: bool = True,
    ) -> T:
        """`measure` may read the table as often as it needs, in batches whose answers take little memory."""

        def measure_on(batches: Reader) -> T:
            answer_bytes = row_bytes(widest, NO_OPTIONS)
            return measure(
                lambda conformer: (
                    part
                    for batch in batches(conformer)
                    for part in split_to_fit(batch, answer_bytes, HELD_OUTPUT_BYTES)
                )
            )

        if isinstance(table, str):
            call.caller.require(Role.TRAIN)
            records = self._store.within(call.scope).datasets
            size = (await self._threads.store(records.get, table, "dataset")).size_bytes
            return await self._threads.for_input(size)(
                lambda: measure_on(partial(_stored_batches, records.load(table), labelled))
            )
        async with self._uploads.receive(call, table.parts) as upload:

            def sent_batches(conformer: Conformer) -> Iterator[Batch]:
                reading = widest._replace(conformer=conformer, written=None)
                return upload_batches(reading, upload, table.options, labelled=labelled)

            return await self._threads.for_input(upload.size)(measure_on, sent_batches)

    async def _contenders(
        self, call: RequestContext, references: Sequence[str]
    ) -> tuple[list[Contender], LoadedVersion]:
        """Also returns the version whose answers take the most memory."""
        if not 2 <= len(references) <= _MAX_COMPARED:
            raise InvalidArgument(f"compare 2 to {_MAX_COMPARED} versions, not {len(references):,}", "models")
        versions = [await self._cache.get(call, reference) for reference in references]
        contenders = [Contender(loaded.version, loaded.model, loaded.conformer) for loaded in versions]
        return contenders, max(versions, key=lambda loaded: loaded.row_numbers)


def _stored_batches(frame: Frame, labelled: bool, conformer: Conformer) -> Iterator[Batch]:
    block_rows = max(1, _BLOCK_CELLS // len(frame.fields))
    for start in range(0, frame.row_count, block_rows):
        yield conformer.frame(frame.take(slice(start, start + block_rows)), labelled=labelled)
