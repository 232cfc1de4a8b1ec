"""What a forecaster keeps to draw its largest series. They are training rows, so no export has them.

names    uint8: a JSON list, with one name for each series
times    float64 [periods]
origins  float64: the last time that each drawn backtest knew
lines    float32 [series, `LINES`, periods], with NaN where a line has no point
"""

import json
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.model import Model
from backpropd.model.stored import Tensors, prefixed, under

LINES = ("actual", "backtest", "baseline", "forecast", "lower", "upper")
ACTUAL, BACKTEST, BASELINE, FORECAST, LOWER, UPPER = range(len(LINES))
LEVEL = 0.9  # of the interval
_PREFIX = "charts."


class SeriesCharts(NamedTuple):
    names: list[str]
    times: Array
    origins: Array
    lines: Array

    @classmethod
    def of(cls, model: Model) -> "SeriesCharts | None":
        if not (stored := under(_PREFIX, model.extras)):
            return None
        return cls(json.loads(stored["names"].tobytes()), stored["times"], stored["origins"], stored["lines"])

    def extras(self) -> Tensors:
        names = np.frombuffer(json.dumps(self.names).encode(), np.uint8)
        return prefixed(_PREFIX, self._asdict() | {"names": names})


def without_charts(tensors: Tensors) -> Tensors:
    return {name: values for name, values in tensors.items() if not name.startswith(f"extras.{_PREFIX}")}
