"""Parquet, and the formats that a converter rewrites as Arrow. A table may lie in several files."""

from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.ipc
import pyarrow.parquet

from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Texts, vector_names
from backpropd.config.limits import MIB, Limits
from backpropd.config.pace import pace
from backpropd.tables.formats import converters
from backpropd.tables.formats.arrow_columns import list_lengths, typed_piece, vector_pieces
from backpropd.tables.formats.confinement import convert
from backpropd.tables.formats.converters import LONGEST_ROW, is_number_list, small_batches, unpacked_bytes
from backpropd.tables.formats.raw_table import Table, check_size, parsing
from backpropd.tables.parse.pieces import Block, Piece

_MOST_TEXT_BYTES = 256 * MIB  # in a row group that is read without a child process
_LONGEST_FIXED = 64  # bytes, which is more than any decimal or UUID has


class _File(NamedTuple):
    schema: Any
    batches: Callable[[], Iterator[Any]]
    constants: Mapping[str, str] = {}  # the columns that its folders name, as in year=2024/

    @property
    def keys(self) -> list[tuple[str, int]]:
        """Each column's name, and how many before it have that name."""
        seen: Counter[str] = Counter()
        keys = []
        for name in self.schema.names:
            keys.append((name, seen[name]))
            seen[name] += 1
        return keys


def open_parquet(
    paths: Mapping[Path, Mapping[str, str]], limits: Limits, scratch: Path, expected: Collection[str]
) -> Table:
    files, rows, size, converted = [], 0, 0, 0
    with parsing("Parquet"):
        for number, (path, constants) in enumerate(paths.items()):
            pace()
            metadata = pyarrow.parquet.read_metadata(path)
            schema = metadata.schema.to_arrow_schema()
            limits.check("columns", len(schema), "columns")
            groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
            rows += sum(group.num_rows for group in groups)
            row_bytes = sum(
                field.type.bit_width // 8 for field in schema if pa.types.is_primitive(field.type)
            )
            size += sum(max(group.total_byte_size, group.num_rows * row_bytes) for group in groups)
            check_size(limits, rows, len(schema))
            limits.check("upload_bytes", size, "bytes once unpacked")
            if _is_bounded(metadata, schema, groups):
                file = _File(schema, partial(converters.parquet_batches, str(path), as_dictionaries=True))
            else:
                target = scratch / f"arrow-{number}"
                file = _converted(converters.parquet, path, target, "Parquet", limits)
                converted += target.stat().st_size
                limits.check("upload_bytes", converted, "bytes once unpacked")
            files.append(file._replace(constants=constants))
    return _table(files, "Parquet", limits, expected)


def _is_bounded(metadata: Any, schema: Any, groups: Sequence[Any]) -> bool:
    """Whether the metadata says how large a batch can be. It does not for lists, or for texts that share
    their start with the one before."""
    columns = list(metadata.schema)
    if any(field.type.num_fields for field in schema) or any(c.length > _LONGEST_FIXED for c in columns):
        return False
    texts = [index for index, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    for group in groups:
        chunks = [group.column(index) for index in texts]
        if sum(chunk.total_uncompressed_size for chunk in chunks) > _MOST_TEXT_BYTES or any(
            encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings
        ):
            return False
    return True


def open_converted(
    converter: Callable[..., Any],
    *details: str,
    path: Path,
    what: str,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
) -> Table:
    file = _converted(converter, path, scratch / "arrow", what, limits, *details)
    return _table([file], what, limits, expected)


def _converted(
    converter: Callable[..., Any], path: Path, target: Path, what: str, limits: Limits, *details: str
) -> _File:
    advice = "save it as CSV, or as Parquet with small row groups"
    convert(converter, path, target, *details, what=what, limits=limits, advice=advice)
    if not target.stat().st_size:  # it has no rows
        return _File(pa.schema([]), lambda: iter(()))

    def batches() -> Iterator[Any]:
        with pa.OSFile(str(target)) as file:
            yield from pyarrow.ipc.open_stream(file)

    return _File(next(batches()).schema, batches)


def _table(files: Sequence[_File], what: str, limits: Limits, expected: Collection[str]) -> Table:
    """Columns are matched by name, and are missing in the rows of a file that lacks them."""
    with parsing(what):
        vectors = _vector_widths(files, expected)
    stored = [
        key
        for file in files
        for key, field in zip(file.keys, file.schema, strict=True)
        if key[0] in expected or not _is_row_number(field)
    ]
    keys = dict.fromkeys([*stored, *((name, 0) for file in files for name in file.constants)])
    limits.check("columns", sum(vectors.get(key, 1) for key in keys), "columns")
    table = Table(
        [n for key in keys for n in (vector_names(key[0], vectors[key]) if key in vectors else key[:1])]
    )

    def pieces(file: _File, batch: Any) -> Iterator[Piece]:
        columns = dict(zip(file.keys, zip(batch.columns, batch.schema, strict=True), strict=True))
        for key in keys:
            if key not in columns:
                constant = Texts(np.zeros(batch.num_rows, np.int32), [file.constants.get(key[0], "")])
                yield from [constant] * vectors.get(key, 1)
            elif key in vectors:
                yield from vector_pieces(columns[key][0], vectors[key])
            else:
                yield typed_piece(*columns[key])

    def blocks() -> Generator[Block, None, None]:
        size = rows = 0
        with parsing(what):
            for file in files:
                for whole in file.batches():
                    whole.validate(full=True)
                    sizes = list(map(unpacked_bytes, whole.columns))
                    size += sum(sizes)
                    limits.check("upload_bytes", size, "bytes once unpacked")
                    check_size(limits, rows + whole.num_rows, len(table.names))
                    for column, name, own in zip(whole.columns, whole.schema.names, sizes, strict=True):
                        if own > LONGEST_ROW and (row := _first_long_cell(column)) is not None:
                            place = f"row {rows + row + 1}, column {quoted(name)}"
                            raise InvalidArgument(f"{place}: the cell has over {LONGEST_ROW:,} bytes", "data")
                    rows += whole.num_rows
                    if whole.num_rows and keys:
                        parts = small_batches(whole) if sum(sizes) > converters.BATCH_BYTES else [whole]
                        yield from (list(pieces(file, batch)) for batch in parts)

    table.blocks = blocks()
    return table


def _is_row_number(field: Any) -> bool:
    """pandas stores its index beside the columns once rows have been picked or shuffled."""
    return bool(field.name == "__index_level_0__" and pa.types.is_integer(field.type))


def _vector_widths(files: Sequence[_File], whole: Collection[str]) -> dict[tuple[str, int], int]:
    """The columns whose every cell is a list of equally many numbers."""
    lengths: dict[tuple[str, int], set[int]] = {}
    for file in files:
        lists = {
            index: key
            for index, (key, field) in enumerate(zip(file.keys, file.schema, strict=True))
            if is_number_list(field.type) and key[0] not in whole
        }
        for batch in file.batches() if lists else ():
            pace()
            for index, key in lists.items():
                lengths.setdefault(key, set()).update(list_lengths(batch.column(index)))
    return {key: max(found) for key, found in lengths.items() if len(found) == 1 and max(found)}


def _first_long_cell(column: Any) -> int | None:
    kind = column.type
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(column.dictionary).take(column.indices)
    elif is_number_list(kind):
        lengths = pc.list_value_length(column)
    elif pa.types.is_string(kind):
        lengths = pc.binary_length(column)
    else:
        return None
    if (pc.max(lengths).as_py() or 0) <= LONGEST_ROW:
        return None
    return next(row for row, length in enumerate(lengths.to_pylist()) if (length or 0) > LONGEST_ROW)
