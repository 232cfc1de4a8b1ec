"""A job's table as rows to learn from: their inputs, targets and weights."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array, Texts
from backpropd.model import Model
from backpropd.model.decisions.thresholds import positives
from backpropd.model.encoders.counted_terms import with_term_cache
from backpropd.model.heads import head_for
from backpropd.model.heads.labels import known, label
from backpropd.model.training_data.chunks import gather, read_column
from backpropd.model.training_data.rows import Block, EncoderOptions, TrainingRows
from backpropd.model.wording import finding
from backpropd.tables import Conformer
from backpropd.tables.frame import MISSING, UNSEEN, Fields, Frame, coded_texts, has_codes
from backpropd.tables.mapped import read_rows
from backpropd.tables.parse.clock import UNSETTLED_TIME_ZONE
from backpropd.tables.stored import extend_clocks
from backpropd.training.rest import Rest, Rows, Sample
from backpropd.training.spec.roles import input_fields


@dataclass(frozen=True)
class Examples:
    """Rows are numbered through the training table, and then through any validation table."""

    signature: pb.Signature
    frames: list[Frame]
    targets: list[Array]  # each one's labels, or its values in the user's units
    weights: Array
    usable: Array  # the training table's rows that have a weight and every target
    validation: Array | None  # and the validation table's
    findings: list[pb.Finding]
    encoder_options: EncoderOptions = dataclasses.field(default_factory=EncoderOptions)
    groups: Array | None = None  # equal for rows of the training table that stay on one side of any split
    rest: Rest | None = None  # where the training table is only a sample of the job's

    @property
    def scale(self) -> float:
        """How many of the job's rows each usable one stands for."""
        return self.rest.scale if self.rest else 1

    @property
    def history(self) -> Array | None:
        """Of a table that is too large for memory: its latest rows, in which alone series are whole."""
        return self.rest.sample.history if self.rest else None

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.signature.inputs)

    @property
    def has_classes(self) -> bool:
        return bool(self.signature.targets[0].levels)

    def field(self, name: str) -> pb.Field:
        return next(field for field in self.signature.inputs if field.name == name)

    def column(self, name: str) -> Array:
        """An input's values in every row of the training table."""
        return read_column(self.frames[0], self.field(name))

    def inputs(self, rows: Array, model: Model | None = None) -> Frame:
        """These rows, all of one table, as a model takes them."""
        fields = model.fields if model else self.fields
        count = self.frames[0].row_count
        if len(rows) and rows[0] >= count:
            return gather(self.frames[1], fields, rows - count)
        return gather(self.frames[0], fields, rows)

    def targets_of(self, rows: Array) -> list[Array]:
        return [values[rows] for values in self.targets]

    def without(self, names: Collection[str]) -> "Examples":
        """The same with fewer inputs."""
        old = self.signature
        inputs = [field for field in old.inputs if field.name not in names]
        unused = [*old.unused, *(_unused(field) for field in old.inputs if field.name in names)]
        signature = pb.Signature(task=old.task, inputs=inputs, targets=old.targets, unused=unused)
        return replace(self, signature=signature)

    def take(self, rows: Array) -> "Examples":
        """A small table of just these rows of the training table."""
        return replace(
            self,
            frames=[self.inputs(rows)],
            targets=self.targets_of(rows),
            weights=self.weights[rows],
            usable=np.arange(len(rows), dtype=np.int32),
            validation=None,
            groups=None if self.groups is None else self.groups[rows],
            rest=None,
        )

    def without_validation(self) -> "Examples":
        count = self.frames[0].row_count
        targets = [values[:count] for values in self.targets]
        return replace(
            self, frames=self.frames[:1], targets=targets, weights=self.weights[:count], validation=None
        )

    def training_rows(self, rows: Array, spec: pb.TrainingSpec) -> TrainingRows:
        """The training table, in which only these rows have weight."""
        table = self.without_validation()
        weights = np.zeros_like(table.weights)
        weights[rows] = table.weights[rows]
        return TrainingRows(
            spec, self.signature, self.frames[0], table.targets, weights, self.encoder_options, self.groups
        )

    def loss_weights(self, spec: pb.TrainingSpec, block: Block | None = None) -> Array:
        """How much each row counts in the loss, or each of a block's on the same scale, whose mean is 1.

        Empty if all count the same.
        """
        own = self._balanced(spec, self.targets, self.weights)
        weights = self._balanced(spec, block.targets, block.weights) if block else own
        return weights[:0] if (own == 1).all() and (weights == 1).all() else weights / own[self.usable].mean()

    def _balanced(self, spec: pb.TrainingSpec, targets: Sequence[Array], weights: Array) -> Array:
        """Times one over the share of each row's class; with several targets, times the sum of those."""
        if not spec.class_weight:
            return weights
        balance = np.zeros(len(weights))
        for field, own, labels in zip(self.signature.targets, self.targets, targets, strict=True):
            mass = np.bincount(own[self.usable], self.weights[self.usable], len(field.levels))
            balance += (mass.sum() / np.where(mass > 0, mass, mass.sum()))[labels.clip(0)]
        return np.asarray(weights * balance)


def prepare(
    spec: pb.TrainingSpec,
    table: Frame,
    validation: Frame | None,
    source: Model | None,
    sample: Sample | None = None,
) -> Examples:
    """Raises InvalidArgument."""
    findings: list[pb.Finding] = []
    frame = stored = _sampled(table, sample) if sample else table
    weights = _weights(spec, frame)
    if source is None:
        signature, targets = _signature_and_targets(spec, frame, weights)
    else:
        signature = _with_new_levels(spec, source.signature, frame, sample)
        batch = Conformer(signature).frame(frame, labelled=True)
        extend_clocks(signature, frame, batch.inputs)
        frame = batch.inputs
        targets = list(batch.targets)
        findings += batch.findings
    frame = with_term_cache(frame, [name for name in Fields(signature.inputs).worded if name in frame.texts])
    positives(spec, signature.targets)  # refuses an unknown one before any training
    examples = Examples(
        signature, [frame], targets, weights, _usable(targets, weights, "dataset"), None, findings
    )
    if sample:
        in_memory = Rows(np.concatenate([sample.rows, sample.extra]), stored, _block(frame, targets, weights))
        as_block = partial(_as_block, spec, signature, Conformer(signature) if source else None)
        usable = examples.usable[examples.usable < len(sample.rows)]
        examples = replace(examples, usable=usable, rest=Rest(table, sample, in_memory, as_block))
    return examples if validation is None else _with_validation(examples, spec, validation)


def _sampled(table: Frame, sample: Sample) -> Frame:
    spread = read_rows(table, sample.rows)
    if not len(sample.extra):
        return spread
    extra = read_rows(table, sample.extra)
    texts = {
        name: Texts(np.concatenate([codes, extra.texts[name].codes]), levels)
        for name, (codes, levels) in spread.texts.items()
    }
    numbers = np.concatenate([spread.numbers, extra.numbers])
    return Frame(table.layout, numbers, np.concatenate([spread.codes, extra.codes]), texts)


def _weights(spec: pb.TrainingSpec, frame: Frame) -> Array:
    if spec.weight:
        return read_column(frame, next(field for field in frame.fields if field.name == spec.weight))
    return np.ones(frame.row_count, np.float32)


def _as_block(
    spec: pb.TrainingSpec, signature: pb.Signature, conformer: Conformer | None, frame: Frame
) -> Block:
    """Stored rows, read as the sample was."""
    weights = _weights(spec, frame)
    if conformer:
        batch = conformer.frame(frame, labelled=True)
        return _block(batch.inputs, batch.targets, weights)
    by_name = {field.name: field for field in frame.fields}
    targets = []
    for field in signature.targets:
        values = read_column(frame, by_name[field.name])
        if field.levels:
            own, labels = label(by_name[field.name], values, np.flatnonzero(known(values)))
            places = {level: place for place, level in enumerate(field.levels)}
            values = np.array([*(places.get(level, MISSING) for level in own.levels), MISSING], np.int32)[
                labels
            ]
        targets.append(values)
    return _block(frame, targets, weights)


def _block(frame: Frame, targets: Sequence[Array], weights: Array) -> Block:
    return Block(frame, targets, np.where(_is_usable(targets, weights), weights, 0))


def _with_validation(examples: Examples, spec: pb.TrainingSpec, validation: Frame) -> Examples:
    batch = Conformer(examples.signature).frame(validation, labelled=True)
    weights = _validation_weights(spec, validation)
    rows = examples.frames[0].row_count + _usable(batch.targets, weights, "validation_dataset")
    findings = examples.findings + [found for found in batch.findings if found.code == UNSETTLED_TIME_ZONE]
    if lost := validation.row_count - len(rows):
        message = f"Left out {counted(lost, 'validation row')} without a weight, a target or a known class."
        findings.append(finding("unused_validation_rows", message))
    return replace(
        examples,
        frames=[examples.frames[0], batch.inputs],
        targets=[np.concatenate(pair) for pair in zip(examples.targets, batch.targets, strict=True)],
        weights=np.concatenate([examples.weights, weights]),
        validation=rows,
        findings=findings,
    )


def _signature_and_targets(
    spec: pb.TrainingSpec, frame: Frame, weights: Array
) -> tuple[pb.Signature, list[Array]]:
    by_name = {field.name: field for field in frame.fields}
    fields = [by_name[name] for name in spec.targets]
    targets = [read_column(frame, field) for field in fields]
    if not head_for(spec).is_regression:
        usable = _usable(targets, weights, "dataset")
        for index, field in enumerate(fields):
            fields[index], targets[index] = label(field, targets[index], usable)
            if len(fields[index].levels) < 2:
                problem = f"the rows that can be used have only one class of {quoted(field.name)}"
                raise InvalidArgument(problem, "targets")
    inputs = input_fields(spec, frame.fields)
    used = {field.name for field in inputs + fields}
    unused = [_unused(field) for field in frame.fields if field.name not in used]
    return pb.Signature(task=spec.task, inputs=inputs, targets=fields, unused=unused), targets


def _unused(field: pb.Field) -> pb.Field:
    return pb.Field(name=field.name, kind=field.kind, position=field.position, order=field.order)


def _is_usable(targets: Sequence[Array], weights: Array) -> Array:
    usable = weights > 0
    for values in targets:
        usable &= known(values)
    return usable


def _usable(targets: Sequence[Array], weights: Array, field: str) -> Array:
    usable = _is_usable(targets, weights)
    if not usable.any():
        raise InvalidArgument(
            f"no row of the {field.replace('_', ' ')} has a usable target and weight", field
        )
    return np.flatnonzero(usable).astype(np.int32)


def _with_new_levels(
    spec: pb.TrainingSpec, old: pb.Signature, frame: Frame, sample: Sample | None
) -> pb.Signature:
    """A starting model's signature, with the table's new categories and classes after its own."""
    signature = pb.Signature(task=spec.task, inputs=old.inputs, targets=old.targets, unused=old.unused)
    batch = Conformer(old).frame(frame, labelled=True)
    stored = {field.name: field for field in frame.fields}
    for field, name, labels in zip(signature.targets, spec.targets, batch.targets, strict=True):
        if field.levels and len(new := np.flatnonzero(labels == UNSEEN)):
            if not head_for(spec).takes_new_classes:
                row = sample.rows[new[0]] if sample else new[0]
                problem = f"row {row + 1:,} has a class of {quoted(name)} that the starting model lacks"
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
