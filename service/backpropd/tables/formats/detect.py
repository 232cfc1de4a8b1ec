"""Tells a file's format from its content, and opens it."""

import codecs
import re
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Cells
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import Limits
from backpropd.tables.formats import converters
from backpropd.tables.formats.archives import Archive, gunzip
from backpropd.tables.formats.decoding import TextFile, text_file
from backpropd.tables.formats.numpy_files import open_npy, open_npz
from backpropd.tables.formats.raw_table import RawTable, check_size, choose_part, parsing, part_remedy
from backpropd.tables.parse.pieces import Block, length

_GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_NUMPY = b"\x93NUMPY"
_PARQUET = b"PAR1\x15"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

# A pattern for the file's start, then the format's name, its converter and the converter's arguments.
_CONVERTED: dict[bytes, tuple[str, Callable[..., Any], *tuple[str, ...]]] = {
    rb"ARROW1|\xff{4}": ("Arrow", converters.arrow),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": ("Stata", converters.statistics, "read_dta"),
    rb"\$FL[23]@": ("SPSS", converters.statistics, "read_sav"),
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", converters.statistics, "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", converters.statistics, "read_xport"),
}
_UNSUPPORTED = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB \d": "a MATLAB file",
    rb"SQLite format": "an SQLite database",
    rb"FEA1": "in Feather's first version",
    rb"ORC[\x00-\x1f][\x00-\x09]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": "R's own data file",
    rb"\x80[\x04\x05]\x95": "a pickle",
    rb"BZh[1-9]1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"\x1f\x8b|PK\x03\x04": "compressed twice",
    rb".{257}ustar[\x00 ]": "a tar archive",
    rb"(?i)\s*(<!doctype|<html)": "a web page",
    rb"(\xef\xbb\xbf)?<\?xml": "XML",
    rb"version https://git-lfs": "a Git LFS pointer, and not the data that it points to",
}
_LIBSVM_LABEL = re.compile(rb"[-+.,\deE]+")
_LIBSVM_FEATURE = re.compile(rb"(\d+|qid):[-+.\deE]+")
_CLOCK = re.compile(rb"\d+:[0-5]\d")
_START_BYTES = 2**16
_ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%[^\n]*+)*+@relation\s", re.IGNORECASE)
# Also matches JSON below comments, a Markdown fence or a stray line, which must not be read as CSV.
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*((```|//|/\*|#).*\n\s*)*+((\[\s*)?\{\s*["}]|\[\s*\[)|.*\n\{"')


def open_file(
    path: Path,
    options: pb.ReadOptions,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
    *,
    lenient: bool = False,
) -> RawTable | Cells:
    """`expected` names columns that the caller will look for, which helps to find the header.

    If `lenient`, a line that cannot be a row goes to the table's `bad_lines`, and does not refuse the file.
    """
    limits.check("upload_bytes", path.stat().st_size, "bytes")
    expected = frozenset(expected)
    if _start(path).startswith(_GZIP):
        path = gunzip(path, scratch / "gunzipped", limits)
    if _start(path).startswith(_ZIP):
        table = _open_archive(path, options, limits, scratch, expected, lenient)
    else:
        table = _open_plain(path, options, limits, scratch, expected, lenient)
    if isinstance(table, RawTable):
        table.sets_lines_aside = lenient
        table.blocks = _bounded(table.blocks, limits)
    return table


def _open_archive(
    path: Path,
    options: pb.ReadOptions,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
    lenient: bool,
    *,
    is_nested: bool = False,
) -> RawTable | Cells:
    with parsing("a zip archive"), closing(Archive(path, limits)) as archive:
        limits.check("upload_bytes", archive.size, "bytes once unpacked")
        names = archive.names
        files = {}
        if archive.is_workbook:
            from backpropd.tables.formats.workbook import open_workbook

            return open_workbook(path, archive.size, options, limits, scratch, expected)
        if is_nested:
            raise InvalidArgument("the file is compressed twice; unpack it once", "data")
        if archive.holds_only(_NUMPY):
            return open_npz(path, options, limits)
        if not names:
            raise InvalidArgument("the file has no data: the archive is empty", "data")
        if archive.holds_only(_PARQUET) and not options.sheet and _are_parts(names):
            files = archive.unpack_partitions(scratch)
        elif len(names) == 1 or options.sheet:
            name = names[choose_part(names, options.sheet, "file") if len(names) > 1 else 0]
            path = archive.unpack(name, scratch / "unzipped")
        else:
            remedy = part_remedy("to read one of them", names)
            raise InvalidArgument(f"the archive holds {quoted(*names)}, not one table", "data", [remedy])
    if files:
        from backpropd.tables.formats.columnar import open_parquet

        return open_parquet(files, limits, scratch, expected)
    if len(names) > 1:  # `sheet` chose the file, so it does not also name a sheet in it
        options = pb.ReadOptions.FromString(options.SerializeToString())
        options.sheet = ""
    if _start(path).startswith(_ZIP):
        return _open_archive(path, options, limits, scratch, expected, lenient, is_nested=True)
    return _open_plain(path, options, limits, scratch, expected, lenient)


def _are_parts(names: list[str]) -> bool:
    """Writers number or partition their parts, whereas train.parquet and test.parquet are two tables."""
    return len(names) == 1 or all(re.search(r"[\d=]", name) for name in names)


def _open_plain(
    path: Path,
    options: pb.ReadOptions,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
    lenient: bool,
) -> RawTable | Cells:
    start = _start(path)
    if start.startswith(_NUMPY):
        return open_npy(path, limits)
    if start.startswith(_OLD_WORKBOOK):
        from backpropd.tables.formats.workbook import open_workbook

        return open_workbook(path, path.stat().st_size, options, limits, scratch, expected)
    if start.startswith(_PARQUET):
        from backpropd.tables.formats.columnar import open_parquet

        return open_parquet({path: {}}, limits, scratch, expected)
    for pattern, (what, converter, *details) in _CONVERTED.items():
        if re.match(pattern, start, re.DOTALL):
            from backpropd.tables.formats.columnar import open_converted

            return open_converted(
                converter, *details, path=path, what=what, limits=limits, scratch=scratch, expected=expected
            )
    for pattern, what in _UNSUPPORTED.items():
        if re.match(pattern, start, re.DOTALL):
            raise _unsupported(what)
    return _open_text(
        text_file(path, options.encoding, limits, scratch), options, limits, scratch, expected, lenient
    )


def _open_text(
    text: TextFile,
    options: pb.ReadOptions,
    limits: Limits,
    scratch: Path,
    expected: Collection[str],
    lenient: bool,
) -> RawTable:
    start = _start(text.path)
    if _is_libsvm(start):
        raise _unsupported("LibSVM text")
    if _ARFF.match(start):
        from backpropd.tables.formats.arff import open_arff

        table = open_arff(text, options, limits)
    elif _JSON.match(start):
        from backpropd.tables.formats.json_files import open_json

        table = open_json(text.path, limits, scratch, expected, lenient)
    else:
        from backpropd.tables.formats.delimited import open_delimited

        table = open_delimited(text, options, limits, expected)
    table.findings += text.findings
    table.max_rows = table.max_rows or text.lines + 1
    return table


def _unsupported(what: str) -> InvalidArgument:
    return InvalidArgument(f"the file is {what}; save it as CSV, Parquet, JSON or a workbook", "data")


def _is_libsvm(start: bytes) -> bool:
    """Whether each line is a label and index:value pairs, which are not all times such as 12:30."""
    if len(start) == _START_BYTES:  # the last word may be cut short
        start = start.rstrip(b"-+.:0123456789eEqid")
    features = []
    for line in start.removeprefix(codecs.BOM_UTF8).splitlines():
        words = line.partition(b"#")[0].split()
        if words and _LIBSVM_LABEL.fullmatch(words[0]):
            del words[0]
        if not all(map(_LIBSVM_FEATURE.fullmatch, words)):
            return False
        features += words
    return not all(map(_CLOCK.fullmatch, features))


def _bounded(blocks: Generator[Block, None, None], limits: Limits) -> Generator[Block, None, None]:
    rows = 0
    with closing(blocks):
        for block in blocks:
            check_cancelled()
            rows += length(block[0])
            check_size(limits, rows, len(block))
            yield block


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)
