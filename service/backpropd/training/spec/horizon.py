"""Reads the `horizon` option, and words a length of time."""

import re
from typing import NamedTuple

from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backpropd.model.months import DAY, MONTH

_UNITS = {
    "minute": 60,
    "hour": 3600,
    "day": DAY,
    "week": 7 * DAY,
    "month": MONTH,
    "quarter": 3 * MONTH,
    "year": 12 * MONTH,
}
_SHORT_FORMS = {
    "min": "minute",
    "h": "hour",
    "d": "day",
    "w": "week",
    "mo": "month",
    "q": "quarter",
    "y": "year",
}


class AskedHorizon(NamedTuple):
    length: int
    unit: float  # in seconds, or 0 for periods


def read_horizon(text: str) -> AskedHorizon:
    """Raises InvalidArgument."""
    match = re.fullmatch(r"([0-9]{1,9}) ?([a-z]*)", text.strip().lower())
    unit = match and _SHORT_FORMS.get(match[2], match[2].removesuffix("s"))
    if not match or not int(match[1]) or (match[2] and unit not in _UNITS):
        problem = (
            f"horizon must be a number of periods, or a whole length of time such as 4w, not {quoted(text)}"
        )
        raise InvalidArgument(f"{problem}; the units are {', '.join(_SHORT_FORMS)}", "horizon")
    return AskedHorizon(int(match[1]), _UNITS.get(unit or "", 0))


def duration_text(seconds: float, largest_unit: float) -> str:
    """In the largest unit that fits it, up to the given one."""
    for name, unit in reversed(_UNITS.items()):
        if unit <= largest_unit and seconds % unit == 0:
            return counted(int(seconds // unit), name)
    return f"{seconds:.12g} seconds"
