"""One column from any library, as numbers or as text."""

import importlib
import reprlib
from collections.abc import Sized
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeGuard

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import (
    EXACT_INTEGERS,
    NO_ZONE,
    ZONED,
    Array,
    Texts,
    encode_tensor,
    has_long_integers,
    vector_names,
    zoned,
    zoned_from_clock,
)

_SECOND = timedelta(seconds=1)


def as_array(values: Any) -> Array:
    """An array in which no value is converted to the type of the others. Masked cells are missing."""
    if isinstance(values, list | tuple):
        return np.array(values, object)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if hasattr(values, "to_pylist") and is_categorical(values):  # Arrow's own conversion loses their nulls.
        return np.array(values.to_pylist(), object)
    if (local := _local_times(values)) is not None:
        return zoned_from_clock(np.asarray(values, "M8[us]"), np.asarray(local, "M8[us]"))
    array = np.asarray(values)
    # Each library turns integers with gaps into floats.
    may_be_rounded = array.dtype.kind == "f" and not isinstance(values, np.ndarray)
    if may_be_rounded and "float" not in _type_name(values).lower() and (abs(array) >= EXACT_INTEGERS).any():
        cells = values.to_pylist() if hasattr(values, "to_pylist") else getattr(values, "array", values)
        return np.array(list(cells), object)
    return array


def _local_times(values: Any) -> Any:
    """A zoned column of pandas, Polars or Arrow as its own clock shows it. None for any other column."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "tz", None):
        return getattr(values, "dt", values).tz_localize(None)
    if getattr(dtype, "time_zone", None):
        return values.dt.replace_time_zone(None)
    if dtype is None and getattr(getattr(values, "type", None), "tz", None):
        try:
            return importlib.import_module("pyarrow.compute").local_timestamp(values)
        except ValueError:  # the system's database lacks the zone, but the instants still hold
            return values
    return None


def _type_name(values: Any) -> str:
    declared = getattr(values, "dtype", None)
    return str(getattr(values, "type", None) if declared is None else declared)


def is_categorical(values: Any) -> bool:
    return _type_name(values).startswith(("category", "Categorical", "Enum", "dictionary"))


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def convert(name: str, values: Any) -> list[tuple[str, Array | Texts]]:
    """The column, or for one of vectors a column for each place in them."""
    array = _stacked(name, as_array(values))
    if array.ndim == 2 and array.shape[1]:
        names = vector_names(name, array.shape[1])
        return [(own, _scalar_column(own, place)) for own, place in zip(names, array.T, strict=True)]
    if array.ndim != 1:
        raise InvalidArgument(f"column {name!r} must hold one value a row, not shape {array.shape}", "data")
    return [(name, _scalar_column(name, array))]


def _stacked(name: str, array: Array) -> Array:
    """A column whose cells are vectors, as a matrix. Any other stays as it is."""
    if array.dtype != object or array.ndim != 1:
        return array
    first = next((cell for cell in array if _is_vector(cell) or not is_missing(cell)), None)
    if not _is_vector(first):
        return array
    gap = np.full(len(first), np.nan, np.float32)
    try:
        matrix = np.array([cell if _is_vector(cell) or not is_missing(cell) else gap for cell in array])
        if matrix.dtype.kind not in "US":
            return matrix.astype(np.float64) if matrix.dtype == object else matrix
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(f"column {name!r} must hold single values, or equally many numbers a row", "data")


def _is_vector(cell: Any) -> TypeGuard[Sized]:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) == 1


def _scalar_column(name: str, array: Array) -> Array | Texts:
    if array.dtype.kind == "u" and has_long_integers(array):  # The wire has no such type.
        array = array.astype(object)
    if array.dtype.kind in "biufM" or array.dtype == ZONED:
        return array
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    cells = array.tolist()
    index: dict[Any, int] = {}
    try:
        codes = np.array([index.setdefault(cell, len(index)) for cell in cells], np.int32)
    except TypeError as error:
        raise InvalidArgument(f"column {name!r} must hold single values ({error})", "data") from None
    present = np.array([type(cell) is str or not is_missing(cell) for cell in index], bool)
    levels = [cell for cell, is_present in zip(index, present.tolist(), strict=True) if is_present]
    codes = np.where(present, np.cumsum(present) - 1, -1).astype(np.int32)[codes]
    column = _from_levels(name, codes, levels, has_gaps=not present.all())
    if isinstance(column, Texts) or column.dtype.kind != "M" or not any(map(_is_zoned, levels)):
        return column
    return _zoned_cells(cells, column)


def _zoned_cells(cells: list[Any], times: Array) -> Array:
    """Goes row by row, since equal datetimes may differ in their offsets."""
    offsets = [cell.utcoffset() // _SECOND if _is_zoned(cell) else NO_ZONE for cell in cells]
    shifts = np.array(offsets, np.int32)
    rows = np.flatnonzero(shifts != NO_ZONE)
    times[rows] = [cells[row].astimezone(UTC).replace(tzinfo=None) for row in rows.tolist()]
    return zoned(times, shifts)


def _from_levels(name: str, codes: Array, levels: list[Any], has_gaps: bool) -> Array | Texts:
    """A column from its distinct values. Code -1 is a gap, so it indexes the missing value put last."""
    types = set(map(type, levels))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(found, wanted) for found in types)

    if levels and all_are(bool, np.bool_):
        return Texts(codes, [str(level) for level in levels]) if has_gaps else np.array(levels, bool)[codes]
    if all_are(Real, Decimal):
        if any(not isinstance(level, float) and abs(level) >= EXACT_INTEGERS for level in levels):
            return Texts(codes, [str(level) for level in levels])  # Labels, which a float would round.
        if all_are(int, np.integer) and levels and not has_gaps:
            return np.array(levels, np.int64)[codes]
        return np.array([*levels, np.nan], np.float64)[codes]
    if all_are(date, np.datetime64):  # `_zoned_cells` fills in the zoned ones
        return np.array([*(None if _is_zoned(level) else level for level in levels), None], "M8[us]")[codes]
    if all_are(timedelta):
        return np.array([*(level.total_seconds() for level in levels), np.nan])[codes]
    return Texts(codes, levels if types == {str} else [_as_text(name, level) for level in levels])


def _is_zoned(cell: Any) -> bool:
    return isinstance(cell, datetime) and cell.tzinfo is not None


def _as_text(name: str, value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, complex | tuple | frozenset):
        raise InvalidArgument(
            f"column {name!r} holds {reprlib.repr(value)}, which is not a number, text or date", "data"
        )
    return value.isoformat() if isinstance(value, date | time) else str(value)


def encode(name: str, column: Array | Texts, rows: slice) -> pb.Series:
    """Some rows of a column, with only the texts that they use."""
    if not isinstance(column, Texts):
        part = column[rows]
        if part.dtype != ZONED:
            return pb.Series(name=name, values=encode_tensor(part))
        return pb.Series(
            name=name, values=encode_tensor(part["utc"]), utc_offsets=encode_tensor(part["offset"])
        )
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    has_gaps = int(used.size > 0 and used[0] < 0)
    # With no texts at all, the codes would be read as numbers.
    texts = [column.levels[code] for code in used[has_gaps:].tolist()] or [""]
    try:
        return pb.Series(name=name, values=encode_tensor((codes - has_gaps).astype(np.int32)), texts=texts)
    except UnicodeError:
        raise InvalidArgument(f"column {name!r} holds text that is not valid Unicode", "data") from None
