"""Which series a row belongs to, and how many periods it lies beyond that series' last known value.

time      float64: the time's place among the number columns, and the three fields of its `Period`
columns   int64: the places of the key columns among the inputs
keys      int64 [series, key columns]: codes or whole numbers, in ascending order
ends      float64 [series]: the period of each one's last value
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.predictors.period import Period
from backpropd.model.stored import Tensors, array, require, within
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_NO_WHOLE_NUMBER = 2**53
_FARTHEST = 1e12  # periods


class _KeyColumn(NamedTuple):
    """Each column narrows the series down."""

    name: str
    values: Array
    prefixes: (
        Array  # of the keys up to this column: the last prefix's place · len(values) + the value's place
    )


class SeriesIndex:
    """Series are numbered from 0, and any that training lacked has the number `count`."""

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        """Raises InvalidArgument."""
        self._fields = Fields.of(fields)
        self.tensors: Tensors = {
            name: tensors[name].copy() for name in ("time", "columns", "keys", "ends") if name in tensors
        }
        time = array(tensors, "time", np.float64)
        columns = array(tensors, "columns", np.int64)
        keys = array(tensors, "keys", np.int64, 2)
        ends = array(tensors, "ends", np.float64)
        require(len(time) == 4 and 0 <= time[0] < len(self._fields.number_slots) and time[1] > 0, "time")
        require(within(columns, 0, len(fields)) and keys.shape == (len(ends), len(columns)), "keys")
        self.time_column = int(time[0])
        self.period = Period(time.item(1), time.item(2), bool(time[3]))
        self.count = len(ends)
        require(self.count, "ends")
        self._ends = np.append(ends, ends.max())

        self._key_columns = []
        places = np.zeros(self.count, np.int64)
        for column, own in zip(columns.tolist(), keys.T, strict=True):
            name = fields[column].name
            require(name in self._fields.number_slots or name in self._fields.code_slots, "columns")
            values, own_places = np.unique(own, return_inverse=True)
            prefixes, places = np.unique(places * len(values) + own_places, return_inverse=True)
            self._key_columns.append(_KeyColumn(name, values, prefixes))
        require((places == np.arange(self.count)).all(), "keys")

    @classmethod
    def of(
        cls, fields: Fields, time: str, period: Period, columns: Sequence[str], keys: Array, ends: Array
    ) -> "SeriesIndex":
        names = [field.name for field in fields]
        tensors = {
            "time": np.array([fields.number_slots[time], *period], np.float64),
            "columns": np.array([names.index(name) for name in columns], np.int64),
            "keys": keys,
            "ends": ends.astype(np.float64),
        }
        return cls(fields, tensors)

    def locate(self, frame: Frame) -> tuple[Array, Array]:
        """Each row's series, and its distance. That is 0 unless the row is to be forecast."""
        series = np.zeros(frame.row_count, np.int64)
        for name, values, prefixes in self._key_columns:
            places = _places(values, key_values(frame.values(name)))
            series = _places(prefixes, np.where(places < 0, -1, series * len(values) + places))
        series[series < 0] = self.count
        distances = self.period.numbers(frame.numbers[:, self.time_column]) - self._ends[series]
        return series, np.where(distances > 0, np.minimum(distances, _FARTHEST), 0)

    def onnx_locate(self, columns: "Columns") -> tuple["Value", "Value"]:
        graph = columns.graph
        periods = self.period.onnx_numbers(columns.numbers.columns(self.time_column))
        series = graph.Expand(np.int64(0), graph.Shape(periods, dtype=np.int64))
        for name, values, prefixes in self._key_columns:
            places = _onnx_places(values, self._onnx_key_values(columns, name))
            is_new = graph.Less(places, np.int64(0), dtype=bool)
            series = _onnx_places(
                prefixes, graph.Where(is_new, np.int64(-1), series * len(values) + places, dtype=np.int64)
            )
        series = graph.Where(
            graph.Less(series, np.int64(0), dtype=bool), np.int64(self.count), series, dtype=np.int64
        )
        distances = periods - graph.Gather(self._ends, series)
        is_later = graph.Greater(distances, np.float64(0), dtype=bool)
        return series, graph.Where(
            is_later, distances.apply("Min", _FARTHEST), np.float64(0), dtype=np.float64
        )

    def _onnx_key_values(self, columns: "Columns", name: str) -> "Value":
        if name not in self._fields.number_slots:
            return columns.codes.columns(self._fields.code_slots[name])
        graph = columns.graph
        values = columns.numbers.columns(self._fields.number_slots[name])
        whole = graph.Floor(values).apply("Clip", -_NO_WHOLE_NUMBER, _NO_WHOLE_NUMBER)
        is_whole = graph.Equal(values, whole, dtype=bool)
        return graph.Where(is_whole, values, np.float64(_NO_WHOLE_NUMBER), dtype=np.float64).cast(np.int64)


def key_values(column: Array) -> Array:
    """int64. All blanks and fractions share one value."""
    if column.dtype.kind == "f":
        is_whole = column == np.floor(column).clip(-_NO_WHOLE_NUMBER, _NO_WHOLE_NUMBER)
        column = np.where(is_whole, column, _NO_WHOLE_NUMBER)
    return column.astype(np.int64)


def _places(ascending: Array, values: Array) -> Array:
    """-1 for a value that is not there."""
    places = ascending[:-1].searchsorted(values)
    return np.where(ascending[places] == values, places, -1)


def _onnx_places(ascending: Array, values: "Value") -> "Value":
    return values.graph.LabelEncoder(
        values,
        domain="ai.onnx.ml",
        keys_int64s=ascending.tolist(),
        values_int64s=list(range(len(ascending))),
        default_int64=-1,
    )
