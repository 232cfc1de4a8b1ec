"""Library parsers that load a whole file, whatever it expands to, and the child process that runs them.

Each rewrites its file in a plain form, in small batches. This is run as a script, and imports nothing else
of ours, so that it starts in milliseconds. `child_process` is the parent's side.
"""

import errno
import gc
import io
import json
import pickle
import posixpath
import re
import resource
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

MAX_ROW_LENGTH = 4 * 2**20  # characters
BATCH_BYTES = 64 * 2**20
# The child's exit statuses. It prints the cause.
UNREADABLE, NO_MEMORY, TOO_LARGE, NO_DISK = 3, 4, 5, 6

_BATCH_ROWS = 20_000
_SHEET_CELLS = 400_000
_XLS_1904 = bytes.fromhex("2200 0200 0100 0e00 0200")  # the record Date1904, set, and the start of the next
_XML_1904 = re.compile(rb"""date1904=["'](1|true)|null-date [^>]*date-value=["']1904""")


def workbook(source: str, out: IO[bytes], sheet: str, head_rows: str) -> Any:
    """Writes batches of numbered rows. Gives the fields of `workbook._Sheet` for each sheet, and whether
    day numbers count from 1904."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_path(source)
    sheets = []
    for about in book.sheets_metadata:
        is_hidden = about.visible != SheetVisibleEnum.Visible
        is_wanted = (about.name == sheet or sheet not in book.sheet_names) if sheet else not is_hidden
        found = {"name": about.name, "is_hidden": is_hidden}
        if is_wanted and about.typ == SheetTypeEnum.WorkSheet:
            found |= _dump_sheet(
                book.get_sheet_by_name(about.name, load_merged_cells=False), int(head_rows), out
            )
            found["uncalculated"] = _first_uncalculated_cell(source, about.name)
        sheets.append(found)
    return sheets, _counts_from_1904(source)


def _dump_sheet(grid: Any, head_rows: int, out: IO[bytes]) -> dict[str, Any]:
    """Writes a copy of the first rows, and then all the rows. Gives the size and where each part lies."""
    if not grid.start or not grid.end:
        return {}
    height, width = grid.end[0] + 1, grid.end[1] + 1
    margin = [""] * grid.start[1]
    rows = (
        (line, [*margin, *row]) for line, row in enumerate(grid.iter_rows(), 1) if row.count("") < len(row)
    )
    step = max(1, min(_BATCH_ROWS, _SHEET_CELLS // width))
    head = list(islice(rows, min(step, head_rows)))
    head_start = out.tell()
    _dump_rows(head, step, out)
    start = out.tell()
    _dump_rows(chain(head, rows), step, out)
    return {"height": height, "width": width, "head_start": head_start, "start": start, "end": out.tell()}


def _counts_from_1904(source: str) -> bool:
    """calamine applies this setting to cells that are formatted as dates, but does not expose it."""
    content = Path(source).read_bytes()
    if not content.startswith(b"PK"):
        return _XLS_1904 in content
    settings = _zip_member(source, "xl/workbook.xml") or _zip_member(source, "content.xml", 2**20)
    return bool(_XML_1904.search(settings))


def _zip_member(source: str, path: str, size: int = -1) -> bytes:
    """Empty if there is none."""
    with _open_member(source, path) as member:
        return member.read(size)


def _open_member(source: str, path: str) -> IO[bytes]:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(source) as archive:
        for name in archive.namelist():
            if name.replace("\\", "/").lower() == path.lower():
                return archive.open(name)
    return io.BytesIO()


def _sheet_path(source: str, settings: bytes, sheet: str) -> str:
    """Where an .xlsx sheet lies in the archive. Empty for other formats."""
    with suppress(ElementTree.ParseError, KeyError):
        relations = ElementTree.fromstring(_zip_member(source, "xl/_rels/workbook.xml.rels"))
        targets = {each.get("Id"): each.get("Target", "") for each in relations}
        elements = {
            each.get("name"): each for each in ElementTree.fromstring(settings).iterfind(".//{*}sheet")
        }
        for key, value in elements[sheet].items():
            if key.endswith("}id"):
                return posixpath.join("/xl", targets[value]).lstrip("/")
    return ""


def _first_uncalculated_cell(source: str, sheet: str) -> str:
    """The address of an .xlsx sheet's first formula without a stored value, as programs write them."""
    settings = _zip_member(source, "xl/workbook.xml")
    # XlsxWriter stores 0 for every formula, and asks the next program to calculate them.
    value = b"0?" if b'fullCalcOnLoad="1"' in settings else b""
    no_value = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v>%b</v>)?</c>" % value)
    with _open_member(source, _sheet_path(source, settings, sheet)) as member:
        unfinished = b""
        while chunk := member.read(2**20):
            cells, end, unfinished = (unfinished + chunk).rpartition(b"</c>")
            cells += end
            for match in no_value.finditer(cells) if b"<f" in cells else ():
                cell = cells[cells.rfind(b"<c ", 0, match.start()) : match.start()]
                address = re.match(rb'<c r="(\w+)"', cell)
                if address and b't="str"' not in cell:  # an empty text is a value
                    return address[1].decode()
    return ""


def _dump_rows(rows: Iterable[tuple[int, Any]], step: int, out: IO[bytes]) -> None:
    rows = iter(rows)
    while batch := list(islice(rows, step)):
        if len(data := pickle.dumps(batch)) <= MAX_ROW_LENGTH:
            out.write(data)
        elif len(batch) == 1:
            raise ValueError(f"row {batch[0][0]} has over {MAX_ROW_LENGTH:,} bytes")
        else:
            step = max(1, len(batch) * MAX_ROW_LENGTH // (2 * len(data)))
            del data
            _dump_rows(batch, step, out)


def load_rows(path: Path, start: int = 0, end: int | None = None) -> Iterator[list[tuple[int, Any]]]:
    """The batches of numbered rows that a converter wrote."""
    with path.open("rb") as file:
        file.seek(start)
        while file.tell() != end and file.peek(1):
            yield pickle.load(file)


def json_document(source: str, out: IO[bytes]) -> None:
    """Batches of numbered records. The standard library's parser takes the NaN that Python programs write."""
    gc.disable()  # it would walk every record many times over
    document = json.loads(Path(source).read_bytes())
    _dump_rows(map(_numbered_record, count(1), _records(document)), _BATCH_ROWS, out)


def _numbered_record(number: int, item: Any) -> tuple[int, dict[str, Any]]:
    if isinstance(item, list):
        return number, {str(position): cell for position, cell in enumerate(item)}
    if not isinstance(item, dict):
        raise ValueError(f"item {number} is not an object")
    return number, item


def _records(document: Any) -> Iterable[Any]:
    """The rows of any layout that pandas writes, or of an object that holds one list of them."""
    if isinstance(document, list):
        return document
    parts = list(document.values())
    if isinstance(document.get("data"), list) and set(document) - {"index"} == {"columns", "data"}:
        names = list(map(str, document["columns"]))
        if len(set(names)) < len(names):
            raise ValueError("two columns have one name")
        return (dict(zip(names, row, strict=True)) for row in document["data"])
    if parts and all(isinstance(part, dict) for part in parts):
        if _are_rows(document):
            return parts
        labels = dict.fromkeys(label for part in parts for label in part)
        return ({name: part.get(label) for name, part in document.items()} for label in labels)
    lists = [part for part in parts if isinstance(part, list)]
    tables = [part for part in lists if part and all(isinstance(item, dict) for item in part)]
    if len(tables) == 1:
        return tables[0]
    if len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return (dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True))
    return [document]


def _are_rows(parts: dict[str, dict[str, Any]]) -> bool:
    """Whether the outer keys are rows. Rows tend to have numbered keys and mixed types, and to be more."""
    first = next(iter(parts.values()))

    def signs(labels: Any, line: Iterable[Any]) -> tuple[bool, bool, int]:
        is_mixed = len({isinstance(cell, str) for cell in line if cell is not None}) > 1
        return all(map(str.isdigit, labels)), is_mixed, len(labels)

    across = (part.get(next(iter(first), "")) for part in parts.values())
    return signs(parts, first.values()) > signs(first, across)


def parquet_file(source: str, dictionaries: Sequence[str] = ()) -> Any:
    """The columns in `dictionaries` stay encoded, so that their size is known before they expand."""
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(
        source,
        read_dictionary=dictionaries,
        coerce_int96_timestamp_unit="us",  # nanoseconds end in 2262
        pre_buffer=False,
        buffer_size=2**16,
    )


def parquet_batches(source: str, rows: int, dictionaries: Sequence[str] = ()) -> Iterator[Any]:
    with parquet_file(source, dictionaries) as file:
        most = BATCH_BYTES // 8 // max(1, file.metadata.num_columns)
        yield from file.iter_batches(max(1, min(rows, most)), use_threads=False)


def parquet(source: str, out: IO[bytes]) -> int:
    return _write_arrow(parquet_batches(source, _BATCH_ROWS // 4), out)


def arrow(source: str, out: IO[bytes]) -> int:
    import pyarrow.ipc

    with pyarrow.OSFile(source) as file:
        if file.read_at(6, 0) == b"ARROW1":
            file.seek(0)
            reader = pyarrow.ipc.open_file(file)
            return _write_arrow(map(reader.get_batch, range(reader.num_record_batches)), out)
        file.seek(0)
        return _write_arrow(pyarrow.ipc.open_stream(file), out)


class _WithoutPandas:
    """Blocks the import of pandas, which Arrow would make and which takes longer than the conversion."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


def statistics(source: str, out: IO[bytes], reader: str) -> int:
    """Stata, SPSS and SAS. A column whose every value has a label becomes those labels."""
    sys.meta_path.insert(0, _WithoutPandas())
    import pyarrow
    import pyreadstat

    columns, about = getattr(pyreadstat, reader)(source, output_format="dict")
    for name, labels in about.variable_value_labels.items():
        if name in columns and all(cell in labels or cell is None or cell != cell for cell in columns[name]):
            columns[name] = list(map(labels.get, columns[name]))
    return _write_arrow([pyarrow.record_batch(columns)], out)


def _write_arrow(batches: Iterable[Any], out: IO[bytes]) -> int:
    """Writes an Arrow stream without compression, dictionaries, or nested types other than vectors.

    Gives the number of rows.
    """
    import pyarrow as pa

    writer = None
    rows = 0
    for whole in batches:
        rows += whole.num_rows
        whole.validate(full=True)
        for batch in small_batches(whole):
            columns = [_flat(column) for column in batch.columns]
            fields = [old.with_type(new.type) for old, new in zip(batch.schema, columns, strict=True)]
            schema = pa.schema(fields)
            writer = writer or pa.ipc.new_stream(out, schema)
            for part in small_batches(pa.record_batch(columns, schema=schema)):
                writer.write_batch(part)
    if writer:
        writer.close()
    return rows


def _flat(column: Any) -> Any:
    import pyarrow as pa

    types = pa.types
    if types.is_dictionary(column.type):
        if types.is_string_view(column.type.value_type):  # Polars' categories, which `take` does not know
            column = pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.large_string()))
        column = column.dictionary_decode()
    kind = column.type
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return column.cast(pa.string())
    if types.is_primitive(kind) or types.is_decimal(kind) or is_number_list(kind):
        return column
    if getattr(kind, "extension_name", "") == "pandas.period":
        return column
    return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())


def is_number_list(kind: Any) -> bool:
    from pyarrow import types

    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)))


def small_batches(batch: Any) -> Iterator[Any]:
    """The batch in parts that unpack to few bytes, or are single rows."""
    rows = batch.num_rows
    if rows > 1 and sum(map(unpacked_bytes, batch.columns)) > BATCH_BYTES:
        yield from small_batches(batch[: rows // 2])
        yield from small_batches(batch[rows // 2 :])
    elif rows:
        yield batch


def unpacked_bytes(column: Any) -> int:
    import pyarrow.compute as pc
    from pyarrow import types

    kind = column.type
    if types.is_dictionary(kind) and (types.is_string(kind.value_type) or types.is_binary(kind.value_type)):
        lengths = pc.binary_length(column.dictionary).take(column.indices)
        return (pc.sum(lengths).as_py() or 0) + 4 * len(column)
    if types.is_dictionary(kind) or types.is_string_view(
        kind
    ):  # `nbytes` would count the whole array for a slice
        return 16 * len(column)
    return max(int(column.nbytes), 4 * len(column))


_CONVERTERS: list[Callable[..., Any]] = [workbook, json_document, parquet, arrow, statistics]


def _main(name: str, source: str, target: str, memory: int, size: int, *details: str) -> tuple[int, Any]:
    seconds = 60 + (memory >> 20)
    caps = {"DATA": memory, "FSIZE": size, "CPU": seconds, "CORE": 0}
    for kind, cap in caps.items():
        with suppress(ValueError):  # the system's own cap is lower
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (cap, cap))
    converter = next(converter for converter in _CONVERTERS if converter.__name__ == name)
    try:
        with Path(target).open("wb") as out:
            return 0, converter(source, out, *details)
    except MemoryError:
        return NO_MEMORY, ""
    except RecursionError:
        return UNREADABLE, "it nests too deeply"
    except BaseException as error:  # a Rust panic is no Exception
        statuses = {errno.EFBIG: TOO_LARGE, errno.ENOSPC: NO_DISK, errno.EDQUOT: NO_DISK}
        status = statuses.get(getattr(error, "errno", 0), UNREADABLE)
        return status, str(error).replace(source, "the file") or type(error).__name__


if __name__ == "__main__":
    status, result = _main(*json.loads(sys.argv[1]))
    json.dump(result, sys.stdout)
    sys.exit(status)
