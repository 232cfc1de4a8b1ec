"""Writes CSV, escaped against formula injection and terminal control codes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from backprop.answer_table import AnswerTable, Column
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.prediction import Prediction

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# Signed numbers and bare signs start like a formula, but cannot call a function.
_HARMLESS = re.compile(r" *[+-]+|\s*[+-][$€£¥]?[\d.,' \xa0]+([eE][+-]?\d+)?[%$€£¥]?\s*")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# Spreadsheets in many languages also split at semicolons and tabs, unless they are quoted.
_NEEDS_QUOTES = re.compile('[",;\t\r\n]')


def cell(text: str) -> str:
    if text.isalnum():
        return text
    text = _CONTROL.sub(lambda found: printable(found[0]), text)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_lines(columns: Sequence[Column], *, with_header: bool) -> str:
    rows = [",".join(cell(column.name) for column in columns)] if with_header else []
    rows += map(",".join, zip(*map(_cells, columns), strict=True))
    return "\n".join([*rows, ""])


class PredictionCsv(AnswerTable):
    """Formats a stream of predictions as CSV."""

    def lines(self, part: "Prediction") -> str:
        is_first = not self.row_count
        return csv_lines(self.columns(part), with_header=is_first)


def _cells(column: Column) -> list[str]:
    values = column.values
    if isinstance(values, list):
        return [cell(text) for text in values]
    if column.labels:
        labels = [cell(label) for label in column.labels]
        return [labels[code] for code in values.tolist()]
    import orjson

    # These are the shortest texts that read back as the same numbers.
    text = orjson.dumps(values.copy(), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[1:-1].split(",") if len(values) else []
