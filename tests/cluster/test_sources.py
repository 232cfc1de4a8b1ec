"""Tables in a real bucket and a real database."""

import io
import re
import sys
from contextlib import closing, contextmanager

import adbc_driver_postgresql.dbapi as postgresql
import fsspec
import numpy as np
import pandas as pd
import pytest

import backprop
from tests.cluster.daemon import ROOT, run
from tests.cluster.network import Link
from tests.cluster.services import BUCKET, READER_KEY, SECRET_KEY
from tests.e2e.customers import INPUTS, customers
from tests.harness import Server, clean_environment, wait_until

TABLE = customers(2000)[[*INPUTS, "churn"]].assign(id=np.arange(2000))
TABLES = f"s3://{BUCKET}/tables"
QUICK = {"epochs": 3, "seed": 1, "drop": ["id"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory, services):
    """It has no keys, so only the client can reach the bucket."""
    without_keys = {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none"}
    with Server(tmp_path_factory.mktemp("server"), workers=1, env=without_keys) as started:
        yield started


@pytest.fixture(scope="module")
def bp(server):
    with server.client() as client:
        client.train(TABLE, "churn", model="churn", **QUICK).wait()
        yield client


@pytest.fixture
def s3(services, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    system = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    system.connect()  # before a test changes the keys
    yield system
    if system.exists(TABLES):
        system.rm(TABLES, recursive=True)


@contextmanager
def nothing_is_left(server, bp, folder):
    before = [dataset.name for dataset in bp.datasets.list()], len(bp.jobs.list())
    yield
    wait_until(lambda: not [path for path in server.data_dir.glob("scratch/**/*") if path.is_file()])
    assert ([dataset.name for dataset in bp.datasets.list()], len(bp.jobs.list())) == before
    assert not list(folder.iterdir())


@pytest.mark.parametrize("name", ["whole.csv", "parts", "parts/", "parts/half=*/*.parquet"])
def test_a_table_in_a_bucket_trains_and_scores(bp, s3, name):
    s3.pipe_file(f"{TABLES}/whole.csv", TABLE.to_csv(index=False).encode())
    s3.pipe_file(f"{TABLES}/parts/_SUCCESS", b"")
    for half in (0, 1):
        s3.pipe_file(f"{TABLES}/parts/half={half}/0.parquet", TABLE[1000 * half :][:1000].to_parquet())
    version = bp.train(f"{TABLES}/{name}", "churn", model="from-s3", **QUICK).wait()
    scored = bp.predict_to_file(
        version, f"{TABLES}/{name}", f"{TABLES}/out.parquet", keep=["id"], rejects=f"{TABLES}/bad.csv"
    )
    found = pd.read_parquet(io.BytesIO(s3.cat_file(f"{TABLES}/out.parquet")))
    assert scored.row_count == 2000 and list(found.id.astype(int)) == list(TABLE.id)
    assert list(found.prediction) == list(bp.predict(version, TABLE.assign(half=TABLE.id // 1000)).values)
    assert s3.cat_file(f"{TABLES}/bad.csv").count(b"\n") == 1


def test_a_folder_is_listed_anew_for_each_call(bp, s3):
    for count in (1, 2):
        s3.pipe_file(f"{TABLES}/days/{count}.parquet", TABLE.to_parquet())
        assert len(bp.predict("churn", f"{TABLES}/days")) == count * len(TABLE)


def test_what_the_bucket_refuses_is_named(bp, s3, monkeypatch):
    with pytest.raises(backprop.InvalidArgument, match=r"tables/none\.csv.*no such file"):
        bp.datasets.upload(f"{TABLES}/none.csv")
    with pytest.raises(backprop.InvalidArgument) as caught:
        bp.datasets.upload(f"s3://{READER_KEY}:{SECRET_KEY}@{BUCKET}/none.csv")
    assert SECRET_KEY not in str(caught.value)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    with pytest.raises(backprop.InvalidArgument, match=r"cannot write.*Denied"):
        bp.predict_to_file("churn", TABLE, f"{TABLES}/out.csv")


def test_a_bucket_that_goes_away_half_way_leaves_nothing_behind(
    server, bp, services, s3, tmp_path, monkeypatch
):
    content = pd.concat([TABLE] * 20).to_csv(index=False).encode()
    s3.pipe_file(f"{TABLES}/whole.csv", content)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with Link(services.s3.port) as link, nothing_is_left(server, bp, tmp_path):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")
        for call in (
            lambda: bp.train(f"{TABLES}/whole.csv", "churn", model="half"),
            lambda: bp.predict_to_file("churn", f"{TABLES}/whole.csv", f"{TABLES}/out.csv"),
        ):
            link.reply_bytes = len(content) // 2
            with pytest.raises(backprop.InvalidArgument, match="cannot read"):
                call()
            assert link.reply_bytes < 0
        link.cut()
        with pytest.raises(backprop.InvalidArgument, match="cannot write"):
            bp.predict_to_file("churn", TABLE, f"{TABLES}/out.csv")
    assert s3.find(TABLES) == [f"{BUCKET}/tables/whole.csv"]


@contextmanager
def query(url, sql):
    with postgresql.connect(url) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        yield cursor.fetch_record_batch()


@pytest.fixture(scope="module")
def database(services):
    url = services.postgresql.url
    with postgresql.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("customers", TABLE.astype({"joined": "M8[us]"}), mode="replace")
    return url


def test_a_query_trains_and_scores(bp, database, tmp_path):
    sql = """
        SELECT tenure::smallint, charges::numeric(10, 2), contract::varchar, town, paperless::boolean, joined,
               churn, id, md5(id::text)::uuid AS key
        FROM customers ORDER BY id"""
    with query(database, sql) as rows:
        version = bp.train(rows, "churn", model="from-sql", **QUICK).wait()
    kinds = {field.name: field.kind for field in version.signature.inputs}
    assert list(kinds.values()) == ["number", "number", "category", "category", "boolean", "date"]
    with query(database, sql) as rows:
        bp.predict_to_file(version, rows, tmp_path / "out.parquet", keep=["id", "key"], probabilities=True)
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert list(found.id) == list(TABLE.id) and found.key[0] == "cfcd2084-95d5-65ef-66e7-dff9f98764da"
    assert np.allclose(found.probability_Yes, bp.predict(version, TABLE).probabilities[:, 1], atol=1e-6)


def test_the_manuals_query_runs_as_written(server, bp, database, tmp_path):
    page = (ROOT / "docs/sources.md").read_text()
    code = re.search(r"```python\n(import os.*?)```", page, re.S)[1]
    run(
        sys.executable,
        "-c",
        code,
        cwd=tmp_path,
        env=clean_environment(BACKPROP_SERVER=server.address, DATABASE_URL=database),
    )
    assert sorted(pd.read_parquet(tmp_path / "scores.parquet").id) == list(TABLE.id)


def test_a_database_that_goes_away_half_way_leaves_nothing_behind(server, bp, services, database, tmp_path):
    sql = "SELECT customers.* FROM customers, generate_series(1, 400)"
    sent = []
    with Link(services.postgresql.port) as link, nothing_is_left(server, bp, tmp_path):
        url = database.replace(f":{services.postgresql.port}/", f":{link.port}/")
        progress = {"on_progress": lambda done, total: sent.append(done)}
        for call in (
            lambda rows: bp.train(rows, "churn", model="half", **progress),
            lambda rows: bp.predict_to_file("churn", rows, tmp_path / "out.csv", **progress),
        ):
            link.reply_bytes = 40 * 2**20
            sent.clear()
            with pytest.raises(backprop.InvalidArgument, match="Arrow stream"), query(url, sql) as rows:
                call(rows)
            assert sent
