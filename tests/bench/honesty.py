"""Reported scores beside true ones: python -m tests.bench.honesty FOLDER [GROUP ...] [--horizon]

FOLDER is laid out as for `accuracy`. An entry may have a `group`, a `horizon`, a `metric` (rmse, 1-auc or
log_loss) and `peer_error`, each peer's error in that metric. A job is given only the file, the target and the
task, and with --horizon the entry's horizon.
"""

import argparse
import json
import warnings
from pathlib import Path
from statistics import geometric_mean, mean

import pandas as pd

import backprop
from tests.bench.timing import print_table

HEADER = ["Table", "Scored on", "Reported", "True", "Reported ÷ true", "True ÷ best peer", "90% covers"]


def error(evaluation, entry):
    metric = entry.get("metric", "rmse" if entry["task"] == "regression" else "1-auc")
    return 1 - evaluation.metrics.roc_auc if metric == "1-auc" else getattr(evaluation.metrics, metric)


def coverage(bp, version, test, entry):
    if entry["task"] != "regression":
        return None
    answer = bp.predict(version, test, interval=0.9)
    return pd.read_csv(test)[entry["target"]].between(answer.lower, answer.upper).mean()


def measure(bp, folder, entry, horizon):
    test = folder / "test.csv.gz"
    job = bp.train(
        folder / "train.csv.gz", entry["target"], model=entry["name"], task=entry["task"], horizon=horizon
    )
    version = job.wait()
    reported = error(version.evaluation, entry)
    true = error(bp.evaluate(version, test), entry)
    ratios = [reported / true, true / min(entry["peer_error"].values())]
    return [
        entry["name"],
        version.evaluation.rows,
        reported,
        true,
        *ratios,
        coverage(bp, version, test, entry),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--horizon", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = []
    with backprop.local(workers=1) as bp:
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            if not arguments.groups or entry.get("group") in arguments.groups:
                horizon = entry.get("horizon") if arguments.horizon else None
                rows.append(measure(bp, arguments.folder / entry["name"], entry, horizon))
    ratios = [geometric_mean(row[column] for row in rows) for column in (4, 5)]
    covered = [row[6] for row in rows if row[6] is not None]
    rows.append(
        ["Geometric mean; mean coverage", None, None, None, *ratios, mean(covered) if covered else None]
    )
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
