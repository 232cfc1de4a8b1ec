"""The regular period of a series, by which times are numbered."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.months import MONTH, months_of, onnx_months_of
from backpropd.tables.frame import Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Period(NamedTuple):
    length: float  # in the time column's unit, or in months
    start: float  # of period 0, in the same unit
    in_months: bool = False

    @property
    def duration(self) -> float:
        """Its mean length, in the time column's unit."""
        return self.length * MONTH if self.in_months else self.length

    def numbers(self, times: Array) -> Array:
        """float64: the period that each time lies in."""
        places = months_of(times).numbers if self.in_months else times.astype(np.float64)
        return np.asarray(np.floor((places - self.start) / self.length))

    def times(self, numbers: Array, time_in_period_0: float) -> Array:
        """float64: a time in each of these periods. A month is named by its first day."""
        if not self.in_months:
            return np.asarray(float(time_in_period_0) + numbers * self.length)
        months = (self.start + numbers * self.length).astype(np.int64).astype("M8[M]")
        return np.asarray(months.astype("M8[s]").astype(np.float64))

    def onnx_numbers(self, times: "Value") -> "Value":
        places = onnx_months_of(times).numbers if self.in_months else times
        return times.graph.Floor((places - self.start) / self.length)

    def centred(self, frame: Frame, column: int) -> Frame:
        """With each month at one time, whichever of its days a row names."""
        if not self.in_months:
            return frame
        numbers = frame.numbers.astype(np.float64)
        numbers[:, column] = self.numbers(numbers[:, column]) * self.duration + self._middle
        return Frame(frame.layout, numbers, frame.codes, frame.texts)

    def onnx_centred(self, columns: "Columns", column: int) -> "Columns":
        if not self.in_months:
            return columns
        times = self.onnx_numbers(columns.numbers.columns([column])) * self.duration + self._middle
        return columns.replacing(column, times)

    @property
    def _middle(self) -> float:
        return (self.start + self.length / 2) * MONTH
