"""Predicting: for one request, for a batch of requests, and for a stream of rows."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Cells
from backpropd.config.cancellation import check_cancelled
from backpropd.config.faults import public_error
from backpropd.config.limits import MIB
from backpropd.core.answers import NO_OPTIONS, Answer, PredictionOptions, compute_answer, row_bytes
from backpropd.core.batches import conform, screened, upload_batches
from backpropd.core.cache import LoadedVersion, ModelCache
from backpropd.core.canary import VersionChooser
from backpropd.core.context import RequestContext
from backpropd.core.decoding import BRIEF_BYTES, INLINE_BYTES, cells_of
from backpropd.core.drift_monitor import DriftMonitor, DriftSample
from backpropd.core.exit import AnswerExit
from backpropd.core.log.recorder import LogRecorder
from backpropd.core.sizing import HELD_OUTPUT_BYTES, ExplainBudget, guessed_work, split_to_fit, work_of
from backpropd.core.uploads import UploadPart, Uploads, mixed_forms
from backpropd.model.decisions.profile import OutlierCounts
from backpropd.processes.threads import ThreadPool, Threads
from backpropd.processes.throttle import UploadThrottle
from backpropd.tables import Batch, FindingTotals
from backpropd.tables.formats.wire_rows import row_count
from backpropd.tables.frame import stacked
from backpropd.tables.report import Reporter, report_batches

T = TypeVar("T")
Encode = Callable[[Answer], T]  # makes the transport's reply, on the thread that computed the answer
DecodedRequest = tuple[Cells, Encode[T], PredictionOptions]

# Work is counted in multiplications.
_INLINE_WORK = 20_000_000  # about half a millisecond: less is not worth a hop to a thread
_BRIEF_WORK = 2_000_000_000  # other calls would notice if they had to wait for more
_STREAM_REPLY_BYTES = 2 * MIB  # under the 4 MiB that gRPC clients accept by default


class Reporting(NamedTuple, Generic[T]):
    """Asks a stream to describe its table and, if `rejects`, to list bad rows where it would fail."""

    rejects: bool
    encode: Callable[[str, pb.TableReport], T]  # takes the version too


class PredictionService:
    def __init__(
        self,
        cache: ModelCache,
        uploads: Uploads,
        monitor: DriftMonitor,
        log: LogRecorder,
        throttle: UploadThrottle,
        threads: Threads,
    ) -> None:
        self.chooser = VersionChooser(cache, threads)
        self._cache = cache
        self._uploads = uploads
        self._monitor = monitor
        self._log = log
        self._exit = AnswerExit(monitor, log)
        self._throttle = throttle
        self._threads = threads

    def load(self, call: RequestContext, reference: str) -> Awaitable[LoadedVersion]:
        """The version that the reference means. A call that its canary may answer asks `chooser`."""
        return self._cache.get(call, reference)

    async def predict(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        cells: Cells,
        encode: Encode[T],
        options: PredictionOptions = NO_OPTIONS,
    ) -> T:
        work = work_of(loaded, cells, options)
        return await self._run(work, partial(self._answer_one, call, loaded, cells, encode, options))

    async def decode_and_predict(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        text_bytes: int,
        decode: Callable[[], DecodedRequest[T]],
    ) -> T:
        """`decode` reads a request that holds about so much text."""
        if text_bytes > BRIEF_BYTES:  # in one step, so that no more are decoded than there are threads
            return await self._threads.heavy(lambda: self._answer_one(call, loaded, *decode()))
        cells, encode, options = (
            decode() if text_bytes < INLINE_BYTES else await self._threads.compute(decode)
        )
        work = work_of(loaded, cells, options, text_bytes)
        if work < _INLINE_WORK:
            return self._answer_one(call, loaded, cells, encode, options)
        return await self._pool_for(work)(self._answer_one, call, loaded, cells, encode, options)

    def predict_rows(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        rows: pb.Rows,
        encode: Encode[T],
        options: PredictionOptions,
    ) -> Awaitable[T]:
        is_matrix = rows.HasField("matrix") and not rows.columns
        text_bytes = 0 if is_matrix else rows.ByteSize()
        return self.decode_and_predict(
            call, loaded, text_bytes, lambda: (cells_of(rows, call.limits), encode, options)
        )

    async def predict_each(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        requests: Sequence[tuple[pb.Rows, PredictionOptions]],
        encode: Callable[[int, Answer], None],
        refuse: Callable[[int, BackpropError], None],
    ) -> None:
        """Answer independent requests in shared forward passes. One that is refused fails no other.

        `encode` and `refuse` get the request's index. If `encode` raises, no more requests are answered.
        """

        def answer_all() -> None:
            for index, outcome in self._outcomes(call, loaded, requests):
                if isinstance(outcome, BackpropError):
                    refuse(index, outcome)
                else:
                    self._exit.send(call, outcome, partial(encode, index))

        await self._run(sum(guessed_work(loaded, *request) for request in requests), answer_all)

    async def stream(
        self,
        call: RequestContext,
        reference: str,
        parts: AsyncIterator[UploadPart],
        read_options: pb.ReadOptions,
        keep: Sequence[str],
        encode: Encode[T],
        options: PredictionOptions = NO_OPTIONS,
        reporting: Reporting[T] | None = None,
    ) -> AsyncGenerator[T, None]:
        """Answer a file, or rows as they arrive. Each reply's findings count all the rows so far."""
        stream = _AnswerStream(call, await self.load(call, reference), options, self._exit, encode, reporting)
        first = await anext(parts, b"")
        parts = _prepended(first, parts)
        if isinstance(first, bytes):
            replies = self._stream_file(stream, parts, read_options, keep)
        elif keep:
            raise InvalidArgument("keep is for files; rows are answered in the order they were sent", "keep")
        else:
            replies = self._stream_rows(stream, parts)
        async with aclosing(replies):
            async for reply in replies:
                yield reply
                if stream.loaded.log_key:
                    await self._log.keep_up()

    async def _stream_file(
        self,
        stream: "_AnswerStream[T]",
        parts: AsyncIterator[UploadPart],
        read_options: pb.ReadOptions,
        keep: Sequence[str],
    ) -> AsyncGenerator[T, None]:
        loaded = stream.loaded
        async with self._uploads.receive(stream.call, parts) as upload:
            batches = upload_batches(
                loaded,
                upload,
                read_options,
                keep=keep,
                keep_inputs=stream.options.explain,
                reporter=stream.reporter,
            )
            with self._monitor.file_sample(loaded) as sample, self._threads.for_stream(upload.size) as run:
                replies = (reply for batch in batches for reply in stream.answer(batch, sample))
                while (reply := await run(next, replies, None)) is not None:
                    yield reply

    async def _stream_rows(
        self, stream: "_AnswerStream[T]", parts: AsyncIterator[UploadPart]
    ) -> AsyncGenerator[T, None]:
        if stream.reporter:
            stream.reporter.describe_rows([field.name for field in stream.loaded.model.signature.inputs])
        async for rows in parts:
            if isinstance(rows, bytes):
                raise mixed_forms()
            work = guessed_work(stream.loaded, rows, stream.options)
            next_reply = partial(next, stream.answer_rows(rows), None)
            while (reply := await self._run(work, next_reply)) is not None:
                yield reply
        for reply in stream.reports(is_last=True):
            yield reply

    async def _run(self, multiplications: int, work: Callable[[], T]) -> T:
        if multiplications < _INLINE_WORK:
            return work()
        return await self._pool_for(multiplications)(work)

    def _pool_for(self, multiplications: int) -> ThreadPool:
        return self._threads.compute if multiplications < _BRIEF_WORK else self._threads.heavy

    def _answer_one(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        cells: Cells,
        encode: Encode[T],
        options: PredictionOptions,
    ) -> T:
        if options.explain:
            ExplainBudget(loaded, call.limits).spend(row_count(cells), options)
        batch = self._conform_request(call, loaded, cells, options)
        answer = compute_answer(loaded, batch.inputs, options, batch.findings, (), batch.written)
        return self._exit.send(call, answer, encode)

    def _conform_request(
        self, call: RequestContext, loaded: LoadedVersion, cells: Cells, options: PredictionOptions
    ) -> Batch:
        """For rows whose answers must fit into one reply."""
        self._throttle.note_prediction()
        reply_bytes = row_count(cells) * row_bytes(loaded, options)
        if reply_bytes > call.limits.message_bytes:
            call.limits.check("message_bytes", reply_bytes, "bytes in the reply (stream the rows)")
        return _with_outlier_findings(loaded, conform(loaded, cells, call.limits))

    def _outcomes(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        requests: Sequence[tuple[pb.Rows, PredictionOptions]],
    ) -> Iterator[tuple[int, Answer | BackpropError]]:
        """Requests with the same options and type of numbers are stacked, up to a limit on memory."""
        groups: defaultdict[tuple[PredictionOptions, Hashable], dict[int, Batch]] = defaultdict(dict)
        held_bytes = 0
        budget = ExplainBudget(loaded, call.limits)
        for index, (rows, options) in enumerate(requests):
            check_cancelled()
            try:
                cells = cells_of(rows, call.limits)
                budget.spend(row_count(cells), options)
                batch = self._conform_request(call, loaded, cells, options)
            except (BackpropError, RecursionError) as error:
                yield index, public_error(error)
            else:
                inputs = batch.inputs
                groups[options, inputs.numbers.dtype][index] = batch
                held_bytes += inputs.row_count * row_bytes(loaded, options)
                held_bytes += inputs.numbers.nbytes + inputs.codes.nbytes
            if held_bytes > HELD_OUTPUT_BYTES or index == len(requests) - 1:
                for (group_options, _), batches in groups.items():
                    yield from _answer_stacked(loaded, batches, group_options)
                groups.clear()
                held_bytes = 0


class _AnswerStream(Generic[T]):
    """What one streamed prediction remembers from batch to batch."""

    def __init__(
        self,
        call: RequestContext,
        loaded: LoadedVersion,
        options: PredictionOptions,
        exit: AnswerExit,
        encode: Encode[T],
        reporting: Reporting[T] | None,
    ) -> None:
        self.reporter = Reporter(rejects=reporting.rejects) if reporting else None
        self._reporting = reporting
        self.call = call
        self.loaded = loaded
        self.options = options
        self._exit = exit
        self._encode = encode
        self._findings = FindingTotals()
        self._outliers = OutlierCounts()
        self._budget = ExplainBudget(loaded, call.limits, streamed=True)
        self._rows = 0

    def answer_rows(self, rows: pb.Rows) -> Iterator[T]:
        limits = self.call.limits
        cells = cells_of(rows, limits)
        if self.reporter and self.reporter.rejects and row_count(cells):
            batch = screened(self.loaded, cells, limits, self.reporter)
        else:
            batch = conform(self.loaded, cells, limits, first_row=self._rows + 1)
        yield from self.reports()
        if batch:
            yield from self.answer(batch)

    def reports(self, *, is_last: bool = False) -> Iterator[T]:
        for batch in report_batches(self.reporter, is_last=is_last):
            yield from self.answer(batch)

    def answer(self, batch: Batch, file_sample: DriftSample | None = None) -> Iterator[T]:
        if self._reporting and batch.report is not None:
            yield self._reporting.encode(self.loaded.version, batch.report)
            return
        self._rows += batch.inputs.row_count
        self._budget.spend(batch.inputs.row_count, self.options)
        batch = batch._replace(findings=self._findings.add(batch))
        batch = _with_outlier_findings(self.loaded, batch, self._outliers)
        for part in split_to_fit(batch, row_bytes(self.loaded, self.options), _STREAM_REPLY_BYTES):
            answer = compute_answer(
                self.loaded, part.inputs, self.options, part.findings, part.kept, part.written
            )
            yield self._exit.send(self.call, answer, self._encode, file_sample)


def _answer_stacked(
    loaded: LoadedVersion, batches: dict[int, Batch], options: PredictionOptions
) -> Iterator[tuple[int, Answer | BackpropError]]:
    try:
        whole = compute_answer(loaded, stacked([batch.inputs for batch in batches.values()]), options)
    except BackpropError as error:  # the options are at fault, and they all have the same
        yield from dict.fromkeys(batches, error).items()
        return
    first_row = 0
    for index, batch in batches.items():
        yield index, whole.part(first_row, batch)
        first_row += batch.inputs.row_count


def _with_outlier_findings(loaded: LoadedVersion, batch: Batch, seen: OutlierCounts | None = None) -> Batch:
    """Adds a finding for each column whose values lie far outside those of training."""
    profile = loaded.decisions.profile
    if profile is not None and (found := profile.findings(batch.inputs, seen)):
        return batch._replace(findings=[*batch.findings, *found])
    return batch


async def _prepended(first: UploadPart, rest: AsyncIterator[UploadPart]) -> AsyncIterator[UploadPart]:
    yield first
    async for part in rest:
        yield part
