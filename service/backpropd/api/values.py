"""Plain values, as JSON holds them, made into a call's cells."""

import struct
from contextlib import suppress
from typing import Any

import numpy as np

from backprop.wire import Array, Cells, Texts
from backpropd.tables.parse.pieces import piece_of

_EXACT_BELOW = 2**53  # a longer id must keep its digits


def from_json(values: list[Any]) -> Array:
    """Flat or nested values. None is rounded to fit a datatype, and a column refuses what it cannot hold."""
    with suppress(struct.error, TypeError, IndexError):  # plain numbers, which struct reads quickest
        is_nested = isinstance(values[0], list)
        rows = values if is_nested else [values]
        pack = struct.Struct(f"{len(rows[0])}d").pack
        numbers = np.frombuffer(b"".join([pack(*row) for row in rows]))
        if np.abs(numbers).max(initial=0) < _EXACT_BELOW:
            return numbers.reshape(len(rows), -1) if is_nested else numbers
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
