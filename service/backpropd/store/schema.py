"""The tables as they are now. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _seq() -> sa.Column[int]:
    return sa.Column("seq", _SERIAL, primary_key=True)


identity = sa.Table("identity", metadata, sa.Column("store_id", sa.Text, primary_key=True))

# The only blobs that may be collected: those still being written, and those that were deleted.
loose_blobs = sa.Table(
    "loose_blobs",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
)

# While a copy is being taken, nothing is collected.
holds = sa.Table(
    "holds",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("until", sa.Double, nullable=False),
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False, index=True),
)

# `summary` is the message as lists show it, and `record` the whole of it.
datasets = sa.Table(
    "datasets",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("held", sa.Boolean, nullable=False),  # the attempt's worker has not let go
    sa.Column("revision", sa.BigInteger, nullable=False),  # rises with every change, for watchers
    sa.Column("resumes", sa.Integer, nullable=False),  # by a user, after a cancel or a failure
    sa.Column("crashes", sa.Integer, nullable=False),  # of its worker, since its last checkpoint
    sa.Column("interruptions", sa.Integer, nullable=False),  # of any kind, since its last checkpoint
    sa.Column("memory_bytes", sa.BigInteger, nullable=False),
    sa.Column("useful_threads", sa.Integer, nullable=False),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("validation_dataset", sa.Text, nullable=False),
    sa.Column("start_from", sa.Text, nullable=False),
    sa.Column("blob", sa.Text),  # its own copy of the checkpoint that it starts from, or a search's plan
    sa.Column("progress", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Column("caller", sa.Text, nullable=False, server_default=""),  # stands for a token, if there was one
    sa.Column("turn", sa.BigInteger, nullable=False, server_default="0"),  # see queue.py
    # These three are for searches: see brackets.py.
    sa.Column("parent", sa.Text, nullable=False, server_default=""),
    sa.Column("bracket", sa.Integer),  # a child's, until it is over. For a search, the next to be queued.
    sa.Column("origin", sa.Double),  # while a search's children run: the time at which its clock stood at 0
    sa.Index("ix_jobs_parent", "parent", "seq"),
    sa.Index("ix_jobs_queue", "state", "turn", "seq"),
    sa.Index("ix_jobs_caller", "state", "caller", "model", "turn"),
    sa.Index("ix_jobs_state", "state", "seq"),
    sa.Index("ix_jobs_model", "model", "seq"),
)

# Given weights can be large, so they stay out of the row that progress rewrites.
starting_layers = sa.Table(
    "starting_layers",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("spec", sa.LargeBinary, nullable=False),
)

# Runs of epochs, as float64 rows of (epoch, training loss, validation loss, metric), with NaN for unset.
epochs = sa.Table(
    "epochs",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("last", sa.BigInteger, primary_key=True),
    sa.Column("rows", sa.LargeBinary, nullable=False),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
)

trials = sa.Table(
    "trials",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("bracket", sa.Integer, nullable=False),
    sa.Column("tier", sa.Integer, nullable=False),  # its state, in the order of a leaderboard
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("blob", sa.Text),  # what it gave, while the search may still use that
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Index("ix_trials_rank", "job", "tier", "score", "number"),
    sa.Index("ix_trials_bracket", "job", "bracket"),
)

# The row outlives the model's versions, so that a number is never used twice.
models = sa.Table(
    "models",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("last_number", sa.Integer, nullable=False),
    sa.Column("version_count", sa.Integer, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
)

# An alias points where its newest promotion does, and a rollback removes that one.
promotions = sa.Table(
    "promotions",
    metadata,
    _seq(),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("alias", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Index("ix_promotions_alias", "model", "alias", "seq"),
)

# Counts of the rows that each version was recently asked about, added up over all replicas.
traffic = sa.Table(
    "traffic",
    metadata,
    _seq(),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("counts", sa.LargeBinary, nullable=False),
    sa.Column("update_time", sa.Double, nullable=False),
    sa.Index("ix_traffic_version", "model", "number", "seq"),
)
