"""Reads new rows by a model's training schema."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables.batch import Batch, Unseen
from backpropd.tables.column_names import find_column, positions
from backpropd.tables.formats.detect import open_file
from backpropd.tables.formats.raw_table import BLOCK_ROWS, Table
from backpropd.tables.formats.records import record_column, record_names, spread_vectors
from backpropd.tables.formats.wire_rows import row_count
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS, UNSEEN, Frame, has_texts
from backpropd.tables.infer.styles import Styles, Unclear, check_decimal, style_evidence
from backpropd.tables.matching import Matcher
from backpropd.tables.parse.number_readers import BadCell, Reader, Verbatim
from backpropd.tables.parse.pieces import Block, Piece, as_texts, length, sliced, text_at
from backpropd.tables.parse.readers import TextReader, reader_of
from backpropd.tables.parse.spelling import TOTAL, cell_text, clean, quoted
from backpropd.tables.row_major import side_by_side

_ROW_BY_ROW = 64  # records; more are quicker a column at a time
_NO_LINES = Table([])


class Conformer:
    """Built once for a model. It never changes, so threads may share it."""

    def __init__(self, signature: pb.Signature) -> None:
        self._inputs = list(signature.inputs)
        self._fields = [*self._inputs, *signature.targets]
        self._readers = [reader_of(field) for field in self._fields]
        self._names = {field.name for field in self._fields}
        self._matcher = Matcher(signature)
        self._numbers = [index for index, field in enumerate(self._inputs) if field.kind in NUMBER_KINDS]
        self._codes = [index for index, field in enumerate(self._inputs) if field.kind in CODE_KINDS]
        self._number_cells = [(self._inputs[i].name, self._readers[i].cell) for i in self._numbers]
        self._code_cells = [(self._inputs[i].name, self._readers[i].cell) for i in self._codes]
        self._texts = {field.name: TextReader(field) for field in self._inputs if has_texts(field)}
        self._only_numbers = all(f.kind == pb.COLUMN_KIND_NUMBER and not f.missing for f in self._inputs)
        self._places_in = cache(lambda width: np.array(self._matcher.by_position(width, False, "rows")))

    def cells(self, cells: Cells, *, labelled: bool = False, first_row: int = 1) -> Batch:
        matrix, columns, records = cells
        if records:
            quick = (
                None if labelled or len(records) > _ROW_BY_ROW else self._clean_records(records, first_row)
            )
            return quick or self._batch(self._record_pieces(records, labelled), self._readers, first_row - 1)
        if matrix is None and not columns:
            raise InvalidArgument("there are no rows", "rows")
        if matrix is not None and not columns and not labelled and (quick := self._clean_matrix(matrix)):
            return quick
        return self._batch(self._column_pieces(cells, labelled), self._readers, first_row - 1)

    def _clean_matrix(self, matrix: Array) -> Batch | None:
        if not self._only_numbers:
            return None
        if matrix.shape[1] != len(self._inputs):  # training left some columns unused
            matrix = matrix.take(self._places_in(matrix.shape[1]), axis=1)
        if matrix.dtype.char not in "fd" or not matrix.dtype.isnative:
            matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
        if np.count_nonzero(np.isinf(matrix)):
            return None
        return Batch(Frame(self._inputs, matrix, np.empty((len(matrix), 0), np.int32)), [], [], [])

    def _clean_records(self, records: Sequence[dict[str, Any]], first_row: int) -> Batch | None:
        """None if a key is absent or a cell is bad, which is left to the general path."""
        try:
            numbers = [[read(record[name]) for name, read in self._number_cells] for record in records]
            codes = [[read(record[name]) for name, read in self._code_cells] for record in records]
            texts = {
                name: own.cells([record[name] for record in records]) for name, own in self._texts.items()
            }
        except (KeyError, BadCell):
            return None
        inputs = Frame(self._inputs, np.array(numbers, np.float64), np.array(codes, np.int32), texts)
        unseen = []
        if any(UNSEEN in row for row in codes):
            for (name, _), column in zip(self._code_cells, zip(*codes, strict=True), strict=True):
                if UNSEEN in column and name not in texts:
                    row = column.index(UNSEEN)
                    unseen.append(
                        Unseen(name, column.count(UNSEEN), cell_text(records[row][name]), first_row + row)
                    )
        return Batch(inputs, [], [], [each.finding() for each in unseen], unseen)

    def _record_pieces(self, records: Sequence[dict[str, Any]], labelled: bool) -> list[Piece]:
        records = spread_vectors(records, self._names)
        spellings = self._matcher.group_keys(record_names(records))
        names = list(spellings)
        picked = self._matcher.by_name(names, labelled, "rows", ordered=False)
        return [record_column(records, *spellings[names[index]]) for index in picked]

    def _column_pieces(self, cells: Cells, labelled: bool) -> list[Piece]:
        names, pieces = [name for name, _ in cells.columns], [piece for _, piece in cells.columns]
        if cells.matrix is None:
            return [pieces[index] for index in self._matcher.by_name(names, labelled, "rows")]
        bare, matcher = cells.matrix.T, self._matcher
        if not names:
            return [bare[index] for index in matcher.by_position(len(bare), labelled, "rows")]
        if matcher.has_input(names):
            pieces = [*bare, *pieces]
            return [
                pieces[index] for index in matcher.by_name(positions(len(bare)) + names, labelled, "rows")
            ]
        targets = [pieces[index] for index in matcher.targets_by_name(names, "rows")] if labelled else []
        return [*(bare[index] for index in matcher.by_position(len(bare), False, "rows")), *targets]

    def file(
        self,
        path: Path,
        options: pb.ReadOptions,
        limits: Limits,
        scratch: Path,
        *,
        labelled: bool = False,
        keep: Sequence[str] = (),
    ) -> Iterator[Batch]:
        """One row for each data row, in order. What the reader left out is told with the last batch."""
        check_decimal(options)
        table = open_file(path, self._with_kinds(options), limits, scratch, [f.name for f in self._fields])
        if isinstance(table, Cells):
            yield from self._array_file(table, options, labelled, keep)
            return
        names = [clean(name) or str(position) for position, name in enumerate(table.names)]
        if table.has_header:
            picked = self._matcher.by_name(names, labelled, "data")
        else:
            picked = self._matcher.by_position(len(names), labelled, "data", table.blank_tail)
        kept = [find_column(names, name, "keep") for name in keep]
        readers: list[Reader] = []
        batch, row = None, 0
        with closing(table.blocks):
            for block in table.blocks:
                readers = readers or self._file_readers([block[index] for index in picked], table, options)
                for start in range(0, length(block[0]), BLOCK_ROWS):
                    if batch:
                        yield batch
                    pieces = [sliced(block[index], start, start + BLOCK_ROWS) for index in picked + kept]
                    batch = self._batch(pieces[: len(picked)], readers, row, table)
                    batch.kept.extend(map(_series, [names[index] for index in kept], pieces[len(picked) :]))
                    row += batch.inputs.row_count
        if batch is None:
            raise InvalidArgument("the table has no data rows", "data")
        batch.findings.extend(table.findings)
        yield batch

    def _with_kinds(self, options: pb.ReadOptions) -> pb.ReadOptions:
        """A last row that says "Total" is no row of totals if training had that category."""
        fields = [f for f in self._fields if any(TOTAL.fullmatch(level.lower()) for level in f.levels[:1000])]
        merged = pb.ReadOptions(kinds={field.name: field.kind for field in fields})
        merged.MergeFrom(options)
        return merged

    def _array_file(
        self, cells: Cells, options: pb.ReadOptions, labelled: bool, keep: Sequence[str]
    ) -> Iterator[Batch]:
        if not row_count(cells):
            raise InvalidArgument("the table has no data rows", "data")
        bare = [] if cells.matrix is None else list(cells.matrix.T)
        names = positions(len(bare)) + [name for name, _ in cells.columns]
        columns = [*bare, *(piece for _, piece in cells.columns)]
        kept = [find_column(names, name, "keep") for name in keep]
        pieces = self._column_pieces(cells, labelled)
        readers = self._file_readers(pieces, _NO_LINES, options)
        for start in range(0, row_count(cells), BLOCK_ROWS):
            stop = start + BLOCK_ROWS
            batch = self._batch([sliced(piece, start, stop) for piece in pieces], readers, start)
            batch.kept.extend(_series(names[index], sliced(columns[index], start, stop)) for index in kept)
            yield batch

    def _file_readers(self, block: Block, table: Table, options: pb.ReadOptions) -> list[Reader]:
        """Kinds and levels are the model's. Only the way that numbers and dates are written is the file's."""
        pairs = list(zip(self._fields, block, strict=False))
        evidence = [style_evidence(field.kind, piece) for field, piece in pairs]
        styles = Styles(options, table.separator, zip((f.kind for f in self._fields), evidence, strict=False))
        readers = []
        for (trained, piece), seen, reader in zip(pairs, evidence, self._readers, strict=False):
            field = pb.Field()
            field.CopyFrom(trained)
            field.missing.extend(options.missing)
            try:
                styles.dress(field, seen, trained=True)
            except Unclear as doubt:
                codes, levels = as_texts(piece)
                row = int(
                    np.isin(codes, [i for i, text in enumerate(levels) if clean(text) == doubt.text]).argmax()
                )
                raise InvalidArgument(f"{table.place(row, field.name)}: {doubt}", doubt.option) from None
            readers.append(reader if field == trained else reader_of(field))
        return readers

    def frame(self, frame: Frame, *, labelled: bool = True) -> Batch:
        """A stored table, whose kinds and levels were decided without this model in mind."""
        names = [field.name for field in frame.fields]
        if names == positions(len(names)):
            picked = self._matcher.by_position(len(names), labelled, "dataset")
        elif self._matcher.has_input(names) or (bare := _bare_count(names)) == 0:
            picked = self._matcher.by_name(names, labelled, "dataset")
        else:
            picked = self._matcher.by_position(bare, False, "dataset")
            picked += self._matcher.targets_by_name(names, "dataset") if labelled else []
        stored = [frame.fields[index] for index in picked]
        pieces = [
            _stored_piece(frame, field, mine) for field, mine in zip(stored, self._fields, strict=False)
        ]
        readers = [
            Verbatim(mine)
            if field.kind == mine.kind in NUMBER_KINDS and not (mine.levels or mine.missing)
            else reader
            for field, mine, reader in zip(stored, self._fields, self._readers, strict=False)
        ]
        return self._batch(pieces, readers, 0)

    def _batch(
        self, pieces: Block, readers: Sequence[Reader], first_row: int, table: Table = _NO_LINES
    ) -> Batch:
        """`pieces` has the inputs, and then perhaps the targets. `first_row` counts from 0."""
        vectors, texts, unseen = [], {}, []
        for field, reader, piece in zip(self._fields, readers, pieces, strict=False):
            if field.name in self._texts:
                texts[field.name] = self._texts[field.name].texts(piece)
            if field.kind == pb.COLUMN_KIND_TEXT:
                vectors.append(np.zeros(0))
                continue
            try:
                vector = reader.vector(piece)
            except BadCell as fault:
                place = table.place(first_row + fault.row, field.name)
                line = table.line_of(first_row + fault.row)
                hint = f"; correct it, or leave the line out with --skip-rows {line}" if line else ""
                raise InvalidArgument(
                    f"{place}: {fault}{hint}", "rows" if table is _NO_LINES else "data"
                ) from None
            if (
                vector.dtype == np.int32
                and not field.spelled
                and (new := np.flatnonzero(vector == UNSEEN)).size
            ):
                row = int(new[0])
                unseen.append(Unseen(field.name, len(new), text_at(piece, row), first_row + row + 1))
            vectors.append(vector)
        rows = length(pieces[0]) if pieces else 0
        numbers = [vectors[index] for index in self._numbers]
        narrow = all(vector.dtype == np.float32 for vector in numbers)
        inputs = Frame(
            self._inputs,
            side_by_side(numbers, rows, np.float32 if narrow else np.float64),
            side_by_side([vectors[index] for index in self._codes], rows, np.int32),
            texts,
        )
        targets = [v if v.dtype == np.int32 else v.astype(np.float64) for v in vectors[len(self._inputs) :]]
        return Batch(inputs, targets, [], [each.finding() for each in unseen], unseen)


def _bare_count(names: Sequence[str]) -> int:
    """How many of the first columns came from a matrix."""
    return next((index for index, name in enumerate(names) if name != str(index)), len(names))


def _stored_piece(frame: Frame, field: pb.Field, wanted: pb.Field) -> Piece:
    if field.name in frame.texts:
        return frame.texts[field.name]
    if field.name not in frame.slots:
        kind = pb.ColumnKind.Name(wanted.kind).removeprefix("COLUMN_KIND_").lower()
        raise InvalidArgument(
            f"the model needs column {quoted(wanted.name)}, which the dataset left out; "
            f"upload it with --kind {quoted(f'{field.name}={kind}')}",
            "dataset",
        )
    values = frame.values(field.name)
    if field.kind in CODE_KINDS:
        return Texts(values, list(field.levels))
    if field.kind == pb.COLUMN_KIND_DATE and wanted.kind != field.kind:
        return np.round(values.astype(np.float64) * 1e6).astype("M8[us]")
    return values


def _series(name: str, piece: Piece) -> pb.Series:
    codes, levels = as_texts(piece)
    texts = [*levels, ""]
    return pb.Series(name=name, texts=[texts[code] for code in codes.tolist()])
