"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, brackets, currencies and units."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_TO_ASCII = str.maketrans(
    {chr(0xFF01 + offset): chr(0x21 + offset) for offset in range(94)}  # full-width forms
    | dict.fromkeys("−–‐‑", "-")
    | {"’": "'"}
)
_CURRENCY = r"[A-Z]{0,2}\$|[¢£¤¥₠-₿￥]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč|Rs\.?"
_SIGN = re.compile(rf"%|{_CURRENCY}")
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner_sign>[-+]?)(?P<open>\(?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<close>\)?)"
    rf" ?(?P<unit>%|{_CURRENCY}|(?:°|[^\W\d_])(?:[^\W\d_]|/){{0,9}})?(?P<minus>-?)"
)
_WITH_POINT = re.compile(
    r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?"
)
_SWAP_MARKS = str.maketrans(".,", ",.")
_NO_GROUPS = str.maketrans("", "", ",' ")
_LONGEST = 400  # a double's largest value, written in full, has 309 digits

ZERO_PADDED = re.compile(r"0[0-9]+")


class Numeral(NamedTuple):
    """A text's value under each decimal mark, or None where that mark makes no sense of it."""

    with_point: float | None
    with_comma: float | None
    unit: str

    @property
    def mark(self) -> str:
        """The decimal mark that this numeral proves, if any."""
        return "." if self.with_comma is None else "," if self.with_point is None else ""

    @property
    def ambiguous(self) -> bool:
        return not self.mark and self.with_point != self.with_comma


def parse_numeral(text: str) -> Numeral | None:
    """What a clean text may stand for. Its values are finite."""
    if len(text) > _LONGEST:
        return None
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    bracketed = text.startswith("(") and text.endswith(")")
    match = _DRESSED.fullmatch(text[1:-1] if bracketed else text)
    if not match:
        return None
    sign, currency, inner_sign, opening, digits, exponent, closing, unit, minus = match.groups("")
    signs = sign + inner_sign + minus + "-" * (bracketed + len(opening))
    if len(signs) > 1 or len(opening) != len(closing) or (currency and unit):
        return None
    with_point = _value(signs, digits, exponent)
    with_comma = _value(signs, digits.translate(_SWAP_MARKS), exponent)
    if with_point is None and with_comma is None:
        return None
    return Numeral(with_point, with_comma, currency or unit)


def _value(sign: str, digits: str, exponent: str) -> float | None:
    if not _WITH_POINT.fullmatch(digits):
        return None
    value = float(sign + digits.translate(_NO_GROUPS) + exponent)
    return value if math.isfinite(value) else None


def is_sign(unit: str) -> bool:
    """Whether the unit marks a number by itself, as % and $ do, and the G of 5G does not."""
    return bool(_SIGN.fullmatch(unit))


def bare_value(text: str) -> float | None:
    """The value of a number with a decimal point and no unit."""
    numeral = parse_numeral(text)
    return numeral.with_point if numeral and not numeral.unit else None


def commonest_mark(marks: Iterable[str]) -> str:
    counts = Counter(marks)
    return "" if not counts["."] + counts[","] else "," if counts[","] > counts["."] else "."
