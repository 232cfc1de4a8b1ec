"""A network that corrects a series' smoothed forecast, from its history and the row's covariates.

Its inputs are some of the model's, then the features of the history, and then each covariate against its own
recent mean. Beside the network's tensors:

history.features    float32 [series + 1, horizon, features]
history.covariates  int64: their places among the network's number columns
history.means       float64 [series + 1, covariates]
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from backprop.wire import Array
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.predictors.predictor import with_only
from backpropd.model.stored import Tensors, array, require, within
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_TINY = 1e-300


def history_inputs(frame: Frame, fields: Fields, features: Array, covariates: Array, means: Array) -> Frame:
    """The table-to-table step. `features` and `means` have one row for each of the frame's."""
    values = frame.numbers[:, covariates]
    changes = (values - means) / (abs(values) + abs(means) + _TINY)
    return Frame(fields, np.concatenate([frame.numbers, features, changes], axis=1), frame.codes)


@dataclass(frozen=True, eq=False)
class HistoryNetwork:
    network: NetworkPredictor
    features: Array
    covariates: Array
    means: Array

    @classmethod
    def load(cls, tensors: Tensors, series: int, horizon: int) -> "HistoryNetwork":
        """Raises InvalidArgument."""
        own = cls(
            NetworkPredictor.from_tensors(tensors),
            array(tensors, "history.features", np.float32, 3).copy(),
            array(tensors, "history.covariates", np.int64).copy(),
            array(tensors, "history.means", np.float64, 2).copy(),
        )
        require(own.features.shape[:2] == (series + 1, horizon), "history.features")
        require(own.means.shape == (series + 1, len(own.covariates)), "history.means")
        added = len(own.network.fields.number_slots) - len(own.fields.number_slots)
        require(added == own.features.shape[2] + len(own.covariates) > 0, "history.features")
        require(len(own.network.fields.code_slots) == len(own.fields.code_slots), "history.features")
        require(within(own.covariates, 0, len(own.fields.number_slots)), "history.covariates")
        require(own.network.head.is_regression and not own.network.fields.worded, "history.features")
        return own

    @cached_property
    def fields(self) -> Fields:
        """The inputs that it takes from the caller's table."""
        return Fields(self.network.fields[: -self.features.shape[2] - len(self.covariates)])

    def predict(self, frame: Frame, series: Array, steps: Array) -> Array:
        """`steps` count from 0, and lie within the horizon."""
        inputs = history_inputs(
            with_only(frame, self.fields),
            self.network.fields,
            self.features[series, steps],
            self.covariates,
            self.means[series],
        )
        return self.network.predict(inputs)[0]

    def onnx(self, columns: "Columns", series: "Value", steps: "Value") -> "Value":
        graph = columns.graph
        columns = columns.only(self.fields)
        _, horizon, width = self.features.shape
        added = [graph.Gather(self.features.reshape(-1, width), series * horizon + steps).cast(np.float64)]
        if len(self.covariates):
            values = columns.numbers.columns(self.covariates)
            means = graph.Gather(self.means, series)
            added.append((values - means) / (graph.Abs(values) + graph.Abs(means) + _TINY))
        return self.network.onnx(columns.with_numbers(graph.side_by_side(added), self.network.fields))[0]

    def tensors(self) -> Tensors:
        return self.network.tensors() | {
            "history.features": self.features,
            "history.covariates": self.covariates,
            "history.means": self.means,
        }
