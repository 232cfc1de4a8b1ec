"""The rows that a model is made from."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import Frame


@dataclass(frozen=True)
class EncoderOptions:
    """What one fit asks of its encoders, beyond the job's spec."""

    # By name: a number column, and another that is taken as a quantity in its place and in no other way.
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    skipped_cycles: Collection[str] = ()
    target_encoding: bool = True
    least_identifier_gain: float = 0  # the share of the variance that an identifier must explain


class Block(NamedTuple):
    """Some rows of a table that is too large for memory."""

    frame: Frame
    targets: Sequence[Array]
    weights: Array

    def where(self, is_kept: Array) -> "Block":
        if is_kept.all():
            return self
        targets = [values[is_kept] for values in self.targets]
        return Block(self.frame.take(is_kept), targets, self.weights[is_kept])


@dataclass(frozen=True)
class TrainingRows:
    """All that an encoding and a head may learn from. A row that is held out has no weight."""

    spec: pb.TrainingSpec
    signature: pb.Signature
    frame: Frame  # has the signature's inputs, and perhaps other columns
    targets: Sequence[Array]  # each one's labels, or its values in the user's units
    weights: Array
    options: EncoderOptions = field(default_factory=EncoderOptions)
    groups: Array | None = None  # equal for rows that would leak into each other: copies, entities, periods
    learnt: Mapping[str, Array] = field(default_factory=dict)  # by the encoders before this one
    rest: Iterable[Block] = ()  # the other training rows, where these are a sample of a larger table
    is_rest: bool = False  # whether these are such a block, whose targets no encoder has seen

    def of_block(self, block: Block) -> "TrainingRows":
        return replace(self, **block._asdict(), groups=None, rest=(), is_rest=True)

    def other_blocks(self) -> Iterator["TrainingRows"]:
        return map(self.of_block, self.rest)
