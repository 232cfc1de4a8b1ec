"""The SQL tables in the current format. A change here needs a migration: see `backpropd.store`."""

import sqlalchemy as sa

from backpropd.config.names import DEFAULT_PROJECT

metadata = sa.MetaData()

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _seq() -> sa.Column[int]:
    return sa.Column("seq", _SERIAL, primary_key=True)


def _project() -> sa.Column[str]:
    return sa.Column("project", sa.Text, nullable=False, server_default=DEFAULT_PROJECT)


# One random id, which the blob store holds too, so that a mismatched database and blob store are detected.
identity = sa.Table("identity", metadata, sa.Column("store_id", sa.Text, primary_key=True))

# The only blobs that may be collected: those still being written, and those that were deleted.
loose_blobs = sa.Table(
    "loose_blobs",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
)

# Leases taken by backups. No blob is collected while one is current.
holds = sa.Table(
    "holds",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("until", sa.Double, nullable=False),
)

# Idempotency keys, each with the name of the resource that its call created.
requests = sa.Table(
    "requests",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("result", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False, index=True),
)

# A quota of 0 is none.
projects = sa.Table(
    "projects",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("max_running_jobs", sa.Integer, nullable=False, server_default="0"),
    sa.Column("max_stored_bytes", sa.BigInteger, nullable=False, server_default="0"),
    # Orders the projects by when a job of theirs last started: see jobs/fair_share.py.
    sa.Column("last_start", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("create_time", sa.Double, nullable=False),
)

# One row for each blob that a record names. A project's stored bytes are their sum.
blob_sizes = sa.Table(
    "blob_sizes",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Index("ix_blob_sizes_project", "project", "size"),
)

# The audit log. Its rows outlive everything that they name.
events = sa.Table(
    "events",
    metadata,
    _seq(),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Index("ix_events_project", "project", "seq"),
    sa.Index("ix_events_model", "project", "model", "seq"),
)

# In every table, `record` is the whole protobuf message, and `summary` the abridged one that lists return.
datasets = sa.Table(
    "datasets",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    _project(),
    sa.Column("data_hash", sa.Text, nullable=False, server_default=""),
    # A hash of the options that it was read with. Empty if no other upload may share it.
    sa.Column("reading", sa.Text, nullable=False, server_default=""),
    sa.Column("upload_time", sa.Double),  # of its latest upload; without one, it is never pruned
    sa.Index("ix_datasets_project", "project", "seq"),
    sa.Index("ix_datasets_hash", "project", "data_hash", "seq"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("state", sa.Integer, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("held", sa.Boolean, nullable=False),  # the current attempt has not released the job
    sa.Column("revision", sa.BigInteger, nullable=False),  # incremented by every change, for watchers
    sa.Column("resumes", sa.Integer, nullable=False),  # how often it was resumed after a cancel or a failure
    sa.Column("crashes", sa.Integer, nullable=False),  # worker crashes since its last checkpoint
    sa.Column("interruptions", sa.Integer, nullable=False),  # interruptions since its last checkpoint
    sa.Column("memory_bytes", sa.BigInteger, nullable=False),
    sa.Column("useful_threads", sa.Integer, nullable=False),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("validation_dataset", sa.Text, nullable=False),
    sa.Column("start_from", sa.Text, nullable=False),
    sa.Column("blob", sa.Text),  # its own copy of the checkpoint that it starts from, or a search's plan
    sa.Column("progress", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Column("caller", sa.Text, nullable=False, server_default=""),  # identifies the submitter's token
    sa.Column("turn", sa.BigInteger, nullable=False, server_default="0"),  # see jobs/queue.py
    # The next three are for searches: see jobs/brackets.py.
    sa.Column("parent", sa.Text, nullable=False, server_default=""),  # for a child, its search
    # For a child, its bracket's number until the trials end. For a search, the next bracket to queue.
    sa.Column("bracket", sa.Integer),
    # Set while a search's children run. The search's elapsed time is the current time minus this.
    sa.Column("origin", sa.Double),
    _project(),
    sa.Column("actor", sa.Text, nullable=False, server_default=""),  # who submitted it
    sa.Column("tags", sa.Text, nullable=False, server_default=""),  # see tags.py
    sa.Index("ix_jobs_parent", "parent", "seq"),
    sa.Index("ix_jobs_state", "state", "seq"),
    sa.Index("ix_jobs_queue", "state", "project", "turn", "seq"),
    sa.Index("ix_jobs_caller", "state", "project", "caller", "model", "turn"),
    # One for each kind of list.
    sa.Index("ix_jobs_project", "project", "parent", "seq"),
    sa.Index("ix_jobs_project_state", "project", "parent", "state", "seq"),
    sa.Index("ix_jobs_model", "project", "model", "parent", "seq"),
)

# Initial weights can be large, so they stay out of the job's row, which every progress report rewrites.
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
    sa.Column("tier", sa.Integer, nullable=False),  # the rank of its state on the leaderboard
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("blob", sa.Text),  # its result, for as long as the search may blend it
    sa.Column("record", sa.LargeBinary, nullable=False),
    sa.Index("ix_trials_rank", "job", "tier", "score", "number"),
    sa.Index("ix_trials_bracket", "job", "bracket"),
)

# The row outlives the model's versions, so that a number is never used twice.
models = sa.Table(
    "models",
    metadata,
    _seq(),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("last_number", sa.Integer, nullable=False),
    sa.Column("version_count", sa.Integer, nullable=False),
    sa.Column("create_time", sa.Double, nullable=False),
    _project(),
    sa.UniqueConstraint("project", "name", name="uq_models_name"),
    sa.Index("ix_models_project", "project", "seq"),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("summary", sa.LargeBinary, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    _project(),
    sa.Column("dataset", sa.Text, nullable=False, server_default=""),
    sa.Column("validation_dataset", sa.Text, nullable=False, server_default=""),
    sa.Column("tags", sa.Text, nullable=False, server_default=""),  # see tags.py
    sa.PrimaryKeyConstraint("project", "model", "number"),
)

# An alias points at the version of its newest promotion. A rollback deletes that promotion.
promotions = sa.Table(
    "promotions",
    metadata,
    _seq(),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("alias", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    _project(),
    # Only an alias's newest promotion has a canary: the number of the version that gets `share` of the calls.
    sa.Column("canary", sa.Integer),
    sa.Column("share", sa.Double),
    sa.Index("ix_promotions_alias", "project", "model", "alias", "seq"),
)

# For drift: histograms of the rows that each version recently predicted, summed over all replicas.
traffic = sa.Table(
    "traffic",
    metadata,
    _seq(),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("counts", sa.LargeBinary, nullable=False),
    sa.Column("update_time", sa.Double, nullable=False),
    _project(),
    sa.Index("ix_traffic_version", "project", "model", "number", "seq"),
)

# A model's prediction log. The row's lock serialises changes to its segments.
logs = sa.Table(
    "logs",
    metadata,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),  # a JSON array of column names
    sa.Column("keep", sa.Double, nullable=False),
    sa.Column("enable_time", sa.Double, nullable=False),  # since when it has had this key
    sa.Column("disable_time", sa.Double),
    sa.Column("dropped", sa.LargeBinary, nullable=False),  # a Log with only that field
    sa.Column("upkeep_due", sa.Double, nullable=False),  # moving it ahead claims the work for one replica
    sa.Column("scores_due", sa.Double, nullable=False),
    sa.Column("scores", sa.LargeBinary, nullable=False),  # the LiveScores that the gauges show
)

# Batches of one version's predictions or, under the number 0, of outcomes.
log_segments = sa.Table(
    "log_segments",
    metadata,
    sa.Column("blob", sa.Text, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),  # of its table in memory
    sa.Column("first_time", sa.Double, nullable=False),
    sa.Column("last_time", sa.Double, nullable=False),
    sa.Index("ix_log_segments_model", "project", "model", "first_time"),
)

# Hashes of keys that were just forgotten, and that some process may still hold unsaved rows of.
tombstones = sa.Table(
    "tombstones",
    metadata,
    _seq(),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("hashes", sa.LargeBinary, nullable=False),
)
