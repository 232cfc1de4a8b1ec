"""Default jobs beside default LightGBM and scikit-learn's MLP: python -m tests.bench.accuracy FOLDER

FOLDER has NAME/train.csv.gz and NAME/test.csv.gz for each table, and an index.json that lists each one's
name, target and task. Error is 1 - accuracy, or RMSE over the test target's standard deviation. A ratio is
the geometric mean over tables of (ours + 0.01) / (theirs + 0.01). Our CPU time covers the SDK, the server and
its worker, from submitting the job to its published version; the peers' covers their `fit`, on one thread.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd
from sklearn import compose, impute, neural_network, pipeline, preprocessing
from threadpoolctl import threadpool_limits

import backprop
from tests.bench.timing import cpu_seconds, print_table


class Table:
    def __init__(self, folder, entry):
        self.name, self.target, self.task = entry["name"], entry["target"], entry["task"]
        self.train_file, self.test_file = (
            folder / self.name / f"{part}.csv.gz" for part in ("train", "test")
        )
        self.x, self.test_x = pd.read_csv(self.train_file), pd.read_csv(self.test_file)
        self.y, self.test_y = self.x.pop(self.target).to_numpy(), self.test_x.pop(self.target).to_numpy()
        self.texts = [name for name in self.x if not pd.api.types.is_numeric_dtype(self.x[name])]
        self.classifies = self.task == "classification"

    def score(self, answers, classes=None):
        """The error, and the log loss of a classification."""
        if not self.classifies:
            return np.sqrt(np.mean((answers - self.test_y) ** 2)) / self.test_y.std(), np.nan
        right = np.array([str(label) for label in classes]) == self.test_y.astype(str)[:, None]
        error = 1 - right[np.arange(len(right)), answers.argmax(axis=1)].mean()
        return error, -np.log((answers * right).sum(axis=1).clip(1e-15)).mean()

    def peer(self, model, x, test_x):
        start = time.process_time()
        model.fit(x, self.y)
        seconds = time.process_time() - start
        answers = (
            (model.predict_proba(test_x), model.classes_) if self.classifies else (model.predict(test_x),)
        )
        return *self.score(*answers), seconds


def with_backprop(table, seed, bp):
    dataset = bp.datasets.upload(table.train_file)
    start = cpu_seconds()
    version = bp.train(dataset, table.target, model=table.name, task=table.task, seed=seed, threads=1).wait()
    seconds = cpu_seconds() - start
    answer = bp.predict(version, table.test_file)
    return *table.score(answer.probabilities if table.classifies else answer.values, answer.classes), seconds


def with_lightgbm(table, seed):
    kinds = {name: table.x[name].astype("category").dtype for name in table.texts}
    x, test_x = (
        rows.astype(kinds).set_axis(range(rows.shape[1]), axis=1) for rows in (table.x, table.test_x)
    )
    kind = lightgbm.LGBMClassifier if table.classifies else lightgbm.LGBMRegressor
    return table.peer(kind(random_state=seed, n_jobs=1, verbose=-1), x, test_x)


def with_scikit_learn(table, seed):
    numbers = pipeline.make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = compose.make_column_transformer((one_hot, table.texts), remainder=numbers)
    if table.classifies:
        network = neural_network.MLPClassifier(random_state=seed)
    else:
        regressor = neural_network.MLPRegressor(random_state=seed)
        network = compose.TransformedTargetRegressor(regressor, transformer=preprocessing.StandardScaler())
    return table.peer(pipeline.make_pipeline(encoder, network), table.x, table.test_x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn's MLP rarely converges within its default epochs

    rows, results = [], []
    with backprop.local(workers=1) as bp, threadpool_limits(1):
        bp.train([[0.5], [1.5]], [0.5, 1.5], model="warm").wait()
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            table = Table(arguments.folder, entry)
            runs = [
                [with_backprop(table, seed, bp), with_lightgbm(table, seed), with_scikit_learn(table, seed)]
                for seed in range(arguments.seeds)
            ]
            errors, losses, seconds = np.mean(runs, axis=0).T
            results.append([errors + 0.01, losses + 0.01, seconds])
            ratio = (errors[0] + 0.01) / (errors[1] + 0.01)
            rows.append(
                [table.name, *errors, ratio, *(losses[:2] if table.classifies else [None] * 2), *seconds[::2]]
            )
    headings = [
        "Table",
        "Error",
        "LightGBM",
        "MLP",
        "Ratio to LightGBM",
        "Log loss",
        "LightGBM",
        "CPU s",
        "MLP",
    ]
    print_table(headings, rows)

    def ratios(measure):
        each = [result[measure] for result in results if np.isfinite(result[measure][0])]
        return [geometric_mean(one[0] / one[peer] for one in each) if each else None for peer in (1, 2)]

    measures = enumerate(["Error", "Log loss", "CPU time"])
    print_table(
        ["Ours over theirs", "LightGBM", "scikit-learn's MLP"], [[name, *ratios(i)] for i, name in measures]
    )


if __name__ == "__main__":
    main()
