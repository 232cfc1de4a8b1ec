import gzip
import threading

import grpc
import numpy as np
import pytest

import backprop
from backprop import v1 as pb
from backprop.v1.dataset_pb2_grpc import DatasetServiceStub
from backprop.v1.job_pb2_grpc import JobServiceStub
from backprop.v1.prediction_pb2_grpc import PredictionServiceStub
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import Server, backpropd, wait_until

LIMITS = {
    "upload_bytes": 1_000_000,
    "columns": 20,
    "categories": 30,
    "classes": 5,
    "parameters": 5_000_000,
    "layers": 4,
    "message_bytes": 5_000_000,
    "queued_jobs": 1,
    "streams": 3,
    "stream_idle_seconds": 1,
    "job_seconds": 2,
    "live_networks": 1,
    "live_parameters": 100,
}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    flags = {f"max_{name}": value for name, value in LIMITS.items()}
    with Server(tmp_path_factory.mktemp("strict"), workers=1, **flags) as server:
        yield server


@pytest.fixture(scope="module")
def bp(strict):
    with strict.client() as client:
        yield client


def refused_by(flag):
    return pytest.raises(backprop.ResourceExhausted, match=f"--max-{flag}")


@pytest.mark.parametrize(
    ("table", "flag"),
    [
        (np.ones((50_000, 4)), "upload-bytes"),
        (blobs(10, 21), "columns"),
        ({"city": [f"c{row % 31}" for row in range(620)], "y": np.arange(620.0) % 7}, "categories"),
    ],
)
def test_a_table_past_a_limit_is_refused(bp, table, flag):
    with refused_by(flag):
        bp.datasets.upload(table)


def test_a_small_file_that_expands_past_the_limit_is_refused(bp, tmp_path):
    (tmp_path / "small.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 5_000_000))
    with refused_by("upload-bytes"):
        bp.datasets.upload(tmp_path / "small.csv.gz")


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"hidden": [3000, 3000]}, "parameters"),
        ({"hidden": [2] * 5}, "layers"),
        ({"target": "many"}, "classes"),
    ],
)
def test_a_job_past_a_limit_is_refused_and_its_upload_removed(bp, options, flag):
    before = len(bp.datasets.list())
    with refused_by(flag):
        bp.train(blobs() | {"many": list("abcdefghij") * 20}, **{"target": "label", "model": "big"} | options)
    assert len(bp.datasets.list()) == before


def test_a_job_that_would_not_fit_in_memory_is_refused(start_server):
    with start_server(workers=0, max_job_memory_bytes=1000).client() as bp, refused_by("job-memory-bytes"):
        bp.train(blobs(), "label", model="hungry")


def test_the_queue_the_streams_and_a_jobs_time_are_bounded(strict, bp):
    dataset = bp.datasets.upload(blobs())
    endless = bp.train(dataset, "label", model="endless", **ENDLESS)
    wait_until(lambda: endless.refresh().state == "running")
    queued = bp.train(dataset, "label", model="queued", **QUICK)
    with refused_by("queued-jobs"):
        bp.train(dataset, "label", model="one-too-many", **QUICK)

    with strict.channel() as channel:
        watches = [JobServiceStub(channel).WatchJob(pb.WatchJobRequest(name=queued.name)) for _ in range(3)]
        assert all(next(watch).job.queue_position == 1 for watch in watches)
        with refused_by("streams"):
            next(queued.watch())
    with pytest.raises(backprop.JobFailed, match="--max-job-seconds"):
        wait_until(lambda: endless.refresh().done) and endless.wait()
    assert bp.jobs.checkpoints(endless.name), "its work is kept"


def test_live_networks_are_bounded(bp):
    with refused_by("live-parameters"), bp.learn("live", inputs=10, outputs=10):
        pass
    with (
        bp.learn("live", inputs=2, outputs=1),
        refused_by("live-networks"),
        bp.learn("live", inputs=2, outputs=1),
    ):
        pass


def test_uploads_under_way_share_a_bounded_space(start_server):
    server = start_server(workers=0, max_upload_bytes=1000)
    release = threading.Event()

    def unfinished():
        yield pb.UploadDatasetRequest(chunk=b"1" * 900)
        release.wait()

    with server.channel() as channel:
        calls = [DatasetServiceStub(channel).UploadDataset.future(unfinished()) for _ in range(5)]
        [refused] = wait_until(lambda: [call for call in calls if call.done()])
        release.set()
    assert "4,000 bytes, which is the limit (--max-scratch-bytes)" in refused.details()


def test_a_silent_caller_is_let_go(strict):
    release = threading.Event()
    with strict.channel() as channel, pytest.raises(grpc.RpcError, match="--max-stream-idle-seconds"):
        DatasetServiceStub(channel).UploadDataset(iter(release.wait, True))
    release.set()


def test_an_oversized_message_is_refused(strict):
    with strict.channel() as channel, pytest.raises(grpc.RpcError, match=r"RESOURCE_EXHAUSTED(?s:.*)5000000"):
        PredictionServiceStub(channel).Predict(pb.PredictRequest(rows=pb.Rows(records_json=b" " * 6_000_000)))


def test_a_message_limit_that_grpc_cannot_keep_is_refused_at_the_start(tmp_path):
    refused = backpropd("serve", "--data-dir", tmp_path, "--max-message-bytes", 2**31)
    assert (refused.returncode, "at most 2147483647" in refused.stderr) == (1, True)
