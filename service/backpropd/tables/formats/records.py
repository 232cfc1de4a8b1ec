"""Turns records into columns. A list of numbers becomes a column for each position in it."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array, Texts, vector_names
from backpropd.tables.parse.pieces import piece_of

Records = Sequence[dict[str, Any]]


def record_names(records: Records) -> list[str]:
    names: dict[str, Any] = {}
    for record in records:
        names.update(record)
    return list(names)


def record_column(records: Records, *keys: str) -> Array | Texts:
    """The values under a key, or under any of its spellings."""
    cells = [record.get(keys[0]) for record in records]
    for key in keys[1:]:
        cells = [
            record.get(key) if cell is None else cell for cell, record in zip(cells, records, strict=True)
        ]
    return piece_of(cells)


def vector_width(cells: Iterable[Any], width: int | None = None) -> int | None:
    """How many numbers each cell holds, or 0 if they are not all such lists, or None if all are missing.

    `width` is the answer for the column's earlier cells.
    """
    if width == 0:
        return 0
    for cell in cells:
        if _is_missing(cell):
            continue
        if type(cell) is not list or not cell or len(cell) != (width or len(cell)):
            return 0
        if not set(map(type, cell)) <= {float, int, type(None)}:
            return 0
        width = len(cell)
    return width


def vector_columns(cells: Iterable[Any], width: int) -> list[Array | Texts]:
    missing = [None] * width
    return [piece_of(place) for place in zip(*(missing if _is_missing(c) else c for c in cells), strict=True)]


def expand_vectors(records: Records, whole: Collection[str]) -> Records:
    """The records with a key for each number of a vector. `whole` has the names that a model takes."""
    for key in record_names(records):
        if key in whole or f"{key}[0]" not in whole:
            continue
        width = next(place for place in count() if f"{key}[{place}]" not in whole)
        names = vector_names(key, width)
        expanded = []
        for row, record in enumerate(records, 1):
            cell = record.get(key)
            if vector_width([cell], width) != width:
                problem = f"row {row}, column {quoted(key)}: the model takes a list of {width:,} numbers"
                raise InvalidArgument(problem, "rows")
            expanded.append(
                dict(zip(names, [None] * width if _is_missing(cell) else cell or (), strict=True)) | record
            )
        records = expanded
    return records


def _is_missing(cell: object) -> bool:
    return cell is None or (type(cell) is float and bool(np.isnan(cell)))
