"""Writes predictions as CSV, escaped against formula injection and terminal control codes."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backprop.errors import InvalidArgument
from backprop.reasons import explained, top_reasons
from backprop.text import counted, number, printable

if TYPE_CHECKING:
    from backprop.prediction import Prediction, TargetPrediction
    from backprop.views import Finding
    from backprop.wire import Array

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


class PredictionCsv:
    """Formats a stream of predictions as CSV, and collects its findings to report at the end."""

    def __init__(self, *, probabilities: bool = False, reasons: int = 0) -> None:
        self.reasons = reasons
        self.row_count = 0
        self._probabilities = probabilities
        self._findings: dict[object, Finding] = {}
        self._last: Prediction | None = None

    @property
    def findings(self) -> list["Finding"]:
        return list(self._findings.values())

    def lines(self, part: "Prediction") -> str:
        kept = part.kept
        columns = [(name, [cell(text) for text in texts]) for name, texts in kept.items()]
        for target in part.targets:
            columns += self._answers(target, part)
        names = [name for name, _ in columns]
        if clash := next((name for name in kept if names.count(name) > 1), None):
            raise InvalidArgument(f"cannot keep {clash!r}: the output has a column of that name", "keep")
        rows = [",".join(map(cell, names))] if self._last is None else []
        rows += map(",".join, zip(*(cells for _, cells in columns), strict=True))
        self._last = part
        self.row_count += len(part)
        self._findings |= {finding.subject: finding for finding in part.findings}
        return "\n".join([*rows, ""])

    def legend(self) -> Iterator[str]:
        """Notes to show after the CSV: the version, any threshold, and what the reasons measure."""
        if self._last is None:
            return
        yield f"{counted(self.row_count, 'row')} predicted by {self._last.version}"
        for target in self._last.targets:
            if target.threshold is not None:
                threshold = number(target.threshold, 3)
                yield f"{target.name} is {target.positive} at a probability of {threshold} or more"
            if self.reasons:
                yield f"each reason says how much a value changed {explained(target)}"

    def _answers(self, target: "TargetPrediction", part: "Prediction") -> Iterator[tuple[str, list[str]]]:
        suffix = f"_{target.name}" if len(part.targets) > 1 else ""
        labels = [cell(name) for name in target.class_names]
        answers = [labels[code] for code in target.codes.tolist()] if labels else _numbers(target.codes)
        yield f"prediction{suffix}", answers
        for name, values in (("lower", target.lower), ("upper", target.upper)):
            if values is not None:
                yield f"{name}{suffix}", _numbers(values)
        if self._probabilities and target.probabilities is not None:
            for name, probabilities in zip(target.class_names, target.probabilities.T, strict=True):
                yield f"probability{suffix}_{name}", _numbers(probabilities)
            if (expected := target.expected) is not None:
                yield f"expected{suffix}", _numbers(expected)
        for rank, reasons in enumerate(_reasons(target, part.cells, self.reasons), 1):
            yield f"reason{suffix}_{rank}", reasons


def _reasons(target: "TargetPrediction", cells: list[list[str]], limit: int) -> list[list[str]]:
    """One CSV column for each rank: every row's strongest reason, then its second, and so on."""
    if not limit or (explanation := target.explanation) is None:
        return []
    names = explanation.columns
    limit = min(limit, len(names))
    is_probability = bool(target.class_names)
    rows = zip(zip(*cells, strict=True), explanation.contributions.tolist(), strict=True)
    found = [top_reasons(names, row, contributions, limit, is_probability) for row, contributions in rows]
    return [[cell(str(row[rank])) if rank < len(row) else "" for row in found] for rank in range(limit)]


def _numbers(values: "Array") -> list[str]:
    """The shortest texts that read back as the same numbers."""
    import orjson

    text = orjson.dumps(values.copy(), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[1:-1].split(",") if len(values) else []
