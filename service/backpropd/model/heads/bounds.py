"""Which answers are possible for a quantity, as far as its training values show."""

import math

from backprop.wire import Array

_FULL_MARKS = (1, 5, 10, 100)
_NEARLY = 0.95


def bounds_of(values: Array) -> tuple[float, float]:
    """A target that is never negative stays so. One that tops out at a full mark is a bounded score."""
    low, high = values.min(), values.max()
    if low < 0 or low == high:
        return -math.inf, math.inf
    for mark in _FULL_MARKS:
        if _NEARLY * mark <= high <= mark:
            return float(low == 1), mark  # as in "from 1 to 5"
    return 0, math.inf
