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
