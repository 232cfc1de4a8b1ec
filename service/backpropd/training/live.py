"""A network that learns from samples as they arrive."""

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array, target_names
from backpropd.config.limits import Limits
from backpropd.model import Model
from backpropd.model.checks import finite, read_layers, set_options
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.inspection.describe import describe
from backpropd.model.predictors import NetworkPredictor
from backpropd.model.training_data.rows import TrainingRows
from backpropd.nn.descent import LOSS, Targets, new_epoch_state
from backpropd.nn.features import HARD_LIMIT
from backpropd.nn.network import Inputs, parameter_count
from backpropd.nn.randomness import GIVEN
from backpropd.tables.frame import Frame
from backpropd.training.ensemble import Ensemble, recipe_for
from backpropd.training.spec import presets
from backpropd.training.spec.presets import Shape
from backpropd.training.spec.resolve import checked_copy, complete
from backpropd.training.spec.warm_start import inherit

_FOR_TABLES = (
    "targets",
    "drop",
    "weight",
    "class_weight",
    "epochs",
    "validation_fraction",
    "patience",
    "averaging",
    "time_limit",
    "series",
    "horizon",
    "linear_path",
)


class LiveNetwork:
    """For one thread at a time. Raises InvalidArgument, and then has not changed."""

    def __init__(self, start: pb.StartLearning, source: Model | None, limits: Limits) -> None:
        spec = checked_copy(start.spec, limits)
        for name, value in set_options(spec).items():
            if name in _FOR_TABLES and value:
                raise InvalidArgument(f"{name} is for jobs on a table, not for a live network", name)
        if spec.dtype == pb.DTYPE_BFLOAT16:
            raise InvalidArgument("bfloat16 is for jobs on a table: a live network takes float32", "dtype")
        if not spec.steps and (spec.warmup or spec.schedule in (pb.SCHEDULE_LINEAR, pb.SCHEDULE_COSINE)):
            raise InvalidArgument("this schedule needs to know the length of training: set steps", "steps")
        presets.default(spec, batch_size=1, order=pb.ORDER_GIVEN, schedule=pb.SCHEDULE_CONSTANT, warmup=0)
        presets.default(spec, validation_fraction=0, patience=0, averaging=0, sparsity=0)
        model = (
            _new_model(start, spec, limits) if source is None else _from_source(start, spec, source, limits)
        )
        # A step schedule counts each step as an epoch: there is no table to pass over.
        recipe = recipe_for(spec, spec.batch_size or 2**31, 1, spec.steps or 1)._replace(order=GIVEN)
        self._ensemble = Ensemble(model, recipe)
        self._limits = limits
        self._is_code = np.array(
            [field.name not in model.fields.number_slots for field in model.signature.inputs]
        )
        self.steps = 0

    def step(self, x: Array, y: Array) -> tuple[Array, float]:
        """Learns from each sample in turn. Returns outputs and the summed loss, from before each step."""
        ensemble = self._ensemble
        inputs, offsets = self._inputs(x)
        targets = self._targets(y, offsets)
        rows = np.arange(len(x), dtype=np.int32)
        answers = np.zeros((len(ensemble.parameters), len(x), len(targets.units)), ensemble.parameters.dtype)
        states = [new_epoch_state(rows, 1, own, self.steps) for own in answers]
        end = self.steps + -(-len(x) // ensemble.recipe.batch_size)
        saved = [(ensemble.parameters, ensemble.parameters.copy())]
        if ensemble.recipe.optimizer.kind != pb.OPTIMIZER_SGD:
            saved.append((ensemble.moments, ensemble.moments.copy()))
        reached = min(steps() for steps in ensemble.steps(inputs, targets, states, self.steps, end))
        if reached < end or not all(np.isfinite(state).all() for state, _ in saved):
            for state, before in saved:
                state[:] = before
            ensemble.forget_gradients()
            problem = "these samples made the network diverge, so they were undone"
            raise InvalidArgument(f"{problem}; scale them, or use a lower learning_rate", "learning_rate")
        self.steps = end
        return self._answer(answers.mean(axis=0), offsets, targets)

    def output(self, x: Array, y: Array | None) -> tuple[Array, float]:
        """The outputs, and their summed loss if there are targets. Nothing is learnt."""
        inputs, offsets = self._inputs(x)
        outputs = self._ensemble.predictor.outputs(inputs)
        return self._answer(outputs, offsets, None if y is None else self._targets(y, offsets))

    def describe(self, neurons: bool) -> pb.Description:
        return describe(Model(self._ensemble.predictor), self._limits, neurons=neurons)

    def model(self) -> Model:
        return Model(self._ensemble.snapshot())

    def _answer(self, outputs: Array, offsets: Array, targets: Targets | None) -> tuple[Array, float]:
        rows = np.arange(len(outputs), dtype=np.int32)
        head = self._ensemble.predictor.head
        error = 0.0 if targets is None else self._ensemble.measure(outputs, targets, rows)[LOSS]
        return outputs * head.scale + offsets, error

    def _inputs(self, x: Array) -> tuple[Inputs, Array]:
        """The network's inputs, and what the head and any linear path add to each of its scaled outputs.

        A stored model takes its columns in order, with a category as its place among the levels.
        """
        model = self._ensemble.predictor
        if x.ndim != 2 or not len(x) or x.shape[1] != len(self._is_code):
            problem = f"inputs must be one or more samples of {len(self._is_code)} numbers"
            raise InvalidArgument(f"{problem}, not shape {list(x.shape)}", "inputs")
        values = finite(x, "inputs", HARD_LIMIT)
        for column in np.flatnonzero(self._is_code).tolist():
            field = model.signature.inputs[column]
            if not np.isin(values[:, column], np.arange(len(field.levels))).all():
                problem = f"{quoted(field.name)} is a category: give its place among {quoted(*field.levels)}"
                raise InvalidArgument(f"{problem}, from 0", "inputs")
        frame = Frame(model.fields, values[:, ~self._is_code], values[:, self._is_code].astype(np.int32))
        linear = model.path.of(frame) if model.path else np.zeros((len(x), 1))
        return model.encode(frame), model.head.offset + linear

    def _targets(self, y: Array, offsets: Array) -> Targets:
        """One number for each output: a regression's values, or each class's share from 0 to 1."""
        model = self._ensemble.predictor
        head = model.head
        rows = len(offsets)
        if y.shape != (rows, len(head.scale)):
            problem = f"targets must be {len(head.scale)} numbers for each of {rows} samples"
            raise InvalidArgument(f"{problem}, not shape {list(y.shape)}", "targets")
        values = (finite(y, "targets", HARD_LIMIT) - offsets) / head.scale
        shares = model.spec.loss in (pb.LOSS_CROSS_ENTROPY, pb.LOSS_BINARY_LOG_LOSS)
        if (shares or not head.is_regression) and not 0 <= values.min() <= values.max() <= 1:
            raise InvalidArgument(
                f"targets must be from 0 to 1, for {quoted(*head.output_names())}", "targets"
            )
        if model.spec.output_activation == pb.ACTIVATION_EXPONENTIAL and values.min() < 0:
            raise InvalidArgument("targets cannot be negative, for an exponential output", "targets")
        dtype = model.members.dtype
        return Targets(
            values.clip(-HARD_LIMIT, HARD_LIMIT).astype(dtype),
            np.zeros(0, np.int32),
            np.zeros(0, dtype),
            0,
            head.scale,
        )


def _new_model(start: pb.StartLearning, spec: pb.TrainingSpec, limits: Limits) -> NetworkPredictor:
    layers = read_layers(spec.layers)
    inputs = start.inputs or (len(layers[0].weights) if layers else 0)
    outputs = start.outputs or (layers[-1].weights.shape[1] if layers else 0)
    for field, count in (("inputs", inputs), ("outputs", outputs)):
        if count < 1:
            raise InvalidArgument(f"a new network needs at least 1 in {field}, not {count}", field)
    limits.check("columns", inputs + outputs, "inputs and outputs")
    presets.default(spec, preset=pb.PRESET_TEXTBOOK, task=pb.TASK_REGRESSION, scaling=pb.SCALING_RAW)
    presets.default(spec, embedding=0, members=1)
    for name, fixed in (("task", pb.TASK_REGRESSION), ("scaling", pb.SCALING_RAW), ("embedding", 0)):
        if getattr(spec, name) != fixed:
            raise InvalidArgument(f"a new live network takes and gives raw numbers: leave {name} unset", name)
    spec.targets[:] = target_names(outputs)
    network = complete(spec, Shape(rows=1, inputs=InputCounts(numbers=inputs), targets=outputs), limits, None)
    limits.check("live_parameters", parameter_count(network) * spec.members, "parameters in a live network")

    names = [*map(str, range(inputs)), *spec.targets]
    fields = [
        pb.Field(name=name, kind=pb.COLUMN_KIND_NUMBER, position=place) for place, name in enumerate(names)
    ]
    signature = pb.Signature(task=spec.task, inputs=fields[:inputs], targets=fields[inputs:])
    blank = Frame(fields[:inputs], np.zeros((1, inputs)), np.zeros((1, 0), np.int32))
    return NetworkPredictor.untrained(
        TrainingRows(spec, signature, blank, [np.zeros(1)] * outputs, np.ones(1))
    )


def _from_source(
    start: pb.StartLearning, spec: pb.TrainingSpec, source: Model, limits: Limits
) -> NetworkPredictor:
    if texts := [field.name for field in source.main.encoding.channels.text.fields]:
        problem = f"a live network takes numbers, and this model reads the text of {quoted(*texts)}"
        raise InvalidArgument(f"{problem}; go on from it in a job", "start_from")
    for field, asked, count in (
        ("inputs", start.inputs, len(source.signature.inputs)),
        ("outputs", start.outputs, len(source.head.scale)),
    ):
        if asked not in (0, count):
            raise InvalidArgument(f"the starting model has {count} {field}, not {asked}", field)
    limits.check("live_parameters", source.parameter_count, "parameters in a live network")
    if not spec.preset and not spec.optimizer:
        # Keep the source's optimizer. A rate that was decayed, or tuned for batches, is too high for one row.
        old = source.spec
        lower_rate = old.batch_size != 1 or old.schedule != pb.SCHEDULE_CONSTANT
        presets.default(
            spec, optimizer=old.optimizer, learning_rate=old.learning_rate / (30 if lower_rate else 1)
        )
        presets.default(
            spec, momentum=old.momentum, beta2=old.beta2, weight_decay=old.weight_decay, dropout=0
        )
    if source.spec.dtype == pb.DTYPE_BFLOAT16:
        presets.default(spec, dtype=pb.DTYPE_FLOAT32)
    spec.targets[:] = [field.name for field in source.signature.targets]
    complete(spec, inherit(spec, source), limits, source)
    return source.main.with_spec(spec)
