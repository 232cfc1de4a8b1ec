"""Tables behind URLs and in Arrow streams. tests/cluster has them in real S3 and PostgreSQL servers."""

import asyncio
import base64
import io
import sys
import traceback
from pathlib import Path

import duckdb
import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import backprop
from backprop.cli import backprop as command
from backprop.data.sources import source_of
from backprop.data.urls import shown
from tests.e2e.customers import INPUTS, customers, train
from tests.harness import wait_until
from tests.web_server import WebServer

TABLE = customers()[[*INPUTS, "churn"]]
CSV = TABLE.to_csv(index=False).encode()
SECRET = "hunter2"


@pytest.fixture(scope="module")
def version(bp):
    return train(bp, "sourced", seed=1)


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with WebServer() as server:
        server.files["/table.csv"] = CSV
        yield server


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    yield system
    system.rm("/", recursive=True)


def leftovers(server):
    return [path for path in server.data_dir.glob("scratch/**/*") if path.is_file()]


def test_every_call_that_takes_a_path_takes_a_url(bp, web, version, tmp_path):
    url = f"{web.url}/table.csv"
    (local := tmp_path / "table.csv").write_bytes(CSV)
    options = {"model": "from-web", "epochs": 3, "seed": 1}
    first = bp.train(url, "churn", validation=url, **options).wait()
    assert first.fingerprint == bp.train(local, "churn", validation=local, **options).wait().fingerprint
    assert bp.retrain(first, url).wait().lineage.data_hash == first.lineage.data_hash
    assert np.array_equal(bp.predict(version, url).probabilities, bp.predict(version, local).probabilities)
    assert bp.evaluate(version, url).metrics == bp.evaluate(version, local).metrics
    assert len(bp.compare([version, first], url).evaluations) == 2
    assert bp.drift(version, url).row_count == len(TABLE)

    assert version.export(f"{web.url}/m.safetensors?sig=1") == f"{web.url}/m.safetensors?sig=1"
    assert bp.models.import_file(f"{web.url}/m.safetensors", model="copy").fingerprint == version.fingerprint
    bp.datasets.download(first.lineage.dataset, f"{web.url}/back.parquet")
    assert len(pd.read_parquet(io.BytesIO(web.files["/back.parquet"]))) == len(TABLE)


def test_the_async_client_reads_and_writes_urls(server, web, version):
    async def score():
        async with backprop.AsyncClient(server.address) as bp:
            return await bp.predict_to_file(version.name, f"{web.url}/table.csv", f"{web.url}/out.csv")

    assert asyncio.run(score()).row_count == len(TABLE) == web.files["/out.csv"].count(b"\n") - 1


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("pattern", "years"),
    [("", [1, 2, 10]), ("/", [1, 2, 10]), ("/**/*.parquet", [1, 2, 10]), ("/year=1*", [1, 10])],
)
def test_a_folder_or_a_glob_is_one_table(bp, memory, tmp_path, version, remote, pattern, years):
    root = "memory://lake/t" if remote else str(tmp_path)
    for year in (1, 2, 10):
        with fsspec.open(f"{root}/year={year}/part-0.parquet", "wb") as file:
            TABLE.to_parquet(file)
    with fsspec.open(f"{root}/_SUCCESS", "wb") as file:
        file.write(b"done")
    kept = bp.predict(version, root + pattern, keep=["year"]).kept["year"]
    assert kept == [year for year in sorted(map(str, years)) for _ in range(len(TABLE))]


@pytest.mark.parametrize(
    ("stray", "path", "words"),
    [
        ("notes.txt", "t", r"only Parquet files.*notes\.txt"),
        ("_delta_log/0.json", "t/*.parquet", "Delta"),
        ("_SUCCESS", "t/*.csv", "no such file"),
        ("_SUCCESS", "other", "no such file"),
    ],
)
def test_a_remote_folder_that_is_no_table_is_refused(bp, memory, stray, path, words):
    memory.pipe({"/lake/t/0.parquet": TABLE.to_parquet(), f"/lake/t/{stray}": b"text"})
    with pytest.raises(backprop.InvalidArgument, match=words):
        bp.datasets.upload(f"memory://lake/{path}")


def test_a_name_that_looks_like_a_glob_is_that_file(bp, memory, tmp_path):
    (tmp_path / "a[1].csv").write_bytes(CSV)
    memory.pipe_file("/a[1].csv", CSV)
    for path in (tmp_path / "a[1].csv", "memory://a[1].csv"):
        assert bp.datasets.upload(path).row_count == len(TABLE)


def test_credentials_reach_the_web_server_as_written_and_nothing_else(bp, server, web, version):
    query = f"?sig={SECRET}%2F%3D&a=%7E"
    web.files["/own.csv"] = CSV + CSV.partition(b"\n")[2]
    web.broken.add("/table.csv")
    base = f"http://me:{SECRET}@{web.address}"
    assert bp.datasets.upload(f"{base}/own.csv{query}").display_name == "own.csv"
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert web.requests[-1] == (f"/own.csv{query}", basic)

    texts = []
    for name, words in (("table.csv", "cannot read"), ("none.csv", "404"), ("secret.csv", "403")):
        url = f"{base}/{name}{query}"
        with pytest.raises(backprop.InvalidArgument, match=words) as caught:
            bp.datasets.upload(url)
        texts += traceback.format_exception(caught.value)
    for words in (
        ["train", f"{base}/own.csv{query}", "--target", "churn", "--model", "signed", "--epochs", "1"],
        ["predict", "sourced", f"{base}/own.csv", "--output", f"{base}/out.csv{query}", "--json"],
        ["models", "export", "sourced", f"{base}/m.onnx{query}"],
        ["describe", "sourced", "--svg", f"{base}/m.svg{query}"],
    ):
        result = CliRunner().invoke(command, [*words, "--server", server.address], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        texts.append(result.output)
    assert {"/out.csv", "/m.onnx", "/m.svg"} <= web.files.keys()
    assert SECRET not in "".join(texts) + server.log_file.read_text()


@given(
    st.text("/:@?#&=%+a1", max_size=4).map(lambda marks: f"x{marks}"),
    st.sampled_from(
        ["s3://key:{}@bucket/t.csv", "https://host:443/t.csv?mail=a@b&sig={}", "ftp://u:{}@h:21/t"]
    ),
    st.booleans(),
)
def test_no_secret_is_shown_whatever_marks_it_holds(marks, form, is_first):
    assert SECRET not in shown(form.format(SECRET + marks if is_first else marks + SECRET))


def test_a_missing_package_is_named(bp, monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(backprop.FailedPrecondition, match=r"pip install 'fsspec\[http\]'"):
        bp.datasets.upload("http://127.0.0.1:1/table.csv")
    with pytest.raises(backprop.FailedPrecondition, match="pip install s3fs"):
        bp.datasets.upload("s3://bucket/table.csv")


def failing_stream():
    table = pa.Table.from_pandas(pd.concat([TABLE] * 100), preserve_index=False)

    def batches():
        yield from table.to_batches()
        raise ConnectionResetError("the warehouse hung up")

    return pa.RecordBatchReader.from_batches(table.schema, batches())


@pytest.mark.parametrize("source", ["web", "stream"])
def test_a_source_that_breaks_half_way_leaves_nothing_behind(start_server, web, tmp_path, source):
    server = start_server()
    web.files["/table.csv"] = CSV + 100 * CSV.partition(b"\n")[2]
    web.broken.add("/table.csv")
    broken = failing_stream if source == "stream" else lambda: f"{web.url}/table.csv"
    with server.client() as bp:
        version = train(bp, "m")
        stored = [dataset.name for dataset in bp.datasets.list()]
        for call in (
            lambda: bp.train(broken(), "churn", model="half"),
            lambda: bp.train(TABLE[:200], "churn", validation=broken(), model="half"),
            lambda: bp.predict_to_file("m", broken(), tmp_path / "out.parquet", rejects=tmp_path / "bad.csv"),
        ):
            with pytest.raises(backprop.InvalidArgument, match="cannot read"):
                call()
        wait_until(lambda: not leftovers(server))
        assert [dataset.name for dataset in bp.datasets.list()] == stored and len(bp.jobs.list()) == 1
        assert not list(tmp_path.iterdir())
        bp.predict(version, TABLE)
        assert wait_until(lambda: bp.drift(version).row_count) == len(TABLE)


def test_a_destination_that_breaks_is_an_error(bp, web, version, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    web.broken.add("/out.csv")
    with pytest.raises(backprop.InvalidArgument, match="cannot write"):
        bp.predict_to_file(version, TABLE, f"{web.url}/out.csv")
    assert "/out.csv" not in web.files and not list(tmp_path.iterdir())


def test_a_file_system_that_is_no_object_store_gets_whole_files_too(bp, version, tmp_path, monkeypatch):
    (path := tmp_path / "out.csv").write_text("yesterday")

    def copy_half(self, source, target):
        Path(target).write_bytes(Path(source).read_bytes()[:100])
        raise ConnectionResetError("it hung up")

    with monkeypatch.context() as patch, pytest.raises(backprop.InvalidArgument, match="it hung up"):
        patch.setattr("fsspec.implementations.local.LocalFileSystem.put_file", copy_half)
        bp.predict_to_file(version, TABLE, path.as_uri())
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "yesterday"
    bp.predict_to_file(version, TABLE, path.as_uri())
    assert list(tmp_path.iterdir()) == [path] and len(pd.read_csv(path)) == len(TABLE)


def test_a_streams_texts_are_sent_once():
    texts = pa.array([f"a text too long to be inline {n}" for n in range(100_000)], pa.string_view())
    stream = in_batches(10_000)(pa.table({"text": texts}))
    assert len(source_of(stream).read()) < 1.5 * 100_000 * len(texts[-1].as_py())


def in_batches(rows):
    return lambda table: pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))


@pytest.mark.parametrize(
    "stream_of",
    [in_batches(1), in_batches(10**6), duckdb.from_arrow, lambda table: pl.from_arrow(table).lazy()],
    ids=["single rows", "one batch", "duckdb", "polars"],
)
def test_a_stream_is_read_like_its_table(bp, version, stream_of):
    table = pa.Table.from_pandas(TABLE, preserve_index=False)
    assert bp.datasets.upload(stream_of(table)).data_hash == bp.datasets.upload(table).data_hash
    answer = bp.predict(version, stream_of(table), keep=["churn"])
    assert np.allclose(answer.probabilities, bp.predict(version, table).probabilities, atol=1e-6)
    assert answer.kept["churn"] == list(TABLE.churn)


def test_a_stream_is_sent_while_it_is_read_and_its_dictionaries_are_categories(bp):
    sent = []
    seen = []

    def batches():
        for start in range(5):
            seen.append(len(sent))
            shops = pa.array(np.arange(30_000) % 7 + start).dictionary_encode()
            yield pa.record_batch({"shop": shops, "x": np.arange(30_000.0) % 11})

    schema = pa.schema({"shop": pa.dictionary(pa.int32(), pa.int64()), "x": pa.float64()})
    stream = pa.RecordBatchReader.from_batches(schema, batches())
    dataset = bp.datasets.upload(stream, on_progress=lambda done, total: sent.append(done))
    assert seen == sorted(set(seen))
    assert (dataset.row_count, dataset.columns[0].kind, dataset.columns[0].distinct) == (
        150_000,
        "category",
        11,
    )


def test_a_stream_without_rows_is_refused(bp, version):
    for call in (bp.datasets.upload, lambda rows: bp.predict(version, rows)):
        with pytest.raises(backprop.InvalidArgument, match="no data"):
            call(duckdb.sql("SELECT 1 AS x WHERE false"))
