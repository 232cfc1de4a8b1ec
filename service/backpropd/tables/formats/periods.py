"""Turns pandas' periods, which it stores as numbers, into the texts that it prints for them."""

import numpy as np

from backprop.wire import Array

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_OLD_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def period_texts(ordinals: Array, frequency: str) -> list[str]:
    """An ordinal counts periods from the start of 1970, or weeks from the last one of 1969."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    unit = _OLD_NAMES.get(unit, unit)
    if unit == "Q":
        return [f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}" for ordinal in ordinals.tolist()]
    if unit == "W":
        ends = (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 4).astype("M8[D]")
        return [f"{last - 6}/{last}" for last in ends]
    if unit == "B":
        moments = np.busday_offset(np.datetime64("1970-01-01"), ordinals)
    elif unit == "h":
        moments = (60 * ordinals).astype("M8[m]")
    else:
        moments = ordinals.astype(f"M8[{'m' if unit == 'min' else unit}]")
    return [str(moment).replace("T", " ") for moment in moments]
