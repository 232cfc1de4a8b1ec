"""JSON Lines, and whole JSON documents."""

import json
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import vector_names
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.formats import converters
from backpropd.tables.formats.child_process import convert
from backpropd.tables.formats.converters import MAX_ROW_LENGTH
from backpropd.tables.formats.raw_table import BLOCK_CELLS, BLOCK_ROWS, BadLine, RawTable, check_size, parsing
from backpropd.tables.formats.records import record_names, vector_columns, vector_width
from backpropd.tables.parse.arrow_strings import bulk_piece
from backpropd.tables.parse.pieces import Block, Piece
from backpropd.tables.parse.spelling import cell_text

_CHUNK = MAX_ROW_LENGTH  # characters, so that only the line which it cuts can be too long
_DIGITS_AS_ONES = bytes.maketrans(b"023456789", b"1" * 9)
_LONG_INTEGER = b"1" * 19


class _Records(NamedTuple):
    records: list[dict[str, Any]]
    lines: Sequence[int] = ()  # of each record, where bad lines are set aside
    bad_lines: Sequence[BadLine] = ()


_Batches = Callable[[int], Iterator[_Records]]  # takes the most rows of a batch


def open_json(
    path: Path, limits: Limits, scratch: Path, expected: Collection[str], lenient: bool
) -> RawTable:
    """`path` is in UTF-8."""
    if _has_lines(path):
        batches = partial(_line_batches, path, lenient)
    else:
        converted = scratch / "records"
        size = path.stat().st_size
        advice = "save it as JSON Lines"
        convert(
            converters.json_document, path, converted, what="JSON", limits=limits, size=size, advice=advice
        )
        batches = partial(_converted_batches, converted)
    widths, rows = _vector_widths(batches, limits, expected)
    names = (vector_names(key, width) if width else [key] for key, width in widths.items())
    table = RawTable([cell_text(name) for group in names for name in group])
    table.max_rows = rows
    table.blocks = _blocks(batches, widths, table)
    return table


def _vector_widths(
    batches: _Batches, limits: Limits, expected: Collection[str]
) -> tuple[dict[str, int | None], int]:
    """Every key, with its `vector_width`, and the number of rows. A key may first appear on the last line."""
    widths: dict[str, int | None] = {}
    rows = 0
    for batch, _, bad_lines in batches(BLOCK_ROWS):
        keys = record_names(batch)
        limits.check("columns", len(widths.keys() | keys), "columns")
        rows += len(batch) + len(bad_lines)
        check_size(limits, rows, max(len(widths), len(keys)))
        for key in keys:
            known = 0 if key in expected else widths.get(key)
            widths[key] = vector_width((record.get(key) for record in batch), known)
    columns = sum(width or 1 for width in widths.values())
    limits.check("columns", columns, "columns")
    check_size(limits, rows, columns)
    return widths, rows


def _blocks(
    batches: _Batches, widths: dict[str, int | None], table: RawTable
) -> Generator[Block, None, None]:
    rows = 0
    with parsing("JSON"):
        for batch, lines, bad_lines in batches(min(BLOCK_ROWS, BLOCK_CELLS // max(1, len(table.names)))):
            for bad in bad_lines:
                table.set_aside(bad)
            if lines:
                table.record_lines(rows, np.array(lines))
            rows += len(batch)
            block: list[Piece] = []
            for key, width in widths.items():
                if width:
                    block += vector_columns((record.get(key) for record in batch), width)
                else:
                    block.append(bulk_piece([record.get(key) for record in batch]))
            if block and batch:
                yield block


def _converted_batches(converted: Path, max_rows: int) -> Iterator[_Records]:
    for rows in converters.load_rows(converted):
        for start in range(0, len(rows), max_rows):
            yield _Records([record for _, record in rows[start : start + max_rows]])


def _has_lines(path: Path) -> bool:
    """Whether the file is JSON Lines: its second line starts an object, and its first opens no array."""
    with path.open(encoding="utf-8-sig") as file:
        start = file.read(MAX_ROW_LENGTH + 1024).lstrip()
    first, _, rest = start.partition("\n")
    return rest.lstrip().startswith("{") and first[0] != "[" and not first.rstrip().endswith(("[", ":"))


def _line_batches(path: Path, lenient: bool, max_rows: int) -> Iterator[_Records]:
    with parsing("JSON"), path.open(encoding="utf-8-sig") as file:
        first = 1
        while text := file.read(_CHUNK):
            lines = (text + file.readline(MAX_ROW_LENGTH + 1)).removesuffix("\n").split("\n")
            if len(lines[-1]) > MAX_ROW_LENGTH:
                raise InvalidArgument(
                    f"line {first + len(lines) - 1} has over {MAX_ROW_LENGTH:,} characters", "data"
                )
            for start in range(0, len(lines), max_rows):
                check_cancelled()
                batch = _records(lines[start : start + max_rows], first + start)
                if lenient:
                    yield batch
                elif batch.bad_lines:
                    line, _, problem = batch.bad_lines[0]
                    raise InvalidArgument(f"line {line} {problem}", "data")
                elif batch.records:
                    yield _Records(batch.records)
            first += len(lines)


def _records(lines: list[str], first: int) -> _Records:
    """orjson is three times as quick, but it refuses NaN, and rounds integers of more than 64 bits."""
    if _LONG_INTEGER not in "".join(lines).encode().translate(_DIGITS_AS_ONES):
        with suppress(orjson.JSONDecodeError):
            records = list(map(orjson.loads, filter(None, lines)))
            if set(map(type, records)) == {dict}:
                return _Records(records, [number for number, line in enumerate(lines, first) if line])
    parsed = {number: _record(line, number) for number, line in enumerate(lines, first) if line.strip()}
    good = {number: record for number, record in parsed.items() if isinstance(record, dict)}
    bad_lines = [each for each in parsed.values() if isinstance(each, BadLine)]
    return _Records(list(good.values()), list(good), bad_lines)


def _record(line: str, number: int) -> dict[str, Any] | BadLine:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"is not a whole JSON object: {error.msg} at character {error.pos + 1}"
    except RecursionError:
        problem = "nests too deeply"
    else:
        if isinstance(record, dict):
            return record
        problem = f"is not a JSON object: {quoted(line.strip())}"
    return BadLine(number, [line], problem)
