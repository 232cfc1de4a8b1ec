"""What a column's different cells could be, each parsed once."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from backpropd.tables.formats.header import value_type
from backpropd.tables.infer.column_units import ColumnUnits, infer_units
from backpropd.tables.parse.dates import NO_DATES, ParsedDate, parse_date, parse_time, proven_order
from backpropd.tables.parse.numerals import INFINITY, Numeral, commonest_mark, parse_numeral, parse_suffixed
from backpropd.tables.parse.spelling import MISSING_AMONG_NUMBERS, loose

_DIGIT = re.compile("[0-9０-９]")
_DASH = re.compile(".{0,5}-.{0,5}$")  # as in $-, which is zero in accounts
_SAMPLE = 500


@dataclasses.dataclass
class Evidence:
    """A column's clean texts with their counts, and the cells that were plainly numbers or dates."""

    texts: dict[str, int]
    name: str = ""
    plain_numbers: int = 0
    plain_dates: int = 0
    plain_mark: str = ""
    plain_sample: Sequence[float] = ()  # the different numbers of one block, in order
    infinity_is_missing: bool = False

    @cached_property
    def present(self) -> dict[str, int]:
        return {
            text: n
            for text, n in self.texts.items()
            if (len(text) > 8 or loose(text) not in MISSING_AMONG_NUMBERS)
            and text not in NO_DATES
            and not (self.infinity_is_missing and INFINITY.fullmatch(text))
        }

    @cached_property
    def total(self) -> int:
        """The rows that have a value."""
        return sum(self.present.values()) + self.plain_numbers + self.plain_dates

    def rows(self, texts: Iterable[str]) -> int:
        return sum(self.texts[text] for text in texts)

    @cached_property
    def _worth_parsing(self) -> list[str]:
        """The texts that may be values. Of very many texts, none, if a sample of them has no value."""
        texts = [text for text in self.present if _DIGIT.search(text) or _DASH.match(text)]
        if len(texts) <= 10 * _SAMPLE:
            return texts
        sample = texts[:: len(texts) // _SAMPLE]
        return texts if any(value_type(text) or parse_suffixed(text) for text in sample) else []

    @cached_property
    def numerals(self) -> dict[str, Numeral]:
        numerals = {text: numeral for text in self._worth_parsing if (numeral := parse_numeral(text))}
        return numerals | self._with_shared_suffix(
            text for text in self._worth_parsing if text not in numerals
        )

    def _with_shared_suffix(self, texts: Iterable[str]) -> dict[str, Numeral]:
        """The numbers before one suffix, if most of the column's cells have it."""
        by_suffix: dict[str, dict[str, Numeral]] = defaultdict(dict)
        for text in texts:
            if numeral := parse_suffixed(text):
                by_suffix[numeral.unit][text] = numeral
        return next((group for group in by_suffix.values() if 2 * self.rows(group) > self.total), {})

    @cached_property
    def _non_numbers(self) -> list[str]:
        return [text for text in self._worth_parsing if text not in self.numerals or self.numerals[text].unit]

    @cached_property
    def parsed_dates(self) -> dict[str, ParsedDate]:
        return {text: parsed for text in self._non_numbers if (parsed := parse_date(text))}

    @cached_property
    def times(self) -> list[str]:
        return [text for text in self._non_numbers if parse_time(text) is not None]

    @cached_property
    def units(self) -> ColumnUnits:
        return infer_units(self.numerals, self.present, self.plain_numbers)

    @cached_property
    def bare(self) -> dict[str, Numeral]:
        """The numerals with nothing beside them."""
        return {text: each for text, each in self.numerals.items() if not each.unit and not each.bound}

    @cached_property
    def mark(self) -> str:
        """The decimal mark that the column itself proves."""
        return self.plain_mark or commonest_mark(numeral.mark for numeral in self.numerals.values())

    @cached_property
    def day_first(self) -> bool | None:
        return proven_order(self.parsed_dates.values())
