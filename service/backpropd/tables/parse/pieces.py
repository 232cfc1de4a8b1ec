"""One column of one block of rows, in any of the forms that a format gives its cells."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from backprop.wire import Array, Texts, without_zones
from backpropd.tables.parse.spelling import cell_text

MANY_CELLS = 500  # fewer are read sooner than a pattern is compiled
TEXT_TYPES = frozenset({str, type(None)})


class Strings(ABC):
    """Text cells still in the parser's memory. The shortcuts give None unless every cell is plain, and
    otherwise exactly what reading cell by cell would."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> "Strings": ...

    @abstractmethod
    def take(self, rows: Array) -> "Strings": ...

    @abstractmethod
    def texts(self) -> Texts: ...

    @abstractmethod
    def numbers(self, mark: str) -> Array | None:
        """Bare numbers with that decimal mark."""

    @abstractmethod
    def amounts(self, mark: str, unit: str) -> Array | None:
        """Numbers that may have thousands separators and that unit."""

    @abstractmethod
    def dates(self) -> Array | None:
        """Dates as ISO 8601 writes them. Those with zones are ZONED."""

    @abstractmethod
    def days_and_clocks(self) -> tuple[Texts, Array] | None:
        """Cells such as 31/1/2024 9:30, as the text before the time and the seconds since midnight."""

    @abstractmethod
    def utf8(self, na_values: Collection[str]) -> tuple[Array, Array]:
        """The cells' bytes without padding, and their lengths. `na_values`, in any case, are empty."""

    @abstractmethod
    def has(self, mark: str) -> bool: ...

    @abstractmethod
    def proves(self, mark: str) -> bool:
        """Whether the mark stands somewhere that a thousands separator cannot."""

    @abstractmethod
    def has_leading_zero_or_plus(self) -> bool:
        """Whether some cell starts like 007 or +1, which its value would lose."""


class TypedNumber(str):
    """A number among the texts of a column. It keeps its value, whatever the column's decimal mark."""

    number: float

    def __new__(cls, number: float) -> "TypedNumber":
        typed = super().__new__(cls, cell_text(number))
        typed.number = number
        return typed


Piece = Array | Texts | Strings  # one column of one block
Block = Sequence[Piece]


def length(piece: Piece) -> int:
    return len(piece.codes if isinstance(piece, Texts) else piece)


def sliced(piece: Piece, start: int, stop: int) -> Piece:
    return Texts(piece.codes[start:stop], piece.levels) if isinstance(piece, Texts) else piece[start:stop]


def taken(piece: Piece, rows: Array) -> Piece:
    return Texts(piece.codes[rows], piece.levels) if isinstance(piece, Texts) else piece.take(rows)


def as_texts(piece: Piece) -> Texts:
    if isinstance(piece, Texts):
        return piece
    if isinstance(piece, Strings):
        return piece.texts()
    distinct, codes = np.unique(without_zones(piece), return_inverse=True)
    if piece.dtype == np.float32:  # 0.1 stays 0.1, and does not become 0.10000000149
        distinct = distinct.astype(str).astype(np.float64)
    return Texts(codes, [cell_text(cell) for cell in distinct.tolist()])


def cell_texts(piece: Piece) -> list[str]:
    """A text for each row, which is empty for a missing cell."""
    codes, levels = as_texts(piece)
    texts: list[str] = np.array([*levels, ""], object).take(codes).tolist()
    return texts


def text_at(piece: Piece, row: int) -> str:
    codes, levels = as_texts(sliced(piece, row, row + 1))
    return levels[codes[0]] if codes[0] >= 0 else ""


def piece_of(cells: Sequence[object]) -> Array | Texts:
    """A column of Python values."""
    types = set(map(type, cells))
    if types <= {float, int, type(None)}:
        try:
            numbers = np.array(cells, np.float64)
            if int not in types or not (np.abs(numbers) >= 2**53).any():  # a long id keeps its digits
                return numbers
        except OverflowError:
            pass
    if types <= TEXT_TYPES:
        texts: dict[str, int] = {}
        known = {cell: texts.setdefault(cell_text(cell), len(texts)) for cell in dict.fromkeys(cells)}
        return Texts(np.fromiter(map(known.__getitem__, cells), np.int32, len(cells)), list(texts))
    # 1 and 1.0 are one key, and "1" is another.
    index: dict[str | float, int] = {}
    keys = (cell if type(cell) in (float, int) and cell == cell else cell_text(cell) for cell in cells)
    codes = [index.setdefault(key, len(index)) for key in keys]  # type: ignore[arg-type]
    return Texts(
        np.array(codes, np.int32), [key if isinstance(key, str) else TypedNumber(key) for key in index]
    )
