"""Opens a database and its blob store, and wires the parts of the store to them."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from backprop.errors import FailedPrecondition
from backpropd.config.settings import Location
from backpropd.store.blobs.folder import BlobFolder
from backpropd.store.blobs.interface import Blobs
from backpropd.store.blobs.tensor_files import TensorFiles
from backpropd.store.database.idempotency import forget_old_requests
from backpropd.store.database.interface import open_database
from backpropd.store.database.schema import datasets, identity, versions
from backpropd.store.database.upgrade import migrate
from backpropd.store.datasets import Datasets
from backpropd.store.events import Events
from backpropd.store.jobs.attempts import Attempts
from backpropd.store.jobs.jobs import Jobs
from backpropd.store.jobs.schedule import Schedule
from backpropd.store.jobs.searches import Searches
from backpropd.store.models.logs import Logs, LogSchedule
from backpropd.store.models.models import Models
from backpropd.store.models.segments import Segments
from backpropd.store.models.traffic import Traffic
from backpropd.store.projects import Projects
from backpropd.store.prune import Pruning
from backpropd.store.scope import Scope

DATABASE_FILE = "backprop.db"
_ID_KEY = "store-id"


class ProjectStore(NamedTuple):
    """One project's records. Nothing of another project can be reached from here."""

    datasets: Datasets
    jobs: Jobs
    models: Models
    traffic: Traffic
    events: Events
    pruning: Pruning
    logs: Logs
    segments: Segments


class Store:
    def __init__(self, location: Location, scratch: Path) -> None:
        """`scratch` holds temporary files. It must be on the same file system as the data folder."""
        self.scratch = scratch
        self.database = open_database(location.database_url or location.folder / DATABASE_FILE)
        self.blobs = _open_blobs(location, scratch)
        self.files = TensorFiles(self.database, self.blobs, scratch)
        self.disk = self.files.disk
        self.projects = Projects(self.database)
        self.schedule = Schedule(self.database)
        self.log_schedule = LogSchedule(self.database)
        self.attempts = Attempts(self.database, self.files)
        self.searches = Searches(self.database, self.files)

    def within(self, scope: Scope) -> ProjectStore:
        """The only way to datasets, jobs and models, so that no operation can forget the project."""
        database = self.database
        records = (
            Datasets(database, self.files, scope),
            Jobs(database, self.files, scope),
            Models(database, self.files, scope),
        )
        return ProjectStore(
            *records,
            Traffic(database, scope),
            Events(database, scope),
            Pruning(database, scope, *records),
            Logs(database, scope),
            Segments(database, self.files, scope),
        )

    def prepare(self) -> None:
        """Create or migrate the store. Raises FailedPrecondition if the blobs belong to another database."""
        migrate(self.database)
        self.blobs.check()  # This fails faster than the calls below if the blob store is unreachable.
        self.blobs.check_permissions()
        database_id = self._database_id()
        blobs_id = self._blobs_id()
        if blobs_id is None and self.is_empty():
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                Path(folder, _ID_KEY).write_text(database_id)
                self.blobs.add(_ID_KEY, Path(folder, _ID_KEY))
        elif blobs_id != database_id:
            raise FailedPrecondition(
                f"the database belongs to store {database_id}, but the blobs to {blobs_id or 'none'}: "
                "give the database and the blobs that were used together"
            )

    def is_empty(self) -> bool:
        with self.database.read() as connection:
            return not any(connection.scalar(sa.select(sa.exists(table))) for table in (datasets, versions))

    def check(self) -> None:
        """Raises unless both the database and the blob store respond."""
        self._database_id()
        self.blobs.check()

    def collect(self, grace_seconds: float) -> int:
        """Free the space of what was deleted. Returns the number of blobs."""
        count = self.files.collect(grace_seconds)
        self.database.shrink()
        if self.disk.has_room():
            forget_old_requests(self.database)
        return count

    def close(self) -> None:
        self.database.close()

    def _database_id(self) -> str:
        with self.database.read() as connection:
            return str(connection.scalar(sa.select(identity.c.store_id)))

    def _blobs_id(self) -> str | None:
        try:
            with self.blobs.fetch(_ID_KEY) as file:
                return file.read_text()
        except FileNotFoundError:
            return None


def _open_blobs(location: Location, scratch: Path) -> Blobs:
    if not location.blob_url:
        return BlobFolder(location.folder / "blobs")
    from backpropd.store.blobs.bucket import Bucket  # needs the cluster extra

    return Bucket(location.blob_url, scratch)
