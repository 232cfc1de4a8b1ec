"""Formats whose cells have types of their own: Parquet, JSON and NumPy's."""

import json
import math
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables.column_names import positions
from backpropd.tables.formats.raw_table import (
    BLOCK_ROWS,
    Block,
    Table,
    parsing,
    piece_of,
    record_column,
    record_names,
)
from backpropd.tables.parse.spelling import cell_text, listed, quoted


def open_parquet(path: Path, limits: Limits) -> Table:
    import pyarrow.parquet

    from backpropd.tables.formats.arrow import typed_piece, unpacked_bytes

    with parsing("Parquet"):
        metadata = pyarrow.parquet.read_metadata(path)
        table = Table(metadata.schema.to_arrow_schema().names)
        limits.check("columns", len(table.names), "columns")
        stated = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        limits.check("upload_bytes", max(stated, metadata.num_rows * len(table.names)), "bytes once unpacked")

    def blocks() -> Generator[Block, None, None]:
        size = 0
        # As dictionaries, a long text that many rows repeat is measured before it is copied.
        texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        with parsing("Parquet"), pyarrow.parquet.ParquetFile(path, read_dictionary=texts) as file:
            for batch in file.iter_batches(BLOCK_ROWS, use_threads=False):
                batch.validate(full=True)
                size += sum(map(unpacked_bytes, batch.columns))
                limits.check("upload_bytes", size, "bytes once unpacked")
                if batch.num_rows:
                    yield [typed_piece(column) for column in batch.columns]

    table.blocks = blocks()
    return table


def open_json(path: Path, encoding: str, is_array: bool, limits: Limits) -> Table:
    """JSON Lines, or one array of objects."""
    if is_array:  # it is parsed whole, while the server's other threads wait
        limits.check(
            "message_bytes", path.stat().st_size, "bytes in one JSON array (JSON Lines may be larger)"
        )

    def batches() -> Iterator[list[dict[str, Any]]]:
        with parsing("JSON"), path.open(encoding=encoding) as file:
            records = _array_records(file.read()) if is_array else _line_records(file)
            while batch := list(islice(records, BLOCK_ROWS)):
                yield batch

    keys: dict[str, None] = {}
    rows = 0
    for batch in batches():  # a key may first appear on the last line
        keys |= dict.fromkeys(record_names(batch))
        rows += len(batch)
        limits.check("columns", len(keys), "columns")
        limits.check("upload_bytes", rows * len(keys), "cells")
    table = Table([cell_text(key) for key in keys])
    table.blocks = ([record_column(batch, key) for key in keys] for batch in batches())
    return table


# The standard library's parser takes the NaN that Python programs write.
def _array_records(text: str) -> Iterator[dict[str, Any]]:
    for number, record in enumerate(json.loads(text), 1):
        yield _object(record, f"item {number}")


def _line_records(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield _object(json.loads(line), f"line {number}")
            except json.JSONDecodeError as error:
                problem = (
                    f"line {number} is not a whole JSON object: {error.msg} at character {error.pos + 1}"
                )
                raise InvalidArgument(problem, "data") from None


def _object(record: object, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InvalidArgument(f"{place} is not a JSON object: {quoted(str(record))}", "data")
    return record


def open_npy(path: Path, limits: Limits) -> Cells:
    with parsing("a NumPy array"):
        return _array_cells(np.load(path, mmap_mode="r", allow_pickle=False), limits)


def open_npz(path: Path, options: pb.ReadOptions, limits: Limits) -> Cells:
    """One array, or a matrix with named vectors beside it, as in `np.savez(path, X=X, y=y)`."""
    with parsing("NumPy arrays"), np.load(path, allow_pickle=False) as archive:
        names = archive.files
        limits.check("columns", len(names), "arrays")
        if options.sheet and options.sheet not in names:
            problem = f"no array named {quoted(options.sheet)}; the arrays are {listed(names)}"
            raise InvalidArgument(problem, "options.sheet")
        arrays = {name: archive[name] for name in ([options.sheet] if options.sheet else names)}
        if len(arrays) == 1:
            return _array_cells(arrays.popitem()[1], limits)
        wide = [array for array in arrays.values() if math.prod(array.shape[1:]) != 1]
        if len(wide) > 1 or len({array.shape[:1] for array in arrays.values()}) > 1:
            problem = f"the arrays {listed(names)} do not make one table; choose one with --sheet"
            raise InvalidArgument(problem, "options.sheet")
        cells = _array_cells(wide[0], limits) if wide else Cells()
        vectors = [
            (name, _vector(array.ravel())) for name, array in arrays.items() if array.size == len(array)
        ]
        return Cells(cells.matrix, [*cells.columns, *vectors])


def _array_cells(array: Array, limits: Limits) -> Cells:
    limits.check("upload_bytes", array.size, "cells")
    if array.dtype.names:
        return Cells(columns=[(name, _vector(array[name].reshape(len(array)))) for name in array.dtype.names])
    matrix = np.asarray(array).reshape(len(array), math.prod(array.shape[1:]))
    limits.check("columns", matrix.shape[1], "columns")
    if matrix.dtype.kind in "fiub":
        return Cells(matrix)
    return Cells(columns=list(zip(positions(matrix.shape[1]), map(_vector, matrix.T), strict=True)))


def _vector(array: Array) -> Array | Texts:
    if array.dtype.kind in "US":
        return piece_of(array.astype(str).tolist())
    if array.dtype.kind not in "fiubM":
        raise InvalidArgument(f"an array of {array.dtype} holds neither numbers, dates nor text", "data")
    return np.asarray(array, "M8[us]" if array.dtype.kind == "M" else None)
