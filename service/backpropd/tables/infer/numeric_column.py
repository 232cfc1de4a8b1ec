"""A column of numbers, dates or times: its values, and the cells that were more than a value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.config.pace import pace
from backpropd.tables.frame import MISSING
from backpropd.tables.infer.held_cells import Part
from backpropd.tables.infer.levels import commonest, grouped
from backpropd.tables.infer.summary import describe_numbers, is_narrow
from backpropd.tables.parse.cell_reader import DECLARED, BadCell, Garbled
from backpropd.tables.parse.field_reader import quantity_reader
from backpropd.tables.parse.pieces import Piece
from backpropd.tables.parse.spelling import folded
from backpropd.tables.spool import Spool, Stored

_MOST_FAULTS = 100  # different ones; the rest are counted with the last
_GARBLED_SHARE = 0.02  # more show that the column has a second style, which would be lost


@dataclass
class Oddity:
    """The cells that have one remainder, or one fault."""

    remainder: str
    has_value: bool = False
    fault: BadCell | None = None
    rows: int = 0


class Quantities:
    """`parts` were gathered before the kind was known, and index `texts`. They are read when described."""

    def __init__(
        self, field: pb.Field, lenient: bool, parts: Sequence[Part], texts: Sequence[str], spool: Spool
    ) -> None:
        self.field, self.parts, self._spool = field, list(parts), spool
        self.is_narrow = True  # whether float32 holds every value exactly
        self.distinct = self.steps = 0  # steps are values that are one more than the value above
        self.blanked = 0  # cells that were declared missing
        self.oddities: list[Oddity] = []
        self._reader = quantity_reader(field, lenient=lenient)
        self._indexes: dict[tuple[str, bool | None], int] = {}
        self._faults = 0
        self._odd: dict[int, Stored] = {}  # by first row, each row's index into the oddities, or -1
        self._values_of_texts, self._oddities_of_texts = self._split(texts)
        self._codes: Array = np.zeros(0, np.int32)

    def add(self, first_row: int, piece: Piece) -> None:
        self.parts.append(Part(first_row, "values", self._spool.put(self._read(first_row, piece))))

    def _read(self, first_row: int, piece: Piece) -> Array:
        if (plain := self._reader.plain(piece)) is not None:
            values = self._reader.blanked(plain)
            if values is not plain:
                self.blanked += int(np.count_nonzero(np.isnan(values) & ~np.isnan(plain)))
            return values
        codes, cells = self._reader.distinct(piece)
        values, oddities = self._split(cells)
        self._note(first_row, codes, oddities)
        return values.take(codes)

    def _split(self, cells: Sequence[object]) -> tuple[Array, Array]:
        """Each cell's value and oddity, and last those of a missing cell."""
        values, oddities = [], np.full(len(cells) + 1, -1, np.int32)
        for index, cell in enumerate(cells):
            try:
                value, remainder = self._reader.split(cell)
                if remainder:
                    oddities[index] = self._index(Oddity(remainder, value == value))
            except BadCell as fault:
                value = math.nan
                oddities[index] = self._index(Oddity(fault.text, fault=fault.with_traceback(None)))
            values.append(value)
        return np.array([*values, math.nan], np.float64), oddities

    def _index(self, oddity: Oddity) -> int:
        key = oddity.remainder, None if oddity.fault else oddity.has_value
        if oddity.fault and key not in self._indexes:
            self._faults += 1
            key = key if self._faults < _MOST_FAULTS else ("", None)
        if key not in self._indexes:
            self._indexes[key] = len(self.oddities)
            self.oddities.append(oddity)
        return self._indexes[key]

    def _note(self, first_row: int, codes: Array, oddities: Array) -> None:
        if oddities.max() >= 0 and (odd := oddities.take(codes)).max() >= 0:
            self._odd[first_row] = self._spool.put(odd)
            for index, rows in zip(*np.unique(odd[odd >= 0], return_counts=True), strict=True):
                self.oddities[index].rows += int(rows)

    def describe(self, rows: int) -> pb.Column:
        """Also completes the field. `values` and `codes` work from then on."""
        ordered = np.empty(rows)
        for block, part in enumerate(self.parts):
            pace()
            values = self._finish(block)
            ordered[part.first_row : part.first_row + len(values)] = values
            self.is_narrow = self.is_narrow and is_narrow(values)
            joined = ordered[max(part.first_row - 1, 0) : part.first_row + len(values)]
            self.steps += int(np.count_nonzero(joined[1:] == joined[:-1] + 1))
        ordered.sort()
        column, self.distinct = describe_numbers(self.field.name, self.field.kind, ordered)
        self._forgive(_GARBLED_SHARE * (rows - column.missing))
        self._name_remainders()
        column.remainders.extend(self.field.remainders[:20])
        if self.field.kind == pb.COLUMN_KIND_DATE:
            self.field.farthest = max(-column.minimum, column.maximum)
        return column

    def _finish(self, block: int) -> Array:
        first_row, form, load = self.parts[block]
        values = loaded = load()
        if form == "codes":
            self._note(first_row, loaded, self._oddities_of_texts)
            values, load = self._values_of_texts.take(loaded), partial(_taken, self._values_of_texts, load)
        elif form == "plain" and (values := self._read(first_row, loaded)) is not loaded:
            load = self._spool.put(values)
        self.parts[block] = Part(first_row, "values", load)
        return values

    def _forgive(self, most_rows: float) -> None:
        garbled = [oddity for oddity in self.oddities if isinstance(oddity.fault, Garbled)]
        if self._faults < _MOST_FAULTS and sum(oddity.rows for oddity in garbled) <= most_rows:
            for oddity in garbled:
                oddity.fault = None

    def _name_remainders(self) -> None:
        counts: dict[str, int] = {}
        for oddity in self.remainders:
            counts[oddity.remainder] = counts.get(oddity.remainder, 0) + oddity.rows
        self.blanked += sum(oddity.rows for oddity in self.oddities if oddity.remainder == DECLARED)
        self.field.remainders[:] = sorted(commonest(group, counts) for group in grouped(counts, folded))
        codes = {folded(remainder): code for code, remainder in enumerate(self.field.remainders)}
        found = (codes.get(folded(oddity.remainder), MISSING) for oddity in self.oddities)
        self._codes = np.array([*found, MISSING], np.int32)

    @property
    def remainders(self) -> list[Oddity]:
        return [each for each in self.oddities if each.rows and not each.fault and each.remainder != DECLARED]

    def values(self, block: int) -> Array:
        return self.parts[block].load()

    def codes(self, block: int, rows: int) -> Array:
        odd = self._odd.get(self.parts[block].first_row)
        return self._codes.take(odd()) if odd else np.full(rows, MISSING, np.int32)

    def rows_of(self, oddities: Sequence[Oddity]) -> tuple[Array, Array]:
        """The rows that have any of them, in order, and the index of each one's own."""
        wanted = set(map(id, oddities))
        is_wanted = np.array([*(id(each) in wanted for each in self.oddities), False])
        rows, indexes = [], []
        for first_row, load in sorted(self._odd.items()):
            found = np.flatnonzero(is_wanted.take(odd := load()))
            rows.append(first_row + found)
            indexes.append(odd[found])
        return np.concatenate(rows), np.concatenate(indexes)

    def fault(self) -> BadCell | None:
        faulty = [oddity for oddity in self.oddities if oddity.fault and oddity.rows]
        if not faulty:
            return None
        rows, indexes = self.rows_of(faulty)
        faults = [fault for each in (self.oddities[indexes[0]], *faulty) if (fault := each.fault)]
        return faults[0].among(faults, int(rows[0]), len(rows))


def _taken(values: Array, codes: Stored) -> Array:
    return values.take(codes())
