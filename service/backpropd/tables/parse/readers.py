"""The reader for a field, and those that give codes: of categories, booleans and classes."""

import math
from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.frame import CODE_KINDS, MISSING, UNSEEN
from backpropd.tables.parse.number_readers import BadCell, DateReader, NumberReader, Reader, TimeReader
from backpropd.tables.parse.numerals import ZERO_PADDED, bare_value
from backpropd.tables.parse.pieces import Piece, as_texts
from backpropd.tables.parse.spelling import (
    MISSING_AMONG_NUMBERS,
    MISSING_AMONG_WORDS,
    TRUTHS,
    cell_text,
    clean,
    loose,
)


def reader_of(field: pb.Field, *, lenient: bool = True) -> Reader:
    """A lenient reader also takes what can mean only one thing, such as `true` for 1. While a column's kind
    is a guess, such a cell is a sign that the guess is wrong."""
    if field.kind in CODE_KINDS:
        return CategoryReader(field)
    if field.kind == pb.COLUMN_KIND_NUMBER:
        numbers = NumberReader(field, lenient)
        return ClassReader(field, numbers) if field.levels else numbers
    return DateReader(field) if field.kind == pb.COLUMN_KIND_DATE else TimeReader(field)


class CategoryReader(Reader):
    missing = MISSING
    dtype = np.int32

    def __init__(self, field: pb.Field) -> None:
        super().__init__(field)
        self._levels = levels = list(field.levels)
        self._is_boolean = field.kind == pb.COLUMN_KIND_BOOLEAN
        self._exact = {level: code for code, level in enumerate(levels)}
        self._loose: dict[str, int] = {}
        self._by_value: dict[float, int] = {}
        for code, level in enumerate(levels):  # what training told apart matches only exactly
            key = loose(level)
            self._loose[key] = UNSEEN if key in self._loose else code
            if (value := bare_value(level)) is not None and abs(value) < 2**53:
                self._by_value[value] = UNSEEN if value in self._by_value else code
        self._gaps = MISSING_AMONG_NUMBERS if self._is_boolean else MISSING_AMONG_WORDS
        truths = {TRUTHS.get(key): code for key, code in self._loose.items()}
        self._by_truth = truths if self._is_boolean or set(truths) == {False, True} else {}

    def cell(self, cell: object) -> float:
        code = self._exact.get(cell) if type(cell) is str else None
        return super().cell(cell) if code is None else code

    def text(self, text: str) -> float:
        if text in self._exact:
            return self._exact[text]
        key = loose(text)
        if key in self._missing_texts:
            return MISSING
        if key in self._loose:
            return self._loose[key]
        if key in self._gaps:
            return MISSING
        value = None if ZERO_PADDED.fullmatch(text) else bare_value(text)
        if value is not None:
            key = cell_text(value)
            if abs(value) < 2**53 and value in self._by_value:
                return self._exact.get(key, self._by_value[value])
        if key in TRUTHS and TRUTHS[key] in self._by_truth:
            return self._by_truth[TRUTHS[key]]
        if self._is_boolean:
            raise BadCell(text, "is neither true nor false")
        return UNSEEN

    def vector(self, piece: Piece) -> Array:
        if isinstance(piece, Texts) and piece.codes.dtype == np.int32 and piece.levels == self._levels:
            return piece.codes
        return super().vector(piece)


class ClassReader(Reader):
    """A target whose labels are numbers, which match by value."""

    missing = MISSING
    dtype = np.int32

    def __init__(self, field: pb.Field, numbers: Reader) -> None:
        super().__init__(field)
        self._numbers = numbers
        self._codes = {bare_value(level): code for code, level in enumerate(field.levels)}

    def text(self, text: str) -> float:
        return self._code(self._numbers.text(text))

    def vector(self, piece: Piece) -> Array:
        values, codes = np.unique(self._numbers.vector(piece), return_inverse=True)
        return np.array([self._code(value) for value in values.tolist()], np.int32).take(codes)

    def _code(self, value: float) -> int:
        return MISSING if math.isnan(value) else self._codes.get(value, UNSEEN)


class TextReader:
    """Gives a cell's own words. A category that training knew is spelled as it was there."""

    def __init__(self, field: pb.Field) -> None:
        self.gaps = MISSING_AMONG_WORDS | {loose(text) for text in field.missing}
        self._longest_gap = 2 * max(map(len, self.gaps))
        self._levels = list(field.levels)
        self._category = CategoryReader(field) if field.kind in CODE_KINDS else None

    def text(self, cell: object) -> str:
        """Empty if it is missing."""
        if self._category and (code := int(self._category.cell(cell))) != UNSEEN:
            return "" if code == MISSING else self._levels[code]
        text = clean(cell_text(cell))
        return "" if len(text) <= self._longest_gap and loose(text) in self.gaps else text

    def cells(self, cells: Sequence[object]) -> Texts:
        known: dict[str, int] = {}
        codes = [known.setdefault(text, len(known)) if text else MISSING for text in map(self.text, cells)]
        return Texts(np.array(codes, np.int32), list(known))

    def texts(self, piece: Piece) -> Texts:
        """Holds only the texts that the piece's rows use, each once."""
        codes, levels = as_texts(piece)
        used, codes = np.unique(codes, return_inverse=True)
        distinct, texts = self.cells([levels[code] if code >= 0 else "" for code in used.tolist()])
        return Texts(distinct.take(codes), texts)
