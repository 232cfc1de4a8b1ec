"""Spare scratch space in memory, so that files can still be predicted while the data disk is full."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from backpropd.config.faults import disk_full
from backpropd.config.limits import MIB
from backpropd.config.settings import Location

SPARE_BYTES = 256 * MIB  # for all uploads together, and for what any one of them unpacks to

_MEMORY_FOLDER = Path("/dev/shm")


def new_spare_folder(location: Location, process_index: int) -> Path:
    """Raises ResourceExhausted on a system that has no file system in memory."""
    try:
        return Path(tempfile.mkdtemp(prefix=f"{_prefix(location)}-{process_index}-", dir=_MEMORY_FOLDER))
    except OSError as error:
        raise disk_full() from error


def remove_spare_folders(location: Location, process_index: int | None = None) -> None:
    """Remove what a dead serving process left behind or, without an index, what an earlier server did."""
    pattern = "*" if process_index is None else f"{process_index}-*"
    for folder in _MEMORY_FOLDER.glob(f"{_prefix(location)}-{pattern}"):
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(location: Location) -> str:
    """Unique to a server, since only one at a time can use a data folder."""
    return f"backprop-{hashlib.sha256(os.fsencode(location.folder)).hexdigest()[:16]}"
