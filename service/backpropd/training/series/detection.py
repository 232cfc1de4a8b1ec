"""Finds, from a dated table's values, whether it holds regular series: their period and their key columns."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.months import DAY, MONTH, months_of
from backpropd.model.predictors.period import Period
from backpropd.tables.frame import CODE_KINDS
from backpropd.training.examples import Examples
from backpropd.training.holdout.order import Timeline

FEWEST_PERIODS = 8
_SAMPLED_ROWS = 30_000
_FEWEST_SAMPLED_TIMES = 8
_MAX_KEY_COLUMNS = 12
_NEARLY_ALL = 0.98
_MAX_ROWS_PER_CELL = 1.5  # beyond it, rows are events and not one period's value of a series
_LEAST_REGULAR = 0.5  # the share of rows that come one period after the last one of their series
_JITTER = 0.15  # of a period
_MAX_CELLS_PER_ROW = 10


class Series(NamedTuple):
    keys: list[str]
    period: Period


class _Succession(NamedTuple):
    """How many cells of a series and a time follow another, and how many of their rows have a match there."""

    cells: int
    rows: int


def find_series(examples: Examples, timeline: Timeline, keys: list[str] | None) -> Series | None:
    """Without `keys`, it looks for them. None if the rows are dated events."""
    if keys is None:
        keys = _key_columns(examples, timeline)
    series = group_numbers([examples.column(name)[timeline.rows] for name in keys], len(timeline.rows))
    times = timeline.times[timeline.rows]
    order = np.lexsort([times, series])
    is_same_series = np.diff(series[order]) == 0
    steps = np.diff(times[order])[is_same_series]
    if not steps.any():
        return None
    period = _period(timeline.field, times, float(np.quantile(steps[steps > 0], 0.5, method="lower")))

    numbers = period.numbers(times[order])
    jumps = np.diff(numbers)[is_same_series]
    cells = len(times) - np.count_nonzero(jumps == 0)
    is_regular = (
        np.count_nonzero((jumps == 1) & (abs(steps / period.duration - 1) < _JITTER))
        >= _LEAST_REGULAR * cells
    )
    is_dense = jumps.sum() <= _MAX_CELLS_PER_ROW * len(times)
    is_long = np.ptp(numbers) + 1 >= FEWEST_PERIODS
    if is_regular and is_dense and is_long and len(times) <= _MAX_ROWS_PER_CELL * cells:
        return Series(keys, period)
    return None


def group_numbers(columns: Sequence[Array], count: int) -> Array:
    """Equal for rows that agree in all these columns, and counted from 0."""
    numbers = np.zeros(count, np.int64)
    for values in columns:
        places = _ranks(values)
        numbers = _ranks(numbers * (places.max(initial=0) + 1) + places)
    return numbers


def _ranks(values: Array) -> Array:
    """Each value's place among the distinct ones. Small whole numbers are counted, which beats sorting."""
    if values.dtype.kind == "i" and values.min(initial=0) >= 0 and values.max(initial=0) < 8 * len(values):
        return np.asarray((np.bincount(values) > 0).cumsum()[values] - 1)
    return np.unique(values, return_inverse=True)[1]


def _period(field: pb.Field, times: Array, step: float) -> Period:
    """The last time lies in period 0."""
    last = times.max(keepdims=True)
    if field.kind == pb.COLUMN_KIND_DATE:
        months = round(step / MONTH)
        # Four weeks are no month, unless the rows keep to one end of the month or one day of it.
        if months and abs(step - months * MONTH) < 3 * DAY and _keeps_day_of_month(times):
            month = float(months_of(last).numbers.item())
            return Period(months, month - month % months if 12 % months == 0 else month, in_months=True)
        if step == DAY:
            return Period(DAY, last.item() // DAY * DAY)
    return Period(step, last.item() - step / 2)


def _keeps_day_of_month(times: Array) -> bool:
    months = months_of(np.unique(times))
    spreads = [np.ptp(np.quantile(days, [0.1, 0.9])) for days in months[1:]]
    return bool(min(spreads) < 7)


def _key_columns(examples: Examples, timeline: Timeline) -> list[str]:
    """The fewest columns under which most rows follow a row of the same series at the time before.

    Columns join while they raise that count, the steadiest first. One that changes within a series breaks it
    up, and leaves again.
    """
    rows, places = _latest_rows(timeline)
    frame = examples.inputs(rows)
    columns = {}
    for field in frame.fields:
        if field.name != timeline.field.name and field.name in frame.slots:
            values = frame.values(field.name)
            if field.kind in CODE_KINDS or not (values % 1).any():
                columns[field.name] = np.unique(values, return_inverse=True)[1]

    @cache
    def succession(names: frozenset[str]) -> _Succession:
        series = group_numbers([columns[name] for name in names], len(rows))
        cells, counts = np.unique(series * (places.max() + 2) + places, return_counts=True)
        follows = np.diff(cells) == 1
        return _Succession(int(follows.sum()), int(np.minimum(counts[1:], counts[:-1])[follows].sum()))

    keys: frozenset[str] = frozenset()
    candidates = list(columns)
    for _ in range(_MAX_KEY_COLUMNS):
        least = succession(keys).cells / _NEARLY_ALL
        candidates = [name for name in candidates if succession(keys | {name}).cells > least]
        if not candidates:
            break
        keys |= {max(candidates, key=lambda name: succession(keys | {name})[::-1])}
    for name in reversed(columns):
        if succession(keys - {name}).cells >= _NEARLY_ALL * succession(keys).cells:
            keys -= {name}
    return [name for name in columns if name in keys]


def _latest_rows(timeline: Timeline) -> tuple[Array, Array]:
    """All rows of the latest times, and the place of each one's time among those."""
    _, places, counts = np.unique(timeline.times[timeline.rows], return_inverse=True, return_counts=True)
    kept = max(_FEWEST_SAMPLED_TIMES, int(counts[::-1].cumsum().searchsorted(_SAMPLED_ROWS)))
    is_kept = places >= len(counts) - kept
    return timeline.rows[is_kept], places[is_kept]
