"""Two API replicas and two workers. Whatever breaks, a job ends with one version: the unbroken run's."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice

import httpx
import numpy as np
import psutil
import pytest

import backprop
from tests.e2e.tables import ENDLESS, SEARCH, STATEFUL, blobs, epochs_for, history, trial_results
from tests.harness import Server, wait_until


class Cluster:
    def __init__(self, replicas, workers, clients):
        self.replicas = replicas
        self.workers = workers
        self.first, self.second = clients
        self.make_whole()  # starting processes would make the job that is timed here come out too short
        self.dataset = self.first.datasets.upload(blobs(2000, 10))
        self.options = STATEFUL | {"epochs": epochs_for(self.first, self.dataset, 4, **STATEFUL)}
        unbroken = self.submit("unbroken")
        self.fingerprint = unbroken.wait().fingerprint
        self.history = history(unbroken)

    def make_whole(self):
        for server in (*self.replicas, *self.workers):
            if server.process.poll() is not None:
                server.start()
            wait_until(lambda url=server.http_url: httpx.get(f"{url}/readyz", timeout=30).is_success)
        for worker in self.workers:
            wait_until(lambda log=worker.log: len(log("worker ready")) == len(log("serving")))

    def submit(self, model):
        """Through the first replica. The job that is returned asks the second."""
        return self.second.jobs.get(self.first.train(self.dataset, "label", model=model, **self.options).name)

    def in_mid_job(self, model):
        """A job that has a checkpoint, and the worker that is training it."""
        job = self.submit(model)
        wait_until(lambda: self.second.jobs.checkpoints(job.name))
        [worker] = [worker for worker in self.workers if logged(worker, "job started", job)]
        return job, worker

    def assert_unharmed(self, job):
        version = job.wait(120)
        assert version.fingerprint == self.fingerprint
        assert [each.name for each in self.second.models.versions(job.model)] == [f"{job.model}@1"]
        assert history(job) == self.history


def logged(server, event, job):
    return [entry for entry in server.log(event) if entry["job"] == job.name]


@contextmanager
def frozen(server):
    processes = [psutil.Process(server.process.pid), *server.workers()]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@contextmanager
def down(daemon):
    daemon.kill()
    try:
        yield
    finally:
        daemon.start()


@pytest.fixture(scope="module")
def whole_cluster(services, tmp_path_factory):
    flags = services.new_backend() | {"log_level": "debug"}
    training = {"command": "worker", "workers": 1, "checkpoint_seconds": 0.2}
    servers = [Server(tmp_path_factory.mktemp("pod"), **flags, **own) for own in ({}, {}, training, training)]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, servers))
        clients = [stack.enter_context(server.client(timeout=120)) for server in servers[:2]]
        yield Cluster(servers[:2], servers[2:], clients)
        assert not [entry for server in servers for entry in server.log("internal error")]


@pytest.fixture
def cluster(whole_cluster):
    """With every process up, whatever the test before did."""
    whole_cluster.make_whole()
    return whole_cluster


def test_a_job_is_watched_cancelled_and_predicted_from_through_the_other_replica(cluster):
    first = cluster.first
    second = cluster.second
    submitted = first.train(cluster.dataset, "label", model="shared", **ENDLESS)
    assert [progress.epoch for progress in islice(second.jobs.get(submitted.name).watch(), 3)] == [1, 2, 3]
    second.jobs.cancel(submitted.name)
    with pytest.raises(backprop.JobCancelled):
        submitted.wait()

    rows = blobs(20, 10)
    for number in (1, 2):
        first.train(cluster.dataset, "label", model="shared", epochs=2, seed=number).wait()
        answer = second.predict("shared", rows)
        assert answer.version == f"shared@{number}"
        np.testing.assert_array_equal(answer.probabilities, first.predict("shared", rows).probabilities)
    first.models.promote("shared@1")
    assert second.predict("shared", rows).version == "shared@1"


def test_a_killed_workers_job_moves_within_15_seconds(cluster):
    job, worker = cluster.in_mid_job("killed")
    began = time.monotonic()
    worker.kill()
    wait_until(lambda: job.refresh().attempt > 1)
    took = time.monotonic() - began
    print(f"the job moved in {took:.1f} s")
    assert took < 15
    cluster.assert_unharmed(job)
    assert job.resumed_epochs[0] > 0


@pytest.mark.parametrize("thawed", ["in-mid-job", "afterwards"])
def test_a_frozen_worker_that_thaws_harms_nothing(cluster, thawed):
    job, worker = cluster.in_mid_job(f"thawed-{thawed}")
    with frozen(worker):
        wait_until(lambda: job.refresh().attempt > 1)
        if thawed == "afterwards":
            job.wait()
    wait_until(lambda: logged(worker, "worker freed", job))
    cluster.assert_unharmed(job)


def test_a_drained_worker_hands_its_job_on_and_loses_no_epoch(cluster):
    job, worker = cluster.in_mid_job("drained")
    assert worker.stop() == 0
    assert logged(worker, "job paused", job)
    cluster.assert_unharmed(job)
    assert job.attempt == 2


def test_a_search_spreads_over_both_machines_and_outlives_one(cluster):
    def machines(job):
        started = {
            worker: [entry["job"] for entry in worker.log("job started")] for worker in cluster.workers
        }
        return [worker for worker, names in started.items() if any(f"{job.name}." in name for name in names)]

    unbroken = cluster.first.train(cluster.dataset, "label", model="searched", **SEARCH | {"epochs": 8})
    unbroken.wait(120)
    assert len(machines(unbroken)) == 2
    job = cluster.first.train(cluster.dataset, "label", model="searched", **SEARCH | {"epochs": 8})
    wait_until(lambda: machines(job))[0].kill()
    assert job.wait(120).fingerprint == unbroken.wait().fingerprint
    assert trial_results(job) == trial_results(unbroken)


def test_a_job_outlives_the_replica_that_took_it(cluster):
    job, _ = cluster.in_mid_job("orphaned")
    with backprop.Client("ipv4:" + ",".join(replica.address for replica in cluster.replicas)) as balanced:
        watch = balanced.jobs.get(job.name).watch()
        seen = [next(watch).epoch]
        cluster.replicas[0].kill()
        seen += [progress.epoch for progress in watch]
    assert seen == [epoch for epoch, *_ in cluster.history]
    cluster.assert_unharmed(job)


def test_a_job_that_temporal_never_heard_of_is_found_by_the_others(cluster, services):
    with down(services.temporal):
        job = cluster.submit("unannounced")
        cluster.replicas[0].kill()
    cluster.assert_unharmed(job)


def test_a_job_outlives_its_workflow(cluster, services):
    job, _ = cluster.in_mid_job("terminated")
    services.temporal.terminate_workflow(job.name)
    cluster.assert_unharmed(job)


@pytest.mark.parametrize("service", ["postgresql", "s3"])
def test_a_job_outlives_a_restart_of_the_store(cluster, services, service):
    job, worker = cluster.in_mid_job(service)
    with down(getattr(services, service)):
        wait_until(lambda: logged(worker, "job interrupted", job))
    cluster.assert_unharmed(job)
    assert job.resumed_epochs[0] > 0
    assert "damaged_checkpoint" not in [finding.code for finding in job.findings]


def test_a_job_outlives_a_restart_of_temporal(cluster, services):
    job, _ = cluster.in_mid_job("temporal")
    with down(services.temporal):
        assert job.refresh().state == "running"
    cluster.assert_unharmed(job)


def test_a_worker_drains_in_time_while_temporal_is_down(start, backend, services):
    server = start(**backend, workers=1, drain_seconds=3)
    with server.client() as bp:
        job = bp.train(blobs(), "label", model="stranded", **ENDLESS)
        next(job.watch())
    with down(services.temporal):
        assert server.stop() == 0
    assert logged(server, "job paused", job)
