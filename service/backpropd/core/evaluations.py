"""Measuring versions on a table: their scores, a comparison, and drift."""

from collections.abc import AsyncIterator, Iterator, Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.core.access import Role
from backpropd.core.answers import NO_OPTIONS, row_bytes
from backpropd.core.batches import upload_batches
from backpropd.core.cache import LoadedVersion, ModelCache
from backpropd.core.context import RequestContext
from backpropd.core.drift_monitor import DriftMonitor
from backpropd.core.sizing import HELD_OUTPUT_BYTES, split_to_fit
from backpropd.core.uploads import Upload, UploadPart, Uploads
from backpropd.evaluation import drift, evaluate
from backpropd.evaluation.comparison import Contender, compare
from backpropd.processes.threads import Threads
from backpropd.store import Store
from backpropd.tables import Batch, Conformer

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
        self, call: RequestContext, reference: str, parts: AsyncIterator[UploadPart], options: pb.ReadOptions
    ) -> pb.Evaluation:
        loaded = await self._cache.get(call, reference)
        async with self._uploads.receive(call, parts) as upload:
            batches = _small_batches(loaded, upload, options, labelled=True)
            evaluation = await self._threads.for_input(upload.size)(evaluate, loaded.model, batches)
        evaluation.version = loaded.version
        return evaluation

    async def compare(
        self,
        call: RequestContext,
        references: Sequence[str],
        parts: AsyncIterator[UploadPart],
        options: pb.ReadOptions,
    ) -> pb.Comparison:
        contenders, widest = await self._contenders(call, references)
        async with self._uploads.receive(call, parts) as upload:

            def read(conformer: Conformer) -> Iterator[Batch]:
                return _small_batches(widest._replace(conformer=conformer), upload, options, labelled=True)

            return await self._threads.for_input(upload.size)(compare, contenders, read)

    async def compare_on_dataset(
        self, call: RequestContext, references: Sequence[str], name: str
    ) -> pb.Comparison:
        call.caller.require(Role.TRAIN)
        contenders, widest = await self._contenders(call, references)
        records = self._store.within(call.scope).datasets
        size = (await self._threads.store(records.get, name, "dataset")).size_bytes

        def run() -> pb.Comparison:
            frame = records.load(name)
            block_rows = max(1, _BLOCK_CELLS // len(frame.fields))

            def read(conformer: Conformer) -> Iterator[Batch]:
                for start in range(0, frame.row_count, block_rows):
                    batch = conformer.frame(frame.take(slice(start, start + block_rows)))
                    yield from split_to_fit(batch, row_bytes(widest, NO_OPTIONS), HELD_OUTPUT_BYTES)

            return compare(contenders, read)

        return await self._threads.for_input(size)(run)

    async def drift(
        self, call: RequestContext, reference: str, parts: AsyncIterator[UploadPart], options: pb.ReadOptions
    ) -> pb.Drift:
        loaded = await self._cache.get(call, reference)
        loaded.decisions.needed_profile()  # so that a version without one is refused before the upload
        async with self._uploads.receive(call, parts) as upload:
            batches = _small_batches(loaded, upload, options, labelled=False)
            report = await self._threads.for_input(upload.size)(drift.measure, loaded.decisions, batches)
        report.version = loaded.version
        return report

    async def recent_drift(self, call: RequestContext, reference: str) -> pb.Drift:
        """The drift of the version's recent live calls."""
        loaded = await self._cache.get(call, reference)
        report = await self._monitor.recent(loaded)
        report.version = loaded.version
        return report

    async def _contenders(
        self, call: RequestContext, references: Sequence[str]
    ) -> tuple[list[Contender], LoadedVersion]:
        """Also returns the version whose answers take the most memory."""
        if not 2 <= len(references) <= _MAX_COMPARED:
            raise InvalidArgument(f"compare 2 to {_MAX_COMPARED} versions, not {len(references):,}", "models")
        versions = [await self._cache.get(call, reference) for reference in references]
        contenders = [Contender(loaded.version, loaded.model, loaded.conformer) for loaded in versions]
        return contenders, max(versions, key=lambda loaded: loaded.row_numbers)


def _small_batches(
    loaded: LoadedVersion, upload: Upload, options: pb.ReadOptions, *, labelled: bool
) -> Iterator[Batch]:
    """An upload's rows, so few at a time that their answers take little memory."""
    for batch in upload_batches(loaded, upload, options, labelled=labelled):
        yield from split_to_fit(batch, row_bytes(loaded, NO_OPTIONS), HELD_OUTPUT_BYTES)
