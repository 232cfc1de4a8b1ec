"""Default jobs on tables with text, beside a tf-idf linear model: python -m tests.bench.text FOLDER

FOLDER has NAME/train.csv.gz and NAME/test.csv.gz for each table, and an index.json that lists each one's
name, group, target, task, metric and other models' `peer_error`. Tables of the group "text" are run. Our CPU
time covers the SDK, the server and its worker, from submitting the job to its published version. The linear
model's covers its encoding and its choice among six penalties on a fifth of the rows, on one thread.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model, metrics, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

import backprop
from tests.bench.timing import cpu_seconds, print_table


def error(metric, y_true, answers, classes):
    if metric == "rmse":
        return metrics.root_mean_squared_error(y_true, answers)
    right = np.array([str(label) for label in classes]) == np.array(y_true, str)[:, None]
    if metric == "1-auc":
        return 1 - metrics.roc_auc_score(right[:, 1], answers[:, 1])
    return -np.log((answers * right).sum(axis=1).clip(1e-15)).mean()


def encoded(column, rows):
    """Fitted on the first `rows`."""
    if "date" in column.name:
        column = pd.to_datetime(column).astype("int64")
    if pd.api.types.is_numeric_dtype(column):
        values = column.fillna(column.median()).to_frame()
        encoders = [preprocessing.SplineTransformer(8)]
    elif column.nunique() <= 30:
        values = column.fillna("").to_frame()
        encoders = [preprocessing.OneHotEncoder(handle_unknown="ignore")]
    else:
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
        values = column.fillna("")
        encoders = [words, letters]
    for encoder in encoders:
        yield sparse.vstack(
            [
                sparse.csr_array(encoder.fit_transform(values[:rows])),
                sparse.csr_array(encoder.transform(values[rows:])),
            ]
        )


def with_linear_model(table, rows, entry):
    start = time.process_time()
    y = table[entry["target"]].to_numpy()
    columns = [table[name] for name in table if name != entry["target"]]
    x = sparse.hstack([block for column in columns for block in encoded(column, rows)], format="csr")

    def score(strength, learnt, scored):
        if entry["metric"] == "rmse":
            model = linear_model.Ridge(1 / strength).fit(x[learnt], y[learnt])
            return error("rmse", y[scored], model.predict(x[scored]), None)
        model = linear_model.LogisticRegression(C=strength).fit(x[learnt], y[learnt])
        return error(entry["metric"], y[scored], model.predict_proba(x[scored]), model.classes_)

    held_out, rest = np.split(np.random.default_rng(0).permutation(rows), [rows // 5])
    best = min((0.1, 0.3, 1, 3, 10, 30), key=lambda strength: score(strength, rest, held_out))
    return score(best, slice(rows), slice(rows, None)), time.process_time() - start


def with_backprop(bp, files, y_true, entry, seed):
    dataset = bp.datasets.upload(files[0])
    start = cpu_seconds()
    job = bp.train(dataset, entry["target"], model=entry["name"], task=entry["task"], seed=seed, threads=1)
    version = job.wait()
    seconds = cpu_seconds() - start
    answer = bp.predict(version, files[1])
    answers = answer.values if entry["metric"] == "rmse" else answer.probabilities
    return error(entry["metric"], y_true, answers, answer.classes), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the weakest penalties do not converge

    rows = []
    with backprop.local(workers=1) as bp, threadpool_limits(1):
        bp.train([[0.5], [1.5]], [0.5, 1.5], model="warm").wait()
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            if entry["group"] != "text":
                continue
            files = [arguments.folder / entry["name"] / f"{part}.csv.gz" for part in ("train", "test")]
            train, test = map(pd.read_csv, files)
            runs = [
                with_backprop(bp, files, test[entry["target"]], entry, seed)
                for seed in range(arguments.seeds)
            ]
            ours, seconds = np.mean(runs, axis=0)
            best = min(entry["peer_error"].values())
            linear, linear_seconds = with_linear_model(pd.concat([train, test]), len(train), entry)
            rows.append([entry["name"], ours, best, ours / best, linear, seconds, linear_seconds])
    print_table(["Table", "Error", "Best peer", "Ratio", "Linear model", "CPU s", "Linear model"], rows)
    print(f"Geometric mean of the ratios: {geometric_mean(row[3] for row in rows):.3f}")


if __name__ == "__main__":
    main()
