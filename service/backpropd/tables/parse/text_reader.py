"""Reads a column of free text, or a category whose words a model also reads."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Texts
from backpropd.tables.frame import CODE_KINDS, MISSING, UNSEEN
from backpropd.tables.parse.category_reader import CategoryReader
from backpropd.tables.parse.pieces import Piece, as_texts
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, cell_text, clean, loose


class TextReader:
    """Gives a cell's clean text. A known category gets the spelling that it had in training."""

    def __init__(self, field: pb.Field) -> None:
        self.na_values = MISSING_AMONG_WORDS | {loose(text) for text in field.missing}
        self._max_na_length = 2 * max(map(len, self.na_values))
        self._levels = list(field.levels)
        self._category = CategoryReader(field) if field.kind in CODE_KINDS else None

    def text(self, cell: object) -> str:
        """Empty if it is missing."""
        if self._category and (code := int(self._category.cell(cell))) != UNSEEN:
            return "" if code == MISSING else self._levels[code]
        text = clean(cell_text(cell))
        return "" if len(text) <= self._max_na_length and loose(text) in self.na_values else text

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
