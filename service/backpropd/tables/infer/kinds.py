"""Infers a column's kind from its name and its distinct cells."""

import re
from collections import Counter
from collections.abc import Collection

from backprop import v1 as pb
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.infer.identifiers import is_named_code
from backpropd.tables.infer.numbered_dates import are_day_numbers, is_named_date
from backpropd.tables.parse.numerals import ZERO_PADDED, is_sign
from backpropd.tables.parse.spelling import BOOLEANS, MISSING_AMONG_WORDS, loose
from backpropd.tables.parse.units import SECONDS

_FEW = 10  # so few different numbers, with words or a unit, are labels: 1, 2, 3+ or 3G, 4G, 5G
_FEW_MEASURES = 4  # the same with a known unit of measure: 2 GB, 4 GB, 8 GB
_FEW_WORDS = 3
_DIGIT = re.compile(r"\d")
# C53637, 85123A, ZIP+4
_LETTERED_CODE = re.compile(r"[A-Za-z]{0,3}-?([0-9]{5,})(?:-[0-9]{4}|-?[A-Za-z]{0,2})")
_MONTH_AND_NUMBER = re.compile(r"[A-Za-z]+-([0-9]{2})")


def kind_of(evidence: Evidence, is_target: bool) -> pb.ColumnKind:
    """Any kind but id and text, which start as categories."""
    total = evidence.total
    present = evidence.present
    if not total:
        words = any(loose(text) not in MISSING_AMONG_WORDS for text in evidence.texts)
        return pb.COLUMN_KIND_CATEGORY if words else pb.COLUMN_KIND_NUMBER
    if total == evidence.rows(present) and all(text.lower() in BOOLEANS for text in present):
        return pb.COLUMN_KIND_BOOLEAN
    if _are_dates(evidence):
        return pb.COLUMN_KIND_DATE
    if _are_times(evidence):
        return pb.COLUMN_KIND_TIME
    return pb.COLUMN_KIND_NUMBER if _are_numbers(evidence, is_target) else pb.COLUMN_KIND_CATEGORY


def _cover_column(evidence: Evidence, texts: Collection[str], plain: int = 0) -> bool:
    """Whether these texts make up the column, except for stray cells or a few words such as "ongoing"."""
    rows = plain + evidence.rows(texts)
    total = evidence.total
    if rows >= 0.9 * total:
        return True
    if not plain and len(texts) <= _FEW:
        return False
    others = evidence.present.keys() - texts
    are_words = len(others) <= _FEW_WORDS and not any(map(_DIGIT.search, others))
    return are_words and rows + evidence.rows(others) == total


def _are_dates(evidence: Evidence) -> bool:
    dates = evidence.plain_dates + evidence.rows(evidence.parsed_dates)
    if not dates or _are_days_of_months(evidence.parsed_dates):
        return False
    if has_day_numbers(evidence) and (2 * dates > evidence.total or is_named_date(evidence.name)):
        texts = [
            *evidence.parsed_dates,
            *evidence.bare,
        ]  # a sheet's cells, of which only some were shown as dates
        return _cover_column(evidence, texts, evidence.plain_dates + evidence.plain_numbers)
    return _cover_column(evidence, evidence.parsed_dates, evidence.plain_dates)


def has_day_numbers(evidence: Evidence) -> bool:
    numbers = [*evidence.plain_sample, *(numeral.with_point or 0 for numeral in evidence.bare.values())]
    return bool(numbers) and are_day_numbers(min(numbers), max(numbers))


def _are_days_of_months(texts: Collection[str]) -> bool:
    """Dec-11 is a month of 2011, unless such numbers run from about 1 to about 31."""
    numbers = [int(match[1]) for text in texts if (match := _MONTH_AND_NUMBER.fullmatch(text))]
    return bool(numbers) and 1 <= min(numbers) <= 3 and 29 <= max(numbers) <= 31


def _are_times(evidence: Evidence) -> bool:
    """Whether the cells are times of day. One such as 25:10:00 makes them all durations."""
    times = set(evidence.times)
    durations = (text not in times and each.unit == SECONDS for text, each in evidence.numerals.items())
    return bool(times) and _cover_column(evidence, times) and not any(durations)


def _are_numbers(evidence: Evidence, is_target: bool) -> bool:
    numbers = _number_texts(evidence, is_target)
    rows = evidence.plain_numbers + evidence.rows(numbers)
    if not rows or are_codes(evidence):
        return False
    odd = evidence.present.keys() - numbers
    odd_rows = evidence.total - rows
    distinct = _distinct(evidence, numbers)
    if not odd_rows:
        return True
    if distinct <= _FEW and odd and (distinct == 1 or all(len(text) == 1 for text in odd)):
        return False  # 0, a, b
    if odd_rows <= max(1 if rows > 1 else 0, rows // 100):
        return True
    has_few_words = len(odd) <= max(_FEW_WORDS, distinct / 10)
    return distinct > _FEW and (has_few_words or odd_rows < rows / 10)


def _number_texts(evidence: Evidence, is_target: bool) -> list[str]:
    """The texts that count as evidence for a column of numbers."""
    units = evidence.units
    numerals = evidence.numerals
    likely = [text for text, numeral in numerals.items() if numeral.unit in units.likely]
    if _distinct(evidence, likely) > _FEW:
        return likely
    known = [text for text in likely if numerals[text].unit in units.known]
    if not is_target and _distinct(evidence, known) > _FEW_MEASURES:
        return known
    return [
        text for text in known if not (each := numerals[text]).bound and (not each.unit or is_sign(each.unit))
    ]


def _distinct(evidence: Evidence, texts: Collection[str]) -> int:
    numerals = map(evidence.numerals.__getitem__, texts)
    values = {(numeral.with_point or numeral.with_comma or 0, numeral.unit) for numeral in numerals}
    return len(values.union((number, "") for number in evidence.plain_sample))


def are_codes(evidence: Evidence) -> bool:
    """Whether the numbers are codes: some have leading zeros, or others of the same length have letters."""
    digits = list(evidence.bare)
    if evidence.plain_mark or not all(map(str.isdigit, digits)) or any(n % 1 for n in evidence.plain_sample):
        return _are_long_labels(evidence)
    if any(map(ZERO_PADDED.fullmatch, digits)) or _are_long_labels(evidence):
        return True
    known = evidence.units.known
    odd = [
        text
        for text in evidence.present
        if text not in evidence.numerals or evidence.numerals[text].unit not in known
    ]
    widths = Counter(map(len, [*digits, *(f"{number:.0f}" for number in evidence.plain_sample)]))
    if not odd or not widths:
        return False
    width = widths.most_common(1)[0][0]
    lettered = (match and len(match[1]) == width for match in map(_LETTERED_CODE.fullmatch, odd))
    return is_named_code(evidence.name) or any(lettered)


def _are_long_labels(evidence: Evidence) -> bool:
    """Whole numbers with more digits than a float holds, which repeat or would run together."""
    long = {int(text) for text in evidence.bare if len(text) > 15 and text.removeprefix("-").isdecimal()}
    long = {number for number in long if abs(number) >= 2**53}
    if not long or evidence.mark:
        return False
    return len(set(map(float, long))) < len(long) or 2 * len(evidence.present) <= evidence.total
