"""The data folder: private to its owner, and used by one server at a time."""

import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from backprop.errors import FailedPrecondition
from backprop.text import quoted
from backpropd.config.settings import Location
from backpropd.store import Store
from backpropd.store.blobs.folder import sync
from backpropd.store.database.upgrade import require_format
from backpropd.store.disk import Reserve
from backpropd.store.store import DATABASE_FILE

_LOCK_FILE = "backprop.lock"
# The scratch folder is emptied at every start, so its name must not clash with a folder of the user's.
_SCRATCH = "backprop-scratch"


@contextmanager
def locked_store(location: Location, *, reserved: bool = True) -> Iterator[Store]:
    """Lock the folder, and create or migrate its store. Raises FailedPrecondition if it is already locked."""
    folder = location.folder
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # A mounted volume belongs to root. The files that we add are private.
        if not folder.stat().st_mode & stat.S_ISVTX:  # The sticky bit marks a shared folder, such as /tmp.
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
        reserve = Reserve(folder)
        with reserve.released():
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(0o700)
        with closing(Store(location, scratch)) as store:
            store.prepare()
            if reserved and not location.database_url:
                reserve.create()
            sync(folder)
            yield store
    finally:
        lock.release()


@contextmanager
def unlocked_store(location: Location, scratch: Path) -> Iterator[Store]:
    """Open a store without locking or migrating it, since a server may be using it."""
    with closing(Store(location, scratch)) as store:
        require_format(store.database)
        yield store


@contextmanager
def new_store(folder: Path) -> Iterator[Store]:
    """An empty store in a temporary folder, which is moved to `folder` only if the block succeeds."""
    folder = folder.absolute()
    # An existing folder may be a mounted volume, which cannot be replaced and whose parent is another disk.
    in_place = folder.exists()
    if in_place and (held := sorted({entry.name for entry in folder.iterdir()} - {"lost+found"})):
        raise FailedPrecondition(f"{folder} is not empty, but holds {quoted(*held)}; give a new folder")
    home = folder if in_place else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=f"{folder.name}.partial-") as partial:
        made = Path(partial, "data")
        with locked_store(Location(made), reserved=False) as store:
            yield store
        if in_place:
            for entry in sorted(made.iterdir(), key=lambda entry: entry.name == DATABASE_FILE):
                entry.replace(folder / entry.name)  # The database goes last: it marks the folder as complete.
        else:
            made.replace(folder)
    sync(home)


def require_data(folder: Path) -> None:
    if not (folder / DATABASE_FILE).exists():
        raise FailedPrecondition(f"{folder} is not a data folder; give the server's --data-dir")
