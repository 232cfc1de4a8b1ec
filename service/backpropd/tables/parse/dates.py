"""Dates and times of day as people write them. A time without a zone counts as UTC."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import NamedTuple

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?|\.(\d\d)\.(\d\d))? ?([ap]m)?", _FLAGS)
_DAY_AND_CLOCK = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.{6,20}?)"
    r"(?:(?:T|,? +)(\d\d?[:.]\d\d[\d:.,]*(?: ?[ap]m)?) ?(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?)?",
    _FLAGS,
)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d{4})-(\d\d)|(\d{4})(\d\d)(\d\d)", _FLAGS)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", _FLAGS)
_DAY_THEN_NAME = re.compile(r"(?:(\d\d?)(?:st|nd|rd|th|\.)?[- /]?)?([a-z]+)\.?,?[- /]?(\d{4}|\d\d)", _FLAGS)
_NAME_THEN_DAY = re.compile(r"([a-z]+)\.?[- /](\d\d?)(?:st|nd|rd|th)?,?[- /](\d{4})", _FLAGS)
_EPOCH = date(1970, 1, 1).toordinal()
_MICROS = 1_000_000


class Moment(NamedTuple):
    """A text's seconds since 1970 in each order, or None where that order makes no date of it."""

    day_first: float | None
    month_first: float | None

    @property
    def ambiguous(self) -> bool:
        return None not in self and self.day_first != self.month_first


def parse_time(text: str) -> float | None:
    """Seconds since midnight."""
    micros = _clock_micros(text)
    return None if micros is None else micros / _MICROS


def parse_date(text: str) -> Moment | None:
    match = _DAY_AND_CLOCK.fullmatch(text) if len(text) < 64 else None
    if not match:
        return None
    day, clock, zone_sign, zone_hours, zone_minutes = match.groups("")
    days = _days(day)
    micros = _clock_micros(clock) if clock else 0
    if micros is None or days == (None, None):
        return None
    if zone_sign:
        micros -= int(zone_sign + "60") * (int(zone_hours) * 60 + int(zone_minutes or 0)) * _MICROS
    return Moment(
        *[None if count is None else (count * 86_400 * _MICROS + micros) / _MICROS for count in days]
    )


def proven_order(moments: Iterable[Moment]) -> bool | None:
    """Whether the day comes first, by most of the dates that can be read only one way."""
    lead = sum((moment.month_first is None) - (moment.day_first is None) for moment in moments)
    return lead > 0 if lead else None


def _clock_micros(text: str) -> int | None:
    match = _CLOCK.fullmatch(text)
    if not match or match.lastindex == 1:
        return None
    hours, minutes, seconds, fraction, dotted_minutes, dotted_seconds, half = match.groups("")
    hour, minute, second = (
        int(hours),
        int(minutes or dotted_minutes or 0),
        int(seconds or dotted_seconds or 0),
    )
    if minute > 59 or second > 60 or (hour, minute, second) > ((12, 59, 60) if half else (24, 0, 0)):
        return None
    if half:
        hour = hour % 12 + 12 * (half.lower() == "pm")
    return (hour * 3600 + minute * 60 + second) * _MICROS + int(fraction.ljust(6, "0")[:6])


@lru_cache(maxsize=8192)
def _days(text: str) -> tuple[int | None, int | None]:
    """Days since 1970, read day first and read month first."""
    if match := _YEAR_LAST.fullmatch(text):
        first, separator, second, year = match.groups()
        if separator != ".":
            return _count(year, int(second), first), _count(year, int(first), second)
        if len(year) == 2 and len(text) < 8:  # 1.2.10 is a version
            return None, None
        days = _count(year, int(second), first)  # nobody who writes points puts the month first
    elif match := _YEAR_FIRST.fullmatch(text):
        year, month, day, *_ = [part for part in match.groups("") if part.isdigit()] + ["1"]
        days = _count(year, int(month), day)
    elif (match := _DAY_THEN_NAME.fullmatch(text)) and (match[1] or len(match[3]) == 4):
        days = _count(match[3], _MONTHS.get(match[2].lower(), 0), match[1] or "1")
    elif match := _NAME_THEN_DAY.fullmatch(text):
        days = _count(match[3], _MONTHS.get(match[1].lower(), 0), match[2])
    else:
        days = None
    return days, days


def _count(year: str, month: int, day: str) -> int | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
    try:
        return date(century + int(year), month, int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
