"""What every predictor does, and what those that combine several networks have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.head import Head
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.stored import Tensors, array, require, under
from backpropd.model.training_data.chunks import selector
from backpropd.tables.frame import Fields, Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value

Answer = TypeVar("Answer", Array, "Value")

_MAX_MEMBERS = 64


class Predictor(Protocol):
    """It never changes, and threads may share it."""

    @property
    def networks(self) -> Sequence[NetworkPredictor]:
        """All that it holds. The first has the predictor's signature, spec and head."""

    @property
    def time_columns(self) -> set[str]:
        """The inputs that only tell the time, and so are expected to change as it passes."""

    @property
    def nbytes(self) -> int:
        """About the memory that it takes."""

    def predict(self, frame: Frame) -> list[Array]:
        """Each target's answers, for a frame of just the signature's inputs."""

    def onnx(self, columns: "Columns") -> list["Value"]:
        """`predict`, in a graph."""

    def tensors(self) -> Tensors: ...

    def with_head(self, head: Head) -> "Predictor":
        """The same with other bounds, or another baseline."""


def weighted_sum(weighted: Sequence[tuple[float, list[Answer]]]) -> list[Answer]:
    """For each target, from each member's weight and answers."""
    (first_weight, first_answers), *others = weighted
    totals = [answer * first_weight for answer in first_answers]
    for weight, answers in others:
        totals = [total + answer * weight for total, answer in zip(totals, answers, strict=True)]
    return totals


def answered_apart(
    frame: Frame,
    is_later: Array,
    in_period: Callable[[Frame], list[Array]],
    forecast: Callable[[Frame], list[Array]],
) -> list[Array]:
    """Each function gets its own rows, if it has any."""
    later_count = np.count_nonzero(is_later)
    if later_count == 0:
        return in_period(frame)
    if later_count == frame.row_count:
        return forecast(frame)
    answers = []
    for earlier, later in zip(in_period(frame.take(~is_later)), forecast(frame.take(is_later)), strict=True):
        both = np.empty((frame.row_count, *earlier.shape[1:]), earlier.dtype)
        both[~is_later] = earlier
        both[is_later] = later
        answers.append(both)
    return answers


def with_only(frame: Frame, fields: Fields) -> Frame:
    """A member may take fewer inputs than the whole predictor."""
    return frame if len(fields) == len(frame.fields) else selector(frame, fields)(frame)


def stored_members(tensors: Tensors, kind: str) -> Iterator[tuple[float, Tensors]]:
    """The weight and the tensors under each of "<kind>0.", "<kind>1." and so on."""
    index = 0
    while f"{kind}{index}.weight" in tensors:
        name = f"{kind}{index}"
        own = under(f"{name}.", tensors)
        weight = array(own, "weight", np.float64)
        require(index < _MAX_MEMBERS and weight.shape == (1,) and 0 < weight[0] <= 1, name)
        yield float(weight[0]), own
        index += 1


def require_fit(inputs: Sequence[pb.Field], member: NetworkPredictor, whole: pb.Signature, name: str) -> None:
    """A stored member must also answer the whole's targets."""
    require_inputs(inputs, whole, name)
    require(member.signature.targets == whole.targets, name)


def require_inputs(inputs: Sequence[pb.Field], whole: pb.Signature, name: str) -> None:
    """A stored part must take some of the whole's inputs, in their order."""
    names = {field.name for field in inputs}
    require([field for field in whole.inputs if field.name in names] == list(inputs), name)
