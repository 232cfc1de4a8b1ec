"""CSV and its kin. chardet names the encoding, CleverCSV the separator, and Arrow parses strictly to text."""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats.body import Lines, grid_table, lines_of_rows
from backpropd.tables.formats.header import HEAD_ROWS, Layout, find_layout
from backpropd.tables.formats.raw_table import Block, Table, parsing
from backpropd.tables.parse.arrow_strings import ArrowStrings, blanks, string_array, take, to_numpy
from backpropd.tables.parse.spelling import PADDING, counted, quoted

_SEPARATORS = [",", ";", "\t", "|"]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_HEAD_CHARACTERS = 4 * MIB
_MOST_MISFITS = 10**6  # in a row; the parser reports none until it has a good line to give
_SNIFFED_LINES, _SNIFFED_WIDTH = 20, 1000

csv.field_size_limit(_HEAD_CHARACTERS)


@dataclass(frozen=True)
class _Dialect:
    separator: str
    escape: str | None
    padded: bool  # runs of spaces separate cells, or come before quotes: Arrow has no option for these

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=self.separator, escapechar=self.escape, skipinitialspace=self.padded
        )


def open_delimited(
    path: Path, encoding: str, options: pb.ReadOptions, limits: Limits, expected: Collection[str]
) -> Table:
    with parsing("CSV"), path.open(encoding=encoding) as file:
        head = _head(file)
        declared = _SEPARATOR_LINE.fullmatch(head[0].lstrip("\ufeff")) if head else None
        if declared:
            head[0] = "\n"
        dialect = _dialect(head, options.separator or (declared[1] if declared else ""))
        rows = list(dialect.rows([line.lstrip("\ufeff") for line in head]))
    limits.check("columns", max(map(len, rows), default=0), "columns")
    layout = find_layout(rows, options, expected)
    read = _padded_lines if dialect.padded else _arrow_lines
    table = grid_table(layout, partial(read, path, encoding, dialect, layout), options)
    table.separator = dialect.separator
    return table


def _head(file: io.TextIOBase) -> list[str]:
    lines: list[str] = []
    room = _HEAD_CHARACTERS
    for line in islice(iter(lambda: file.readline(_HEAD_CHARACTERS), ""), HEAD_ROWS):
        if len(line) == _HEAD_CHARACTERS:
            raise InvalidArgument(f"line {len(lines) + 1} has over {len(line):,} characters", "data")
        lines.append(line)
        if (room := room - len(line)) < 0:
            break
    return lines


def _dialect(head: list[str], separator: str) -> _Dialect:
    separator = _SEPARATOR_NAMES.get(separator.lower(), separator)
    if separator and (len(separator) > 1 or not separator.isascii() or separator in '"\r\n\0\\'):
        problem = f"--separator must be one character, such as ';' or 'tab', not {quoted(separator)}"
        raise InvalidArgument(problem, "options.separator")
    lines = [line for line in head if line.strip(PADDING) and not line.startswith("# ")][:_SNIFFED_LINES]
    sample = "".join(line[:_SNIFFED_WIDTH].rstrip("\n") + "\n" for line in lines).replace("\0", "")
    sniffed = clevercsv.Sniffer().sniff(sample, [separator] if separator else _candidates(lines))
    if not separator and sample and sniffed is None:
        raise InvalidArgument("the character between cells is unclear; give --separator", "options.separator")
    separator = separator or (sniffed and sniffed.delimiter) or ","
    escaped = sniffed and sniffed.escapechar == "\\"
    padded = separator == " " or any(re.search(rf'{re.escape(separator)} +"[^"]', line) for line in head)
    return _Dialect(separator, "\\" if escaped else None, padded)


def _candidates(lines: list[str]) -> list[str]:
    """Cells hold spaces so often that a space is not offered where every line has a likelier separator."""
    rival = any(all(separator in line for line in lines) for separator in _SEPARATORS) or any(
        all(separator in line for line in lines[len(lines) // 2 :]) for separator in ";|"
    )
    return _SEPARATORS if rival else [*_SEPARATORS, " "]


def _padded_lines(path: Path, encoding: str, dialect: _Dialect, layout: Layout) -> Iterator[Lines]:
    def rows(file: Iterable[str]) -> Iterator[list[str]]:
        for line, cells in enumerate(dialect.rows(file), 1):
            if "\n" in "".join(cells):
                for cell in cells:
                    _check_quote(cell, line, dialect, len(layout.names))
            yield cells

    with parsing("CSV"), path.open(encoding=encoding) as file:
        yield from lines_of_rows(rows(file), layout, lambda cells: ArrowStrings(string_array(cells)))


def _arrow_lines(path: Path, encoding: str, dialect: _Dialect, layout: Layout) -> Iterator[Lines]:
    width = len(layout.names)
    misfits: deque[Any] = deque()

    def note_misfit(row: Any) -> str:
        misfits.append(row)
        return "skip" if len(misfits) < _MOST_MISFITS else "error"

    names = [str(position) for position in range(width)]
    with parsing("CSV"), pa.OSFile(str(path)) as file:
        batches = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # threads do not know line numbers
                block_size=min(max(4 * MIB, width * 2**14), 16 * MIB, 4 * file.size() + 64),
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note_misfit,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=width > 1,
            ),
        )
        line = 1
        for batch in batches:
            end, odd = line + batch.num_rows, []
            while misfits and misfits[0].number <= end:
                odd.append(misfits.popleft())
                end += 1
            numbers = np.delete(np.arange(line, end), [row.number - line for row in odd])
            yield _lines(batch.columns, numbers, odd, dialect, layout)
            line = end
        if misfits:
            yield _lines([], np.arange(0), misfits, dialect, layout)


def _lines(
    columns: list[Any], numbers: Array, odd: Iterable[Any], dialect: _Dialect, layout: Layout
) -> Lines:
    odd = [row for row in odd if row.number >= layout.first_line]
    misfits = [
        (row.number, row.actual_columns, row.text)
        for row in odd
        if row.text.strip(PADDING + dialect.separator)
    ]
    above = int(np.searchsorted(numbers, layout.first_line))
    if above:
        columns, numbers = [column[above:] for column in columns], numbers[above:]
    blank = np.ones(len(numbers), bool)
    for column in columns:
        if blank.any():
            blank &= blanks(column)
    if len(columns) == 1:  # "" is how a lone missing cell is written
        blank &= to_numpy(pc.binary_length(columns[0]), np.int32, 1) > 0
    if blank_count := np.count_nonzero(blank):
        rows = np.flatnonzero(~blank)
        columns, numbers = [take(column, rows) for column in columns], numbers[rows]

    def select(kept: Array | None) -> Block:
        chosen = columns if kept is None else [take(column, kept) for column in columns]
        for column in chosen:
            _refuse_swallowed_rows(column, numbers if kept is None else numbers[kept], dialect, len(columns))
        return [ArrowStrings(column) for column in chosen]

    return Lines(numbers, select, misfits, int(blank_count) + len(odd) - len(misfits))


def _refuse_swallowed_rows(column: Any, numbers: Array, dialect: _Dialect, width: int) -> None:
    """A stray quote makes one cell of the lines up to the next quote, and that row may be as wide as any."""
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if width == 1 or not data.size or data.min() > ord("\r"):
        return
    for row in pc.indices_nonzero(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
        _check_quote(column[row].as_py(), numbers[row], dialect, width)


def _check_quote(text: str, line: int, dialect: _Dialect, width: int) -> None:
    breaks = len(text.strip("\r\n").splitlines()) - 1
    least = 1 if text.endswith(("\r", "\n")) else 3  # an address may have one comma on its second line
    if text.count(dialect.separator) == breaks * (width - 1) >= least:
        raise InvalidArgument(
            f"line {line} opens a quote that swallows the next {counted(breaks, 'line')}: {quoted(text)}; "
            "close or remove the quote",
            "data",
        )
