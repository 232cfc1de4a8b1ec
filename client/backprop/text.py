"""Formats users' text and numbers for messages and displays."""

from datetime import datetime, timedelta
from decimal import Decimal

_MAX_QUOTE_LENGTH = 60
_MAX_QUOTES = 8


def printable(text: str) -> str:
    """The text with control characters escaped, so that it cannot drive a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def abridged(name: str, width: int) -> str:
    """Shorten by cutting the middle, because long names often differ only at the end."""
    tail = width // 3
    return name if len(name) <= width else f"{name[: width - tail - 1]}…{name[-tail:]}"


def number(value: float | None, digits: int = 4) -> str:
    """Format to `digits` significant digits, without an exponent between 1e-7 and 1e15."""
    if value is None:
        return ""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    text = f"{value:z.{digits}g}"
    return f"{Decimal(text):f}" if 1e-7 <= abs(value) < 1e-4 else text


def decimals_below(value: float, whole: float, places: int) -> str:
    """Format to `places` decimals, adding more if a value below `whole` would round up to it."""
    while value < whole <= round(value, places) and places < 9:
        places += 1
    return f"{value:z.{places}f}"


def percent(share: float) -> str:
    """Format a share as a percentage, with enough digits that it does not round to 0% or 100%."""
    if 0 < share < 0.0005:
        return f"{number(100 * share, 1)}%"
    return f"{decimals_below(100 * share, 100, 1)}%"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 60:
        return f"{seconds:.0f} s"
    if seconds < 3600:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def size(size_bytes: int) -> str:
    from rich.filesize import decimal

    return decimal(size_bytes)


def value_text(value: float, kind: str) -> str:
    """A number, or the date or time that it stands for in a column of that kind."""
    if kind not in ("date", "time"):
        return number(value, 6)
    try:
        when = datetime(1970, 1, 1) + timedelta(seconds=round(value))
    except OverflowError:
        return number(value)
    return str(when.time()) if kind == "time" else str(when).removesuffix(" 00:00:00")


def quoted(*texts: str) -> str:
    """Quote, escape and shorten users' texts for use in a message."""
    shown = ", ".join(repr(shorten(text, _MAX_QUOTE_LENGTH)) for text in texts[:_MAX_QUOTES])
    if len(texts) > _MAX_QUOTES:
        shown += f" and {len(texts) - _MAX_QUOTES:,} more"
    return shown


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
