"""The table-to-table step before a forecasting network's encoders.

An embedding of the dates themselves would memorise each period. So the network gets one more column: how many
whole steps a row lies before the end of training. Every later date lies in step 0.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backprop import v1 as pb
from backpropd.model.encoders.numbers import stand_in_tensors
from backpropd.model.networks.file import read_signature
from backpropd.model.stored import Tensors, array, as_array, require
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns

_NAME = "steps"  # float64: the three fields of `TimeSteps`
_NAME_IN_FORMAT_2 = "inputs.steps"


class TimeSteps(NamedTuple):
    column: int  # the time's place among the number columns
    end: float
    length: float  # or 0, for one step that has all dates

    @classmethod
    def load(cls, tensors: Tensors, fields: Fields) -> "TimeSteps | None":
        """`fields` are the network's inputs, of which the step makes the last."""
        if _NAME not in tensors:
            return None
        stored = array(tensors, _NAME, np.float64)
        require(len(stored) == 3 and 0 <= stored[0] < len(fields.number_slots) - 1 and stored[2] >= 0, _NAME)
        require(fields[-1] == _number_field(fields[-1].name, fields[-1].position), _NAME)
        return cls(int(stored[0]), *stored[1:].tolist())

    def tensors(self) -> Tensors:
        return {_NAME: np.array(self, np.float64)}

    def apply(self, frame: Frame, fields: Fields) -> Frame:
        """`fields` are the frame's, and then the new column's."""
        numbers = np.empty((frame.row_count, frame.numbers.shape[1] + 1))
        numbers[:, :-1] = frame.numbers
        numbers[:, -1] = np.floor((self.end - numbers[:, self.column]) * self._per_unit).clip(0)
        return Frame(fields, numbers, frame.codes, frame.texts)

    def onnx(self, columns: "Columns", fields: Fields) -> "Columns":
        times = columns.numbers.columns([self.column])
        steps = columns.graph.Floor((times - self.end) * -self._per_unit).apply("Max", 0)
        return columns.with_numbers(steps, fields)

    @property
    def _per_unit(self) -> float:
        return 1 / self.length if self.length else 0.0


def with_steps_column(signature: pb.Signature) -> pb.Signature:
    return with_number_columns(signature, ["steps before the end"])


def with_number_columns(signature: pb.Signature, names: Sequence[str]) -> pb.Signature:
    """With more inputs at the end, under names that no column has."""
    fields = [*signature.inputs, *signature.targets, *signature.unused]
    taken = {field.name for field in fields}
    extended = pb.Signature()
    extended.CopyFrom(signature)
    for position, name in enumerate(names, 1 + max(field.position for field in fields)):
        while name in taken:
            name += "_"
        extended.inputs.append(_number_field(name, position))
    return extended


def migrated(tensors: Tensors) -> Tensors:
    """A stored member in today's format. In format 2, its encoders made the steps."""
    if _NAME_IN_FORMAT_2 not in tensors:
        return tensors
    signature = with_steps_column(read_signature(tensors))
    stored = array(tensors, _NAME_IN_FORMAT_2, np.float64)
    numbers = len(Fields(signature.inputs).number_slots)
    require(len(stored) == 3 and 0 <= stored[0] < numbers - 1, _NAME_IN_FORMAT_2)
    stand_in = stand_in_tensors(numbers, {int(stored[0]): numbers - 1})
    return tensors | stand_in | {"signature": as_array(signature), _NAME: stored}


def _number_field(name: str, position: int) -> pb.Field:
    return pb.Field(name=name, kind=pb.COLUMN_KIND_NUMBER, position=position)
