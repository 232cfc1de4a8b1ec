"""Normalises the text of cells, and lists the texts that mean a missing value."""

import math
import re
import unicodedata

PADDING = " \t\r\n\v\f\0\x1a"
_INVISIBLE = str.maketrans(dict.fromkeys("\xa0\u2007\u2009\u202f", " ") | dict.fromkeys("\ufeff\u200b"))

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!")
# Both sets are in `loose` form. "None" or "-" may be an answer among words, but never among numbers.
MISSING_AMONG_WORDS = frozenset({"", "?", "na", "n/a", "nan", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS})
MISSING_AMONG_NUMBERS = MISSING_AMONG_WORDS | {
    "none",
    "nil",
    "nat",
    "n.a.",
    ".",
    "..",
    "...",
    "-",
    "--",
    "–",
    "—",
}

TOTAL = re.compile(r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|合计|合計|итого):?")
BOOLEANS = {"false": False, "true": True}
TRUTHS = BOOLEANS | dict.fromkeys(("no", "n", "f", "0"), False) | dict.fromkeys(("yes", "y", "t", "1"), True)


def clean(text: str) -> str:
    """The text without padding and invisible characters, in Unicode's composed form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()
    return text.strip(PADDING).replace("\r\n", "\n")


def loose(text: str) -> str:
    """A key that is equal for texts that differ only in case, spacing or Unicode form."""
    if text.isascii():
        return " ".join(text.strip(PADDING).lower().split())
    return " ".join(unicodedata.normalize("NFKC", clean(text)).casefold().split())


def folded(text: str) -> str:
    """`loose`, and without a final full stop: the same for Leeds, LEEDS and "Leeds."."""
    return _without_stop(loose(text))


def folded_with_case(text: str) -> str:
    """Like `folded`, but keeps the case."""
    return _without_stop(" ".join(unicodedata.normalize("NFKC", text).split()))


def _without_stop(text: str) -> str:
    return text[:-1].rstrip() if text.endswith(".") and text[-2:-1] not in ("", ".") else text


def cell_text(cell: object) -> str:
    """A typed cell as a file would hold it, so that 3, 3.0 and "3" are one category."""
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()  # lone surrogates
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else str(cell)
    return "" if cell is None else str(cell)
