"""Reads an upload into a frame, deciding what each column means."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, Cells
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.column_names import positions
from backpropd.tables.column_threads import ColumnThreads
from backpropd.tables.day_numbers import with_dates_from_1904
from backpropd.tables.formats.detect import open_file
from backpropd.tables.formats.raw_table import BLOCK_ROWS, RawTable
from backpropd.tables.formats.wire_rows import join_cells, row_count
from backpropd.tables.frame import Frame, has_codes
from backpropd.tables.infer.column_builder import ColumnBuilder
from backpropd.tables.infer.declared import declared_columns, with_total_categories
from backpropd.tables.infer.findings import column_findings
from backpropd.tables.infer.stray_rows import stray_rows
from backpropd.tables.infer.styles import Styles, check_decimal, plain_marks
from backpropd.tables.infer.summary import describe_matrix, fits_float32
from backpropd.tables.parse.pieces import Block, Piece, length, sliced
from backpropd.tables.problems import Problem, cell_problem, kind_remedy, refusal
from backpropd.tables.row_major import side_by_side
from backpropd.tables.spool import Spool

_FIRST_ROWS = 4096
_BYTES_PER_CHARACTER = 4  # a text is held as it came, cleaned, folded and as a level
_UNUSED_KINDS = (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_DROPPED)


@dataclass(frozen=True)
class Reading:
    frame: Frame
    columns: list[pb.Column]
    findings: list[pb.Finding]  # what was decided or left out


def read_file(
    path: Path, options: pb.ReadOptions, limits: Limits, scratch: Path, like: Sequence[pb.Field] = ()
) -> Reading:
    """The frame may be mapped from `path`, or from files in the empty folder `scratch`.

    `like` has another table's fields, whose kinds and styles hold for the same columns of this one.
    """
    check_decimal(options)
    expected = [*options.targets, *options.kinds, *options.missing_in, *(field.name for field in like)]
    open_table = partial(open_file, path, with_total_categories(options, like), limits, scratch, expected)

    def read(table: RawTable, folder: Path) -> Reading:
        with closing(table.blocks):
            return _Upload(table, options, like, limits, Spool(folder)).read(_with_short_start(table.blocks))

    table = open_table()
    if isinstance(table, Cells):
        return read_cells([table], options, limits, like)
    reading = read(table, scratch)
    trained = {field.name for field in like if field.numbered}
    numbered = [field for field in reading.frame.fields if field.numbered and field.name not in trained]
    if not table.counts_from_1904 or not numbered:
        return reading

    # Only a first reading can tell which numbers are dates.
    table = open_table()
    assert isinstance(table, RawTable)
    table.blocks = with_dates_from_1904(table.blocks, {field.position: field.missing for field in numbered})
    (scratch / "dated").mkdir()
    dated = read(table, scratch / "dated")
    return Reading(dated.frame, dated.columns, reading.findings)


def read_cells(
    batches: Iterable[Cells], options: pb.ReadOptions, limits: Limits, like: Sequence[pb.Field] = ()
) -> Reading:
    check_decimal(options)
    cells = join_cells(batches, limits)
    matrix = np.zeros((row_count(cells), 0), np.float32) if cells.matrix is None else cells.matrix
    table = RawTable(positions(matrix.shape[1]) + [name for name, _ in cells.columns])
    upload = _Upload(table, options, like, limits, Spool(None), matrix)
    pieces: list[Piece] = [*matrix.T[upload.matrix.shape[1] :], *(piece for _, piece in cells.columns)]
    return upload.read([pieces] if len(matrix) else [])


def _with_short_start(blocks: Iterator[Block]) -> Iterator[Block]:
    """Cuts a large first block in two, since cells are parsed slowly until their column's kind is decided."""
    for block in islice(blocks, 1):
        if block and (rows := length(block[0])) >= BLOCK_ROWS:
            yield [sliced(piece, 0, _FIRST_ROWS) for piece in block]
            block = [sliced(piece, _FIRST_ROWS, rows) for piece in block]
        yield block
    yield from blocks


def _is_plain_number(field: pb.Field) -> bool:
    return field.kind in (pb.COLUMN_KIND_UNSPECIFIED, pb.COLUMN_KIND_NUMBER) and not (
        field.missing or field.remainders
    )


class _Upload:
    """The columns of `matrix` come first. Unless options concern them, they stay one block."""

    def __init__(
        self,
        table: RawTable,
        options: pb.ReadOptions,
        like: Sequence[pb.Field],
        limits: Limits,
        spool: Spool,
        matrix: Array | None = None,
    ) -> None:
        self._table = table
        self._options = options
        self._spool = spool
        self._limits = limits
        declared = declared_columns(table, options, like)
        self._fields = [column.field for column in declared]
        self._targets = {column.field.position for column in declared if column.is_target}
        self._matrix_width = 0 if matrix is None else matrix.shape[1]
        self.matrix: Array = np.zeros((0, 0), np.float32)
        if matrix is not None and all(map(_is_plain_number, self._fields[: self._matrix_width])):
            self.matrix = matrix
        marks = plain_marks(options, table.separator)
        self._builders = [
            ColumnBuilder(column, marks, spool, limits) for column in declared[self.matrix.shape[1] :]
        ]
        self._block_rows: list[int] = []
        self._threads = ColumnThreads()

    def read(self, blocks: Iterable[Block]) -> Reading:
        with closing(self._spool), closing(self._threads):
            return self._read(blocks)

    def _read(self, blocks: Iterable[Block]) -> Reading:
        adding: Iterable[None] = ()
        for block in blocks:  # the next block is parsed while threads add this one
            list(adding)
            adding = self._add(block)
        list(adding)
        if not self._block_rows or not self._fields:
            raise InvalidArgument(f"the table has no data {'rows' if self._fields else 'at all'}", "data")
        styles = self._styles()
        for builder in self._builders:
            check_cancelled()
            if builder.is_undecided:
                builder.decide_kind(styles)
        rows = sum(self._block_rows)
        columns = [*self._matrix_columns(), *self._threads.map(ColumnBuilder.describe, self._builders, rows)]
        problems = list(self._problems())
        self._leave_out_row_numbers(columns)

        # Spreadsheets leave empty columns without names around a table.
        kept = [
            index
            for index, column in enumerate(columns)
            if column.missing < rows
            or column.remainders
            or self._table.names[index]
            or index in self._targets
        ]
        dropped = set(range(len(columns))).difference(kept)
        self._builders = [each for each in self._builders if each.field.position not in dropped]
        texts = {each.field.name: each.texts for each in self._builders if each.texts is not None}
        frame = Frame([self._fields[index] for index in kept], self._numbers(), self._codes(), texts)
        columns = [columns[index] for index in kept]
        problems = stray_rows(self._table, frame, columns, self._builders) + problems
        if problems:
            raise refusal(problems, "data")
        if not kept:
            raise InvalidArgument("the table has no data: every cell is missing", "data")
        return Reading(frame, columns, self._table.findings + column_findings(self._builders, self._options))

    def _add(self, block: Block) -> Iterable[None]:
        check_cancelled()
        if large := [builder for builder in self._builders if builder.has_many_texts]:
            styles = self._styles()
            for builder in large:
                builder.decide_kind_early(styles)
        held = _BYTES_PER_CHARACTER * sum(builder.held.characters for builder in self._builders)
        self._limits.check("upload_bytes", held, "bytes of memory for the table's different texts")
        self._block_rows.append(length(block[0]) if block else len(self.matrix))
        pairs = list(zip(self._builders, block, strict=True))
        return self._threads.map(lambda pair: pair[0].add(pair[1]), pairs, self._block_rows[-1])

    def _styles(self) -> Styles:
        columns = ((each.kind, each.evidence) for each in self._builders if each.has_values)
        return Styles(self._options, self._table.separator, columns)

    def _problems(self) -> Iterator[Problem]:
        for builder in self._builders:
            if fault := builder.fault:
                name = builder.field.name
                keeping = kind_remedy(name, "category", "to keep every cell as it is")
                yield cell_problem(name, self._table.place(fault.row, name), fault, [keeping])

    def _matrix_columns(self) -> list[pb.Column]:
        matrix = self.matrix
        if not matrix.shape[1]:
            return []
        small = matrix.dtype.itemsize <= 2 or fits_float32(matrix)
        self.matrix = matrix = np.ascontiguousarray(matrix, np.float32 if small else np.float64)
        for field in self._fields[: matrix.shape[1]]:
            field.kind = pb.COLUMN_KIND_NUMBER
        with np.errstate(invalid="ignore"):
            columns = list(describe_matrix(matrix, self._table.names[: matrix.shape[1]]))
        for position, column in enumerate(columns):
            if column.minimum == -np.inf or column.maximum == np.inf:
                row = int(np.isinf(matrix[:, position]).argmax())
                raise InvalidArgument(
                    f"{self._table.place(row, column.name)}: {matrix[row, position]} is not a finite number; "
                    "use NaN for a missing value",
                    "data",
                )
        return columns

    def _leave_out_row_numbers(self, columns: list[pb.Column]) -> None:
        """Turns columns of row numbers into ids, if the table has something else to learn from."""
        ids = [
            each
            for each in self._builders
            if each.looks_like_id and each.field.position >= self._matrix_width
        ]
        varied = sum(column.distinct > 1 for column in columns if column.kind not in _UNUSED_KINDS)
        if varied - len(ids) <= max(len(self._targets), 1):
            return
        for builder in ids:
            builder.convert_to_id()
            field = builder.field
            columns[field.position] = pb.Column(
                name=field.name,
                kind=field.kind,
                distinct=columns[field.position].distinct,
                texts_kept=builder.texts is not None,
            )

    def _numbers(self) -> Array:
        held = [each.numeric for each in self._builders if each.numeric]
        if self.matrix.shape[1] and not held:
            return self.matrix
        dtype = np.float32 if all(each.fits_float32 for each in held) else np.float64
        beside = self._stack("numbers", len(held), dtype, lambda block: [each.values(block) for each in held])
        return np.hstack([self.matrix, beside]) if self.matrix.shape[1] else beside

    def _codes(self) -> Array:
        coded = [each for each in self._builders if has_codes(each.field)]
        rows = self._block_rows
        return self._stack(
            "codes", len(coded), np.int32, lambda block: [c.codes(block, rows[block]) for c in coded]
        )

    def _stack(self, name: str, width: int, dtype: Any, vectors: Callable[[int], list[Array]]) -> Array:
        def part(block: int) -> Array:
            return side_by_side(vectors(block), self._block_rows[block], dtype)

        parts = self._threads.ahead(part, range(len(self._block_rows)))
        return self._spool.stack(name, (sum(self._block_rows), width), dtype, parts)
