"""A quantity, or the moment that a date or a time stands for, as it is."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.encoders.numbered_categories import NumberedCategories
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import NUMBER_KINDS, Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

_COLUMNS = "inputs.numbers.columns"  # int64: the number columns that it takes, unless it takes all in order


class Numbers(Encoder):
    kinds = NUMBER_KINDS

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        names = list(Fields.of(fields).number_slots)
        self._width = len(names)
        self._categories = NumberedCategories(len(names), tensors)  # `Identifiers` finds them
        self._columns = None
        if _COLUMNS in tensors:
            self._columns = array(tensors, _COLUMNS, np.int64).copy()
            require(within(self._columns, 0, len(names)), _COLUMNS)
            names = [names[column] for column in self._columns]
        self.number_channels = [Channel(name) for name in names]

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        own = [column for column in columns if column.kind in cls.kinds]
        return InputCounts(numbers=len(own), flags=sum(column.missing > 0 for column in own))

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        if not rows.options.stand_ins:
            return {}
        slots = Fields(rows.signature.inputs).number_slots
        return stand_in_tensors(
            len(slots), {slots[old]: slots[new] for old, new in rows.options.stand_ins.items()}
        )

    def tensors(self) -> Tensors:
        return self._categories.tensors() | ({} if self._columns is None else {_COLUMNS: self._columns})

    def numbers(self, frame: Frame) -> Array:
        numbers = self._categories.blanked(frame.numbers)
        return numbers if self._columns is None else numbers[:, self._columns]

    def onnx_numbers(self, columns: "Columns") -> "Value":
        numbers = self._categories.onnx_blanked(columns.numbers, self._width)
        return numbers if self._columns is None else numbers.columns(self._columns)


def stand_in_tensors(count: int, stand_ins: Mapping[int, int]) -> Tensors:
    """Of so many number columns, each stand-in is taken in the place of the column that it replaces."""
    columns = [stand_ins.get(column, column) for column in range(count) if column not in stand_ins.values()]
    return {_COLUMNS: np.array(columns, np.int64)}
