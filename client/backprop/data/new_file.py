"""A file that appears whole or not at all, at a path or a URL."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from backprop.data import urls
from backprop.errors import InvalidArgument


class NewFile:
    """It is written beside its path, or for a URL in the temporary folder, until `publish`.

    Leaving the `with` block without that leaves the destination as it was.
    """

    closed = False  # Arrow's writers ask

    def __init__(self, destination: str | os.PathLike[str], field: str) -> None:
        self._field = field
        self._remote: tuple[Any, str] | None = None
        self.destination: Path | str
        if urls.is_url(destination):
            self.destination = destination
            with urls.translating_errors(destination, "write", field):
                self._remote = urls.file_system(destination)
            folder = Path(tempfile.gettempdir())
        else:
            self.destination = Path(destination).expanduser()
            folder = self.destination.parent
        self._unfinished = folder / f".{secrets.token_hex(16)}.part"

    def __enter__(self) -> Self:
        # Other users share the temporary folder.
        mode = 0o600 if self._remote else 0o666
        with self._translating_errors():
            self._file = open(self._unfinished, "xb", opener=lambda path, flags: os.open(path, flags, mode))
        return self

    def write(self, content: bytes) -> int:
        with self._translating_errors():
            return self._file.write(content)

    def publish(self) -> None:
        with self._translating_errors():
            self._file.flush()
            if not self._remote:
                os.fsync(self._file.fileno())  # or a power cut could leave the name on a part of the file
                self._file.close()
                self._unfinished.replace(self.destination)
                return
        with urls.translating_errors(str(self.destination), "write", self._field):
            urls.upload(self._unfinished, *self._remote)

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # on a full disk, closing fails as the write did
            self._file.close()
        self._unfinished.unlink(missing_ok=True)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = self._unfinished if self._remote else self.destination
            raise InvalidArgument(f"cannot write {str(path)!r}: {error.strerror}", self._field) from None
