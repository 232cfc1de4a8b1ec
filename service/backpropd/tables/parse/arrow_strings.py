"""Text cells in Arrow's memory. Its kernels release the GIL, so bulk work on text is done here."""

import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop.wire import Array, Texts, zoned
from backpropd.tables.parse.dates import parse_date, utc_offset
from backpropd.tables.parse.numerals import is_currency
from backpropd.tables.parse.pieces import MANY_CELLS, TEXT_TYPES, Piece, Strings, piece_of
from backpropd.tables.parse.spelling import MISSING_AMONG_NUMBERS, PADDING

_DECIMALS = {
    mark: pc.MatchSubstringOptions(r"M(\d{0,2}|\d{4,})(\D|$)|(^|\D)0?M|\d{4}M".replace("M", f"[{mark}]"))
    for mark in ".,"
}
_DAY_AND_CLOCK = r"^(?P<day>[^ :T]{6,11}) (?P<h>[01]?\d|2[0-3]):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d))?$"
_ISO_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?$")
_END = 2**31  # of a slice; Arrow's own default overflows
_TEXT_AND_DATE_TYPES = TEXT_TYPES | {date, datetime}


def string_array(texts: Sequence[str]) -> Any:
    """Like `pa.array(texts)`, which would import pandas and stall the server for half a second."""
    joined = "".join(texts)
    offsets = np.zeros(len(texts) + 1, np.int32)
    encoded = texts if joined.isascii() else [text.encode(errors="replace") for text in texts]
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(texts)), out=offsets[1:])
    data = joined.encode(errors="replace")  # lone surrogates
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(data))


def bulk_piece(cells: Sequence[Any]) -> Piece:
    """As `piece_of`, but many texts are kept so that their dates are read at once, as a CSV file's are."""
    if (
        len(cells) < MANY_CELLS
        or type(cells[0]) in (float, int)
        or not _TEXT_AND_DATE_TYPES.issuperset(map(type, cells))
    ):
        return piece_of(cells)
    return ArrowStrings(string_array(["" if cell is None else str(cell) for cell in cells]))


_NA_VALUES = string_array(
    sorted({form for word in MISSING_AMONG_NUMBERS for form in (word, word.upper(), word.title())} | {"NaN"})
)
_NO_TEXT = pa.nulls(1, pa.string())[0]


def to_numpy(array: Any, dtype: Any, missing: Any) -> Array:
    """The values of a fixed-width array, from its buffers. `to_numpy()` would import pandas."""
    validity, data = array.buffers()
    end = array.offset + len(array)
    values: Array = np.frombuffer(data or b"", dtype, end)[array.offset :]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")[array.offset :]
    return np.where(valid.view(bool), values, np.array(missing, dtype))


def take(array: Any, rows: Array) -> Any:
    indexes = pa.py_buffer(rows.astype(np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, indexes]))


def blanks(array: Any) -> Array:
    return np.equal(to_numpy(pc.binary_length(pc.ascii_trim(array, PADDING)), np.int32, 0), 0)


def distinct_texts(utf8: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """For each text, its index among the different ones, and then their bytes and offsets."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(utf8)]
    encoded = pc.dictionary_encode(pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers))
    _, starts, data = encoded.dictionary.buffers()
    offsets = np.frombuffer(starts, np.int64, len(encoded.dictionary) + 1)
    return to_numpy(encoded.indices, np.int32, -1), np.frombuffer(data or b"", np.uint8, offsets[-1]), offsets


def _with_nulls(array: Any) -> Any:
    array = pc.ascii_trim(array, PADDING)
    return pc.if_else(pc.is_in(array, _NA_VALUES), _NO_TEXT, array)


class ArrowStrings(Strings):
    def __init__(self, array: Any) -> None:
        self._array = array

    @classmethod
    def of(cls, cells: Sequence[str]) -> "ArrowStrings":
        return cls(string_array(cells))

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice) -> Strings:
        return ArrowStrings(self._array[rows])

    def take(self, rows: Array) -> Strings:
        return ArrowStrings(take(self._array, rows))

    def texts(self) -> Texts:
        encoded = pc.dictionary_encode(self._array)
        return Texts(to_numpy(encoded.indices, np.int32, -1), encoded.dictionary.to_pylist())

    def numbers(self, mark: str) -> Array | None:
        array = self._array
        if mark == ",":
            if self.has(".") or self._has_stray_comma():
                return None
            _, data = self._buffers(array)
            data = data + (data == ord(",")).view(np.uint8) * np.uint8(ord(".") - ord(","))
            buffers = [*array.buffers()[:2], pa.py_buffer(data)]
            array = pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)
        try:
            values = self._cast(array, pa.float64(), float)
        except ValueError:
            return None
        numbers = to_numpy(values, np.float64, np.nan)
        return None if np.isinf(numbers).any() else numbers

    def _has_stray_comma(self) -> bool:
        """Whether a comma has no digit after it. As a point, it would be read as a number or as missing."""
        offsets, data = self._buffers(self._array)
        text = data[offsets[0] : offsets[-1]]
        is_stray = (text[:-1] == ord(",")) & (text[1:] - np.uint8(ord("0")) > 9)
        return bool(is_stray.any() or pc.ends_with(self._array, ",").true_count)

    def amounts(self, mark: str, unit: str) -> Array | None:
        if len(self) < MANY_CELLS:
            return None
        group = "," if mark == "." else "."
        sign = rf"\Q{unit}\E"
        digits = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d+)?"
        prefix = sign if is_currency(unit) else ""
        pattern = f"^-?({prefix}{digits}|{digits}( ?{sign})?)$"
        array = _with_nulls(self._array)
        if pc.match_substring_regex(array, pattern).false_count:
            return None
        for extra in filter(None, (unit, group)):
            array = pc.replace_substring(array, extra, "")
        return ArrowStrings(array).numbers(mark)

    def days_and_clocks(self) -> tuple[Texts, Array] | None:
        if len(self) < MANY_CELLS:
            return None
        array = _with_nulls(self._array)
        parts = pc.extract_regex(array, _DAY_AND_CLOCK)
        if parts.null_count != array.null_count or parts.null_count == len(self):
            return None
        days, *clock = parts.flatten()
        hours, minutes, seconds = (
            to_numpy(pc.ascii_lpad(c, 2, "0").cast(pa.int32()), np.int32, 0) for c in clock
        )
        return ArrowStrings(days).texts(), hours * 3600 + minutes * 60 + seconds

    def dates(self) -> Array | None:
        first = next(filter(None, self._array[:8].to_pylist()), "")
        if len(self) < MANY_CELLS or first[4:5] != "-" or not parse_date(first):
            return None
        is_zoned = first.endswith("Z") or "+" in first or "-" in first[10:]
        try:
            values = self._cast(self._array, pa.timestamp("us", "UTC" if is_zoned else None), str)
        except ValueError:
            return None
        times = to_numpy(values, "M8[us]", "NaT")
        return zoned(times, self._utc_offsets()) if is_zoned else times

    def _utc_offsets(self) -> Array | int:
        """For cells that are missing or end in a zone as ISO 8601 writes it."""
        if pc.ends_with(self._array, "Z").true_count == len(self):
            return 0
        tails = pc.binary_slice(pc.ascii_rtrim(self._array, PADDING).view(pa.binary()), -len("+01:00"), _END)
        encoded = pc.dictionary_encode(tails)
        matches = (_ISO_OFFSET.search(tail.decode("latin-1")) for tail in encoded.dictionary.to_pylist())
        offsets = [utc_offset("", *match.groups("")) if match else 0 for match in matches]
        return np.array([*offsets, 0], np.int32).take(to_numpy(encoded.indices, np.int32, -1))

    @staticmethod
    def _cast(array: Any, kind: Any, probe: type) -> Any:
        """Raises ValueError. A cast that fails is slow, so the first cell is tried alone."""
        first = array[0].as_py() or "0"
        if first.strip().lower() not in MISSING_AMONG_NUMBERS:
            probe(first)
        if first == first.strip():
            try:
                return array.cast(kind)
            except pa.ArrowInvalid:
                pass
        values = _with_nulls(array).cast(kind)
        if values.null_count == len(values):
            raise ValueError("only words")
        return values

    def utf8(self, na_values: Collection[str]) -> tuple[Array, Array]:
        array = pc.ascii_trim(self._array, PADDING)
        offsets, data = self._buffers(array)
        lengths = np.diff(offsets)
        if ((lengths > 0) & (lengths <= max(map(len, na_values)))).any():
            is_missing = pc.is_in(pc.ascii_lower(array), string_array(list(na_values)))
            if is_missing.true_count > np.count_nonzero(lengths == 0) - array.null_count:
                offsets, data = self._buffers(pc.if_else(is_missing, string_array([""])[0], array))
                lengths = np.diff(offsets)
        return data[offsets[0] : offsets[-1]], lengths

    def has(self, mark: str) -> bool:
        offsets, data = self._buffers(self._array)
        return bool((data[offsets[0] : offsets[-1]] == ord(mark)).any())

    def proves(self, mark: str) -> bool:
        return any(
            pc.match_substring_regex(cells, options=_DECIMALS[mark]).true_count
            for cells in (self._array[:32], self._array)
        )

    def has_leading_zero_or_plus(self) -> bool:
        offsets, data = self._buffers(self._array)
        if not data.size:
            return False
        first = data.take(offsets[:-1], mode="clip")
        if (first <= ord(" ")).any():
            offsets, data = self._buffers(pc.ascii_trim(self._array, PADDING))
            first = data.take(offsets[:-1], mode="clip") if data.size else first
        starts = offsets[:-1]
        second = data[starts[(first == ord("0")) & (offsets[1:] - starts > 1)] + 1]
        return bool((first == ord("+")).any() or (second - np.uint8(ord("0")) < 10).any())

    @staticmethod
    def _buffers(array: Any) -> tuple[Array, Array]:
        _, offsets, data = array.buffers()
        return (
            np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset),
            np.frombuffer(data or b"", np.uint8),
        )
