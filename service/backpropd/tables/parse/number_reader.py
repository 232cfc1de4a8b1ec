"""Reads a column of numbers, in its own decimal mark and unit."""

import math
import re
import sys

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.tables.parse.cell_reader import DECLARED, NO_VALUE, BadCell, MalformedCell, NumericReader
from backpropd.tables.parse.numerals import (
    INFINITY,
    Numeral,
    bare_value,
    is_currency,
    parse_numeral,
    parse_suffixed,
)
from backpropd.tables.parse.pieces import Piece, Strings
from backpropd.tables.parse.spelling import BOOLEANS, MISSING_AMONG_NUMBERS, cell_text, loose
from backpropd.tables.parse.units import conversion, magnitude, times

_LARGEST = sys.float_info.max
_PLAIN = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?")
_C_NAN = re.compile(r"[-+]?nan(\(\w*\))?")  # as C prints it, which Arrow's bulk cast also takes for missing
_NOTED = [
    re.compile(r"(?P<number>.{1,40}?) ?(?P<note>[*†‡(\[].*)"),  # 45*, 12 (est.) and 7[a]
    re.compile(r"(?P<note>[^\W\d]\D{1,20}[^\W\d]\.?|ca?\.) (?P<number>[^ ].{0,40})"),  # about 12
]
_RANGE = re.compile(r"(.{1,30}?) ?(?:[-–]|to) ?([^-]{1,30})")
_RANGE_REMAINDER = "(range)"


class NumberReader(NumericReader):
    """A lenient reader also takes cells with one possible meaning, such as `true` for 1. While a column's
    kind is only inferred, the reader is strict, since such a cell suggests another kind."""

    noun = "a number"

    def __init__(self, field: pb.Field, lenient: bool) -> None:
        super().__init__(field)
        self._comma = field.decimal_comma
        self._unit = field.unit
        self._lenient = lenient
        self._name = field.name
        self._scaled = field.scaled or is_currency(field.unit)
        # 12% may be 12 or 0.12, unless the column is known to be in percent.
        self._in_percent = any(word in field.name.lower() for word in ("%", "percent", "pct"))
        self._takes_plain = not self._comma and (lenient or self._unit != "%")
        self._declared_values = declared_values(field)

    def cell(self, cell: object) -> float:
        if (type(cell) is float or type(cell) is int) and abs(cell) <= _LARGEST and not self._declared_values:
            return cell
        return math.nan if cell is None else super().cell(cell)

    def _split_number(self, number: float) -> tuple[float, str]:
        if number in self._declared_values:
            return math.nan, DECLARED
        if not -_LARGEST <= number <= _LARGEST:
            raise BadCell(cell_text(number), "is not a finite number")
        return number, ""

    def _split_text(self, text: str) -> tuple[float, str]:
        if self._takes_plain and _PLAIN.fullmatch(text):
            return self._split_number(float(text))
        if numeral := parse_numeral(text):
            return self._split_numeral(numeral, text)
        if (numeral := parse_suffixed(text)) and numeral.unit == self._unit:
            return self._split_numeral(numeral, text)
        key = loose(text)
        if key in MISSING_AMONG_NUMBERS or self._is_lone_unit(key):
            return NO_VALUE
        if _C_NAN.fullmatch(key) and self.code(text) < 0:
            return NO_VALUE
        if infinity := INFINITY.fullmatch(text):
            return self._split_number(float(infinity[1] + "inf"))
        if self._lenient and key in BOOLEANS and key not in self._codes:
            return float(BOOLEANS[key]), ""
        try:
            return self._split_odd(text)
        except BadCell:
            return math.nan, text

    def _is_lone_unit(self, key: str) -> bool:
        """Whether the cell is the unit without a number, as in "bhp" or "null bhp"."""
        return key.removesuffix(self._unit.lower()).strip() in MISSING_AMONG_NUMBERS

    def _split_odd(self, text: str) -> tuple[float, str]:
        """A number with a note, the middle of a range, or else a word."""
        noted = next(filter(None, (pattern.fullmatch(text) for pattern in _NOTED)), None)
        if noted and (numeral := parse_numeral(noted["number"])):
            value, remainder = self._split_numeral(numeral, text)
            return value, remainder if remainder == DECLARED else f"{remainder} {noted['note']}".strip()
        if (
            (ends := _RANGE.fullmatch(text))
            and (low := parse_numeral(ends[1]))
            and (high := parse_numeral(ends[2]))
        ):
            start, _ = self._split_numeral(low._replace(unit=low.unit or high.unit), text)
            stop, remainder = self._split_numeral(high, text)
            if start < stop:
                return start / 2 + stop / 2, f"{remainder} {_RANGE_REMAINDER}".strip()
        return math.nan, text

    def _split_numeral(self, numeral: Numeral, text: str) -> tuple[float, str]:
        value = numeral.with_comma if self._comma else numeral.with_point
        if value is None and self._comma and self._lenient:
            value = numeral.with_point
        if value is None:
            raise MalformedCell(text, f"is not a number with a decimal {'comma' if self._comma else 'point'}")
        if numeral.unit == "%" and not self._unit and not self._in_percent:
            raise MalformedCell(text, "has a percent sign, and the column's other numbers have none")
        if self._unit == "%" and not numeral.unit and 0 < abs(value) < 1 and not self._lenient:
            raise BadCell(text, "has no percent sign, and the column's other numbers have one")
        factor = self.factor(numeral.unit)
        bound = "" if numeral.bound == self._unit else numeral.bound
        value = times(value, factor or 1)
        remainder = bound if factor else bound + numeral.unit
        if remainder and math.isfinite(value):
            return value, remainder
        return self._split_number(value)

    def factor(self, unit: str) -> float | None:
        """The factor from that unit to the column's, or None if the unit is a remainder."""
        if not unit or unit == self._unit:
            return 1
        if self._unit and (factor := conversion(unit, self._unit)):
            return factor
        if self._scaled and (factor := magnitude(unit)):
            return factor
        if not self._unit and (is_currency(unit) or unit == "%" or f"({unit})" in self._name):
            return 1
        return None

    def _unknown(self, value: float, remainder: str) -> str:
        if self._unit and not math.isnan(value) and remainder[-1] not in "<>=+~≤≥≈)]*":
            return f"is not in {quoted(self._unit)}, as the column's other numbers are"
        return super()._unknown(value, remainder)

    def plain(self, piece: Piece) -> Array | None:
        numbers: Piece | None = piece
        if isinstance(piece, Strings):
            mark = "," if self._comma else "."
            numbers = piece.numbers(mark)
            if numbers is None:
                numbers = piece.amounts(mark, self._unit)
        if not isinstance(numbers, np.ndarray) or numbers.dtype.kind not in "fiu":
            return None
        if numbers.dtype.kind != "f" or numbers.dtype.itemsize not in (4, 8):
            numbers = numbers.astype(np.float64)
        infinite = numbers[np.isinf(numbers)]
        return None if infinite.size and not self._declared_values >= set(infinite.tolist()) else numbers

    def blanked(self, values: Array) -> Array:
        if not self._declared_values:
            return values
        return np.where(np.isin(values, list(self._declared_values)), np.nan, values)


def declared_values(field: pb.Field) -> set[float]:
    """The numbers that mean a missing value. "inf" stands for both signs."""
    values = set()
    for text in map(loose, field.missing):
        if infinity := INFINITY.fullmatch(text):
            values |= {float(sign + "inf") for sign in infinity[1] or "+-"}
        elif (value := bare_value(text)) is not None:
            values.add(value)
    return values
