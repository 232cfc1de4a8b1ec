"""Free space on the data folder's disk. Even deleting needs a little space, so some is held in reserve."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB

RESERVE_FILE = "backprop-reserve"
RESERVE_BYTES = 16 * MIB
PIECE_BYTES = MIB  # How much of the reserve is released for one write.
# Files are refused earlier than database writes, so that one large upload cannot fail every running job.
_MIN_FREE_FOR_FILES = 16 * MIB
_MIN_FREE_FOR_RECORDS = 8 * MIB


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has_room(self, file_bytes: int = 0) -> bool:
        return shutil.disk_usage(self._folder).free >= file_bytes + _MIN_FREE_FOR_FILES

    def require_room(self, file_bytes: int = 0) -> None:
        """Raises ResourceExhausted."""
        if not self.has_room(file_bytes):
            raise disk_full()


class Reserve:
    """A ballast file that is shrunk to make room on a full disk. Without the file there is no reserve."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / RESERVE_FILE
        self._failures = 0

    def create(self) -> None:
        with suppress(OSError):  # on a full disk, the next start does it
            self._file.touch(0o600)
        self._refill()

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Wrap an ordinary write, which may not use the reserve. Raises ResourceExhausted on a full disk."""
        if self._is_low_on_space():
            raise disk_full()
        self._failures = 0
        yield

    @contextmanager
    def released(self, *, sure_to_be_needed: bool = True) -> Iterator[None]:
        """Wrap an essential write. If the disk is full, part of the reserve is released for it.

        Another program that is filling the disk may take the released space. So only one piece is released
        at a time, and the last half of the reserve is kept for writes that are sure to need it.
        """
        if self._failures or self._is_low_on_space():
            with suppress(FileNotFoundError):
                size = self._file.stat().st_size
                if sure_to_be_needed or self._failures or size > RESERVE_BYTES // 2:
                    os.truncate(self._file, max(0, size - PIECE_BYTES * 2**self._failures))
        try:
            yield
            self._failures = min(self._failures, 1)
        finally:
            self._refill()

    def note_failed_write(self) -> None:
        """Release twice as much next time, even if the disk shows free space: a quota may be exhausted."""
        self._failures = min(self._failures + 1, 4)

    def _is_low_on_space(self) -> bool:
        return not self._refill() or shutil.disk_usage(self._file.parent).free < _MIN_FREE_FOR_RECORDS

    def _refill(self) -> bool:
        """Grow the file back to its full size. Returns False if the disk had no room for that."""
        try:
            pad(self._file, RESERVE_BYTES)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True


def pad(path: Path, least_bytes: int) -> None:
    """Grow an existing file to `least_bytes`. If the disk fills up, what was written is kept."""
    if (size := path.stat().st_size) < least_bytes:
        noise = os.urandom(MIB)  # Zeros would take no space on a compressing file system.
        with path.open("ab", buffering=0) as file:
            while size < least_bytes:
                size += file.write(noise[: least_bytes - size])
