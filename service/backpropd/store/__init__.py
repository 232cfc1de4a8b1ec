"""All of the service's state: records in a SQL database, and tensor files in a folder or an S3 bucket.

`Store` opens both. `Store.within(scope)` gives one project's datasets, jobs, models and events.

    admin/        operations on a whole store: locking a data folder, backups and moves
    jobs/         jobs, their queue, their attempts, and searches
    models/       models, versions, aliases, and the counts behind drift
    datasets.py   datasets
    projects.py   projects and their quotas
    events.py     the audit log
    prune.py      finds and deletes what is old and not needed
    tags.py       filters lists by tag
    scope.py      the project and the actor of a call, which every query and event takes
    in_use.py     refuses to delete what an unfinished job needs
    blobs/        tensor files, in a folder or a bucket
    database/     the schema and its migrations, on SQLite or PostgreSQL
    disk.py       keeps enough free space to delete things when the disk is full

A write is on disk when its method returns, unless it passes `synced=False`, as progress reports do. A blob is
synced before the row that names it is committed. So a crash can leave a blob without a row, which is
collected, but never a row without its blob.

Where a new stored field goes:

- If it is only read back with its resource, add it to the message in `protos/`. Each row holds the whole
  message in its `record` column, so no migration is needed unless old records must be given a value. If lists
  should leave it out, clear it in `Datasets.add`, `Jobs.list` or `versions.summary_of`.
- If a query filters, sorts or joins by it, or users must not see it, add a column in `database/schema.py`,
  add a migration in `database/migrations/versions/`, and raise `FORMAT` in `database/upgrade.py`. Give the
  column a `server_default`, because the previous release keeps inserting rows during a rolling upgrade.
- If it is an array, or large, add a tensor to the resource's file. Raise `FORMAT` in `blobs/tensors.py` if an
  earlier release would misread the file or ignore part of it, and keep reading files that lack it.

Backups copy every table in the schema, and every blob that a column named `blob` refers to.
"""

from backpropd.store.scope import Scope
from backpropd.store.store import ProjectStore, Store

__all__ = ["ProjectStore", "Scope", "Store"]
