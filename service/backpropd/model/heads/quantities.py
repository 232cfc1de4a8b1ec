"""A regression: one output for each target, scaled for training and answered in the user's units."""

from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.architecture import output_activation
from backpropd.model.heads.head import Head
from backpropd.model.heads.scores import NumberScores, Scores
from backpropd.model.training_rows import TrainingRows
from backpropd.nn import loss
from backpropd.tables.frame import has_numbers

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

_RANGES: dict[int, tuple[int, int]] = {pb.ACTIVATION_SIGMOID: (0, 1), pb.ACTIVATION_TANH: (-1, 1)}


class Quantities(Head):
    metric, baseline_words, score = "rmse", "mean", loss.SQUARED_DISTANCE
    usual_activation = pb.ACTIVATION_LINEAR
    losses: ClassVar = {pb.ACTIVATION_SOFTMAX: pb.LOSS_CROSS_ENTROPY}
    refused_options = ("class_weight", "label_smoothing")

    @classmethod
    def serves(cls, spec: pb.TrainingSpec, outputs: int) -> bool:
        return spec.task == pb.TASK_REGRESSION

    @classmethod
    def learn(cls, rows: TrainingRows) -> Self:
        used, activation = rows.weights > 0, output_activation(rows.spec)
        shares = rows.weights[used] / rows.weights.sum(dtype=np.float64)
        learnt = np.array([_fit_range(values[used], shares, rows.spec, activation) for values in rows.truths])
        return cls(list(rows.signature.targets), activation, *learnt.T.copy())

    def is_sound(self) -> bool:
        return all(has_numbers(field) and not field.levels for field in self.fields)

    def decode(self, outputs: Array) -> list[Array]:
        return list((outputs * self.scale + self.offset).T)

    def onnx(self, outputs: "Value") -> list["Value"]:
        values = outputs.cast(np.float64) * self.scale + self.offset
        return [values.columns(index) for index in range(len(self.fields))]

    def trivial_outputs(self) -> Array:
        return self.encode(list(self.prior[:, None]))

    def baseline(self, target: int) -> Array:
        return self.prior[target : target + 1]

    def output_names(self) -> list[str]:
        return [field.name for field in self.fields]

    def scores(self, target: int) -> Scores:
        return NumberScores()

    def row_losses(self, target: int, truth: Array, answer: Array) -> Array:
        return np.square((answer - truth) / self.scale[target]) / 2  # type: ignore[no-any-return]

    def metric_of(self, score: Array) -> Array:
        return np.sqrt(score)


def _fit_range(
    values: Array, shares: Array, spec: pb.TrainingSpec, activation: int
) -> tuple[float, float, float]:
    """An offset and a scale that put the values where the activation can reach them, and their mean."""
    low, high, mean = values.min(), values.max(), (values * shares).sum()
    if activation in _RANGES:
        bottom, top = _RANGES[activation]
        if bottom <= low and high <= top:
            return 0, 1, mean
        scale = (high - low) / (0.8 * (top - bottom)) or 1  # the ends themselves are never reached
        return (low + high) / 2 - scale * (bottom + top) / 2, scale, mean
    if spec.scaling == pb.SCALING_RAW or activation == pb.ACTIVATION_SOFTMAX:
        return 0, 1, mean
    span = (high - low) or 1
    deviation = span * np.sqrt((((values - mean) / span) ** 2 * shares).sum()) if high > low else 1
    return mean if activation == pb.ACTIVATION_LINEAR else low, deviation, mean
