"""One target's metrics, summed a batch of rows at a time in bounded memory."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.rule import Rescaling, Rule

_MOST_CONFUSION_CLASSES, _MOST_POINTS = 100, 500
_MOST_KEPT = 2**24  # numbers kept for all targets' ROC curves; beyond it, every second row is let go
_THRESHOLDS = np.array([1, 2, 5, 10, 20, 30, 50, 100, 150, 200, 250, *range(300, 901, 100), 950, 990]) / 1000
_MOST_GROUPS, _FEWEST_IN_GROUP = 10, 20


class Kept:
    """Evenly spaced rows of all that were added."""

    def __init__(self, most: int) -> None:
        self._most, self._stride, self._seen, self._size = most, 1, 0, 0
        self._parts: list[tuple[Array, Array]] = []

    def add(self, truth: Array, answer: Array) -> None:
        picked = slice(-self._seen % self._stride, None, self._stride)
        if len(truth[picked]):  # copies, since a view would keep all the rows in memory
            self._parts.append((truth[picked].copy(), answer[picked].copy()))
        self._seen, self._size = self._seen + len(truth), self._size + answer[picked].size
        while self._size > self._most:
            truth, answer = (array[::2].copy() for array in self.arrays())
            self._parts, self._stride, self._size = [(truth, answer)], 2 * self._stride, answer.size

    def arrays(self) -> tuple[Array, Array]:
        truths, answers = zip(*self._parts, strict=True)
        return np.concatenate(truths), np.concatenate(answers)


class NumberScores:
    def __init__(self) -> None:
        self.count, self._kept = 0, Kept(_MOST_POINTS)
        self._squared = self._absolute = self._mean = self._spread = 0.0

    def under(self, rule: Rule, rescaling: Rescaling | None = None) -> Self:
        return self

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, truth: Array, answer: Array) -> None:
        self._squared += np.square(answer - truth).sum()
        self._absolute += abs(answer - truth).sum()
        shift, part = truth.mean() - self._mean, len(truth) / (self.count + len(truth))
        self._spread += truth.var() * len(truth) + shift * shift * self.count * part
        self._mean, self.count = self._mean + shift * part, self.count + len(truth)
        self._kept.add(truth, answer)

    @np.errstate(over="ignore", invalid="ignore")
    def metrics(self) -> pb.Metrics:
        r2 = 1 - self._squared / self._spread if self._spread > 0 else None
        return pb.Metrics(rmse=np.sqrt(self._squared / self.count), mae=self._absolute / self.count, r2=r2)

    def illustrate(self, target: pb.TargetEvaluation) -> None:
        target.actual[:], target.predicted[:] = (array.tolist() for array in self._kept.arrays())


class ClassScores:
    def __init__(self, classes: int, targets: int) -> None:
        self.count, self._classes, self._log_loss = 0, classes, 0.0
        self._kept = Kept(_MOST_KEPT // targets)
        self.actual, self.chosen, self.right = np.zeros((3, classes), np.int64)
        self.expected = np.zeros(classes)  # the rows that each class would have by its probabilities
        self._confusion = np.zeros(classes**2 * (classes <= _MOST_CONFUSION_CLASSES), np.int64)
        self._constant, self.rule = False, Rule(1 if classes == 2 else None)
        self._rescaling: Rescaling | None = None

    def under(self, rule: Rule, rescaling: Rescaling | None = None) -> Self:
        """Sets how labels are chosen, before any row is added. Only thresholds meet rescaled answers."""
        self.rule, self._rescaling = rule, rescaling
        return self

    def add(self, truth: Array, answer: Array) -> None:
        self._constant = answer.strides[0] == 0  # the baseline: one row stands for all
        seen = np.flatnonzero(truth >= 0)
        deciding = answer if self.rule.threshold is None else self._rescaled(answer)
        chosen = np.broadcast_to(self.rule.choose(answer[:1] if self._constant else deciding), len(truth))
        chance = np.zeros(len(truth))
        chance[seen] = answer[seen, truth[seen]]
        floor = np.finfo(answer.dtype).eps
        self._log_loss -= np.log(chance.clip(floor, 1 - floor)).sum()
        self.count += len(truth)
        self.actual += np.bincount(truth[seen], minlength=self._classes)
        self.chosen += np.bincount(chosen, minlength=self._classes)
        self.right += np.bincount(chosen[chosen == truth], minlength=self._classes)
        if len(self._confusion):
            pairs = truth[seen] * self._classes + chosen[seen]
            self._confusion += np.bincount(pairs, minlength=self._classes**2)
        if not self._constant:
            self.expected += answer.sum(axis=0, dtype=np.float64)
            self._kept.add(truth, answer)

    def metrics(self) -> pb.Metrics:
        present = np.flatnonzero(self.actual)
        metrics = pb.Metrics(
            accuracy=self.right.sum() / self.count,
            balanced_accuracy=(self.right[present] / self.actual[present]).mean() if len(present) else 0,
            log_loss=self._log_loss / self.count,
        )
        sought = present if self.rule.positive is None else present[present == self.rule.positive]
        if len(sought):
            right, actual, chosen = self.right[sought], self.actual[sought], self.chosen[sought]
            metrics.precision, metrics.recall, metrics.f1 = np.mean(_finding(right, actual, chosen), axis=1)
        if len(present) > 1 and self._constant:
            metrics.roc_auc, metrics.average_precision = 0.5, self.actual[sought].mean() / self.count
        elif len(present) > 1 and (areas := list(self._areas(sought))):
            metrics.roc_auc, metrics.average_precision = np.mean(areas, axis=0)
        return metrics

    def illustrate(self, target: pb.TargetEvaluation) -> None:
        target.confusion[:] = self._confusion.tolist()
        (truth, answer), (positive, threshold) = self._kept.arrays(), self.rule
        if positive is None:
            target.calibration.extend(_calibration(answer.max(axis=1), answer.argmax(axis=1) == truth))
            return
        target.MergeFrom(pb.TargetEvaluation(positive=target.classes[positive], threshold=threshold))
        target.calibration.extend(_calibration(answer[:, positive], truth == positive))
        target.thresholds.extend(
            _by_threshold(self._rescaled(answer)[:, positive], truth == positive, threshold)
        )

    def _rescaled(self, answer: Array) -> Array:
        return self._rescaling.apply(answer) if self._rescaling else answer

    def _areas(self, labels: Array) -> Iterator[tuple[float, float]]:
        """For each class against the rest, the areas under its ROC and its precision-recall curves."""
        truth, answer = self._kept.arrays()
        for label in labels:
            own, others = np.sort(answer[truth == label, label]), np.sort(answer[truth != label, label])
            if len(own) and len(others):
                # The chance that a row of the class is given more of it than another row; ties count half.
                below = others.searchsorted(own, "left")
                roc = (below + others.searchsorted(own, "right")).mean() / (2 * len(others))
                found = len(own) - own.searchsorted(own, "left")
                yield roc, (found / (found + len(others) - below)).mean()


Scores = NumberScores | ClassScores


def reaching(chances: Array, thresholds: Array) -> Array:
    """How many of the chances are at or above each threshold."""
    return len(chances) - np.sort(chances.astype(np.float64)).searchsorted(thresholds)


def _finding(right: Array, actual: Array | int, chosen: Array) -> tuple[Array, Array, Array]:
    """Precision, recall and F1."""
    return right / np.maximum(chosen, 1), right / actual, 2 * right / (actual + chosen)


def _by_threshold(chances: Array, is_positive: Array, own: float | None) -> Iterator[pb.ThresholdScore]:
    if not (actual := int(is_positive.sum())):
        return
    thresholds = np.union1d(_THRESHOLDS, [] if own is None else [own])
    chosen, right = reaching(chances, thresholds), reaching(chances[is_positive], thresholds)
    telling = (np.diff(chosen, append=0) < 0) | (thresholds == own)  # it flags more rows than the next
    table = np.column_stack([thresholds, chosen / len(chances), *_finding(right, actual, chosen)])
    for threshold, flagged, precision, recall, f1 in table[telling].tolist():
        yield pb.ThresholdScore(
            threshold=threshold, flagged=flagged, precision=precision, recall=recall, f1=f1
        )


def _calibration(chances: Array, came_true: Array) -> Iterator[pb.CalibrationBin]:
    """Groups of about equal size, since equal steps would put all the rows of a rare class in the first."""
    count = min(_MOST_GROUPS, max(1, len(chances) // _FEWEST_IN_GROUP))
    groups = np.sort(chances)[np.arange(1, count) * len(chances) // count].searchsorted(chances, "right")
    for rows, expected, actual in zip(
        *(np.bincount(groups, w) for w in (None, chances, came_true)), strict=True
    ):
        if rows:
            yield pb.CalibrationBin(predicted=expected / rows, actual=actual / rows, row_count=rows)
