"""What a target's numbers stand for, as far as its name and its histogram tell."""

import re
from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array

MAX_INFERRED_CLASSES = 20
_CLASS_WORDS = {"class", "label", "digit", "type", "code"}
_COUNT_WORDS = {
    "count",
    "counts",
    "number",
    "num",
    "n",
    "total",
    "quantity",
    "qty",
    "amount",
    "price",
    "cost",
}
_THIN_TAIL = 1 / 5  # of the commonest value's rows
_SKEWED = 1.0


def is_zero_or_one(column: pb.Column) -> bool:
    is_whole = column.kind == pb.COLUMN_KIND_NUMBER and column.whole
    return is_whole and 0 <= column.minimum <= column.maximum <= 1


def look_like_labels(targets: Sequence[pb.Column], rows: int) -> bool:
    """Whether columns of numbers name classes, and do not count or measure."""
    if all(map(is_zero_or_one, targets)):
        return any(column.distinct == 2 for column in targets)
    column, *others = targets
    if others or not column.whole or not 2 <= column.distinct <= min(MAX_INFERRED_CLASSES, rows // 2):
        return False
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)}
    if column.distinct == 2 or words & _CLASS_WORDS:
        return True
    return not words & _COUNT_WORDS and not _tails_off(np.array([count for count in column.counts if count]))


def fitting_loss(targets: Sequence[pb.Column]) -> pb.Loss:
    """Poisson's for counts and amounts that have a long tail above, where effects tend to multiply."""
    if all(column.minimum >= 0 and _skewness(np.array(column.counts)) > _SKEWED for column in targets):
        return pb.LOSS_POISSON
    return pb.LOSS_SQUARED_ERROR


def _tails_off(counts: Array) -> bool:
    """Whether the counts are unimodal with a thin tail, as a quantity's are and class numbers' are not."""
    if len(counts) < 4:
        return False
    peak = int(counts.argmax())
    for side in (counts[peak:], counts[peak::-1]):
        least = np.minimum.accumulate(side)
        if (side - least > 3 * np.sqrt(side + least) + counts[peak] / 50).any():  # more than chance explains
            return False
    return bool(min(counts[0], counts[-1]) < _THIN_TAIL * counts[peak])


def _skewness(counts: Array) -> float:
    if np.count_nonzero(counts) < 2:
        return 0.0
    steps = np.arange(len(counts)) - np.average(np.arange(len(counts)), weights=counts)
    return float(np.average(steps**3, weights=counts) / np.average(steps**2, weights=counts) ** 1.5)
