"""Typed rows, as the SDK sends them, joined into one table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.wire import Array, Cells, Texts
from backpropd.config.limits import Limits
from backpropd.tables.formats.raw_table import as_texts, length, record_column, record_names
from backpropd.tables.parse.spelling import cell_text


def row_count(cells: Cells) -> int:
    if cells.matrix is not None:
        return len(cells.matrix)
    return length(cells.columns[0][1]) if cells.columns else len(cells.records)


def join_cells(batches: Iterable[Cells], limits: Limits) -> Cells:
    """All the batches as a matrix and columns."""
    held: list[Cells] = []
    records: list[dict[str, Any]] = []
    keys: dict[str, None] = {}
    size = 0
    for cells in batches:
        if not row_count(cells):
            continue
        if held and _form(cells) != _form(held[0]):
            raise InvalidArgument("every message of an upload must have the columns of the first", "rows")
        held.append(cells)
        records += cells.records
        keys |= dict.fromkeys(record_names(cells.records))
        limits.check("columns", _form(cells)[0] + len(cells.columns) + len(keys), "columns")
        size += _size(cells)
        limits.check("upload_bytes", size + len(records) * len(keys), "bytes")
    if records or not held:
        return Cells(columns=[(cell_text(key), record_column(records, key)) for key in keys])
    if len(held) == 1:
        return held[0]
    matrices = [cells.matrix for cells in held if cells.matrix is not None]
    columns = [
        (name, _join([cells.columns[index][1] for cells in held]))
        for index, (name, _) in enumerate(held[0].columns)
    ]
    return Cells(np.concatenate(matrices) if matrices else None, columns)


def _form(cells: Cells) -> tuple[int, list[str], bool]:
    width = 0 if cells.matrix is None else cells.matrix.shape[1]
    return width, [name for name, _ in cells.columns], bool(cells.records)


def _size(cells: Cells) -> int:
    return (0 if cells.matrix is None else cells.matrix.nbytes) + sum(
        piece.codes.nbytes + sum(map(len, piece.levels)) if isinstance(piece, Texts) else piece.nbytes
        for _, piece in cells.columns
    )


def _join(pieces: Sequence[Array | Texts]) -> Array | Texts:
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
