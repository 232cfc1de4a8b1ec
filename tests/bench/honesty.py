"""Reported scores beside true ones: python -m tests.bench.honesty FOLDER [GROUP ...]

FOLDER is laid out as for `accuracy`. An entry may have a `group`, a `metric` (rmse, 1-auc or log_loss) and
`peer_error`, each peer's error in that metric. A job is given only the file, the target and the task.
"""

import argparse
import json
import warnings
from pathlib import Path
from statistics import geometric_mean

import backprop
from tests.bench.timing import print_table


def error(evaluation, entry):
    metric = entry.get("metric", "rmse" if entry["task"] == "regression" else "1-auc")
    return 1 - evaluation.metrics.roc_auc if metric == "1-auc" else getattr(evaluation.metrics, metric)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    rows = []
    with backprop.local(workers=1) as bp:
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            if not arguments.groups or entry.get("group") in arguments.groups:
                name, folder = entry["name"], arguments.folder / entry["name"]
                version = bp.train(
                    folder / "train.csv.gz", entry["target"], model=name, task=entry["task"]
                ).wait()
                reported = error(version.evaluation, entry)
                true = error(bp.evaluate(version, folder / "test.csv.gz"), entry)
                best = min(entry["peer_error"].values())
                rows.append([name, version.evaluation.rows, reported, true, reported / true, true / best])
    rows.append(
        ["Geometric mean", None, None, None, *(geometric_mean(row[i] for row in rows) for i in (4, 5))]
    )
    print_table(["Table", "Scored on", "Reported", "True", "Reported ÷ true", "True ÷ best peer"], rows)


if __name__ == "__main__":
    main()
