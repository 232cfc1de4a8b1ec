"""Callers' turns, searches, counts of traffic, and results that a job and its version share."""

import sqlalchemy as sa
from alembic import op

from backprop import v1 as pb

revision = "0002"
down_revision = "0001"

_SERIOUS = ("target_leak", "no_better_than_baseline", "did_not_fit")
_jobs = sa.table("jobs", sa.column("name"), sa.column("state"), sa.column("record", sa.LargeBinary))
_versions = sa.table(
    "versions",
    sa.column("model"),
    sa.column("number"),
    sa.column("summary", sa.LargeBinary),
    sa.column("record", sa.LargeBinary),
)


def upgrade() -> None:
    # With defaults, since pods of the release before go on adding jobs during a rolling upgrade.
    op.add_column("jobs", sa.Column("caller", sa.Text(), nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("turn", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_index("ix_jobs_queue", "jobs", ["state", "turn", "seq"])
    op.create_index("ix_jobs_caller", "jobs", ["state", "caller", "model", "turn"])
    op.add_column("jobs", sa.Column("parent", sa.Text(), nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("bracket", sa.Integer()))
    op.add_column("jobs", sa.Column("origin", sa.Double()))
    op.create_index("ix_jobs_parent", "jobs", ["parent", "seq"])
    op.create_table(
        "trials",
        sa.Column("job", sa.Text(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("bracket", sa.Integer(), nullable=False),
        sa.Column("tier", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("blob", sa.Text()),
        sa.Column("record", sa.LargeBinary(), nullable=False),
    )
    op.create_index("ix_trials_rank", "trials", ["job", "tier", "score", "number"])
    op.create_index("ix_trials_bracket", "trials", ["job", "bracket"])
    op.create_table(
        "traffic",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("counts", sa.LargeBinary(), nullable=False),
        sa.Column("update_time", sa.Double(), nullable=False),
    )
    op.create_index("ix_traffic_version", "traffic", ["model", "number", "seq"])

    connection = op.get_bind()
    ended = _jobs.c.state.in_([pb.JOB_STATE_SUCCEEDED, pb.JOB_STATE_FAILED, pb.JOB_STATE_CANCELLED])
    for name in connection.scalars(sa.select(_jobs.c.name).where(ended)).all():
        named = _jobs.c.name == name
        job = pb.Job.FromString(connection.execute(sa.select(_jobs.c.record).where(named)).scalar_one())
        if job.version:
            _share_results(connection, job)
        else:
            job.resumable = True
        connection.execute(sa.update(_jobs).where(named).values(record=job.SerializeToString()))


def _share_results(connection: sa.Connection, job: pb.Job) -> None:
    """The version gets the job's findings, and the job the version's scores."""
    model, _, number = job.version.partition("@")
    published = (_versions.c.model == model) & (_versions.c.number == int(number))
    row = connection.execute(sa.select(_versions).where(published)).first()
    if row is None:
        return
    version, summary = pb.Version.FromString(row.record), pb.Version.FromString(row.summary)
    for found in job.findings:
        found.serious = found.code in _SERIOUS
    version.findings.extend(job.findings)
    summary.findings.extend(found for found in job.findings if found.serious)
    if summary.HasField("evaluation"):
        job.evaluation.CopyFrom(summary.evaluation)
    records = {"record": version.SerializeToString(), "summary": summary.SerializeToString()}
    connection.execute(sa.update(_versions).where(published).values(records))
