"""One encoder for each kind of column, and what they all say together of a table."""

from collections.abc import Sequence

from backprop import v1 as pb
from backpropd.model.encoders.categories import Categories
from backpropd.model.encoders.cycles import Cycles
from backpropd.model.encoders.encoder import Encoder
from backpropd.model.encoders.estimates import EncoderMemory, InputCounts, TableSize
from backpropd.model.encoders.identifiers import Identifiers
from backpropd.model.encoders.month_days import MonthDays
from backpropd.model.encoders.numbers import Numbers
from backpropd.model.encoders.target_encoding import TargetEncoding
from backpropd.model.encoders.text import Text

# This is the order of a stored network's inputs, so add at the end.
ENCODERS: tuple[type[Encoder], ...] = (
    Numbers,
    Cycles,
    Categories,
    Text,
    Identifiers,
    TargetEncoding,
    MonthDays,
)


def encoders_of(kind: int) -> list[type[Encoder]]:
    return [encoder for encoder in ENCODERS if kind in encoder.kinds]


def input_counts(spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
    each = [encoder.input_counts(spec, columns) for encoder in ENCODERS]
    return InputCounts(*map(sum, zip(*each, strict=True)))


def encoder_memory(spec: pb.TrainingSpec, table: TableSize) -> EncoderMemory:
    each = [encoder.memory(spec, table) for encoder in ENCODERS]
    return EncoderMemory(*map(sum, zip(*each, strict=True)))
