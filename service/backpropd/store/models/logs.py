"""The settings of prediction logs. Their rows are in `segments.py`."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backprop.text import quoted
from backpropd.config.names import Reference, checked
from backpropd.store.blobs.tensor_files import delete_with_blobs
from backpropd.store.database.interface import Database
from backpropd.store.database.schema import blob_sizes, log_segments, logs, tombstones
from backpropd.store.events import record_event
from backpropd.store.models.versions import lock_model, resolve
from backpropd.store.scope import Row, Scope

OUTCOMES = 0  # in place of a version's number, for a segment of outcomes

_DAY = 86_400
_DEFAULT_KEEP = 90 * _DAY


class LogSettings(NamedTuple):
    model: str
    key: tuple[str, ...]
    keep: float
    enable_time: float
    disable_time: float | None


@lru_cache(1024)
def key_columns(stored: str | None) -> tuple[str, ...]:
    return tuple(orjson.loads(stored)) if stored else ()


def of_log(table: sa.Table, scope: Scope, model: str) -> sa.ColumnElement[bool]:
    return scope.owns(table) & (table.c.model == model)


def find_log(connection: sa.Connection, scope: Scope, model: str, *, lock: bool = False) -> Row:
    """Raises NotFound if there is no such model, and FailedPrecondition if it has no log."""
    query = sa.select(logs).where(of_log(logs, scope, checked(model, "model")))
    if row := connection.execute(query.with_for_update() if lock else query).first():
        return row
    resolve(connection, scope, Reference(model), "model")
    raise FailedPrecondition(f"model {model!r} has no prediction log; an admin can enable it", "model")


def settings_of(row: Row) -> LogSettings:
    return LogSettings(row.model, key_columns(row.key), row.keep, row.enable_time, row.disable_time)


def delete_log(connection: sa.Connection, scope: Scope, model: str) -> None:
    connection.execute(sa.delete(logs).where(of_log(logs, scope, model)))  # first, for its lock
    connection.execute(sa.delete(tombstones).where(of_log(tombstones, scope, model)))
    delete_with_blobs(connection, log_segments, of_log(log_segments, scope, model))


class Logs:
    """One project's logs. Methods raise as `find_log` does."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._database = database
        self._scope = scope

    def enable(self, model: str, key: Sequence[str], keep: float | None) -> pb.Log:
        """What is empty or None stays as it is."""
        this_log = of_log(logs, self._scope, checked(model, "model"))
        with self._database.write(essential=True) as connection:
            lock_model(connection, self._scope, model)
            resolve(connection, self._scope, Reference(model), "model")
            row = connection.execute(sa.select(logs).where(this_log).with_for_update()).first()
            if row is None:
                row = self._create(connection, model, key)
            before = settings_of(row)
            after = before._replace(key=tuple(key) or before.key, keep=keep or before.keep, disable_time=None)
            if after.key != before.key:
                self._refuse_unless_empty(connection, before)
                after = after._replace(enable_time=time.time())
            if after != before:
                values = after._asdict() | {"key": orjson.dumps(after.key).decode()}
                connection.execute(
                    sa.update(logs).where(this_log).values(**values, upkeep_due=0, scores_due=0)
                )
                detail = f"by {quoted(*after.key)}, for {after.keep / _DAY:.4g} days"
                self._record(connection, pb.ACTION_ENABLE_LOG, model, detail)
            return self._get(connection, model)

    def disable(self, model: str, *, delete: bool) -> pb.Log:
        with self._database.write(essential=True) as connection:
            row = find_log(connection, self._scope, model, lock=True)
            if delete:
                delete_log(connection, self._scope, model)
                self._record(connection, pb.ACTION_DISABLE_LOG, model, "and deleted")
                return pb.Log(model=model)
            if row.disable_time is None:
                self._update(connection, model, disable_time=time.time())
                self._record(connection, pb.ACTION_DISABLE_LOG, model)
            return self._get(connection, model)

    def get(self, model: str) -> pb.Log:
        with self._database.read() as connection:
            return self._get(connection, model)

    def settings(self, model: str) -> LogSettings:
        with self._database.read() as connection:
            return settings_of(find_log(connection, self._scope, model))

    def count_dropped(self, model: str, by_cause: Mapping[str, int]) -> None:
        with self._database.write(synced=False) as connection:
            row = find_log(connection, self._scope, model, lock=True)
            total = Counter(dict(pb.Log.FromString(row.dropped).dropped)) + Counter(by_cause)
            self._update(connection, model, dropped=pb.Log(dropped=total).SerializeToString())

    def claim_scoring(self, model: str, seconds: float) -> bool:
        """Whether the gauges' scores are out of date. If so, they count as fresh for so many seconds."""
        now = time.time()
        due = sa.update(logs).where(of_log(logs, self._scope, model), logs.c.scores_due <= now)
        with self._database.write(synced=False) as connection:
            return bool(connection.execute(due.values(scores_due=now + seconds)).rowcount)

    def save_scores(self, model: str, scores: pb.LiveScores) -> None:
        """`scores` are by week."""
        with self._database.write(synced=False) as connection:
            self._update(connection, model, scores=scores.SerializeToString())

    def saved_scores(self, model: str) -> pb.LiveScores:
        with self._database.read() as connection:
            return pb.LiveScores.FromString(find_log(connection, self._scope, model).scores)

    def postpone_upkeep(self, model: str, seconds: float) -> None:
        with self._database.write(synced=False, essential=True) as connection:
            self._update(connection, model, upkeep_due=time.time() + seconds)

    def record_download(self, model: str) -> None:
        """Call this before the file leaves the server."""
        with self._database.write(essential=True) as connection:
            self._record(connection, pb.ACTION_DOWNLOAD, model, "its prediction log")

    def _create(self, connection: sa.Connection, model: str, key: Sequence[str]) -> Row:
        """A log that is still off."""
        if not key:
            raise InvalidArgument("give the key: the columns by which outcomes will name a row", "key")
        now = time.time()
        row = {
            "project": self._scope.project,
            "model": model,
            "key": orjson.dumps([*key]).decode(),
            "keep": _DEFAULT_KEEP,
            "enable_time": now,
            "disable_time": now,
            "dropped": b"",
            "upkeep_due": now,
            "scores_due": now,
            "scores": b"",
        }
        connection.execute(sa.insert(logs), row)
        return find_log(connection, self._scope, model)

    def _refuse_unless_empty(self, connection: sa.Connection, log: LogSettings) -> None:
        if connection.scalar(sa.select(sa.exists().where(of_log(log_segments, self._scope, log.model)))):
            problem = f"the log of {log.model!r} holds rows under the key {quoted(*log.key)}"
            raise FailedPrecondition(f"{problem}; to change the key, disable and delete the log first", "key")

    def _get(self, connection: sa.Connection, model: str) -> pb.Log:
        row = find_log(connection, self._scope, model)
        log = pb.Log(model=model, enabled=row.disable_time is None, key=key_columns(row.key), keep=row.keep)
        log.MergeFromString(row.dropped)
        totals = (
            sa.select(log_segments.c.number, sa.func.sum(log_segments.c.rows), sa.func.sum(blob_sizes.c.size))
            .where(of_log(log_segments, self._scope, model), blob_sizes.c.key == log_segments.c.blob)
            .group_by(log_segments.c.number)
        )
        for number, rows, size in connection.execute(totals):
            log.size_bytes += int(size)
            if number == OUTCOMES:
                log.outcome_count = int(rows)
            else:
                log.row_count += int(rows)
        return log

    def _update(self, connection: sa.Connection, model: str, **values: object) -> None:
        connection.execute(sa.update(logs).where(of_log(logs, self._scope, model)).values(**values))

    def _record(self, connection: sa.Connection, action: pb.Action, model: str, detail: str = "") -> None:
        record_event(connection, self._scope, action, model, model=model, detail=detail)


class LogSchedule:
    """The logs of all projects, for the server's own work on them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def claim_due(self, lease_seconds: float) -> tuple[str, str] | None:
        """The project and model of a log that needs upkeep. No replica gets it again during the lease."""
        now = time.time()
        due = sa.select(logs.c.project, logs.c.model).where(logs.c.upkeep_due <= now)
        with self._database.read() as connection:
            row = connection.execute(due.order_by(logs.c.upkeep_due).limit(1)).first()
        if row is None:
            return None
        claim = sa.update(logs).where(of_log(logs, Scope(row.project), row.model), logs.c.upkeep_due <= now)
        with self._database.write(synced=False, essential=True) as connection:
            is_ours = connection.execute(claim.values(upkeep_due=now + lease_seconds)).rowcount
        return (row.project, row.model) if is_ours else None

    def scores(self) -> list[tuple[str, pb.LiveScores]]:
        """Each log's project, and the scores that were last saved for it."""
        with self._database.read() as connection:
            rows = connection.execute(sa.select(logs.c.project, logs.c.scores))
            return [(project, pb.LiveScores.FromString(scores)) for project, scores in rows]
