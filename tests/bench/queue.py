"""How fast each runner works through a queue of small jobs: python -m tests.bench.queue [--jobs 1000]

Temporal's figures include PostgreSQL and S3, which share this machine. See .ci/install-cluster-tools.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from tests.cluster.services import Services
from tests.e2e.tables import QUICK, blobs
from tests.harness import Server

_SUBMITTERS = 8
_LONE_JOBS = 30


def waits(jobs):
    """The median and the 99th percentile of the seconds from submission to start."""
    return np.percentile([(job.start_time - job.create_time).total_seconds() for job in jobs], [50, 99])


def measure(bp, count):
    dataset = bp.datasets.upload(blobs())

    def submit(model):
        return bp.train(dataset, "label", model=model, **QUICK)

    def run_together(model, count):
        with ThreadPoolExecutor(_SUBMITTERS) as pool:
            last = list(pool.map(submit, [model] * count))[-1]
        last.wait()
        while any(bp.jobs.list(state=state, limit=1) for state in ("queued", "running")):
            time.sleep(0.1)
        jobs = bp.jobs.list(model=model)
        assert [(job.state, job.attempt) for job in jobs] == [("succeeded", 1)] * count
        return jobs

    run_together("warm", 20)
    for _ in range(_LONE_JOBS):
        submit("lone").wait()
    jobs = run_together("queued", count)
    first = min(job.create_time for job in jobs)
    submitting = (max(job.create_time for job in jobs) - first).total_seconds()
    working = (max(job.end_time for job in jobs) - first).total_seconds()
    return [count / submitting, count / working, *waits(jobs), 1000 * waits(bp.jobs.list(model="lone"))[0]]


def run(measure, *processes):
    """Each process is given as its flags. The first takes the calls."""
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in processes]
        servers = [
            stack.enter_context(Server(at, **flags)) for at, flags in zip(folders, processes, strict=True)
        ]
        return measure(stack.enter_context(servers[0].client()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the runners take turns; medians are shown")
    arguments = parser.parse_args()

    rounds = {"local": [], "Temporal": []}
    slots = {"workers": arguments.workers}
    queue = partial(measure, count=arguments.jobs)
    for _ in range(arguments.rounds):
        rounds["local"].append(run(queue, slots))
        with Services() as services:
            backend = services.new_backend()
            rounds["Temporal"].append(run(queue, backend, backend | slots | {"command": "worker"}))

    print(f"{arguments.jobs:,} jobs of 200 rows and 5 epochs, {arguments.workers} at a time\n")
    print(
        "| Runner | Submitted a second | Finished a second | Wait, median | Wait, p99 | Wait of a lone job |"
    )
    print("|---|---|---|---|---|---|")
    for runner, figures in rounds.items():
        print(
            "| {} | {:.0f} | {:.1f} | {:.1f} s | {:.1f} s | {:.0f} ms |".format(
                runner, *np.median(figures, axis=0)
            )
        )


if __name__ == "__main__":
    main()
