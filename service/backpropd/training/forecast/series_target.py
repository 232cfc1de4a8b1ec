"""One target of a table of series: backtests its members, weighs them, and fills the final terms."""

from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.predictors.history_network import HistoryNetwork
from backpropd.model.predictors.series_terms import (
    FAR_BASE,
    FAR_GAIN,
    HUGE,
    NEAR_BASE,
    NEAR_GAIN,
    SPREAD,
    SeriesTerms,
    with_trend,
)
from backpropd.training.forecast.combination import cautious_weights, combination_weights
from backpropd.training.forecast.history import History
from backpropd.training.forecast.members import HISTORY, Members, Networks
from backpropd.training.forecast.origins import Origins
from backpropd.training.forecast.series_table import Reached, SeriesTable
from backpropd.training.series.trend import trend_lines

# The members' weights before any backtest. Up to the horizon, the calendar counts only at a series' level.
_NEAR_PRIOR = np.array([0.5, 0.3, 1, 1, 0, 2])
_FAR_PRIOR = np.array([0.5, 0.3, 1, 0, 1, 1])
_RATE_SHRINKAGE = 0.7
_TREND_SHARES = np.array([0, 0.7, 1.4])  # above 1, a straight line keeps up with compound growth


class Weights(NamedTuple):
    near: Array
    far: Array
    trend: float  # the share of each series' long-run trend that goes on beyond the horizon


class TargetForecasts:
    def __init__(self, table: SeriesTable, values: Array) -> None:
        """`values` has one for each row of the training table."""
        self.values = values.clip(-HUGE, HUGE)
        self._table = table
        self._horizon = table.plan.horizon
        self._steps = self._horizon + table.plan.seasons[0]
        cells = table.panel.spread(self.values[table.rows])
        self.history = History(table.panel, cells, table.covariates, table.plan.seasons, self._horizon)

    def backtest(self, networks: Networks, near: Origins) -> tuple[Array, Array, Members]:
        """The weights, and the answers of combinations whose weights come from the other origins."""
        members = Members(self._table, self.history, networks, near.cells, self._horizon)
        answers = members.answers(near.reached, with_history=True)
        errors = answers - self.values[near.reached.rows, None]
        periods = near.periods[near.reached.origins]
        errors = errors / _tempered(members.outlook.scales[near.reached.origins])
        combined = np.empty(len(answers))
        for period in np.unique(periods):
            is_own = periods == period
            combined[is_own] = answers[is_own] @ cautious_weights(errors[~is_own], _NEAR_PRIOR)
        return cautious_weights(errors, _NEAR_PRIOR), combined, members

    def far_backtest(
        self, networks: Networks, far: Origins, step: float
    ) -> tuple[Array, float, Array, Array]:
        """The far weights, the trend's share, and the answers and scales of the rows."""
        members = Members(self._table, self.history, networks, far.cells, self._steps)
        rows, origins, distances = far.reached
        beyond = distances + 1 - self._horizon
        steps = self._horizon + (beyond - 1) % (self._steps - self._horizon)
        levels = members.answers(Reached(rows, origins, steps), with_history=False)
        end = int(far.periods[0])
        trends = self._trends(end, step)[self._table.panel.series[far.cells[origins]]]

        scales = members.outlook.scales[origins]
        divisors = _tempered(scales)

        def errors_with(share: float) -> Array:
            trended = [with_trend(each, share * trends, beyond, self._damping(end)) for each in levels.T]
            return np.asarray((np.column_stack(trended) - self.values[rows, None]) / divisors)

        each = [errors_with(share) for share in _TREND_SHARES]
        combined = np.column_stack([errors @ combination_weights(errors, _FAR_PRIOR) for errors in each])
        share = float(_TREND_SHARES @ combination_weights(combined, np.ones(len(_TREND_SHARES))))
        errors = errors_with(share)
        weights = combination_weights(errors, _FAR_PRIOR)
        return weights, share, errors * divisors @ weights + self.values[rows], scales

    def terms(self, networks: Networks, weights: Weights, step: float) -> tuple[SeriesTerms, Array]:
        """Those of the published model, and each series' scale."""
        panel = self._table.panel
        count = len(panel.last_periods)
        members = Members(
            self._table, self.history, networks, panel.origins(np.arange(count), 0), self._steps
        )
        terms = np.zeros((count + 1, self._steps, 5))
        terms[:count, :, NEAR_BASE] = members.bases @ weights.near
        terms[:count, :, NEAR_GAIN] = (members.gains @ weights.near)[:, None]
        terms[:count, :, SPREAD] = members.spreads * weights.near[HISTORY]
        terms[:count, :, FAR_BASE] = members.bases @ weights.far
        terms[:count, :, FAR_GAIN] = (members.gains @ weights.far)[:, None]
        terms[count, :, [NEAR_GAIN, FAR_GAIN]] = 1  # a new series has only the calendar networks

        history = None
        if networks.history:
            features = members.outlook.features[:, : self._horizon]
            slots = np.array(self._table.covariate_slots, np.int64)
            history = HistoryNetwork(
                networks.history, _and_new(features), slots, _and_new(members.outlook.covariate_means)
            )
        trends = _and_new(weights.trend * self._trends(0, step)).clip(-HUGE / 2, HUGE / 2)
        return SeriesTerms(terms, trends, self._horizon, self._damping(0), history), members.outlook.scales

    def _trends(self, end: int, step: float) -> Array:
        """Of the periods up to `end`. `step` is in periods."""
        panel = self._table.panel
        is_known = (self._table.cell_rows >= 0) & (panel.periods <= end)
        series = panel.series[is_known]
        ages = np.minimum(panel.last_periods, end)[series] - panel.periods[is_known] + 0.5
        values = self.history.values[is_known]
        count = len(panel.last_periods)
        trends = trend_lines(values, ages, step, series, count)
        # Series that grew fastest seldom go on so, and rates are shrunk towards that of them all.
        sizes = np.bincount(series, values * (ages < step), count)
        if trends[:, 0].any() and sizes.any():
            trends[:, 0] += _RATE_SHRINKAGE * (np.average(trends[:, 0], weights=sizes) - trends[:, 0])
        return trends

    def _damping(self, end: int) -> float:
        return float(end - self._table.panel.first_periods.min() + 1)


def _tempered(scales: Array) -> Array:
    """[rows, 1] divisors of errors. A few large series would otherwise choose the weights by their noise."""
    return (scales + np.median(scales[scales > 0]))[:, None] if scales.any() else np.ones((len(scales), 1))


def _and_new(by_series: Array) -> Array:
    """With a row of zeros for series that training lacked."""
    return np.concatenate([by_series, np.zeros_like(by_series[:1])])
