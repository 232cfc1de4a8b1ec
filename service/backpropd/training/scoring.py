"""Scores held-out rows, and says how sure the score is."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.text import number
from backprop.wire import Array
from backpropd.evaluation.scoring import Scorer, by_metric, metrics_of
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.training.examples import Examples
from backpropd.training.fit import Judge, runs

_BLOCKS, _PERIODS, _FEWEST_IN_BLOCK = 24, 10, 20
_MOST_BLOCK_OUTPUTS = 2**22
_MOST_POINTS = 500
_HEADLINES = {"rmse": "RMSE", "roc_auc": "ROC AUC", "accuracy": "Accuracy"}


def score(
    model: Model,
    judges: Sequence[Judge],
    examples: Examples,
    name: str,
    times: Array | None = None,
    *,
    held_out: bool = True,
) -> pb.Evaluation:
    """The judges' rows together, beside `model`'s baseline. Given `times`, they are a backtest's."""
    scorer, folds, kept = Scorer(model), [], []
    room = _MOST_BLOCK_OUTPUTS // len(model.head.scale) // len(judges)
    for judge in judges:
        fold, taken = Scorer(model) if model.spec.folds else None, 0
        for rows in runs(judge.rows, model):
            truths, answers = examples.truths_of(rows), judge.model.predict(examples.inputs(rows))
            for each in filter(None, (scorer, fold)):
                each.add(truths, answers)
            if taken < room:
                kept.append((rows, *answers))
                taken += len(rows)
        if fold:
            folds.append(fold.evaluation(name).metrics)
    evaluation = scorer.evaluation(name)
    if len(folds) > 1:
        evaluation.folds.extend(folds)
        evaluation.spread.CopyFrom(_deviation(folds, 1))

    if not held_out:  # a margin would lend a flattering score credit
        return evaluation
    rows, *answers = map(np.concatenate, zip(*kept, strict=True))
    blocks = [
        metrics_of(model, examples.truths_of(rows[block]), [answer[block] for answer in answers], judged=True)
        for block in _blocks(rows, examples, times)
    ]
    if len(blocks) > 1:  # by batch means
        evaluation.standard_error.CopyFrom(
            _deviation(blocks, np.sqrt(len(rows) / evaluation.row_count / len(blocks)))
        )
    if times is not None and not model.signature.targets[0].levels:
        shown = np.argsort(times[rows], kind="stable")[:: -(-len(rows) // _MOST_POINTS)]
        for target, truth, answer in zip(evaluation.targets, examples.truths, answers, strict=True):
            target.actual[:], target.predicted[:] = truth[rows[shown]].tolist(), answer[shown].tolist()
            target.times[:] = times[rows[shown]].tolist()
    return evaluation


def sureness(evaluation: pb.Evaluation) -> str:
    """A sentence, or nothing."""
    errors = set_options(evaluation.standard_error)
    if len(evaluation.targets[0].classes) > 2:
        errors.pop("roc_auc", None)
    for metric, name in _HEADLINES.items():
        if metric in errors:
            value, margin = number(getattr(evaluation.metrics, metric), 3), number(2 * errors[metric], 2)
            return f" {name} is {value}, give or take {margin} (two standard errors)."
    return ""


def _blocks(rows: Array, examples: Examples, times: Array | None) -> list[Array]:
    """Places among the rows, in blocks that err independently: stretches of time, or whole groups."""
    count = min(_BLOCKS if times is None else _PERIODS, len(rows) // _FEWEST_IN_BLOCK)
    if count < 2:
        return []
    if times is not None:
        return np.array_split(np.argsort(times[rows], kind="stable"), count)
    grouped = examples.groups is not None and examples.validation is None
    keys = np.unique(examples.groups[rows] if grouped else rows, return_inverse=True)[1]  # type: ignore[index]
    blocks = np.random.default_rng(0).permutation(keys.max() + 1)[keys] % count
    return [np.flatnonzero(blocks == block) for block in np.unique(blocks)]


def _deviation(metrics: Sequence[pb.Metrics], factor: float) -> pb.Metrics:
    values = by_metric(metrics)
    with np.errstate(over="ignore", invalid="ignore"):
        return pb.Metrics(**{name: np.std(v, ddof=1) * factor for name, v in values.items() if len(v) > 1})
