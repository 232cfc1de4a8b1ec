"""A column of numbers, dates or times: its values, and the cells that had a remainder or a fault."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.tables.frame import MISSING
from backpropd.tables.infer.held_cells import StoredBlock
from backpropd.tables.infer.levels import commonest, grouped
from backpropd.tables.infer.summary import describe_numbers, fits_float32
from backpropd.tables.parse.cell_reader import DECLARED, BadCell, MalformedCell
from backpropd.tables.parse.clock import SpanLog
from backpropd.tables.parse.date_reader import DateReader
from backpropd.tables.parse.field_reader import numeric_reader
from backpropd.tables.parse.pieces import Piece
from backpropd.tables.parse.spelling import folded
from backpropd.tables.spool import Loader, Spool

_MAX_FAULTS = 100  # different ones; the rest are counted with the last
_MAX_MALFORMED_SHARE = 0.02  # more show that the column has a second style, which would be lost


@dataclass
class OddCells:
    """The cells that have one remainder, or one fault."""

    remainder: str
    has_value: bool = False
    fault: BadCell | None = None
    rows: int = 0


class NumericColumn:
    """`parts` were gathered before the kind was known, and index `texts`. They are read when described.

    A column of dates that `is_trained` is read on the clock of its field. Any other brings its own.
    """

    def __init__(
        self,
        field: pb.Field,
        lenient: bool,
        parts: Sequence[StoredBlock],
        texts: Sequence[str],
        spool: Spool,
        is_trained: bool = False,
    ) -> None:
        self.field = field
        self.parts = list(parts)
        self._spool = spool
        self.fits_float32 = True  # whether float32 holds every value exactly
        self.distinct = self.steps = 0  # steps are values that are one more than the value above
        self._rises = self._falls = 0
        self.blanked = 0  # cells that were declared missing
        self.odd_cells: list[OddCells] = []
        self._reader = numeric_reader(field, lenient=lenient)
        self._is_trained = is_trained
        self._log = SpanLog(field.utc_offsets)
        self.findings: list[pb.Finding] = []  # once described
        if field.kind == pb.COLUMN_KIND_DATE:
            self._reader = DateReader(field, is_new=not is_trained).logging_to(self._log)
        self._indexes: dict[tuple[str, bool | None], int] = {}
        self._faults = 0
        self._odd: dict[int, Loader] = {}  # by first row, each row's index into `odd_cells`, or -1
        self._values_of_texts, self._odd_cells_of_texts = self._split(texts)
        self._codes: Array = np.zeros(0, np.int32)

    def add(self, first_row: int, piece: Piece) -> None:
        self.parts.append(StoredBlock(first_row, "values", self._spool.put(self._read(first_row, piece))))

    def _read(self, first_row: int, piece: Piece) -> Array:
        if (plain := self._reader.plain(piece)) is not None:
            values = self._reader.blanked(plain)
            if values is not plain:
                self.blanked += int(np.count_nonzero(np.isnan(values) & ~np.isnan(plain)))
            return values
        codes, cells = self._reader.distinct(piece)
        values, odd_cells = self._split(cells)
        self._record_odd_rows(first_row, codes, odd_cells)
        return values.take(codes)

    def _split(self, cells: Sequence[object]) -> tuple[Array, Array]:
        """Each cell's value and its index into `odd_cells`. The last entries are for a missing cell."""
        values = []
        odd_cells = np.full(len(cells) + 1, -1, np.int32)
        for index, cell in enumerate(cells):
            try:
                value, remainder = self._reader.split(cell)
                if remainder:
                    odd_cells[index] = self._index(OddCells(remainder, not math.isnan(value)))
            except BadCell as fault:
                value = math.nan
                odd_cells[index] = self._index(OddCells(fault.text, fault=fault.with_traceback(None)))
            values.append(value)
        return np.array([*values, math.nan], np.float64), odd_cells

    def _index(self, group: OddCells) -> int:
        key = (group.remainder, None if group.fault else group.has_value)
        if group.fault and key not in self._indexes:
            self._faults += 1
            if self._faults >= _MAX_FAULTS:
                key = ("", None)
        if key not in self._indexes:
            self._indexes[key] = len(self.odd_cells)
            self.odd_cells.append(group)
        return self._indexes[key]

    def _record_odd_rows(self, first_row: int, codes: Array, odd_cells: Array) -> None:
        if odd_cells.max() >= 0 and (odd := odd_cells.take(codes)).max() >= 0:
            self._odd[first_row] = self._spool.put(odd)
            for index, rows in zip(*np.unique(odd[odd >= 0], return_counts=True), strict=True):
                self.odd_cells[index].rows += int(rows)

    def describe(self, rows: int) -> pb.Column:
        """Also completes the field. `values` and `codes` work from then on."""
        ordered = np.empty(rows)
        for block, part in enumerate(self.parts):
            check_cancelled()
            values = self._finish(block)
            ordered[part.first_row : part.first_row + len(values)] = values
            self.fits_float32 = self.fits_float32 and fits_float32(values)
            joined = ordered[max(part.first_row - 1, 0) : part.first_row + len(values)]
            self.steps += int(np.count_nonzero(joined[1:] == joined[:-1] + 1))
            self._rises += int(np.count_nonzero(joined[1:] > joined[:-1]))
            self._falls += int(np.count_nonzero(joined[1:] < joined[:-1]))
        ordered.sort()
        column, self.distinct = describe_numbers(self.field.name, self.field.kind, ordered)
        self._allow_malformed(_MAX_MALFORMED_SHARE * (rows - column.missing))
        self._name_remainders()
        column.remainders.extend(self.field.remainders[:20])
        if self.field.kind == pb.COLUMN_KIND_DATE:
            self.field.farthest = max(-column.minimum, column.maximum)
            self.findings = self._log.findings(self.field) if self._is_trained else []
            self._log.complete(self.field)
        return column

    @property
    def order(self) -> int:
        """Once described: 1 if nearly every change from row to row is a rise, -1 if a fall, or else 0."""
        if min(self._rises, self._falls) > 0.02 * max(self._rises, self._falls):
            return 0
        return 1 if self._rises >= self._falls else -1

    def _finish(self, block: int) -> Array:
        first_row, form, load = self.parts[block]
        values = loaded = load()
        if form == "codes":
            self._record_odd_rows(first_row, loaded, self._odd_cells_of_texts)
            values = self._values_of_texts.take(loaded)
            load = partial(_taken, self._values_of_texts, load)
        elif form == "plain" and (values := self._read(first_row, loaded)) is not loaded:
            load = self._spool.put(values)
        self.parts[block] = StoredBlock(first_row, "values", load)
        return values

    def _allow_malformed(self, max_rows: float) -> None:
        malformed = [group for group in self.odd_cells if isinstance(group.fault, MalformedCell)]
        if self._faults < _MAX_FAULTS and sum(group.rows for group in malformed) <= max_rows:
            for group in malformed:
                group.fault = None

    def _name_remainders(self) -> None:
        counts: dict[str, int] = {}
        for group in self.remainders:
            counts[group.remainder] = counts.get(group.remainder, 0) + group.rows
        self.blanked += sum(group.rows for group in self.odd_cells if group.remainder == DECLARED)
        self.field.remainders[:] = sorted(commonest(group, counts) for group in grouped(counts, folded))
        codes = {folded(remainder): code for code, remainder in enumerate(self.field.remainders)}
        found = (codes.get(folded(group.remainder), MISSING) for group in self.odd_cells)
        self._codes = np.array([*found, MISSING], np.int32)

    @property
    def remainders(self) -> list[OddCells]:
        return [
            each for each in self.odd_cells if each.rows and not each.fault and each.remainder != DECLARED
        ]

    def values(self, block: int) -> Array:
        return self.parts[block].load()

    def codes(self, block: int, rows: int) -> Array:
        odd = self._odd.get(self.parts[block].first_row)
        return self._codes.take(odd()) if odd else np.full(rows, MISSING, np.int32)

    def rows_of(self, odd_cells: Sequence[OddCells]) -> tuple[Array, Array]:
        """The rows that have any of them, in order, and the index of each one's own."""
        wanted = set(map(id, odd_cells))
        is_wanted = np.array([*(id(each) in wanted for each in self.odd_cells), False])
        rows = []
        indexes = []
        for first_row, load in sorted(self._odd.items()):
            found = np.flatnonzero(is_wanted.take(odd := load()))
            rows.append(first_row + found)
            indexes.append(odd[found])
        return np.concatenate(rows), np.concatenate(indexes)

    def fault(self) -> BadCell | None:
        faulty = [group for group in self.odd_cells if group.fault and group.rows]
        if not faulty:
            return None
        rows, indexes = self.rows_of(faulty)
        faults = [fault for each in (self.odd_cells[indexes[0]], *faulty) if (fault := each.fault)]
        return faults[0].among(faults, int(rows[0]), len(rows))


def _taken(values: Array, codes: Loader) -> Array:
    return values.take(codes())
