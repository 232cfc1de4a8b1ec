"""Detects ids and free text. When in doubt, a column is a feature."""

import re
from collections.abc import Collection
from itertools import islice

from backprop import v1 as pb
from backpropd.tables.column_names import name_words

_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "userid", "customerid"}
_ROW_NAMES = {"", "#", "index", "idx", "row", "rowname", "rownames", "row names", "unnamed", "index level"}
_COUNTER_WORDS = {"number", "no", "nr", "num", "serial", "key", "code"}
# "Account number" names something, as "Reynolds number" does not.
_NUMBERED = re.compile(
    "account|case|claim|client|contract|customer|emp(loyee)?|invoice|loan|member|order|patient|phone|policy|"
    "record|serial|student|ticket|transaction"
)
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "sku", "phone", "isbn", "ean", "upc"}
_QUANTITY = re.compile(
    "x|t|time|second|minute|hour|day|week|month|quarter|year|period|step|epoch|age|size|length|count|dose"
)
_LETTERS = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])")  # a run that touches no digit
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")  # Thai to Chinese
_EMOJI = re.compile(r"[\u2600-\u27bf\u2b00-\u2bff\U0001f300-\U0001faff]")
_ENOUGH_ROWS = 20  # fewer may all differ by chance


def is_named_code(name: str) -> bool:
    return not (_ID_WORDS | _COUNTER_WORDS | _CODE_WORDS).isdisjoint(name_words(name)[-1:])


def _is_named_id(name: str, distinct: int, rows: int) -> bool:
    """Whether the name is an id's and the values seldom repeat. An id that many rows share is a feature."""
    words = name_words(name)
    is_numbered = len(words) > 1 and words[-1] in _COUNTER_WORDS and _NUMBERED.fullmatch(words[-2])
    if is_numbered or not _ID_WORDS.isdisjoint(words[:1] + words[-1:]):
        return distinct == rows > 2 or (distinct >= _ENOUGH_ROWS and 3 * distinct > rows)
    return distinct == rows > 2 and " ".join(words) in _ROW_NAMES and (bool(words) or not name)


def kind_of_texts(name: str, texts: Collection[str], rows: int, all_rows: int) -> pb.ColumnKind:
    """Id, free text or category. `texts` are the different ones among `rows` filled cells."""
    if _is_named_id(name, len(texts), rows):
        return pb.COLUMN_KIND_ID
    if len(texts) < _ENOUGH_ROWS or 2 * len(texts) < rows:
        return pb.COLUMN_KIND_CATEGORY
    sample = list(islice(texts, 1000))
    all_differ = len(texts) >= 0.9 * rows
    if not all_differ:
        return pb.COLUMN_KIND_TEXT if _word_breaks(sample) >= 4 else pb.COLUMN_KIND_CATEGORY
    if _have_words(sample):
        return pb.COLUMN_KIND_TEXT
    is_filled = 2 * rows > all_rows  # ids are seldom mostly missing
    return pb.COLUMN_KIND_ID if is_filled else pb.COLUMN_KIND_CATEGORY


def _word_breaks(texts: list[str]) -> float:
    """The mean count per text. An emoji is a word, as are about two characters of a script without spaces."""
    whole = "".join(text[:200] for text in texts)
    return (whole.count(" ") + len(_EMOJI.findall(whole)) + len(_UNSPACED.findall(whole)) / 2) / len(texts)


def _have_words(texts: list[str]) -> bool:
    """True for names and titles. False for random letters and "Order 17", whose only word is constant."""
    if _word_breaks(texts) >= 2:
        return True
    words = [" ".join(_LETTERS.findall(text[:200])).lower() for text in texts]
    if 2 * sum(map(bool, words)) < len(texts) or len(set(words)) < 5:
        return False
    letters = "".join(words).replace(" ", "")
    return sum(letter in "aeiouy" or not letter.isascii() for letter in letters) > 0.3 * len(letters)


def is_numbered_id(name: str, column: pb.Column, rows: int, distinct: int, steps: int, order: int) -> bool:
    """Whether whole numbers, none missing, are ids. `steps` of them are one more than the number above."""
    words = name_words(name)
    if _is_named_id(name, distinct, rows):
        return True
    if (
        rows < _ENOUGH_ROWS
        or 3 * distinct <= rows
        or any(_QUANTITY.fullmatch(word.removesuffix("s")) for word in words)
    ):
        return False
    if distinct == rows and not order and _are_handed_out(column, rows):
        return True
    if words and words[-1] in _COUNTER_WORDS:
        return steps > 0.9 * rows or distinct == rows == column.maximum - column.minimum + 1
    return steps == rows - 1 and column.minimum in (0, 1)


def _are_handed_out(column: pb.Column, rows: int) -> bool:
    """Whether whole numbers that all differ were given to the rows, and not measured."""
    span = column.maximum - column.minimum + 1
    # Measurements would repeat by chance, as birthdays do. A full range may be an experiment's grid.
    if span > 1.5 * rows and rows**2 / (2 * span) > 10:
        return True
    is_unix_time = any(1e9 * unit < column.minimum < 2.2e9 * unit for unit in (1, 1e3, 1e6))
    return column.minimum >= 1e8 and column.maximum < 1.5 * column.minimum and not is_unix_time
