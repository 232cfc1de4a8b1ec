"""Room on the data folder's disk. Freeing space takes a little space, so some is always kept back."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB

RESERVE_FILE = "backprop-reserve"
RESERVE_BYTES = 16 * MIB
# Files stop before records do, so that one large upload does not fail every running job.
_LEFT_BY_FILES, _LEFT_BY_RECORDS = 16 * MIB, 8 * MIB


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def has_room(self, file_bytes: int = 0) -> bool:
        return shutil.disk_usage(self._folder).free >= file_bytes + _LEFT_BY_FILES

    def require_room(self, file_bytes: int = 0) -> None:
        """Raises ResourceExhausted."""
        if not self.has_room(file_bytes):
            raise disk_full()


class Reserve:
    """A file that holds space against whatever fills the disk. A folder without that file has no reserve."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / RESERVE_FILE
        self._write_failed = False

    def create(self) -> None:
        with suppress(OSError):  # on a full disk, the next start does it
            self._file.touch(0o600)
        self._refill()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """For a write that can wait. Raises ResourceExhausted if the disk is nearly full."""
        if self._is_short():
            raise disk_full()
        yield

    @contextmanager
    def lent(self) -> Iterator[None]:
        """For a write that must get through. The space is taken back before anything else can use it up."""
        if self._write_failed or self._is_short():
            self._write_failed = False
            with suppress(FileNotFoundError):
                os.truncate(self._file, 0)
        try:
            yield
        finally:
            self._refill()

    def note_failed_write(self) -> None:
        """A user's quota can run out while the disk shows room."""
        self._write_failed = True

    def _is_short(self) -> bool:
        return not self._refill() or shutil.disk_usage(self._file.parent).free < _LEFT_BY_RECORDS

    def _refill(self) -> bool:
        """Returns whether nothing is missing."""
        try:
            if (size := self._file.stat().st_size) < RESERVE_BYTES:
                noise = os.urandom(MIB)  # zeros take no room where files are compressed
                with self._file.open("ab", buffering=0) as file:
                    while size < RESERVE_BYTES:
                        size += file.write(noise[: RESERVE_BYTES - size])
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True
