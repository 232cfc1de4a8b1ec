"""Predictions as CSV in which text stays text, in a spreadsheet and on a terminal."""

import re
from typing import TYPE_CHECKING

from backprop.errors import InvalidArgument
from backprop.text import printable

if TYPE_CHECKING:
    from backprop.prediction import Prediction
    from backprop.wire import Array

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# Signed numbers in any spelling, and bare signs, which no spreadsheet can turn into a call.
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


def lines(part: "Prediction", *, header: bool, probabilities: bool) -> str:
    columns = [(name, [cell(text) for text in texts]) for name, texts in part.kept.items()]
    for target in part.targets:
        suffix = f"_{target.name}" if len(part.targets) > 1 else ""
        labels = [cell(name) for name in target.class_names]
        answers = [labels[code] for code in target.codes.tolist()] if labels else _numbers(target.codes)
        columns.append((f"prediction{suffix}", answers))
        if probabilities and target.probabilities is not None:
            for name, shares in zip(target.class_names, target.probabilities.T, strict=True):
                columns.append((f"probability{suffix}_{name}", _numbers(shares)))
    names = [name for name, _ in columns]
    if clash := next((name for name in part.kept if names.count(name) > 1), None):
        raise InvalidArgument(f"cannot keep {clash!r}: the output has a column of that name", "keep")
    rows = [",".join(map(cell, names))] if header else []
    rows += map(",".join, zip(*(cells for _, cells in columns), strict=True))
    return "\n".join([*rows, ""])


def _numbers(values: "Array") -> list[str]:
    """The shortest texts that read back as the same numbers."""
    import orjson

    text = orjson.dumps(values.copy(), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[1:-1].split(",") if len(values) else []
