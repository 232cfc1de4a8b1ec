"""Arrow's typed arrays as pieces."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backpropd.tables.parse.arrow_strings import ArrowStrings, to_numpy
from backpropd.tables.parse.pieces import Piece, piece_of

__all__ = ["ArrowStrings"]


def typed_piece(array: Any) -> Piece:
    """A column of a format that has types of its own."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind, types = array.type, pa.types
    if types.is_float32(kind):
        return to_numpy(array, np.float32, np.nan)
    if types.is_floating(kind):
        return to_numpy(array.cast(pa.float64()), np.float64, np.nan)
    if types.is_integer(kind):
        numbers = to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
        return ArrowStrings(array.cast(pa.string())) if (np.abs(numbers) >= 2**53).any() else numbers
    if types.is_decimal(kind):  # through text, which rounds as a CSV file's cell does
        return to_numpy(array.cast(pa.string()).cast(pa.float64()), np.float64, np.nan)
    if types.is_timestamp(kind) or types.is_date(kind):
        return to_numpy(array.cast(pa.timestamp("us"), safe=False), "M8[us]", "NaT")
    if types.is_duration(kind):
        return to_numpy(array.cast(pa.duration("us"), safe=False), "m8[us]", "NaT") / np.timedelta64(1, "s")
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        array.validate(full=True)
        return ArrowStrings(array.cast(pa.string()))
    return piece_of(array.to_pylist())


def unpacked_bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return int(array.nbytes)
