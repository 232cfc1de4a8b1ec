"""Projects, quotas, events, lineage, prediction logs, and an enum for the kind of rows that a score is on."""

import time

import sqlalchemy as sa
from alembic import op

from backprop import v1 as pb
from backpropd.store.database.migrations.scored_on import add_scored_on

revision = "0003"
down_revision = "0002"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# SQLite's constraints have no names. These are the ones that PostgreSQL gave them.
_CONSTRAINT_NAMES = {"uq": "%(table_name)s_%(column_0_name)s_key", "pk": "%(table_name)s_pkey"}


def upgrade() -> None:
    _rewrite("jobs", ["name"], "record", pb.Job)
    for column in ("record", "summary"):
        _rewrite("versions", ["model", "number"], column, pb.Version)
    _add_projects()
    _move_into_default_project()
    _add_blob_sizes()
    _add_lineage_columns()
    _fill_in_lineage()
    _add_logs()
    op.add_column("promotions", sa.Column("canary", sa.Integer()))
    op.add_column("promotions", sa.Column("share", sa.Double()))


def _rewrite(name: str, keys: list[str], column: str, kind: type[pb.Job] | type[pb.Version]) -> None:
    """One row at a time, since records can be large."""
    connection = op.get_bind()
    table = sa.table(name, *map(sa.column, keys), sa.column(column, sa.LargeBinary))
    for values in connection.execute(sa.select(*(table.c[key] for key in keys))).all():
        this_row = sa.and_(*(table.c[key] == value for key, value in zip(keys, values, strict=True)))
        message = kind.FromString(connection.execute(sa.select(table.c[column]).where(this_row)).scalar_one())
        if message.HasField("evaluation"):
            add_scored_on(message.evaluation)
            connection.execute(sa.update(table).where(this_row).values({column: message.SerializeToString()}))


def _add_projects() -> None:
    projects = op.create_table(
        "projects",
        sa.Column("seq", _SERIAL, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("max_running_jobs", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("max_stored_bytes", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("last_start", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("create_time", sa.Double(), nullable=False),
    )
    op.bulk_insert(projects, [{"name": "default", "create_time": time.time()}])
    op.create_table(
        "events",
        sa.Column("seq", _SERIAL, primary_key=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
    )
    op.create_index("ix_events_project", "events", ["project", "seq"])
    op.create_index("ix_events_model", "events", ["project", "model", "seq"])


def _move_into_default_project() -> None:
    for table in ("datasets", "jobs", "models", "versions", "promotions", "traffic"):
        op.add_column(table, sa.Column("project", sa.Text(), nullable=False, server_default="default"))
    op.add_column("jobs", sa.Column("actor", sa.Text(), nullable=False, server_default=""))
    with op.batch_alter_table("models", naming_convention=_CONSTRAINT_NAMES) as models:
        models.drop_constraint("models_name_key", type_="unique")
        models.create_unique_constraint("uq_models_name", ["project", "name"])
    with op.batch_alter_table("versions", naming_convention=_CONSTRAINT_NAMES) as versions:
        versions.drop_constraint("versions_pkey", type_="primary")
        versions.create_primary_key("versions_pkey", ["project", "model", "number"])

    for index, table, columns in [
        ("ix_jobs_queue", "jobs", ["state", "project", "turn", "seq"]),
        ("ix_jobs_caller", "jobs", ["state", "project", "caller", "model", "turn"]),
        ("ix_jobs_model", "jobs", ["project", "model", "parent", "seq"]),
        ("ix_promotions_alias", "promotions", ["project", "model", "alias", "seq"]),
        ("ix_traffic_version", "traffic", ["project", "model", "number", "seq"]),
    ]:
        op.drop_index(index, table)
        op.create_index(index, table, columns)
    op.create_index("ix_jobs_project", "jobs", ["project", "parent", "seq"])
    op.create_index("ix_jobs_project_state", "jobs", ["project", "parent", "state", "seq"])
    op.create_index("ix_datasets_project", "datasets", ["project", "seq"])
    op.create_index("ix_models_project", "models", ["project", "seq"])


def _add_blob_sizes() -> None:
    """Trial results and a job's copy of its starting model recorded no size, so they count as nothing."""
    blob_sizes = op.create_table(
        "blob_sizes",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
    )
    op.create_index("ix_blob_sizes_project", "blob_sizes", ["project", "size"])
    holders: list[tuple[str, str, type[pb.Dataset | pb.Version | pb.Checkpoint]]] = [
        ("datasets", "summary", pb.Dataset),
        ("versions", "summary", pb.Version),
        ("checkpoints", "record", pb.Checkpoint),
    ]
    for name, column, kind in holders:
        table = sa.table(name, sa.column("blob"), sa.column(column, sa.LargeBinary))
        sizes = [
            {"key": key, "project": "default", "size": kind.FromString(record).size_bytes}
            for key, record in op.get_bind().execute(sa.select(table))
        ]
        op.bulk_insert(blob_sizes, sizes)


def _add_lineage_columns() -> None:
    for table, columns in {
        "datasets": ["data_hash", "reading"],
        "jobs": ["tags"],
        "versions": ["dataset", "validation_dataset", "tags"],
    }.items():
        for column in columns:
            op.add_column(table, sa.Column(column, sa.Text(), nullable=False, server_default=""))
    op.add_column("datasets", sa.Column("upload_time", sa.Double()))
    op.create_index("ix_datasets_hash", "datasets", ["project", "data_hash", "seq"])


def _fill_in_lineage() -> None:
    """A version gets what its job and its dataset still know, and so does a job that may yet publish one."""
    connection = op.get_bind()
    tables = sa.MetaData()
    datasets, jobs, layers, versions = (
        sa.Table(name, tables, autoload_with=connection)
        for name in ("datasets", "jobs", "starting_layers", "versions")
    )
    known = {}
    for name, summary in connection.execute(sa.select(datasets.c.name, datasets.c.summary)).all():
        dataset = known[name] = pb.Dataset.FromString(summary)
        uploaded = dataset.create_time.ToMicroseconds() / 1e6
        connection.execute(sa.update(datasets).where(datasets.c.name == name).values(upload_time=uploaded))

    for name in connection.scalars(sa.select(jobs.c.name).where(jobs.c.parent == "")).all():
        job = pb.Job.FromString(
            connection.execute(sa.select(jobs.c.record).where(jobs.c.name == name)).scalar_one()
        )
        dataset = known.get(job.dataset, pb.Dataset())
        lineage = pb.Lineage(
            dataset=job.dataset,
            dataset_display_name=dataset.display_name,
            row_count=dataset.row_count,
            validation_dataset=job.validation_dataset,
            parent=job.start_from,
            start_from=job.start_from,
        )
        job.lineage.CopyFrom(lineage)
        connection.execute(sa.update(jobs).where(jobs.c.name == name).values(record=job.SerializeToString()))
        if not job.version:
            continue
        model, _, number = job.version.partition("@")
        published = (versions.c.model == model) & (versions.c.number == int(number))
        if (row := connection.execute(sa.select(versions).where(published)).first()) is None:
            continue
        # Messages merge when their bytes are joined.
        summary = row.summary + pb.Version(lineage=lineage).SerializeToString()
        if job.HasField("requested_spec"):
            lineage.requested_spec.CopyFrom(job.requested_spec)
            given = connection.scalar(sa.select(layers.c.spec).where(layers.c.job == name))
            lineage.requested_spec.MergeFromString(given or b"")
        record = row.record + pb.Version(lineage=lineage).SerializeToString()
        sources = {"dataset": job.dataset, "validation_dataset": job.validation_dataset}
        connection.execute(
            sa.update(versions).where(published).values(summary=summary, record=record, **sources)
        )


def _add_logs() -> None:
    op.create_table(
        "logs",
        sa.Column("project", sa.Text(), primary_key=True),
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("keep", sa.Double(), nullable=False),
        sa.Column("enable_time", sa.Double(), nullable=False),
        sa.Column("disable_time", sa.Double()),
        sa.Column("dropped", sa.LargeBinary(), nullable=False),
        sa.Column("upkeep_due", sa.Double(), nullable=False),
        sa.Column("scores_due", sa.Double(), nullable=False),
        sa.Column("scores", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "log_segments",
        sa.Column("blob", sa.Text(), primary_key=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("first_time", sa.Double(), nullable=False),
        sa.Column("last_time", sa.Double(), nullable=False),
    )
    op.create_index("ix_log_segments_model", "log_segments", ["project", "model", "first_time"])
    op.create_table(
        "tombstones",
        sa.Column("seq", _SERIAL, primary_key=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("hashes", sa.LargeBinary(), nullable=False),
    )
