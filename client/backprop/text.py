"""Users' text and numbers, made fit to show."""

_LONGEST_QUOTE, _MOST_QUOTES = 60, 8


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal or break XML."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def number(value: float | None, digits: int = 4) -> str:
    """A number to so many significant digits, without an exponent while it is of everyday size."""
    if value is None:
        return ""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding zero turns -0 into 0.


def quoted(*texts: str) -> str:
    """Users' texts, safe and short enough for a sentence."""
    shown = ", ".join(repr(shorten(text, _LONGEST_QUOTE)) for text in texts[:_MOST_QUOTES])
    return shown + (f" and {len(texts) - _MOST_QUOTES:,} more" if len(texts) > _MOST_QUOTES else "")


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
