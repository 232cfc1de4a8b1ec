"""Typed rows, as the SDK sends them, joined into one table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.wire import ZONED, Array, Cells, Texts, has_long_integers, vector_names
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.column_names import positions
from backpropd.tables.formats.raw_table import check_size
from backpropd.tables.formats.records import Records, record_names, vector_columns, vector_width
from backpropd.tables.parse.pieces import as_texts, length, piece_of
from backpropd.tables.parse.spelling import cell_text

_LISTED_NUMBER_BYTES = 32


def row_count(cells: Cells) -> int:
    if cells.matrix is not None:
        return len(cells.matrix)
    return length(cells.columns[0][1]) if cells.columns else len(cells.records)


def with_exact_integers(cells: Cells) -> Cells:
    """Integers that a float would round become their digits, as they are in a text file."""
    matrix = cells.matrix
    columns = list(cells.columns)
    if matrix is not None and has_long_integers(matrix):
        columns[:0] = zip(positions(matrix.shape[1]), matrix.T, strict=True)
        matrix = None
    return Cells(matrix, [(name, _exact(piece)) for name, piece in columns])


def _exact(piece: Array | Texts) -> Array | Texts:
    return as_texts(piece) if not isinstance(piece, Texts) and has_long_integers(piece) else piece


def join_cells(batches: Iterable[Cells], limits: Limits) -> Cells:
    """All the batches as a matrix and columns."""
    held: list[Cells] = []
    records = _RecordColumns()
    form = None
    rows = 0
    size = 0
    for cells in batches:
        check_cancelled()
        if not row_count(cells):
            continue
        form = form or _schema(cells)
        if _schema(cells) != form:
            raise InvalidArgument("every message of an upload must have the columns of the first", "rows")
        rows += row_count(cells)
        keys = record_names(cells.records)
        width = form[0] + len(form[1]) + len(records.widths.keys() | keys)
        limits.check("columns", width, "columns")
        check_size(limits, rows, width)
        if cells.records:
            size += records.add(cells.records, keys)
        else:
            held.append(cells)
            size += sum(_size(piece) for _, piece in cells.columns)
            if cells.matrix is not None:
                size += cells.matrix.nbytes
        limits.check("upload_bytes", size, "bytes")
    if not held:
        width = sum(width or 1 for width in records.widths.values())
        limits.check("columns", width, "columns")
        check_size(limits, rows, width)
        return Cells(columns=list(records.columns()))
    if len(held) == 1:
        return with_exact_integers(held[0])
    matrices = [cells.matrix for cells in held if cells.matrix is not None]
    columns = [
        (name, _join([cells.columns[index][1] for cells in held]))
        for index, (name, _) in enumerate(held[0].columns)
    ]
    return with_exact_integers(Cells(np.concatenate(matrices) if matrices else None, columns))


class _RecordColumns:
    """Turns each batch of records into columns at once, as those take a tenth of the memory. Lists stay."""

    def __init__(self) -> None:
        self.widths: dict[str, int | None] = {}
        self._batches: list[tuple[int, dict[str, Array | Texts | list[Any]]]] = []

    def add(self, records: Records, keys: Sequence[str]) -> int:
        """Returns how many bytes are now held for these records."""
        columns: dict[str, Array | Texts | list[Any]] = {}
        size = 0
        for key in keys:
            cells = [record.get(key) for record in records]
            self.widths[key] = width = vector_width(cells, self.widths.get(key))
            if width:
                columns[key] = cells
                size += _LISTED_NUMBER_BYTES * width * len(cells)
            else:
                columns[key] = piece = piece_of(cells)
                size += _size(piece)
        self._batches.append((len(records), columns))
        return size

    def columns(self) -> Iterator[tuple[str, Array | Texts]]:
        for key, width in self.widths.items():
            parts = [(rows, columns.pop(key, [None] * rows)) for rows, columns in self._batches]
            if width:
                cells = (
                    c for rows, part in parts for c in (part if isinstance(part, list) else [None] * rows)
                )
                yield from zip(vector_names(cell_text(key), width), vector_columns(cells, width), strict=True)
            else:
                yield cell_text(key), _join([piece_of(p) if isinstance(p, list) else p for _, p in parts])


def _schema(cells: Cells) -> tuple[int, list[tuple[str, bool]], bool]:
    width = 0 if cells.matrix is None else cells.matrix.shape[1]
    columns = [(name, not isinstance(piece, Texts) and piece.dtype == ZONED) for name, piece in cells.columns]
    return width, columns, bool(cells.records)


def _size(piece: Array | Texts) -> int:
    return piece.codes.nbytes + sum(map(len, piece.levels)) if isinstance(piece, Texts) else piece.nbytes


def _join(pieces: Sequence[Array | Texts]) -> Array | Texts:
    pieces = list(map(_exact, pieces))
    arrays = [piece for piece in pieces if not isinstance(piece, Texts)]
    kinds = {array.dtype.kind for array in arrays}
    if len(arrays) == len(pieces) and (len(kinds) == 1 or kinds <= set("fiu")):
        return np.concatenate(arrays)
    index: dict[str, int] = {}
    codes = [
        np.array([*(index.setdefault(text, len(index)) for text in levels), -1], np.int32).take(codes)
        for codes, levels in map(as_texts, pieces)
    ]
    return Texts(np.concatenate(codes), list(index))
