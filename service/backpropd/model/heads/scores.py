"""One target's metrics, summed a batch of rows at a time in bounded memory."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.rule import Rescaling, Rule

_MAX_CONFUSION_CLASSES = 100
_MAX_POINTS = 500
_MAX_KEPT = 2**24  # numbers kept for all targets' ROC curves; beyond it, every second row is dropped
_THRESHOLDS = np.array([1, 2, 5, 10, 20, 30, 50, 100, 150, 200, 250, *range(300, 901, 100), 950, 990]) / 1000
_MAX_GROUPS = 10
_FEWEST_IN_GROUP = 20


class _RowSample:
    """A systematic sample of the rows that were added, of at most `most` numbers."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._stride = 1
        self._seen = 0
        self._size = 0
        self._parts: list[tuple[Array, Array]] = []

    def add(self, y_true: Array, answer: Array) -> None:
        picked = slice(-self._seen % self._stride, None, self._stride)
        if len(y_true[picked]):  # copies, since a view would keep all the rows in memory
            self._parts.append((y_true[picked].copy(), answer[picked].copy()))
        self._seen = self._seen + len(y_true)
        self._size = self._size + answer[picked].size
        while self._size > self._most:
            y_true, answer = (array[::2].copy() for array in self.arrays())
            self._parts = [(y_true, answer)]
            self._stride = 2 * self._stride
            self._size = answer.size

    def arrays(self) -> tuple[Array, Array]:
        targets, answers = zip(*self._parts, strict=True)
        return np.concatenate(targets), np.concatenate(answers)


class NumberScores:
    def __init__(self) -> None:
        self.count = 0
        self._kept = _RowSample(_MAX_POINTS)
        self._squared = self._absolute = self._mean = self._total_squares = 0.0

    def under(self, rule: Rule, rescaling: Rescaling | None = None) -> Self:
        return self

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, y_true: Array, answer: Array) -> None:
        self._squared += np.square(answer - y_true).sum()
        self._absolute += abs(answer - y_true).sum()
        shift = y_true.mean() - self._mean
        part = len(y_true) / (self.count + len(y_true))
        self._total_squares += y_true.var() * len(y_true) + shift * shift * self.count * part
        self._mean = self._mean + shift * part
        self.count = self.count + len(y_true)
        self._kept.add(y_true, answer)

    @np.errstate(over="ignore", invalid="ignore")
    def metrics(self) -> pb.Metrics:
        r2 = 1 - self._squared / self._total_squares if self._total_squares > 0 else None
        return pb.Metrics(rmse=np.sqrt(self._squared / self.count), mae=self._absolute / self.count, r2=r2)

    def illustrate(self, target: pb.TargetEvaluation) -> None:
        target.actual[:], target.predicted[:] = (array.tolist() for array in self._kept.arrays())


class ClassScores:
    def __init__(self, classes: int, targets: int) -> None:
        self.count = 0
        self._classes = classes
        self._log_loss = 0.0
        self._kept = _RowSample(_MAX_KEPT // targets)
        self.actual, self.chosen, self.right = np.zeros((3, classes), np.int64)
        self.expected = np.zeros(classes)  # the rows that each class would have by its probabilities
        self._confusion = np.zeros(classes**2 if classes <= _MAX_CONFUSION_CLASSES else 0, np.int64)
        self._constant = False
        self.rule = Rule(1 if classes == 2 else None)
        self._rescaling: Rescaling | None = None

    def under(self, rule: Rule, rescaling: Rescaling | None = None) -> Self:
        """Sets how labels are chosen, before any row is added. Rescaling applies only to thresholds."""
        self.rule = rule
        self._rescaling = rescaling
        return self

    def add(self, y_true: Array, answer: Array) -> None:
        self._constant = answer.strides[0] == 0  # the baseline: one row stands for all
        seen = np.flatnonzero(y_true >= 0)
        deciding = answer if self.rule.threshold is None else self._rescaled(answer)
        chosen = np.broadcast_to(self.rule.choose(answer[:1] if self._constant else deciding), len(y_true))
        of_true_class = np.zeros(len(y_true))
        of_true_class[seen] = answer[seen, y_true[seen]]
        floor = np.finfo(answer.dtype).eps
        self._log_loss -= np.log(of_true_class.clip(floor, 1 - floor)).sum()
        self.count += len(y_true)
        self.actual += np.bincount(y_true[seen], minlength=self._classes)
        self.chosen += np.bincount(chosen, minlength=self._classes)
        self.right += np.bincount(chosen[chosen == y_true], minlength=self._classes)
        if len(self._confusion):
            pairs = y_true[seen] * self._classes + chosen[seen]
            self._confusion += np.bincount(pairs, minlength=self._classes**2)
        if not self._constant:
            self.expected += answer.sum(axis=0, dtype=np.float64)
            self._kept.add(y_true, answer)

    def metrics(self) -> pb.Metrics:
        present = np.flatnonzero(self.actual)
        metrics = pb.Metrics(
            accuracy=self.right.sum() / self.count,
            balanced_accuracy=(self.right[present] / self.actual[present]).mean() if len(present) else 0,
            log_loss=self._log_loss / self.count,
        )
        sought = present if self.rule.positive is None else present[present == self.rule.positive]
        if len(sought):
            right = self.right[sought]
            actual = self.actual[sought]
            chosen = self.chosen[sought]
            metrics.precision, metrics.recall, metrics.f1 = np.mean(
                _precision_recall_f1(right, actual, chosen), axis=1
            )
        if len(present) > 1 and self._constant:
            metrics.roc_auc = 0.5
            metrics.average_precision = self.actual[sought].mean() / self.count
        elif len(present) > 1 and (areas := list(self._areas(sought))):
            metrics.roc_auc, metrics.average_precision = np.mean(areas, axis=0)
        return metrics

    def illustrate(self, target: pb.TargetEvaluation) -> None:
        target.confusion[:] = self._confusion.tolist()
        y_true, answer = self._kept.arrays()
        positive, threshold = self.rule
        if positive is None:
            target.calibration.extend(_calibration(answer.max(axis=1), answer.argmax(axis=1) == y_true))
            return
        target.MergeFrom(pb.TargetEvaluation(positive=target.classes[positive], threshold=threshold))
        target.calibration.extend(_calibration(answer[:, positive], y_true == positive))
        target.thresholds.extend(
            _by_threshold(self._rescaled(answer)[:, positive], y_true == positive, threshold)
        )

    def _rescaled(self, answer: Array) -> Array:
        return self._rescaling.apply(answer) if self._rescaling else answer

    def _areas(self, labels: Array) -> Iterator[tuple[float, float]]:
        """For each class against the rest, the areas under its ROC and its precision-recall curves."""
        y_true, answer = self._kept.arrays()
        for label in labels:
            is_own = y_true == label
            if is_own.any() and not is_own.all():
                yield curve_areas(answer[:, label], is_own)


Scores = NumberScores | ClassScores


def curve_areas(probabilities: Array, is_positive: Array) -> tuple[float, float]:
    """ROC AUC and average precision. There must be rows of both kinds."""
    own = np.sort(probabilities[is_positive])
    others = np.sort(probabilities[~is_positive])
    # Mann-Whitney: how often a row of the class outranks another row. Ties count half.
    below = others.searchsorted(own, "left")
    roc = (below + others.searchsorted(own, "right")).mean() / (2 * len(others))
    found = len(own) - own.searchsorted(own, "left")
    return roc, (found / (found + len(others) - below)).mean()


def reaching(probabilities: Array, thresholds: Array) -> Array:
    """How many of the probabilities are at or above each threshold."""
    return len(probabilities) - np.sort(probabilities.astype(np.float64)).searchsorted(thresholds)


def _precision_recall_f1(right: Array, actual: Array | int, chosen: Array) -> tuple[Array, Array, Array]:
    """Precision, recall and F1."""
    return right / np.maximum(chosen, 1), right / actual, 2 * right / (actual + chosen)


def _by_threshold(probabilities: Array, is_positive: Array, own: float | None) -> Iterator[pb.ThresholdScore]:
    if not (actual := int(is_positive.sum())):
        return
    thresholds = np.union1d(_THRESHOLDS, [] if own is None else [own])
    chosen = reaching(probabilities, thresholds)
    right = reaching(probabilities[is_positive], thresholds)
    is_distinct = (np.diff(chosen, append=0) < 0) | (thresholds == own)  # it flags more rows than the next
    table = np.column_stack(
        [thresholds, chosen / len(probabilities), *_precision_recall_f1(right, actual, chosen)]
    )
    for threshold, flagged, precision, recall, f1 in table[is_distinct].tolist():
        yield pb.ThresholdScore(
            threshold=threshold, flagged=flagged, precision=precision, recall=recall, f1=f1
        )


def _calibration(probabilities: Array, is_right: Array) -> Iterator[pb.CalibrationBin]:
    """Groups of about equal size, since equal steps would put all the rows of a rare class in the first."""
    count = min(_MAX_GROUPS, max(1, len(probabilities) // _FEWEST_IN_GROUP))
    groups = np.sort(probabilities)[np.arange(1, count) * len(probabilities) // count].searchsorted(
        probabilities, "right"
    )
    sums = [np.bincount(groups, weights) for weights in (None, probabilities, is_right)]
    for rows, expected, actual in zip(*sums, strict=True):
        if rows:
            yield pb.CalibrationBin(predicted=expected / rows, actual=actual / rows, row_count=rows)
