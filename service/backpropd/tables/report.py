"""What a streamed prediction tells its caller about the table: its shape, and the rows that were rejected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.config.limits import MIB
from backpropd.tables.batch import Batch, batch_of
from backpropd.tables.formats.raw_table import RawTable
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.field_reader import FieldReader, Values
from backpropd.tables.parse.pieces import Block, cell_texts, length, taken

_REPORT_BYTES = 2 * MIB  # under the 4 MiB that gRPC clients accept by default
_MAX_REASONS = 3  # for one row

_Faults = dict[int, list[tuple[str, BadCell]]]  # for each bad row, its columns and their faults


class Screened(NamedTuple):
    batch: Batch | None  # None if every row was rejected
    rows: Array | None  # the indexes of the rows that it holds, unless it holds all


class Reporter:
    """For one table. Rows are numbered from 1, and a line that is too broken to be a row counts as one."""

    def __init__(self, *, rejects: bool) -> None:
        self.rejects = rejects
        self._table = RawTable([])
        self._description: pb.TableReport | None = None
        self._unsent: list[pb.RejectedRow] = []
        self._first_rejected = pb.RejectedRow()
        self._screened_count = 0  # of the table's own rows, which are without its bad lines
        self._row_count = 0
        self._rejected_count = 0

    def describe(self, table: RawTable, names: Sequence[str], kept: Sequence[int]) -> None:
        """Call this before the first rows. `kept` has the positions of the columns that the caller keeps."""
        self._table = table
        types = [table.types.get(table.names[position], "") for position in kept]
        self._description = pb.TableReport(columns=names, kept_types=types, max_row_count=table.max_rows)

    def describe_rows(self, inputs: Sequence[str]) -> None:
        """The same for typed rows, of which only a model's inputs are known."""
        self._description = pb.TableReport(columns=inputs)

    def screen(self, block: Block, picked: Sequence[int], readers: Sequence[FieldReader]) -> Screened:
        """Reads the next rows, without those that have a bad cell in a `picked` column."""
        count = length(block[0])
        lines = self._table.lines_of(np.arange(self._screened_count, self._screened_count + count))
        self._screened_count += count
        numbers = self._number(lines)
        good = np.arange(count)
        pieces = [block[index] for index in picked]
        columns, faults = _read(pieces, readers)
        while faults:
            bad = good[list(faults)]
            self._reject_rows(block, bad, faults, numbers[bad], lines[bad])
            good = np.delete(good, list(faults))
            if not len(good):
                return Screened(None, good)
            columns, faults = _read([taken(piece, good) for piece in pieces], readers)
        return Screened(batch_of(readers, columns, numbers[good]), good if len(good) < count else None)

    def reports(self, *, is_last: bool = False) -> Iterator[pb.TableReport]:
        """What there is to tell. Raises InvalidArgument once more than half of the rows are rejected."""
        if is_last:
            self._reject_lines(len(self._table.bad_lines), np.zeros(0, np.int64))
        if self._description is not None:
            yield self._description
            self._description = None
        rejected = sorted(self._unsent, key=lambda row: row.row)
        self._unsent = []
        if rejected and not self._first_rejected.row:
            self._first_rejected = rejected[0]
        most_rows = self._row_count if is_last else self._table.max_rows
        if 0 < most_rows < 2 * self._rejected_count:
            raise self._too_many()
        yield from _in_messages(rejected)

    def _number(self, lines: Array) -> Array:
        """The numbers of the rows on these lines. The bad lines above the last of them are rejected."""
        above = 0
        for bad in self._table.bad_lines:
            if bad.line > lines[-1]:
                break
            above += 1
        first = self._row_count + 1
        bad_lines = self._reject_lines(above, lines)
        self._row_count += len(lines)
        return first + np.arange(len(lines)) + np.searchsorted(bad_lines, lines)

    def _reject_lines(self, count: int, lines: Array) -> list[int]:
        """Rejects the next bad lines, which lie among the rows on `lines`. Gives their line numbers."""
        bad_lines = [self._table.next_bad_line() for _ in range(count)]
        for line, cells, problem in bad_lines:
            self._row_count += 1
            row = self._row_count + int(np.searchsorted(lines, line))
            self._unsent.append(pb.RejectedRow(row=row, line=line, reason=f"the line {problem}", cells=cells))
        self._rejected_count += count
        return [bad.line for bad in bad_lines]

    def _reject_rows(self, block: Block, bad: Array, faults: _Faults, numbers: Array, lines: Array) -> None:
        cells = zip(*(cell_texts(taken(piece, bad)) for piece in block), strict=True)
        for found, own, row, line in zip(
            faults.values(), cells, numbers.tolist(), lines.tolist(), strict=True
        ):
            reason = "; ".join(f"column {quoted(name)}: {fault}" for name, fault in found[:_MAX_REASONS])
            self._unsent.append(
                pb.RejectedRow(row=row, line=line, column=found[0][0], reason=reason, cells=own)
            )
        self._rejected_count += len(bad)

    def _too_many(self) -> InvalidArgument:
        first = self._first_rejected
        on_line = f" (line {first.line})" if first.line else ""
        rows = counted(self._row_count, "row")
        return InvalidArgument(
            f"most rows cannot be read: {self._rejected_count:,} of the first {rows}. "
            f"The first is row {first.row}{on_line}: {first.reason}",
            "data",
        )


def report_batches(reporter: Reporter | None, *, is_last: bool = False) -> Iterator[Batch]:
    return map(Batch.of_report, reporter.reports(is_last=is_last) if reporter else ())


def _read(pieces: Block, readers: Sequence[FieldReader]) -> tuple[list[Values], _Faults]:
    columns = []
    faults: _Faults = defaultdict(list)
    for reader, piece in zip(readers, pieces, strict=False):
        try:
            columns.append(reader.read(piece))
        except BadCell as first:
            for row, fault in first.by_row or [(first.row, first)]:
                faults[row].append((reader.field.name, fault))
    return columns, faults


def _in_messages(rejected: Sequence[pb.RejectedRow]) -> Iterator[pb.TableReport]:
    start = 0
    size = 0
    for index, row in enumerate(rejected):
        size += row.ByteSize()
        if size > _REPORT_BYTES and index > start:
            yield pb.TableReport(rejected=rejected[start:index])
            start = index
            size = row.ByteSize()
    if rejected:
        yield pb.TableReport(rejected=rejected[start:])
