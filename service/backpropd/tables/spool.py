"""Keeps a large table's arrays on disk, so that reading it takes little memory."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from backprop.wire import Array
from backpropd.config.limits import MIB
from backpropd.tables.mapped import mapped_array

Loader = Callable[[], Array]


class Spool:
    """Without a folder, everything stays in memory."""

    def __init__(self, folder: Path | None, memory_bytes: int = 64 * MIB) -> None:
        self._folder = folder
        self._memory_bytes = memory_bytes
        self._held = 0
        self._lock = threading.Lock()

    def put(self, array: Array) -> Loader:
        with self._lock:
            if self._folder is None or self._held + array.nbytes <= self._memory_bytes:
                self._held += array.nbytes
                return lambda: array
            path = self._folder / "pieces"
            dtype = array.dtype
            count = len(array)
            with path.open("ab") as file:
                offset = file.tell()
                file.write(np.ascontiguousarray(array).view(np.uint8).data)
        return lambda: np.fromfile(path, dtype, count, offset=offset)

    def stack(self, name: str, shape: tuple[int, int], dtype: Any, parts: Iterable[Array]) -> Array:
        """One array of all the parts' rows. A large one is mapped from a file."""
        if self._folder is None or shape[0] * shape[1] * np.dtype(dtype).itemsize <= self._memory_bytes:
            held = list(parts)
            return held[0] if len(held) == 1 else np.concatenate(held)
        with (self._folder / name).open("wb") as file:
            for part in parts:
                file.write(part.data)
        return mapped_array(self._folder / name, dtype, shape)

    def close(self) -> None:
        """Frees the disk space of the arrays from `put`. Those from `stack` stay."""
        if self._folder:
            (self._folder / "pieces").unlink(missing_ok=True)
