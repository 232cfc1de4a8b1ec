"""A regression: one output for each target, scaled for training and answered in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.bounds import bounds_of
from backpropd.model.heads.head import Defaults, Head
from backpropd.model.heads.scores import NumberScores, Scores
from backpropd.model.networks.architecture import output_activation
from backpropd.model.stored import Tensors, require
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn import loss
from backpropd.tables.frame import has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

_RANGES: dict[int, tuple[int, int]] = {pb.ACTIVATION_SIGMOID: (0, 1), pb.ACTIVATION_TANH: (-1, 1)}
_LIMITS = "targets.limits"


@dataclass(frozen=True, eq=False)
class RegressionHead(Head):
    limits: Array | None = None  # float64 [targets, 2]: see `bounds`

    tasks = (pb.TASK_REGRESSION,)
    general_task = pb.TASK_REGRESSION
    defaults = Defaults(
        learning_rate=0.01,
        dropout=0.0,
        tiny_learning_rate=None,
        text_rate=0.15,
        text_dropout=0.4,
        allows_bfloat16=False,  # a precise fit needs more than 8 bits of its inputs
    )
    is_regression = True
    metric = "rmse"
    loss_metric = "rmse"
    loss_words = "RMSE"
    baseline_words = "mean"
    prior_words = "mean"
    score = loss.SQUARED_DISTANCE
    usual_activation = pb.ACTIVATION_LINEAR
    losses: ClassVar = {pb.ACTIVATION_SOFTMAX: pb.LOSS_CROSS_ENTROPY}
    refused_options = ("class_weight", "label_smoothing")

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self:
        spec = rows.spec
        used = rows.weights > 0
        shares = rows.weights[used] / rows.weights.sum(dtype=np.float64)
        targets = [values[used] for values in rows.targets]
        learnt = np.array(
            [(*cls.scaling(values, shares, spec), (values * shares).sum()) for values in targets]
        )
        head = cls(list(rows.signature.targets), output_activation(spec), *learnt.T.copy())
        # A network that is meant to match one on paper answers just what it computes.
        as_written = spec.layers or spec.preset == pb.PRESET_TEXTBOOK
        limits = None if as_written else np.array([bounds_of(values) for values in targets], np.float64)
        return replace(head, limits=limits).suited_to(rows)

    @classmethod
    def scaling(cls, values: Array, shares: Array, spec: pb.TrainingSpec) -> tuple[float, float]:
        """An offset and a scale that put the values where the activation can reach them."""
        low = values.min()
        high = values.max()
        mean = (values * shares).sum()
        activation = output_activation(spec)
        if activation in _RANGES:
            bottom, top = _RANGES[activation]
            if bottom <= low and high <= top:
                return 0, 1
            scale = (high - low) / (0.8 * (top - bottom)) or 1  # the ends themselves are never reached
            return (low + high) / 2 - scale * (bottom + top) / 2, scale
        if spec.scaling == pb.SCALING_RAW or activation == pb.ACTIVATION_SOFTMAX:
            return 0, 1
        span = (high - low) or 1
        deviation = span * np.sqrt((((values - mean) / span) ** 2 * shares).sum()) if high > low else 1
        return mean if activation == pb.ACTIVATION_LINEAR else low, deviation

    @classmethod
    def load(cls, signature: pb.Signature, activation: int, outputs: int, tensors: Tensors) -> Self:
        head = super().load(signature, activation, outputs, tensors)
        if _LIMITS not in tensors:
            return head
        limits = tensors[_LIMITS].copy()
        require(limits.dtype == np.float64 and limits.shape == (outputs, 2), _LIMITS)
        require((limits[:, 0] < limits[:, 1]).all(), _LIMITS)
        return replace(head, limits=limits)

    def is_sound(self) -> bool:
        return all(has_numbers(field) and not field.levels for field in self.fields)

    def tensors(self) -> Tensors:
        return super().tensors() | ({} if self.limits is None else {_LIMITS: self.limits})

    def suited_to(self, rows: TrainingRows) -> Self:
        """Drops a clipping bound if the new targets exceed it."""
        if self.limits is None:
            return self
        limits = self.limits.copy()
        for own, values in zip(limits, rows.targets, strict=True):
            used = values[rows.weights > 0]
            if used.min() < own[0]:
                own[0] = 0 if used.min() >= 0 else -np.inf
            if used.max() > own[1]:
                own[1] = np.inf
        return replace(self, limits=limits)

    def for_forecasts(self, targets: Sequence[Array], is_early: Array) -> Self:
        """Drops the upper bound of a series that was still rising: it may well pass the full mark."""
        if self.limits is None:
            return self
        limits = self.limits.copy()
        for own, values in zip(limits, targets, strict=True):
            if values[is_early].max() < values.max() and own[1] < np.inf:
                own[:] = 0, np.inf
        return replace(self, limits=limits)

    def bounds(self, target: int) -> tuple[float, float]:
        if self.limits is None:
            return super().bounds(target)
        return self.limits.item(target, 0), self.limits.item(target, 1)

    def bounded(self, answers: list[Array]) -> list[Array]:
        if self.limits is None:
            return answers
        answers = list(answers)
        for target, (low, high) in enumerate(self.limits.tolist()):
            if low > -math.inf:
                answers[target] = np.maximum(answers[target], low)
            if high < math.inf:
                answers[target] = np.minimum(answers[target], high)
        return answers

    def onnx_bounded(self, answers: list["Value"]) -> list["Value"]:
        if self.limits is None:
            return answers
        return [
            a.apply("Max", low).apply("Min", high)
            for a, (low, high) in zip(answers, self.limits, strict=True)
        ]

    def decode(self, outputs: Array) -> list[Array]:
        if outputs.size == 1:  # the commonest call
            low, high = self.bounds(0)
            value = outputs.item() * self.scale.item() + self.offset.item()
            return [np.array([min(max(value, low), high)])]
        values = outputs.astype(np.float64) * self.scale + self.offset
        return self.bounded([values[:, target] for target in range(len(self.scale))])

    def onnx(self, outputs: "Value") -> list["Value"]:
        values = outputs.cast(np.float64) * self.scale + self.offset
        return self.onnx_bounded([values.columns(index) for index in range(len(self.fields))])

    def trivial_outputs(self) -> Array:
        return self.encode(list(self.prior[:, None]))

    def baseline(self, target: int) -> Array:
        return self.prior[target : target + 1]

    def output_names(self) -> list[str]:
        return [field.name for field in self.fields]

    def scores(self, target: int) -> Scores:
        return NumberScores()

    def row_losses(self, target: int, y_true: Array, answer: Array) -> Array:
        return np.square((answer - y_true) / self.scale[target]) / 2  # type: ignore[no-any-return]

    def metric_of(self, score: Array) -> Array:
        return np.sqrt(score)
