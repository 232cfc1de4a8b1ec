"""Users' text and numbers, made fit to show."""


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


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
