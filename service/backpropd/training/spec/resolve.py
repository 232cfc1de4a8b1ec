"""Checks a job at submission, from its table's summary alone, and completes its spec."""

from collections.abc import Sequence
from dataclasses import dataclass

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.config.limits import MIB, Limits
from backpropd.model import Model
from backpropd.model.checks import read_layers, set_options
from backpropd.model.decisions.thresholds import check_request
from backpropd.model.encoders.counted_terms import REMEMBERED_BYTES
from backpropd.model.encoders.cycles import CYCLES
from backpropd.model.encoders.memory import EncoderMemory, encoder_memory
from backpropd.model.encoders.text import most_terms
from backpropd.model.heads import head_for
from backpropd.model.inputs.knots import STEP_KNOTS
from backpropd.model.networks.architecture import (
    check_given_layers,
    dtype_of,
    layer_plan,
    multiplications,
    output_activation,
)
from backpropd.model.wording import word
from backpropd.nn.network import Network, build, parameter_count, unit_count
from backpropd.tables import find_column
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.training.spec import holding_out, presets, roles, searching
from backpropd.training.spec.options import SHAPE_OPTIONS, check_loss, check_options
from backpropd.training.spec.presets import MOST_FOLDS, Shape

_INHERITED = (*SHAPE_OPTIONS, "layers", "dtype", "scaling", "members", "embedding", "bins", "text_embedding")
_THREAD_SHARE = 4_000_000  # multiplications of a forward pass that repay a thread
_WORKER_BYTES = 350 * MIB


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
) -> ResolvedSpec:
    """Raises InvalidArgument or ResourceExhausted for all that can be known before training."""
    spec, findings = checked_copy(spec, limits), list[pb.Finding]()
    searching.check(spec, retrains=source is not None)
    if dataset.row_count < 1:
        raise InvalidArgument("the dataset has no rows", "dataset")
    columns = {column.name: column for column in dataset.columns}
    if source is not None and not spec.targets:
        spec.targets[:] = [field.name for field in source.signature.targets]
    roles.resolve_names(spec, list(columns))
    if spec.weight:
        roles.check_weight(columns[spec.weight])
    targets = [columns[name] for name in spec.targets]
    rows = roles.rows_with_targets(targets, dataset.row_count, findings)

    if source is None:
        spec.preset = spec.preset or pb.PRESET_AUTO
        classes = roles.resolve_task(spec, targets, rows, limits, findings)
        inputs = roles.choose_inputs(spec, dataset, findings)
        shape = _shape(inputs, rows, len(targets), classes, validation is not None)
        texts = len(spec.spelled) + sum(column.kind == pb.COLUMN_KIND_TEXT for column in inputs)
        shape = shape._replace(texts=texts)
        needed = [column.name for column in inputs]
    else:
        needed = [field.name for field in source.signature.inputs]
        _check_source(spec, list(columns), source)
        _make_room_for_classes(spec, targets[0], source)
        if spec.task != pb.TASK_MULTICLASS:
            presets.default(spec, positive=source.spec.positive, optimize=source.spec.optimize)
        shape = inherit(spec, source)._replace(rows=rows, validated=validation is not None)
    if validation is not None:
        _check_validation(spec, validation, needed)

    holding_out.resolve(spec, dataset, validated=validation is not None)
    network = complete(spec, shape, limits, source)
    check_request(spec, held_out=bool(spec.validation_fraction or spec.folds or validation))
    if spec.patience and not (spec.validation_fraction or spec.folds or validation):
        raise InvalidArgument("patience needs validation rows: a validation_fraction, or a table", "patience")
    if spec.validation_fraction and rows < 2:
        raise InvalidArgument("one row cannot be split into training and validation", "validation_fraction")
    limits.check("epochs", presets.epoch_count(spec, rows), "epochs")
    all_rows = dataset.row_count + (validation.row_count if validation else 0)
    # A character of a stored text makes up to two terms, of eight bytes each.
    bag_bytes = min(16 * dataset.size_bytes, 2**14 * shape.texts * all_rows)
    signals = shape.classes if shape.classes > 2 else shape.targets
    learnt = encoder_memory(spec, [columns[name] for name in needed if name in columns], rows, signals)
    return ResolvedSpec(
        spec,
        findings,
        _memory(spec, shape, network, all_rows, bag_bytes, learnt),
        _useful_threads(spec, rows, network),
    )


def checked_copy(spec: pb.TrainingSpec, limits: Limits) -> pb.TrainingSpec:
    check_options(spec, limits)
    copy = pb.TrainingSpec()
    copy.CopyFrom(spec)
    copy.DiscardUnknownFields()
    del copy.unused[:], copy.spelled[:]
    return copy


def inherit(spec: pb.TrainingSpec, source: Model) -> Shape:
    """Gives `spec` the network of the model that it starts from, and returns that model's shape."""
    given, fixed = set_options(spec), set_options(source.spec)
    if spec.dtype and dtype_of(spec) == dtype_of(source.spec):  # bfloat16 and float32 have the same weights
        fixed["dtype"] = spec.dtype
    for name in _INHERITED:
        if name in given and given[name] != fixed.get(name):
            raise InvalidArgument(f"{name} cannot change when training starts from another model", name)
    task = source.signature.task
    if (task, spec.task) == (pb.TASK_BINARY, pb.TASK_MULTICLASS) and _can_widen(source):
        task = spec.task
        fixed |= {"output_activation": pb.ACTIVATION_SOFTMAX, "loss": pb.LOSS_CROSS_ENTROPY}
    if spec.task not in (0, task) and (spec.task, task == pb.TASK_REGRESSION) != (
        pb.TASK_CLASSIFICATION,
        False,
    ):
        raise InvalidArgument(f"the starting model's task is {word(pb.Task, task)}", "task")
    spec.task, spec.preset = task, spec.preset or source.spec.preset or pb.PRESET_AUTO
    presets.default(spec, **{name: fixed[name] for name in (*_INHERITED, "loss") if name in fixed})
    features, targets = source.main.encoding.features, source.signature.targets
    numbers, categories = len(features.scaled) + len(features.curved), len(features.lookup_starts) - 1
    levels, classes = source.main.network.category_rows, len(targets[0].levels)
    return Shape(
        1,
        numbers,
        len(features.flagged),
        categories,
        levels,
        len(targets),
        classes,
        False,
        len(source.main.encoding.channels.text.fields),
    )


def complete(spec: pb.TrainingSpec, shape: Shape, limits: Limits, source: Model | None) -> Network:
    """Fills in and checks the rest of the spec. Returns its network, as near as the shape tells it."""
    layers = read_layers(spec.layers, 1e30)
    presets.fill(spec, shape)
    activation = output_activation(spec)
    check_loss(spec.loss, activation)
    for name in head_for(spec).refused_options:
        if getattr(spec, name):
            raise InvalidArgument(f"{name} is not for a {word(pb.Task, spec.task)} task", name)
    hidden = [layer.activation for layer in layers[:-1]] or [spec.activation for _ in spec.hidden]
    if spec.dropout and pb.ACTIVATION_SOFTMAX in hidden:
        raise InvalidArgument(
            "dropout cannot follow a softmax layer, whose outputs depend on each other", "dropout"
        )
    if source is not None:
        return source.main.network
    outputs = presets.output_count(spec, shape)
    if outputs == 1 and activation == pb.ACTIVATION_SOFTMAX:
        raise InvalidArgument("softmax over one output is always 1", "output_activation")
    if layers:
        check_given_layers(layers, shape.features, outputs)
    curves = shape.numbers if spec.embedding and spec.bins else 0
    network = build(
        0 if curves else shape.numbers + shape.flags,
        layer_plan(spec, outputs),
        category_columns=shape.categories,
        category_rows=shape.levels,
        knots=[spec.bins + 1 + STEP_KNOTS] * curves,
        embedding=spec.embedding,
        terms=min(most_terms(spec.text_embedding, outputs), 30 * shape.rows * shape.texts),
        text_width=spec.text_embedding * (shape.texts > 0),
    )
    limits.check("parameters", parameter_count(network) * spec.members, "parameters")
    return network


def _shape(inputs: Sequence[pb.Column], rows: int, targets: int, classes: int, validated: bool) -> Shape:
    numbers = [column for column in inputs if column.kind in NUMBER_KINDS]
    categories = [column for column in inputs if column.kind in CODE_KINDS]
    count = sum(1 + 2 * len(CYCLES.get(column.kind, ())) for column in numbers)
    flags = sum(column.missing > 0 for column in numbers)
    levels = sum(column.distinct + (column.missing > 0) for column in categories)
    return Shape(rows, count, flags, len(categories), levels, targets, classes, validated)


def _can_widen(source: Model) -> bool:
    return source.spec.loss in (pb.LOSS_BINARY_LOG_LOSS, pb.LOSS_CROSS_ENTROPY)


def _make_room_for_classes(spec: pb.TrainingSpec, target: pb.Column, source: Model) -> None:
    """A model of two classes becomes one of several, if the table has more."""
    open_task = spec.task in (pb.TASK_UNSPECIFIED, pb.TASK_CLASSIFICATION)
    if open_task and source.signature.task == pb.TASK_BINARY and target.distinct > 2 and _can_widen(source):
        spec.task = pb.TASK_MULTICLASS


def _check_source(spec: pb.TrainingSpec, names: Sequence[str], source: Model) -> None:
    inputs, targets = source.signature.inputs, [field.name for field in source.signature.targets]
    if _find_all(names, targets, "targets") != spec.targets:
        raise InvalidArgument(f"the starting model predicts {quoted(*targets)}", "targets")
    if dropped := sorted(set(_find_all(names, [field.name for field in inputs], "dataset")) & set(spec.drop)):
        raise InvalidArgument(f"the starting model needs {quoted(*dropped)}", "drop")


def _check_validation(spec: pb.TrainingSpec, validation: pb.Dataset, inputs: Sequence[str]) -> None:
    if spec.validation_fraction:
        raise InvalidArgument(
            "give a validation table or a validation_fraction, not both", "validation_fraction"
        )
    columns = {column.name: column for column in validation.columns}
    if list(columns) == [str(position) for position in range(len(columns))]:
        return  # it has no header, and is matched by position when it is read
    _find_all(list(columns), inputs, "validation_dataset")
    for name in _find_all(list(columns), spec.targets, "validation_dataset"):
        if columns[name].missing >= validation.row_count:
            raise InvalidArgument(
                f"the validation table has no value of {quoted(name)}", "validation_dataset"
            )


def _find_all(names: Sequence[str], wanted: Sequence[str], field: str) -> list[str]:
    exact = set(names)
    return [name if name in exact else names[find_column(names, name, field)] for name in wanted]


def _memory(
    spec: pb.TrainingSpec, shape: Shape, network: Network, rows: int, bag_bytes: int, learnt: EncoderMemory
) -> int:
    size = dtype_of(spec).itemsize
    fits = 1 + (spec.folds or MOST_FOLDS) * spec.refit  # each encodes the table in its own way
    members = spec.members + (spec.folds * spec.members or max(MOST_FOLDS, spec.members // 2)) * spec.refit
    row = (
        fits
        * (
            (shape.numbers + learnt.numbers + shape.flags + shape.targets) * size
            + 4 * (shape.categories + learnt.codes)
        )
        + 8 * members
        + 64  # its places in splits, its weight, and its hash in the record of rows
    )
    # Weights, gradient, two moments and the best, and their copies in a checkpoint and its file. A search
    # tries wider networks, and blends several.
    copies = 60 if searching.is_search(spec) else 12
    work = 5 * min(1024 * unit_count(network), 2**24)  # outputs, deltas, targets, packing and predictions
    encoding = (fits + 1) * bag_bytes + min(bag_bytes, REMEMBERED_BYTES) + learnt.study_bytes
    return _WORKER_BYTES + rows * row + encoding + members * (copies * network.size + work) * size


def _useful_threads(spec: pb.TrainingSpec, rows: int, network: Network) -> int:
    """Threads meet after each epoch of an ensemble, and after each product of a lone network."""
    each_row = multiplications(network)
    each_epoch = each_row * rows * spec.members
    if each_epoch < 3e7 or each_epoch * presets.epoch_count(spec, rows) < 2e9:
        return 1
    useful = (
        spec.members
        if spec.members > 1
        else each_row * min(spec.batch_size or rows, rows, 1024) // _THREAD_SHARE
    )
    return max(1, min(useful, spec.threads or 16))
