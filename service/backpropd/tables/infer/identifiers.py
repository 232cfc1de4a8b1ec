"""Columns that name rows instead of describing them. When in doubt, a column is a feature."""

import re
from collections.abc import Collection
from itertools import islice

from backprop import v1 as pb

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#|[^\W\d_]+")
_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "userid", "customerid"}
_ROW_NAMES = {"", "#", "index", "idx", "row", "rowname", "rownames", "row names", "unnamed", "index level"}
_COUNTER_WORDS = {"number", "no", "nr", "num", "serial", "key", "code"}
_QUANTITY = re.compile(
    "x|t|time|second|minute|hour|day|week|month|quarter|year|period|step|epoch|age|size|length|count|dose"
)
_ENOUGH_ROWS = 20  # fewer may all differ by chance


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _is_named_id(name: str, distinct: int, rows: int) -> bool:
    """A store's id that many rows share is a feature."""
    words = _words(name)
    if words and not _ID_WORDS.isdisjoint((words[0], words[-1])):
        return distinct == rows > 2 or (distinct >= _ENOUGH_ROWS and 3 * distinct > rows)
    return distinct == rows > 2 and " ".join(words) in _ROW_NAMES and (bool(words) or not name)


def kind_of_texts(name: str, texts: Collection[str], rows: int, all_rows: int) -> pb.ColumnKind:
    """Id, free text or category. `texts` are the different ones among `rows` filled cells."""
    if _is_named_id(name, len(texts), rows):
        return pb.COLUMN_KIND_ID
    if len(texts) < _ENOUGH_ROWS or 2 * len(texts) < rows:
        return pb.COLUMN_KIND_CATEGORY
    sample = list(islice(texts, 1000))
    spaces = sum(text.count(" ") for text in sample) / len(sample)
    if len(texts) >= 0.9 * rows and (2 * rows > all_rows or len(texts) > 1000):  # few ids are mostly missing
        return pb.COLUMN_KIND_TEXT if spaces >= 0.5 else pb.COLUMN_KIND_ID
    return pb.COLUMN_KIND_TEXT if spaces >= 4 else pb.COLUMN_KIND_CATEGORY


def is_numbered_id(name: str, column: pb.Column, rows: int, distinct: int, steps: int) -> bool:
    """For whole numbers with no gaps, of which `steps` are one more than the number above."""
    words = _words(name)
    if _is_named_id(name, distinct, rows):
        return True
    if (
        rows < _ENOUGH_ROWS
        or 3 * distinct <= rows
        or any(_QUANTITY.fullmatch(word.removesuffix("s")) for word in words)
    ):
        return False
    if words and words[-1] in _COUNTER_WORDS:
        return steps > 0.9 * rows or distinct == rows == column.maximum - column.minimum + 1
    return steps == rows - 1 and column.minimum in (0, 1)
