"""Room on the data folder's disk. Freeing space takes a little space, so some is always kept back."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB

RESERVE_FILE = "backprop-reserve"
RESERVE_BYTES, PIECE_BYTES = 16 * MIB, MIB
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
        self._failures = 0

    def create(self) -> None:
        with suppress(OSError):  # on a full disk, the next start does it
            self._file.touch(0o600)
        self._refill()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """For a write that can wait. Raises ResourceExhausted if the disk is nearly full."""
        if self._is_short():
            raise disk_full()
        self._failures = 0
        yield

    @contextmanager
    def lent(self, *, sure_to_be_needed: bool = True) -> Iterator[None]:
        """For a write that must get through.

        A program that is still filling the disk may snatch the loan. So it is only a piece, and the last half
        of the reserve is not risked on a write that may well do without.
        """
        if self._failures or self._is_short():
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
        """The next loan is doubled, and made even if the disk shows room: a user's quota may be spent."""
        self._failures = min(self._failures + 1, 4)

    def _is_short(self) -> bool:
        return not self._refill() or shutil.disk_usage(self._file.parent).free < _LEFT_BY_RECORDS

    def _refill(self) -> bool:
        """Returns whether nothing is missing."""
        try:
            pad(self._file, RESERVE_BYTES)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True


def pad(path: Path, least_bytes: int) -> None:
    """Lengthen a file that exists. What fits stays, even if this raises."""
    if (size := path.stat().st_size) < least_bytes:
        noise = os.urandom(MIB)  # zeros take no room where files are compressed
        with path.open("ab", buffering=0) as file:
            while size < least_bytes:
                size += file.write(noise[: least_bytes - size])
