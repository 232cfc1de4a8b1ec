"""What the service adds around the engine: python -m tests.bench.service [PART ...]

The parts are start, small_job, full_store, two_jobs, checkpoints and growth. All run by default.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from tests.bench.pages import multiply
from tests.bench.timing import interleave, print_table
from tests.e2e.tables import QUICK, blobs
from tests.harness import Server, clean_environment

PENGUINS = Path(__file__).parents[2] / "docs/examples/penguins.csv"


@contextmanager
def served(**flags):
    with tempfile.TemporaryDirectory() as folder, Server(folder, **flags) as server, server.client() as bp:
        yield server, bp


def run(*words, **variables):
    environment = clean_environment(**variables)
    return partial(subprocess.run, words, env=environment, check=True, capture_output=True)


def row(work, ours, floor_name, floor, target):
    return [work, 1000 * ours, floor_name, 1000 * floor, ours / floor, target]


def start():
    command = Path(sys.executable).with_name("backprop")
    with served() as (server, bp):
        bp.train(PENGUINS, "species", model="penguins").wait()
        seconds = interleave(
            {
                "import": run(sys.executable, "-c", "import numpy, grpc"),
                "help": run(command, "--help"),
                "predict": run(command, "predict", "penguins", PENGUINS, BACKPROP_SERVER=server.address),
            },
            rounds=11,
        )
        server.kill()
        contenders = {"import": run(sys.executable, "-c", "import numba, grpc"), "start": server.start}
        starts = interleave(contenders | {"kill": server.kill}, rounds=7)
        with tempfile.TemporaryDirectory() as cache:
            server.env = {"NUMBA_CACHE_DIR": cache}
            first = interleave({"start": server.start}, rounds=1)["start"]
    yield row("`backprop --help`", seconds["help"], "`import numpy, grpc`", seconds["import"], "1")
    yield row("`backprop predict`, 344 rows", seconds["predict"], "the same", seconds["import"], "2")
    yield row("Start to ready", starts["start"], "`import numba, grpc`", starts["import"], "3")
    yield row("First start, with compilation", first, "30 s", 30.0, "1")


def small_job():
    inputs, labels = load_iris(return_X_y=True)
    with served() as (_, bp):

        def ours():
            options = {
                "preset": "plain",
                "hidden": [100],
                "epochs": 200,
                "batch_size": 200,
            }  # the peer's defaults
            bp.train(inputs, labels, model="iris", **options).wait()
            bp.predict("iris", inputs[0])

        seconds = interleave({"ours": ours, "peer": lambda: MLPClassifier().fit(inputs, labels)}, rounds=21)
    work = "150 rows, upload to first prediction"
    yield row(work, seconds["ours"], "scikit-learn's `fit` + 50 ms", seconds["peer"] + 0.05, "1")


def full_store():
    contenders = {}
    with ExitStack() as stack:
        for stored in (50, 100_000):  # one page of jobs, so that both lists are as long
            server, bp = stack.enter_context(served())
            dataset = bp.datasets.upload(blobs())
            job = bp.train(dataset, "label", model="stored", **QUICK)
            job.wait()
            server.kill()
            multiply(server.data_dir, job.name, stored)
            server.flags["workers"] = 0
            server.start()
            contenders["Submit", stored] = partial(bp.train, dataset, "label", model="more", **QUICK)
            contenders["List", stored] = partial(bp.jobs.list, limit=50)
        seconds = interleave(contenders, rounds=101)
    for call in ("Submit", "List"):
        yield row(f"{call}, 100,000 stored jobs", seconds[call, 100_000], "50 stored", seconds[call, 50], "2")


def two_jobs():
    with served(workers=2) as (_, bp):
        dataset = bp.datasets.upload(blobs(20_000, 40))
        for name, options in {
            "small": {"preset": "plain", "hidden": [96], "epochs": 500},
            "wide": {"preset": "plain", "hidden": [700, 700], "batch_size": 256, "epochs": 6},
        }.items():

            def train(count, options=options, **more):
                for job in [
                    bp.train(dataset, "label", model="pair", **options, **more) for _ in range(count)
                ]:
                    job.wait()

            seconds = interleave({"one": partial(train, 1, threads=1), "two": partial(train, 2)}, rounds=7)
            yield row(
                f"Two {name} jobs at once", seconds["two"], "one after the other", 2 * seconds["one"], "0.526"
            )


def checkpoints():
    """The server's own measure, since a difference of 1% between two jobs is lost in the noise."""
    with served(workers=1) as (server, bp):
        options = {"preset": "plain", "hidden": [2000, 2000], "batch_size": 256, "epochs": 10_000}
        job = bp.train(blobs(5000, 100), "label", model="saved", time_limit=35, **options)
        job.wait()
        spent = server.metric("backprop_checkpoint_seconds_sum")
    yield row("Checkpoints of 4 million weights", spent, "its training", job.progress.seconds, "0.02")


def growth():
    def table(rows=40_000, columns=20, categories=500):
        codes = np.random.default_rng(0).integers(categories, size=rows)
        return blobs(rows, columns) | {"kind": np.char.add("k", codes.astype(str))}

    usual = table()
    with served(workers=1) as (_, bp):

        def train(data, hidden=64):
            began = time.perf_counter()
            bp.train(
                data, "label", model="grown", preset="plain", hidden=[hidden], epochs=3, threads=1
            ).wait()
            return time.perf_counter() - began

        for what, data, hidden in [
            ("rows", table(rows=400_000), 64),
            ("columns", table(columns=200), 64),
            ("categories", table(categories=5000), 64),
            ("parameters", usual, 640),
        ]:
            base, grown = map(
                median, zip(*[(train(usual), train(data, hidden)) for _ in range(3)], strict=True)
            )
            yield row(f"Upload and train, 10 times the {what}", grown, "the usual size", base, "10")


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    parts = [start, small_job, full_store, two_jobs, checkpoints, growth]
    chosen = [part for part in parts if part.__name__ in sys.argv[1:]] or parts
    rows = [line for part in chosen for line in part()]
    print_table(["Work", "ms", "Beside", "ms", "Ratio", "Target, at most"], rows)


if __name__ == "__main__":
    main()
