"""A folder of Parquet files, as Spark and partitioned writers leave it, sent as one zip archive."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from backprop.errors import InvalidArgument


def is_table_file(name: str) -> bool:
    """Writers keep their own notes under names such as _SUCCESS and .part-0.crc."""
    return not any(part.startswith((".", "_")) and "=" not in part for part in name.split("/"))


def parquet_files(folder: Path) -> list[Path]:
    """Any other data file among them is refused, so that none is left out or sent by mistake."""
    if (folder / "_delta_log").exists():
        raise InvalidArgument("a Delta table also holds deleted rows; export it as Parquet", "data")
    files = []
    for path in folder.rglob("*"):
        if is_table_file(path.relative_to(folder).as_posix()) and path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if file.read(4) != b"PAR1":
                    problem = f"a folder must hold only Parquet files, and {str(path)!r} is not one"
                    raise InvalidArgument(problem, "data")
            files.append(path)
    if not files:
        raise InvalidArgument(f"the folder {str(folder)!r} holds no Parquet files", "data")
    return sorted(files)


class _StreamBuffer(io.BytesIO):
    """It appears unseekable, so zipfile never rewrites bytes that have already been taken."""

    def tell(self) -> int:
        raise io.UnsupportedOperation

    def take(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data


def zipped(folder: Path, files: list[Path], chunk_bytes: int) -> Iterator[bytes]:
    buffer = _StreamBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, path in enumerate(files):
            name = path.relative_to(folder).with_name(f"part-{number}.parquet").as_posix()
            with path.open("rb") as file, archive.open(name, "w", force_zip64=True) as member:
                while chunk := file.read(chunk_bytes):
                    member.write(chunk)
                    yield buffer.take()
    yield buffer.take()
