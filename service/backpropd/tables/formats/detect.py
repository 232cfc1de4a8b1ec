"""Tells a file's format from its content, and opens it."""

import gzip
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats import typed
from backpropd.tables.formats.raw_table import Table, parsing
from backpropd.tables.parse.spelling import listed, quoted

# Each one more makes it likelier that a few Western accents are taken for another script.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932"),
]
_DETECTED_BYTES = 4 * MIB
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]|.*\n\{"')  # perhaps below a stray line
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format": "an SQLite database",
    b"ARROW1": "an Arrow file",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\x1f\x8b": "compressed twice",
    b"PK\x03\x04": "compressed twice",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
}


def open_file(
    path: Path, options: pb.ReadOptions, limits: Limits, scratch: Path, expected: Collection[str]
) -> Table | Cells:
    """`expected` names columns that the caller will look for, which helps to find the header."""
    limits.check("upload_bytes", path.stat().st_size, "bytes")
    if _start(path).startswith(b"\x1f\x8b"):
        with parsing("gzip"), gzip.open(path) as packed:
            path = _unpack(packed, scratch / "gunzipped", limits)
    if _start(path).startswith(b"PK\x03\x04"):
        with parsing("a zip archive"), zipfile.ZipFile(path) as archive:
            limits.check(
                "upload_bytes", sum(item.file_size for item in archive.filelist), "bytes once unpacked"
            )
            names = [
                name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"
            ]
            if "xl/workbook.xml" in names:
                from backpropd.tables.formats.workbook import open_workbook

                return open_workbook(path, options, limits, expected)
            if all(name.endswith(".npy") for name in names):
                return typed.open_npz(path, options, limits)
            if len(names) > 1:
                raise InvalidArgument(f"the archive holds {listed(names)}; send one table", "data")
            with archive.open(names[0]) as member:
                path = _unpack(member, scratch / "unzipped", limits)

    start = _start(path)
    if start.startswith(b"PAR1\x15"):
        return typed.open_parquet(path, limits)
    if start.startswith(b"\x93NUMPY"):
        return typed.open_npy(path, limits)
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise InvalidArgument(f"the file is {what}; save it as CSV, Parquet, JSON Lines or .xlsx", "data")
    return _open_text(path, options, limits, expected)


def _open_text(path: Path, options: pb.ReadOptions, limits: Limits, expected: Collection[str]) -> Table:
    import chardet

    from backpropd.tables.formats.delimited import open_delimited

    start = _start(path, _DETECTED_BYTES)
    encoding = options.encoding
    if not encoding:
        detected = chardet.detect(start, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS)["encoding"]
        encoding = detected if detected and detected != "ascii" else "utf-8"  # only the start was seen
    try:
        text = start[:1024].decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InvalidArgument(f"no text encoding is named {quoted(encoding)}", "options.encoding") from None
    if json := _JSON.match(text):
        return typed.open_json(path, encoding, bool(json[1]), limits)
    table = open_delimited(path, encoding, options, limits, expected)
    if not options.encoding and not encoding.lower().startswith("utf"):
        message = f"read the text as {encoding}; if names or categories look wrong, give --encoding"
        table.findings.append(pb.Finding(code="encoding", message=message))
    return table


def _start(path: Path, size: int = 16) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _unpack(packed: IO[bytes] | gzip.GzipFile, path: Path, limits: Limits) -> Path:
    with path.open("wb") as file:
        while chunk := packed.read(MIB):
            limits.check("upload_bytes", file.tell() + len(chunk), "bytes once unpacked")
            file.write(chunk)
    return path
