"""A category, a boolean, or what stood beside a number, by its code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.stored import Tensors
from backpropd.tables.frame import Frame, coded_texts, has_codes

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Categories(Encoder):
    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.code_channels = [Channel(field.name, coded_texts(field)) for field in fields if has_codes(field)]

    def codes(self, frame: Frame) -> Array:
        return frame.codes

    def onnx_codes(self, columns: "Columns") -> "Value":
        return columns.codes
