"""Classifications: an output for each class of one target, or one for the second class of each target."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.head import Defaults, Head
from backpropd.model.heads.labels import label_meaning
from backpropd.model.heads.scores import ClassScores, Scores
from backpropd.model.networks.architecture import output_activation
from backpropd.model.stored import within
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn import loss
from backpropd.nn.descent import Targets
from backpropd.tables.frame import has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

_SHARES = (pb.ACTIVATION_SOFTMAX, pb.ACTIVATION_SIGMOID)  # other activations may leave 0 to 1
_CLEARLY_RARER = 0.4  # nearer a half, the positive class would change from one retrain to the next


class _ClassificationHead(Head):
    general_task = pb.TASK_CLASSIFICATION
    defaults = Defaults(
        learning_rate=0.012,
        dropout=0.15,
        tiny_learning_rate=0.006,
        text_rate=0.15,
        text_dropout=0.5,
        allows_bfloat16=True,
    )
    metric = "accuracy"
    loss_metric = "log_loss"
    loss_words = "log loss"
    baseline_words = "most common class"
    prior_words = "class shares"
    losses: ClassVar = {
        pb.ACTIVATION_SOFTMAX: pb.LOSS_CROSS_ENTROPY,
        pb.ACTIVATION_SIGMOID: pb.LOSS_BINARY_LOG_LOSS,
    }

    @classmethod
    def options_for_more_classes(cls, spec: pb.TrainingSpec) -> dict[str, Any]:
        if spec.task != pb.TASK_BINARY or spec.loss not in cls.losses.values():
            return {}
        return {
            "task": pb.TASK_MULTICLASS,
            "output_activation": pb.ACTIVATION_SOFTMAX,
            "loss": pb.LOSS_CROSS_ENTROPY,
        }

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self:
        fields = list(rows.signature.targets)
        used = rows.weights > 0
        shares = rows.weights[used] / rows.weights.sum(dtype=np.float64)
        priors = [
            np.bincount(t[used], shares, len(f.levels)) for f, t in zip(fields, rows.targets, strict=True)
        ]
        outputs = cls.output_count(len(fields), len(fields[0].levels))
        return cls(
            fields, output_activation(rows.spec), np.zeros(outputs), np.ones(outputs), np.concatenate(priors)
        )

    def is_sound(self) -> bool:
        return within(self.prior, 0, 1.001) and bool((self.scale == 1).all()) and not self.offset.any()

    def default_positive(self, target: int) -> int | None:
        """The greater number, true or yes. Of other labels, the clearly rarer one, or else the second."""
        field = self.fields[target]
        if len(field.levels) != 2:
            return None
        if has_numbers(field) or field.kind == pb.COLUMN_KIND_BOOLEAN or label_meaning(field.levels[1]) == 1:
            return 1
        return 0 if self.baseline(target)[0, 0] < _CLEARLY_RARER else 1

    def scores(self, target: int) -> Scores:
        return ClassScores(len(self.fields[target].levels), len(self.fields))

    def row_losses(self, target: int, y_true: Array, answer: Array) -> Array:
        return -np.log(answer[np.arange(len(y_true)), y_true].clip(1e-7), dtype=np.float64)  # type: ignore[no-any-return]


class MulticlassHead(_ClassificationHead):
    tasks: ClassVar = (pb.TASK_MULTICLASS,)
    defaults = _ClassificationHead.defaults._replace(text_rate=0.3)
    takes_new_classes = True
    usual_activation = pb.ACTIVATION_SOFTMAX
    score = loss.RIGHT_CLASS

    @classmethod
    def output_count(cls, targets: int, classes: int) -> int:
        return classes

    def is_sound(self) -> bool:
        return super().is_sound() and len(self.fields) == 1 and len(self.fields[0].levels) >= 2

    def encode(self, targets: Sequence[Array]) -> Array:
        return np.asarray(np.arange(len(self.scale)) == targets[0][:, None], np.float64)

    def engine_targets(self, targets: Sequence[Array], weights: Array) -> Targets:
        labels = targets[0].clip(0).astype(np.int32)
        return Targets(np.zeros((0, 0), weights.dtype), labels, weights, self.score, self.scale)

    def decode(self, outputs: Array) -> list[Array]:
        if self.activation == pb.ACTIVATION_SOFTMAX:
            return [outputs]
        shares = (outputs if self.activation in _SHARES else outputs.clip(1e-12, 1)) + 1e-30
        return [shares / shares.sum(axis=1, keepdims=True)]

    def onnx(self, outputs: "Value") -> list["Value"]:
        if self.activation == pb.ACTIVATION_SOFTMAX:
            return [outputs]
        shares = (outputs if self.activation in _SHARES else outputs.apply("Clip", 1e-12, 1)) + 1e-30
        return [shares / outputs.graph.ReduceSum(shares, [1])]

    def trivial_outputs(self) -> Array:
        return self.prior[None]

    def baseline(self, target: int) -> Array:
        return self.prior[None]

    def output_names(self) -> list[str]:
        return [f"{self.fields[0].name}={label}" for label in self.fields[0].levels]


class SoftmaxBinaryHead(MulticlassHead):
    """Two classes with an output each, where the user asks for softmax or gives such a layer."""

    tasks = (pb.TASK_BINARY,)
    defaults = _ClassificationHead.defaults
    takes_threshold = True
    takes_new_classes = False

    @classmethod
    def serves(cls, spec: pb.TrainingSpec, outputs: int) -> bool:
        has_two_outputs = outputs == 2 or output_activation(spec) == pb.ACTIVATION_SOFTMAX
        return super().serves(spec, outputs) and has_two_outputs


class BinaryHead(_ClassificationHead):
    tasks = (pb.TASK_BINARY, pb.TASK_MULTILABEL)
    takes_threshold = True
    usual_activation = pb.ACTIVATION_SIGMOID
    score = loss.RIGHT_SIDE

    def is_sound(self) -> bool:
        return super().is_sound() and all(len(field.levels) == 2 for field in self.fields)

    def decode(self, outputs: Array) -> list[Array]:
        if outputs.size == 1 and self.activation in _SHARES:  # the commonest call
            second = min(outputs.item(), 1)
            return [np.array([[1 - second, second]], outputs.dtype)]
        pairs = np.empty((outputs.shape[1], len(outputs), 2), outputs.dtype)
        pairs[..., 1] = np.minimum(outputs.T, 1) if self.activation in _SHARES else outputs.T.clip(1e-12, 1)
        pairs[..., 0] = 1 - pairs[..., 1]
        return list(pairs)

    def onnx(self, outputs: "Value") -> list["Value"]:
        shares = outputs.apply("Clip", 0 if self.activation in _SHARES else 1e-12, 1)
        return [shares.columns([index, index]) * [-1, 1] + [1, 0] for index in range(len(self.fields))]

    def trivial_outputs(self) -> Array:
        return self.prior[None, 1::2]

    def baseline(self, target: int) -> Array:
        return self.prior[None, 2 * target : 2 * target + 2]

    def output_names(self) -> list[str]:
        return [f"{field.name}={field.levels[1]}" for field in self.fields]
