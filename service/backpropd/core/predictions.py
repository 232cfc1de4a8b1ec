"""Answering with a model, and scoring one."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Array, Cells, Texts, decode_rows
from backpropd import training
from backpropd.config.limits import Limits
from backpropd.core.cache import Loaded, ModelCache
from backpropd.core.threads import Threads
from backpropd.core.uploads import Part, Upload, Uploads, mixed_forms
from backpropd.tables import Batch, Frame
from backpropd.tables.formats.wire_rows import row_count

T = TypeVar("T")

# Work is counted in multiplications. Below this, about half a millisecond, a hop to a thread is not worth it.
_INLINE_WORK = 20_000_000
_WORK_PER_NUMBER, _WORK_PER_TEXT = 50, 30_000
_INLINE_BYTES = 2**16
_REPLY_BYTES = 2 * 2**20  # under the 4 MiB that gRPC clients accept by default


class Answer(NamedTuple):
    source: Loaded
    outputs: Sequence[Array]  # for each target, [rows, classes] probabilities or [rows] values
    findings: Sequence[pb.Finding]
    kept: Sequence[pb.Series] = ()


class Predictions:
    """`reply` turns an answer into the face's own form, on the thread that computed it."""

    def __init__(self, cache: ModelCache, uploads: Uploads, threads: Threads, limits: Limits) -> None:
        self.load = cache.get
        self._uploads = uploads
        self._threads = threads
        self._limits = limits

    async def decode(self, text_bytes: int, work: Callable[[], T]) -> T:
        """Run what reads a request that holds so much text, off the loop unless that is little."""
        return work() if text_bytes < _INLINE_BYTES else await self._threads.compute(work)

    async def cells_of(self, rows: pb.Rows) -> Cells:
        return await self.decode(0 if rows.HasField("matrix") else rows.ByteSize(), lambda: decode_rows(rows))

    async def predict(self, source: Loaded, cells: Cells, reply: Callable[[Answer], T]) -> T:
        def work() -> T:
            batch = source.conformer.cells(cells)
            self._check_reply(source, batch.inputs.row_count)
            return reply(Answer(source, source.model.predict(batch.inputs), batch.findings))

        return work() if _work(source, cells) < _INLINE_WORK else await self._threads.compute(work)

    async def predict_each(
        self, source: Loaded, requests: Sequence[Cells], reply: Callable[[int, Answer | BackpropError], None]
    ) -> None:
        """Independent requests, in one pass through the network. One that is refused fails no other."""

        def work() -> None:
            accepted: defaultdict[np.dtype[np.generic], list[tuple[int, Batch]]] = defaultdict(list)
            for index, cells in enumerate(requests):
                try:
                    batch = source.conformer.cells(cells)
                    accepted[batch.inputs.numbers.dtype].append((index, batch))
                except BackpropError as error:
                    reply(index, error)
            for group in accepted.values():
                frames = [batch.inputs for _, batch in group]
                numbers = np.concatenate([frame.numbers for frame in frames])
                codes = np.concatenate([frame.codes for frame in frames])
                self._check_reply(source, len(numbers))
                outputs = source.model.predict(Frame(frames[0].fields, numbers, codes))
                end = 0
                for index, batch in group:
                    start, end = end, end + len(batch.inputs.numbers)
                    reply(index, Answer(source, [output[start:end] for output in outputs], batch.findings))

        if sum(_work(source, cells) + _WORK_PER_TEXT for cells in requests) < _INLINE_WORK:
            work()
        else:
            await self._threads.compute(work)

    async def stream(
        self,
        reference: str,
        parts: AsyncIterator[Part],
        options: pb.ReadOptions,
        keep: Sequence[str],
        reply: Callable[[Answer], T],
    ) -> AsyncGenerator[T, None]:
        source = await self.load(reference)
        first = await anext(parts, b"")
        parts = _preceded(first, parts)
        if isinstance(first, bytes):
            async with self._uploads.receive(parts) as upload:
                replies = _replies(source, self._batches(source, upload, options, keep=keep), reply)
                while (next_reply := await self._threads.compute(next, replies, None)) is not None:
                    yield next_reply
            return
        if keep:
            raise InvalidArgument("keep is for files; rows are answered in the order they were sent", "keep")
        first_row = 1
        async for part in parts:
            if isinstance(part, bytes):
                raise mixed_forms()
            cells = await self.cells_of(part)
            replies = _replies(source, _conformed(source, iter([cells]), first_row), reply)
            if _work(source, cells) < _INLINE_WORK:
                for next_reply in replies:
                    yield next_reply
            else:
                while (next_reply := await self._threads.compute(next, replies, None)) is not None:
                    yield next_reply
            first_row += row_count(cells)

    async def evaluate(
        self, reference: str, parts: AsyncIterator[Part], options: pb.ReadOptions
    ) -> pb.Evaluation:
        source = await self.load(reference)
        async with self._uploads.receive(parts) as upload:
            batches = self._batches(source, upload, options, labelled=True)
            evaluation = await self._threads.for_input(upload.size)(training.evaluate, source.model, batches)
        evaluation.version = source.version
        return evaluation

    def _batches(
        self,
        source: Loaded,
        upload: Upload,
        options: pb.ReadOptions,
        *,
        labelled: bool = False,
        keep: Sequence[str] = (),
    ) -> Iterator[Batch]:
        if upload.file is None:
            yield from _conformed(source, upload.cells(), 1, labelled=labelled)
        else:
            yield from source.conformer.file(
                upload.file, options, self._limits, upload.scratch, labelled=labelled, keep=keep
            )

    def _check_reply(self, source: Loaded, rows: int) -> None:
        if rows > 100:
            self._limits.check(
                "message_bytes", rows * _row_bytes(source), "bytes in the reply (stream the rows)"
            )


def _conformed(
    source: Loaded, parts: Iterator[Cells], first_row: int, *, labelled: bool = False
) -> Iterator[Batch]:
    for cells in parts:
        yield source.conformer.cells(cells, labelled=labelled, first_row=first_row)
        first_row += row_count(cells)


def _replies(source: Loaded, batches: Iterator[Batch], reply: Callable[[Answer], T]) -> Iterator[T]:
    """Each batch's answer, cut into replies of a size that any client accepts."""
    for batch in batches:
        frame, findings = batch.inputs, batch.findings
        for rows, kept in _runs(slice(0, frame.row_count), batch.kept, _row_bytes(source)):
            outputs = source.model.predict(Frame(frame.fields, frame.numbers[rows], frame.codes[rows]))
            yield reply(Answer(source, outputs, findings, kept))
            findings = []


def _runs(rows: slice, kept: list[pb.Series], row_bytes: int) -> Iterator[tuple[slice, list[pb.Series]]]:
    """Halves the rows until they fit. An average would not do, as long texts may lie together."""
    count = rows.stop - rows.start
    if count <= 1 or count * row_bytes + sum(series.ByteSize() for series in kept) <= _REPLY_BYTES:
        yield rows, kept
        return
    for start, stop in ((0, count // 2), (count // 2, count)):
        half = [pb.Series(name=series.name, texts=series.texts[start:stop]) for series in kept]
        yield from _runs(slice(rows.start + start, rows.start + stop), half, row_bytes)


def _row_bytes(source: Loaded) -> int:
    return sum(8 * (1 + len(target.labels)) for target in source.targets)


def _work(source: Loaded, cells: Cells) -> int:
    work = row_count(cells) * source.parameter_count
    if cells.matrix is not None:
        work += cells.matrix.size * _WORK_PER_NUMBER
    if cells.records:
        work += len(cells.records) * len(cells.records[0]) * _WORK_PER_TEXT
    for _, values in cells.columns:
        work += _WORK_PER_TEXT * (1 + len(values.levels) if isinstance(values, Texts) else 1)
    return work


async def _preceded(first: Part, rest: AsyncIterator[Part]) -> AsyncIterator[Part]:
    yield first
    async for part in rest:
        yield part
