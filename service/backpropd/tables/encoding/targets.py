"""From the user's labels and units to a network's outputs, and back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.frame import CODE_KINDS, MISSING

_RANGES = {pb.ACTIVATION_SIGMOID: (0, 1), pb.ACTIVATION_TANH: (-1, 1)}


@dataclass(frozen=True)
class TargetEncoding:
    """A regression's answer is output · scale + offset. A class target has an output for each class, or one
    for the second of two classes."""

    task: pb.Task
    offset: Array  # float64, for each output
    scale: Array  # the same
    prior: Array  # float64: each target's mean, or each one's class shares in turn

    @property
    def one_of_k(self) -> bool:
        return self.task in (pb.TASK_BINARY, pb.TASK_MULTICLASS) and len(self.scale) > 1

    def encode(self, targets: Sequence[Array]) -> Array:
        """float64 [rows, outputs]. Not for `one_of_k`, whose labels are the outputs' numbers already."""
        values: Array = (np.column_stack(targets) - self.offset) / self.scale
        return values

    def decode(self, outputs: Array, activation: int) -> list[Array]:
        """For each target, its values or its [rows, classes] probabilities."""
        if self.task == pb.TASK_REGRESSION:
            return list((outputs * self.scale + self.offset).T)
        if activation not in (pb.ACTIVATION_SOFTMAX, pb.ACTIVATION_SIGMOID):
            outputs = outputs.clip(1e-12, 1)
        if self.one_of_k:
            if activation != pb.ACTIVATION_SOFTMAX:
                outputs = outputs + 1e-30
                outputs /= outputs.sum(axis=1, keepdims=True)
            return [outputs]
        pairs = np.empty((outputs.shape[1], len(outputs), 2), outputs.dtype)
        pairs[..., 1] = np.minimum(outputs.T, 1)
        pairs[..., 0] = 1 - pairs[..., 1]
        return list(pairs)

    def baseline(self, target: int) -> Array:
        """The trivial answer for one row, shaped as `decode` gives it."""
        if self.task == pb.TASK_REGRESSION:
            return self.prior[target : target + 1]
        return (
            self.prior[None, 2 * target : 2 * target + 2]
            if self.task == pb.TASK_MULTILABEL
            else self.prior[None]
        )


def label(field: pb.Field, values: Array, usable: Array) -> tuple[pb.Field, Array]:
    """A class target's field, with the sorted labels of the `usable` rows, and each row's index into them."""
    present = np.unique(values[usable])
    if field.kind in CODE_KINDS:
        present = np.array(sorted(present, key=field.levels.__getitem__))
        labels = [field.levels[code] for code in present]
    else:
        if np.isin(present, (0, 1)).all():
            present = np.array([0.0, 1.0])
        spelled = {float(spelling.replace(",", ".")): spelling for spelling in field.spellings}
        labels = [spelled.get(value) or _plainly(value) for value in present.tolist()]
    labelled = pb.Field()
    labelled.CopyFrom(field)
    labelled.levels[:] = labels
    order = np.argsort(present)
    indexes = np.full(len(values), MISSING, np.int32)
    indexes[usable] = order[np.searchsorted(present, values[usable], sorter=order)]
    return labelled, indexes


def _plainly(value: float) -> str:
    if value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    single = np.float32(value) if abs(value) < 1e38 else value  # a table may hold 0.1 as a float32
    return str(single) if float(single) == value else repr(value)


def learn_targets(
    spec: pb.TrainingSpec,
    fields: Sequence[pb.Field],
    targets: Sequence[Array],
    weights: Array,
    outputs: int,
    activation: int,
) -> TargetEncoding:
    """The encoding of `targets` for an output layer of that width and activation, from rows with weight."""
    used = weights > 0
    shares = weights[used] / weights.sum(dtype=np.float64)
    if spec.task != pb.TASK_REGRESSION:
        priors = [np.bincount(t[used], shares, len(f.levels)) for f, t in zip(fields, targets, strict=True)]
        return TargetEncoding(spec.task, np.zeros(outputs), np.ones(outputs), np.concatenate(priors))
    learnt = np.array([_fit_range(values[used], shares, spec, activation) for values in targets])
    return TargetEncoding(spec.task, *learnt.T.copy())


def _fit_range(
    values: Array, shares: Array, spec: pb.TrainingSpec, activation: int
) -> tuple[float, float, float]:
    """An offset and a scale that put the values where the activation can reach them, and their mean."""
    low, high, mean = values.min(), values.max(), (values * shares).sum()
    if activation in _RANGES:
        bottom, top = _RANGES[activation]  # type: ignore[index]
        if bottom <= low and high <= top:
            return 0, 1, mean
        scale = (high - low) / (0.8 * (top - bottom)) or 1  # the ends themselves are never reached
        return (low + high) / 2 - scale * (bottom + top) / 2, scale, mean
    if spec.scaling == pb.SCALING_RAW or activation == pb.ACTIVATION_SOFTMAX:
        return 0, 1, mean
    span = (high - low) or 1
    deviation = span * np.sqrt((((values - mean) / span) ** 2 * shares).sum()) if high > low else 1
    return mean if activation == pb.ACTIVATION_LINEAR else low, deviation, mean
