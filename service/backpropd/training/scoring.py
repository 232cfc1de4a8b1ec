"""Scores a job's held-out rows, with a standard error by batch means."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.scores import score_text
from backprop.wire import Array
from backpropd.evaluation.scoring import Scorer, by_metric, metrics_of
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.training.examples import Examples
from backpropd.training.fit import Fold, row_chunks

_BLOCKS = 24
_BLOCKS_OF_TIME = 10
_FEWEST_IN_BLOCK = 20
_MAX_KEPT_OUTPUTS = 2**22
_MAX_POINTS = 500  # in a forecast's chart
_HEADLINES = {"rmse": "RMSE", "roc_auc": "ROC AUC", "accuracy": "Accuracy"}


def score(
    model: Model,
    held_out: Sequence[Fold],
    examples: Examples,
    scored_on: pb.ScoredOn,
    phrase: str,
    times: Array | None = None,
) -> pb.Evaluation:
    """The folds' rows together, beside their own baselines or else `model`'s. A backtest has its `times`."""
    scorer = Scorer(model)
    folds = []
    kept = []
    most_kept = _MAX_KEPT_OUTPUTS // len(model.head.scale) // len(held_out)
    for fold in held_out:
        fold_scorer = Scorer(model) if model.spec.folds else None
        kept_count = 0
        for places in row_chunks(np.arange(len(fold.rows)), model.head):
            rows = fold.rows[places]
            answers = fold.answers_at(places, examples)
            baselines = fold.baselines_at(places)
            for each in filter(None, (scorer, fold_scorer)):
                each.add(examples.targets_of(rows), answers, baselines)
            if kept_count < most_kept:
                kept.append((rows, *answers))
                kept_count += len(rows)
        if fold_scorer:
            folds.append(fold_scorer.evaluation(scored_on, phrase).metrics)
    evaluation = scorer.evaluation(scored_on, phrase)
    if len(folds) > 1:
        evaluation.folds.extend(folds)
        evaluation.spread.CopyFrom(_deviation(folds, 1))

    if scored_on != pb.SCORED_ON_TRAINING_ROWS:  # a margin would lend credit to a flattering score
        rows, *answers = map(np.concatenate, zip(*kept, strict=True))
        _add_standard_error(evaluation, model, examples, rows, answers, times)
        if times is not None and model.head.is_regression:
            _add_points(evaluation, examples, rows, answers, times)
    return evaluation


def margin_sentence(evaluation: pb.Evaluation) -> str:
    """With a space before it. Empty if there is no standard error."""
    errors = set_options(evaluation.standard_error)
    if len(evaluation.targets[0].classes) > 2:
        errors.pop("roc_auc", None)
    for metric, name in _HEADLINES.items():
        if metric in errors:
            value = score_text(metric, getattr(evaluation.metrics, metric))
            margin = score_text(metric, 2 * errors[metric])
            return f" {name} is {value}, give or take {margin} (two standard errors)."
    return ""


def _add_standard_error(
    evaluation: pb.Evaluation,
    model: Model,
    examples: Examples,
    rows: Array,
    answers: Sequence[Array],
    times: Array | None,
) -> None:
    blocks = [
        metrics_of(model, examples.targets_of(rows[block]), [own[block] for own in answers], out_of_fold=True)
        for block in _blocks(rows, examples, times)
    ]
    if len(blocks) > 1:
        factor = np.sqrt(len(rows) / evaluation.row_count / len(blocks))
        evaluation.standard_error.CopyFrom(_deviation(blocks, factor))
        metrics = evaluation.metrics
        if times is not None and metrics.HasField("r2") and metrics.rmse:
            # A stretch of time may hardly vary, and its own R² would be wild. This is the delta method's.
            evaluation.standard_error.r2 = (
                2 * (1 - metrics.r2) * evaluation.standard_error.rmse / metrics.rmse
            )


def _add_points(
    evaluation: pb.Evaluation, examples: Examples, rows: Array, answers: Sequence[Array], times: Array
) -> None:
    """The mean of each date's rows or, if there are too many dates to draw, of a few neighbouring ones."""
    dates, places = np.unique(times[rows], return_inverse=True)
    step = -(-len(dates) // _MAX_POINTS)
    places //= step
    counts = np.bincount(places)
    for target, actual, answer in zip(evaluation.targets, examples.targets, answers, strict=True):
        target.actual[:] = (np.bincount(places, actual[rows]) / counts).tolist()
        target.predicted[:] = (np.bincount(places, answer) / counts).tolist()
        target.times[:] = dates[::step].tolist()


def _blocks(rows: Array, examples: Examples, times: Array | None) -> list[Array]:
    """Places among the rows, in blocks that err independently: stretches of time, or whole groups."""
    count = min(_BLOCKS if times is None else _BLOCKS_OF_TIME, len(rows) // _FEWEST_IN_BLOCK)
    if count < 2:
        return []
    if times is not None:
        return np.array_split(np.argsort(times[rows], kind="stable"), count)
    groups = rows
    if examples.groups is not None and examples.validation is None:
        groups = examples.groups[rows]
    keys = np.unique(groups, return_inverse=True)[1]
    blocks = np.random.default_rng(0).permutation(keys.max() + 1)[keys] % count
    return [np.flatnonzero(blocks == block) for block in np.unique(blocks)]


def _deviation(metrics: Sequence[pb.Metrics], factor: float) -> pb.Metrics:
    values = by_metric(metrics)
    with np.errstate(over="ignore", invalid="ignore"):
        return pb.Metrics(**{name: np.std(v, ddof=1) * factor for name, v in values.items() if len(v) > 1})
