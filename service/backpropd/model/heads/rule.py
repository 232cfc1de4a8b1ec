"""From a target's probabilities to its labels."""

from typing import NamedTuple

import numpy as np

from backprop.wire import Array


class Rule(NamedTuple):
    """Only a target of two classes has a positive one. Without a threshold, the likeliest class is chosen."""

    positive: int | None = None
    threshold: float | None = None

    def choose(self, probabilities: Array) -> Array:
        if self.positive is None or self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        # In float32, 0.7 would be a little less than the 0.7 that the caller compares with.
        flagged = np.greater_equal(probabilities[:, self.positive], self.threshold, signature="dd->?")
        return np.where(flagged, self.positive, 1 - self.positive)


class Rescaling(NamedTuple):
    """Maps the two-class probabilities of fold models to the published model's scale.

    They rank rows alike, but a single network is more confident than an ensemble, so one threshold would
    flag a different share of rows for each.
    """

    logits: Array  # of the second class, ascending
    shifts: Array

    @classmethod
    def learn(cls, theirs: Array, own: Array) -> "Rescaling":
        """Matches quantiles, on rows that both learnt from, so that what they memorised cancels out."""
        shares = 1 / (1 + np.exp(-np.linspace(-5, 5, 21)))
        before, after = (np.quantile(logits_of(each[:, 1]), shares) for each in (theirs, own))
        return cls(before, after - before)

    def apply(self, probabilities: Array) -> Array:
        second = probabilities[:, 1].astype(np.float64)
        gains = np.expm1(np.interp(logits_of(second), self.logits, self.shifts))
        rescaled: Array = probabilities * np.column_stack([np.ones(len(gains)), 1 + gains])
        return rescaled / (1 + second * gains)[:, None]


def logits_of(probabilities: Array) -> Array:
    clipped = probabilities.astype(np.float64).clip(1e-7, 1 - 1e-7)
    return np.asarray(np.log(clipped / (1 - clipped)))
