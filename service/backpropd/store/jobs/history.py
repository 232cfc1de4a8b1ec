"""A job's epochs, packed so that a hundred thousand of them are read in milliseconds."""

import math
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.store.database.schema import epochs

# One SQL row holds a run of epochs, and a watcher gets about one full run in each message.
_MAX_RUN = 10_000
# A run shorter than this is extended in place. Otherwise a slow job would leave one row for each epoch.
_SHORT_RUN = 200
_EPOCH_BYTES = 32


def append(connection: sa.Connection, job: str, finished: Sequence[pb.Epoch]) -> None:
    """Store new epochs. Those already stored, which a resumed job repeats, are skipped."""
    if not finished:
        return
    newest = sa.select(epochs.c.last, epochs.c.rows).where(epochs.c.job == job)
    last, tail = connection.execute(newest.order_by(epochs.c.last.desc()).limit(1)).first() or (0, b"")
    new = [
        (
            epoch.epoch,
            epoch.train_loss,
            epoch.validation_loss if epoch.HasField("validation_loss") else math.nan,
            epoch.metric if epoch.HasField("metric") else math.nan,
        )
        for epoch in finished
        if epoch.epoch > last
    ]
    table = np.array(new, "<f8")
    if new and 0 < len(tail) < _SHORT_RUN * _EPOCH_BYTES:
        connection.execute(sa.delete(epochs).where(epochs.c.job == job, epochs.c.last == last))
        table = np.concatenate([_unpack(tail), table])
    for start in range(0, len(table), _MAX_RUN):
        run = table[start : start + _MAX_RUN]
        row = {"job": job, "last": int(run[-1, 0]), "rows": run.tobytes()}
        connection.execute(sa.insert(epochs), row)


def clear(connection: sa.Connection, job: str) -> None:
    connection.execute(sa.delete(epochs).where(epochs.c.job == job))


def read(connection: sa.Connection, job: str, after: int, *, whole: bool) -> tuple[Array, bool]:
    """Rows of (epoch, training loss, validation loss, metric), and whether more are stored."""
    query = sa.select(epochs.c.rows).where(epochs.c.job == job, epochs.c.last > after).order_by(epochs.c.last)
    runs: list[bytes] = []
    size = 0
    more = False
    with connection.execute(query.execution_options(yield_per=100)) as result:
        for (run,) in result:
            if not whole and size >= _MAX_RUN * _EPOCH_BYTES:
                more = True
                break
            runs.append(run)
            size += len(run)
    table = _unpack(b"".join(runs))
    return table[table[:, 0] > after], more


def _unpack(rows: bytes) -> Array:
    return np.frombuffer(rows, "<f8").reshape(-1, 4)


def to_epochs(table: Array) -> list[pb.Epoch]:
    return [
        pb.Epoch(
            epoch=int(epoch),
            train_loss=train,
            validation_loss=None if math.isnan(validation) else validation,
            metric=None if math.isnan(metric) else metric,
        )
        for epoch, train, validation, metric in table.tolist()
    ]
