"""How much sooner two workers finish a search than one: python -m tests.bench.search_scaling [--trials 63]

On Temporal each worker is a process of its own. PostgreSQL, S3 and Temporal share this machine's cores.
"""

import argparse
from collections import defaultdict

import numpy as np

from tests.bench.queue import run
from tests.cluster.services import Services
from tests.e2e.tables import SEARCH, blobs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=63)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3, help="the cases take turns; medians are shown")
    arguments = parser.parse_args()
    seconds, fingerprints = defaultdict(list), set()

    def measure(bp):
        bp.train(blobs(), "label", model="warm", **SEARCH).wait()
        job = bp.train(blobs(arguments.rows, 20), "label", model="timed", trials=arguments.trials, threads=1)
        fingerprints.add(job.wait().fingerprint)
        return (job.refresh().end_time - job.create_time).total_seconds()

    with Services() as services:
        for _ in range(arguments.rounds):
            for workers in (1, 2):
                backend = services.new_backend()
                machines = [backend | {"command": "worker", "workers": 1}] * workers
                seconds["local", workers].append(run(measure, {"workers": workers}))
                seconds["Temporal", workers].append(run(measure, backend, *machines))
    assert len(fingerprints) == 1, "the runners or their sizes gave different models"

    print(f"{arguments.trials} trials on {arguments.rows:,} rows of 20 numbers, one thread for each worker\n")
    print("| Runner | One worker | Two workers | Times as fast |\n|---|---|---|---|")
    for runner in ("local", "Temporal"):
        one, two = (np.median(seconds[runner, workers]) for workers in (1, 2))
        print(f"| {runner} | {one:.1f} s | {two:.1f} s | {one / two:.2f} |")


if __name__ == "__main__":
    main()
