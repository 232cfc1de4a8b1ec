"""Reads new rows by a model's training schema."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import FEW_ROWS, Array, Cells
from backpropd.config.limits import Limits
from backpropd.tables.batch import Batch, Unseen, batch_of
from backpropd.tables.column_names import deduplicated, find_column, header_names, positions
from backpropd.tables.day_numbers import with_dates_from_1904
from backpropd.tables.formats.detect import open_file
from backpropd.tables.formats.raw_table import BLOCK_ROWS, RawTable, skip_remedy
from backpropd.tables.formats.records import expand_vectors, record_column, record_names
from backpropd.tables.frame import UNSEEN, Fields, Frame, is_nameless
from backpropd.tables.infer.declared import missing_words, with_total_categories
from backpropd.tables.infer.styles import Styles, check_decimal, plain_marks, style_evidence
from backpropd.tables.matching import Matcher
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.clock import ClockLog
from backpropd.tables.parse.field_reader import FieldReader
from backpropd.tables.parse.pieces import Block, Piece, as_texts, cell_texts, length, sliced, taken
from backpropd.tables.parse.spelling import cell_text, clean
from backpropd.tables.problems import Problem, cell_problem, refusal
from backpropd.tables.report import Reporter, Screened, report_batches
from backpropd.tables.stored import READ_AGAIN, disagreement, stored_values
from backpropd.tables.written import WrittenColumns

_NO_LINES = RawTable([])


class Conformer:
    """Built once for a model. It never changes, so threads may share it."""

    def __init__(self, signature: pb.Signature) -> None:
        self._inputs = Fields(signature.inputs)
        self._fields = [*self._inputs, *signature.targets]
        self._names = {field.name for field in self._fields}
        self._matcher = Matcher(signature)
        inputs = [FieldReader(field, is_target=False) for field in self._inputs]
        self._readers = inputs + [FieldReader(field, is_target=True) for field in signature.targets]
        self._number_cells = [(each.field.name, each.numbers.cell) for each in inputs if each.numbers]
        self._local_dates = [(each.field, each.local_dates) for each in inputs if each.local_dates]
        self._code_cells = [(each.field.name, each.codes.cell) for each in inputs if each.codes]
        self._text_cells = [(each.field.name, each.texts.cells) for each in inputs if each.texts]
        self._only_numbers = all(
            field.kind == pb.COLUMN_KIND_NUMBER and not field.missing and not field.remainders
            for field in self._inputs
        )
        self._places_in = cache(lambda width: np.array(self._matcher.by_position(width, False, "rows")))

    def cells(self, cells: Cells, *, labelled: bool = False, first_row: int = 1) -> Batch:
        matrix, columns, records, ordered = cells
        if records:
            return self._records(records, ordered, labelled, first_row)
        if matrix is None and not columns:
            raise InvalidArgument("there are no rows", "rows")
        if matrix is not None and not columns and not labelled and (quick := self._plain_matrix(matrix)):
            return quick
        _, pieces, picked = self._columns(cells, labelled, "rows")
        return _batch([pieces[index] for index in picked], self._readers, first_row - 1)

    def screened_cells(self, cells: Cells, reporter: Reporter) -> Screened:
        """As `cells` for one row or more, without those that cannot be read."""
        if cells.records:
            records = self._renamed(cells.records, False) if cells.ordered else cells.records
            pieces = self._record_pieces(records, False)
        else:
            _, block, picked = self._columns(cells, False, "rows")
            pieces = [block[index] for index in picked]
        return reporter.screen(pieces, range(len(pieces)), self._readers)

    def _records(
        self, records: Sequence[dict[str, Any]], ordered: bool, labelled: bool, first_row: int
    ) -> Batch:
        are_few = not labelled and len(records) <= FEW_ROWS
        quick = self._plain_records(records, first_row) if are_few else None
        if quick and not (ordered and quick.unseen):  # an unseen category may be a float32 or a zoned time
            return quick
        if ordered:
            records = self._renamed(records, labelled)
            if are_few and (quick := self._plain_records(records, first_row)):
                return quick
        return _batch(self._record_pieces(records, labelled), self._readers, first_row - 1)

    def _plain_matrix(self, matrix: Array) -> Batch | None:
        """The fast path for plain numbers. None if the general path is needed."""
        if not self._only_numbers:
            return None
        if matrix.shape[1] != len(self._inputs):  # training left some columns unused
            matrix = matrix.take(self._places_in(matrix.shape[1]), axis=1)
        if matrix.dtype.char not in "fd" or not matrix.dtype.isnative:
            matrix = matrix.astype(np.float32 if matrix.dtype.itemsize <= 2 else np.float64)
        if np.count_nonzero(np.isinf(matrix)):
            return None
        return Batch(Frame(self._inputs, matrix, np.empty((len(matrix), 0), np.int32)), [], [], [])

    def _plain_records(self, records: Sequence[dict[str, Any]], first_row: int) -> Batch | None:
        """The fast path for a few records. None if a key is absent or a cell is bad."""
        number_cells = self._number_cells
        logs = [(field, dates, ClockLog()) for field, dates in self._local_dates]
        if logs:
            logged = {field.name: dates.logging_to(log).cell for field, dates, log in logs}
            number_cells = [(name, logged.get(name, read)) for name, read in number_cells]
        try:
            numbers = [read(record[name]) for record in records for name, read in number_cells]
            codes = [read(record[name]) for record in records for name, read in self._code_cells]
            texts = {name: read([record[name] for record in records]) for name, read in self._text_cells}
        except (KeyError, BadCell):
            return None
        rows = len(records)
        blocks = np.array(numbers, np.float64).reshape(rows, -1), np.array(codes, np.int32).reshape(rows, -1)
        inputs = Frame(self._inputs, *blocks, texts)
        findings = [found for field, _, log in logs for found in log.findings(field)]
        unseen = []
        if UNSEEN not in codes:
            return Batch(inputs, [], [], findings)
        for (name, _), column in zip(self._code_cells, inputs.codes.T.tolist(), strict=True):
            if UNSEEN in column and name not in texts:
                row = column.index(UNSEEN)
                text = cell_text(records[row][name])
                unseen.append(Unseen(name, column.count(UNSEEN), text, first_row + row))
        return Batch(inputs, [], [], [each.finding() for each in unseen] + findings, unseen)

    def _renamed(self, records: Sequence[dict[str, Any]], labelled: bool) -> list[dict[str, Any]]:
        """A table's rows under the model's own names, and with its categories as its columns have them."""
        names = record_names(records)
        picked = self._matcher.by_name(names, labelled, "rows")
        keys = [(reader, names[index]) for reader, index in zip(self._readers, picked, strict=False)]
        return [{r.field.name: r.as_typed_category(record.get(key)) for r, key in keys} for record in records]

    def _record_pieces(self, records: Sequence[dict[str, Any]], labelled: bool) -> list[Piece]:
        records = expand_vectors(records, self._names)
        spellings = self._matcher.group_keys(record_names(records))
        names = list(spellings)
        picked = self._matcher.by_name(names, labelled, "rows", ordered=False)
        return [record_column(records, *spellings[names[index]]) for index in picked]

    def _columns(self, cells: Cells, labelled: bool, field: str) -> tuple[list[str], Block, list[int]]:
        """The names and cells of all the columns, and which of them the model takes."""
        bare = [] if cells.matrix is None else list(cells.matrix.T)
        names = [name for name, _ in cells.columns]
        picked = self._matcher.beside_matrix(len(bare), names, labelled, field)
        return positions(len(bare)) + names, [*bare, *(piece for _, piece in cells.columns)], picked

    def file(
        self,
        path: Path,
        options: pb.ReadOptions,
        limits: Limits,
        scratch: Path,
        *,
        labelled: bool = False,
        keep: Sequence[str] = (),
        keep_inputs: bool = False,
        written: WrittenColumns | None = None,
        reporter: Reporter | None = None,
    ) -> Iterator[Batch]:
        """One row for each data row, in order. The last batch has the findings about the file.

        With `keep_inputs`, each input's cells follow those that `keep` names. A `reporter`'s reports come
        in batches of their own.
        """
        check_decimal(options)
        rejects = reporter if reporter and reporter.rejects else None
        reading = with_total_categories(options, self._fields)
        opened = open_file(path, reading, limits, scratch, self._names, lenient=bool(rejects))
        table, picked = self._match_columns(opened, labelled)
        names = deduplicated(header_names(table.names))
        kept = [find_column(names, name, "keep") for name in keep]
        if reporter:
            reporter.describe(table, names, kept)
        if keep_inputs:
            kept += picked[: len(self._inputs)]
        known_as = dict(enumerate(names)) | dict(zip(picked, (f.name for f in self._fields), strict=False))
        missing = missing_words(list(known_as.values()), options)
        if table.counts_from_1904:
            self._convert_day_numbers(table, picked, missing)

        def completed(batch: Batch, block: Block) -> Batch:
            batch.kept.extend(pb.Series(name=names[index], texts=cell_texts(block[index])) for index in kept)
            if not written:
                return batch
            named = {known_as[index]: piece for index, piece in enumerate(block)}
            return batch._replace(written=written.of_pieces(named, batch.unseen))

        last = None
        with closing(table.blocks):
            for batch, block in self._file_batches(table, picked, missing, options, rejects):
                yield from report_batches(reporter)
                if batch and last:
                    yield last
                last = completed(batch, block) if batch else last
        yield from report_batches(reporter, is_last=True)
        if last is None:
            raise InvalidArgument("the table has no data rows", "data")
        last.findings.extend(table.findings)
        yield last

    def _file_batches(
        self,
        table: RawTable,
        picked: list[int],
        missing: Sequence[Sequence[str]],
        options: pb.ReadOptions,
        rejects: Reporter | None,
    ) -> Iterator[tuple[Batch | None, Block]]:
        """Each batch, unless all its rows were rejected, with its rows' cells in all the columns."""
        readers: list[FieldReader] = []
        row = 0
        for whole in table.blocks:
            if not readers:
                first = [whole[index] for index in picked]
                readers = self._file_readers(first, [missing[index] for index in picked], table, options)
            for start in range(0, length(whole[0]), BLOCK_ROWS):
                block = [sliced(piece, start, start + BLOCK_ROWS) for piece in whole]
                if rejects:
                    batch, rows = rejects.screen(block, picked, readers)
                    yield batch, block if rows is None else [taken(piece, rows) for piece in block]
                else:
                    yield _batch([block[index] for index in picked], readers, row, table), block
                row += length(block[0])

    def _match_columns(self, opened: RawTable | Cells, labelled: bool) -> tuple[RawTable, list[int]]:
        """The file as a table, and the position in it of each of the model's fields."""
        if isinstance(opened, Cells):
            names, whole, picked = self._columns(opened, labelled, "data")
            table = RawTable(names)
            table.blocks = (block for block in [whole])
            return table, picked
        if not opened.names:
            raise InvalidArgument("the table has no data rows", "data")
        if opened.has_header:
            return opened, self._matcher.by_name(header_names(opened.names), labelled, "data")
        return opened, self._matcher.by_position(len(opened.names), labelled, "data", opened.blank_tail)

    def _convert_day_numbers(self, table: RawTable, picked: list[int], missing: list[Sequence[str]]) -> None:
        """A field that was trained on day numbers reads them as it did then, so that its answers stay."""
        columns = {}
        for field, position in zip(self._fields, picked, strict=False):
            if field.numbered:
                message = (
                    f"the workbook counts days from 1904, but any plain number in {quoted(field.name)} was "
                    "counted from 1900, as in training; format its cells as dates"
                )
                table.findings.append(
                    pb.Finding(code="numbered_dates", message=message, columns=[field.name])
                )
            elif field.kind == pb.COLUMN_KIND_DATE:
                columns[position] = [*field.missing, *missing[position]]
        table.blocks = with_dates_from_1904(table.blocks, columns)

    def _file_readers(
        self, block: Block, missing: Sequence[Sequence[str]], table: RawTable, options: pb.ReadOptions
    ) -> list[FieldReader]:
        """Kinds and levels are the model's. Only the way that numbers and dates are written is the file's."""
        marks = plain_marks(options, table.separator)
        evidence = [
            style_evidence(field.kind, piece, marks)
            for field, piece in zip(self._fields, block, strict=False)
        ]
        styles = Styles(options, table.separator, zip((f.kind for f in self._fields), evidence, strict=False))
        readers = []
        problems = []
        for trained, piece, words, seen in zip(self._readers, block, missing, evidence, strict=False):
            field = pb.Field()
            field.CopyFrom(trained.field)
            field.missing.extend(words)
            try:
                styles.decide(field, seen, trained=True)
            except BadCell as fault:
                codes, levels = as_texts(piece)
                row = np.isin(
                    codes, [i for i, text in enumerate(levels) if clean(text) == fault.text]
                ).argmax()
                problems.append(cell_problem(field.name, table.place(int(row), field.name), fault))
            readers.append(trained if field == trained.field else FieldReader(field, trained.is_target))
        if problems:
            raise refusal(problems, "data")
        return readers

    def frame(self, frame: Frame, *, labelled: bool = True) -> Batch:
        """Conforms a stored table. Refuses it if the model might have read its cells differently."""
        columns = []
        problems = []
        for stored, reader in zip(self._stored_fields(frame, labelled), self._readers, strict=False):
            name = reader.field.name
            if reason := disagreement(frame, stored, reader.field):
                problems.append(Problem(name, f"the dataset's column {quoted(name)} {reason}", [READ_AGAIN]))
                continue
            try:
                columns.append(stored_values(frame, stored, reader))
            except BadCell as fault:
                problems.append(cell_problem(name, _NO_LINES.place(fault.row, name), fault, [READ_AGAIN]))
        if problems:
            raise refusal(problems, "dataset")
        return batch_of(self._readers, columns, range(1, frame.row_count + 1))

    def _stored_fields(self, frame: Frame, labelled: bool) -> list[pb.Field]:
        fields = frame.fields
        matcher = self._matcher
        names = [field.name for field in fields]
        if is_nameless(fields) and (names == positions(len(names)) or not matcher.has_input(names)):
            picked = matcher.by_position(len(names), labelled, "dataset")
        else:
            bare = 0 if matcher.has_input(names) else _bare_count(names)
            picked = matcher.beside_matrix(bare, names[bare:], labelled, "dataset")
        return [fields[index] for index in picked]


def _batch(
    pieces: Block, readers: Sequence[FieldReader], first_row: int, table: RawTable = _NO_LINES
) -> Batch:
    """`pieces` has the inputs, and then perhaps the targets. `first_row` counts from 0."""
    columns = []
    problems = []
    for reader, piece in zip(readers, pieces, strict=False):
        try:
            columns.append(reader.read(piece))
        except BadCell as fault:
            name = reader.field.name
            row = first_row + fault.row
            line = table.line_of(row) if fault.rows == 1 else None
            problems.append(
                cell_problem(name, table.place(row, name), fault, [skip_remedy(line)] if line else [])
            )
    if problems:
        is_file = table is not _NO_LINES
        raise refusal(problems, "data" if is_file else "rows", with_options=is_file)
    return batch_of(readers, columns, range(first_row + 1, sys.maxsize))


def _bare_count(names: Sequence[str]) -> int:
    """How many of the first columns came from a matrix."""
    return next((index for index, name in enumerate(names) if name != str(index)), len(names))
