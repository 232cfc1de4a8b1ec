"""What a target's scores should not leave unsaid."""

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

_FEWEST_ROWS = 10  # of fewer, no more can be said than the scores do
_MANY_ROWS = 100
_SURE = 1.645  # standard errors: 95%, on one side
_SELDOM, _INFLATED = 0.1, 1.25


class Excess:
    """How much more a model loses on a row than the baseline does."""

    def __init__(self) -> None:
        self.count, self._sum, self._squares = 0, 0.0, 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, head: Head, target: int, truth: Array, answer: Array, trivial: Array) -> None:
        usable = known(truth)
        own, usual = (head.row_losses(target, np.where(usable, truth, 0), each) for each in (answer, trivial))
        excess = (own - usual)[usable].clip(-1e100, 1e100)
        self.count, self._sum = self.count + len(excess), self._sum + excess.sum()
        self._squares += np.square(excess).sum()

    @property
    def is_sure(self) -> bool:
        mean = self._sum / self.count
        return mean > _SURE * math.sqrt(max(self._squares / self.count - mean * mean, 0) / (self.count - 1))


def worse_than_baseline(
    model: Model, evaluation: pb.Evaluation, excess: Sequence[Excess]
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
        if (
            not more.is_sure and own < 1.25 * trivial
        ):  # a few wild misses leave no doubt, whatever their spread
            message += " So small a gap may be chance."
        if ranks:
            message += (
                f" Its probabilities are off, though it ranks with ROC AUC {target.metrics.roc_auc:.2f}."
            )
        yield finding("worse_than_baseline", message, [target.name], serious=True)


def about_classes(spec: pb.TrainingSpec, field: pb.Field, scores: ClassScores) -> Iterator[pb.Finding]:
    two = len(field.levels) == 2
    remedies = [pb.Remedy(condition="when you train", option="optimize", values=["f1"])] if two else []
    enough, name = scores.actual >= _FEWEST_ROWS, quoted(field.name)
    # The rarer one of two classes is, the more its absence matters.
    expected = scores.actual > 0 if two and scores.count >= _MANY_ROWS else enough
    never = np.flatnonzero(expected & (scores.chosen == 0))
    seldom = np.flatnonzero(enough & (scores.chosen < _SELDOM * scores.actual))
    if len(never) or (two and len(seldom) and scores.rule.threshold is None):
        labels = never if len(never) else seldom
        rows, times = (
            counted(scores.actual[labels].sum(), "row"),
            counted(scores.chosen[labels].sum(), "time"),
        )
        classes = quoted(*(field.levels[label] for label in labels))
        told = f"never predicted to be {classes}" if len(never) else f"predicted to be {classes} only {times}"
        message = f"{name} is {told}, though it is in {rows}."
        if two and scores.rule.threshold is None:
            message += " A rare class is seldom the likelier one, so it needs a threshold."
        yield finding("never_predicted", message, [field.name], *remedies * (scores.rule.threshold is None))

    if spec.class_weight and enough.any():
        label = int(np.argmax(enough * scores.expected / scores.actual.clip(1)))
        said, actual = scores.expected[label] / scores.count, scores.actual[label] / scores.count
        if said > _INFLATED * actual:
            message = (
                f"Balanced class weights inflate probabilities: that of {name} being "
                f"{quoted(field.levels[label])} averages {percent(said)}, "
                f"for a true rate of {percent(actual)}."
            )
            if two:
                message += " A threshold in place of the weights finds as many, and keeps probabilities true."
            yield finding("inflated_probabilities", message, [field.name], *remedies)
