"""Dates and times repeat: such a column gets sin(2π x / period) and its cosine for each of its cycles."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.months import DAY, MONTH
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.chunks import read_column
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import Frame, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

PERIODS = {"day": DAY, "week": 7 * DAY, "month": MONTH, "year": 12 * MONTH}
_CYCLES = {pb.COLUMN_KIND_TIME: ("day",), pb.COLUMN_KIND_DATE: ("day", "week", "year")}
_DECADE = 3.2e8  # seconds
_DECIMALS = 12
_NAME = "inputs.cycles"  # int64 [cycles, 2]: a number column and a period


class Cycles(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        names = [field.name for field in fields if has_numbers(field)]
        self._cycles = cycles = array(tensors, _NAME, np.int64, 2).copy()
        require(cycles.shape[1] == 2 and within(cycles[:, 0], 0, len(names)), _NAME)
        require(within(cycles[:, 1], 1, 2**53), _NAME)
        self._columns = cycles[:, 0]
        self._periods = cycles[:, 1].astype(np.float64)
        words = {period: word for word, period in PERIODS.items()}
        self.number_channels = [
            Channel(f"{wave}({names[column]}, {words.get(period, period)})", flags_gaps=False)
            for wave in ("sin", "cos")
            for column, period in cycles.tolist()
        ]

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        return InputCounts(numbers=sum(2 * len(_CYCLES.get(column.kind, ())) for column in columns))

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        """A date column gets only the cycles that its range covers. A time of day always gets its own."""
        cycles = []
        for column, field in enumerate(filter(has_numbers, rows.signature.inputs)):
            if field.kind not in _CYCLES:
                continue
            values = read_column(rows.frame, field)[rows.weights > 0]
            span = np.fmax.reduce(values) - np.fmin.reduce(values)
            for name in _CYCLES[field.kind]:
                is_covered = field.kind == pb.COLUMN_KIND_TIME or span >= 0.95 * PERIODS[name]
                if is_covered and name not in rows.options.skipped_cycles:
                    cycles.append((column, PERIODS[name]))
        return {_NAME: np.array(cycles, np.int64).reshape(-1, 2)}

    @classmethod
    def least_margin(cls, field: pb.Field) -> float:
        return _DECADE if field.kind == pb.COLUMN_KIND_DATE else 0

    def tensors(self) -> Tensors:
        return {_NAME: self._cycles}

    def numbers(self, frame: Frame) -> Array:
        angles = frame.numbers[:, self._columns] % self._periods * (2 * np.pi / self._periods)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)

    def numbers_in_training(self, rows: TrainingRows) -> Callable[[slice, Frame], Array]:
        """Rounded, so that no scale or knot is learnt that tells sin(0) from sin(π)."""
        return lambda _, frame: self.numbers(frame).round(_DECIMALS)

    def onnx_numbers(self, columns: "Columns") -> "Value":
        graph = columns.graph
        x = columns.numbers.columns(self._columns)
        angles = graph.Mod(x, self._periods, fmod=1) * (2 * np.pi / self._periods)
        # Runtimes have long had Sin in float64, but not Cos.
        return graph.side_by_side([graph.Sin(angles), graph.Sin(angles + np.pi / 2)])
