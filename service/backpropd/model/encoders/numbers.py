"""A quantity, or the moment that a date or a time stands for, as it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.stored import Tensors, array, require
from backpropd.model.training_rows import TrainingRows
from backpropd.tables.frame import Frame, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_STEPS = "inputs.steps"  # float64: a number column, and the end and the length of its `Steps`


class Numbers(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.number_channels = [Channel(field.name) for field in fields if has_numbers(field)]
        self._steps = steps = array(tensors, _STEPS, np.float64).copy() if _STEPS in tensors else None
        if steps is not None:
            require(len(steps) == 3 and 0 <= steps[0] < len(self.number_channels) and steps[2] >= 0, _STEPS)
            self._column, self._end, self._pace = int(steps[0]), steps[1], steps[2] and 1 / steps[2]

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        if not rows.steps:
            return {}
        names = [field.name for field in rows.signature.inputs if has_numbers(field)]
        return {
            _STEPS: np.array([names.index(rows.steps.column), rows.steps.end, rows.steps.length], np.float64)
        }

    def tensors(self) -> Tensors:
        return {} if self._steps is None else {_STEPS: self._steps}

    def numbers(self, frame: Frame) -> Array:
        if self._steps is None:
            return frame.numbers
        numbers = frame.numbers.astype(np.float64)
        numbers[:, self._column] = np.floor((self._end - numbers[:, self._column]) * self._pace).clip(0)
        return numbers

    def onnx_numbers(self, columns: "Columns") -> "Value":
        if self._steps is None:
            return columns.numbers
        graph, x = columns.graph, columns.numbers
        steps = graph.Floor((x - self._end) * -self._pace).apply("Max", 0)
        return graph.Where(np.arange(len(self.number_channels)) == self._column, steps, x, dtype=x.dtype)
