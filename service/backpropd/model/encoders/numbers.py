"""A quantity, or the moment that a date or a time stands for, as it is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.stored import Tensors
from backpropd.tables.frame import Frame, has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Numbers(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.number_channels = [Channel(field.name) for field in fields if has_numbers(field)]

    def numbers(self, frame: Frame) -> Array:
        return frame.numbers

    def onnx_numbers(self, columns: "Columns") -> "Value":
        return columns.numbers
