"""CSV and its kin. Arrow parses them to text, or Python's parser where Arrow's would go wrong."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats.converters import MAX_ROW_LENGTH
from backpropd.tables.formats.data_lines import Lines, classify_lines, grid_table, lines_of_rows
from backpropd.tables.formats.decoding import TextFile
from backpropd.tables.formats.dialect import Dialect, find_dialect, has_bare_quotes
from backpropd.tables.formats.header import HEAD_ROWS, Layout, NumberedRow, find_layout
from backpropd.tables.formats.quotes import RowSplitter, holds_rows, is_well_quoted, too_long
from backpropd.tables.formats.raw_table import BLOCK_CELLS, BLOCK_ROWS, RawTable, check_size, parsing
from backpropd.tables.parse.arrow_strings import ArrowStrings, blanks, string_array, take, to_numpy
from backpropd.tables.parse.pieces import Block
from backpropd.tables.parse.spelling import PADDING

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_RAGGED_ROW_OVERHEAD = 200  # bytes
_MAX_RAGGED_BYTES = 32 * MIB


def open_delimited(
    text: TextFile, options: pb.ReadOptions, limits: Limits, expected: Collection[str]
) -> RawTable:
    path = text.path
    with parsing("CSV"), path.open(encoding="utf-8") as file:
        lines = _bounded_lines(file)
        head = _head_lines(lines)
        separator = options.separator
        if head and (declared := _SEPARATOR_LINE.fullmatch(head[0])):
            head[0] = "\n"
            separator = separator or declared[1]
        dialect = find_dialect(head, separator, expected)
        if dialect.separator == "\t" and has_bare_quotes(_first_lines(path)):
            dialect = replace(dialect, quote=None, escape=None, padded=False)
        rows = _head_rows(head, lines, dialect)
    limits.check("columns", max((len(cells) for _, cells in rows), default=0), "columns")
    layout = find_layout(rows, options, expected, has_comments=True)

    width = len(layout.names)
    check_size(limits, min(text.lines, path.stat().st_size // width), width)
    # Arrow makes a whole row of nulls for each empty line, and has no way to fill a short one.
    is_uneven = layout.is_uneven or width > 4 * text.shortest_lines
    read = _python_lines if dialect.padded or is_uneven else _arrow_lines
    table = grid_table(layout, partial(read, path, dialect, layout), options)
    table.separator = dialect.separator
    return table


def _bounded_lines(file: IO[str]) -> Iterator[str]:
    """A line that is too long is cut just past the limit."""
    return iter(partial(file.readline, MAX_ROW_LENGTH + 1), "")


def _head_lines(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    characters = 0
    for line in islice(lines, HEAD_ROWS):
        if len(line) > MAX_ROW_LENGTH:
            raise too_long(len(head) + 1)
        head.append(line.lstrip("\ufeff") or "\n")
        characters += len(line)
        if characters > MAX_ROW_LENGTH:
            break
    return head


def _head_rows(head: list[str], later_lines: Iterator[str], dialect: Dialect) -> list[NumberedRow]:
    """The rows that start in the head. The last may end below it."""
    splitter = RowSplitter(chain(head, later_lines), dialect)
    rows = []
    for row in splitter:
        rows.append(row)
        if splitter.lines_used >= len(head):
            break
    return rows


def _first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        return file.read(MIB // 4).split("\n")[:-1]


def _python_lines(path: Path, dialect: Dialect, layout: Layout, first_line: int = 1) -> Iterator[Lines]:
    first_line = max(first_line, layout.first_line)
    width = len(layout.names)
    max_rows = min(BLOCK_ROWS, BLOCK_CELLS // width)
    with parsing("CSV"), path.open(encoding="utf-8-sig") as file:
        splitter = RowSplitter(_bounded_lines(file), dialect, width)
        batch: list[NumberedRow] = []
        batch_start = 0
        for row in splitter:
            if row[0] >= first_line:
                batch.append(row)
            if len(batch) >= max_rows or splitter.characters_read - batch_start > MAX_ROW_LENGTH:
                yield lines_of_rows(batch, layout, ArrowStrings.of)
                batch = []
                batch_start = splitter.characters_read
        if batch:
            yield lines_of_rows(batch, layout, ArrowStrings.of)


def _arrow_lines(path: Path, dialect: Dialect, layout: Layout) -> Iterator[Lines]:
    """Python's parser takes over where Arrow fails or meets a stray quote, and can name the line."""
    width = len(layout.names)
    ragged: deque[Any] = deque()
    ragged_bytes = 0  # since Arrow's last batch, which it gives only once it has a good line
    has_sound_quotes = cache(partial(is_well_quoted, path, dialect))

    def on_ragged_row(row: Any) -> str:
        nonlocal ragged_bytes
        ragged.append(row)
        ragged_bytes += _RAGGED_ROW_OVERHEAD + len(row.text)
        return "skip" if ragged_bytes < _MAX_RAGGED_BYTES else "error"

    def may_have_stray_quote(columns: Sequence[Any]) -> bool:
        if any("\n" in row.text or "\r" in row.text for row in ragged):
            return True
        cells = [cell for column in columns for cell in _multiline_cells(column)]
        if any(holds_rows(cell, dialect, width) for cell in cells):
            return True
        return bool(cells) and not has_sound_quotes()

    line = 1
    with parsing("CSV"), pa.OSFile(str(path)) as file, suppress(pa.ArrowInvalid):
        for batch in _arrow_batches(file, dialect, width, on_ragged_row):
            if may_have_stray_quote(batch.columns):
                break
            ragged_bytes = 0
            end = line + batch.num_rows
            among = []
            while ragged and ragged[0].number <= end:
                among.append(ragged.popleft())
                end += 1
            numbers = np.delete(np.arange(line, end), [row.number - line for row in among])
            yield _batch_lines(batch.columns, numbers, _parsed(among, dialect, layout), layout)
            line = end
        else:
            if not ragged:
                return
    ragged.clear()
    yield from _python_lines(path, dialect, layout, line)


def _arrow_batches(file: Any, dialect: Dialect, width: int, on_ragged_row: Any) -> Any:
    names = [str(position) for position in range(width)]
    return pyarrow.csv.open_csv(
        file,
        pyarrow.csv.ReadOptions(
            use_threads=False,  # threads do not know line numbers
            block_size=min(max(4 * MIB, width * 2**14), 16 * MIB, 4 * file.size() + 64),
            column_names=names,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,  # `decoding` has checked it
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,
        ),
    )


def _multiline_cells(column: Any) -> list[str]:
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if not data.size or data.min() > ord("\r"):
        return []
    return list(column.filter(pc.match_substring_regex(column, r"[\r\n]")).to_pylist())


def _parsed(ragged: Iterable[Any], dialect: Dialect, layout: Layout) -> list[NumberedRow]:
    rows = [row for row in ragged if row.number >= layout.first_line]
    if long := [row.number for row in rows if len(row.text) > MAX_ROW_LENGTH]:
        raise too_long(long[0])
    return [(row.number, next(dialect.rows([row.text]), [])) for row in rows]


def _batch_lines(columns: list[Any], numbers: Array, ragged: list[NumberedRow], layout: Layout) -> Lines:
    """`classify_lines` for one of Arrow's batches, with the `ragged` rows that Arrow skipped within it."""
    if above := int(np.searchsorted(numbers, layout.first_line)):
        columns = [column[above:] for column in columns]
        numbers = numbers[above:]
    resized, irregular = classify_lines(ragged, layout)
    left_out = _are_blank(columns)
    irregular.blank += int(np.count_nonzero(left_out))
    comments = _comment_rows(columns, layout)
    irregular.comments += numbers[comments].tolist()
    left_out[comments] = True
    headers = _repeated_headers(columns, layout)
    irregular.headers += numbers[headers].tolist()
    left_out[headers] = True
    if resized:
        added = map(string_array, zip(*(map(str, cells) for _, cells in resized), strict=True))
        columns = [pa.concat_arrays(pair) for pair in zip(columns, added, strict=True)]
        numbers = np.append(numbers, [number for number, _ in resized])
        left_out = np.append(left_out, np.zeros(len(resized), bool))
    if resized or left_out.any():
        rows = np.flatnonzero(~left_out)
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        columns = [take(column, rows) for column in columns]
        numbers = numbers[rows]

    def select(kept: Array | None) -> Block:
        return [ArrowStrings(column if kept is None else take(column, kept)) for column in columns]

    return Lines(numbers, select, irregular)


def _are_blank(columns: list[Any]) -> Array:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        if blank.any():
            blank &= blanks(column)
    if len(columns) == 1:  # "" is how a lone missing cell is written
        blank &= to_numpy(pc.binary_length(columns[0]), np.int32, 1) > 0
    return blank


def _comment_rows(columns: list[Any], layout: Layout) -> list[int]:
    if not layout.starts_with_values or not ArrowStrings(columns[0]).has("#"):
        return []
    rows = pc.indices_nonzero(pc.starts_with(columns[0], "#")).to_pylist()
    return [row for row in rows if layout.is_comment([columns[0][row].as_py(), *layout.names[1:]])]


def _repeated_headers(columns: list[Any], layout: Layout) -> Array:
    rows = np.arange(len(columns[0]) if layout.named else 0)
    for position in reversed(layout.named):
        if not len(rows):
            break
        cells = columns[position] if len(rows) == len(columns[0]) else take(columns[position], rows)
        found = pc.is_in(pc.ascii_trim(cells, PADDING), string_array([layout.names[position]]))
        rows = rows[to_numpy(found.cast(pa.uint8()), np.bool_, False)]
    return rows
