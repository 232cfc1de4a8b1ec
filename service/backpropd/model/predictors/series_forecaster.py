"""Answers a series' periods up to its last known value by one predictor, and forecasts the later ones.

The first lies at the root of the file, and the `SeriesIndex` under "series.". Each member lies under
"seriesN.", with its `weight`, its networks under "calendarN.", its `SeriesTerms` under "targetN.", and any
linear path.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from backprop.wire import Array
from backpropd.model.heads.head import Head
from backpropd.model.linear_path import LinearPath
from backpropd.model.predictors.forecaster import ForecastMember, unused_numbers
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.predictors.predictor import (
    Predictor,
    answered_apart,
    require_fit,
    require_inputs,
    stored_members,
    weighted_sum,
)
from backpropd.model.predictors.series_index import SeriesIndex
from backpropd.model.predictors.series_terms import SeriesTerms
from backpropd.model.stored import Tensors, prefixed, require, under
from backpropd.tables.frame import Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


@dataclass(frozen=True, eq=False)
class SeriesMember:
    """A job gives one, and a search one for each trial in its blend."""

    weight: float
    calendar: Sequence[ForecastMember]
    path: LinearPath | None  # the terms are then those of what it leaves
    targets: Sequence[SeriesTerms]

    @classmethod
    def load(cls, weight: float, tensors: Tensors, main: NetworkPredictor, series: int) -> "SeriesMember":
        calendar = [ForecastMember.load(*stored) for stored in stored_members(tensors, "calendar")]
        require(calendar, "calendar0")
        for member in calendar:
            require_fit(member.fields, member.network, main.signature, "calendar0")
        count = len(main.signature.targets)
        targets = [SeriesTerms.load(under(f"target{index}.", tensors), series) for index in range(count)]
        for terms in targets:
            if terms.history:
                require_inputs(terms.history.fields, main.signature, "history")
        return cls(weight, calendar, LinearPath.load(main.fields, count, tensors), targets)

    @property
    def networks(self) -> list[NetworkPredictor]:
        histories = [terms.history.network for terms in self.targets if terms.history]
        return [member.network for member in self.calendar] + histories

    def predict(self, frame: Frame, series: Array, distances: Array) -> list[Array]:
        calendar = weighted_sum([(member.weight, member.level(frame)) for member in self.calendar])
        linear = self.path.of(frame).T if self.path else np.zeros(len(calendar))
        return [
            path + terms.predict(frame, series, distances, own - path)
            for terms, own, path in zip(self.targets, calendar, linear, strict=True)
        ]

    def onnx(self, columns: "Columns", series: "Value", distances: "Value") -> list["Value"]:
        calendar = weighted_sum([(member.weight, member.onnx_level(columns)) for member in self.calendar])
        linear = self.path.onnx(columns) if self.path else None
        answers = []
        for index, (terms, own) in enumerate(zip(self.targets, calendar, strict=True)):
            path = linear.columns(index) if linear else 0
            answers.append(terms.onnx(columns, series, distances, own - path) + path)
        return answers

    def tensors(self) -> Tensors:
        tensors = {"weight": np.array([self.weight], np.float64)} | (self.path.tensors if self.path else {})
        for index, member in enumerate(self.calendar):
            tensors |= prefixed(f"calendar{index}.", member.tensors())
        for index, terms in enumerate(self.targets):
            tensors |= prefixed(f"target{index}.", terms.tensors())
        return tensors


@dataclass(frozen=True, eq=False)
class SeriesForecaster:
    in_period: Predictor
    index: SeriesIndex
    members: Sequence[SeriesMember]

    @classmethod
    def around(cls, in_period: Predictor, tensors: Tensors) -> Predictor:
        """`in_period` itself, unless the tensors hold series. Raises InvalidArgument."""
        if not (stored := under("series.", tensors)):
            return in_period
        main = in_period.networks[0]
        index = SeriesIndex(main.fields, stored)
        members = [
            SeriesMember.load(weight, own, main, index.count)
            for weight, own in stored_members(tensors, "series")
        ]
        require(main.head.is_regression and np.isclose(sum(each.weight for each in members), 1), "series0")
        return cls(in_period, index, members)

    @property
    def networks(self) -> Sequence[NetworkPredictor]:
        return [*self.in_period.networks, *(each for member in self.members for each in member.networks)]

    @property
    def time_columns(self) -> set[str]:
        fields = self.in_period.networks[0].fields
        time = list(fields.number_slots)[self.index.time_column]
        return {time} | unused_numbers(fields, self.members[0].calendar)

    @property
    def nbytes(self) -> int:
        tables = sum(terms.nbytes for member in self.members for terms in member.targets)
        return tables + sum(network.nbytes for network in self.networks)

    def predict(self, frame: Frame) -> list[Array]:
        series, distances = self.index.locate(frame)
        is_later = distances > 0

        def forecast(later: Frame) -> list[Array]:
            later = self.index.period.centred(later, self.index.time_column)
            place = series[is_later], distances[is_later]
            weighted = [(member.weight, member.predict(later, *place)) for member in self.members]
            return self._head.bounded(weighted_sum(weighted))

        return answered_apart(frame, is_later, self.in_period.predict, forecast)

    def onnx(self, columns: "Columns") -> list["Value"]:
        graph = columns.graph
        series, distances = self.index.onnx_locate(columns)
        centred = self.index.period.onnx_centred(columns, self.index.time_column)
        weighted = [(member.weight, member.onnx(centred, series, distances)) for member in self.members]
        forecasts = self._head.onnx_bounded(weighted_sum(weighted))
        is_later = graph.Greater(distances, np.float64(0), dtype=bool)
        return [
            graph.Where(is_later, later, earlier, dtype=earlier.dtype)
            for earlier, later in zip(self.in_period.onnx(columns), forecasts, strict=True)
        ]

    def tensors(self) -> Tensors:
        tensors = self.in_period.tensors() | prefixed("series.", self.index.tensors)
        for index, member in enumerate(self.members):
            tensors |= prefixed(f"series{index}.", member.tensors())
        return tensors

    def with_head(self, head: Head) -> "SeriesForecaster":
        return replace(self, in_period=self.in_period.with_head(head))

    @property
    def _head(self) -> Head:
        return self.in_period.networks[0].head
