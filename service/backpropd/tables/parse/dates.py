"""Dates and times of day as people write them."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from functools import lru_cache
from typing import NamedTuple

NO_DATES = {"0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "00.00.0000"}  # as MySQL and SAP write none

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FLAGS = re.ASCII | re.IGNORECASE
_CLOCK = re.compile(
    r"(\d\d?)(?::(\d\d)(?::(\d\d))?|\.(\d\d)\.(\d\d))?(?:(?<=[:.]\d\d[:.]\d\d)[.,](\d{1,9}))? ?([ap]m)?",
    _FLAGS,
)
# Timetables mark an arrival on a later day as in 01:10 22 Mar.
_DAY_AFTER_CLOCK = re.compile(rf" \d\d? (?:{'|'.join(_MONTHS)})$", _FLAGS)
_DAY_AND_CLOCK = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.{6,20}?)"
    r"(?:(?:[T:]|,? +(?:at )?)(\d\d?[:.]\d\d[\d:.,]*(?: ?[ap]m)?)"
    r" ?(Z|UTC|GMT|(?-i:[A-Z]{2,3}T))?(?: ?([-+])(\d\d?):?(\d\d)?)?(?: \([a-z ]+\))?)?",
    _FLAGS,
)
# As C and Java print a date.
_YEAR_AFTER_CLOCK = re.compile(r"([a-z]{3} [a-z]{3}) +(\d\d?) (\d\d:\S+(?: \S+)?) (\d{4})", _FLAGS)
UNKNOWN_ZONE = 2**31 - 1  # stands for the offset of a name that is not below
# Hours ahead of UTC. Other names are too rare, or stand for several zones, and their times stay as written.
_ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4, "BST": 1}
_ZONES |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_ZONES |= {"Z": 0, "UTC": 0, "GMT": 0}
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d{4})(\d\d)(\d\d)", _FLAGS)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", _FLAGS)
# Each names a day, a week, a month or a quarter. The first that fits decides.
_LAYOUTS = [
    re.compile(layout, _FLAGS)
    for layout in (
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<name>[a-z]+)\.?,?[- /]?(?P<year>\d{4}|\d\d)",
        r"(?P<name>[a-z]+)\.?[- /](?P<day>\d\d?)(?:st|nd|rd|th)?(?:,? +|,?[-/]|,)(?P<year>\d{4})",
        r"(?P<year>\d{4})[- /]?(?P<name>[a-z]{3,})(?:[- /](?P<day>\d\d?))?",
        r"(?P<name>[a-z]{3,})\.?,?[- /]?(?P<year>\d{4})",
        r"(?P<name>[a-z]{3,})(?:-| ?')(?P<year>\d\d)",
        r"(?P<year>\d{4})(?:[-/]| ?M)(?P<month>\d\d)",
        r"(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)",
        r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])",
        r"(?P<year>\d{4})[- ]?W(?P<week>\d\d)",
        r"Q(?P<quarter>[1-4])[- /]?(?P<year>\d{4})",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월](?: ?(?P<day>\d\d?)[日号일])?",
    )
]
_EPOCH = date(1970, 1, 1).toordinal()
_MICROS = 1_000_000


class ParsedDate(NamedTuple):
    """A text's seconds since 1970 in each order, or None where that order makes no date of it.

    They count in UTC if the text has a known zone.
    """

    day_first: float | None
    month_first: float | None
    offset: int | None  # seconds ahead of UTC, if it has a zone

    @property
    def ambiguous(self) -> bool:
        return self.day_first != self.month_first and None not in (self.day_first, self.month_first)


def parse_time(text: str) -> float | None:
    """Seconds since midnight."""
    micros = _clock_micros(_DAY_AFTER_CLOCK.sub("", text) if 8 < len(text) < 40 else text)
    return None if micros is None else micros / _MICROS


def parse_date(text: str) -> ParsedDate | None:
    if len(text) > 80:
        return None
    if text[:1].isalpha() and (stamp := _YEAR_AFTER_CLOCK.fullmatch(text)):
        text = stamp.expand(r"\1 \2 \4 \3")
    match = _DAY_AND_CLOCK.fullmatch(text)
    if not match:
        return None
    day, clock, zone, zone_sign, zone_hours, zone_minutes = match.groups("")
    day_first, month_first = _days(day)
    micros = _clock_micros(clock) if clock else 0
    if micros is None or (day_first is None and month_first is None):
        return None
    offset = utc_offset(zone, zone_sign, zone_hours, zone_minutes) if zone or zone_sign else None
    if offset and offset != UNKNOWN_ZONE:
        micros -= offset * _MICROS
    return ParsedDate(_seconds(day_first, micros), _seconds(month_first, micros), offset)


@lru_cache(maxsize=256)
def utc_offset(name: str, sign: str, hours: str, minutes: str) -> int:
    if sign:
        return int(sign + "60") * (int(hours) * 60 + int(minutes or 0))
    known = _ZONES.get(name.upper())
    return UNKNOWN_ZONE if known is None else 3600 * known


def _seconds(days: int | None, micros: int) -> float | None:
    return None if days is None else (days * 86_400 * _MICROS + micros) / _MICROS


def proven_order(parsed_dates: Iterable[ParsedDate]) -> bool | None:
    """Whether the day comes first, by most of the dates that can be read only one way."""
    lead = 0
    for parsed in parsed_dates:
        if parsed.month_first is None:
            lead += 1
        elif parsed.day_first is None:
            lead -= 1
    return lead > 0 if lead else None


def monthly_order(parsed_dates: Collection[ParsedDate]) -> bool | None:
    """Whether the day comes first, if one order gives the first of a month every time, for years on end."""
    for day_first in (True, False):
        days = (parsed.day_first if day_first else parsed.month_first for parsed in parsed_dates)
        dates = [
            date.fromordinal(_EPOCH + int(seconds // 86_400))
            for seconds in days
            if seconds and abs(seconds) < 1e10
        ]
        years = {each.year for each in dates}
        months = {each.month for each in dates}
        if {each.day for each in dates} == {1} and len(years) > 2 and len(months) > 2:
            return day_first
    return None


def _clock_micros(text: str) -> int | None:
    match = _CLOCK.fullmatch(text)
    if not match or match.lastindex == 1:
        return None
    hours, minutes, seconds, dotted_minutes, dotted_seconds, fraction, half = match.groups("")
    hour = int(hours)
    minute = int(minutes or dotted_minutes or 0)
    second = int(seconds or dotted_seconds or 0)
    if minute > 59 or second > 60 or (hour, minute, second) > ((12, 59, 60) if half else (24, 0, 0)):
        return None
    if half:
        hour %= 12
        if half.lower() == "pm":
            hour += 12
    return (hour * 3600 + minute * 60 + second) * _MICROS + int(fraction.ljust(6, "0")[:6])


@lru_cache(maxsize=8192)
def _days(text: str) -> tuple[int | None, int | None]:
    """Days since 1970, read day first and read month first. A period counts as its first day."""
    days = None
    if match := _YEAR_LAST.fullmatch(text):
        first, separator, second, year = match.groups()
        if separator != ".":
            return _day_number(year, int(second), first), _day_number(year, int(first), second)
        if len(year) == 4 or len(text) == 8:  # 1.2.10 is a version
            days = _day_number(year, int(second), first)  # dates with points always have the day first
    elif match := _YEAR_FIRST.fullmatch(text):
        year, digits, day = (part for part in match.groups("") if part.isdigit())
        days = _day_number(year, int(digits), day)
    elif match := next(filter(None, (layout.fullmatch(text) for layout in _LAYOUTS)), None):
        parts = match.groupdict("")
        if "week" in parts:
            days = _monday(int(parts["year"]), int(parts["week"]))
            return days, days
        if "name" in parts:
            month = _MONTHS.get(parts["name"].lower(), 0)
        else:
            month = int(parts["month"]) if "month" in parts else 3 * int(parts["quarter"]) - 2
        days = _day_number(parts["year"], month, parts.get("day") or "1")
    return days, days


def _day_number(year: str, month: int, day: str) -> int | None:
    century = 0
    if len(year) == 2:
        century = 2000 if int(year) < 69 else 1900  # as in POSIX
    try:
        return date(century + int(year), month, int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def _monday(year: int, week: int) -> int | None:
    try:
        return date.fromisocalendar(year, week, 1).toordinal() - _EPOCH
    except ValueError:
        return None
