"""Findings about one target's scores: worse than the baseline, classes never predicted, class weights."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, number, percent, quoted
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.heads.head import Head
from backpropd.model.heads.labels import known
from backpropd.model.heads.scores import ClassScores
from backpropd.model.wording import finding

_FEWEST_ROWS = 10  # fewer support no finding
_MANY_ROWS = 100
_CRITICAL_Z = 1.645  # standard errors: 95%, on one side
_SELDOM = 0.1
_INFLATED = 1.25
_USE_A_THRESHOLD = pb.Remedy(condition="when you train", option="optimize", values=["f1"])


class ExcessLoss:
    """Running sums of the model's loss minus the baseline's, for a paired z-test."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = 0.0
        self._squares = 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, head: Head, target: int, y_true: Array, answer: Array, trivial: Array) -> None:
        usable = known(y_true)
        own, usual = (
            head.row_losses(target, np.where(usable, y_true, 0), each) for each in (answer, trivial)
        )
        excess = (own - usual)[usable].clip(-1e100, 1e100)
        self.count = self.count + len(excess)
        self._sum = self._sum + excess.sum()
        self._squares += np.square(excess).sum()

    @property
    def is_significant(self) -> bool:
        mean = self._sum / self.count
        return mean > _CRITICAL_Z * math.sqrt(
            max(self._squares / self.count - mean * mean, 0) / (self.count - 1)
        )


def worse_than_baseline(
    model: Model, evaluation: pb.Evaluation, excess: Sequence[ExcessLoss]
) -> Iterator[pb.Finding]:
    head = model.head
    for target, more in zip(evaluation.targets, excess, strict=True):
        own = getattr(target.metrics, head.loss_metric)
        trivial = getattr(target.baseline, head.loss_metric)
        ranks = target.metrics.roc_auc > 0.5
        # Balanced weights spoil the log loss by design, and have a finding of their own.
        if more.count < _FEWEST_ROWS or own <= trivial or (model.spec.class_weight and ranks):
            continue
        message = (
            f"On these rows the model is worse than always answering with the training rows' "
            f"{head.prior_words} of {quoted(target.name)}: "
            f"{head.loss_words} {number(own)} against {number(trivial)}."
        )
        # A large gap counts even if a few outlying residuals make the test inconclusive.
        if not more.is_significant and own < 1.25 * trivial:
            message += " So small a gap may be chance."
        if ranks:
            message += (
                f" Its probabilities are off, though it ranks with ROC AUC {target.metrics.roc_auc:.2f}."
            )
        yield finding("worse_than_baseline", message, [target.name], serious=True)


def about_classes(spec: pb.TrainingSpec, field: pb.Field, scores: ClassScores) -> Iterator[pb.Finding]:
    yield from _never_predicted(field, scores)
    if spec.class_weight:
        yield from _inflated_probabilities(field, scores)


def _never_predicted(field: pb.Field, scores: ClassScores) -> Iterator[pb.Finding]:
    is_binary = scores.rule.positive is not None
    lacks_threshold = is_binary and scores.rule.threshold is None
    # The rarer one of two classes is, the more its absence matters.
    least_rows = 1 if is_binary and scores.count >= _MANY_ROWS else _FEWEST_ROWS
    never = np.flatnonzero((scores.actual >= least_rows) & (scores.chosen == 0))
    seldom = np.flatnonzero((scores.actual >= _FEWEST_ROWS) & (scores.chosen < _SELDOM * scores.actual))
    labels = seldom if lacks_threshold and not len(never) else never
    if not len(labels):
        return
    classes = quoted(*(field.levels[label] for label in labels))
    how_often = f"never predicted to be {classes}"
    if times := scores.chosen[labels].sum():
        how_often = f"predicted to be {classes} only {counted(times, 'time')}"
    rows = counted(scores.actual[labels].sum(), "row")
    message = f"{quoted(field.name)} is {how_often}, though it is in {rows}."
    remedies = []
    if lacks_threshold:
        message += " A rare class is seldom the likelier one, so it needs a threshold."
        remedies.append(_USE_A_THRESHOLD)
    yield finding("never_predicted", message, [field.name], *remedies)


def _inflated_probabilities(field: pb.Field, scores: ClassScores) -> Iterator[pb.Finding]:
    ratios = np.where(scores.actual >= _FEWEST_ROWS, scores.expected / scores.actual.clip(1), 0)
    label = int(ratios.argmax())
    if ratios[label] <= _INFLATED:
        return
    message = (
        f"Balanced class weights inflate probabilities: that of {quoted(field.name)} being "
        f"{quoted(field.levels[label])} averages {percent(scores.expected[label] / scores.count)}, "
        f"for a true rate of {percent(scores.actual[label] / scores.count)}."
    )
    remedies = []
    if scores.rule.positive is not None:
        message += " A threshold in place of the weights finds as many, and keeps probabilities true."
        remedies.append(_USE_A_THRESHOLD)
    yield finding("inflated_probabilities", message, [field.name], *remedies)
