"""A search beside the default job, CatBoost and FLAML: python -m tests.bench.search FOLDER [NAME ...]

FOLDER, errors and ratios are as for `accuracy`. With --flaml, FLAML gets the same cores, and the same budget
and then twice that. It needs `pip install "flaml[automl]"`.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import backprop
from tests.bench.accuracy import SplitTable, with_catboost
from tests.bench.timing import print_table


def with_backprop(table, bp, **options):
    """The error, the reported RMSE or error rate over the true one, the seconds and the trials."""
    dataset, start = bp.datasets.upload(table.train_file), time.perf_counter()
    job = bp.train(dataset, table.target, model=table.name, task=table.task, **options)
    version = job.wait()
    seconds, scores = time.perf_counter() - start, version.evaluation.metrics
    error = table.error(bp.predict(version, table.test_file).values)
    reported = 1 - scores.accuracy if table.classifies else scores.rmse / table.test_y.std()
    return error, (reported + 0.01) / (error + 0.01), seconds, job.progress.trials


def with_flaml(table, budget):
    from flaml import AutoML

    automl = AutoML()
    y = table.y.astype(str) if table.classifies else table.y
    metric = "accuracy" if table.classifies else "rmse"
    automl.fit(table.x.copy(), y, task=table.task, metric=metric, time_budget=budget, seed=0, verbose=0)
    return table.error(automl.predict(table.test_x.copy()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--flaml", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    peers = ["Default", "CatBoost", *["FLAML", "FLAML, twice the time"] * arguments.flaml]
    rows = []
    with backprop.local(workers=2) as bp:
        bp.train([[0.5], [1.5]], [0.5, 1.5], model="warm").wait()
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            if not arguments.names or entry["name"] in arguments.names:
                table = SplitTable(arguments.folder, entry)
                theirs = [with_backprop(table, bp)[0], with_catboost(table, entry)[0]]
                theirs += [with_flaml(table, arguments.budget * times) for times in (1, 2) if arguments.flaml]
                error, *more = with_backprop(table, bp, budget=arguments.budget)
                rows.append(
                    [table.name, error, *((error + 0.01) / (their + 0.01) for their in theirs), *more]
                )
                print(*rows[-1], flush=True)
    means = [geometric_mean(row[column] for row in rows) for column in range(2, 4 + len(peers))]
    headings = ["Table", "Error", *(f"÷ {peer}" for peer in peers), "Reported ÷ true", "Seconds", "Trials"]
    print_table(headings, [*rows, ["Geometric mean", None, *means, None]])


if __name__ == "__main__":
    main()
