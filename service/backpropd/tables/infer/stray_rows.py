"""Rows that are no data, though each of their cells can be read: totals, notes and repeated headers."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, quoted
from backpropd.tables.formats.raw_table import RawTable
from backpropd.tables.frame import Frame, has_numbers
from backpropd.tables.infer.column_builder import ColumnBuilder
from backpropd.tables.parse.spelling import TOTAL, loose
from backpropd.tables.problems import MAX_ADVISED, Problem, kind_remedy

_SUMMARY = re.compile(r"\b(totals?|sum|average|avg|mean|median|overall)\b")
_SUMS = "the line holds the totals of those above it"
# The rows at each end of a table in which units and notes may stand.
_FIRST_ROWS = 2
_LAST_ROWS = 5


def stray_rows(
    table: RawTable, frame: Frame, columns: Sequence[pb.Column], builders: Sequence[ColumnBuilder]
) -> list[Problem]:
    """One problem for them all, if there are any."""
    found: dict[int, tuple[str, str]] = {}  # by row: a column that shows it, and how
    ends_in_word = False
    for builder in builders:
        for row, word, reason in _rows_with_words(frame, builder):
            ends_in_word |= row == frame.row_count - 1
            if reason:
                found.setdefault(row, (builder.field.name, f"{quoted(word)} {reason}"))
    last = frame.row_count - 1
    min_sums = 1 if ends_in_word else 2  # one column alone may add up by chance
    if table.line_of(last) and len(sums := _summed(frame, columns)) >= min_sums:
        found.setdefault(last, (sums[0], _SUMS))
    if not found:
        return []

    rows = sorted(found)
    column, reason = found[rows[0]]
    message = f"{table.place(rows[0], column)}: {reason}"
    if len(rows) > 1:
        message += f" (and {counted(len(rows) - 1, 'later row')} likewise)"
    remedies = []
    if table.line_of(rows[0]) and len(rows) <= 5 * MAX_ADVISED:
        lines = [str(table.line_of(row)) for row in rows]
        remedies.append(pb.Remedy(option="skip_rows", values=lines, condition="to leave out what is no data"))
    if reason != _SUMS:
        remedies.append(kind_remedy(column, "category", "to keep it"))
    return [Problem(column, message, remedies)]


def _rows_with_words(frame: Frame, builder: ColumnBuilder) -> Iterator[tuple[int, str, str]]:
    """Rows with a suspicious word among the column's numbers, and why each is no data, or "" if it may be."""
    words = builder.stray_words()
    are_rare = sum(words.values()) <= _FIRST_ROWS + _LAST_ROWS
    for word, count in words.items():
        key = loose(word)
        if key == loose(builder.title):
            reason = "repeats the header"
        elif TOTAL.fullmatch(key) or (count == 1 and _SUMMARY.search(key)):
            reason = "looks like a row of totals"
        elif count == 1 and are_rare:
            reason = ""
        else:
            continue
        for row in builder.rows_of(word).tolist():
            if not reason and _stands_alone(frame, row):
                yield row, word, "is in a row that has no data, such as one of units or notes"
            else:
                yield row, word, reason


def _stands_alone(frame: Frame, row: int) -> bool:
    """Whether the row is at an end of the table, with no number, and no category that another row has."""
    if _FIRST_ROWS <= row < frame.row_count - _LAST_ROWS or not np.isnan(frame.numbers[row]).all():
        return False
    own = frame.codes[row].tolist()
    return all(
        code < 0 or np.count_nonzero(frame.codes[:, slot] == code) == 1 for slot, code in enumerate(own)
    )


def _summed(frame: Frame, columns: Sequence[pb.Column]) -> list[str]:
    """The columns whose last number is the sum of the others."""
    rows = frame.row_count
    numbers = [column for column, field in zip(columns, frame.fields, strict=True) if has_numbers(field)]
    return [
        column.name
        for column, last in zip(numbers, frame.numbers[-1].tolist(), strict=True)
        if rows >= 6
        and column.distinct > 4
        and last == column.maximum
        and column.minimum >= 0
        and abs(column.mean * (rows - column.missing) - 2 * last) <= 1e-6 * last
    ]
