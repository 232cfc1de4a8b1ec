"""The long-run trend of series: a line through the means of their latest steps of time, such as years."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.cycles import PERIODS

TREND_STEPS = 5
_RECENCY = 0.7  # the weight of each step, beside that of the next one


def step_length(field: pb.Field, times: Array) -> float:
    """A year, or where there are not two of those, about a sixth of the period in whole weeks or days."""
    span = float(np.ptp(times)) or 1.0
    if field.kind == pb.COLUMN_KIND_DATE:
        if span >= 1.95 * PERIODS["year"]:
            return PERIODS["year"]
        for period in (PERIODS["week"], PERIODS["day"]):
            if span >= 2 * period:
                return max(1, span / 6 // period) * period
    return span / 6


def trend_lines(values: Array, ages: Array, step: float, series: Array, count: int) -> Array:
    """[count, 2]: each series' change in a unit of time, as a rate or, if a value is negative, as a slope."""
    oldest = np.zeros(count)
    np.maximum.at(oldest, series, ages)
    whole_steps = (oldest / step + 0.05).astype(np.int64)  # a step that is nearly whole counts
    steps = (ages // step).astype(np.int64)
    is_recent = steps < np.minimum(whole_steps, TREND_STEPS)[series]

    def sums(column: Array) -> Array:
        cells = series[is_recent] * TREND_STEPS + steps[is_recent]
        return np.bincount(cells, column[is_recent], count * TREND_STEPS).reshape(count, TREND_STEPS)

    rows = sums(np.ones(len(ages)))
    means = sums(values) / rows.clip(1)
    times = sums(-ages) / rows.clip(1) / step
    weights = (rows > 0) * _RECENCY ** np.arange(TREND_STEPS)
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-9)
    mean_time = (weights * times).sum(axis=1, keepdims=True)
    variance = (weights * (times - mean_time) ** 2).sum(axis=1)
    slopes = (weights * (times - mean_time) * means).sum(axis=1) / np.where(variance > 1e-9, variance, np.inf)
    if values.min() < 0:
        return np.column_stack([np.zeros(count), slopes / step])
    levels = np.maximum((weights * means).sum(axis=1) - slopes * mean_time[:, 0], means.max(axis=1) / 2)
    return np.column_stack([slopes / step / np.where(levels > 0, levels, 1), np.zeros(count)])
