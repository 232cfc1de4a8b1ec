"""What every encoder does: it makes channels from columns.

A channel is one number or one code for each row. `model.inputs` scales, embeds and looks up all channels
alike, so an encoder says only what is particular to its kind of column. Texts have no fixed number of
values, and give bags of terms instead: see `text`.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.encoders.estimates import EncoderMemory, InputCounts, TableSize
from backpropd.model.stored import Tensors
from backpropd.model.training_data.rows import TrainingRows
from backpropd.tables.frame import Frame

if TYPE_CHECKING:  # ONNX is slow to import
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class Channel(NamedTuple):
    name: str
    levels: Sequence[str] = ()  # what its codes stand for
    flags_gaps: bool = True  # whether it gets a missing-value indicator


class Measure(NamedTuple):
    """A number that stands for a column in the drift profile, such as the length of a text."""

    field: pb.Field
    unit: str  # follows a range in a report: "10 to 20 characters long"
    read: Callable[[Frame], Array]  # NaN for a blank
    has_blanks: Callable[[Frame], bool]  # quicker than `read`, since it is asked of every training row
    is_unknown: Callable[[Frame], Array]  # for each row, whether the model can make next to nothing of it


class Encoder:
    """Serves all columns of its kind at once. The frames that it reads have just the model's inputs."""

    kinds: ClassVar[frozenset[int]] = frozenset()  # the kinds of column that it makes usable as inputs
    number_channels: Sequence[Channel] = ()
    code_channels: Sequence[Channel] = ()

    def __init__(self, fields: Sequence[pb.Field], tensors: Tensors) -> None:
        """From what `learn` returned. Models that are older than the encoder have none of its tensors."""

    @classmethod
    def why_unused(cls, spec: pb.TrainingSpec, column: pb.Column) -> str:
        """Why a job must leave out this column of one of its `kinds`, or "". The spec is not yet complete."""
        return ""

    @classmethod
    def is_enabled(cls, spec: pb.TrainingSpec) -> bool:
        """Whether a job with this complete spec reads its `kinds`."""
        return True

    @classmethod
    def input_counts(cls, spec: pb.TrainingSpec, columns: Sequence[pb.Column]) -> InputCounts:
        """`columns` are all of the job's inputs. The spec is not yet complete."""
        return InputCounts()

    @classmethod
    def memory(cls, spec: pb.TrainingSpec, table: TableSize) -> EncoderMemory:
        return EncoderMemory()

    @classmethod
    def learn(cls, rows: TrainingRows) -> Tensors:
        """Its fitted state, under names of its own that start with "inputs."."""
        return {}

    @classmethod
    def least_margin(cls, field: pb.Field) -> float:
        """If this column's values advance with time: how far beyond training they may lie unremarked."""
        return 0

    def measures(self) -> list[Measure]:
        """What the drift profile counts for its columns, beyond the numbers and codes of a frame."""
        return []

    def tensors(self) -> Tensors:
        return {}

    def numbers(self, frame: Frame) -> Array:
        """[rows, number channels]. NaN is missing."""
        raise NotImplementedError

    def numbers_in_training(self, rows: TrainingRows) -> Callable[[slice, Frame], Array]:
        """`numbers` for each run of the training rows: out of fold, if they were learnt from the targets."""
        return lambda _, frame: self.numbers(frame)

    def codes(self, frame: Frame) -> Array:
        """[rows, code channels]: an index into the channel's levels, MISSING or UNSEEN."""
        raise NotImplementedError

    def onnx_numbers(self, columns: "Columns") -> "Value":
        raise NotImplementedError

    def onnx_codes(self, columns: "Columns") -> "Value":
        raise NotImplementedError
