"""What a column means, judged from its name and all its different cells."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from backprop import v1 as pb
from backpropd.tables.parse.dates import Moment, parse_date, parse_time, proven_order
from backpropd.tables.parse.numerals import (
    ZERO_PADDED,
    Numeral,
    bare_value,
    commonest_mark,
    is_sign,
    parse_numeral,
)
from backpropd.tables.parse.spelling import (
    BOOLEANS,
    MISSING_AMONG_NUMBERS,
    MISSING_AMONG_WORDS,
    TRUTHS,
    loose,
)

_DIGIT = re.compile(r"[0-9０-９]")
_REGION = re.compile(r"[A-Z]{2}|APAC|EMEA|LATAM")
_FEW = 10  # so few different numbers, with words or a unit, are labels: 1, 2, 3+ or 3G, 4G, 5G
_SAMPLE = 500


def is_value(text: str) -> bool:
    return bool(parse_numeral(text) or parse_date(text)) or parse_time(text) is not None


@dataclass
class Evidence:
    """A column's clean texts with their counts, and the cells that were plainly numbers or dates."""

    texts: dict[str, int]
    plain_numbers: int = 0
    plain_distinct: int = 0
    plain_dates: int = 0
    plain_mark: str = ""

    @cached_property
    def present(self) -> dict[str, int]:
        return {
            text: n
            for text, n in self.texts.items()
            if len(text) > 8 or loose(text) not in MISSING_AMONG_NUMBERS
        }

    @cached_property
    def _with_digits(self) -> list[str]:
        """Those worth parsing: none, if a wide sample of many texts holds no value."""
        texts = list(filter(_DIGIT.search, self.present))
        many = len(texts) > 10 * _SAMPLE
        return [] if many and not any(map(is_value, texts[:: len(texts) // _SAMPLE])) else texts

    @cached_property
    def numerals(self) -> dict[str, Numeral]:
        return {text: numeral for text in self._with_digits if (numeral := parse_numeral(text))}

    @cached_property
    def moments(self) -> dict[str, Moment]:
        return {text: moment for text in self._with_digits if (moment := parse_date(text))}

    @cached_property
    def unit(self) -> str:
        """The commonest unit, if it is a sign, or if a real quantity has it on most rows."""
        units: Counter[str] = Counter({"": self.plain_numbers})
        for text, numeral in self.numerals.items():
            units[numeral.unit] += self.present[text]
        bare = units.pop("")
        unit = max(units, key=lambda unit: (units[unit], unit), default="")
        if unit == "%" and bare > units[unit]:
            return ""
        is_quantity = len(self.numerals) > _FEW and units[unit] > 0.9 * (bare + units.total())
        return unit if is_sign(unit) or is_quantity else ""

    @cached_property
    def mark(self) -> str:
        """The decimal mark that the column itself proves."""
        return self.plain_mark or commonest_mark(numeral.mark for numeral in self.numerals.values())

    @cached_property
    def day_first(self) -> bool | None:
        return proven_order(self.moments.values())

    @cached_property
    def numbers(self) -> list[str]:
        return [
            text
            for text, numeral in self.numerals.items()
            if numeral.unit in ("", self.unit) or is_sign(numeral.unit)
        ]

    def rows(self, texts: Iterable[str]) -> int:
        return sum(self.texts[text] for text in texts)

    @cached_property
    def kind(self) -> pb.ColumnKind:
        """A column of numbers with a stray word is still one of numbers: reading it then names the word."""
        total = self.rows(self.present) + self.plain_numbers + self.plain_dates
        if not total:
            words = any(loose(text) not in MISSING_AMONG_WORDS for text in self.texts)
            return pb.COLUMN_KIND_CATEGORY if words else pb.COLUMN_KIND_NUMBER
        if total == self.rows(self.present) and all(text.lower() in BOOLEANS for text in self.present):
            return pb.COLUMN_KIND_BOOLEAN
        if self._is_quantity(total):
            return pb.COLUMN_KIND_NUMBER
        dates = self.plain_dates + self.rows(text for text in self.moments if not text.isdigit())
        if dates == total:
            return pb.COLUMN_KIND_DATE
        times = self.rows(text for text in self._with_digits if parse_time(text) is not None)
        best = max(dates, times)
        if best >= 0.9 * total or best == total - 1 > 1:
            return pb.COLUMN_KIND_DATE if dates == best else pb.COLUMN_KIND_TIME
        return pb.COLUMN_KIND_CATEGORY

    def _is_quantity(self, total: int) -> bool:
        numbers = self.plain_numbers + self.rows(self.numbers)
        if not numbers or self.is_codes:
            return False
        words, different_words = total - numbers, len(self.present) - len(self.numbers)
        if words <= max(1 if numbers > 1 else 0, numbers // 100):
            return True
        return self.plain_distinct + len(self.numbers) > 2 * _FEW and (
            different_words <= 3 or words < numbers / 10
        )

    @cached_property
    def is_codes(self) -> bool:
        """Digits with leading zeros, such as postal codes."""
        return (
            not self.plain_mark
            and any(map(ZERO_PADDED.fullmatch, self.numbers))
            and all(text.isdigit() for text in self.numbers)
        )

    def levels(self, kind: pb.ColumnKind) -> list[str]:
        """In an order that depends on neither the rows' order nor the file's form."""
        if kind == pb.COLUMN_KIND_BOOLEAN:
            by_count = sorted(self.present, key=lambda text: (self.present[text], text))
            spellings = {TRUTHS[loose(text)]: text for text in by_count if loose(text) in BOOLEANS}
            return [spellings.get(truth, str(truth)) for truth in (False, True)]
        keys = {text: loose(text) for text in self.texts}
        levels = [text for text, key in keys.items() if key not in MISSING_AMONG_WORDS]
        if "NA" in keys and any(_REGION.fullmatch(text) and keys[text] not in TRUTHS for text in levels):
            levels.append("NA")  # North America, or Namibia
        values = {
            text: value
            for text in levels
            if text[0] in "+-.0123456789" and (value := bare_value(text)) is not None
        }
        return sorted(levels, key=lambda text: (values.get(text, math.inf), keys[text], text))
