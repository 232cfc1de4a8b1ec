"""A version's score on logged predictions, its margin, and whether it has fallen from the reported one."""

import math
from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.scores import LABELS, score_text
from backprop.text import counted
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.evaluation.scoring import Scorer, by_metric, metrics_of
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.model.wording import finding

GROUPS = 20  # for the jackknife. Rows that may err together belong in the same one.

_MAX_KEPT = 2**19  # numbers of one score's answers; of more rows, a sample estimates the noise
_FEWEST_ROWS = 50  # for a margin
_STANDARD_ERRORS = 3
_GROWTH = 0.2  # of the reported error, by which a fall is large
_LEAST_AUC = 0.01  # of a fall, since 1 - AUC grows by a fifth from 0.995 to 0.994
# Outcomes of one class often come first. Until this share is in, only the ranking can be judged.
_COMPLETE = 0.8


class LiveScorer:
    def __init__(self, model: Model, expected_rows: int) -> None:
        self._model = model
        self._scorer = Scorer(model, out_of_fold=False)
        self._share = min(1, _MAX_KEPT / len(model.head.prior) / max(expected_rows, 1))
        self._random = np.random.default_rng(0)
        self._kept: list[tuple[Array, ...]] = []

    def add(self, targets: Sequence[Array], answers: Sequence[Array], groups: Array) -> None:
        """Every row has a target."""
        self._scorer.add(targets, answers)
        picked = self._random.random(len(groups)) < self._share
        self._kept.append(tuple(each[picked] for each in (groups, *targets, *answers)))

    def complete(self, score: pb.LiveScore, reported: pb.Evaluation) -> None:
        """`score` has its share of outcomes already."""
        evaluation = self._scorer.evaluation(pb.SCORED_ON_GIVEN_ROWS, "")
        score.row_count = evaluation.row_count
        score.metrics.CopyFrom(evaluation.metrics)
        score.baseline.CopyFrom(evaluation.baseline)
        if score.row_count >= _FEWEST_ROWS:
            score.standard_error.CopyFrom(self._standard_error())
            score.fallen = _fallen_metric(score, reported)

    def _standard_error(self) -> pb.Metrics:
        """By a delete-a-group jackknife. A metric that some of its samples lack gets none."""
        groups, *columns = map(np.concatenate, zip(*self._kept, strict=True))
        present = np.unique(groups)
        if len(present) < GROUPS // 2:
            return pb.Metrics()
        targets = len(columns) // 2
        without = []
        for group in present:
            check_cancelled()
            rest = [column[groups != group] for column in columns]
            without.append(metrics_of(self._model, rest[:targets], rest[targets:], out_of_fold=False))
        factor = math.sqrt((len(present) - 1) * self._share)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = {
                name: np.std(v) * factor for name, v in by_metric(without).items() if len(v) == len(present)
            }
        return pb.Metrics(**errors)


def _fallen_metric(score: pb.LiveScore, reported: pb.Evaluation) -> str:
    if reported.scored_on == pb.SCORED_ON_TRAINING_ROWS:  # that score promised nothing
        return ""
    promised = set_options(reported.metrics)
    errors = set_options(score.standard_error)
    judged = ["roc_auc", "rmse", "mae"]
    if score.outcome_share >= _COMPLETE:
        judged.append("log_loss")
    for metric in judged:
        if metric not in promised or metric not in errors:
            continue
        loss = getattr(score.metrics, metric) - promised[metric]
        large = _GROWTH * promised[metric]
        if metric == "roc_auc":
            loss = -loss
            large = max(_GROWTH * (1 - promised[metric]), _LEAST_AUC)
        noise = math.hypot(errors[metric], getattr(reported.standard_error, metric))
        if loss > max(large, _STANDARD_ERRORS * noise):
            return metric
    return ""


def fall_finding(score: pb.LiveScore) -> pb.Finding:
    metric = score.fallen
    live, reported = (score_text(metric, getattr(each, metric)) for each in (score.metrics, score.reported))
    message = (
        f"{score.version} has got worse: {LABELS[metric]} is {live} on its last "
        f"{counted(score.row_count, 'prediction')} with an outcome, and it reported {reported}. "
        "Look for drift in its inputs, or retrain it on the log."
    )
    return finding("live_score_fell", message, serious=True)
