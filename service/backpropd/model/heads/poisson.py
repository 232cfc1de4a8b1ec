"""A regression of counts, or of amounts that are skewed or mostly zero, through a log link.

The network's last step is exp(z), so effects multiply and no answer is negative. The Poisson and Tweedie
losses are least at the mean, which squared error on log(target) is not: totals stay right.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.model.heads.regression import RegressionHead
from backpropd.model.networks.architecture import output_activation
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.descent import Targets


class PoissonHead(RegressionHead):
    usual_activation = pb.ACTIVATION_EXPONENTIAL
    losses: ClassVar = {pb.ACTIVATION_EXPONENTIAL: pb.LOSS_POISSON}

    @classmethod
    def serves(cls, spec: pb.TrainingSpec, outputs: int) -> bool:
        return super().serves(spec, outputs) and output_activation(spec) == pb.ACTIVATION_EXPONENTIAL

    @classmethod
    def scaling(cls, values: Array, shares: Array, spec: pb.TrainingSpec) -> tuple[float, float]:
        """Scales by the mean, since an untrained network outputs about exp(0) = 1."""
        return 0, 1 if spec.scaling == pb.SCALING_RAW else (values * shares).sum() or 1

    def is_sound(self) -> bool:
        return super().is_sound() and not self.offset.any()

    def suited_to(self, rows: TrainingRows) -> Self:
        for field, values in zip(self.fields, rows.targets, strict=True):
            if (least := values[rows.weights > 0].min()) < 0:
                problem = f"{quoted(field.name)} goes down to {least:g}, but this model's exponential output"
                raise InvalidArgument(f"{problem} is never negative; train a new model", "targets")
        return super().suited_to(rows)

    def bias_corrected(self, answered: Iterable[tuple[Array, Targets, Array]], spec: pb.TrainingSpec) -> Self:
        """Training that stops early, or with dropout, leaves all answers a few percent high or low."""
        if spec.loss not in (pb.LOSS_POISSON, pb.LOSS_TWEEDIE) or self.limits is None:
            return self
        wanted, given = np.zeros((2, len(self.scale)))
        for outputs, targets, rows in answered:
            weights = targets.weights[rows].astype(np.float64) if len(targets.weights) else np.ones(len(rows))
            wanted += weights @ targets.values[rows]
            given += weights @ outputs
        return replace(self, scale=self.scale * np.where(wanted > 0, wanted / given, 1))

    def encode(self, targets: Sequence[Array]) -> Array:
        """A validation table may hold a negative amount, for which the losses have no value."""
        values: Array = np.maximum(super().encode(targets), 0)
        return values
