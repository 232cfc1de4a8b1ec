"""Tells mistyped dates and placeholders from real rows that lie beyond a pause."""

from typing import NamedTuple

import numpy as np

from backprop.wire import Array

_PAUSE = 3  # times the longest gap in the middle of the period
_FEWEST_TO_CONFIRM = 3  # a typing error seldom repeats


class Strays(NamedTuple):
    """Each is a mask over the times."""

    mistyped: Array
    placeholders: Array  # one far date that many rows share, such as 9999-12-31 for "never"


def find_strays(times: Array) -> Strays:
    """`times` are in the table's order, and none is missing.

    Pauses cut the dates into stretches. The outermost ones are examined in turn, until one is real.
    """
    strays = Strays(np.zeros(len(times), np.bool_), np.zeros(len(times), np.bool_))
    distinct = np.unique(times)
    if len(distinct) < 4:
        return strays
    margin = max(1, len(distinct) // 10)
    middle = distinct[margin:-margin]
    span = np.ptp(middle) * (len(distinct) - 1) / (len(middle) - 1)  # as if the ends were like the middle
    starts = np.flatnonzero(np.diff(distinct) > _PAUSE * np.diff(middle).max()) + 1
    stretches = np.split(distinct, starts)

    for inward in (stretches, stretches[::-1]):
        for stretch in inward:
            distance = max(stretch[0] - middle[-1], middle[0] - stretch[-1])
            if distance <= 0:
                break
            rows = (stretch[0] <= times) & (times <= stretch[-1])
            is_far = distance > span
            is_confirmed = np.count_nonzero(rows) >= _FEWEST_TO_CONFIRM
            if is_far and is_confirmed and len(stretch) == 1:
                strays.placeholders[rows] = True
            elif (is_far and not is_confirmed) or _interrupts_order(times, rows):
                strays.mistyped[rows] = True
            else:
                break
    return strays


def _interrupts_order(times: Array, rows: Array) -> bool:
    """Whether these rows stand between rows that follow each other in time, in a table that is in order."""
    ranks = np.unique(times[~rows], return_inverse=True)[1]
    steps = abs(np.diff(ranks))
    if np.mean(steps <= 1) < 0.9:
        return False
    # For each of the rows, how many of the others stand above it.
    above = np.cumsum(~rows)[rows]
    if above.min() == 0 or above.max() == len(ranks):
        return False
    # In a panel, other series still have the dates that these rows should have had.
    return bool((steps[above - 1] <= 1 + len(np.unique(times[rows]))).all())
