"""What every head does: it turns targets into what a network should output, and outputs into answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.scores import Scores
from backpropd.model.stored import Tensors, array, require
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.descent import Targets
from backpropd.nn.features import HARD_LIMIT

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

_ARRAYS = ("offset", "scale", "prior")


class Defaults(NamedTuple):
    """The options of the presets that depend on the kind of output."""

    learning_rate: float
    dropout: float
    tiny_learning_rate: float | None  # for a table too small to validate on, if it needs its own
    text_rate: float
    text_dropout: float
    allows_bfloat16: bool


@dataclass(frozen=True, eq=False)
class Head(ABC):
    """`y_true` is one target's int32 labels, or its values in the user's units.

    An answer is its [rows, classes] probabilities, or its [rows] values.
    """

    fields: Sequence[pb.Field]
    activation: int
    offset: Array  # float64, for each output: in the user's units, an output is output · scale + offset
    scale: Array
    prior: Array  # float64: each target's mean, or each one's class shares in turn

    tasks: ClassVar[tuple[pb.Task, ...]]  # the exact tasks that it can serve
    general_task: ClassVar[pb.Task]  # what a user may ask for in place of those
    defaults: ClassVar[Defaults]
    is_regression: ClassVar[bool] = False
    takes_threshold: ClassVar[bool] = False  # whether the options `positive` and `optimize` apply
    takes_new_classes: ClassVar[bool] = False  # in a warm start
    metric: ClassVar[str]  # what `Epoch.metric` measures
    loss_metric: ClassVar[str]  # the field of `Metrics` by which a model is held against the baseline
    loss_words: ClassVar[str]  # its name in messages
    baseline_words: ClassVar[str]  # what the baseline predicts
    prior_words: ClassVar[str]  # what `prior` holds
    usual_activation: ClassVar[pb.Activation]
    losses: ClassVar[dict[int, pb.Loss]]  # the usual one after each activation, where it is not squared error
    refused_options: ClassVar[tuple[str, ...]] = ()
    score: ClassVar[int]  # see `nn.loss.total_score`

    @classmethod
    def serves(cls, spec: pb.TrainingSpec, outputs: int) -> bool:
        """`outputs` is the width of an output layer that exists already, or 0."""
        return spec.task in cls.tasks

    @classmethod
    def options_for_more_classes(cls, spec: pb.TrainingSpec) -> dict[str, Any]:
        """What changes when a warm start gives this spec's model a head for more classes, if one can."""
        return {}

    @classmethod
    def output_count(cls, targets: int, classes: int) -> int:
        return targets

    @classmethod
    @abstractmethod
    def learn(cls, rows: TrainingRows) -> Self: ...

    @classmethod
    def load(cls, signature: pb.Signature, activation: int, outputs: int, tensors: Tensors) -> Self:
        fields = list(signature.targets)
        head = cls(fields, activation, *(array(tensors, f"targets.{name}", "f8").copy() for name in _ARRAYS))
        require(outputs == cls.output_count(len(fields), len(fields[0].levels)), "signature")
        require(len(head.offset) == len(head.scale) == outputs and (head.scale > 0).all(), "targets.scale")
        require(len(head.prior) == sum(len(field.levels) or 1 for field in fields), "targets.prior")
        require(head.is_sound(), "targets")
        return head

    @abstractmethod
    def is_sound(self) -> bool:
        """Whether stored fields and arrays suit this head."""

    def suited_to(self, rows: TrainingRows) -> Self:
        """The head for a warm start on these rows. Raises InvalidArgument if it cannot answer them."""
        return self

    def for_forecasts(self, targets: Sequence[Array], is_early: Array) -> Self:
        """The head for rows that are later than these."""
        return self

    def bias_corrected(self, answered: Iterable[tuple[Array, Targets, Array]], spec: pb.TrainingSpec) -> Self:
        """The head rescaled so that the outputs for the training rows add up to their targets.

        `answered` has blocks of outputs, each with its targets and the rows of those that it answers.
        """
        return self

    def default_positive(self, target: int) -> int | None:
        """The positive class unless the user names one. Only a target of two classes has one."""
        return None

    def bounds(self, target: int) -> tuple[float, float]:
        """The least and the greatest answer for a quantity, in the user's units."""
        return -math.inf, math.inf

    def bounded(self, answers: list[Array]) -> list[Array]:
        return answers

    def onnx_bounded(self, answers: list["Value"]) -> list["Value"]:
        return answers

    def tensors(self) -> Tensors:
        return {f"targets.{name}": getattr(self, name) for name in _ARRAYS}

    def encode(self, targets: Sequence[Array]) -> Array:
        """float64 [rows, outputs]: what the network should output."""
        values: Array = (np.column_stack(targets) - self.offset) / self.scale
        return values

    def engine_targets(self, targets: Sequence[Array], weights: Array) -> Targets:
        """`weights` has the network's dtype, and may be empty."""
        values = self.encode(targets).clip(-HARD_LIMIT, HARD_LIMIT).astype(weights.dtype, order="C")
        return Targets(values, np.zeros(0, np.int32), weights, self.score, self.scale)

    @abstractmethod
    def decode(self, outputs: Array) -> list[Array]:
        """Each target's answer."""

    @abstractmethod
    def onnx(self, outputs: "Value") -> list["Value"]:
        """`decode`, in a graph."""

    @abstractmethod
    def trivial_outputs(self) -> Array:
        """[1, outputs]: those that give the baseline's answer."""

    @abstractmethod
    def baseline(self, target: int) -> Array:
        """The trivial answer for one row."""

    @abstractmethod
    def output_names(self) -> list[str]: ...

    @abstractmethod
    def scores(self, target: int) -> Scores:
        """Empty sums for a target's metrics."""

    @abstractmethod
    def row_losses(self, target: int, y_true: Array, answer: Array) -> Array:
        """Each row's loss, on a scale that all targets share."""

    def metric_of(self, score: Array) -> Array:
        """`metric`, from the engine's mean score."""
        return score
