"""Decides how to read 1,234 and 01/02/2024: by the user's option, the column, or the rest of the table."""

from collections.abc import Iterable

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.dates import monthly_order
from backpropd.tables.parse.pieces import Piece, Strings, as_texts
from backpropd.tables.parse.spelling import clean

_ENOUGH_NUMBERS = 2000
_MARKS = [
    pb.Remedy(option="decimal", values=["."], condition="if a point marks decimals"),
    pb.Remedy(option="decimal", values=[","], condition="if a comma does"),
]


def check_decimal(options: pb.ReadOptions) -> None:
    if options.decimal not in ("", ".", ","):
        raise InvalidArgument(
            f"the decimal mark must be '.' or ',', not {quoted(options.decimal)}", "options.decimal"
        )


def plain_marks(options: pb.ReadOptions, separator: str) -> str:
    """The decimal marks that one cell may prove for its whole block."""
    return options.decimal or ("." if separator == "," else ".,")


def style_evidence(kind: pb.ColumnKind, piece: Piece, marks: str) -> Evidence:
    """What some cells show of how their file writes numbers or dates."""
    if kind not in (pb.COLUMN_KIND_NUMBER, pb.COLUMN_KIND_DATE) or isinstance(piece, np.ndarray):
        return Evidence({})
    if isinstance(piece, Strings):
        if kind == pb.COLUMN_KIND_DATE and piece.dates() is not None:
            return Evidence({})
        if kind == pb.COLUMN_KIND_NUMBER:
            for mark in marks:
                if piece.numbers(mark) is not None and (piece.proves(mark) or not piece.has(mark)):
                    return Evidence({}, plain_mark=mark if piece.has(mark) else "")
    codes, levels = as_texts(piece)
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:].clip(1)
    step = 1 + len(levels) // _ENOUGH_NUMBERS if kind == pb.COLUMN_KIND_NUMBER else 1
    return Evidence(dict(zip(map(clean, levels[::step]), counts[::step].tolist(), strict=True)))


class Styles:
    def __init__(
        self, options: pb.ReadOptions, separator: str, columns: Iterable[tuple[pb.ColumnKind, Evidence]]
    ) -> None:
        self._options = options
        self._separator = separator
        marks = set()
        orders = set()
        for kind, evidence in columns:
            if kind == pb.COLUMN_KIND_NUMBER and (mark := self._proven_mark(evidence)):
                marks.add(mark)
            elif kind == pb.COLUMN_KIND_DATE and evidence.day_first is not None:
                orders.add(evidence.day_first)
        self._mixed_marks = len(marks) > 1
        self._mark = marks.pop() if len(marks) == 1 else ""
        self._day_first = orders.pop() if len(orders) == 1 else None

    def _proven_mark(self, evidence: Evidence) -> str:
        """The column's decimal mark. With commas as separators, one 0,000 among many 45,000 is no proof."""
        if evidence.mark == "," == self._separator and not evidence.plain_mark:
            proofs = evidence.rows(text for text, each in evidence.numerals.items() if each.mark == ",")
            ambiguous = evidence.rows(text for text, each in evidence.numerals.items() if each.ambiguous)
            if 50 * proofs <= ambiguous:
                return ""
        return evidence.mark

    def decide(self, field: pb.Field, evidence: Evidence, *, trained: bool = False) -> None:
        """Sets the field's style. What a `trained` field already has is the last resort.

        Raises BadCell for a number that reads in two ways, with nothing to choose between them.
        """
        if field.kind == pb.COLUMN_KIND_NUMBER:
            if mark := self._options.decimal or self._proven_mark(evidence) or self._mark:
                field.decimal_comma = mark == ","
            elif self._separator == "," or not field.decimal_comma:
                field.decimal_comma = False
                self._assume_point(field, evidence, trained)
        elif field.kind == pb.COLUMN_KIND_DATE:
            order = self._order(evidence)
            if order is None and not field.HasField("day_first") and self.is_order_unclear(evidence):
                order = monthly_order(evidence.parsed_dates.values())
            if order is not None:
                field.day_first = order

    def _assume_point(self, field: pb.Field, evidence: Evidence, trained: bool) -> None:
        for text, numeral in evidence.numerals.items():
            if not numeral.ambiguous:
                continue
            if "," in text:  # a comma-separated file has decimal points
                unclear = self._separator not in (",", "") or self._mixed_marks
            else:
                unclear = (self._separator == ";" or self._mixed_marks) and not trained
            if unclear:
                raise BadCell(text, f"may be {numeral.with_point:g} or {numeral.with_comma:g}", _MARKS)
            field.assumed_point = self._separator != "," and not trained

    def _order(self, evidence: Evidence) -> bool | None:
        if self._options.HasField("day_first"):
            return self._options.day_first
        return self._day_first if evidence.day_first is None else evidence.day_first

    def is_order_unclear(self, evidence: Evidence) -> bool:
        return self._order(evidence) is None and any(
            parsed.ambiguous for parsed in evidence.parsed_dates.values()
        )
