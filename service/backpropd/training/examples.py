"""Readies a job's table: its usable rows, their split, their encoding and a starting model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.nn.descent import Targets
from backpropd.nn.features import Features
from backpropd.nn.network import Inputs
from backpropd.tables import Conformer
from backpropd.tables.encoding.chunks import read_column
from backpropd.tables.encoding.inputs import learn_inputs
from backpropd.tables.encoding.targets import label, learn_targets
from backpropd.tables.frame import UNSEEN, Frame
from backpropd.training.architecture import layer_plan, network_for, starting_members
from backpropd.training.evaluation import known
from backpropd.training.model import Model
from backpropd.training.presets import output_activation, output_count
from backpropd.training.roles import input_fields
from backpropd.training.tensors import without_layers
from backpropd.training.wording import counted, finding, quoted


@dataclass(frozen=True)
class Examples:
    """The training table's rows, followed by those of any validation table."""

    inputs: Inputs
    targets: Targets
    truths: list[Array]  # each target's labels, or its values in the user's units
    training: list[Array]  # for each member, the rows that it learns from
    held_out: list[Array]  # and those that it is judged on
    findings: list[pb.Finding]


def prepare(
    spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None
) -> tuple[Model, Examples]:
    """The model before its first step, and its examples. Raises InvalidArgument."""
    fields, findings = {field.name: field for field in frame.fields}, list[pb.Finding]()
    weights = read_column(frame, fields[spec.weight]) if spec.weight else np.ones(frame.row_count, np.float32)
    if source is None:
        signature, truths = _signature(spec, frame, weights)
    else:
        batch = Conformer(source.signature).frame(frame, labelled=True)
        signature, truths, frame = source.signature, list(batch.targets), batch.inputs
        findings += batch.findings
        _refuse_new_classes(signature.targets, truths)
    usable = _usable(truths, weights, "dataset")
    training, held_out = _split(spec, usable, truths[0] if signature.targets[0].levels else None)

    if source is None:
        learnt_from = np.zeros_like(weights)
        for rows in training:
            learnt_from[rows] = weights[rows]
        model = new_model(spec, signature, frame, truths, learnt_from)
    else:
        model = source.with_spec(spec)

    count = frame.row_count
    inputs = model.new_inputs(count + (validation.row_count if validation else 0))
    model.encode(frame, Inputs(*(block[:count] for block in inputs)))
    if validation is not None:
        batch = Conformer(signature).frame(validation, labelled=True)
        model.encode(batch.inputs, Inputs(*(block[count:] for block in inputs)))
        more = _validation_weights(spec, validation)
        held_out = [count + _usable(batch.targets, more, "validation_dataset")] * spec.members
        if lost := validation.row_count - len(held_out[0]):
            message = (
                f"Left out {counted(lost, 'validation row')} without a weight, a target or a known class."
            )
            findings.append(finding("unused_validation_rows", message))
        truths = [np.concatenate(pair) for pair in zip(truths, batch.targets, strict=True)]
        weights = np.concatenate([weights, more])

    if spec.class_weight:
        weights = weights * _balance(signature.targets, truths, usable, weights)
    weighted = spec.weight or spec.class_weight
    targets = model.engine_targets(truths, weights / weights[usable].mean() if weighted else None)
    return model, Examples(inputs, targets, truths, training, held_out, findings)


def new_model(
    spec: pb.TrainingSpec, signature: pb.Signature, frame: Frame, truths: Sequence[Array], weights: Array
) -> Model:
    """An untrained model, with an encoding from the rows that have weight."""
    encoding, knot_values = learn_inputs(frame, signature.inputs, truths, weights, spec)
    cycles, features = encoding.pop("cycles"), Features(**encoding)
    outputs = output_count(spec, len(truths), len(signature.targets[0].levels))
    layers = layer_plan(spec, outputs)
    targets = learn_targets(spec, signature.targets, truths, weights, outputs, output_activation(spec))
    network = network_for(features, layers, spec.embedding)
    if layers[-1][0] != outputs:
        raise InvalidArgument("the last layer needs one neuron for each class that has weight", "layers")
    members = starting_members(spec, network, len(features.lookup_starts) - 1, knot_values)
    return Model(signature, without_layers(spec), cycles, features, targets, network, members)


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
    unused = [
        pb.Field(name=f.name, kind=f.kind, position=f.position) for f in frame.fields if f.name not in used
    ]
    return pb.Signature(task=spec.task, inputs=inputs, targets=targets, unused=unused), truths


def _usable(truths: Sequence[Array], weights: Array, field: str) -> Array:
    usable = weights > 0
    for values in truths:
        usable &= known(values)
    if not usable.any():
        raise InvalidArgument(
            f"no row of the {field.replace('_', ' ')} has a usable target and weight", field
        )
    return np.flatnonzero(usable).astype(np.int32)


def _refuse_new_classes(fields: Sequence[pb.Field], truths: Sequence[Array]) -> None:
    for field, labels in zip(fields, truths, strict=True):
        if field.levels and (labels == UNSEEN).any():
            row = int(np.argmax(labels == UNSEEN)) + 1
            problem = f"row {row:,} has a class of {quoted(field.name)} that the starting model lacks"
            raise InvalidArgument(f"{problem}; train a new model to add classes", "targets")


def _validation_weights(spec: pb.TrainingSpec, validation: Frame) -> Array:
    for field in validation.fields:
        if spec.weight and field.name == spec.weight and field.kind == pb.COLUMN_KIND_NUMBER:
            return np.nan_to_num(read_column(validation, field))
    return np.ones(validation.row_count, np.float32)


def _split(spec: pb.TrainingSpec, rows: Array, labels: Array | None) -> tuple[list[Array], list[Array]]:
    """Each member holds out rows of its own, as many as the others, with classes in their usual shares."""
    if not spec.validation_fraction:
        return [rows] * spec.members, [rows[:0]] * spec.members
    candidates = np.random.default_rng(spec.seed).permutation(rows)
    if labels is None:
        candidates = candidates[1:]
    else:  # one row of each class is always trained on
        candidates = candidates[np.argsort(labels[candidates], kind="stable")]
        candidates = candidates[1:][np.diff(labels[candidates]) == 0]
    count = min(max(1, round(len(rows) * spec.validation_fraction)), len(candidates))
    if not count:
        return [rows] * spec.members, [rows[:0]] * spec.members
    turns = max(1, len(candidates) // count)
    evenly = np.arange(count) * len(candidates) // count
    held_out = [np.sort(candidates[evenly + member % turns]) for member in range(spec.members)]
    return [np.delete(rows, rows.searchsorted(held)) for held in held_out], held_out


def _balance(fields: Sequence[pb.Field], truths: Sequence[Array], usable: Array, weights: Array) -> Array:
    """For each row, one over its class's share of the weight; with several targets, the sum of those."""
    balance = np.zeros(len(weights))
    for field, labels in zip(fields, truths, strict=True):
        mass = np.bincount(labels[usable], weights[usable], len(field.levels))
        balance += (mass.sum() / np.where(mass > 0, mass, mass.sum()))[labels.clip(0)]
    return balance
