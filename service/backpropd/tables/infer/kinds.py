"""What a column means, as a person would take it from its name and all its different cells."""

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
_FEW_SIZES = 4  # the same for a unit that surely measures: 2 GB, 4 GB, 8 GB
_FEW_WORDS = 3
_DIGIT = re.compile(r"\d")
_LETTERED_CODE = re.compile(
    r"[A-Za-z]{0,3}-?([0-9]{5,})(?:-[0-9]{4}|-?[A-Za-z]{0,2})"
)  # C53637, 85123A, ZIP+4
_MONTH_AND_NUMBER = re.compile(r"[A-Za-z]+-([0-9]{2})")


def kind_of(evidence: Evidence, is_target: bool) -> pb.ColumnKind:
    """Any kind but id and text, which start as categories."""
    total, present = evidence.total, evidence.present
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


def _fill(evidence: Evidence, texts: Collection[str], plain: int = 0) -> bool:
    """Whether these are the column, but for stray cells or for a few words such as "ongoing"."""
    rows, total = plain + evidence.rows(texts), evidence.total
    if rows >= 0.9 * total or rows == total - 1 > 1:
        return True
    others = evidence.present.keys() - texts if plain or len(texts) > _FEW else None
    return (
        others is not None
        and len(others) <= _FEW_WORDS
        and not any(map(_DIGIT.search, others))
        and (rows + evidence.rows(others) == total)
    )


def _are_dates(evidence: Evidence) -> bool:
    dates = evidence.plain_dates + evidence.rows(evidence.moments)
    if not dates or _are_days_of_months(evidence.moments):
        return False
    if has_day_numbers(evidence) and (2 * dates > evidence.total or is_named_date(evidence.name)):
        texts = [*evidence.moments, *evidence.bare]  # a sheet's cells, of which only some were shown as dates
        return _fill(evidence, texts, evidence.plain_dates + evidence.plain_numbers)
    return _fill(evidence, evidence.moments, evidence.plain_dates)


def has_day_numbers(evidence: Evidence) -> bool:
    numbers = [*evidence.plain_sample, *(numeral.with_point or 0 for numeral in evidence.bare.values())]
    return bool(numbers) and are_day_numbers(min(numbers), max(numbers))


def _are_days_of_months(texts: Collection[str]) -> bool:
    """Dec-11 is a month of 2011, unless such numbers run from about 1 to about 31."""
    numbers = [int(match[1]) for text in texts if (match := _MONTH_AND_NUMBER.fullmatch(text))]
    return bool(numbers) and 1 <= min(numbers) <= 3 and 29 <= max(numbers) <= 31


def _are_times(evidence: Evidence) -> bool:
    """One such as 25:10:00 makes lengths of time of them all."""
    times = set(evidence.times)
    lengths = (text not in times and each.unit == SECONDS for text, each in evidence.numerals.items())
    return bool(times) and _fill(evidence, times) and not any(lengths)


def _are_numbers(evidence: Evidence, is_target: bool) -> bool:
    numbers = _quantities(evidence, is_target)
    rows = evidence.plain_numbers + evidence.rows(numbers)
    if not rows or are_codes(evidence):
        return False
    odd, odd_rows = evidence.present.keys() - numbers, evidence.total - rows
    distinct = _distinct(evidence, numbers)
    if not odd_rows:
        return True
    if distinct <= _FEW and odd and (distinct == 1 or all(len(text) == 1 for text in odd)):
        return False  # 0, a, b
    if odd_rows <= max(1 if rows > 1 else 0, rows // 100):
        return True
    # A target's rows without a number are not learnt from, so it stays a category for longer.
    return distinct > _FEW * (2 if is_target else 1) and (
        len(odd) <= max(_FEW_WORDS, distinct / 10) or odd_rows < rows / 10
    )


def _quantities(evidence: Evidence, is_target: bool) -> list[str]:
    """The texts that would make a person say that the column holds numbers."""
    measure, numerals = evidence.measure, evidence.numerals
    likely = [text for text, numeral in numerals.items() if numeral.unit in measure.likely]
    if _distinct(evidence, likely) > _FEW:
        return likely
    known = [text for text in likely if numerals[text].unit in measure.known]
    if not is_target and _distinct(evidence, known) > _FEW_SIZES and len(known) > 2 * len(evidence.bare):
        return known
    return [
        text for text in known if not (each := numerals[text]).bound and (not each.unit or is_sign(each.unit))
    ]


def _distinct(evidence: Evidence, texts: Collection[str]) -> int:
    numerals = map(evidence.numerals.__getitem__, texts)
    values = {(numeral.with_point or numeral.with_comma or 0, numeral.unit) for numeral in numerals}
    return len(values.union((number, "") for number in evidence.plain_sample))


def are_codes(evidence: Evidence) -> bool:
    """Digits that name something. Leading zeros show it, and so do others of their kind that have letters."""
    digits = list(evidence.bare)
    if evidence.plain_mark or not all(map(str.isdigit, digits)) or any(n % 1 for n in evidence.plain_sample):
        return _are_long_labels(evidence)
    if any(map(ZERO_PADDED.fullmatch, digits)) or _are_long_labels(evidence):
        return True
    known = evidence.measure.known
    odd = [
        text
        for text in evidence.present
        if text not in evidence.numerals or evidence.numerals[text].unit not in known
    ]
    widths = Counter(map(len, [*digits, *(f"{number:.0f}" for number in evidence.plain_sample)]))
    if not odd or not widths:
        return False
    ((width, count),) = widths.most_common(1)
    lettered = (match and len(match[1]) == width for match in map(_LETTERED_CODE.fullmatch, odd))
    return is_named_code(evidence.name) or (count >= 0.8 * widths.total() and any(lettered))


def _are_long_labels(evidence: Evidence) -> bool:
    """Whole numbers with more digits than a float holds, which repeat or would run together."""
    long = {int(text) for text in evidence.bare if len(text) > 15 and text.removeprefix("-").isdecimal()}
    long = {number for number in long if abs(number) >= 2**53}
    if not long or evidence.mark:
        return False
    return len(set(map(float, long))) < len(long) or 2 * len(evidence.present) <= evidence.total
