import resource
import shutil
import stat
import sys
import threading
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest

import backprop
from backprop import v1 as pb
from backprop.v1.dataset_pb2_grpc import DatasetServiceStub
from tests.e2e.tables import QUICK, blobs
from tests.fixtures.write import answers, live_scores
from tests.harness import backpropd, wait_until

ANY_PORTS = ("--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0")


def test_a_second_server_on_the_same_folder_is_refused(server):
    second = backpropd("serve", *ANY_PORTS, BACKPROPD_DATA_DIR=str(server.data_dir))
    assert second.returncode == 1
    assert "another server is using" in second.stderr


@pytest.mark.parametrize("flag", ["listen", "http_listen"])
def test_a_second_server_on_the_same_port_is_refused(server, tmp_path, flag):
    taken = (f"--{flag.replace('_', '-')}", server.flags[flag])
    second = backpropd("serve", "--data-dir", tmp_path, *ANY_PORTS, *taken)
    assert second.returncode == 1
    assert f"cannot listen on {taken[1]}" in second.stderr


def test_the_folder_is_private(server, bp):
    bp.train(blobs(), "label", model="private", **QUICK).wait()
    for path in [server.data_dir, *server.data_dir.glob("*"), *server.blobs()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_an_abandoned_upload_leaves_nothing(start_server):
    server, release = start_server(), threading.Event()

    def first_half():
        yield pb.UploadDatasetRequest(chunk=b"x,y\n1,2\n3,4\n")
        release.wait()

    def spooled():
        return list(server.data_dir.glob("*scratch/*/upload"))

    with server.channel() as channel, server.client() as bp:
        for _ in range(10):
            call = DatasetServiceStub(channel).UploadDataset.future(first_half())
            wait_until(spooled)
            call.cancel()
            wait_until(lambda: not spooled())
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            DatasetServiceStub(channel).UploadDataset(first_half(), timeout=0.2)
        wait_until(lambda: not spooled())
        release.set()
        whole = bp.datasets.upload(blobs())
        assert [dataset.name for dataset in bp.datasets.list()] == [whole.name]
    assert len(server.blobs()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files")
def test_a_full_disk_fails_the_operation_and_damages_nothing(start_server):
    server = start_server()

    def allow(size):
        for process in (psutil.Process(server.process.pid), *server.workers()):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with server.client() as bp:
        dataset = bp.datasets.upload(blobs())
        bp.train(dataset, "label", model="before", **QUICK).wait()
        allow(2_000_000)
        with pytest.raises(backprop.ResourceExhausted, match="disk is full"):
            bp.datasets.upload(np.random.default_rng(0).normal(size=(100_000, 8)))
        large = bp.train(dataset, "label", model="large", preset="plain", hidden=[1000, 1000], epochs=1)
        with pytest.raises(backprop.JobFailed, match="disk is full"):
            large.wait()
        assert bp.predict("before", blobs(3)).version == "before@1"
        assert len(server.blobs()) == 2

        allow(resource.RLIM_INFINITY)
        assert large.resume().wait().name == "large@1"


@pytest.mark.parametrize(
    "fixture", sorted(Path(__file__).parents[1].glob("fixtures/format-*")), ids=lambda p: p.name
)
def test_every_released_format_opens_resumes_and_predicts(start_server, tmp_path, fixture):
    rows, expected = fixture / "rows.csv", np.load(fixture / "probabilities.npy")
    server = start_server(data_dir=shutil.copytree(fixture / "data", tmp_path / "data"))
    if (second := fixture / "probabilities-risk.npy").exists():
        with server.client(project="risk") as bp:
            np.testing.assert_allclose(
                bp.predict("kept@prod", rows).probabilities, np.load(second), atol=1e-5
            )
            assert bp.models.versions("kept", tags={"team": "risk"})[0].lineage.author == "anonymous"
            assert bp.projects.get().max_running_jobs == 2
            assert [event.action for event in bp.events("kept")] == ["promote", "publish", "train"]
    with server.client() as bp:
        [dataset], (interrupted, finished) = bp.datasets.list(), bp.jobs.list()
        assert finished.state == "succeeded"
        assert len(list(finished.watch())) == finished.progress.epoch
        np.testing.assert_allclose(bp.predict("kept@prod", rows).probabilities, expected, atol=1e-5)
        if fixture.name != "format-0001-1":  # it has no profile
            for report in (bp.drift("kept@prod", rows), bp.drift("kept@prod")):
                assert report.row_count and not any(column.drifted for column in report.columns)
        if (logged := fixture / "live-scores.npy").exists():
            np.testing.assert_allclose(live_scores(bp), np.load(logged), rtol=1e-6)
        for stored in fixture.glob("answers-*.npy"):
            said = answers(bp, stored.stem.removeprefix("answers-"))
            np.testing.assert_allclose(said, np.load(stored), rtol=1e-4, atol=1e-4)

        lineage = bp.models.version("kept@1").lineage
        assert (lineage.dataset, lineage.row_count) == (dataset.name, 120)
        assert bp.datasets.get(dataset).versions[-1] == "kept@1"
        with pytest.raises(backprop.FailedPrecondition, match=r"table behind kept@1|in use by"):
            bp.datasets.delete(dataset)

        assert interrupted.wait().lineage.dataset == dataset.name
        assert interrupted.wait().evaluation.metrics.accuracy > 0.8
        # Tensors of formats 1 and 2 have no plan.
        started_again = "started_again" in [found.code for found in interrupted.findings]
        assert started_again == fixture.name.endswith(("-1", "-2")) == (interrupted.resumed_epochs[0] == 0)
        assert finished.evaluation.scored_on == bp.models.version("kept@1").evaluation.scored_on
        assert finished.evaluation.scored_on in ("validation_rows", "later_rows")
        assert (
            bp.train(dataset, finished.spec.targets, model="kept", start_from="kept", epochs=1).wait().number
            == 2
        )
        if fixture.name == "format-0001-1":  # its jobs did not keep what was asked for
            with pytest.raises(backprop.FailedPrecondition, match="does not record how"):
                bp.retrain("kept@1")
        else:
            again = bp.retrain("kept@1", bp.datasets.download(dataset, tmp_path / "kept.csv")).wait()
            assert (again.spec.hidden, again.lineage.parent) == ([8], "kept@1")
        assert dataset.name not in bp.prune(0).names
