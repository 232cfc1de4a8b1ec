"""Reads one field's cells into its numbers, codes and texts."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.frame import CODE_KINDS, UNSEEN, has_numbers, has_texts
from backpropd.tables.parse.category_reader import CategoryReader, ClassReader
from backpropd.tables.parse.cell_reader import ColumnReader, NumericReader, RemainderReader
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

    def as_float32_category(self, cell: object) -> object:
        """A float32's 0.1 arrives in a record as 0.10000000149, and is still the category 0.1."""
        if type(cell) is not float or self.field.kind != pb.COLUMN_KIND_CATEGORY or not abs(cell) < 1e38:
            return cell
        assert self.codes
        single = np.float32(cell)
        short = float(str(single))
        if float(single) == cell and self.codes.cell(cell) == UNSEEN and self.codes.cell(short) != UNSEEN:
            return short
        return cell

    def read(self, piece: Piece) -> Values:
        """Raises BadCell."""
        return Values(
            piece,
            self.numbers.vector(piece) if self.numbers else None,
            self.codes.vector(piece) if self.codes else None,
            self.texts.texts(piece) if self.texts else None,
        )
