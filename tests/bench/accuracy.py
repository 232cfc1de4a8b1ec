"""Default jobs beside default CatBoost: python -m tests.bench.accuracy FOLDER

FOLDER has NAME/train.csv.gz and NAME/test.csv.gz for each table, and an index.json that lists each one's
name, target and task. Error is 1 - accuracy, or RMSE over the test target's standard deviation. A ratio is
the geometric mean over tables of (ours + 0.01) / (theirs + 0.01). Our CPU time covers the SDK, the server and
its worker, from submitting the job to its published version; CatBoost's covers its `fit`, on one thread.

CatBoost takes minutes on some tables, so it is not run where an entry has its results already, as
"peer_error": {"catboost": ...} and perhaps "peer_cpu_seconds": {"catboost": ...}.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

import backprop
from tests.bench.timing import cpu_seconds, print_table


class SplitTable:
    def __init__(self, folder, entry):
        self.name = entry["name"]
        self.target = entry["target"]
        self.task = entry["task"]
        self.train_file, self.test_file = (
            folder / self.name / f"{part}.csv.gz" for part in ("train", "test")
        )
        self.x = pd.read_csv(self.train_file)
        self.test_x = pd.read_csv(self.test_file)
        self.y = self.x.pop(self.target).to_numpy()
        self.test_y = self.test_x.pop(self.target).to_numpy()
        self.classifies = self.task == "classification"

    def error(self, answers):
        if self.classifies:
            return np.mean(np.ravel(answers).astype(str) != self.test_y.astype(str))
        return np.sqrt(np.mean((answers - self.test_y) ** 2)) / self.test_y.std()


def with_backprop(table, seed, bp):
    dataset = bp.datasets.upload(table.train_file)
    start = cpu_seconds()
    version = bp.train(dataset, table.target, model=table.name, task=table.task, seed=seed, threads=1).wait()
    seconds = cpu_seconds() - start
    return table.error(bp.predict(version, table.test_file).values), seconds


def with_catboost(table, entry):
    if "catboost" in entry.get("peer_error", {}):
        return entry["peer_error"]["catboost"], entry.get("peer_cpu_seconds", {}).get("catboost")
    import catboost

    texts = [name for name in table.x if not pd.api.types.is_numeric_dtype(table.x[name])]
    x, test_x = (
        rows.assign(**{name: rows[name].astype(object).fillna("").astype(str) for name in texts})
        for rows in (table.x, table.test_x)
    )
    kind = catboost.CatBoostClassifier if table.classifies else catboost.CatBoostRegressor
    model = kind(cat_features=texts, random_seed=0, thread_count=1, verbose=0, allow_writing_files=False)
    start = time.process_time()
    model.fit(x, table.y.astype(str) if table.classifies else table.y)
    seconds = time.process_time() - start
    return table.error(model.predict(test_x)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()

    rows = []
    with backprop.local(workers=1) as bp:
        bp.train([[0.5], [1.5]], [0.5, 1.5], model="warm").wait()
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            table = SplitTable(arguments.folder, entry)
            error, seconds = np.mean([with_backprop(table, seed, bp) for seed in range(arguments.seeds)], 0)
            their_error, their_seconds = with_catboost(table, entry)
            ratio = (error + 0.01) / (their_error + 0.01)
            rows.append([table.name, error, their_error, ratio, seconds, their_seconds])
    print_table(["Table", "Error", "CatBoost", "Ratio", "CPU s", "CatBoost"], rows)
    times = [ours / theirs for *_, ours, theirs in rows if theirs]
    means = [geometric_mean(row[3] for row in rows), geometric_mean(times) if times else None]
    print_table(["Ours over CatBoost's", "Error", "CPU time"], [[arguments.folder.name, *means]])


if __name__ == "__main__":
    main()
