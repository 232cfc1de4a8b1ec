"""Where the backtests of series start, and which rows they forecast."""

from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.training.forecast.series_table import Reached, SeriesTable
from backpropd.training.holdout.splits import subsample

_MAX_NEAR_ROWS = 400_000
_MAX_FAR_ROWS = 50_000


class Origins(NamedTuple):
    """The cells that backtests start from, and the rows that they forecast."""

    cells: Array
    periods: Array  # of the backtest that each cell belongs to. A gap may put the cell itself earlier.
    reached: Reached


def near_origins(table: SeriesTable) -> Origins:
    """Every series that had begun at each of the plan's origins, with its rows up to the horizon."""
    plan = table.plan
    series = _sampled_series(table)
    periods = np.repeat(plan.origins, len(series))
    cells = table.panel.origins(np.tile(series, len(plan.origins)), periods)
    has_begun = cells >= 0
    cells = cells[has_begun]
    periods = periods[has_begun]
    return Origins(cells, periods, table.reached(cells, np.arange(1, plan.horizon + 1), 0))


def rows_of_new_series(table: SeriesTable) -> tuple[Array, Array]:
    """The rows within a horizon of an origin at which their series had not begun, and those origins."""
    panel = table.panel
    is_sampled = np.isin(panel.series, _sampled_series(table)) & (table.cell_rows >= 0)
    rows = []
    for origin in table.plan.origins:
        is_new = (panel.first_periods > origin)[panel.series] & (panel.periods <= origin + table.plan.horizon)
        rows.append(table.cell_rows[is_new & is_sampled])
    return np.concatenate(rows), np.repeat(table.plan.origins, [len(each) for each in rows])


def far_origins(table: SeriesTable) -> Origins:
    """From the last period that the backtest's networks learnt from, to the rows beyond the horizon."""
    panel = table.panel
    cut = table.plan.cut
    cells = panel.origins(_sampled_series(table), cut)
    cells = cells[cells >= 0]
    origins = np.full(len(panel.last_periods), -1)
    origins[panel.series[cells]] = np.arange(len(cells))
    is_far = (
        (panel.periods > cut + table.plan.horizon) & (origins[panel.series] >= 0) & (table.cell_rows >= 0)
    )
    later = subsample(np.random.default_rng(0), np.flatnonzero(is_far), _MAX_FAR_ROWS)
    own = origins[panel.series[later]]
    return Origins(
        cells, np.full(len(cells), cut), Reached(table.cell_rows[later], own, later - cells[own] - 1)
    )


def _sampled_series(table: SeriesTable) -> Array:
    """The first that began is always among them."""
    most = max(1, _MAX_NEAR_ROWS // (table.plan.horizon * len(table.plan.origins)))
    series = subsample(np.random.default_rng(0), np.arange(table.index.count), most)
    return np.union1d(series, table.panel.first_periods.argmin())
