"""Plain values, as JSON holds them, made into a call's cells."""

import struct
from itertools import starmap
from typing import Any

import numpy as np

from backprop.wire import Array, Cells, Texts
from backpropd.tables.parse.pieces import piece_of

_EXACT_BELOW = 2.0**53  # a longer id must keep its digits


def from_json(values: list[Any]) -> Array:
    """Flat or nested values. No value is rounded here: a column later refuses what it cannot hold."""
    try:  # plain numbers, which struct reads quickest
        if isinstance(values[0], list):
            packed = b"".join(starmap(struct.Struct(f"{len(values[0])}d").pack, values))
            numbers = np.frombuffer(packed).reshape(len(values), -1)
        else:
            numbers = np.frombuffer(struct.pack(f"{len(values)}d", *values))
        if not np.count_nonzero(np.abs(numbers) >= _EXACT_BELOW):
            return numbers
    except (struct.error, TypeError, IndexError):
        pass
    cells = np.array(values, object)
    piece = piece_of(cells.ravel().tolist())
    return cells if isinstance(piece, Texts) else piece.reshape(cells.shape)


def as_column(values: Array) -> Array | Texts:
    return piece_of(values.tolist()) if values.dtype == object else values


def by_position(matrix: Array) -> Cells:
    """[rows, columns] of numbers, or of any values."""
    if matrix.dtype != object:
        return Cells(matrix)
    return Cells(columns=[(str(place), as_column(values)) for place, values in enumerate(matrix.T)])
