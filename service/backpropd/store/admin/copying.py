"""A consistent copy of a store that is in use: a backup, or a move to PostgreSQL and S3."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from backprop.errors import DataLoss, FailedPrecondition
from backpropd.config.names import DEFAULT_PROJECT
from backpropd.store.blobs.tensor_files import kind_of
from backpropd.store.blobs.tensors import read_tensors
from backpropd.store.database import schema
from backpropd.store.store import Store

_CONCURRENT_BLOBS = 4  # Most blobs are small, so latency matters more than bandwidth.
# These describe the store itself, so the destination keeps its own.
_LOCAL_TABLES = (schema.identity, schema.holds, schema.loose_blobs)
_COPIED_TABLES = [table for table in schema.metadata.sorted_tables if table not in _LOCAL_TABLES]
_NAMING_COLUMNS = ("project", "name", "job", "model", "number")


class CopyReport(NamedTuple):
    files: int
    faults: list[str]  # one for each file that was left out


def copy_store(source: Store, destination: Store) -> CopyReport:
    """Copy all records and intact files. Rows are written last, so a failed copy leaves an empty store."""
    with destination.database.read() as connection:
        # A new store has the default project. Any other project, or change to that one, has left an event.
        tables = [table for table in _COPIED_TABLES if table is not schema.projects]
        if any(connection.scalar(sa.select(sa.exists(table))) for table in tables):
            raise FailedPrecondition("the destination already holds records; give an empty one")
    with source.files.collection_paused(), source.database.read() as snapshot:
        source.database.allow_long_transaction(snapshot)
        owners = dict(_blobs_and_owners(snapshot))
        with ThreadPoolExecutor(_CONCURRENT_BLOBS) as pool:
            problems = dict(
                zip(owners, pool.map(partial(_copy_blob, source, destination), owners), strict=True)
            )
        with destination.database.write() as connection:
            destination.database.allow_long_transaction(connection)
            connection.execute(sa.delete(schema.projects))
            for table in _COPIED_TABLES:
                _copy_rows(snapshot, connection, table)
    faults = [f"{owners[key]}: {problem} ({key})" for key, problem in problems.items() if problem]
    return CopyReport(len(owners) - len(faults), faults)


def _blobs_and_owners(snapshot: sa.Connection) -> Iterator[tuple[str, str]]:
    for table in _COPIED_TABLES:
        if "blob" in table.c:
            naming = [table.c[column] for column in _NAMING_COLUMNS if column in table.c]
            for row in snapshot.execute(
                sa.select(table.c.blob, *naming).where(table.c.blob != "")
            ).mappings():
                yield row["blob"], _owner(row)


def _owner(row: sa.RowMapping) -> str:
    """The name of the dataset, job, checkpoint, trial or version that a row stands for."""
    if "name" in row:
        name = str(row["name"])
    elif "job" in row:
        name = f"{row['job']}/{row['number']}"
    else:
        name = f"{row['model']}@{row['number']}"
    project = row.get("project", DEFAULT_PROJECT)
    return name if project == DEFAULT_PROJECT else f"{name} in project {project}"


def _copy_blob(source: Store, destination: Store, key: str) -> str:
    """Copy a blob and verify the copy. Returns what is wrong with it, or an empty string."""
    kind = kind_of(key)
    with tempfile.TemporaryDirectory(dir=destination.scratch) as folder:
        try:
            with source.blobs.fetch(key) as file:
                copy = Path(shutil.copyfile(file, Path(folder, key)))
            read_tensors(copy, kind, mapped=True)
        except FileNotFoundError:
            return f"the {kind}'s file is missing"
        except DataLoss as error:
            return error.message
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return f"the {kind}'s file cannot be read"
        destination.blobs.add(key, copy)
    return ""


def _copy_rows(snapshot: sa.Connection, connection: sa.Connection, table: sa.Table) -> None:
    # Leave `seq` out. The destination then numbers the rows in the same order, and its sequences stay right.
    columns = [column for column in table.c if column.name != "seq"]
    query = sa.select(*columns).order_by(*table.primary_key).execution_options(yield_per=500)
    for rows in snapshot.execute(query).mappings().partitions():
        connection.execute(sa.insert(table), [dict(row) for row in rows])
