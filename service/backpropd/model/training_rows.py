"""The rows that a model is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import Frame


@dataclass(frozen=True)
class TrainingRows:
    """All that an encoding and a head may learn from. A row that is held out has no weight."""

    spec: pb.TrainingSpec
    signature: pb.Signature
    frame: Frame  # has the signature's inputs, and perhaps other columns
    truths: Sequence[Array]  # each target's labels, or its values in the user's units
    weights: Array
