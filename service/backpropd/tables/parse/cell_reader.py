"""The value of a cell, once its column's meaning is known. Training and prediction both read through this.

`cell` says what a cell means. `vector` only saves time, and a property test holds it to the same values.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.tables.frame import MISSING, UNSEEN
from backpropd.tables.parse.pieces import Piece, TypedNumber, as_texts
from backpropd.tables.parse.spelling import cell_text, clean, folded, loose

DECLARED = "\0"  # the remainder of a cell that the user declared missing; no clean text is this
NO_VALUE = math.nan, ""


class BadCell(Exception):
    """A cell that its column cannot hold. The caller adds its place in the table."""

    def __init__(self, text: str, problem: str, remedies: Sequence[pb.Remedy] = ()) -> None:
        super().__init__(f"{quoted(text)} {problem}")
        self.text = text
        self.problem = problem
        self.remedies = remedies
        self.row = 0  # the first bad row
        self.rows = 1  # how many are bad
        self.texts = [text]  # all the different bad cells
        self.by_row: Sequence[
            tuple[int, BadCell]
        ] = ()  # each bad row with its own fault, where that is known

    def among(self, faults: Sequence["BadCell"], row: int, rows: int) -> "BadCell":
        """A copy that stands for all of a column's faults, which start at `row` and affect `rows` rows."""
        first = BadCell(self.text, self.problem, self.remedies)
        first.row = row
        first.rows = rows
        first.texts = list(dict.fromkeys([self.text, *(fault.text for fault in faults)]))
        return first


class MalformedCell(BadCell):
    """A cell that is not in its column's style. If a training table has few, they are kept as remainders."""


class Lookup(NamedTuple):
    """The values of some cells. The last is the missing value, which is where a code of -1 points."""

    values: Array
    faults: dict[int, BadCell]

    def take(self, codes: Array) -> Array:
        if self.faults and (rows := np.flatnonzero(np.isin(codes, list(self.faults)))).size:
            faults = [self.faults[code] for code in codes[rows].tolist()]
            first = faults[0].among(faults, int(rows[0]), len(rows))
            first.by_row = list(zip(rows.tolist(), faults, strict=True))
            raise first
        return self.values.take(codes)


class ColumnReader(ABC):
    """Reads one column. It never changes, so threads may share it."""

    missing: float = MISSING
    dtype: type[Any] = np.int32

    @abstractmethod
    def cell(self, cell: object) -> float:
        """The value of any Python value. Raises BadCell."""

    def lookup(self, cells: Sequence[object]) -> Lookup:
        values = []
        faults = {}
        for index, cell in enumerate(cells):
            try:
                values.append(self.cell(cell))
            except BadCell as fault:
                values.append(self.missing)
                faults[index] = fault.with_traceback(None)
        return Lookup(np.array([*values, self.missing], self.dtype), faults)

    def vector(self, piece: Piece) -> Array:
        """Raises BadCell with the first bad row."""
        codes, cells = self.distinct(piece)
        return self.lookup(cells).take(codes)

    def distinct(self, piece: Piece) -> tuple[Array, Sequence[object]]:
        return as_texts(piece)


class NumericReader(ColumnReader):
    """For numbers, dates and times. A cell is a value and a remainder: what stands beside the value, such as
    the < of <0.5, or in its place, such as "Unknown". Training takes any; later rows, only the field's."""

    missing = math.nan
    dtype = np.float64
    noun: str  # for "is not ..."

    def __init__(self, field: pb.Field) -> None:
        self._declared = {loose(text) for text in field.missing}
        self._has_remainders = bool(field.remainders)
        self._codes = {"": MISSING, DECLARED: MISSING}
        self._codes |= {folded(remainder): code for code, remainder in enumerate(field.remainders)}

    def split(self, cell: object) -> tuple[float, str]:
        """The value and the remainder. Raises BadCell for a cell that is ambiguous or malformed."""
        if type(cell) is TypedNumber:
            cell = cell.number
        try:
            if type(cell) is float or type(cell) is int:
                return self._split_number(cell) if cell == cell else NO_VALUE
            text = clean(cell_text(cell))
            if self._declared and text and loose(text) in self._declared:
                return math.nan, DECLARED
            return self._split_text(text)
        except MalformedCell as fault:
            if self.code(fault.text) < 0:
                raise
            return math.nan, fault.text

    @abstractmethod
    def _split_number(self, number: float) -> tuple[float, str]: ...

    @abstractmethod
    def _split_text(self, text: str) -> tuple[float, str]: ...

    def plain(self, piece: Piece) -> Array | None:
        """The values at once, if no cell has a remainder or a fault. They are not yet `blanked`."""
        return None

    def blanked(self, values: Array) -> Array:
        """Without the values that were declared missing."""
        return values

    def code(self, remainder: str) -> int:
        code = self._codes.get(remainder)
        return self._codes.get(folded(remainder), UNSEEN) if code is None else code

    def cell(self, cell: object) -> float:
        value, remainder = self.split(cell)
        if remainder and self.code(remainder) == UNSEEN:
            raise BadCell(clean(cell_text(cell)), self._unknown(value, remainder))
        return value

    def _unknown(self, value: float, remainder: str) -> str:
        """What is wrong with a cell whose remainder training never saw."""
        if self._has_remainders:
            return f"is not {self.noun}, nor a word that training saw there"
        return f"is not {self.noun}"

    def vector(self, piece: Piece) -> Array:
        values = self.plain(piece)
        return super().vector(piece) if values is None else self.blanked(values)

    def distinct(self, piece: Piece) -> tuple[Array, Sequence[object]]:
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "iuf":
            numbers, codes = np.unique(piece, return_inverse=True)
            return codes, numbers.tolist()
        return as_texts(piece)


class RemainderReader(ColumnReader):
    """The code that goes with a quantity's value."""

    def __init__(self, numeric: NumericReader) -> None:
        self._numeric = numeric

    def cell(self, cell: object) -> float:
        return self._numeric.code(self._numeric.split(cell)[1])

    def distinct(self, piece: Piece) -> tuple[Array, Sequence[object]]:
        values = self._numeric.plain(piece)
        return self._numeric.distinct(piece) if values is None else (np.full(len(values), -1), [])
