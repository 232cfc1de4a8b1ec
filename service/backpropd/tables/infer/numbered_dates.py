"""Columns of numbers that are dates: a spreadsheet's day numbers, 20240131, and seconds since 1970."""

from backpropd.tables.column_names import name_words
from backpropd.tables.parse.date_reader import COMPACT_DATES, DAY_NUMBERS

_DATE_WORDS = {
    "date",
    "dob",
    "birthday",
    "birthdate",
    "datetime",
    "timestamp",
    "datum",
    "fecha",
    "日期",
    "дата",
}
_STAMP_WORDS = {"time", "ts", "at", "created", "updated", "epoch"}  # which may also name a length of time
_LATEST_DAYS = (20_000, 73_051)  # a column's last date lies between 1954 and 2099
_TOO_MANY_FOR_CHANCE = 12  # numbers of eight digits that all spell a date
_SECONDS = (3e8, 4.2e9)  # 1979 to 2103


def is_named_date(name: str) -> bool:
    """Whether the name has a word for a date, other than as in "sales to date"."""
    words = name_words(name)
    return not _DATE_WORDS.isdisjoint(words) and "to date" not in " ".join(words)


def are_day_numbers(low: float, high: float) -> bool:
    return DAY_NUMBERS[0] <= low and _LATEST_DAYS[0] <= high < _LATEST_DAYS[1]


def may_be_dates(name: str, low: float, high: float, distinct: int) -> bool:
    """Whether a column of numbers holds dates, if each of them is a valid one."""
    if any(_SECONDS[0] * unit <= low and high < _SECONDS[1] * unit for unit in (1, 1e3)):
        return is_named_date(name) or not _STAMP_WORDS.isdisjoint(name_words(name)[-1:])
    is_compact = COMPACT_DATES[0] <= low and high <= COMPACT_DATES[1]
    if is_compact and distinct >= _TOO_MANY_FOR_CHANCE:
        return True
    return (is_compact or are_day_numbers(low, high)) and is_named_date(name)
