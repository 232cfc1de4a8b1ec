"""The interface of a blob store, and its implementation on a local folder."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from backprop.errors import FailedPrecondition


class Blobs(Protocol):
    """Files by key. The store generates the keys; they never come from a user."""

    def add(self, key: str, file: Path) -> None:
        """Store the file durably. The file may be moved instead of copied."""

    def fetch(self, key: str) -> AbstractContextManager[Path]:
        """A local file to read. Raises FileNotFoundError."""

    def delete(self, key: str) -> None:
        """Deleting a missing key does nothing."""

    def check(self) -> None:
        """Raises Unavailable if blobs cannot be reached."""

    def check_permissions(self) -> None:
        """Raises FailedPrecondition unless blobs may be added and deleted."""


class BlobFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        if not root.exists():
            root.mkdir(0o700)
            sync(root.parent)

    def add(self, key: str, file: Path) -> None:
        sync(file)
        file.replace(self._root / key)
        sync(self._root)

    @contextmanager
    def fetch(self, key: str) -> Iterator[Path]:
        path = self._root / key
        path.stat()
        yield path

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def check(self) -> None:
        self._root.stat()

    def check_permissions(self) -> None:
        if not os.access(self._root, os.W_OK):
            raise FailedPrecondition(f"the server may not write to {self._root}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
