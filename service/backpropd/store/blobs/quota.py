"""A project's stored bytes. Every blob counts, from the commit that names it to the one that discards it."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from backprop.errors import ResourceExhausted
from backpropd.store.database.schema import blob_sizes
from backpropd.store.scope import Row, find_project


def stored_bytes(connection: sa.Connection, projects: Collection[str]) -> dict[str, int]:
    query = sa.select(blob_sizes.c.project, sa.func.sum(blob_sizes.c.size))
    sums = connection.execute(query.where(blob_sizes.c.project.in_(projects)).group_by(blob_sizes.c.project))
    return dict.fromkeys(projects, 0) | {project: int(total) for project, total in sums}


def require_room(connection: sa.Connection, project: Row, size: int = 1) -> None:
    """Raises ResourceExhausted unless the project may store so many more bytes."""
    if not project.max_stored_bytes:
        return
    used = stored_bytes(connection, [project.name])[project.name]
    if used + size > project.max_stored_bytes:
        need = f", and this needs {size:,} more" if used < project.max_stored_bytes else ""
        raise ResourceExhausted(
            f"project {project.name!r} stores {used:,} bytes of its quota of {project.max_stored_bytes:,}"
            f"{need}; delete datasets, jobs, versions or logs, or have the quota raised",
            "quota",
        )


def charge(connection: sa.Connection, project: str, key: str, size: int, *, enforced: bool) -> None:
    """Locks the project. Raises ResourceExhausted."""
    row = find_project(connection, project, lock=True)
    if enforced:
        require_room(connection, row, size)
    connection.execute(sa.insert(blob_sizes), {"key": key, "project": project, "size": size})


def refund(connection: sa.Connection, keys: Sequence[str]) -> None:
    of_key = sa.delete(blob_sizes).where(blob_sizes.c.key == sa.bindparam("discarded"))
    connection.execute(of_key, [{"discarded": key} for key in keys])
