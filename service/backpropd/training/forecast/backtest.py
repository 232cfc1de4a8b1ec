"""What training a forecaster gives: the model, and its forecasts of rows that it had not yet seen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.heads.head import Head
from backpropd.model.stored import prefixed, under
from backpropd.training.examples import Examples

_LISTS = ("answers", "baselines", "scales")


class Backtest(NamedTuple):
    """Forecasts from one origin. Each list has an array for each target, with one entry for each row."""

    rows: Array
    origin: float  # the last time that they knew or, of series, the last period
    answers: list[Array]
    prior: Array  # the head's, from the rows before the backtest
    baselines: list[Array]  # of series: the best simple forecast
    scales: list[Array]  # of series: how much each varied before the origin, or -1 if it had not begun

    def answers_at(self, places: Array, examples: Examples) -> list[Array]:
        return [answers[places] for answers in self.answers]

    def baselines_at(self, places: Array) -> list[Array]:
        return [answers[places] for answers in self.baselines]

    def head(self, model: Model) -> Head:
        """The model's, with a baseline that knows none of these rows."""
        return replace(model.head, prior=self.prior)

    def take(self, places: Array, origin: float) -> "Backtest":
        answers, baselines, scales = ([each[places] for each in getattr(self, name)] for name in _LISTS)
        return Backtest(self.rows[places], origin, answers, self.prior, baselines, scales)

    def tensors(self) -> Tensors:
        tensors = {"rows": self.rows, "origin": np.array([self.origin], np.float64), "prior": self.prior}
        for name in _LISTS:
            tensors |= _numbered(name, getattr(self, name))
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Backtest":
        answers, baselines, scales = (_listed(name, tensors) for name in _LISTS)
        return cls(tensors["rows"], tensors["origin"].item(), answers, tensors["prior"], baselines, scales)


class Forecast(NamedTuple):
    model: Model
    backtests: list[Backtest]  # up to the horizon, in order of time
    far: Backtest | None  # of series: beyond the horizon
    scales: list[Array]  # of series: for each target, how much each has varied lately
    baseline_method: str

    def tensors(self) -> Tensors:
        tensors = prefixed("model.", self.model.tensors()) | _numbered("scales", self.scales)
        for index, backtest in enumerate(self.backtests):
            tensors |= prefixed(f"backtest{index}.", backtest.tensors())
        if self.far:
            tensors |= prefixed("far.", self.far.tensors())
        return tensors | {"baseline_method": np.frombuffer(self.baseline_method.encode(), np.uint8)}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Forecast":
        backtests: list[Backtest] = []
        while own := under(f"backtest{len(backtests)}.", tensors):
            backtests.append(Backtest.from_tensors(own))
        far = under("far.", tensors)
        return cls(
            Model.from_tensors(under("model.", tensors)),
            backtests,
            Backtest.from_tensors(far) if far else None,
            _listed("scales", tensors),
            tensors["baseline_method"].tobytes().decode(),
        )


def _numbered(name: str, arrays: list[Array]) -> Tensors:
    return {f"{name}.{index}": values for index, values in enumerate(arrays)}


def _listed(name: str, tensors: Tensors) -> list[Array]:
    own = under(f"{name}.", tensors)
    return [own[str(index)] for index in range(len(own))]
