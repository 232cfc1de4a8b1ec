"""Parquet, and the formats that a converter rewrites as Arrow. A table may lie in several files."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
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
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats import converters
from backpropd.tables.formats.arrow_columns import list_lengths, type_name, typed_piece, vector_pieces
from backpropd.tables.formats.child_process import convert
from backpropd.tables.formats.converters import MAX_ROW_LENGTH, is_number_list, small_batches, unpacked_bytes
from backpropd.tables.formats.raw_table import BLOCK_ROWS, RawTable, check_size, parsing
from backpropd.tables.parse.pieces import Block, Piece

_MAX_TEXT_BYTES = 256 * MIB  # in a row group that is read without a child process
_NARROW_CELLS = 2**19
_FIRST_ROWS = 1024
_MAX_FIXED_BYTES = 64  # more than any decimal or UUID has

_Key = tuple[str, int]  # a column's name, and how many earlier columns have that name


class _File(NamedTuple):
    schema: Any
    batches: Callable[[], Iterator[Any]]
    rows: int
    constants: Mapping[str, str] = {}  # the columns that its folders name, as in year=2024/

    @property
    def keys(self) -> list[_Key]:
        seen: Counter[str] = Counter()
        keys = []
        for name in self.schema.names:
            keys.append((name, seen[name]))
            seen[name] += 1
        return keys


def open_parquet(
    paths: Mapping[Path, Mapping[str, str]], limits: Limits, scratch: Path, expected: Collection[str]
) -> RawTable:
    files = []
    rows = 0
    size = 0
    converted = 0
    with parsing("Parquet"):
        for number, (path, constants) in enumerate(paths.items()):
            check_cancelled()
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
                file = _File(
                    schema,
                    partial(_bounded_batches, path, metadata, groups),
                    metadata.num_rows,
                )
            else:
                target = scratch / f"arrow-{number}"
                file = _converted(converters.parquet, path, target, "Parquet", limits)
                converted += target.stat().st_size
                limits.check("upload_bytes", converted, "bytes once unpacked")
            files.append(file._replace(constants=constants))
    return _table(files, "Parquet", limits, expected)


def _is_bounded(metadata: Any, schema: Any, groups: Sequence[Any]) -> bool:
    """Whether the metadata bounds the size of a batch. It does not for lists or delta-encoded texts."""
    columns = list(metadata.schema)
    if any(field.type.num_fields for field in schema) or any(c.length > _MAX_FIXED_BYTES for c in columns):
        return False
    texts = [index for index, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    for group in groups:
        chunks = [group.column(index) for index in texts]
        if sum(chunk.total_uncompressed_size for chunk in chunks) > _MAX_TEXT_BYTES or any(
            encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings
        ):
            return False
    return True


def _bounded_batches(path: Path, metadata: Any, groups: Sequence[Any]) -> Iterator[Any]:
    """Texts are read as dictionaries, except those that are short and seldom repeat, such as ids.

    Arrow would hash all of those, and copy the row group's earlier ones into every batch.
    """
    # Each batch pays for its different texts, so a narrow table takes about as many rows at once as CSV does.
    rows = max(BLOCK_ROWS, _NARROW_CELLS // max(1, metadata.num_columns))
    texts = {
        index: each.path for index, each in enumerate(metadata.schema) if each.physical_type == "BYTE_ARRAY"
    }
    varied = {name for index, name in texts.items() if any(_is_varied(each.column(index)) for each in groups)}
    if varied:
        longest = _longest_entries(path, sorted(varied), len(groups))
        varied = {name for name in varied if longest[name] * rows * len(varied) <= _MAX_TEXT_BYTES}
    return converters.parquet_batches(
        str(path), rows, [name for name in texts.values() if name not in varied]
    )


def _is_varied(chunk: Any) -> bool:
    """Whether a column's cells take more room than indexes into a writer's usual dictionary would."""
    return bool(chunk.total_uncompressed_size > MIB + 4 * chunk.num_values)


def _longest_entries(path: Path, names: Sequence[str], group_count: int) -> dict[str, float]:
    """The longest text in each column's dictionaries. A row group's first rows bring its dictionary."""
    longest: dict[str, float] = dict.fromkeys(names, 0)
    with converters.parquet_file(str(path), names) as file:
        for group in range(group_count):
            check_cancelled()
            for batch in islice(file.iter_batches(_FIRST_ROWS, [group], names, use_threads=False), 1):
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    is_text = pa.types.is_dictionary(column.type)
                    found = pc.max(pc.binary_length(column.dictionary)).as_py() if is_text else None
                    longest[name] = max(longest[name], math.inf if found is None else found)
    return longest


def open_converted(
    converter: Callable[..., Any],
    *details: str,
    path: Path,
    what: str,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
) -> RawTable:
    file = _converted(converter, path, scratch / "arrow", what, limits, *details)
    return _table([file], what, limits, expected)


def _converted(
    converter: Callable[..., Any], path: Path, target: Path, what: str, limits: Limits, *details: str
) -> _File:
    advice = "save it as CSV, or as Parquet with small row groups"
    rows = convert(converter, path, target, *details, what=what, limits=limits, advice=advice)
    if not target.stat().st_size:  # it has no rows
        return _File(pa.schema([]), lambda: iter(()), 0)

    def batches() -> Iterator[Any]:
        with pa.OSFile(str(target)) as file:
            yield from pyarrow.ipc.open_stream(file)

    return _File(next(batches()).schema, batches, rows)


def _table(files: Sequence[_File], what: str, limits: Limits, expected: Collection[str]) -> RawTable:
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
    table = RawTable(
        [n for key in keys for n in (vector_names(key[0], vectors[key]) if key in vectors else key[:1])]
    )
    table.max_rows = sum(file.rows for file in files)
    table.types = _common_types(files)
    table.blocks = _blocks(files, {key: vectors.get(key) for key in keys}, what, limits)
    return table


def _common_types(files: Sequence[_File]) -> dict[str, str]:
    found = {(field.name, type_name(field.type)) for file in files for field in file.schema}
    counts = Counter(name for name, _ in found)
    return {name: kind for name, kind in found if counts[name] == 1}


def _blocks(
    files: Sequence[_File], widths: Mapping[_Key, int | None], what: str, limits: Limits
) -> Generator[Block, None, None]:
    """`widths` has each of the table's columns, with its width if it holds vectors."""
    columns = sum(width or 1 for width in widths.values())
    size = rows = 0
    with parsing(what):
        for file in files:
            for whole in file.batches():
                whole.validate(full=True)
                sizes = list(map(unpacked_bytes, whole.columns))
                size += sum(sizes)
                limits.check("upload_bytes", size, "bytes once unpacked")
                check_size(limits, rows + whole.num_rows, columns)
                _refuse_long_cells(whole, sizes, rows)
                rows += whole.num_rows
                if whole.num_rows and widths:
                    parts = small_batches(whole) if sum(sizes) > converters.BATCH_BYTES else [whole]
                    yield from (list(_pieces(file, batch, widths)) for batch in parts)


def _pieces(file: _File, batch: Any, widths: Mapping[_Key, int | None]) -> Iterator[Piece]:
    columns = dict(zip(file.keys, zip(batch.columns, batch.schema, strict=True), strict=True))
    for key, width in widths.items():
        if key not in columns:
            constant = Texts(np.zeros(batch.num_rows, np.int32), [file.constants.get(key[0], "")])
            yield from [constant] * (width or 1)
        elif width:
            yield from vector_pieces(columns[key][0], width)
        else:
            yield typed_piece(*columns[key])


def _refuse_long_cells(batch: Any, sizes: Sequence[int], first_row: int) -> None:
    for column, name, size in zip(batch.columns, batch.schema.names, sizes, strict=True):
        if size > MAX_ROW_LENGTH and (row := _first_long_cell(column)) is not None:
            place = f"row {first_row + row + 1}, column {quoted(name)}"
            raise InvalidArgument(f"{place}: the cell has over {MAX_ROW_LENGTH:,} bytes", "data")


def _is_row_number(field: Any) -> bool:
    """pandas stores its index beside the columns once rows have been picked or shuffled."""
    return bool(field.name == "__index_level_0__" and pa.types.is_integer(field.type))


def _vector_widths(files: Sequence[_File], whole: Collection[str]) -> dict[_Key, int]:
    """The columns whose every cell is a list of equally many numbers."""
    lengths: dict[_Key, set[int]] = {}
    for file in files:
        lists = {
            index: key
            for index, (key, field) in enumerate(zip(file.keys, file.schema, strict=True))
            if is_number_list(field.type) and key[0] not in whole
        }
        for batch in file.batches() if lists else ():
            check_cancelled()
            for index, key in lists.items():
                lengths.setdefault(key, set()).update(list_lengths(batch.column(index)))
    return {key: max(found) for key, found in lengths.items() if len(found) == 1 and max(found)}


def _first_long_cell(column: Any) -> int | None:
    kind = column.type
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(column.dictionary).take(column.indices)
    elif is_number_list(kind):
        lengths = pc.list_value_length(column)
    elif kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        lengths = pc.binary_length(column)
    else:
        return None
    if (pc.max(lengths).as_py() or 0) <= MAX_ROW_LENGTH:
        return None
    return next(row for row, length in enumerate(lengths.to_pylist()) if (length or 0) > MAX_ROW_LENGTH)
