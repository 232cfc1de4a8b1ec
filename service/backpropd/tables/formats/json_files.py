"""JSON Lines, and whole JSON documents."""

import json
from collections.abc import Collection, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import vector_names
from backpropd.config.limits import Limits
from backpropd.config.pace import pace
from backpropd.tables.formats import converters
from backpropd.tables.formats.confinement import convert
from backpropd.tables.formats.converters import LONGEST_ROW
from backpropd.tables.formats.raw_table import BLOCK_CELLS, BLOCK_ROWS, Table, check_size, parsing
from backpropd.tables.formats.records import record_column, record_names, vector_columns, vector_width
from backpropd.tables.parse.pieces import Block, Piece
from backpropd.tables.parse.spelling import cell_text


def open_json(path: Path, limits: Limits, scratch: Path, expected: Collection[str]) -> Table:
    """`path` is in UTF-8."""
    converted = None if _has_lines(path) else scratch / "records"
    if converted:
        size, advice = path.stat().st_size, "save it as JSON Lines"
        convert(
            converters.json_document, path, converted, what="JSON", limits=limits, size=size, advice=advice
        )

    def batches(most_rows: int) -> Iterator[list[dict[str, Any]]]:
        if not converted:
            yield from _line_batches(path, most_rows)
        for rows in converters.load_rows(converted) if converted else ():
            for start in range(0, len(rows), most_rows):
                yield [record for _, record in rows[start : start + most_rows]]

    widths: dict[str, int | None] = {}
    rows = 0
    for batch in batches(BLOCK_ROWS):  # a key may first appear on the last line
        keys = record_names(batch)
        limits.check("columns", len(widths.keys() | keys), "columns")
        rows += len(batch)
        check_size(limits, rows, max(len(widths), len(keys)))
        for key in keys:
            known = 0 if key in expected else widths.get(key)
            widths[key] = vector_width((record.get(key) for record in batch), known)
    columns = sum(width or 1 for width in widths.values())
    limits.check("columns", columns, "columns")
    check_size(limits, rows, columns)
    names = (vector_names(key, width) if width else [key] for key, width in widths.items())
    table = Table([cell_text(name) for group in names for name in group])

    def blocks() -> Generator[Block, None, None]:
        with parsing("JSON"):
            for batch in batches(min(BLOCK_ROWS, BLOCK_CELLS // max(1, columns))):
                block: list[Piece] = []
                for key, width in widths.items():
                    if width:
                        block += vector_columns((record.get(key) for record in batch), width)
                    else:
                        block.append(record_column(batch, key))
                if block:
                    yield block

    table.blocks = blocks()
    return table


def _has_lines(path: Path) -> bool:
    """Whether an object starts a line below one that is whole, which never happens inside a document."""
    with path.open(encoding="utf-8-sig") as file:
        start = file.read(LONGEST_ROW + 1024).lstrip()
    first, _, rest = start.partition("\n")
    return rest.lstrip().startswith("{") and first[0] != "[" and not first.rstrip().endswith(("[", ":"))


def _line_batches(path: Path, most_rows: int) -> Iterator[list[dict[str, Any]]]:
    batch, size = [], 0
    with parsing("JSON"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW + 1), ""), 1):
            if len(line) > LONGEST_ROW:
                raise InvalidArgument(f"line {number} has over {LONGEST_ROW:,} characters", "data")
            if not line.isspace():
                batch.append(_record(line, number))
            size += len(line)
            if len(batch) >= most_rows or size > LONGEST_ROW:
                pace()
                if batch:
                    yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)  # unlike orjson, it takes the NaN that Python programs write
    except json.JSONDecodeError as error:
        problem = f"is not a whole JSON object: {error.msg} at character {error.pos + 1}"
    except RecursionError:
        problem = "nests too deeply"
    else:
        if isinstance(record, dict):
            return record
        problem = f"is not a JSON object: {quoted(line.strip())}"
    raise InvalidArgument(f"line {number} {problem}", "data")
