"""How PostgreSQL and S3 fail. A fault that will pass is Unavailable, so that no job fails by it."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from threading import Barrier

import pytest
import sqlalchemy as sa

import backprop
from backprop.errors import FailedPrecondition, ResourceExhausted, Unavailable
from backpropd.config.settings import Location
from backpropd.store import Store
from backpropd.store.blobs import bucket
from backpropd.store.blobs.bucket import Bucket
from backpropd.store.database import schema
from backpropd.store.database.interface import open_database
from backpropd.store.database.upgrade import migrate
from backpropd.store.jobs.attempts import MAX_INTERRUPTIONS
from tests.cluster.network import Link, s3_answering
from tests.cluster.services import Standby
from tests.e2e.tables import QUICK, blobs
from tests.harness import wait_until

HOLD = sa.insert(schema.holds).values(name="hold", until=0)


@pytest.fixture
def database(backend):
    with closing(open_database(backend["database_url"])) as database:
        migrate(database)
        yield database


def test_stores_that_are_prepared_together_agree_on_one(backend, tmp_path):
    location = Location(tmp_path, backend["database_url"], backend["blob_url"])
    together = Barrier(8)

    def prepare(_):
        with closing(Store(location, tmp_path)) as store:
            together.wait()
            store.prepare()
            with store.database.read() as connection:
                return tuple(connection.scalars(sa.select(schema.identity)))

    with ThreadPoolExecutor(together.parties) as pool:
        [identities] = set(pool.map(prepare, range(together.parties)))
    assert len(identities) == 1


def test_a_writer_that_freezes_loses_its_locks(database):
    with pytest.raises(Unavailable), database.write() as frozen:
        frozen.execute(HOLD)
        with database.write() as other:
            other.execute(HOLD)
    with database.read() as connection:
        assert connection.scalars(sa.select(schema.holds.c.name)).all() == ["hold"]


def test_a_connection_to_a_server_that_became_a_standby_is_given_up(database):
    with database.write() as connection:
        connection.exec_driver_sql("SET default_transaction_read_only = on")
    with pytest.raises(Unavailable), database.write() as connection:
        connection.execute(HOLD)
    with database.write() as connection:
        connection.execute(HOLD)


def test_of_several_hosts_the_one_that_takes_writes_is_used(services, backend, tmp_path):
    standby = Standby(tmp_path / "standby", services.postgresql)
    try:
        standby.start()
        url = backend["database_url"].replace("@", f"@127.0.0.1:1,127.0.0.1:{standby.port},")
        with closing(open_database(url)) as database:
            migrate(database)
        with (
            closing(open_database(f"{url}&target_session_attrs=standby")) as database,
            database.read() as asked,
        ):
            assert asked.scalar(sa.select(sa.func.pg_is_in_recovery()))
    finally:
        standby.kill()


def test_pg_variables_are_heeded(services, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c search_path=given")
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "17")
    with closing(open_database(services.postgresql.url)) as database, database.read() as reading:
        assert reading.scalar(sa.text("SHOW search_path")) == "given"
        assert reading.scalar(sa.text("SHOW idle_in_transaction_session_timeout")) == "5s"
        assert reading.connection.driver_connection.info.get_parameters()["connect_timeout"] == "17"


@pytest.mark.parametrize("theirs", ["0001", "f00d"])
def test_another_applications_migrations_are_not_taken_for_ours(services, backend, theirs):
    execute = services.postgresql.execute
    other = f"other_{theirs}"
    execute(f"CREATE SCHEMA {other}")
    execute(f"CREATE TABLE {other}.alembic_version AS SELECT '{theirs}' AS version_num")
    shared = f"{services.postgresql.url}&options=-csearch_path%3D{other}"
    with closing(open_database(shared)) as database, pytest.raises(FailedPrecondition, match="of its own"):
        migrate(database)
    with closing(open_database(f"{backend['database_url']},{other}")) as database:
        migrate(database)
        migrate(database)
        with database.write() as connection:
            connection.execute(HOLD)
    assert execute(f"SELECT * FROM {other}.alembic_version") == [(theirs,)]


def test_a_download_that_breaks_off_is_never_taken_for_whole(services, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "_RETRY_TIMEOUT", timedelta(seconds=0.5))
    content = os.urandom(24 * 2**20)  # uploaded in parts
    (tmp_path / "large").write_bytes(content)
    with Link(services.s3.port) as link:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")
        relayed = Bucket(backend["blob_url"], tmp_path)
        relayed.add("large", tmp_path / "large")
        with relayed.fetch("large") as file:
            assert file.read_bytes() == content
        link.reply_bytes = len(content) // 2
        with pytest.raises(Unavailable), relayed.fetch("large"):
            pass


def test_a_blob_that_scratch_space_cannot_hold_is_refused_at_once(backend, tmp_path, monkeypatch):
    (tmp_path / "large").write_bytes(bytes(3 * 2**20))
    blobs = Bucket(backend["blob_url"], tmp_path)
    blobs.add("large", tmp_path / "large")
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2 * 2**20))
    with pytest.raises(ResourceExhausted, match="3 MiB of scratch space, and 2 MiB"), blobs.fetch("large"):
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / "large"]


def test_a_missing_bucket_is_not_a_missing_blob(backend, tmp_path):
    with pytest.raises(FileNotFoundError), Bucket(backend["blob_url"], tmp_path).fetch("absent"):
        pass
    with pytest.raises(Unavailable, match="bucket"), Bucket("s3://absent", tmp_path).fetch("absent"):
        pass


def test_an_upload_may_take_longer_than_a_download_may_be_silent(services, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "_IDLE_TIMEOUT", timedelta(seconds=0.3))
    (tmp_path / "large").write_bytes(bytes(12 * 2**20))
    with Link(services.s3.port) as link:
        link.bytes_per_second = 5 * 2**20
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")
        Bucket(backend["blob_url"], tmp_path).add("large", tmp_path / "large")
    monkeypatch.undo()
    with Bucket(backend["blob_url"], tmp_path).fetch("large") as file:
        assert file.stat().st_size == 12 * 2**20


@pytest.fixture
def s3(services, monkeypatch):
    with s3_answering(services.s3.port) as gateway:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.url)
        yield gateway


def test_slow_down_is_waited_out(s3, backend, tmp_path):
    (tmp_path / "small").write_text("content")
    until = time.monotonic() + 2
    s3.refusal = lambda method: (503, "SlowDown") if time.monotonic() < until else None
    Bucket(backend["blob_url"], tmp_path).add("small", tmp_path / "small")
    assert time.monotonic() > until


@pytest.mark.parametrize("megabytes", [0, 6])
@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        ((507, "XMinioStorageFull"), ResourceExhausted, "full"),
        ((403, "QuotaExceeded"), ResourceExhausted, "full"),
        ((403, "AccessDenied"), FailedPrecondition, "PutObject"),
        ((400, "ExpiredToken"), Unavailable, "400 ExpiredToken"),
        ((500, "InternalError"), Unavailable, "500 InternalError"),
    ],
)
def test_a_refused_write_keeps_its_cause(s3, backend, tmp_path, monkeypatch, megabytes, answer, kind, words):
    monkeypatch.setattr(bucket, "_RETRY_TIMEOUT", timedelta(seconds=0.1))
    (tmp_path / "file").write_bytes(bytes(megabytes * 2**20))
    s3.refusal = lambda method: answer if method == "PUT" else None
    with pytest.raises(kind, match=words):
        Bucket(backend["blob_url"], tmp_path).add("file", tmp_path / "file")


def test_a_job_ends_with_the_cause_if_its_writes_never_get_through(s3, start, backend):
    server = start(**backend, workers=1)
    with server.client() as bp:
        dataset = bp.datasets.upload(blobs())
        s3.refusal = lambda method: (403, "AccessDenied") if method == "PUT" else None
        job = bp.train(dataset, "label", model="denied", **QUICK)
        with pytest.raises(backprop.JobFailed, match="right to PutObject"):
            job.wait(60)

        s3.refusal = lambda method: (400, "KMS.DisabledException") if method == "PUT" else None
        job.resume()
        wait_until(lambda: server.log("job interrupted"))
        with closing(open_database(backend["database_url"])) as database:
            counted = sa.update(schema.jobs).where(schema.jobs.c.interruptions > 0)

            def skip_ahead():
                with database.write() as connection:
                    return connection.execute(counted.values(interruptions=MAX_INTERRUPTIONS - 1)).rowcount

            wait_until(skip_ahead)
        with pytest.raises(backprop.JobFailed, match=r"cut off 25 times.*400 KMS.DisabledException"):
            job.wait(60)

        s3.refusal = lambda method: None
        assert job.resume().wait(60).name == "denied@1"
