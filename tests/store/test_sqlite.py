"""Behaviour that only SQLite has."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from backprop import v1 as pb
from backprop.errors import DataLoss, FailedPrecondition, ResourceExhausted, Unavailable
from backpropd.config.settings import Location
from backpropd.store.admin.data_folder import locked_store
from backpropd.store.database import schema, sqlite
from backpropd.store.disk import PIECE_BYTES, RESERVE_BYTES, RESERVE_FILE, Reserve
from tests.store.records import WEIGHTS, add_dataset, add_job, begin, own, succeed
from tests.store.test_migrations import FIRST

HOLD = sa.insert(schema.holds).values(name="hold", until=0)


@pytest.fixture
def store(tmp_path):
    with locked_store(Location(tmp_path)) as store:
        yield store


@pytest.mark.parametrize("made_by", ["this release", "the first"])
def test_a_deleted_history_gives_its_space_back_and_takes_none_meanwhile(tmp_path, made_by):
    def size():
        return sum(file.stat().st_size for file in tmp_path.glob("backprop.db*")) / 2**20

    if made_by == "the first":
        shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True)
    with locked_store(Location(tmp_path)) as store:
        jobs = [add_job(store) for _ in range(2)]
        for job, runs in zip(jobs, (100, 3), strict=True):  # a million epochs, and some to be moved
            for run in range(runs):
                with store.database.write(synced=False) as connection:
                    row = {"job": job.name, "last": run + 1, "rows": np.ones((10_000, 4)).tobytes()}
                    connection.execute(sa.insert(schema.epochs), row)
        before = size()
        own(store).jobs.cancel(jobs[0].name)
        own(store).jobs.delete(jobs[0].name)
        assert 30 < size() < before + 1
        store.collect(60)
        assert size() < 10  # the log keeps 8
        assert own(store).jobs.history(jobs[1].name).sum() == 120_000


def test_a_program_that_takes_all_released_space_gets_only_half_of_the_reserve(disk):
    reserve = Reserve(disk.outside)
    reserve.create()
    disk.fill()
    for _ in range(20):
        with reserve.released(sure_to_be_needed=False):
            disk.fill()
    assert (disk.outside / RESERVE_FILE).stat().st_size == RESERVE_BYTES // 2
    reserve.note_failed_write()
    with reserve.released(sure_to_be_needed=False):
        assert disk.free_bytes() == 2 * PIECE_BYTES
    with pytest.raises(ResourceExhausted), reserve.untouched():
        pass
    disk.empty()
    with reserve.untouched():
        assert (disk.outside / RESERVE_FILE).stat().st_size == RESERVE_BYTES


def test_a_padded_log_is_recovered_after_a_crash(store, tmp_path, tmp_path_factory):
    job = add_job(store)
    assert (tmp_path / "backprop.db-wal").stat().st_size == sqlite._LOG_BYTES
    crashed = shutil.copytree(tmp_path, tmp_path_factory.mktemp("crashed"), dirs_exist_ok=True)
    with locked_store(Location(crashed)) as recovered, recovered.database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert own(recovered).jobs.get(job.name).create_time == job.create_time


def test_no_other_process_writes_until_a_commit_and_its_checkpoint_are_over(store, tmp_path, monkeypatch):
    """The other process has committed, so it holds none of SQLite's locks, as during a checkpoint."""
    script = (
        "import pathlib, sys; from backpropd.store.database.sqlite import Sqlite\n"
        "with Sqlite(pathlib.Path(sys.argv[1])).write() as connection:\n"
        "    connection.commit(); print(flush=True); sys.stdin.read()"
    )
    monkeypatch.setattr(sqlite, "_LOCK_TIMEOUT_SECONDS", 0.05)
    command = [sys.executable, "-c", script, tmp_path / "backprop.db"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as other:
        assert other.stdout.readline()
        with pytest.raises(Unavailable, match="locked"), store.database.write():
            pass
        other.kill()
    with store.database.write() as connection:
        connection.execute(HOLD)


def test_no_statement_needs_the_returning_clause_that_sqlite_lacks_before_3_35(store):
    statements = []
    engine = store.database._engine
    engine.dialect.insert_returning = False  # as SQLAlchemy does by itself there
    sa.event.listen(
        engine, "before_cursor_execute", lambda _, __, statement, *___: statements.append(statement)
    )
    job = add_job(store)
    attempt = begin(store, job)
    attempt.save_checkpoint(WEIGHTS, pb.Progress())
    own(store).models.delete_version(succeed(attempt))
    own(store).jobs.delete(job.name)
    own(store).datasets.delete(add_dataset(store).name)
    assert statements
    assert not [statement for statement in statements if "RETURNING" in statement]


def test_a_sqlite_that_is_too_old_is_refused_by_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(FailedPrecondition, match=r"3\.24"), locked_store(Location(tmp_path)):
        pass


def test_a_permanent_fault_is_not_reported_as_unavailable(store, tmp_path_factory):
    with pytest.raises(sa.exc.OperationalError, match="syntax"), store.database.write() as connection:
        connection.exec_driver_sql("NO SUCH STATEMENT")
    folder = tmp_path_factory.mktemp("damaged")
    (folder / "backprop.db").write_text("not a database" * 100)
    with pytest.raises(DataLoss, match="damaged"), locked_store(Location(folder)):
        pass


def test_another_applications_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "backprop.db")) as other:
        other.execute("CREATE TABLE alembic_version AS SELECT 'f00d' AS version_num")
    with pytest.raises(FailedPrecondition, match="another application"), locked_store(Location(tmp_path)):
        pass
