"""Writes a stored table as Parquet or CSV. Columns whose values were not stored, such as ids, are empty.

A Parquet file also carries the table's fields, by which `read_again` reads it exactly as before.
"""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from google.protobuf.message import DecodeError

from backprop import v1 as pb
from backprop.spreadsheet import cell
from backprop.wire import EXACT_INTEGERS, NO_ZONE, Array
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.frame import Frame, coded_texts, has_numbers
from backpropd.tables.packed_texts import packed
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.clock import mixes_zones, offset_text, written_offsets
from backpropd.tables.parse.number_reader import NumberReader
from backpropd.tables.read import Reading, read_file

_FIELDS_KEY = b"backprop.fields"
_BLOCK_CELLS = 2**21
_DAY = 86_400
_BOUND = re.compile(r"[<>=≤≥~≈]*")
# These say how the first file spelt its cells. The written cells no longer show it.
_SPELLING = ("decimal_comma", "assumed_point", "folded")

_Column = Callable[[slice], Any]  # gives an Arrow array of those rows


def write_parquet(frame: Frame, path: Path) -> None:
    names = list(map(column_name, frame.fields))
    columns = [arrow_column(frame, field, as_text=False) for field in frame.fields]
    metadata = fields_metadata(frame.fields)
    schema = pa.table([column(slice(0)) for column in columns], names, metadata=metadata).schema
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for rows in _blocks(frame):
            writer.write_table(pa.table([column(rows) for column in columns], schema=schema))


def fields_metadata(fields: Sequence[pb.Field]) -> dict[bytes, bytes]:
    """For the schema of a Parquet file that `read_again` is to read."""
    carried = pb.Signature(inputs=fields)
    for field in carried.inputs:
        field.name = column_name(field)
        del field.levels[:]  # the cells have them, and they can be many
    return {_FIELDS_KEY: base64.b64encode(carried.SerializeToString())}


def write_csv(frame: Frame, path: Path) -> None:
    """Texts that a spreadsheet would run as formulas are escaped."""
    columns = [arrow_column(frame, field, as_text=True) for field in frame.fields]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(cell(column_name(field)) for field in frame.fields) + "\n")
        for rows in _blocks(frame):
            cells = [_csv_cells(column(rows)) for column in columns]
            lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            file.writelines(f"{line}\n" for line in lines.to_pylist())


def read_again(
    path: Path, options: pb.ReadOptions, limits: Limits, scratch: Path, like: Sequence[pb.Field]
) -> Reading | None:
    """Reads a file of `write_parquet` by the fields that it carries, unless `like` has others of those names.

    None for any other file.
    """
    if not (written := _written_fields(path)):
        return None
    given = {field.name: field for field in like}
    unless_given = pb.Signature(inputs=[given.get(field.name, field) for field in written]).inputs
    for field in unless_given:
        field.decimal_comma = False
    reading = read_file(path, options, limits, scratch, unless_given)
    by_name = {field.name: field for field in written}
    for field in reading.frame.fields:
        if (first := by_name.get(field.name)) and first.kind == field.kind:
            for style in _SPELLING:
                setattr(field, style, getattr(first, style))
            field.spellings[:] = first.spellings
    return reading


def _written_fields(path: Path) -> Sequence[pb.Field]:
    with suppress(pa.ArrowException, OSError, ValueError, DecodeError):  # the reader names what is wrong
        metadata = pyarrow.parquet.read_metadata(path).metadata or {}
        return pb.Signature.FromString(base64.b64decode(metadata.get(_FIELDS_KEY, b""))).inputs
    return ()


def column_name(field: pb.Field) -> str:
    """Row numbers may have had no name. A column with neither a name nor values would not be read."""
    return field.name or f"Unnamed: {field.position}"


def _blocks(frame: Frame) -> Iterator[slice]:
    size = max(1, _BLOCK_CELLS // len(frame.fields))
    for start in range(0, frame.row_count, size):
        check_cancelled()
        yield slice(start, start + size)


def _csv_cells(values: Any) -> Any:
    if not pa.types.is_large_string(values.type):
        return values.cast(pa.string())
    coded = values.dictionary_encode()
    return pa.array(map(cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def arrow_column(frame: Frame, field: pb.Field, *, as_text: bool) -> _Column:
    """`as_text` writes units and offsets into the cells, for a reader that does not have the field."""
    if field.name in frame.texts:
        return _coded(*frame.texts[field.name])
    if field.name not in frame.slots:
        return _coded(np.full(frame.row_count, -1, np.int32), [])
    if not has_numbers(field):
        return _coded(frame.values(field.name), field.levels)
    values = _typed(frame.values(field.name), field)
    if field.remainders or (as_text and field.unit):
        return _with_words(frame, field, values)
    if as_text and field.utc_offsets and not mixes_zones(field.utc_offsets):
        return _with_offsets(frame, field, values)
    return values


def _coded(codes: Array, levels: Sequence[str]) -> _Column:
    texts = packed(levels)
    dictionary = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (texts.offsets, texts.utf8)))
    return lambda rows: dictionary.take(pa.array(codes[rows], mask=codes[rows] < 0))


def _typed(values: Array, field: pb.Field) -> _Column:
    """The values in the plainest of Arrow's types that holds them all."""
    present = values[~np.isnan(values)].astype(np.float64)
    is_whole = not (present % 1).any() and bool((np.abs(present) < EXACT_INTEGERS).all())
    if field.kind == pb.COLUMN_KIND_NUMBER:
        if not is_whole:
            return lambda rows: pa.array(values[rows], from_pandas=True)
        return _in_steps(values, pa.int64(), 1)
    if field.kind == pb.COLUMN_KIND_TIME:
        return _in_steps(values, pa.time32("s"), 1) if is_whole else _in_steps(values, pa.time64("us"), 1e6)
    if not field.utc_offsets and not (present % _DAY).any():
        return _in_steps(values, pa.date32(), 1 / _DAY)
    return _in_steps(values, pa.timestamp("s"), 1) if is_whole else _in_steps(values, pa.timestamp("us"), 1e6)


def _in_steps(values: Array, kind: Any, steps_a_unit: float) -> _Column:
    """For Arrow's types that count whole steps, such as days or microseconds."""

    def column(rows: slice) -> Any:
        steps = np.round(values[rows].astype(np.float64) * steps_a_unit)
        counts = np.nan_to_num(steps).astype(f"int{kind.bit_width}")
        return pa.array(counts, mask=np.isnan(steps)).cast(kind)

    return column


def _with_words(frame: Frame, field: pb.Field, values: _Column) -> _Column:
    """Numbers with their unit, and with the words that stood beside them or in their place."""
    codes = np.full(frame.row_count, -1, np.int32)
    if field.remainders:
        codes = frame.codes[:, frame.code_slots[field.name]]
    words = [*coded_texts(field), ""]  # the last is for the code of a plain number
    affixes = [_affixes(field, word) for word in words]

    def column(rows: slice) -> Any:
        texts = []
        for number, code in zip(
            values(rows).cast(pa.string()).to_pylist(), codes[rows].tolist(), strict=True
        ):
            before, after = affixes[code]
            texts.append(before + number + after if number else words[code] or None)
        return pa.array(texts, pa.large_string())

    return column


def _affixes(field: pb.Field, remainder: str) -> tuple[str, str]:
    """What to write before and after a number, so that the field's reader finds this remainder again."""
    if field.kind != pb.COLUMN_KIND_NUMBER:
        return "", ""
    unit = f" {field.unit}" if field.unit else ""
    rest = _BOUND.sub("", remainder, count=1)
    bound = remainder.removesuffix(rest)
    candidates = [
        (bound, f"{unit} {rest}".rstrip()),  # 12 kg, <12 kg and 12 kg (est.)
        (bound, f" {rest}"),  # 12 lb
        (bound, f"{rest}{unit}"),  # 12+ kg
        (f"{remainder} ", unit),  # about 12 kg
    ]
    reader = NumberReader(pb.Field(name=field.name, unit=field.unit, scaled=field.scaled), lenient=False)
    for before, after in candidates:
        with suppress(BadCell):
            if reader.split(f"{before}12{after}") == (12, remainder):
                return before, after
    return bound, f" {rest}".rstrip()


def _with_offsets(frame: Frame, field: pb.Field, values: _Column) -> _Column:
    def column(rows: slice) -> Any:
        offsets, _ = written_offsets(field.utc_offsets, frame.values(field.name)[rows])
        distinct, places = np.unique(offsets, return_inverse=True)
        texts = pa.array(["" if offset == NO_ZONE else offset_text(offset) for offset in distinct.tolist()])
        return pc.binary_join_element_wise(values(rows).cast(pa.string()), texts.take(places), "")

    return column
