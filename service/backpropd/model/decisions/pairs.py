"""Joint counts of columns that vary together. Two equally common codes can change places without moving
their own column's counts, but not without moving these."""

from collections.abc import Iterator

import numpy as np

from backprop.wire import Array
from backpropd.model.decisions.counting import BINS
from backpropd.model.stored import require, within

_PARTNERS, _MOST_PAIRS, _MOST_CHANNELS, _MOST_CELLS = 2, 64, 256, 2**16
_TELLING = 0.03  # χ² for each row


def choose_pairs(bins: Array, coded: Array) -> Array:
    """int32 [pairs, 2]: each `coded` channel, with those that best tell its two commonest values apart.

    `bins` is [rows, channels].
    """
    width, merits = bins.shape[1], dict[tuple[int, int], float]()
    cells = bins[:: -(-bins.size // _MOST_CELLS)] + np.arange(width) * BINS
    for channel in np.flatnonzero(coded)[: _MOST_PAIRS * (width <= _MOST_CHANNELS)].tolist():
        own = cells[:, channel]
        first, second = (
            np.bincount(cells[own == cell].ravel(), minlength=width * BINS).reshape(width, BINS)
            for cell in np.argsort(-np.bincount(own, minlength=2), kind="stable")[:2]
        )
        a, b, both = first[0].sum(), second[0].sum(), first + second
        chi = ((first * float(b) - second * float(a)) ** 2 / both.clip(1)).sum(axis=1) / max(a * b, 1)
        merit = (chi - np.count_nonzero(both, axis=1)) / len(own) * (np.arange(width) != channel)
        for other in np.argsort(-merit, kind="stable")[:_PARTNERS].tolist():
            if merit[other] > _TELLING:
                merits[min(channel, other), max(channel, other)] = merit[other]
    return np.array(sorted(merits, key=lambda pair: -merits[pair])[:_MOST_PAIRS], np.int32).reshape(-1, 2)


class Pairs:
    """Each pair's table has a row or a column for just the bins that training had rows in."""

    def __init__(self, pairs: Array, counts: Array) -> None:
        """`counts` is the training rows' [channels, BINS]. Raises InvalidArgument unless the pairs fit it."""
        require(pairs.shape[1] == 2 and len(pairs) <= _MOST_PAIRS and within(pairs, 0, len(counts)), "pairs")
        self.places = np.where(counts > 0, (counts > 0).cumsum(axis=1) - 1, -1).astype(np.int32)
        heights, widths = np.count_nonzero(counts, axis=1)[pairs].T
        self.size = int(heights @ widths)
        starts = (heights * widths).cumsum() - heights * widths
        self.layout = np.column_stack([pairs, starts, heights, widths]).astype(np.int32, order="C")

    def tables(self, joint: Array) -> Iterator[tuple[int, int, Array]]:
        """Each pair's channels, and a view of its table."""
        for first, second, start, height, width in self.layout.tolist():
            yield first, second, joint[start : start + height * width].reshape(height, width)
