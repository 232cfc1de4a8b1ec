"""Reads one field's cells into its numbers, codes and texts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.frame import CODE_KINDS, UNSEEN, has_numbers, has_texts
from backpropd.tables.parse.category_reader import CategoryReader, ClassReader
from backpropd.tables.parse.cell_reader import ColumnReader, NumericReader, RemainderReader
from backpropd.tables.parse.clock import ClockLog
from backpropd.tables.parse.date_reader import DateReader, TimeReader
from backpropd.tables.parse.number_reader import NumberReader
from backpropd.tables.parse.pieces import Piece
from backpropd.tables.parse.text_reader import TextReader


def numeric_reader(field: pb.Field, *, lenient: bool = True) -> NumericReader:
    if field.kind == pb.COLUMN_KIND_NUMBER:
        return NumberReader(field, lenient)
    return DateReader(field) if field.kind == pb.COLUMN_KIND_DATE else TimeReader(field)


class Values(NamedTuple):
    source: Piece  # for quoting a cell that training never saw
    numbers: Array | None = None
    codes: Array | None = None
    texts: Texts | None = None
    findings: Sequence[pb.Finding] = ()


class FieldReader:
    """A target has numbers or the codes of its classes, and never both."""

    def __init__(self, field: pb.Field, is_target: bool) -> None:
        self.field = field
        self.is_target = is_target
        self.numbers = numeric_reader(field) if has_numbers(field) else None
        self.codes: ColumnReader | None = None
        self.texts = TextReader(field) if has_texts(field) and not is_target else None
        if field.kind in CODE_KINDS:
            self.codes = CategoryReader(field)
        elif self.numbers and field.levels:
            self.codes = ClassReader(field, self.numbers)
            self.numbers = None
        elif self.numbers and field.remainders and not is_target:
            self.codes = RemainderReader(self.numbers)
        # Set only if the field has a local clock, since reading may then give a finding.
        self.local_dates = (
            self.numbers if isinstance(self.numbers, DateReader) and field.utc_offsets else None
        )

    def as_typed_category(self, cell: object) -> object:
        """A table's cell that came in a record, as the category that it would be in a column."""
        if self.field.kind != pb.COLUMN_KIND_CATEGORY:
            return cell
        assert self.codes
        if self.codes.cell(cell) != UNSEEN:
            return cell
        typed = _as_in_column(cell)
        return cell if self.codes.cell(typed) == UNSEEN else typed

    def read(self, piece: Piece) -> Values:
        """Raises BadCell."""
        log = ClockLog()
        numbers = self.local_dates.logging_to(log) if self.local_dates else self.numbers
        return Values(
            piece,
            numbers.vector(piece) if numbers else None,
            self.codes.vector(piece) if self.codes else None,
            self.texts.texts(piece) if self.texts else None,
            log.findings(self.field),
        )


def _as_in_column(cell: object) -> object:
    """A record widens a float32's 0.1 to 0.10000000149, and has a zoned time as written and not in UTC."""
    if type(cell) is float and abs(cell) < 1e38 and float(single := np.float32(cell)) == cell:
        return float(str(single))
    if type(cell) is str:
        with suppress(ValueError, OverflowError):
            if (moment := datetime.fromisoformat(cell)).tzinfo:
                return str(moment.astimezone(UTC).replace(tzinfo=None))
    return cell
