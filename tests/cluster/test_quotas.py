"""Quotas and fair shares, with two API replicas and Temporal."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate

import pytest

import backprop
from tests.e2e.tables import ENDLESS, QUICK, blobs
from tests.harness import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")


def test_racing_uploads_and_submissions_on_two_replicas_never_pass_a_quota(start, backend):
    replicas = [start(**backend) for _ in range(2)]
    for _ in range(2):
        start(command="worker", workers=2, **backend)
    with replicas[0].client(project="raced") as first, replicas[1].client(project="raced") as second:
        first.projects.create("raced", max_running_jobs=2)
        dataset = first.datasets.upload(blobs())
        first.projects.update("raced", max_stored_bytes=10 * dataset.size_bytes + 100)

        def upload(number):
            with suppress(backprop.ResourceExhausted):
                return (first, second)[number % 2].datasets.upload(blobs(seed=number))

        def submit(number):
            return (first, second)[number % 2].train(dataset, "label", model="m", **QUICK | {"epochs": 500})

        with ThreadPoolExecutor(12) as pool:
            assert len(list(filter(None, pool.map(upload, range(1, 61))))) == 9
            assert second.projects.update("raced", max_stored_bytes=0).stored_bytes == 10 * dataset.size_bytes
            jobs = list(pool.map(submit, range(30)))
        for job in jobs:
            job.wait(120)
    changes = sorted([(job.start_time, 1) for job in jobs] + [(job.end_time, -1) for job in jobs])
    assert max(accumulate(change for _, change in changes)) == 2


def test_a_first_job_passes_a_thousand_of_another_project_that_temporal_has_begun_to_queue(start, backend):
    replica = start(**backend)
    start(command="worker", workers=1, **backend)
    with replica.client() as busy, replica.client(project="other") as other:
        other.projects.create("other")
        dataset = busy.datasets.upload(blobs())
        running = busy.train(dataset, "label", model="running", **ENDLESS)
        wait_until(lambda: running.refresh().state == "running")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: busy.train(dataset, "label", model="many", **ENDLESS), range(1000)))
        first = other.train(blobs(), "label", model="first", **QUICK)
        running.cancel()
        assert first.wait(60).name == "first@1"  # any job that went before it would never have ended
