"""Reads an upload into a frame, deciding what each column means."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, Cells
from backpropd.config.limits import Limits
from backpropd.tables.column_names import positions
from backpropd.tables.column_threads import ColumnThreads
from backpropd.tables.formats.detect import open_file
from backpropd.tables.formats.raw_table import BLOCK_ROWS, Table
from backpropd.tables.formats.wire_rows import join_cells, row_count
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS, Frame
from backpropd.tables.infer.collector import Collector, is_narrow
from backpropd.tables.infer.declared import asked_fields
from backpropd.tables.infer.findings import column_findings
from backpropd.tables.infer.styles import Styles, Unclear, check_decimal
from backpropd.tables.infer.summary import describe_matrix
from backpropd.tables.parse.number_readers import BadCell
from backpropd.tables.parse.pieces import Block, Piece, length, sliced
from backpropd.tables.parse.spelling import quoted
from backpropd.tables.row_major import side_by_side
from backpropd.tables.spool import Spool

_FIRST_ROWS = 4096
_UNLEARNT = (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_DROPPED)


@dataclass(frozen=True)
class Reading:
    frame: Frame
    columns: list[pb.Column]
    findings: list[pb.Finding]  # what was decided or left out


def read_file(path: Path, options: pb.ReadOptions, limits: Limits, scratch: Path) -> Reading:
    """The frame may be mapped from `path`, or from files in the empty folder `scratch`."""
    check_decimal(options)
    table = open_file(path, options, limits, scratch, [*options.targets, *options.kinds])
    if isinstance(table, Cells):
        return read_cells([table], options, limits)
    with closing(table.blocks):
        return _Reader(table, options, limits, Spool(scratch)).read(_with_short_start(table.blocks))


def read_cells(batches: Iterable[Cells], options: pb.ReadOptions, limits: Limits) -> Reading:
    check_decimal(options)
    cells = join_cells(batches, limits)
    matrix = np.zeros((row_count(cells), 0), np.float32) if cells.matrix is None else cells.matrix
    table = Table(positions(matrix.shape[1]) + [name for name, _ in cells.columns])
    reader = _Reader(table, options, limits, Spool(None), matrix)
    pieces: list[Piece] = [*matrix.T[reader.matrix.shape[1] :], *(piece for _, piece in cells.columns)]
    return reader.read([pieces] if len(matrix) else [])


def _with_short_start(blocks: Iterator[Block]) -> Iterator[Block]:
    """Texts are read one by one until their column is settled, so a large first block is cut in two."""
    for block in islice(blocks, 1):
        if block and (rows := length(block[0])) >= BLOCK_ROWS:
            yield [sliced(piece, 0, _FIRST_ROWS) for piece in block]
            block = [sliced(piece, _FIRST_ROWS, rows) for piece in block]
        yield block
    yield from blocks


def _title(table: Table, field: pb.Field) -> str:
    """R and pandas leave the name above their row numbers empty."""
    return table.names[0] if table.has_header and not field.position else field.name


class _Reader:
    """The columns of `matrix` come first. Unless options concern them, they stay one block."""

    def __init__(
        self, table: Table, options: pb.ReadOptions, limits: Limits, spool: Spool, matrix: Array | None = None
    ) -> None:
        self._table, self._options, self._spool = table, options, spool
        self._fields, self._targets = asked_fields(table, options)
        self._bare = 0 if matrix is None else matrix.shape[1]
        self.matrix: Array = np.zeros((0, 0), np.float32)
        if matrix is not None and not options.missing and not any(f.kind for f in self._fields[: self._bare]):
            self.matrix = matrix
        self._collectors = [
            Collector(
                field, _title(table, field), field.position in self._targets, options.decimal, spool, limits
            )
            for field in self._fields[self.matrix.shape[1] :]
        ]
        self._block_rows: list[int] = []
        self._threads = ColumnThreads()

    def read(self, blocks: Iterable[Block]) -> Reading:
        with closing(self._spool), closing(self._threads):
            return self._read(blocks)

    def _read(self, blocks: Iterable[Block]) -> Reading:
        adding: Iterable[None] = ()
        for block in blocks:  # one is parsed while the last is converted
            list(adding)
            adding = self._add(block)
        list(adding)
        if not self._block_rows or not self._fields:
            raise InvalidArgument(f"the table has no data {'rows' if self._fields else 'at all'}", "data")
        styles = self._styles()
        for collector in self._collectors:
            if collector.is_open:
                with self._blaming(collector):
                    collector.settle(styles)
        rows = sum(self._block_rows)
        columns = [*self._matrix_columns(), *self._threads.map(self._describe, self._collectors, rows)]
        self._leave_out_row_numbers(columns)

        # Spreadsheets leave empty columns without names around a table.
        kept = [
            index
            for index, column in enumerate(columns)
            if column.missing < rows or self._table.names[index] or index in self._targets
        ]
        if not kept:
            raise InvalidArgument("the table has no data: every cell is missing", "data")
        dropped = set(range(len(columns))).difference(kept)
        self._collectors = [each for each in self._collectors if each.field.position not in dropped]
        texts = {each.field.name: each.texts for each in self._collectors if each.texts is not None}
        frame = Frame([self._fields[index] for index in kept], self._numbers(), self._codes(), texts)
        columns = [columns[index] for index in kept]
        self._refuse_sums(frame, columns)
        return Reading(frame, columns, self._table.findings + column_findings(self._collectors))

    def _add(self, block: Block) -> Iterable[None]:
        if crowded := [collector for collector in self._collectors if collector.is_crowded]:
            styles = self._styles()
            for collector in crowded:
                with self._blaming(collector):
                    collector.settle_early(styles)
        self._block_rows.append(length(block[0]) if block else len(self.matrix))
        return self._threads.map(
            self._add_piece, list(zip(self._collectors, block, strict=True)), self._block_rows[-1]
        )

    def _add_piece(self, pair: tuple[Collector, Piece]) -> None:
        collector, piece = pair
        with self._blaming(collector):
            collector.add(piece)

    def _styles(self) -> Styles:
        columns = (
            (collector.kind, collector.evidence) for collector in self._collectors if collector.has_values
        )
        return Styles(self._options, self._table.separator, columns)

    @contextmanager
    def _blaming(self, collector: Collector) -> Iterator[None]:
        name = collector.field.name
        try:
            yield
        except Unclear as doubt:
            place = self._table.place(collector.first_row_of(doubt.text), name)
            raise InvalidArgument(f"{place}: {doubt}", doubt.option) from None
        except BadCell as fault:
            message = f"{self._table.place(fault.row, name)}: {fault}"
            if "(--" not in fault.problem:
                line = self._table.line_of(fault.row)
                skip = f"--skip-rows {line} if the line holds units, totals or notes, " if line else ""
                message += (
                    f"; correct it, or pass --missing {quoted(fault.text)} if it means no value, {skip}"
                    f"or --kind {quoted(name + '=category')}"
                )
            raise InvalidArgument(message, "data") from None

    def _describe(self, collector: Collector) -> pb.Column:
        with self._blaming(collector):
            return collector.describe()

    def _matrix_columns(self) -> list[pb.Column]:
        matrix = self.matrix
        if not matrix.shape[1]:
            return []
        small = matrix.dtype.itemsize <= 2 or is_narrow(matrix)
        self.matrix = matrix = np.ascontiguousarray(matrix, np.float32 if small else np.float64)
        for field in self._fields[: matrix.shape[1]]:
            field.kind = pb.COLUMN_KIND_NUMBER
        with np.errstate(invalid="ignore"):
            columns = list(describe_matrix(matrix, self._table.names[: matrix.shape[1]]))
        for position, column in enumerate(columns):
            if np.isinf([column.minimum, column.maximum]).any():
                row = int(np.isinf(matrix[:, position]).argmax())
                raise InvalidArgument(
                    f"{self._table.place(row, column.name)}: {matrix[row, position]} is not a finite number; "
                    "use NaN for a missing value",
                    "data",
                )
        return columns

    def _leave_out_row_numbers(self, columns: list[pb.Column]) -> None:
        """Only where the table has something else to learn from."""
        ids = [
            collector
            for collector in self._collectors
            if collector.looks_like_id
            and not (collector.is_asked or collector.is_target or collector.field.position < self._bare)
        ]
        varied = sum(column.distinct > 1 for column in columns if column.kind not in _UNLEARNT)
        if varied - len(ids) <= max(len(self._targets), 1):
            return
        for collector in ids:
            collector.take_for_id()
            field = collector.field
            columns[field.position] = pb.Column(
                name=field.name,
                kind=field.kind,
                distinct=columns[field.position].distinct,
                texts_kept=collector.texts is not None,
            )

    def _numbers(self) -> Array:
        collectors = [each for each in self._collectors if each.field.kind in NUMBER_KINDS]
        if self.matrix.shape[1] and not collectors:
            return self.matrix
        narrow = all(collector.is_narrow for collector in collectors)
        beside = self._stack("numbers", collectors, np.float32 if narrow else np.float64)
        return np.hstack([self.matrix, beside]) if self.matrix.shape[1] else beside

    def _codes(self) -> Array:
        return self._stack(
            "codes", [each for each in self._collectors if each.field.kind in CODE_KINDS], np.int32
        )

    def _stack(self, name: str, collectors: Sequence[Collector], dtype: Any) -> Array:
        def part(block: int) -> Array:
            vectors = [collector.values(block) for collector in collectors]
            return side_by_side(vectors, self._block_rows[block], dtype)

        shape = sum(self._block_rows), len(collectors)
        blocks = range(len(self._block_rows))
        return self._spool.stack(name, shape, dtype, self._threads.ahead(part, blocks))

    def _refuse_sums(self, frame: Frame, columns: list[pb.Column]) -> None:
        """A last line that adds up the others, with no word to say so."""
        rows = frame.row_count
        if (line := self._table.line_of(rows - 1)) is None or rows < 6:
            return
        numbers = [column for column in columns if column.kind in NUMBER_KINDS]
        sums = [
            column.name
            for column, last in zip(numbers, frame.numbers[-1].tolist(), strict=True)
            if column.distinct > 4
            and last == column.maximum
            and column.minimum >= 0
            and abs(column.mean * (rows - column.missing) - 2 * last) <= 1e-6 * last
        ]
        if len(sums) > 1:
            raise InvalidArgument(
                f"{self._table.place(rows - 1, sums[0])}: the line holds the totals of those above it; "
                f"leave it out with --skip-rows {line}",
                "data",
            )
