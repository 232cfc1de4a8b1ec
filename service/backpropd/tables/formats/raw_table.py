"""What every format is read into: named columns, a block of rows at a time, with no meaning yet."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Array, Texts
from backpropd.tables.parse.spelling import cell_text, quoted

BLOCK_ROWS = 20_000


class Strings(ABC):
    """Text cells still in the parser's memory. The shortcuts give None unless every cell is plain, and
    otherwise exactly what reading cell by cell would."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice) -> "Strings": ...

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
        """Dates as ISO 8601 writes them."""

    @abstractmethod
    def days_and_clocks(self) -> tuple[Texts, Array] | None:
        """Cells such as 31/1/2024 9:30, as the text before the time and the seconds since midnight."""

    @abstractmethod
    def blank_count(self) -> int: ...

    @abstractmethod
    def has(self, mark: str) -> bool: ...

    @abstractmethod
    def proves(self, mark: str) -> bool:
        """Whether the mark stands somewhere that a thousands separator cannot."""

    @abstractmethod
    def has_own_spelling(self) -> bool:
        """Whether some cell starts like 007 or +1, which its value would lose."""


Piece = Array | Texts | Strings  # one column of one block
Block = Sequence[Piece]


@dataclass
class Table:
    names: list[str]  # "" for a column without one
    blocks: Generator[Block, None, None] = field(init=False)
    has_header: bool = True
    blank_tail: int = 0  # how many of the last columns are empty in the first rows
    separator: str = ""
    findings: list[pb.Finding] = field(default_factory=list)
    # For each block of a file with lines: the rows at which a run of lines starts, and those lines.
    runs: list[tuple[Array, Array]] = field(default_factory=list)

    def line_of(self, row: int) -> int | None:
        """The file's line, from 1, for a data row, from 0."""
        for rows, lines in reversed(self.runs):
            if rows[0] <= row:
                run = np.searchsorted(rows, row, "right") - 1
                return int(lines[run] + row - rows[run])
        return None

    def place(self, row: int, column: str) -> str:
        line = self.line_of(row)
        return f"row {row + 1}{f' (line {line})' if line else ''}, column {quoted(column)}"


def length(piece: Piece) -> int:
    return len(piece.codes if isinstance(piece, Texts) else piece)


def sliced(piece: Piece, start: int, stop: int) -> Piece:
    return Texts(piece.codes[start:stop], piece.levels) if isinstance(piece, Texts) else piece[start:stop]


def as_texts(piece: Piece) -> Texts:
    if isinstance(piece, Texts):
        return piece
    if isinstance(piece, Strings):
        return piece.texts()
    distinct, codes = np.unique(piece, return_inverse=True)
    if piece.dtype == np.float32:  # 0.1 stays 0.1, and does not become 0.10000000149
        distinct = distinct.astype(str).astype(np.float64)
    return Texts(codes, [cell_text(cell) for cell in distinct.tolist()])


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
    index: dict[str, int] = {}
    codes = [index.setdefault(cell_text(cell), len(index)) for cell in cells]
    return Texts(np.array(codes, np.int32), list(index))


def record_names(records: Sequence[dict[str, Any]]) -> list[str]:
    names: dict[str, Any] = {}
    for record in records:
        names.update(record)
    return list(names)


def record_column(records: Sequence[dict[str, Any]], *keys: str) -> Array | Texts:
    """The values under a key, or under any of its spellings."""
    cells = [record.get(keys[0]) for record in records]
    for key in keys[1:]:
        cells = [
            record.get(key) if cell is None else cell for cell, record in zip(cells, records, strict=True)
        ]
    return piece_of(cells)


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Blame the file for whatever a parser raises, but for our own disk's errors."""
    try:
        yield
    except (BackpropError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a Rust panic is no Exception
        if isinstance(error, OSError) and error.errno not in (
            None,
            22,
        ):  # EINVAL: a seek that the file asked for
            raise
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            problem = f"the file is not {what} in one encoding: {quoted(str(error), 160)}; give --encoding"
            raise InvalidArgument(problem, "options.encoding") from None
        raise InvalidArgument(
            f"the file cannot be read as {what}: {quoted(str(error), 160)}", "data"
        ) from None
