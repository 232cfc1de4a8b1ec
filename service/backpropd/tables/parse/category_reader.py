"""Reads a column into codes: of categories, booleans and classes."""

import math

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.frame import MISSING, UNSEEN
from backpropd.tables.parse.cell_reader import BadCell, ColumnReader
from backpropd.tables.parse.numerals import ZERO_PADDED, bare_value
from backpropd.tables.parse.pieces import Piece
from backpropd.tables.parse.spelling import (
    MISSING_AMONG_NUMBERS,
    MISSING_AMONG_WORDS,
    TRUTHS,
    cell_text,
    clean,
    folded,
    folded_with_case,
    loose,
)


class CategoryReader(ColumnReader):
    """Matches a cell to a level loosely, or exactly where training had several levels that match loosely."""

    def __init__(self, field: pb.Field) -> None:
        self._declared = {loose(text) for text in field.missing}
        self._levels = levels = list(field.levels)
        self._is_boolean = field.kind == pb.COLUMN_KIND_BOOLEAN
        self._key = folded if field.folded else loose
        self._exact = {level: code for code, level in enumerate(levels)}
        self._by_key: dict[str, int] = {}
        self._by_value: dict[float, int] = {}
        keys = list(map(self._key, levels))
        for code, (level, key) in enumerate(zip(levels, keys, strict=True)):
            self._by_key[key] = UNSEEN if key in self._by_key else code
            if (value := bare_value(level)) is not None and abs(value) < 2**53:
                self._by_value[value] = UNSEEN if value in self._by_value else code
        cased = (code for code, key in enumerate(keys) if field.folded and self._by_key[key] == UNSEEN)
        self._by_case = {folded_with_case(levels[code]): code for code in cased}
        na_values = MISSING_AMONG_NUMBERS if self._is_boolean else MISSING_AMONG_WORDS
        self._na_values = na_values.difference(
            loose(level) for level, key in zip(levels, keys, strict=True) if key in na_values
        )
        truths = {TRUTHS.get(key): code for key, code in self._by_key.items()}
        self._by_truth = truths if self._is_boolean or set(truths) == {False, True} else {}

    def cell(self, cell: object) -> float:
        code = self._exact.get(cell) if type(cell) is str else None
        return self._code(clean(cell_text(cell))) if code is None else code

    def _code(self, text: str) -> int:
        if text in self._exact:
            return self._exact[text]
        if (key := loose(text)) in self._declared or key in self._na_values:
            return MISSING
        if (code := self._by_key.get(key := self._key(text))) is not None:
            return self._by_case.get(folded_with_case(text), UNSEEN) if code == UNSEEN else code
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


class ClassReader(ColumnReader):
    """A target whose labels are numbers, which match by value."""

    def __init__(self, field: pb.Field, numbers: ColumnReader) -> None:
        self._numbers = numbers
        self._codes = {bare_value(level): code for code, level in enumerate(field.levels)}

    def cell(self, cell: object) -> float:
        return self._code(self._numbers.cell(cell))

    def vector(self, piece: Piece) -> Array:
        values, codes = np.unique(self._numbers.vector(piece), return_inverse=True)
        return np.array([self._code(value) for value in values.tolist()], np.int32).take(codes)

    def _code(self, value: float) -> int:
        return MISSING if math.isnan(value) else self._codes.get(value, UNSEEN)
