"""A server keeps to its container's CPU quota, however large the host."""

import statistics
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.e2e.tables import blobs
from tests.harness import Server, importing_from, wait_until

# Setting a real quota takes root, so the server's processes are shown the files and counts of one.
TWO_CPUS_OF_64 = """
import builtins, io, os

QUOTA, real_exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open
os.cpu_count = lambda: 64
os.sched_getaffinity = lambda _: set(range(64))
os.path.exists = lambda path: path == QUOTA or real_exists(path)
builtins.open = lambda path, *more, **options: (
    io.StringIO("200000 100000") if path == QUOTA else real_open(path, *more, **options)
)
"""
WIDE = {"preset": "plain", "hidden": [700, 700], "batch_size": 512, "epochs": 1_000_000}


def busy_threads(workers):
    """The usual number of threads that run or wait for a core."""
    counts = []
    for _ in range(41):
        counts.append(0)
        for thread in [thread for worker in workers for thread in worker.threads()]:
            with suppress(psutil.NoSuchProcess):
                counts[-1] += psutil.Process(thread.id).status() == psutil.STATUS_RUNNING
        time.sleep(0.01)
    return statistics.median(counts)


def wait_for_more_epochs(job):
    reached = job.refresh().progress.epoch
    wait_until(lambda: job.refresh().progress.epoch > reached)


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups and the states of threads are Linux's")
def test_two_cpus_of_a_large_host_train_on_two_threads_in_all(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(TWO_CPUS_OF_64)
    with Server(tmp_path, env=importing_from(tmp_path)) as server, server.client() as bp:
        dataset = bp.datasets.upload(blobs(2000, 40))
        jobs = []
        for model in ("first", "second"):
            jobs.append(bp.train(dataset, "label", model=model, **WIDE))
            for job in reversed(jobs):  # the older job gives up a thread when its slice ends
                wait_for_more_epochs(job)
            assert len(server.workers()) == 2
            assert 1 <= busy_threads(server.workers()) <= 2
