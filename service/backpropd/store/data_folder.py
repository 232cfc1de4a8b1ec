"""The data folder: private to its owner, and served by one process at a time."""

import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from backprop.errors import FailedPrecondition
from backpropd.config.settings import Location
from backpropd.store import Store
from backpropd.store.blobs import sync
from backpropd.store.store import DATABASE_FILE

# The scratch folder is emptied at every start, so it has a name that a user's own folder will not have.
_LOCK_FILE, _SCRATCH = "backprop.lock", "backprop-scratch"


@contextmanager
def owned_store(location: Location) -> Iterator[Store]:
    """The store, created or migrated, with its folder locked. Raises FailedPrecondition if another has it."""
    folder = location.folder
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # a mounted volume belongs to root; what we put in it is private anyway
        if not folder.stat().st_mode & stat.S_ISVTX:  # a folder shared by design, such as /tmp
            folder.chmod(0o700)
        sync(folder.resolve().parent)
    lock = filelock.FileLock(folder / _LOCK_FILE, blocking=False, mode=0o600)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FailedPrecondition(
            f"another server is using {folder}; stop it, or give another --data-dir"
        ) from None
    try:
        scratch = folder / _SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(0o700)
        with closing(Store(location, scratch)) as store:
            store.prepare()
            sync(folder)
            yield store
    finally:
        lock.release()


@contextmanager
def visited_store(location: Location) -> Iterator[Store]:
    """A store that a server may be using."""
    if not location.database_url:
        require_data(location.folder)
    with tempfile.TemporaryDirectory() as scratch, closing(Store(location, Path(scratch))) as store:
        store.database.require_format()
        yield store


@contextmanager
def new_store(folder: Path) -> Iterator[Store]:
    """An empty store, which appears under its name only if the block succeeds."""
    folder = folder.absolute()
    if folder.exists() and any(folder.iterdir()):
        raise FailedPrecondition(f"{folder} is not empty; give a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f"{folder.name}.partial-") as partial:
        with owned_store(Location(Path(partial, "data"))) as store:
            yield store
        Path(partial, "data").replace(folder)
    sync(folder.parent)


def require_data(folder: Path) -> None:
    if not (folder / DATABASE_FILE).exists():
        raise FailedPrecondition(f"{folder} is not a data folder; give the server's --data-dir")
