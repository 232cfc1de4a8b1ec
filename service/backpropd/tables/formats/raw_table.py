"""What every format is read into: named columns, a block of rows at a time, with no meaning yet."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Array, Texts
from backpropd.tables.parse.pieces import Block, Piece, Strings, as_texts, length, piece_of, sliced, text_at
from backpropd.tables.parse.spelling import quoted

__all__ = ["Block", "Piece", "Strings", "as_texts", "length", "piece_of", "sliced", "text_at"]

BLOCK_ROWS = 20_000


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
