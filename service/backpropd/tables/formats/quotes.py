"""Splits lines into rows, so that a stray quote spoils only the line that it is on.

A parser takes everything up to the next quote for one cell, and the rows in between would be lost.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from backprop.errors import InvalidArgument
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB
from backpropd.tables.formats.converters import MAX_ROW_LENGTH
from backpropd.tables.formats.dialect import Dialect
from backpropd.tables.formats.header import NumberedRow, OpenQuoteLine

_MAX_STRAY_QUOTES = 1000  # each may cost a scan of MAX_ROW_LENGTH characters


def too_long(line: int) -> InvalidArgument:
    problem = f"line {line} has over {MAX_ROW_LENGTH:,} characters, or opens a quote that is never closed"
    return InvalidArgument(problem, "data")


class RowSplitter:
    """Iterates over numbered rows. Given the table's `width`, it also finds stray quotes that pair up."""

    def __init__(self, lines: Iterable[str], dialect: Dialect, width: int | None = None) -> None:
        self.lines_used = 0  # by the rows so far
        self.characters_read = 0
        self._lines = iter(lines)
        self._dialect = dialect
        self._width = width
        self._row_lines: list[str] = []
        self._row_start = 0
        self._put_back: deque[str] = deque()

    def __iter__(self) -> Iterator[NumberedRow]:
        rows = self._dialect.rows(self._feed())
        number = stray_quotes = 0
        while (cells := next(rows, None)) is not None or self._row_lines:
            number += 1
            if len(self._row_lines) > 1 and self._has_stray_quote(cells or []):
                stray_quotes += 1
                if stray_quotes > _MAX_STRAY_QUOTES:
                    raise InvalidArgument(f"over {_MAX_STRAY_QUOTES:,} lines leave a quote open", "data")
                cells = self._keep_first_line()
                rows = self._dialect.rows(self._feed())
            elif cells is None or self._is_too_long:
                raise too_long(number)
            self.lines_used += len(self._row_lines)
            self._row_lines.clear()
            self._row_start = self.characters_read
            yield number, cells

    @property
    def _is_too_long(self) -> bool:
        return self.characters_read - self._row_start > MAX_ROW_LENGTH

    def _feed(self) -> Iterator[str]:
        """The parser's input, which ends early at a row that is too long."""
        while line := self._put_back.popleft() if self._put_back else next(self._lines, ""):
            self._row_lines.append(line)
            self.characters_read += len(line)
            if self.characters_read - self._row_start > MAX_ROW_LENGTH:
                return
            yield line

    def _keep_first_line(self) -> OpenQuoteLine:
        self._put_back.extendleft(reversed(self._row_lines[1:]))
        del self._row_lines[1:]
        unquoted = replace(self._dialect, quote=None, escape=None)
        return OpenQuoteLine(next(unquoted.rows(self._row_lines)))

    def _has_stray_quote(self, cells: Sequence[str]) -> bool:
        """For a row of several lines."""
        dialect = self._dialect
        width = self._width
        lines = self._row_lines
        if self._is_too_long:  # without separators it is one huge cell
            return 2 * sum(dialect.separator in line for line in lines) > len(lines)
        text = "".join(lines)
        if dialect.separator == " ":
            text = text.replace("\t", " ")
        if dialect.padded:
            text = re.sub(rf"(?m)(^|{re.escape(dialect.separator)}) +", r"\1", text)
        if not _well_quoted(dialect).fullmatch(text):
            return True
        if width is None:
            return False
        if len(cells) != width:
            return all(line.count(dialect.separator) == width - 1 for line in lines if line.strip())
        return any(holds_rows(cell, dialect, width) for cell in cells if "\n" in cell)


def holds_rows(cell: str, dialect: Dialect, width: int) -> bool:
    """Whether the cell's lines are each as wide as a row, with separators that are not spaced as in prose."""
    separator = dialect.separator
    counts = [line.count(separator) for line in cell.strip("\r\n").splitlines()]
    breaks = len(counts) - 1
    min_separators = 1 if cell.endswith(("\r", "\n")) else 3  # an address may have a comma on its second line
    if not sum(counts) == breaks * (width - 1) >= min_separators:
        return False
    if any(count != width - 1 for count in counts[1:-1]):
        return False
    if dialect.spaced:
        return True
    return f"{separator} " not in cell and bool(re.search(rf"{re.escape(separator)}\S", cell))


def is_well_quoted(path: Path, dialect: Dialect) -> bool:
    """Whether every quoted cell of several lines is closed, with nothing after its closing quote."""
    pattern = _well_quoted(dialect)
    unmatched = ""
    with path.open(encoding="utf-8-sig") as file:
        while len(unmatched) <= MAX_ROW_LENGTH and (chunk := file.read(MIB) + file.readline(MAX_ROW_LENGTH)):
            check_cancelled()
            text = unmatched + chunk
            match = pattern.match(text)
            assert match  # it may be empty
            unmatched = text[match.end() :]
    return not unmatched


@cache
def _well_quoted(dialect: Dialect) -> re.Pattern[str]:
    if not dialect.quote:
        return re.compile(".*", re.DOTALL)
    quote = dialect.quote
    separator = re.escape(dialect.separator)
    special = quote + re.escape(dialect.escape or "")
    escaped = rf"|{re.escape(dialect.escape)}(?s:.?)" if dialect.escape else ""
    any_lines = rf"{quote}(?:[^{special}]++|{quote}{quote}{escaped})*+{quote}"
    one_line = rf"{quote}(?:[^{special}\n]++|{quote}{quote}{escaped})*+{quote}"
    cell_end = rf"(?=[ \t\0\x1a]*(?:[{separator}\n]|\Z))"
    quoted_cell = rf"(?<![^{separator}\n])(?:{any_lines}{cell_end}|{one_line})"
    inner_quote = rf"(?<=[^{separator}\n]){quote}"
    return re.compile(rf"(?:[^{special}]++|{quoted_cell}|{inner_quote}{escaped})*+")
