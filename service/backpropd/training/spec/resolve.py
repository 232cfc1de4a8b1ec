"""Checks a job at submission, from its table's summary alone, and completes its spec."""

from collections.abc import Sequence
from dataclasses import dataclass

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.config.limits import Limits
from backpropd.model import Model
from backpropd.model.checks import read_layers
from backpropd.model.decisions.thresholds import check_request
from backpropd.model.encoders import input_counts
from backpropd.model.encoders.estimates import TableSize
from backpropd.model.encoders.text import most_terms
from backpropd.model.heads import head_for
from backpropd.model.inputs.knots import STEP_KNOTS
from backpropd.model.networks.architecture import (
    check_given_layers,
    layer_plan,
    output_activation,
)
from backpropd.model.wording import word
from backpropd.nn.network import Network, build, parameter_count
from backpropd.training.spec import holding_out, presets, resources, roles, searching, tasks
from backpropd.training.spec.options import check_loss, check_options
from backpropd.training.spec.presets import Shape
from backpropd.training.spec.warm_start import resolve_warm_start


@dataclass(frozen=True)
class ResolvedSpec:
    spec: pb.TrainingSpec
    findings: list[pb.Finding]
    memory_bytes: int
    useful_threads: int


def resolve_spec(
    spec: pb.TrainingSpec,
    dataset: pb.Dataset,
    limits: Limits,
    *,
    validation: pb.Dataset | None = None,
    source: Model | None = None,
    memory_rows: int | None = None,
) -> ResolvedSpec:
    """Raises InvalidArgument or ResourceExhausted for all that can be known before training.

    A trial is given the `memory_rows` of its search, whose table it shares.
    """
    spec = checked_copy(spec, limits)
    searching.check(spec, retrains=source is not None)
    if dataset.row_count < 1:
        raise InvalidArgument("the dataset has no rows", "dataset")
    findings: list[pb.Finding] = []
    input_names, shape = _resolve_columns(spec, dataset, limits, source, findings)
    if validation is not None:
        _check_validation(spec, validation, input_names)
        shape = shape._replace(validated=True)
    holding_out.resolve(spec, dataset, validated=shape.validated)
    network = complete(spec, shape, limits, source)
    _check_hold_out(spec, shape)
    limits.check("epochs", presets.epoch_count(spec, shape.rows), "epochs")

    wanted = set(input_names)
    table = TableSize(
        columns=[column for column in dataset.columns if column.name in wanted],
        texts=shape.inputs.texts,
        labelled_rows=shape.rows,
        all_rows=dataset.row_count + (validation.row_count if validation else 0),
        stored_bytes=dataset.size_bytes,
        encoded_targets=shape.classes if shape.classes > 2 else shape.targets,
    )
    estimate = resources.MemoryEstimate(spec, shape, network, table, dataset)
    if memory_rows is None:
        memory_rows = estimate.rows_within(limits.job_memory_bytes)
    if memory_rows:
        spec.memory_rows = memory_rows
    memory = estimate.bytes_with(memory_rows)
    return ResolvedSpec(spec, findings, memory, resources.useful_threads(spec, shape.rows, network))


def checked_copy(spec: pb.TrainingSpec, limits: Limits) -> pb.TrainingSpec:
    check_options(spec, limits)
    copy = pb.TrainingSpec()
    copy.CopyFrom(spec)
    copy.DiscardUnknownFields()
    del copy.unused[:], copy.spelled[:]
    copy.ClearField("memory_rows")
    return copy


def complete(spec: pb.TrainingSpec, shape: Shape, limits: Limits, source: Model | None) -> Network:
    """Fills in and checks the rest of the spec. Returns its network, as near as the shape tells it."""
    layers = read_layers(spec.layers, 1e30)
    presets.fill(spec, shape)
    _check_against_network(spec)
    if source is not None:
        return source.main.network
    outputs = presets.output_count(spec, shape)
    if outputs == 1 and output_activation(spec) == pb.ACTIVATION_SOFTMAX:
        raise InvalidArgument("softmax over one output is always 1", "output_activation")
    if layers:
        check_given_layers(layers, shape.features, outputs)
    network = _estimated_network(spec, shape, outputs)
    limits.check("parameters", parameter_count(network) * spec.members, "parameters")
    return network


def _resolve_columns(
    spec: pb.TrainingSpec,
    dataset: pb.Dataset,
    limits: Limits,
    source: Model | None,
    findings: list[pb.Finding],
) -> tuple[list[str], Shape]:
    """Settles the targets, the task and the inputs. Returns the inputs' names, and the table's shape."""
    columns = {column.name: column for column in dataset.columns}
    if source is not None and not spec.targets:
        spec.targets[:] = [field.name for field in source.signature.targets]
    roles.resolve_names(spec, list(columns))
    if spec.weight:
        roles.check_weight(columns[spec.weight])
    targets = [columns[name] for name in spec.targets]
    rows = roles.rows_with_targets(targets, dataset.row_count, findings)
    if source is not None:
        shape = resolve_warm_start(spec, columns, source)._replace(rows=rows)
        return [field.name for field in source.signature.inputs], shape
    spec.preset = spec.preset or pb.PRESET_AUTO
    classes = tasks.resolve_task(spec, targets, rows, limits, findings)
    inputs = roles.choose_inputs(spec, dataset, findings)
    return [column.name for column in inputs], Shape(rows, input_counts(spec, inputs), len(targets), classes)


def _estimated_network(spec: pb.TrainingSpec, shape: Shape, outputs: int) -> Network:
    inputs = shape.inputs
    embedded_numbers = inputs.numbers if spec.embedding and spec.bins else 0
    return build(
        0 if embedded_numbers else inputs.numbers + inputs.flags,
        layer_plan(spec, outputs),
        category_columns=inputs.categories,
        category_rows=inputs.levels,
        knots=[spec.bins + 1 + STEP_KNOTS] * embedded_numbers,
        embedding=spec.embedding,
        terms=min(most_terms(spec.text_embedding, outputs), 30 * shape.rows * inputs.texts),
        text_width=spec.text_embedding if inputs.texts else 0,
    )


def _check_against_network(spec: pb.TrainingSpec) -> None:
    """Refuses options that do not go with the completed spec's layers or head."""
    check_loss(spec.loss, output_activation(spec))
    for name in head_for(spec).refused_options:
        if getattr(spec, name):
            raise InvalidArgument(f"{name} is not for a {word(pb.Task, spec.task)} task", name)
    hidden = [layer.activation for layer in spec.layers[:-1]] or [spec.activation for _ in spec.hidden]
    if spec.dropout and pb.ACTIVATION_SOFTMAX in hidden:
        problem = "dropout cannot follow a softmax layer, whose outputs depend on each other"
        raise InvalidArgument(problem, "dropout")


def _check_hold_out(spec: pb.TrainingSpec, shape: Shape) -> None:
    holds_out = bool(spec.validation_fraction or spec.folds or shape.validated)
    check_request(spec, held_out=holds_out)
    if spec.patience and not holds_out:
        raise InvalidArgument("patience needs validation rows: a validation_fraction, or a table", "patience")
    if spec.validation_fraction and shape.rows < 2:
        raise InvalidArgument("one row cannot be split into training and validation", "validation_fraction")


def _check_validation(spec: pb.TrainingSpec, validation: pb.Dataset, inputs: Sequence[str]) -> None:
    if spec.validation_fraction:
        raise InvalidArgument(
            "give a validation table or a validation_fraction, not both", "validation_fraction"
        )
    columns = {column.name: column for column in validation.columns}
    if list(columns) == [str(position) for position in range(len(columns))]:
        return  # it has no header, and is matched by position when it is read
    roles.find_columns(list(columns), inputs, "validation_dataset")
    for name in roles.find_columns(list(columns), spec.targets, "validation_dataset"):
        if columns[name].missing >= validation.row_count:
            raise InvalidArgument(
                f"the validation table has no value of {quoted(name)}", "validation_dataset"
            )
