"""Answering with a model, and scoring one."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Cells
from backpropd.config.faults import explain
from backpropd.config.limits import MIB, Limits
from backpropd.config.pace import pace
from backpropd.core.answers import PLAIN, Answer, Asks, answer, row_bytes
from backpropd.core.cache import Loaded, ModelCache
from backpropd.core.courtesy import Courtesy
from backpropd.core.decoding import cells_of
from backpropd.core.monitor import Monitor, Sample, new_sample
from backpropd.core.sizing import ExplainBudget, guessed_work, runs, work_of
from backpropd.core.threads import Threads
from backpropd.core.uploads import Part, Upload, Uploads, mixed_forms
from backpropd.evaluation import drift, evaluate
from backpropd.evaluation.comparison import Contender, compare
from backpropd.model.decisions.profile import Seen
from backpropd.tables import Batch, Conformer, FindingTally
from backpropd.tables.formats.wire_rows import row_count
from backpropd.tables.frame import stacked

T = TypeVar("T")
Question = tuple[
    Cells, Callable[[Answer], T], Asks
]  # the rows, how to word the reply, and what else is wanted

# Work is counted in multiplications. Below the first, about half a millisecond, a hop to a thread is not
# worth it. Above the second, others would notice if they had to wait for it.
_INLINE_WORK, _BRIEF_WORK = 20_000_000, 2_000_000_000
_INLINE_BYTES, BRIEF_BYTES = 2**16, MIB  # of text to decode
_REPLY_BYTES = 2 * MIB  # under the 4 MiB that gRPC clients accept by default
_OUTPUT_BYTES = 16 * MIB  # held at a time, where the answers are not all kept
_MOST_COMPARED = 8


class Predictions:
    """`reply` turns an answer into the face's own form, on the thread that computed it."""

    def __init__(
        self,
        cache: ModelCache,
        uploads: Uploads,
        monitor: Monitor,
        courtesy: Courtesy,
        threads: Threads,
        limits: Limits,
    ) -> None:
        self.load = cache.get
        self._uploads = uploads
        self._monitor = monitor
        self._courtesy = courtesy
        self._threads = threads
        self._limits = limits

    async def predict(
        self, source: Loaded, cells: Cells, reply: Callable[[Answer], T], asks: Asks = PLAIN
    ) -> T:
        return await self._run(work_of(source, cells, asks), lambda: self._reply(source, cells, reply, asks))

    async def read_and_predict(self, source: Loaded, text_bytes: int, read: Callable[[], Question[T]]) -> T:
        """`read` decodes a request that holds about so much text."""
        if text_bytes > BRIEF_BYTES:  # in one step, so that no more are decoded than there are threads
            return await self._threads.heavy(lambda: self._reply(source, *read()))
        cells, reply, asks = read() if text_bytes < _INLINE_BYTES else await self._threads.compute(read)
        work = work_of(source, cells, asks, text_bytes)
        if work < _INLINE_WORK:  # the commonest call, by the shortest way
            return self._reply(source, cells, reply, asks)
        return await self._run(work, lambda: self._reply(source, cells, reply, asks))

    async def predict_rows(
        self, source: Loaded, rows: pb.Rows, reply: Callable[[Answer], T], asks: Asks
    ) -> T:
        text_bytes = 0 if rows.HasField("matrix") and not rows.columns else rows.ByteSize()
        return await self.read_and_predict(
            source, text_bytes, lambda: (cells_of(rows, self._limits), reply, asks)
        )

    async def predict_each(
        self,
        source: Loaded,
        requests: Sequence[tuple[pb.Rows, Asks]],
        reply: Callable[[int, Answer | BackpropError], bool],
    ) -> None:
        """Independent requests that share passes through the network. One that is refused fails no other.

        `reply` returns whether any more answers are wanted.
        """

        def work() -> None:
            for index, outcome in self._outcomes(source, requests):
                if not reply(index, outcome):
                    return

        await self._run(sum(guessed_work(source, *request) for request in requests), work)

    async def stream(
        self,
        reference: str,
        parts: AsyncIterator[Part],
        options: pb.ReadOptions,
        keep: Sequence[str],
        reply: Callable[[Answer], T],
        asks: Asks = PLAIN,
    ) -> AsyncGenerator[T, None]:
        """Each reply's findings count all the rows so far."""
        source, tally, outliers = await self.load(reference), FindingTally(), Seen()
        budget = ExplainBudget(source, self._limits, streamed=True)
        first = await anext(parts, b"")
        parts = _preceded(first, parts)

        def replies_to(batches: Iterator[Batch], sample: Sample | None = None) -> Iterator[T]:
            for batch in batches:
                budget.spend(batch.inputs.row_count, asks)
                batch = _with_outliers(source, batch._replace(findings=tally.add(batch)), outliers)
                for run in runs(batch, row_bytes(source, asks), _REPLY_BYTES):
                    answered = answer(source, run.inputs, asks, run.findings, run.kept)
                    if sample:
                        sample.add(run.inputs, answered.outputs)
                    elif asks.monitored:
                        self._monitor.count(source, run.inputs, answered.outputs)
                    yield reply(answered)

        if isinstance(first, bytes):
            # Its own, as a part of a sorted file is not like the whole.
            sample = new_sample(source) if asks.monitored else None
            async with self._uploads.receive(parts) as upload:
                batches = self._batches(source, upload, options, keep=keep, keep_inputs=asks.explain)
                replies = replies_to(batches, sample)
                with self._threads.for_stream(upload.size) as in_turn:
                    while (next_reply := await in_turn(next, replies, None)) is not None:
                        yield next_reply
            if sample:
                self._monitor.absorb(source, sample)
            return
        if keep:
            raise InvalidArgument("keep is for files; rows are answered in the order they were sent", "keep")
        rows_before = 0

        def conformed(rows: pb.Rows) -> Iterator[Batch]:
            nonlocal rows_before
            batch = self._conform(source, cells_of(rows, self._limits), first_row=rows_before + 1)
            rows_before += batch.inputs.row_count
            yield batch

        async for part in parts:
            if isinstance(part, bytes):
                raise mixed_forms()
            replies, work = replies_to(conformed(part)), guessed_work(source, part, asks)
            if work < _INLINE_WORK:
                for next_reply in replies:
                    yield next_reply
            else:
                pool = self._threads.compute if work < _BRIEF_WORK else self._threads.heavy
                while (next_reply := await pool(next, replies, None)) is not None:
                    yield next_reply

    async def evaluate(
        self, reference: str, parts: AsyncIterator[Part], options: pb.ReadOptions
    ) -> pb.Evaluation:
        source = await self.load(reference)
        async with self._uploads.receive(parts) as upload:
            batches = self._in_runs(source, upload, options, labelled=True)
            evaluation = await self._threads.for_input(upload.size)(evaluate, source.model, batches)
        evaluation.version = source.version
        return evaluation

    async def compare(
        self, references: Sequence[str], parts: AsyncIterator[Part], options: pb.ReadOptions
    ) -> pb.Comparison:
        if not 2 <= len(references) <= _MOST_COMPARED:
            raise InvalidArgument(
                f"compare 2 to {_MOST_COMPARED} versions, not {len(references):,}", "models"
            )
        sources = [await self.load(reference) for reference in references]
        async with self._uploads.receive(parts) as upload:
            contenders = [Contender(source.version, source.model, source.conformer) for source in sources]
            widest = max(sources, key=lambda source: source.row_numbers)

            def read(conformer: Conformer) -> Iterator[Batch]:
                return self._in_runs(widest._replace(conformer=conformer), upload, options, labelled=True)

            return await self._threads.for_input(upload.size)(compare, contenders, read)

    async def drift(
        self, reference: str, parts: AsyncIterator[Part] | None, options: pb.ReadOptions
    ) -> pb.Drift:
        """Of these rows or, without any, of the version's recent calls."""
        source = await self.load(reference)
        if parts is None:
            report = await self._monitor.recent(source)
        else:
            source.decisions.needed_profile()  # before the upload
            async with self._uploads.receive(parts) as upload:
                batches = self._in_runs(source, upload, options, labelled=False)
                report = await self._threads.for_input(upload.size)(drift.measure, source.decisions, batches)
        report.version = source.version
        return report

    async def _run(self, multiplications: int, work: Callable[[], T]) -> T:
        if multiplications < _INLINE_WORK:
            return work()
        return await (self._threads.compute if multiplications < _BRIEF_WORK else self._threads.heavy)(work)

    def _reply(self, source: Loaded, cells: Cells, reply: Callable[[Answer], T], asks: Asks) -> T:
        if asks.explain:
            ExplainBudget(source, self._limits).spend(row_count(cells), asks)
        batch = self._conform_for_one_reply(source, cells, asks)
        answered = answer(source, batch.inputs, asks, batch.findings)
        result = reply(answered)
        if asks.monitored:  # last, since a reply may refuse
            self._monitor.count(source, batch.inputs, answered.outputs)
        return result

    def _conform_for_one_reply(self, source: Loaded, cells: Cells, asks: Asks) -> Batch:
        self._courtesy.note_prediction()
        if (size := row_count(cells) * row_bytes(source, asks)) > self._limits.message_bytes:
            self._limits.check("message_bytes", size, "bytes in the reply (stream the rows)")
        return _with_outliers(source, self._conform(source, cells))

    def _conform(self, source: Loaded, cells: Cells, *, labelled: bool = False, first_row: int = 1) -> Batch:
        if len(cells.records) > 1:  # a record may leave its cells out, and each becomes a missing value
            size = 4 * len(cells.records) * source.input_count
            self._limits.check("message_bytes", size, "bytes in the rows once their gaps are filled")
        return source.conformer.cells(cells, labelled=labelled, first_row=first_row)

    def _outcomes(
        self, source: Loaded, requests: Sequence[tuple[pb.Rows, Asks]]
    ) -> Iterator[tuple[int, Answer | BackpropError]]:
        waiting: defaultdict[tuple[Asks, Hashable], dict[int, Batch]] = defaultdict(dict)
        held_bytes, budget = 0, ExplainBudget(source, self._limits)
        for index, (rows, asks) in enumerate(requests):
            pace()
            try:
                cells = cells_of(rows, self._limits)
                budget.spend(row_count(cells), asks)
                batch = self._conform_for_one_reply(source, cells, asks)
            except (BackpropError, RecursionError) as error:
                yield index, explain(error)
            else:
                frame = batch.inputs
                waiting[asks, frame.numbers.dtype][index] = batch
                held_bytes += (
                    frame.row_count * row_bytes(source, asks) + frame.numbers.nbytes + frame.codes.nbytes
                )
            if held_bytes > _OUTPUT_BYTES or index == len(requests) - 1:
                for (shared_asks, _), batches in waiting.items():
                    yield from self._in_one_pass(source, batches, shared_asks)
                waiting.clear()
                held_bytes = 0

    def _in_one_pass(
        self, source: Loaded, batches: dict[int, Batch], asks: Asks
    ) -> Iterator[tuple[int, Answer | BackpropError]]:
        frame = stacked([batch.inputs for batch in batches.values()])
        try:
            whole = answer(source, frame, asks)
        except BackpropError as error:  # of what they all ask
            yield from dict.fromkeys(batches, error).items()
            return
        if asks.monitored:
            self._monitor.count(source, frame, whole.outputs)
        end = 0
        for index, batch in batches.items():
            start, end = end, end + batch.inputs.row_count
            yield index, whole.part(slice(start, end), batch.findings)

    def _batches(
        self,
        source: Loaded,
        upload: Upload,
        options: pb.ReadOptions,
        *,
        labelled: bool = False,
        keep: Sequence[str] = (),
        keep_inputs: bool = False,
    ) -> Iterator[Batch]:
        if upload.file:
            yield from source.conformer.file(
                upload.file,
                options,
                self._limits,
                upload.scratch,
                labelled=labelled,
                keep=keep,
                keep_inputs=keep_inputs,
            )
            return
        first_row = 1
        for cells in upload.cells(again=True):
            yield self._conform(source, cells, labelled=labelled, first_row=first_row)
            first_row += row_count(cells)

    def _in_runs(
        self, source: Loaded, upload: Upload, options: pb.ReadOptions, *, labelled: bool
    ) -> Iterator[Batch]:
        """An upload's rows, so few at a time that their answers take little memory."""
        for batch in self._batches(source, upload, options, labelled=labelled):
            yield from runs(batch, row_bytes(source, PLAIN), _OUTPUT_BYTES)


def _with_outliers(source: Loaded, batch: Batch, seen: Seen | None = None) -> Batch:
    """With a finding for each column whose values lie far outside those of training."""
    profile = source.decisions.profile
    if profile is not None and (found := profile.findings(batch.inputs, seen)):
        return batch._replace(findings=[*batch.findings, *found])
    return batch


async def _preceded(first: Part, rest: AsyncIterator[Part]) -> AsyncIterator[Part]:
    yield first
    async for part in rest:
        yield part
