"""Intervals, reasons and drift of default jobs, beside their peers: python -m tests.bench.decisions FOLDER

FOLDER is laid out as for `tests.bench.accuracy`. Intervals at 90% are set against LightGBM's quantiles,
conformalised on a fifth of the training rows. Reasons are set against SHAP on the same `predict`, with its
usual 100 background rows: its exact explainer up to 12 columns, and for speed the one that it picks itself.
Drift is measured on each test file, and on 500 of its rows with one column at a time spoilt.
"""

import argparse
import json
import math
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from statistics import geometric_mean

import lightgbm
import numpy as np
import shap
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from backprop import v1 as pb
from backpropd.evaluation import drift
from backpropd.model.decisions import Decisions
from backpropd.tables import Batch, Conformer, Frame, read_file
from backpropd.tables.frame import MISSING, stacked
from backpropd.training import Trainer, resolve_spec
from tests.bench.timing import print_table
from tests.training.jobs import LIMITS, run

LEVEL = 0.9
EXPLAINED_ROWS = 12
DRIFT_ROWS = 500
MAX_EXACT_COLUMNS = 12


class Case:
    def __init__(self, folder, entry, scratch):
        self.name = entry["name"]
        self.regresses = entry["task"] == "regression"
        files = folder / self.name
        options = pb.ReadOptions(targets=[entry["target"]])
        table = read_file(files / "train.csv.gz", options, LIMITS, Path(tempfile.mkdtemp(dir=scratch)))
        task = pb.TASK_REGRESSION if self.regresses else pb.TASK_CLASSIFICATION
        dataset = pb.Dataset(row_count=table.frame.row_count, columns=table.columns)
        spec = resolve_spec(pb.TrainingSpec(targets=options.targets, task=task), dataset, LIMITS).spec
        self.model = run(Trainer(spec, table.frame, threads=1)).model
        self.decisions = Decisions(self.model)
        conformer = Conformer(self.model.signature)
        train = conformer.frame(table.frame, labelled=True)
        self.train = train.inputs
        self.y = train.targets[0]
        room = Path(tempfile.mkdtemp(dir=scratch))
        batches = list(conformer.file(files / "test.csv.gz", pb.ReadOptions(), LIMITS, room, labelled=True))
        self.test = stacked([batch.inputs for batch in batches])
        self.test_y = np.concatenate([batch.targets[0] for batch in batches])

    def some(self, count):
        return self.test.take(np.random.default_rng(0).permutation(self.test.row_count)[:count])


def matrix(frame):
    return np.column_stack([frame.values(field.name) for field in frame.fields if field.name in frame.slots])


def interval_scores(y, lower, upper):
    """The share covered, and the width plus 2 / (1 - level) times the distance of a value outside."""
    missed = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.nanmean(missed[~np.isnan(y)] == 0)), float(
        np.nanmean(upper - lower + 2 / (1 - LEVEL) * missed)
    )


def intervals(case):
    ((lower, upper),) = case.decisions.intervals(case.test, case.model.predict(case.test), LEVEL)
    x = matrix(case.train)
    order = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(case.y)))
    held_out, fitted = np.split(order, [len(order) // 5])
    kinds = [case.train.slots[field.name][0] for field in case.train.fields if field.name in case.train.slots]
    low, high = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=share, n_jobs=1, verbose=-1).fit(
            x[fitted], case.y[fitted], categorical_feature=np.flatnonzero(np.logical_not(kinds)).tolist()
        )
        for share in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    )
    residuals = np.maximum(
        low.predict(x[held_out]) - case.y[held_out], case.y[held_out] - high.predict(x[held_out])
    )
    more = np.sort(residuals)[math.ceil(LEVEL * (len(residuals) + 1)) - 1]
    test = matrix(case.test)
    ours = interval_scores(case.test_y, lower, upper)
    theirs = interval_scores(case.test_y, low.predict(test) - more, high.predict(test) + more)
    return [case.name, ours[0], theirs[0], ours[1] / theirs[1]]


def shapley_values(case):
    rows = case.some(EXPLAINED_ROWS)
    positive = case.decisions.own_rules[0].positive
    is_number = np.array([rows.slots[field.name][0] for field in rows.fields])

    def predict(x):
        frame = Frame(rows.fields, x[:, is_number], x[:, ~is_number].astype(np.int32))
        return case.model.predict(frame)[0]

    def timed(explain):
        explain(rows.take(slice(1)))
        start = time.process_time()
        return explain(rows), (time.process_time() - start) / rows.row_count

    def with_shap(algorithm):
        masker = shap.maskers.Independent(matrix(case.train), max_samples=100)
        explainer = shap.Explainer(predict, masker, algorithm=algorithm, seed=0)
        values, seconds = timed(lambda some: explainer(matrix(some), silent=True).values)
        if values.ndim == 3:
            labels = predict(matrix(rows)).argmax(axis=1) if positive is None else positive
            values = values[np.arange(len(values)), :, labels]
        return values, seconds

    ours, seconds = timed(lambda some: case.decisions.explain(some, case.model.predict(some))[0][1])
    theirs, their_seconds = with_shap("auto")
    exact = len(rows.fields) <= MAX_EXACT_COLUMNS
    theirs = with_shap("exact")[0] if exact else theirs
    agreement = float(np.mean([spearmanr(own, other)[0] for own, other in zip(ours, theirs, strict=True)]))
    return [
        case.name,
        len(rows.fields),
        *([agreement, None] if exact else [None, agreement]),
        1e3 * seconds,
        their_seconds / seconds,
    ]


def spoilt(field, values):
    """Each way to spoil a column, and its values then."""
    is_number = values.dtype.kind == "f"
    yield "blanked", np.nan if is_number else MISSING
    levels = np.unique(values[~np.isnan(values) if is_number else values >= 0])
    if field.kind == pb.COLUMN_KIND_NUMBER and len(levels) > 8:
        yield "divided by 100", values / 100
        yield "multiplied by 2.2", values * 2.2


def drifts(case, outcomes):
    def measured(frame):
        return drift.measure(case.decisions, [Batch(frame, [], [], [])])

    whole = measured(case.test)
    rows = case.some(DRIFT_ROWS)
    for field in (field for field in rows.fields if field.name in rows.slots):
        for way, values in spoilt(field, rows.values(field.name)):
            changed = rows.take(np.arange(rows.row_count))
            changed.values(field.name)[:] = values
            named = [column.name for column in measured(changed).columns if column.drifted]
            outcomes[way, "right" if named == [field.name] else "wrong" if named else "missed"] += 1
    raised = [column.name for column in (*whole.columns, *whole.predictions) if column.drifted]
    return [case.name, whole.columns[0].score, whole.predictions[0].score, ", ".join(raised) or None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--group", help="only the tables of this group")
    parser.add_argument("--skip", nargs="+", choices=["intervals", "reasons", "drift"], default=[])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    covered = []
    explained = []
    watched = []
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for entry in json.loads((arguments.folder / "index.json").read_text()):
            wanted = {"reasons", "drift", "intervals"} - set(arguments.skip)
            if entry["task"] != "regression":
                wanted.discard("intervals")
            if not wanted or arguments.group not in (None, entry.get("group")):
                continue
            case = Case(arguments.folder, entry, scratch)
            if "intervals" in wanted:
                covered.append(intervals(case))
            if (
                "reasons" in wanted
                and not case.test.texts
                and not any(f.remainders for f in case.test.fields)
            ):
                explained.append(shapley_values(case))
            if "drift" in wanted:
                watched.append(drifts(case, outcomes))
    if covered:
        _, ours, theirs, ratios = zip(*covered, strict=True)
        covered.append(["Mean", float(np.mean(ours)), float(np.mean(theirs)), geometric_mean(ratios)])
        print_table(["Table", "Covered", "By LightGBM", "Interval score over LightGBM's"], covered)
    if explained:
        *means, ratios = (
            [x for x in column if x is not None] for column in list(zip(*explained, strict=True))[2:]
        )
        explained.append(["Mean", None, *(float(np.mean(each)) for each in means), geometric_mean(ratios)])
        headings = ["Table", "Columns", "Rank correlation: exact", "Sampled", "ms a row", "Times as fast"]
        print_table(headings, explained)
    if watched:
        print_table(["Test file", "Highest column score", "Predictions' score", "Drifted"], watched)
        ways = dict.fromkeys(way for way, _ in outcomes)
        rows = [[way, *(outcomes[way, outcome] for outcome in ("right", "missed", "wrong"))] for way in ways]
        print_table(["Column", "Named alone", "Not noticed", "Another named"], rows)


if __name__ == "__main__":
    main()
