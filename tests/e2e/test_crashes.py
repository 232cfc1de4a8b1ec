"""Real processes are killed, and jobs must end as if nothing had happened."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

import backprop
from backpropd import cli
from backpropd.config.flags import settings_from
from backpropd.processes.pipe import encode
from backpropd.runner.messages import Run, WorkerSetup
from backpropd.store.jobs.ticket import Ticket
from tests.e2e.tables import ENDLESS, QUICK, STATEFUL, blobs, epochs_for, history
from tests.harness import Server, has_ended, wait_until

TABLE = blobs(2000, 10)


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("victim"), workers=1, checkpoint_seconds=0.02, collect_seconds=0.1
    ) as server:
        yield server
        assert not server.log("internal error")


@pytest.fixture(scope="module")
def bp(victim):
    with victim.client(timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def unbroken(bp):
    """The result of a job that nothing happened to, and a function that repeats it through a client."""
    options = STATEFUL | {"epochs": epochs_for(bp, TABLE, 1.5, **STATEFUL)}

    def repeat(client):
        return client.train(TABLE, "label", model="repeated", **options)

    return result(repeat(bp)), repeat


def newest_checkpoint(bp, job):
    return max((int(saved.name.partition("/")[2]) for saved in bp.jobs.checkpoints(job.name)), default=0)


def wait_for_checkpoints(bp, job, count=1):
    before = newest_checkpoint(bp, job)
    wait_until(lambda: newest_checkpoint(bp, job) >= before + count)


def result(job):
    return job.wait().fingerprint, history(job)


@pytest.mark.parametrize("killed", ["worker", "server"])
def test_a_job_killed_twice_ends_bit_for_bit_as_the_unbroken_one(victim, bp, unbroken, killed):
    reference, repeat = unbroken
    job = repeat(bp)
    with ThreadPoolExecutor() as pool:
        watched = pool.submit(history, bp.jobs.get(job.name))
        for _ in range(2):
            wait_for_checkpoints(bp, job, 2)
            victim.kill_workers() if killed == "worker" else victim.restart()
        assert watched.result() == reference[1], "a watcher sees each epoch once"
    assert result(job) == reference
    assert len(job.resumed_epochs) == 2
    assert min(job.resumed_epochs) > 0


def test_a_report_to_a_server_that_has_just_died_does_not_fail_the_job(tmp_path):
    ours, theirs = socket.socketpair()
    with (
        Server(tmp_path, workers=0) as server,
        server.client() as bp,
        subprocess.Popen([sys.executable, "-m", "backpropd.runner.worker"], stdin=theirs) as worker,
        ours,
        theirs,
    ):
        job = bp.train(TABLE, "label", model="orphan", **ENDLESS)
        flags = cli.serve.make_context(
            "serve", [f"--data-dir={server.data_dir}", "--checkpoint-seconds=0.02"]
        )
        ours.sendall(
            encode(WorkerSetup(settings_from(flags.params), tmp_path)) + encode(Run(Ticket(job.name, 0, 0)))
        )
        wait_until(lambda: job.refresh().state == "running")
        ours.shutdown(socket.SHUT_RD)  # its reports now fail, but it has not yet seen its input end
        worker.wait(30)
        assert job.refresh().state == "running"


def test_patience_is_remembered_across_a_kill(victim, bp):
    noise = blobs(6000, 20) | {"label": np.random.default_rng(1).choice(["yes", "no"], 6000)}
    dataset = bp.datasets.upload(noise)
    options = STATEFUL | {
        "hidden": [256, 256],
        "batch_size": 4,
        "schedule": "constant",
        "warmup": 0,
        "patience": 5,
    }
    reference, job = (bp.train(dataset, "label", model="patient", epochs=200, **options) for _ in range(2))
    reference.wait()
    best = reference.progress.best_epoch
    assert reference.progress.epoch == best + 5
    wait_until(lambda: any(saved.progress.epoch >= best + 3 for saved in bp.jobs.checkpoints(job.name)))
    victim.kill_workers()
    assert result(job) == result(reference)
    assert (job.progress.best_epoch, job.attempt) == (best, 2)


def test_a_truncated_checkpoint_is_passed_over_and_reported(victim, bp, unbroken):
    reference, repeat = unbroken
    job = repeat(bp)
    wait_for_checkpoints(bp, job, 3)
    job.cancel()
    newest, older = bp.jobs.checkpoints(job.name)
    file = max(victim.blobs("checkpoint"), key=modified)
    file.write_bytes(file.read_bytes()[:-100])
    assert result(job.resume()) == reference
    assert job.resumed_epochs == [older.progress.epoch]
    assert any(newest.name in found.message for found in job.findings if found.code == "damaged_checkpoint")


def modified(path):
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:  # just collected
        return 0


def test_a_job_that_keeps_killing_its_worker_fails_alone(start_server):
    server = start_server(checkpoint_seconds=3600)
    with server.client() as bp:
        doomed = bp.train(TABLE, "label", model="doomed", **ENDLESS)
        bystander = bp.train(TABLE, "label", model="bystander", **QUICK)
        for attempt in range(1, 6):
            wait_until(lambda attempt=attempt: doomed.refresh().attempt == attempt)
            wait_until(
                lambda attempt=attempt: any(e["attempt"] == attempt for e in server.log("job started"))
            )
            server.kill_workers()
        with pytest.raises(backprop.JobFailed, match=r"died 5 times.*SIGKILL"):
            doomed.wait()
        assert bystander.wait().name == "bystander@1"


def test_a_damaged_model_errors_until_it_loads(victim, bp):
    bp.train(TABLE, "label", model="damaged", **QUICK).wait()
    file = max(victim.blobs("model"), key=modified)
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    for _ in range(2):
        with pytest.raises(backprop.DataLoss, match="damaged@1"):
            bp.predict("damaged", blobs(3, 10))
    file.write_bytes(whole)
    assert bp.predict("damaged", blobs(3, 10)).version == "damaged@1"


def test_checkpoints_take_bounded_space(victim, bp):
    for earlier in bp.jobs.list():
        bp.jobs.delete(earlier.name)
    job = bp.train(blobs(200), "label", model="many", **ENDLESS)
    wait_for_checkpoints(bp, job, 20)
    wait_until(lambda: job.refresh().progress.epoch > 500)
    job.cancel()
    wait_until(lambda: len(victim.blobs("checkpoint")) == 2)
    latest = bp.jobs.checkpoints(job.name)[0]
    assert (latest.progress.epoch, latest.progress.best_epoch) == (
        job.progress.epoch,
        job.progress.best_epoch,
    )
    assert 0 < latest.progress.best_epoch <= latest.progress.epoch


def test_sigterm_drains(start_server, unbroken):
    reference, repeat = unbroken
    server = start_server(checkpoint_seconds=3600, drain_delay_seconds=0.5)
    halfway = threading.Event()
    terminated = threading.Event()

    def stall(done, _total):
        halfway.set()
        terminated.wait()

    with server.client(timeout=120) as bp, ThreadPoolExecutor() as pool:
        job = repeat(bp)
        upload = pool.submit(bp.datasets.upload, np.ones((400_000, 8)).cumsum(0), on_progress=stall)
        halfway.wait()
        next(job.watch())
        workers = server.workers()
        server.process.terminate()
        wait_until(lambda: httpx.get(f"{server.http_url}/readyz", trust_env=False).status_code == 503)
        terminated.set()
        assert upload.result().row_count == 400_000
        assert server.wait() == 0
        assert all(map(has_ended, workers))

        server.start()
        assert result(job) == reference
        assert job.resumed_epochs[0] > 0
