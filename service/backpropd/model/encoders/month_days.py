"""A date's day of the month, counted from the first and from the last, as pay days and closings are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.months import MONTH, months_of, onnx_months_of
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.chunks import read_column
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import Frame, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_NAME = "inputs.month_days"  # int64: the number columns
_FEWEST_DAYS = 7  # monthly rows have fewer different ones, and theirs mean nothing


class MonthDays(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self._tensors: Tensors = {}
        if _NAME not in tensors:
            return
        names = [field.name for field in fields if has_numbers(field)]
        self._columns = array(tensors, _NAME, np.int64).copy()
        require(within(self._columns, 0, len(names)), _NAME)
        self._tensors = {_NAME: self._columns}
        self.number_channels = [
            Channel(f"{count}({names[column]})", flags_gaps=False)
            for count in ("days_since_month_start", "days_until_month_end")
            for column in self._columns.tolist()
        ]

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        return InputCounts(numbers=2 * sum(column.kind == pb.COLUMN_KIND_DATE for column in columns))

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        columns = []
        for column, field in enumerate(filter(has_numbers, rows.signature.inputs)):
            if field.kind == pb.COLUMN_KIND_DATE and "month" not in rows.options.skipped_cycles:
                times = np.unique(read_column(rows.frame, field)[rows.weights > 0])
                times = times[~np.isnan(times)]
                days = np.unique(months_of(times).days_since_first)
                if len(days) >= _FEWEST_DAYS and np.ptp(times) >= 0.95 * MONTH:
                    columns.append(column)
        return {_NAME: np.array(columns, np.int64)} if columns else {}

    def tensors(self) -> Tensors:
        return self._tensors

    def numbers(self, frame: Frame) -> Array:
        return np.concatenate(months_of(frame.numbers[:, self._columns])[1:], axis=1)

    def onnx_numbers(self, columns: "Columns") -> "Value":
        return columns.graph.side_by_side(onnx_months_of(columns.numbers.columns(self._columns))[1:])
