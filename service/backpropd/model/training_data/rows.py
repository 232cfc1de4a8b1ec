"""The rows that a model is made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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
