"""Intervals of forecast series. They follow each series' own scale, and the distance.

Residuals of the backtests, each divided by its series' scale at the origin, go through the same conformal
prediction as any others, with the distance and that scale as their columns. Each target has under its index,
beside those tensors:

scales   float64 [series + 1]: the last is the standard deviation of a new series' errors, taken as normal
growth   float64 [2]: the horizon, and the power of the distance by which intervals widen beyond it
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model import Tensors
from backpropd.model.decisions.intervals import FEWEST_ROWS, AnsweredRows, Intervals, learn_intervals
from backpropd.model.predictors.series_index import SeriesIndex
from backpropd.model.stored import array, require, under, within
from backpropd.tables.frame import Fields, Frame

_FIELDS = Fields(pb.Field(name=name, kind=pb.COLUMN_KIND_NUMBER) for name in ("distance", "scale"))
_RANDOM_WALK_POWER = 0.5
_LEAST_POWER = 0.1
_WIDENING = 1.1  # backtests sample only a few stretches of time. Without it, 90% intervals covered 88%.


class Residuals(NamedTuple):
    """Of one target's backtests, for series that had begun."""

    targets: Array
    answers: Array
    distances: Array
    scales: Array


def learn_series_intervals(
    near: Residuals, far: Residuals | None, scales: Array, new_series_error: float, horizon: int
) -> Tensors:
    """One target's. `scales` are the series' latest. Empty if the backtests had too few rows."""
    if len(near.targets) < FEWEST_ROWS:
        return {}
    # A series that has never moved yet may start to.
    moving = scales[scales > 0]
    least = np.quantile(moving, 0.05) / 4 if len(moving) else 1e-100
    near = near._replace(scales=near.scales.clip(least))
    rows = AnsweredRows(
        _frame(near.distances, near.scales), [near.targets / near.scales], [near.answers / near.scales]
    )

    power = _RANDOM_WALK_POWER
    if far:
        at_horizon = _typical_size(near, near.distances >= np.median(near.distances))
        far = far._replace(scales=far.scales.clip(least))
        widening = _typical_size(far, far.distances > 0) / at_horizon
        measured = np.log(widening) / np.log(far.distances.mean() / horizon)
        power = np.clip(measured, _LEAST_POWER, 1)
    return learn_intervals(rows, None, None) | {
        "scales": np.append(scales.clip(least), new_series_error).clip(1e-100, 1e150),
        "growth": np.array([horizon, power], np.float64),
    }


class SeriesIntervals:
    def __init__(self, index: SeriesIndex, bounds: Sequence[tuple[float, float]], tensors: Tensors) -> None:
        """`bounds` are each target's. Raises InvalidArgument."""
        self._index = index
        self._targets = []
        for target, own_bounds in enumerate(bounds):
            own = under(f"{target}.", tensors)
            scales = array(own, "scales", np.float64).copy()
            growth = array(own, "growth", np.float64).copy()
            require(len(scales) == index.count + 1 and within(scales, 1e-300, 1e200), "intervals.scales")
            require(len(growth) == 2 and growth[0] >= 1 and 0 <= growth[1] <= 1, "intervals.growth")
            self._targets.append((Intervals(_FIELDS, [(-np.inf, np.inf)], own), scales, growth, own_bounds))

    def around(
        self, frame: Frame, outputs: Sequence[Array], level: float, in_period: Sequence[tuple[Array, Array]]
    ) -> list[tuple[Array, Array]]:
        """Rows that are not forecast keep their `in_period` intervals."""
        series, distances = self._index.locate(frame)
        is_new = series == self._index.count
        normal_reach = -NormalDist().inv_cdf((1 - level) / 2)
        found = []
        for (intervals, scales, (horizon, power), bounds), answers, earlier in zip(
            self._targets, outputs, in_period, strict=True
        ):
            own = scales[series]
            scaled = answers / own
            [ends] = intervals.around(_frame(distances.clip(1, horizon), own), [scaled], level)
            stretch = _WIDENING * own * (distances / horizon).clip(1) ** power
            sides = []
            for end, sign, inside in zip(ends, (-1, 1), earlier, strict=True):
                reach = np.where(is_new, sign * normal_reach * own, (end - scaled) * stretch)
                sides.append(np.where(distances > 0, (answers + reach).clip(*bounds), inside))
            found.append((sides[0], sides[1]))
        return found


def _frame(distances: Array, scales: Array) -> Frame:
    return Frame(_FIELDS, np.column_stack([distances, np.log(scales)]), np.zeros((len(scales), 0), np.int32))


def _typical_size(residuals: Residuals, rows: Array) -> float:
    sizes = abs(residuals.targets - residuals.answers)[rows] / residuals.scales[rows]
    return float(np.quantile(sizes, 0.8)) + 1e-12
