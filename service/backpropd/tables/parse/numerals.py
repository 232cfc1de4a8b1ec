"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, currencies, bounds and units."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from backpropd.tables.parse.units import INCHES, SECONDS, conversion, magnitude, times

_TO_ASCII = str.maketrans(
    {chr(0xFF01 + offset): chr(0x21 + offset) for offset in range(94)}  # full-width forms
    | dict.fromkeys("−–‐‑", "-")
    | {"’": "'", "′": "'", "″": '"', "”": '"'}
)
_CURRENCY = r"[A-Z]{0,2}\$|[¢£¤¥₠-₿￥]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč|Rs\.?"
_SIGN = re.compile(rf"%|{_CURRENCY}")
_LETTER = r"[^\W\d_]"
_UNIT = rf"(?:°|/?{_LETTER})(?:{_LETTER}|[/.]| (?={_LETTER}|/)|(?<=/) ){{0,15}}[23]?"
_NUMERAL = re.compile(
    r"(?:(?P<bound>[<>]=?|[≤≥~≈]) ?)?"
    rf"(?P<sign>[-+]?) ?(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner_sign>[-+]?)(?P<open>\(?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<close>\)?)(?P<plus>\+?)"
    rf" ?(?P<unit>%|(?:[kKMB] ?)?(?:{_CURRENCY})(?:/{_LETTER}{{1,9}}[23]?)?|{_UNIT})?(?P<last>[-+]?)"
)
_MAGNITUDE_FIRST = re.compile(rf"({_LETTER}+)(?: |(?={_CURRENCY}))(.+)")
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *--?|--? *({_CURRENCY})")
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]{1,7})\.?,? ?")
_PARTS = re.compile(rf"(?:{_PART.pattern}){{2,5}}|pt(?:{_PART.pattern}){{1,3}}")
_DURATION = re.compile(
    r"(?:(-?[0-9]{1,6}) days?,? \+?)?(?:([0-9]{1,4}):(?=[0-5][0-9]:))?"
    r"([0-9]{1,4}):([0-5][0-9](?:\.[0-9]{1,9})?)"
)
_FEET = re.compile(r"([0-9])' ?([0-9]{1,2}(?:\.[0-9])?)(?:\"|'')?")
_WITH_POINT = re.compile(
    r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?"
)
_SUFFIXED = re.compile(r"(-?[0-9](?:[0-9.,]{0,30}[0-9])?) ?([^0-9\\]{1,20})")
_SWAP_MARKS = str.maketrans(".,", ",.")
_NO_GROUPS = str.maketrans("", "", ",' ")
_MAX_LENGTH = 400  # a double's largest value, written in full, has 309 digits

INFINITY = re.compile(r"([-+]?)(?:inf|infinity|∞)", re.IGNORECASE | re.ASCII)
ZERO_PADDED = re.compile(r"0[0-9]+")


class Numeral(NamedTuple):
    """A text's value under each decimal mark, or None where that mark makes no sense of it."""

    with_point: float | None
    with_comma: float | None
    unit: str
    bound: str = ""  # the < of <0.5, or the + of 100+

    @property
    def mark(self) -> str:
        """The decimal mark that this numeral proves, if any."""
        if self.with_comma is None:
            return "."
        return "," if self.with_point is None else ""

    @property
    def ambiguous(self) -> bool:
        return not self.mark and self.with_point != self.with_comma


def parse_numeral(text: str) -> Numeral | None:
    """What a clean text may stand for. Its values are finite."""
    if len(text) > _MAX_LENGTH:
        return None
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    bracketed = text.startswith("(") and text.endswith(")")
    match = _NUMERAL.fullmatch(text[1:-1] if bracketed else text)
    if not match:
        return _parse_compound(text)
    bound, sign, currency, inner_sign, opening, digits, exponent, closing, plus, unit, last = match.groups("")
    signs = sign + inner_sign
    for is_negative in (bracketed, opening, last == "-"):  # (12), $(12) and 12-
        if is_negative:
            signs += "-"
    if len(signs) > 1 or len(opening) != len(closing):
        return None
    unit, factor = _unit(currency, unit) if unit else (currency, 1)
    with_point = _value(signs, digits, exponent, factor)
    with_comma = _value(signs, digits.translate(_SWAP_MARKS), exponent, factor)
    if with_point is None and with_comma is None:
        return _parse_compound(text)
    return Numeral(with_point, with_comma, unit, bound or plus or last.strip("-"))


def parse_suffixed(text: str) -> Numeral | None:
    """A number before a suffix outside ASCII, as in 197㎡. It is a unit only if its column agrees on it."""
    match = None if text.isascii() else _SUFFIXED.fullmatch(text)
    if not match or not (numeral := parse_numeral(match[1])):
        return None
    return numeral._replace(unit=match[2])


def _unit(currency: str, suffix: str) -> tuple[str, float]:
    """The unit, and the magnitude before it. A lone magnitude stays a unit, for its column to decide."""
    if currency and (factor := magnitude(suffix)):
        return currency, factor
    if not is_sign(suffix) and (match := _MAGNITUDE_FIRST.fullmatch(suffix)) and match[1] != "m":
        factor = magnitude(match[1])
        if factor:
            return currency + match[2], factor
    return currency + suffix, 1


def _parse_compound(text: str) -> Numeral | None:
    """The $- of accounts, and what has several parts: 2h 50m, 1 day 02:30:00 and 5'10"."""
    value: float | None = None
    unit = SECONDS
    if len(text) > 60:
        return None
    if match := _ACCOUNTING_ZERO.fullmatch(text):
        value = 0.0
        unit = match[1] or match[2]
    elif match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        value = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    elif match := _FEET.fullmatch(text):
        value = 12 * int(match[1]) + float(match[2])
        unit = INCHES
    elif _PARTS.fullmatch(text := text.lower()):
        parts = _PART.findall(text)
        unit = INCHES if parts[0][1] in ("ft", "feet") else SECONDS
        sizes = [conversion(word, unit) or 0 for _, word in parts]
        if all(size > smaller for size, smaller in pairwise([*sizes, 0])):
            value = sum(times(float(count), size) for (count, _), size in zip(parts, sizes, strict=True))
    return None if value is None else Numeral(value, value, unit)


def _value(sign: str, digits: str, exponent: str, factor: float) -> float | None:
    if not _WITH_POINT.fullmatch(digits):
        return None
    value = times(float(sign + digits.translate(_NO_GROUPS) + exponent), factor)
    return value if math.isfinite(value) else None


def is_sign(unit: str) -> bool:
    """Whether the unit marks a number by itself, as % and $ do, and the G of 5G does not."""
    return bool(_SIGN.fullmatch(unit))


def is_currency(unit: str) -> bool:
    return unit != "%" and is_sign(unit)


def bare_value(text: str) -> float | None:
    """The value of a number with a decimal point and no unit."""
    if len(text) < 16 and text.isdigit() and text.isascii():  # a column may have a million such codes
        return float(text)
    numeral = parse_numeral(text)
    return numeral.with_point if numeral and not numeral.unit and not numeral.bound else None


def commonest_mark(marks: Iterable[str]) -> str:
    counts = Counter(marks)
    if counts[","] > counts["."]:
        return ","
    return "." if counts["."] else ""
