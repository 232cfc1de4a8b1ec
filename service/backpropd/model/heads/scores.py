"""One target's metrics, summed a batch of rows at a time in bounded memory."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array

_MOST_CONFUSION_CLASSES, _MOST_POINTS = 100, 500
_MOST_KEPT = 2**24  # numbers kept for the ROC curve; beyond it, every second row is let go


class Kept:
    """Evenly spaced rows of all that were added."""

    def __init__(self, most: int) -> None:
        self._most, self._stride, self._seen, self._size = most, 1, 0, 0
        self._parts: list[tuple[Array, Array]] = []

    def add(self, truth: Array, answer: Array) -> None:
        picked = slice(-self._seen % self._stride, None, self._stride)
        self._parts.append((truth[picked], answer[picked]))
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
    def __init__(self, classes: int) -> None:
        self.count, self._classes, self._log_loss, self._kept = 0, classes, 0.0, Kept(_MOST_KEPT)
        self.actual, self._right = np.zeros((2, classes), np.int64)
        self._confusion = np.zeros(classes**2 * (classes <= _MOST_CONFUSION_CLASSES), np.int64)
        self._constant = False

    def add(self, truth: Array, answer: Array) -> None:
        self._constant = answer.strides[0] == 0  # the baseline: one row stands for all
        seen = np.flatnonzero(truth >= 0)
        chosen = (answer[:1].argmax(axis=1).repeat(len(truth)) if self._constant else answer.argmax(axis=1))[
            seen
        ]
        chance = np.zeros(len(truth))
        chance[seen] = answer[seen, truth[seen]]
        floor = np.finfo(answer.dtype).eps
        self._log_loss -= np.log(chance.clip(floor, 1 - floor)).sum()
        self.count += len(truth)
        self.actual += np.bincount(truth[seen], minlength=self._classes)
        self._right += np.bincount(chosen[chosen == truth[seen]], minlength=self._classes)
        if len(self._confusion):
            self._confusion += np.bincount(truth[seen] * self._classes + chosen, minlength=self._classes**2)
        if not self._constant:
            self._kept.add(truth, answer)

    def metrics(self) -> pb.Metrics:
        present = self.actual > 0
        return pb.Metrics(
            accuracy=self._right.sum() / self.count,
            balanced_accuracy=(self._right[present] / self.actual[present]).mean() if present.any() else 0,
            log_loss=self._log_loss / self.count,
            roc_auc=None if present.sum() < 2 else 0.5 if self._constant else self._roc_auc(),
        )

    def illustrate(self, target: pb.TargetEvaluation) -> None:
        target.confusion[:] = self._confusion.tolist()

    def _roc_auc(self) -> float | None:
        """The chance that a row of a class is given more of it than a row of another; ties count half."""
        truth, answer = self._kept.arrays()
        areas = []
        for label in [1] if self._classes == 2 else range(self._classes):
            own, others = np.sort(answer[truth == label, label]), np.sort(answer[truth != label, label])
            if len(own) and len(others):
                below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
                areas.append(below.mean() / (2 * len(others)))
        return float(np.mean(areas)) if areas else None


Scores = NumberScores | ClassScores
