"""A folder or a glob of Parquet files, as partitioned writers leave them, sent as one zip archive."""

import glob
import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from backprop.data.urls import shown
from backprop.errors import InvalidArgument

_WILDCARD = re.compile(r"[*?\[]")
_DELTA_LOG = "_delta_log"
_MAGIC = b"PAR1"


class Member(NamedTuple):
    name: str  # within the folder, so that it has the partitions, as in year=2024/part-0.parquet
    path: str
    size: int


def is_table_file(name: str) -> bool:
    """Writers keep their own notes under names such as _SUCCESS and .part-0.crc."""
    return not any(part.startswith((".", "_")) and "=" not in part for part in name.split("/"))


def local_files(path: Path) -> list[Member]:
    """Those of a folder, or of a glob, which may match folders too. Empty if there is neither."""
    if path.is_dir():
        folder = path
        matches = [path]
    elif _WILDCARD.search(str(path)) and not path.exists():
        folder = Path(_folder_of(path.as_posix()))
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        matches = []
    if not matches:
        return []
    files = {file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])}
    members = [
        Member(file.relative_to(folder).as_posix(), str(file), file.stat().st_size)
        for file in files
        if file.is_file()
    ]

    def start(path: str) -> bytes:
        with Path(path).open("rb") as file:
            return file.read(len(_MAGIC))

    return _parquet_files(members, str(path), (folder / _DELTA_LOG).exists(), start)


def remote_files(system: Any, path: str, url: str) -> list[Member]:
    """As `local_files`, on one of fsspec's file systems."""
    path = path.rstrip("/")
    if system.isfile(path):
        return []
    if system.isdir(path):
        folder = path
        matches = {path: {"type": "directory"}}
    else:
        folder = _folder_of(path)
        matches = system.glob(path, detail=True) if _WILDCARD.search(path) else {}
    if not matches:
        return []
    files: dict[str, Any] = {}
    for match, about in matches.items():
        files |= system.find(match, detail=True) if about["type"] == "directory" else {match: about}
    members = [Member(file.removeprefix(folder).lstrip("/"), file, files[file]["size"]) for file in files]

    def start(path: str) -> bytes:
        return bytes(system.cat_file(path, start=0, end=len(_MAGIC)))

    return _parquet_files(members, shown(url), system.exists(posixpath.join(folder, _DELTA_LOG)), start)


def _folder_of(pattern: str) -> str:
    """The part of a glob that has no wildcards."""
    return posixpath.dirname(_WILDCARD.split(pattern)[0])


def _parquet_files(
    members: Sequence[Member], where: str, is_delta: bool, start: Callable[[str], bytes]
) -> list[Member]:
    """Any other data file among them is refused, so that none is left out or sent by mistake."""
    if is_delta or any(_DELTA_LOG in member.name.split("/") for member in members):
        raise InvalidArgument("a Delta table also holds deleted rows; export it as Parquet", "data")
    files = [member for member in members if is_table_file(member.name) and member.size]
    files.sort(key=lambda member: member.name.split("/"))
    for member in files:
        if start(member.path) != _MAGIC:
            problem = f"{where!r} must hold only Parquet files, and {member.name!r} is not one"
            raise InvalidArgument(problem, "data")
    if not files:
        raise InvalidArgument(f"{where!r} holds no Parquet files", "data")
    return files


class StreamBuffer(io.BytesIO):
    """It appears unseekable, so zipfile never rewrites bytes that have already been taken."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


def zipped(members: list[Member], chunks_of: Callable[[str], Iterator[bytes]]) -> Iterator[bytes]:
    buffer = StreamBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, member in enumerate(members):
            name = PurePosixPath(member.name).with_name(f"part-{number}.parquet").as_posix()
            with archive.open(name, "w", force_zip64=True) as packed:
                for chunk in chunks_of(member.path):
                    packed.write(chunk)
                    yield buffer.take()
    yield buffer.take()
