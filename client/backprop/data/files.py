"""A file as the contents of a stream's messages: local, behind a URL, or already open."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from backprop.data import folders, urls
from backprop.errors import BackpropError, InvalidArgument

CHUNK_BYTES = 2**17  # a larger one is hardly quicker, and other calls to the server wait behind it


class File:
    """Bytes that the server reads as a file. Progress counts them."""

    name = ""
    size: int | None = None
    is_repeatable = False
    categorical: Sequence[str] = ()  # the columns that are categories, whatever their cells

    def parts(self) -> Iterator[tuple[dict[str, Any], int]]:
        done = 0
        with self._translating_errors():
            for chunk in self._chunks():
                done += len(chunk)
                yield {"chunk": chunk}, min(done, self.size or done)
        if not done:
            yield {"chunk": b""}, 0

    def read(self) -> bytes:
        return b"".join(content["chunk"] for content, _ in self.parts())

    def _chunks(self) -> Iterator[bytes]:
        raise NotImplementedError

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except BackpropError:
            raise
        except (OSError, ValueError) as error:
            raise InvalidArgument(f"cannot read {self.name or 'the file'!r}: {error}", "data") from None


class _OpenFile(File):
    def __init__(self, file: Any) -> None:
        self._file = file

    def _chunks(self) -> Iterator[bytes]:
        return _chunks_of(nullcontext(self._file))


class _LocalFile(File):
    """Also a folder or a glob of Parquet files."""

    def __init__(self, given: str | os.PathLike[str]) -> None:
        self.name = os.fsencode(Path(given).name).decode(errors="replace")
        self._path = path = Path(given).expanduser()
        with self._translating_errors():
            self._members = folders.local_files(path)
            if not self._members and not os.access(path, os.R_OK):
                cause = "no access" if path.exists() else "no such file"
                raise InvalidArgument(f"cannot read {str(given)!r}: {cause}", "data")
            if self._members:
                self.size = sum(member.size for member in self._members)
            elif path.is_file():
                self.size = path.stat().st_size
        self.is_repeatable = self.size is not None

    def _chunks(self) -> Iterator[bytes]:
        if self._members:
            return folders.zipped(self._members, lambda path: _chunks_of(Path(path).open("rb")))
        return _chunks_of(self._path.open("rb"))


class _RemoteFile(File):
    """Also a folder or a glob of Parquet files. Nothing is fetched before the first part is asked for."""

    is_repeatable = True

    def __init__(self, url: str) -> None:
        self.name = urls.file_name(url)
        self._url = url

    def _chunks(self) -> Iterator[bytes]:
        system, path = urls.file_system(self._url)
        if not urls.is_http(self._url) and (members := folders.remote_files(system, path, self._url)):
            self.size = sum(member.size for member in members)
            return folders.zipped(members, partial(_remote_chunks, system))
        self.size = system.size(path)
        return _remote_chunks(system, path)

    def _translating_errors(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return urls.translating_errors(self._url, "read", "data")


def file_of(file: Any) -> File:
    """`file` is a path, a URL or an open file."""
    if urls.is_url(file):
        return _RemoteFile(file)
    return _LocalFile(file) if isinstance(file, str | os.PathLike) else _OpenFile(file)


def _chunks_of(opened: AbstractContextManager[Any]) -> Iterator[bytes]:
    with opened as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk.encode() if isinstance(chunk, str) else chunk


def _remote_chunks(system: Any, path: str) -> Iterator[bytes]:
    return _chunks_of(urls.open_url(system, path))
