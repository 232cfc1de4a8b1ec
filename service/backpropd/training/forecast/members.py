"""The members of one target's combination, as seen from some origins."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.predictors import NetworkPredictor
from backpropd.training.forecast.history import SIMPLE_FORECASTS, SMOOTHED, History
from backpropd.training.forecast.history_fit import reached_inputs
from backpropd.training.forecast.series_table import Reached, SeriesTable
from backpropd.training.series.smoothing import mean

# After the simple forecasts.
HISTORY, CALENDAR, LEVELLED_CALENDAR = range(len(SIMPLE_FORECASTS), len(SIMPLE_FORECASTS) + 3)
# A series' level is taken from so many horizons, of which the oldest period has this weight.
_LEVEL_HORIZONS = 4
_OLDEST_WEIGHT = 0.05
_FEWEST_LEVEL_PERIODS = 8
_MAX_LEVEL_PERIODS = 400
_MAX_GAIN = 3


class Networks(NamedTuple):
    """Those of one target, from the rows up to one time."""

    calendar: Callable[[Array], Array]  # its answers to rows
    history: NetworkPredictor | None
    residual_scales: Array


class Members:
    """Each is  base + gain · calendar + spread · history,  as in `SeriesTerms`."""

    def __init__(
        self, table: SeriesTable, history: History, networks: Networks, origins: Array, steps: int
    ) -> None:
        self._table = table
        self._networks = networks
        self.outlook = outlook = history.outlook(origins, np.arange(1, steps + 1))
        offsets, gains = _levelling(table, history, networks, origins)
        self.bases = np.zeros((len(origins), steps, LEVELLED_CALENDAR + 1))
        self.bases[..., :HISTORY] = outlook.simple
        self.bases[..., HISTORY] = outlook.simple[..., SMOOTHED]
        self.bases[..., LEVELLED_CALENDAR] = offsets[:, None]
        self.gains = np.zeros((len(origins), LEVELLED_CALENDAR + 1))
        self.gains[:, CALENDAR] = 1
        self.gains[:, LEVELLED_CALENDAR] = gains
        within_horizon = np.minimum(np.arange(steps), table.plan.horizon - 1)
        self.spreads = outlook.scales[:, None] * networks.residual_scales[within_horizon]

    def answers(self, reached: Reached, *, with_history: bool) -> Array:
        """[rows, members]."""
        answers = self.bases[reached.origins, reached.distances]
        if not len(answers):
            return np.asarray(answers)
        answers += self.gains[reached.origins] * self._networks.calendar(reached.rows)[:, None]
        if with_history and (network := self._networks.history):
            inputs = reached_inputs(self._table, network.fields, self.outlook, reached)
            answers[:, HISTORY] += (
                self.spreads[reached.origins, reached.distances] * network.predict(inputs)[0]
            )
        return np.asarray(answers)


def _levelling(
    table: SeriesTable, history: History, networks: Networks, origins: Array
) -> tuple[Array, Array]:
    """The offset and the gain that would have put the calendar's latest answers at each series' level."""
    panel = table.panel
    length = int(np.clip(_LEVEL_HORIZONS * table.plan.horizon, _FEWEST_LEVEL_PERIODS, _MAX_LEVEL_PERIODS))
    cells = np.unique((origins[:, None] - np.arange(length)).clip(0))
    cells = cells[table.cell_rows[cells] >= 0]
    answers = np.full(len(panel.series), np.nan)
    answers[cells] = networks.calendar(table.cell_rows[cells])
    recency = _OLDEST_WEIGHT ** (np.arange(length)[::-1] / length)
    actual = mean(panel.tails(history.values, origins, length), recency)
    answered = mean(panel.tails(answers, origins, length), recency)
    gains = np.ones(len(origins))
    if history.is_never_negative:
        gains = np.minimum(actual / np.maximum(answered, 1e-300).clip(actual / _MAX_GAIN), _MAX_GAIN)
    return actual - gains * answered, gains
