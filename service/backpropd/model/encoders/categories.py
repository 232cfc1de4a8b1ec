"""A category, a boolean, or the remainder of a number, such as its unit, as a code."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.encoder import Channel, Encoder
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.stored import Tensors
from backpropd.tables.frame import CODE_KINDS, Frame, coded_texts, has_codes

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Categories(Encoder):
    kinds = CODE_KINDS

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        self.code_channels = [Channel(field.name, coded_texts(field)) for field in fields if has_codes(field)]

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        own = [column for column in columns if column.kind in cls.kinds]
        levels = sum(column.distinct + (column.missing > 0) for column in own)
        return InputCounts(categories=len(own), levels=levels)

    def codes(self, frame: Frame) -> Array:
        return frame.codes

    def onnx_codes(self, columns: "Columns") -> "Value":
        return columns.codes
