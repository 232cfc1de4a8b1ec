"""Reads a column of dates, or of times of day, into seconds."""

import copy
import math
import re
from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import NO_ZONE, ZONED, Array, Texts, without_zones, zoned
from backpropd.tables.parse.cell_reader import DECLARED, NO_VALUE, BadCell, MalformedCell, NumericReader
from backpropd.tables.parse.clock import Clock, ClockLog
from backpropd.tables.parse.dates import NO_DATES, ParsedDate, parse_date, parse_time
from backpropd.tables.parse.pieces import MANY_CELLS, Piece, Strings, as_texts
from backpropd.tables.parse.spelling import MISSING_AMONG_NUMBERS, cell_text, loose

DAY_NUMBERS = (3_000, 100_000)  # a spreadsheet's, from 1908 to 2173. Smaller ones are more likely years.
COMPACT_DATES = (19000101, 21001231)  # as seconds, these would all fall in August 1970
_DAY_NUMBER_OF_1970 = 25_569
_MIN_TIMESTAMP = 1e8  # 1973: no other way of writing a date gives so large a number
_MAX_SECONDS = 1e10  # the year 2286
_NUMBER = re.compile(r"-?[0-9]{1,19}(?:\.[0-9]{1,20})?")
_DIGIT = re.compile(r"\d")
_ORDERS = [
    pb.Remedy(option="day_first", values=["true"], condition="if the day comes first"),
    pb.Remedy(option="day_first", values=["false"], condition="if the month does"),
]


class _TemporalReader(NumericReader):
    def _split_word(self, text: str) -> tuple[float, str]:
        """A word is a remainder. A text with digits is malformed, or in an unknown style."""
        if loose(text) in MISSING_AMONG_NUMBERS or text in NO_DATES:
            return NO_VALUE
        if _DIGIT.search(text):
            raise MalformedCell(text, f"is not {self.noun}")
        return math.nan, text


class TimeReader(_TemporalReader):
    """A typed number is taken as seconds."""

    noun = "a time of day"

    def _split_number(self, number: float) -> tuple[float, str]:
        if not abs(number) < 1e15:
            raise BadCell(cell_text(number), f"is not {self.noun}")
        return number, ""

    def _split_text(self, text: str) -> tuple[float, str]:
        seconds = parse_time(text)
        return self._split_word(text) if seconds is None else (seconds, "")


class DateReader(_TemporalReader):
    """A number is 20240131, or a spreadsheet's day number if training had those, or else counts from 1970:
    in seconds, or in the first of milli-, micro- and nanoseconds that gives a plausible date.

    A count from 1970 is a time in UTC. Zoned times are put on the field's clock, or else in UTC, and times
    without a zone stay as they are.
    """

    noun = "a date"

    def __init__(self, field: pb.Field, is_new: bool = False) -> None:
        """A column that `is_new` has no clock yet, and keeps its times as they are written."""
        super().__init__(field)
        self._clock = Clock(field.utc_offsets) if field.utc_offsets or is_new else None
        self._log: ClockLog | None = None
        self._day_first = field.day_first if field.HasField("day_first") else None
        self._numbered = field.numbered
        self._max_seconds = max(_MAX_SECONDS, 1.1 * field.farthest) if field.HasField("farthest") else 1e12

    def logging_to(self, log: ClockLog) -> "DateReader":
        reader = copy.copy(self)
        reader._log = log
        return reader

    def _on_clock(self, instant: float, offset: int | None) -> float:
        return self._clock.cell(instant, offset, self._log) if self._clock and offset is not None else instant

    def all_on_clock(self, instants: Array, offsets: Array) -> Array:
        return self._clock.vector(instants, offsets, self._log) if self._clock else instants

    def _split_number(self, number: float) -> tuple[float, str]:
        if self._numbered and self._declared and cell_text(number) in self._declared:
            return math.nan, DECLARED
        if self._numbered and DAY_NUMBERS[0] <= number < DAY_NUMBERS[1]:
            return round((number - _DAY_NUMBER_OF_1970) * 86_400), ""
        if 0 < number < DAY_NUMBERS[1] and number != 86_400:
            raise MalformedCell(
                cell_text(number), "looks like a year or a spreadsheet's day number, not a date"
            )
        if COMPACT_DATES[0] <= number <= COMPACT_DATES[1]:
            text = cell_text(number)
            if self._numbered or parse_date(text):
                return self.split(text)
        for per_second in (1, 1e3, 1e6, 1e9):
            if abs(number) < self._max_seconds * per_second:
                return self._on_clock(float(number) / per_second, 0), ""
        raise BadCell(cell_text(number), f"is not {self.noun}")

    def _split_text(self, text: str) -> tuple[float, str]:
        # A model that learnt 2024年1月31日 as a remainder, before such dates were read, keeps its answers.
        if not text.isascii() and self.code(text) >= 0:
            return math.nan, text
        if parsed := parse_date(text):
            return self._on_clock(self._seconds(parsed, text), parsed.offset), ""
        if _NUMBER.fullmatch(text):
            number = float(text)
            if abs(number) >= _MIN_TIMESTAMP or (self._numbered and number < DAY_NUMBERS[1]):
                return self._split_number(number)
        return self._split_word(text)

    def _seconds(self, parsed: ParsedDate, text: str) -> float:
        if self._day_first is None and parsed.ambiguous:
            raise BadCell(text, "may have its day or its month first", _ORDERS)
        day_first = parsed.month_first is None if self._day_first is None else self._day_first
        seconds = parsed.day_first if day_first else parsed.month_first
        if seconds is None:
            raise BadCell(text, f"is not a date with the {'day' if day_first else 'month'} first")
        return seconds

    def plain(self, piece: Piece) -> Array | None:
        if self._declared:
            return None
        values: Piece | None = piece
        if not isinstance(piece, np.ndarray):
            values = plain_dates(piece)
            if values is None and isinstance(piece, Strings):
                return self._days_and_clocks(piece)
        if not isinstance(values, np.ndarray):
            return None
        if values.dtype == ZONED:
            return self.all_on_clock(_seconds_of(values), values["offset"])
        if values.dtype.kind == "M":
            return _seconds_of(values)
        instants = self._counted_from_1970(values.astype(np.float64)) if values.dtype.kind in "iuf" else None
        return None if instants is None else self.all_on_clock(instants, np.zeros(len(instants), np.int32))

    def distinct(self, piece: Piece) -> tuple[Array, Sequence[object]]:
        if not self._clock or not isinstance(piece, np.ndarray) or piece.dtype != ZONED:
            return super().distinct(piece)
        # A typed time is declared missing by its text in UTC, so the others alone go on the clock.
        codes, texts = as_texts(piece)
        is_declared = np.array([loose(text) in self._declared for text in texts]).take(codes)
        instants = _seconds_of(piece)
        local = self.all_on_clock(instants, np.where(is_declared, NO_ZONE, piece["offset"]))
        return as_texts(piece["utc"] + np.nan_to_num(local - instants).round().astype("m8[s]"))

    def _days_and_clocks(self, piece: Strings) -> Array | None:
        if not (parts := piece.days_and_clocks()):
            return None
        (codes, days), clocks = parts
        lookup = self.lookup(days)
        return None if lookup.faults or not all(map(parse_date, days)) else np.add(lookup.take(codes), clocks)

    def _counted_from_1970(self, numbers: Array) -> Array | None:
        low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=0)
        if low >= _MIN_TIMESTAMP and high < self._max_seconds:
            return numbers
        return numbers / 1e3 if low >= self._max_seconds and high < self._max_seconds * 1e3 else None


def _seconds_of(times: Array) -> Array:
    return np.asarray((without_zones(times) - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def plain_dates(piece: Texts | Strings) -> Array | None:
    """Many dates at once, if all are as ISO 8601 writes them."""
    if isinstance(piece, Strings):
        return piece.dates()
    codes, levels = piece
    if not MANY_CELLS <= len(levels) <= len(codes) or (levels[0] or levels[1])[4:5] != "-":
        return None
    from backpropd.tables.parse.arrow_strings import ArrowStrings, string_array  # slow to import

    dates = ArrowStrings(string_array(levels)).dates()
    if dates is None:
        return None
    missing = np.array(["NaT"], "M8[us]")
    return np.append(dates, zoned(missing, 0) if dates.dtype == ZONED else missing).take(codes)
