"""CSV and its kin. Arrow parses them to text, or Python's parser where Arrow's would go wrong."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats.converters import LONGEST_ROW
from backpropd.tables.formats.data_lines import Lines, grid_table, lines_of_rows, sort_lines
from backpropd.tables.formats.decoding import TextFile
from backpropd.tables.formats.dialect import Dialect, find_dialect, has_bare_quotes
from backpropd.tables.formats.header import HEAD_ROWS, Layout, NumberedRow, find_layout
from backpropd.tables.formats.raw_table import BLOCK_CELLS, BLOCK_ROWS, Table, check_size, parsing
from backpropd.tables.parse.arrow_strings import ArrowStrings, blanks, string_array, take, to_numpy
from backpropd.tables.parse.pieces import Block
from backpropd.tables.parse.spelling import PADDING

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_MISFIT_BYTES, _MOST_MISFIT_BYTES = 200, 32 * MIB


def open_delimited(
    text: TextFile, options: pb.ReadOptions, limits: Limits, expected: Collection[str]
) -> Table:
    path = text.path
    with parsing("CSV"):
        head = _head(path)
        declared = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
        if declared:
            head[0] = "\n"
        dialect = find_dialect(head, options.separator or (declared[1] if declared else ""), expected)
        if dialect.separator == "\t" and has_bare_quotes(_first_lines(path)):
            dialect = replace(dialect, quote=None, escape=None, padded=False)
        rows = list(enumerate(dialect.rows(head), 1))
    limits.check("columns", max((len(cells) for _, cells in rows), default=0), "columns")
    layout = find_layout(rows, options, expected, has_comments=True)
    return delimited_table(text, dialect, layout, options, limits)


def delimited_table(
    text: TextFile, dialect: Dialect, layout: Layout, options: pb.ReadOptions, limits: Limits
) -> Table:
    path = text.path
    width = len(layout.names)
    check_size(limits, min(text.lines, path.stat().st_size // width), width)
    # Arrow makes a whole row of nulls for each empty line, and has no way to fill a short one.
    is_uneven = layout.is_uneven or width > 4 * text.shortest_lines
    read = _python_lines if dialect.padded or is_uneven else _arrow_lines
    table = grid_table(layout, partial(read, path, dialect, layout), options)
    table.separator = dialect.separator
    return table


def _head(path: Path) -> list[str]:
    lines: list[str] = []
    room = LONGEST_ROW
    with path.open(encoding="utf-8") as file:
        for line in islice(iter(partial(file.readline, LONGEST_ROW + 1), ""), HEAD_ROWS):
            if len(line) > LONGEST_ROW:
                raise _too_long(len(lines) + 1)
            lines.append(line.lstrip("\ufeff"))
            if (room := room - len(line)) < 0:
                break
    return lines


def _first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        return file.read(MIB // 4).split("\n")[:-1]


def _too_long(line: int) -> InvalidArgument:
    problem = f"line {line} has over {LONGEST_ROW:,} characters, or opens a quote that is never closed"
    return InvalidArgument(problem, "data")


def _python_lines(path: Path, dialect: Dialect, layout: Layout, first_line: int = 1) -> Iterator[Lines]:
    first_line, width = max(first_line, layout.first_line), len(layout.names)
    number = read = row_start = 0

    def bounded(lines: Iterable[str]) -> Iterator[str]:
        nonlocal read
        for line in lines:
            if (read := read + len(line)) - row_start > LONGEST_ROW:
                raise _too_long(number + 1)
            yield line

    with parsing("CSV"), path.open(encoding="utf-8-sig") as file:
        batch: list[NumberedRow] = []
        most_rows, batch_start = min(BLOCK_ROWS, BLOCK_CELLS // width), 0
        lines = bounded(iter(partial(file.readline, LONGEST_ROW + 1), ""))
        for number, cells in enumerate(dialect.rows(lines), 1):
            row_start = read
            if number >= first_line:
                batch.append((number, cells))
                for cell in cells if "\n" in "".join(cells) else ():
                    _check_quote(cell, number, dialect, width)
            if len(batch) >= most_rows or read - batch_start > LONGEST_ROW:
                yield lines_of_rows(batch, layout, _strings)
                batch, batch_start = [], read
        if batch:
            yield lines_of_rows(batch, layout, _strings)


def _strings(cells: Sequence[str]) -> ArrowStrings:
    return ArrowStrings(string_array(cells))


def _arrow_lines(path: Path, dialect: Dialect, layout: Layout) -> Iterator[Lines]:
    """Where Arrow gives up, Python's parser goes on, and can say on which line it fails."""
    misfits: deque[Any] = deque()
    waiting = 0  # Arrow reports no misfit until it has a good line to give

    def note_misfit(row: Any) -> str:
        nonlocal waiting
        misfits.append(row)
        waiting += _MISFIT_BYTES + len(row.text)
        return "skip" if waiting < _MOST_MISFIT_BYTES else "error"

    line = 1
    with parsing("CSV"), pa.OSFile(str(path)) as file:
        try:
            for batch in _arrow_batches(file, dialect, len(layout.names), note_misfit):
                end, odd, waiting = line + batch.num_rows, [], 0
                while misfits and misfits[0].number <= end:
                    odd.append(misfits.popleft())
                    end += 1
                numbers = np.delete(np.arange(line, end), [row.number - line for row in odd])
                yield _lines(batch.columns, numbers, odd, dialect, layout)
                line = end
        except pa.ArrowInvalid:
            misfits.clear()
            yield from _python_lines(path, dialect, layout, line)
            return
        if misfits:
            yield lines_of_rows(_parsed(misfits, dialect, layout), layout, _strings)


def _arrow_batches(file: Any, dialect: Dialect, width: int, on_misfit: Any) -> Any:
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
            invalid_row_handler=on_misfit,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,  # decoding has
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,
        ),
    )


def _parsed(misfits: Iterable[Any], dialect: Dialect, layout: Layout) -> list[NumberedRow]:
    rows = [row for row in misfits if row.number >= layout.first_line]
    if long := [row.number for row in rows if len(row.text) > LONGEST_ROW]:
        raise _too_long(long[0])
    return [(row.number, next(dialect.rows([row.text]), [])) for row in rows]


def _lines(
    columns: list[Any], numbers: Array, misfits: Iterable[Any], dialect: Dialect, layout: Layout
) -> Lines:
    if above := int(np.searchsorted(numbers, layout.first_line)):
        columns, numbers = [column[above:] for column in columns], numbers[above:]
    blank = np.ones(len(numbers), bool)
    for column in columns:
        if blank.any():
            blank &= blanks(column)
    if len(columns) == 1:  # "" is how a lone missing cell is written
        blank &= to_numpy(pc.binary_length(columns[0]), np.int32, 1) > 0
    mended, oddities = sort_lines(_parsed(misfits, dialect, layout), layout)
    oddities.blank += int(np.count_nonzero(blank))

    left_out = blank
    if layout.starts_with_values and ArrowStrings(columns[0]).has("#"):
        for row in pc.indices_nonzero(pc.starts_with(columns[0], "#")).to_pylist():
            if layout.is_comment([columns[0][row].as_py(), *layout.names[1:]]):
                oddities.comments.append(int(numbers[row]))
                left_out[row] = True
    repeats = _repeated_headers(columns, layout)
    oddities.headers += numbers[repeats].tolist()
    left_out[repeats] = True
    if mended:
        added = map(string_array, zip(*(map(str, cells) for _, cells in mended), strict=True))
        columns = [pa.concat_arrays(pair) for pair in zip(columns, added, strict=True)]
        numbers = np.append(numbers, [number for number, _ in mended])
        left_out = np.append(left_out, np.zeros(len(mended), bool))
    if mended or left_out.any():
        rows = np.flatnonzero(~left_out)
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        columns, numbers = [take(column, rows) for column in columns], numbers[rows]

    def select(kept: Array | None) -> Block:
        chosen = columns if kept is None else [take(column, kept) for column in columns]
        for column in chosen:
            _refuse_swallowed_rows(column, numbers if kept is None else numbers[kept], dialect, len(columns))
        return [ArrowStrings(column) for column in chosen]

    return Lines(numbers, select, oddities)


def _repeated_headers(columns: list[Any], layout: Layout) -> Array:
    rows = np.arange(len(columns[0]) if layout.named else 0)
    for position in reversed(layout.named):
        if not len(rows):
            break
        cells = columns[position] if len(rows) == len(columns[0]) else take(columns[position], rows)
        found = pc.is_in(pc.ascii_trim(cells, PADDING), string_array([layout.names[position]]))
        rows = rows[to_numpy(found.cast(pa.uint8()), np.bool_, False)]
    return rows


def _refuse_swallowed_rows(column: Any, numbers: Array, dialect: Dialect, width: int) -> None:
    """A stray quote makes one cell of the lines up to the next quote, and that row may be as wide as any."""
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if width == 1 or not data.size or data.min() > ord("\r"):
        return
    for row in pc.indices_nonzero(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
        _check_quote(column[row].as_py(), numbers[row], dialect, width)


def _check_quote(text: str, line: int, dialect: Dialect, width: int) -> None:
    """Swallowed lines are each as wide as a row, and their separators are not spaced as in prose."""
    separator = dialect.separator
    counts = [inner.count(separator) for inner in text.strip("\r\n").splitlines()]
    breaks = len(counts) - 1
    least = 1 if text.endswith(("\r", "\n")) else 3  # an address may have one comma on its second line
    if not sum(counts) == breaks * (width - 1) >= least or set(counts[1:-1]) - {width - 1}:
        return
    if dialect.spaced or (f"{separator} " not in text and re.search(rf"{re.escape(separator)}\S", text)):
        raise InvalidArgument(
            f"line {line} opens a quote that swallows the next {counted(breaks, 'line')}: {quoted(text)}; "
            "close or remove the quote",
            "data",
        )
