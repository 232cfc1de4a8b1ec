"""Users' text and numbers, made fit to show."""

from datetime import datetime, timedelta
from decimal import Decimal

_LONGEST_QUOTE, _MOST_QUOTES = 60, 8


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def abridged(name: str, width: int) -> str:
    """Keeps the end too, which is often all that tells long names apart."""
    tail = width // 3
    return name if len(name) <= width else f"{name[: width - tail - 1]}…{name[-tail:]}"


def number(value: float | None, digits: int = 4) -> str:
    """A number to so many significant digits, without an exponent while it is of everyday size."""
    if value is None:
        return ""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    text = f"{value:z.{digits}g}"
    return f"{Decimal(text):f}" if 1e-7 <= abs(value) < 1e-4 else text


def short_of_whole(value: float, whole: float, places: int) -> str:
    """To so many decimal places, or as many more as keep a near miss from reading as `whole`."""
    while value < whole <= round(value, places) and places < 9:
        places += 1
    return f"{value:z.{places}f}"


def percent(share: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    return f"{number(100 * share, 1)}%" if 0 < share < 0.0005 else f"{short_of_whole(100 * share, 100, 1)}%"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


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
    """Users' texts, safe and short enough for a sentence."""
    shown = ", ".join(repr(shorten(text, _LONGEST_QUOTE)) for text in texts[:_MOST_QUOTES])
    return shown + (f" and {len(texts) - _MOST_QUOTES:,} more" if len(texts) > _MOST_QUOTES else "")


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
