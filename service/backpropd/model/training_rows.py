"""The rows that a model is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import Frame


class Steps(NamedTuple):
    """How a forecaster sees the time column: by its cycles, and by how many whole steps it lies before `end`.

    A curve through the dates themselves would memorise each period. Every later date lies in the last step.
    """

    column: str
    end: float
    length: float  # or 0, for one step that has all dates
    monthly: bool  # whether the day of the month is among the cycles


@dataclass(frozen=True)
class TrainingRows:
    """All that an encoding and a head may learn from. A row that is held out has no weight."""

    spec: pb.TrainingSpec
    signature: pb.Signature
    frame: Frame  # has the signature's inputs, and perhaps other columns
    truths: Sequence[Array]  # each target's labels, or its values in the user's units
    weights: Array
    steps: Steps | None = None
    groups: Array | None = None  # equal for rows that would give each other away: copies, an entity, a period
    learnt: Mapping[str, Array] = field(default_factory=dict)  # by the encoders before this one
