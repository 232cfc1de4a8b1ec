"""Arrow's typed columns as pieces."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop.wire import EXACT_INTEGERS, Array, Texts, zoned, zoned_from_clock
from backpropd.tables.formats.periods import period_texts
from backpropd.tables.parse.arrow_strings import ArrowStrings, string_array, to_numpy
from backpropd.tables.parse.pieces import Piece, piece_of

_EXACT_POWERS = 22  # of ten, in a float


def typed_piece(array: Any, field: Any) -> Piece:
    if frequency := _period_frequency(field):
        missing = np.iinfo(np.int64).min
        ordinals = to_numpy(getattr(array, "storage", array).cast(pa.int64()), np.int64, missing)
        distinct, codes = np.unique(ordinals, return_inverse=True)
        skipped = int(distinct[0] == missing)  # so that a missing cell gets the code -1
        return Texts(codes - skipped, period_texts(distinct[skipped:], frequency))
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    types = pa.types
    if types.is_float32(kind):
        return to_numpy(array, np.float32, np.nan)
    if types.is_floating(kind):
        return to_numpy(array.cast(pa.float64()), np.float64, np.nan)
    if types.is_decimal(kind) and (quick := _short_decimals(array)) is not None:
        return quick
    if types.is_integer(kind) or types.is_decimal(kind):
        # Decimals go through text, which rounds as a CSV file's cell does.
        exact = array.cast(pa.string()) if types.is_decimal(kind) else array
        numbers = to_numpy(exact.cast(pa.float64(), safe=False), np.float64, np.nan)
        return ArrowStrings(exact.cast(pa.string())) if (np.abs(numbers) >= EXACT_INTEGERS).any() else numbers
    if types.is_timestamp(kind) or types.is_date(kind):
        return _times(array)
    if types.is_duration(kind):
        return to_numpy(array.cast(pa.duration("us"), safe=False), "m8[us]", "NaT") / np.timedelta64(1, "s")
    return _as_texts(array)


def _as_texts(array: Any) -> Piece:
    """Each cell as Python would print it."""
    kind = array.type
    types = pa.types
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        array.validate(full=True)
        return ArrowStrings(array.cast(pa.string()))
    if types.is_time(kind):
        texts = array.cast(pa.time64("us"), safe=False).cast(pa.string())
        return ArrowStrings(pc.replace_substring(texts, ".000000", ""))
    if types.is_boolean(kind) and array.null_count < len(array):
        return ArrowStrings(pc.if_else(array, *string_array(["True", "False"])))
    return piece_of(array.to_pylist())


def _short_decimals(array: Any) -> Array | None:
    """If the digits and the power of ten are exact floats, one division rounds as reading the text does."""
    kind = array.type
    if not pa.types.is_decimal128(kind) or not 0 <= kind.scale <= _EXACT_POWERS:
        return None
    try:
        digits = array.view(pa.decimal128(kind.precision, 0)).cast(pa.int64()).cast(pa.float64())
    except pa.ArrowInvalid:  # they are too many for a float
        return None
    numbers = to_numpy(digits, np.float64, np.nan)
    return None if (np.abs(numbers) >= EXACT_INTEGERS).any() else numbers / 10.0**kind.scale


def type_name(kind: Any) -> str:
    """The type that the texts of such a column's cells can be cast back to, or else empty."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_timestamp(kind):
        return "timestamp[us, tz=UTC]" if kind.tz else "timestamp[us]"
    if pa.types.is_date(kind):
        return "date32"
    is_plain = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_())
    return str(kind) if is_plain else ""


def _times(array: Any) -> Array:
    zone = getattr(array.type, "tz", None)
    array = array.cast(pa.timestamp("us", zone), safe=False)
    times = to_numpy(array, "M8[us]", "NaT")
    if not zone:
        return times
    if zone != "UTC":
        with suppress(pa.ArrowInvalid):  # if the system's database lacks the zone, the instants still hold
            return zoned_from_clock(times, to_numpy(pc.local_timestamp(array), "M8[us]", "NaT"))
    return zoned(times, 0)


def _period_frequency(field: Any) -> str:
    """Empty unless the column holds pandas periods. Their type is registered only once pandas is imported."""
    if getattr(field.type, "extension_name", "") == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return ""


def list_lengths(array: Any) -> set[int]:
    return set(pc.unique(pc.list_value_length(array)).to_pylist()) - {None}


def vector_pieces(array: Any, width: int) -> list[Array]:
    """Splits lists of `width` numbers into that many columns."""
    values = array.flatten()
    dtype = np.float32 if pa.types.is_float32(values.type) else np.float64
    matrix = np.full((width, len(array)), np.nan, dtype)
    present = to_numpy(array.is_valid().cast(pa.uint8()), np.bool_, False)
    numbers = to_numpy(values.cast(pa.from_numpy_dtype(dtype), safe=False), dtype, np.nan)
    matrix[:, present] = numbers.reshape(-1, width).T
    return list(matrix)
