"""Unpacks gzip files and the members of zip archives, up to the limit of an upload."""

import gzip
import zipfile
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from backprop.data.folders import is_table_file
from backprop.errors import InvalidArgument
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB, Limits
from backpropd.tables.formats.raw_table import parsing

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_MAX_MEMBERS = 100_000
_MEMBER_HEADER = b"PK\x01\x02"
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def gunzip(path: Path, target: Path, limits: Limits) -> Path:
    with parsing("gzip"), gzip.open(path) as packed:
        return _unpack(packed, target, limits)


class Archive:
    def __init__(self, path: Path, limits: Limits) -> None:
        self._limits = limits
        _check_member_count(path)
        self._zip = zipfile.ZipFile(path)
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in self._zip.filelist):
            self.close()  # zipfile unpacks bzip2 and LZMA without a bound on each step
            raise InvalidArgument("the archive is not compressed with Deflate; zip or gzip it again", "data")
        self.size = sum(member.file_size for member in self._zip.filelist)
        # Some Windows programs write backslashes.
        self._members = {member.filename.replace("\\", "/"): member for member in self._zip.filelist}
        filled = [name for name, member in self._members.items() if member.file_size]
        self.names = [name for name in filled if is_table_file(name)] or filled[:1]

    def close(self) -> None:
        self._zip.close()

    @property
    def is_workbook(self) -> bool:
        return not _WORKBOOK_PARTS.isdisjoint(map(str.lower, self._members))

    def holds_only(self, magic: bytes) -> bool:
        return bool(self.names) and all(self._start(name, len(magic)) == magic for name in self.names)

    def _start(self, name: str, size: int) -> bytes:
        with self._zip.open(self._members[name]) as member:
            return member.read(size)

    def unpack(self, name: str, target: Path) -> Path:
        with self._zip.open(self._members[name]) as member:
            return _unpack(member, target, self._limits)

    def unpack_partitions(self, scratch: Path) -> dict[Path, dict[str, str]]:
        """Unpacks every member. Gives its path, and the partition values of its folders, as in year=2024/."""
        if any("_delta_log/" in name for name in self._members):
            raise InvalidArgument("a Delta table also holds deleted rows; export it as Parquet", "data")
        files = {}
        for number, name in enumerate(self.names):
            pairs = (_partition(folder) for folder in name.split("/")[:-1] if "=" in folder)
            files[self.unpack(name, scratch / f"part-{number}")] = dict(pairs)
        return files


def _partition(folder: str) -> tuple[str, str]:
    column, cell = map(unquote, folder.split("=", 1))
    return column, "" if cell == _NO_PARTITION else cell


def _check_member_count(path: Path) -> None:
    """Counts first, because opening an archive makes a Python object for every member."""
    members = 0
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            members += chunk.count(_MEMBER_HEADER)
            if members > _MAX_MEMBERS:
                raise InvalidArgument(f"the archive holds over {_MAX_MEMBERS:,} files", "data")


def _unpack(packed: IO[bytes] | gzip.GzipFile, path: Path, limits: Limits) -> Path:
    with path.open("wb") as file:
        while chunk := packed.read(MIB):
            check_cancelled()
            limits.check("upload_bytes", file.tell() + len(chunk), "bytes once unpacked")
            file.write(chunk)
    return path
