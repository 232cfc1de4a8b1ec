"""Jobs that read their table in blocks, and in memory: python -m tests.bench.large_accuracy FOLDER

FOLDER is laid out as for `accuracy`, and each entry of its index may name a "metric": rmse, 1-auc or
log_loss. A job in blocks has room for a share of the table's rows, as a small memory limit would give it.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.tables import Conformer, read_file
from backpropd.training import Trainer, resolve_spec
from tests.bench.timing import print_table
from tests.training.jobs import run

LIMITS = Limits()


class Case:
    def __init__(self, folder, entry, by_target, scratch):
        self._entry = entry
        self._scratch = scratch
        self._test_file = folder / entry["name"] / "test.csv.gz"
        file = folder / entry["name"] / "train.csv.gz"
        if by_target:
            cells = pd.read_csv(file, dtype=str, keep_default_na=False)
            order = pd.read_csv(file)[entry["target"]].argsort(kind="stable")
            file = scratch / "sorted.csv"
            cells.iloc[order].to_csv(file, index=False)
        options = pb.ReadOptions(targets=[entry["target"]])
        self._reading = read_file(file, options, LIMITS, Path(tempfile.mkdtemp(dir=scratch)))
        self.rows = self._reading.frame.row_count

    def error(self, seed, memory_rows):
        entry = self._entry
        task = pb.TASK_REGRESSION if entry["task"] == "regression" else pb.TASK_CLASSIFICATION
        spec = pb.TrainingSpec(targets=[entry["target"]], task=task, seed=seed)
        dataset = pb.Dataset(row_count=self.rows, columns=self._reading.columns)
        spec = resolve_spec(spec, dataset, LIMITS, memory_rows=memory_rows).spec
        model = run(Trainer(spec, self._reading.frame, threads=1)).model

        room = Path(tempfile.mkdtemp(dir=self._scratch))
        conformer = Conformer(model.signature)
        batches = list(conformer.file(self._test_file, pb.ReadOptions(), LIMITS, room, labelled=True))
        y = np.concatenate([batch.targets[0] for batch in batches])
        answers = np.concatenate([model.predict(batch.inputs)[0] for batch in batches])
        if task == pb.TASK_REGRESSION:
            return np.sqrt(np.nanmean((answers - y) ** 2))
        if entry.get("metric") == "1-auc":
            return 1 - roc_auc_score(y, answers[:, 1])
        return log_loss(y, answers, labels=range(answers.shape[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="their names; all by default")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--share", type=float, default=0.5, help="of the rows, for which there is room")
    parser.add_argument("--sorted", action="store_true", help="sort each table by its target first")
    arguments = parser.parse_args()

    rows = []
    for entry in json.loads((arguments.folder / "index.json").read_text()):
        if arguments.tables and entry["name"] not in arguments.tables:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(arguments.folder, entry, arguments.sorted, Path(scratch))
            whole, in_blocks = (
                float(np.mean([case.error(seed, memory_rows) for seed in range(arguments.seeds)]))
                for memory_rows in (0, round(arguments.share * case.rows))
            )
        rows.append([entry["name"], f"{case.rows:,}", whole, in_blocks, f"{in_blocks / whole:.3f}"])
    rows.append(
        ["Geometric mean", None, None, None, f"{geometric_mean(row[3] / row[2] for row in rows):.3f}"]
    )
    print_table(["Table", "Rows", "Error in memory", "In blocks", "Ratio"], rows)


if __name__ == "__main__":
    main()
