"""One target's forecasts of every series, as tables that training fills from each one's history.

A forecast is  base + gain · (calendar networks' answer) + spread · (history network's answer).  Those three
hold the combination's weights, the simple forecasts, and the correction to each series' level.

terms   float64 [series + 1, horizon + season, 5]: for each distance, the base and gain up to the horizon, the
        spread, and the base and gain far beyond it. The last season repeats.
trends  float64 [series + 1, 2]: the rate and the slope per period beyond the horizon
reach   float64: the horizon, and the number of periods after which a trend flattens out

Any history network lies under "network.".
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from backprop.wire import Array
from backpropd.model.predictors.history_network import HistoryNetwork
from backpropd.model.stored import Tensors, array, prefixed, require, under, within
from backpropd.tables.frame import Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

NEAR_BASE, NEAR_GAIN, SPREAD, FAR_BASE, FAR_GAIN = range(5)
HUGE = 1e100
_FADE = 2  # horizons, in which the weight of the near forecast falls to 1/e


@dataclass(frozen=True, eq=False)
class SeriesTerms:
    terms: Array
    trends: Array
    horizon: int
    damping: float
    history: HistoryNetwork | None

    @classmethod
    def load(cls, tensors: Tensors, series: int) -> "SeriesTerms":
        """Raises InvalidArgument."""
        terms = array(tensors, "terms", np.float64, 3).copy()
        trends = array(tensors, "trends", np.float64, 2).copy()
        reach = array(tensors, "reach", np.float64)
        require(len(reach) == 2 and 1 <= reach[0] < terms.shape[1] and 0 < reach[1] < HUGE, "reach")
        require(len(terms) == series + 1 and terms.shape[2] == 5, "terms")
        require(trends.shape == (series + 1, 2), "trends")
        require(within(terms, -(HUGE**1.5), HUGE**1.5) and within(trends, -HUGE, HUGE), "terms")
        horizon = int(reach[0])
        network = under("network.", tensors)
        history = HistoryNetwork.load(network, series, horizon) if network else None
        return cls(terms, trends, horizon, reach.item(1), history)

    def predict(self, frame: Frame, series: Array, distances: Array, calendar: Array) -> Array:
        beyond = np.maximum(distances - self.horizon, 0)
        within_horizon = (distances - beyond - 1).astype(np.int64)
        steps = np.where(beyond > 0, self.horizon + (beyond - 1) % self._season, within_horizon)
        terms = self.terms[series, steps.astype(np.int64)].T
        near = terms[NEAR_BASE] + terms[NEAR_GAIN] * calendar
        if self.history:
            near += terms[SPREAD] * self.history.predict(frame, series, within_horizon)
        if not beyond.any():
            return np.asarray(near)
        far = terms[FAR_BASE] + terms[FAR_GAIN] * calendar
        level = far + (near - far) * np.exp(beyond / (-_FADE * self.horizon))
        return with_trend(level, self.trends[series], beyond, self.damping)

    def onnx(self, columns: "Columns", series: "Value", distances: "Value", calendar: "Value") -> "Value":
        graph = columns.graph
        beyond = (distances - self.horizon).apply("Max", 0)
        within_horizon = (distances - beyond - 1).apply("Max", 0).cast(np.int64)
        in_last_season = graph.Mod(beyond - 1, np.float64(self._season), fmod=1).cast(np.int64) + self.horizon
        is_beyond = graph.Greater(beyond, np.float64(0), dtype=bool)
        steps = graph.Where(is_beyond, in_last_season, within_horizon, dtype=np.int64)
        terms = graph.Gather(self.terms.reshape(-1, 5), series * self.terms.shape[1] + steps)
        near = terms.columns(NEAR_BASE) + terms.columns(NEAR_GAIN) * calendar
        if self.history:
            near += terms.columns(SPREAD) * self.history.onnx(columns, series, within_horizon)
        far = terms.columns(FAR_BASE) + terms.columns(FAR_GAIN) * calendar
        level = far + (near - far) * graph.Exp(beyond / (-_FADE * self.horizon))

        trends = graph.Gather(self.trends, series)
        ahead = (graph.Exp(beyond / -self.damping) - 1) * -self.damping
        growth = trends.columns(0) * ahead
        factor = graph.Exp(growth.apply("Min", 0)) + growth.apply("Max", 0)
        return level * factor + trends.columns(1) * ahead

    def tensors(self) -> Tensors:
        reach = np.array([self.horizon, self.damping], np.float64)
        network = prefixed("network.", self.history.tensors()) if self.history else {}
        return {"terms": self.terms, "trends": self.trends, "reach": reach} | network

    @property
    def nbytes(self) -> int:
        """Without the network's."""
        return int(self.terms.nbytes + (self.history.features.nbytes if self.history else 0))

    @property
    def _season(self) -> int:
        return int(self.terms.shape[1] - self.horizon)


def with_trend(levels: Array, trends: Array, beyond: Array, damping: float) -> Array:
    """Growth goes on in a straight line until it is damped, and decline never passes zero."""
    ahead = damping * -np.expm1(beyond / -damping)
    growth = trends[:, 0] * ahead
    return np.asarray(levels * (np.exp(np.minimum(growth, 0)) + np.maximum(growth, 0)) + trends[:, 1] * ahead)
