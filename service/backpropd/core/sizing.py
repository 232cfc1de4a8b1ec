"""How much work some rows will be, counted in multiplications, and splitting batches that are too large."""

from collections.abc import Iterator

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backprop.text import counted
from backprop.wire import Cells, Texts
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB, Limits, flag_of
from backpropd.core.answers import PredictionOptions, row_work
from backpropd.core.cache import LoadedVersion
from backpropd.tables import Batch
from backpropd.tables.formats.wire_rows import row_count

HELD_OUTPUT_BYTES = 16 * MIB  # of answers at one time, where they are not all kept

# What decoding costs, in multiplications.
_WORK_PER_NUMBER = 50
_WORK_PER_TEXT = 30_000
_WORK_PER_BYTE = 2_000
_WORK_PER_EXPLAINED_CELL = 4_000  # to copy and encode it, in each pass
_CHEAP_ROWS = 1_000  # if so many fit the limit, a stream may be of any length
_LEAST_ROW_BYTES = 20  # for a guess at how many rows some text holds


class ExplainBudget:
    """The rows that one call may have explained. Each takes thousands of passes through the model."""

    def __init__(self, loaded: LoadedVersion, limits: Limits, *, streamed: bool = False) -> None:
        self._loaded = loaded
        self._limits = limits
        self._streamed = streamed
        self._rows = 0

    def spend(self, rows: int, options: PredictionOptions) -> None:
        """Call this before the work is done. Raises ResourceExhausted."""
        if not options.explain:
            return
        loaded = self._loaded
        each_pass = loaded.multiplications + _WORK_PER_EXPLAINED_CELL * loaded.input_count
        allowed = self._limits.explain_work // max(1, loaded.decisions.explain_passes * each_pass)
        is_cheap = allowed >= _CHEAP_ROWS
        if self._rows + rows <= allowed or (is_cheap and self._streamed):
            self._rows += rows
            return
        problem = (
            f"too many rows to explain: {self._rows + rows:,}, and with the "
            f"{counted(loaded.input_count, 'column')} of {loaded.version} the limit is {allowed:,} "
            f"in one call ({flag_of('explain_work')})"
        )
        if is_cheap:  # the SDK streams what is refused as too much for one message
            raise ResourceExhausted(f"{problem}; stream the rows", "message_bytes")
        raise ResourceExhausted(problem, "explain_work")


def split_to_fit(batch: Batch, bytes_per_row: int, most_bytes: int) -> Iterator[Batch]:
    """Halves the batch until each part fits. An average row size would not do, as long texts may cluster."""
    count = batch.inputs.row_count
    if count <= 1 or count * bytes_per_row + sum(series.ByteSize() for series in batch.kept) <= most_bytes:
        check_cancelled()
        yield batch
        return
    for rows in (slice(0, count // 2), slice(count // 2, count)):
        half = batch._replace(
            inputs=batch.inputs.take(rows),
            targets=[target[rows] for target in batch.targets],
            kept=[pb.Series(name=series.name, texts=series.texts[rows]) for series in batch.kept],
            written={name: texts[rows] for name, texts in batch.written.items()},
            findings=[] if rows.start else batch.findings,
        )
        yield from split_to_fit(half, bytes_per_row, most_bytes)


def work_of(loaded: LoadedVersion, cells: Cells, options: PredictionOptions, text_bytes: int = 0) -> int:
    work = row_count(cells) * row_work(loaded, options)
    if loaded.has_texts:
        work += text_bytes * _WORK_PER_BYTE
    if cells.matrix is not None:
        work += cells.matrix.size * _WORK_PER_NUMBER
    if cells.records:
        work += len(cells.records) * loaded.input_count * _WORK_PER_TEXT
    for _, values in cells.columns:
        work += _WORK_PER_TEXT * (1 + len(values.levels) if isinstance(values, Texts) else 1)
    return work


def guessed_work(loaded: LoadedVersion, rows: pb.Rows, options: PredictionOptions) -> int:
    """For rows that are not decoded yet."""
    if len(shape := rows.matrix.shape) == 2 and not rows.columns:
        return _WORK_PER_TEXT + abs(shape[0]) * (row_work(loaded, options) + abs(shape[1]) * _WORK_PER_NUMBER)
    size = rows.ByteSize()
    count = 1 + size // max(_LEAST_ROW_BYTES, 4 * loaded.input_count)
    return _WORK_PER_TEXT + count * row_work(loaded, options) + size * _WORK_PER_BYTE
