"""How PostgreSQL and S3 fail. A fault that will pass is Unavailable, so that no job fails by it."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
import sqlalchemy as sa

from backprop.errors import Unavailable
from backpropd.config.settings import Location
from backpropd.store import Store, schema
from backpropd.store.bucket import Bucket
from backpropd.store.database import Database
from tests.cluster.network import Link

HOLD = sa.insert(schema.holds).values(name="hold", until=0)


@pytest.fixture
def database(backend):
    with closing(Database(backend["database_url"])) as database:
        database.migrate()
        yield database


def test_stores_that_are_prepared_together_agree_on_one(backend, tmp_path):
    location, together = Location(tmp_path, backend["database_url"], backend["blob_url"]), Barrier(8)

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


def test_a_url_may_name_several_hosts(backend):
    url = backend["database_url"].replace("@", "@127.0.0.1:1,")
    with closing(Database(f"{url}&target_session_attrs=read-write")) as database, database.read() as reading:
        assert reading.scalar(sa.select(1)) == 1


def test_a_download_that_breaks_off_is_never_taken_for_whole(services, backend, tmp_path, monkeypatch):
    content = os.urandom(24 * 2**20)  # uploaded in parts
    (tmp_path / "large").write_bytes(content)
    with Link(services.s3.port) as link:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")
        bucket = Bucket(backend["blob_url"], tmp_path)
        bucket.add("large", tmp_path / "large")
        with bucket.fetch("large") as file:
            assert file.read_bytes() == content
        link.reply_bytes = len(content) // 2
        with pytest.raises(Unavailable), bucket.fetch("large"):
            pass


def test_a_missing_bucket_is_not_a_missing_blob(backend, tmp_path):
    with pytest.raises(FileNotFoundError), Bucket(backend["blob_url"], tmp_path).fetch("absent"):
        pass
    with pytest.raises(Unavailable, match="bucket"), Bucket("s3://absent", tmp_path).fetch("absent"):
        pass
