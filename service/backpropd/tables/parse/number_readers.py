"""The value of a cell, once its column's meaning is known. Training and prediction both read through this."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.parse.dates import parse_date, parse_time
from backpropd.tables.parse.numerals import bare_value, is_sign, parse_numeral
from backpropd.tables.parse.pieces import Piece, Strings, as_texts
from backpropd.tables.parse.spelling import (
    BOOLEANS,
    MISSING_AMONG_NUMBERS,
    cell_text,
    clean,
    loose,
    quoted,
)

_LARGEST = sys.float_info.max
_SERIAL_DAYS = 100_000
_COMPACT_DATES = (19000101, 21001231)  # as seconds, these would all fall in August 1970


class BadCell(Exception):
    """A cell that its column cannot hold. The caller knows where the piece lies, and says so."""

    def __init__(self, text: str, problem: str, row: int = 0) -> None:
        super().__init__(f"{quoted(text)} {problem}")
        self.text, self.problem, self.row = text, problem, row


class Lookup(NamedTuple):
    """The values of some texts. The last is the missing value, which is where a code of -1 points."""

    values: Array
    faults: dict[int, BadCell]

    def take(self, codes: Array) -> Array:
        if self.faults and (bad := np.isin(codes, list(self.faults))).any():
            row = int(bad.argmax())
            fault = self.faults[int(codes[row])]
            raise BadCell(fault.text, fault.problem, row)
        return self.values.take(codes)


class Reader(ABC):
    """Reads one column. It never changes, so threads may share it."""

    missing: float = math.nan
    dtype: type[Any] = np.float64

    def __init__(self, field: pb.Field) -> None:
        self._missing_texts = {loose(text) for text in field.missing}

    @abstractmethod
    def text(self, text: str) -> float:
        """The value of a clean text. Raises BadCell."""

    def cell(self, cell: object) -> float:
        """The value of any Python value. Raises BadCell."""
        return self.text(clean(cell_text(cell)))

    def lookup(self, cells: Sequence[object]) -> Lookup:
        values, faults = [], {}
        for index, cell in enumerate(cells):
            try:
                values.append(self.cell(cell))
            except BadCell as fault:
                values.append(self.missing)
                faults[index] = fault.with_traceback(None)
        return Lookup(np.array([*values, self.missing], self.dtype), faults)

    def vector(self, piece: Piece) -> Array:
        """Raises BadCell with the first bad row."""
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "iuf" and self.dtype is np.float64:
            numbers, codes = np.unique(piece, return_inverse=True)  # seconds, which text would not say
            return self.lookup(numbers.tolist()).take(codes)
        codes, texts = as_texts(piece)
        return self.lookup(texts).take(codes)

    def _is_gap(self, text: str) -> bool:
        key = loose(text)
        return key in MISSING_AMONG_NUMBERS or key in self._missing_texts


def finite(values: Array) -> Array:
    if values.dtype.kind != "f" or values.dtype.itemsize not in (4, 8):
        values = values.astype(np.float64)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise BadCell(str(values[row]), "is not a finite number", row)
    return values


class NumberReader(Reader):
    def __init__(self, field: pb.Field, lenient: bool) -> None:
        super().__init__(field)
        self._comma, self._unit, self._lenient = field.decimal_comma, field.unit, lenient
        self._name = field.name
        # 12% may be 12 or 0.12, unless the column is known to be in percent.
        self._in_percent = any(word in field.name.lower() for word in ("%", "percent", "pct"))
        values = (float(text) if _is_infinity(text) else bare_value(text) for text in self._missing_texts)
        self._missing_values = {value for value in values if value is not None}

    def cell(self, cell: object) -> float:
        if (type(cell) is float or type(cell) is int) and -_LARGEST <= cell <= _LARGEST:
            return math.nan if cell in self._missing_values else cell
        return super().cell(cell)

    def text(self, text: str) -> float:
        numeral = parse_numeral(text)
        if numeral is None or self._missing_texts:
            if self._is_gap(text):
                return math.nan
            if self._lenient and loose(text) in BOOLEANS:
                return float(BOOLEANS[loose(text)])
        if numeral is None:
            raise BadCell(text, "is not a finite number" if _is_infinity(text) else "is not a number")
        if numeral.unit and numeral.unit != self._unit:
            if self._unit:
                raise BadCell(text, f"is not in {quoted(self._unit)}, as the column's other numbers are")
            if not is_sign(numeral.unit) and f"({numeral.unit})" not in self._name:
                raise BadCell(text, "is not a number")
            if numeral.unit == "%" and not self._in_percent:
                raise BadCell(text, "has a percent sign, and the column's other numbers have none")
        value = numeral.with_comma if self._comma else numeral.with_point
        if value is None and self._comma and self._lenient:
            value = numeral.with_point
        if value is None:
            raise BadCell(
                text, f"is not a number with a decimal {'comma' if self._comma else 'point'} (--decimal)"
            )
        if self._unit == "%" and not numeral.unit and 0 < abs(value) < 1 and not self._lenient:
            raise BadCell(text, "has no percent sign, and the column's other numbers have one")
        return math.nan if value in self._missing_values else value

    def vector(self, piece: Piece) -> Array:
        numbers: Piece | None = piece
        if isinstance(piece, Strings):
            mark = "," if self._comma else "."
            numbers = piece.numbers(mark)
            if numbers is None:
                numbers = piece.amounts(mark, self._unit)
        if not isinstance(numbers, np.ndarray) or numbers.dtype.kind not in "fiu":
            return super().vector(piece)
        if self._missing_values:
            numbers = np.where(np.isin(numbers, list(self._missing_values)), np.nan, numbers)
        return finite(numbers)


def _is_infinity(text: str) -> bool:
    return text.lower() in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity")


class TimeReader(Reader):
    """A typed number is taken as seconds."""

    def cell(self, cell: object) -> float:
        return cell if (type(cell) is float or type(cell) is int) and abs(cell) < 1e15 else super().cell(cell)

    def text(self, text: str) -> float:
        if self._is_gap(text):
            return math.nan
        if (seconds := parse_time(text)) is None:
            raise BadCell(text, "is not a time of day")
        return seconds


class DateReader(Reader):
    """A typed number is taken as seconds since 1970, or else as 20240131."""

    def __init__(self, field: pb.Field) -> None:
        super().__init__(field)
        self._day_first = field.day_first if field.HasField("day_first") else None

    def cell(self, cell: object) -> float:
        if (type(cell) is float or type(cell) is int) and abs(cell) < 1e12:
            if 0 < cell < _SERIAL_DAYS and cell != 86_400:
                raise BadCell(cell_text(cell), "looks like a year or a spreadsheet's day number, not a date")
            is_compact = _COMPACT_DATES[0] <= cell <= _COMPACT_DATES[1] and parse_date(cell_text(cell))
            return super().cell(cell) if is_compact else cell
        return super().cell(cell)

    def text(self, text: str) -> float:
        moment = parse_date(text)
        if (moment is None or self._missing_texts) and self._is_gap(text):
            return math.nan
        if moment is None:
            raise BadCell(text, "is not a date")
        if self._day_first is None and moment.ambiguous:
            raise BadCell(text, "may have its day or its month first (--day-first or --month-first)")
        day_first = moment.month_first is None if self._day_first is None else self._day_first
        seconds = moment.day_first if day_first else moment.month_first
        if seconds is None:
            order = "day" if day_first else "month"
            raise BadCell(text, f"is not a date with the {order} first (--day-first or --month-first)")
        return seconds

    def vector(self, piece: Piece) -> Array:
        dates: Piece | None = piece
        if isinstance(piece, Strings) and not self._missing_texts:
            dates = piece.dates()
            if dates is None and (parts := piece.days_and_clocks()):
                (codes, days), clocks = parts
                lookup = self.lookup(days)
                if not lookup.faults:
                    return np.add(lookup.take(codes), clocks)
        if not isinstance(dates, np.ndarray) or dates.dtype.kind != "M" or self._missing_texts:
            return super().vector(piece)
        return np.asarray((dates - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


class Verbatim(Reader):
    """For stored numbers that already mean what they should."""

    def text(self, text: str) -> float:
        return float(text)

    def vector(self, piece: Piece) -> Array:
        return np.asarray(piece)
