"""Blobs in a local folder, for a single server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backprop.errors import FailedPrecondition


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
