"""How much work some rows will be, counted in multiplications, and cutting them into runs that fit."""

from collections.abc import Iterator

from backprop import v1 as pb
from backprop.wire import Cells, Texts
from backpropd.config.pace import pace
from backpropd.core.answers import Asks, row_work
from backpropd.core.cache import Loaded
from backpropd.tables import Batch
from backpropd.tables.formats.wire_rows import row_count

_WORK_PER_NUMBER, _WORK_PER_TEXT, _WORK_PER_BYTE = 50, 30_000, 2_000
_LEAST_ROW_BYTES = 20  # for a guess at how many rows some text holds


def runs(batch: Batch, bytes_a_row: int, most_bytes: int) -> Iterator[Batch]:
    """Halves the rows until they fit. An average would not do, as long texts may lie together."""
    count = batch.inputs.row_count
    if count <= 1 or count * bytes_a_row + sum(series.ByteSize() for series in batch.kept) <= most_bytes:
        pace()
        yield batch
        return
    for rows in (slice(0, count // 2), slice(count // 2, count)):
        half = batch._replace(
            inputs=batch.inputs.take(rows),
            targets=[target[rows] for target in batch.targets],
            kept=[pb.Series(name=series.name, texts=series.texts[rows]) for series in batch.kept],
            findings=[] if rows.start else batch.findings,
        )
        yield from runs(half, bytes_a_row, most_bytes)


def work_of(source: Loaded, cells: Cells, asks: Asks, text_bytes: int = 0) -> int:
    work = row_count(cells) * row_work(source, asks)
    if source.has_texts:
        work += text_bytes * _WORK_PER_BYTE
    if cells.matrix is not None:
        work += cells.matrix.size * _WORK_PER_NUMBER
    if cells.records:
        work += len(cells.records) * source.input_count * _WORK_PER_TEXT
    for _, values in cells.columns:
        work += _WORK_PER_TEXT * (1 + len(values.levels) if isinstance(values, Texts) else 1)
    return work


def guessed_work(source: Loaded, rows: pb.Rows, asks: Asks) -> int:
    """For rows that are not decoded yet."""
    if len(shape := rows.matrix.shape) == 2 and not rows.columns:
        return _WORK_PER_TEXT + abs(shape[0]) * (row_work(source, asks) + abs(shape[1]) * _WORK_PER_NUMBER)
    size = rows.ByteSize()
    count = 1 + size // max(_LEAST_ROW_BYTES, 4 * source.input_count)
    return _WORK_PER_TEXT + count * row_work(source, asks) + size * _WORK_PER_BYTE
