"""A job's table as rows to learn from: their columns, truths and weights."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.chunks import gather, read_column
from backpropd.model.decisions.thresholds import positives
from backpropd.model.encoders.counted_terms import remembering
from backpropd.model.heads.labels import known, label
from backpropd.model.training_rows import Steps, TrainingRows
from backpropd.model.wording import finding
from backpropd.tables import Conformer
from backpropd.tables.frame import UNSEEN, Fields, Frame, coded_texts, has_codes, has_texts
from backpropd.training.spec.roles import input_fields


@dataclass(frozen=True)
class Examples:
    """Rows are numbered through the training table, and then through any validation table."""

    signature: pb.Signature
    frames: list[Frame]
    truths: list[Array]  # each target's labels, or its values in the user's units
    weights: Array
    usable: Array  # the training table's rows that have a weight and every truth
    validation: Array | None  # and the validation table's
    findings: list[pb.Finding]
    steps: Steps | None = None
    groups: Array | None = None  # equal for rows of the training table that stay on one side of any split

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.signature.inputs)

    def inputs(self, rows: Array, model: Model | None = None) -> Frame:
        """These rows, all of one table, as a model takes them."""
        count = self.frames[0].row_count
        later = bool(len(rows) and rows[0] >= count)
        return gather(self.frames[later], (model or self).fields, rows - count * later)

    def truths_of(self, rows: Array) -> list[Array]:
        return [truth[rows] for truth in self.truths]

    def without(self, names: Collection[str]) -> "Examples":
        """The same with fewer inputs."""
        old = self.signature
        inputs = [field for field in old.inputs if field.name not in names]
        unused = [*old.unused, *(_unused(field) for field in old.inputs if field.name in names)]
        return replace(
            self, signature=pb.Signature(task=old.task, inputs=inputs, targets=old.targets, unused=unused)
        )

    def only(self, rows: Array, spec: pb.TrainingSpec) -> TrainingRows:
        count = self.frames[0].row_count
        weights = np.zeros_like(self.weights[:count])
        weights[rows] = self.weights[rows]
        return TrainingRows(
            spec,
            self.signature,
            self.frames[0],
            [t[:count] for t in self.truths],
            weights,
            self.steps,
            self.groups,
        )

    def loss_weights(self, spec: pb.TrainingSpec) -> Array:
        """How much each row counts in the loss, with a mean of 1. Empty if all count the same."""
        weights = self.weights
        if spec.class_weight:
            weights = weights * _balance(self.signature.targets, self.truths, self.usable, weights)
        return weights[:0] if (weights == 1).all() else weights / weights[self.usable].mean()


def prepare(spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None) -> Examples:
    """Raises InvalidArgument."""
    fields, findings = {field.name: field for field in frame.fields}, list[pb.Finding]()
    weights = read_column(frame, fields[spec.weight]) if spec.weight else np.ones(frame.row_count, np.float32)
    if source is None:
        signature, truths = _signature(spec, frame, weights)
    else:
        signature = _with_new_levels(spec, source.signature, frame)
        batch = Conformer(signature).frame(frame, labelled=True)
        truths, frame = list(batch.targets), batch.inputs
        findings += batch.findings
    frame = remembering(frame, [f.name for f in signature.inputs if has_texts(f) and f.name in frame.texts])
    positives(spec, signature.targets)  # refuses an unknown one before any training
    usable = _usable(truths, weights, "dataset")
    if validation is None:
        return Examples(signature, [frame], truths, weights, usable, None, findings)

    batch, more = Conformer(signature).frame(validation, labelled=True), _validation_weights(spec, validation)
    held_out = frame.row_count + _usable(batch.targets, more, "validation_dataset")
    if lost := validation.row_count - len(held_out):
        message = f"Left out {counted(lost, 'validation row')} without a weight, a target or a known class."
        findings.append(finding("unused_validation_rows", message))
    truths = [np.concatenate(pair) for pair in zip(truths, batch.targets, strict=True)]
    weights = np.concatenate([weights, more])
    return Examples(signature, [frame, batch.inputs], truths, weights, usable, held_out, findings)


def _signature(spec: pb.TrainingSpec, frame: Frame, weights: Array) -> tuple[pb.Signature, list[Array]]:
    by_name = {field.name: field for field in frame.fields}
    targets = [by_name[name] for name in spec.targets]
    truths = [read_column(frame, field) for field in targets]
    if spec.task != pb.TASK_REGRESSION:
        usable = _usable(truths, weights, "dataset")
        for index, field in enumerate(targets):
            targets[index], truths[index] = label(field, truths[index], usable)
            if len(targets[index].levels) < 2:
                problem = f"the rows that can be used have only one class of {quoted(field.name)}"
                raise InvalidArgument(problem, "targets")
    inputs = input_fields(spec, frame.fields)
    used = {field.name for field in inputs + targets}
    unused = [_unused(field) for field in frame.fields if field.name not in used]
    return pb.Signature(task=spec.task, inputs=inputs, targets=targets, unused=unused), truths


def _unused(field: pb.Field) -> pb.Field:
    return pb.Field(name=field.name, kind=field.kind, position=field.position)


def _usable(truths: Sequence[Array], weights: Array, field: str) -> Array:
    usable = weights > 0
    for values in truths:
        usable &= known(values)
    if not usable.any():
        raise InvalidArgument(
            f"no row of the {field.replace('_', ' ')} has a usable target and weight", field
        )
    return np.flatnonzero(usable).astype(np.int32)


def _with_new_levels(spec: pb.TrainingSpec, old: pb.Signature, frame: Frame) -> pb.Signature:
    """A starting model's signature, with the table's new categories and classes after its own."""
    signature = pb.Signature(task=spec.task, inputs=old.inputs, targets=old.targets, unused=old.unused)
    batch, stored = Conformer(old).frame(frame, labelled=True), {field.name: field for field in frame.fields}
    for field, name, truth in zip(signature.targets, spec.targets, batch.targets, strict=True):
        if field.levels and len(new := np.flatnonzero(truth == UNSEEN)):
            if spec.task != pb.TASK_MULTICLASS:
                problem = f"row {new[0] + 1:,} has a class of {quoted(name)} that the starting model lacks"
                raise InvalidArgument(
                    f"{problem}, and that model tells only two apart; train a new one", "targets"
                )
            field.levels.extend(label(stored[name], read_column(frame, stored[name]), new)[0].levels)
            field.levels[:] = dict.fromkeys(field.levels)
    for field in signature.inputs:
        if field.kind == pb.COLUMN_KIND_CATEGORY and field.name in stored and has_codes(stored[field.name]):
            new = batch.inputs.codes[:, batch.inputs.code_slots[field.name]] == UNSEEN
            codes = np.unique(frame.codes[:, frame.code_slots[field.name]][new])
            field.levels.extend(coded_texts(stored[field.name])[code] for code in codes[codes >= 0].tolist())
    return signature


def _validation_weights(spec: pb.TrainingSpec, validation: Frame) -> Array:
    for field in validation.fields:
        if spec.weight and field.name == spec.weight and field.kind == pb.COLUMN_KIND_NUMBER:
            return np.nan_to_num(read_column(validation, field))
    return np.ones(validation.row_count, np.float32)


def _balance(fields: Sequence[pb.Field], truths: Sequence[Array], usable: Array, weights: Array) -> Array:
    """For each row, one over its class's share of the weight; with several targets, the sum of those."""
    balance = np.zeros(len(weights))
    for field, labels in zip(fields, truths, strict=True):
        mass = np.bincount(labels[usable], weights[usable], len(field.levels))
        balance += (mass.sum() / np.where(mass > 0, mass, mass.sum()))[labels.clip(0)]
    return balance
