"""Answers dates that training had by one predictor, and later events by a blend of calendar networks.

The first lies at the root of the file, beside the `horizon`. Each network lies under "forecasterN.", with its
`weight`, and perhaps its `steps` and its `trend`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.heads.head import Head
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.predictors.predictor import (
    Predictor,
    answered_apart,
    require_fit,
    stored_members,
    weighted_sum,
    with_only,
)
from backpropd.model.predictors.time_steps import TimeSteps, migrated
from backpropd.model.stored import Tensors, array, prefixed, require
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Trend(NamedTuple):
    """For each target, its change in one unit of time: as a share of its level, or else in its own units."""

    rates: Array
    slopes: Array

    def added_to(self, answers: list[Array], ahead: Array) -> list[Array]:
        """Growth goes on in a straight line, and decline never passes zero."""
        trended = []
        for answer, rate, slope in zip(answers, self.rates, self.slopes, strict=True):
            factor = np.exp(rate * ahead) if rate < 0 else 1 + rate * ahead
            trended.append(answer * factor + slope * ahead)
        return trended

    def onnx(self, answers: list["Value"], ahead: "Value") -> list["Value"]:
        trended = []
        for answer, rate, slope in zip(answers, self.rates, self.slopes, strict=True):
            factor = ahead.graph.Exp(ahead * rate) if rate < 0 else ahead * rate + 1
            trended.append(answer * factor + ahead * slope)
        return trended


class Horizon(NamedTuple):
    """Where forecasts begin."""

    column: int  # the time's place among the number columns
    end: float  # the last date that training had
    damping: float  # a trend flattens out after about so long

    def damped_distance(self, times: Array) -> Array:
        return np.asarray(self.damping * -np.expm1((self.end - times) / self.damping))


@dataclass(frozen=True, eq=False)
class ForecastMember:
    weight: float
    network: NetworkPredictor
    steps: TimeSteps | None  # a warm-started network takes the table as it is
    trend: Trend | None  # that was taken out of the targets that it learnt

    @classmethod
    def load(cls, weight: float, tensors: Tensors) -> "ForecastMember":
        tensors = migrated(tensors)
        network = NetworkPredictor.from_tensors(tensors)
        trend = None
        if "trend" in tensors:
            stored = array(tensors, "trend", np.float64, 2)
            require(stored.shape == (2, len(network.signature.targets)), "trend")
            require(network.head.is_regression, "trend")
            trend = Trend(*stored.copy())
        return cls(weight, network, TimeSteps.load(tensors, network.fields), trend)

    @cached_property
    def fields(self) -> Fields:
        """The inputs that it takes from the caller's table."""
        return Fields(self.network.fields[:-1]) if self.steps else self.network.fields

    def level(self, frame: Frame) -> list[Array]:
        """Its answers without the trend."""
        frame = with_only(frame, self.fields)
        if self.steps:
            frame = self.steps.apply(frame, self.network.fields)
        return self.network.predict(frame)

    def predict(self, frame: Frame, ahead: Array) -> list[Array]:
        answers = self.level(frame)
        return self.trend.added_to(answers, ahead) if self.trend else answers

    def onnx_level(self, columns: "Columns") -> list["Value"]:
        columns = columns.only(self.fields)
        if self.steps:
            columns = self.steps.onnx(columns, self.network.fields)
        return self.network.onnx(columns)

    def onnx(self, columns: "Columns", ahead: "Value") -> list["Value"]:
        answers = self.onnx_level(columns)
        return self.trend.onnx(answers, ahead) if self.trend else answers

    def tensors(self) -> Tensors:
        tensors = self.network.tensors() | {"weight": np.array([self.weight], np.float64)}
        if self.steps:
            tensors |= self.steps.tensors()
        if self.trend:
            tensors["trend"] = np.array(self.trend, np.float64)
        return tensors


def unused_numbers(fields: Fields, members: Sequence[ForecastMember]) -> set[str]:
    """The number columns that some member leaves out, since they only tell the time."""
    return set(fields.number_slots) - set.intersection(*(set(each.fields.number_slots) for each in members))


@dataclass(frozen=True, eq=False)
class Forecaster:
    in_period: Predictor
    horizon: Horizon
    members: Sequence[ForecastMember]

    @classmethod
    def around(cls, in_period: Predictor, tensors: Tensors) -> Predictor:
        """`in_period` itself, unless the tensors hold forecasting networks. Raises InvalidArgument."""
        main = in_period.networks[0]
        members: list[ForecastMember] = []
        for weight, own in stored_members(tensors, "forecaster"):
            member = ForecastMember.load(weight, own)
            require_fit(member.fields, member.network, main.signature, f"forecaster{len(members)}")
            members.append(member)
        if not members:
            require("horizon" not in tensors, "forecaster0")
            return in_period
        require(np.isclose(sum(member.weight for member in members), 1), "forecaster0")
        stored = array(tensors, "horizon", np.float64)
        require(len(stored) == 3 and 0 <= stored[0] < len(main.fields.number_slots), "horizon")
        require(stored[2] > 0, "horizon")
        return cls(in_period, Horizon(int(stored[0]), *stored[1:].tolist()), members)

    @property
    def networks(self) -> Sequence[NetworkPredictor]:
        return [*self.in_period.networks, *(member.network for member in self.members)]

    @property
    def time_columns(self) -> set[str]:
        fields = self._main.fields
        return {list(fields.number_slots)[self.horizon.column]} | unused_numbers(fields, self.members)

    @property
    def nbytes(self) -> int:
        return sum(network.nbytes for network in self.networks)

    def predict(self, frame: Frame) -> list[Array]:
        is_later = frame.numbers[:, self.horizon.column] > np.float64(self.horizon.end)
        return answered_apart(frame, is_later, self.in_period.predict, self._forecast)

    def onnx(self, columns: "Columns") -> list["Value"]:
        graph = columns.graph
        column, end, damping = self.horizon
        times = columns.numbers.columns(column)
        is_later = graph.Greater(times, np.array(end), dtype=bool)
        if not self._main.head.is_regression:  # a row of probabilities is chosen whole
            is_later = graph.Unsqueeze(is_later, [1])
        ahead = (graph.Exp((times - end).apply("Max", 0) / -damping) - 1) * -damping
        weighted = [(member.weight, member.onnx(columns, ahead)) for member in self.members]
        forecasts = self._main.head.onnx_bounded(weighted_sum(weighted))
        return [
            graph.Where(is_later, later, earlier, dtype=earlier.dtype)
            for earlier, later in zip(self.in_period.onnx(columns), forecasts, strict=True)
        ]

    def tensors(self) -> Tensors:
        tensors = self.in_period.tensors() | {"horizon": np.array(self.horizon, np.float64)}
        for index, member in enumerate(self.members):
            tensors |= prefixed(f"forecaster{index}.", member.tensors())
        return tensors

    def with_head(self, head: Head) -> "Forecaster":
        return replace(self, in_period=self.in_period.with_head(head))

    @cached_property
    def _main(self) -> NetworkPredictor:
        return self.in_period.networks[0]

    def _forecast(self, frame: Frame) -> list[Array]:
        ahead = self.horizon.damped_distance(frame.numbers[:, self.horizon.column].astype(np.float64))
        weighted = [(member.weight, member.predict(frame, ahead)) for member in self.members]
        return self._main.head.bounded(weighted_sum(weighted))
