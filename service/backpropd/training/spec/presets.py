"""Fills in the options that a user left unset, from the table's shape alone."""

import math
from typing import Any, NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model.checks import set_options
from backpropd.model.encoders.estimates import InputCounts
from backpropd.model.heads import head_for
from backpropd.model.networks.architecture import output_activation
from backpropd.training.spec import text
from backpropd.training.spec.options import OUTPUTS_FOR, SHAPE_OPTIONS
from backpropd.training.spec.precision import BFLOAT16_PAYS


class Shape(NamedTuple):
    """All that a preset knows of a table."""

    rows: int
    inputs: InputCounts
    targets: int
    classes: int = 0  # of each target
    validated: bool = False  # whether the user gave a validation table

    @property
    def features(self) -> int:
        """The inputs of a network without an embedding."""
        return self.inputs.numbers + self.inputs.flags + self.inputs.levels

    @property
    def columns(self) -> int:
        return self.inputs.numbers + self.inputs.categories

    @property
    def is_wide(self) -> bool:
        return self.inputs.numbers > _MAX_EMBEDDED_NUMBERS

    @property
    def is_long(self) -> bool:
        """Whether a smaller network and fewer epochs learn as much. Terms and pixels need them all."""
        return self.rows >= _MANY_ROWS and not self.is_wide and not self.inputs.texts

    @property
    def is_tiny(self) -> bool:
        return self.rows < _FEWEST_TO_VALIDATE


_MAX_EMBEDDED_NUMBERS = 512  # more are taken for raw measurements, such as pixels, and are only scaled
MAX_FOLDS = 5  # that score a refitted model
_FEWEST_TO_VALIDATE = 40
_MANY_ROWS = 10_000
_EPOCHS = 40  # at that many rows
_LONG_EPOCHS = 24
_MAX_TO_REFIT = 100_000  # beyond it, the held-out rows would add too little for a second copy of the table
_SGD_RATES = {pb.OPTIMIZER_SGD: 0.05, pb.OPTIMIZER_MOMENTUM: 0.01, pb.OPTIMIZER_NESTEROV: 0.01}
_ADAMS = (pb.OPTIMIZER_ADAM, pb.OPTIMIZER_ADAMW)


def fill(spec: pb.TrainingSpec, shape: Shape) -> None:
    """Completes a spec whose preset and task are set."""
    _output(spec)
    if spec.patience and not shape.validated:
        default(spec, validation_fraction=0.1)
    if spec.optimizer in _SGD_RATES and spec.preset != pb.PRESET_TEXTBOOK:
        default(spec, learning_rate=_SGD_RATES[spec.optimizer], weight_decay=0)
    if shape.inputs.texts:
        default(spec, **text.text_options(spec, output_count(spec, shape)))
    {pb.PRESET_AUTO: _auto, pb.PRESET_PLAIN: _plain, pb.PRESET_TEXTBOOK: _textbook}[spec.preset](spec, shape)

    rectified = spec.activation in (pb.ACTIVATION_RELU, pb.ACTIVATION_LEAKY_RELU)
    default(
        spec, init=pb.INIT_HE if rectified else pb.INIT_XAVIER, biases=True, dtype=pb.DTYPE_FLOAT32, seed=0
    )
    default(spec, momentum=0.9, beta2=0.999, weight_decay=0.01 if spec.optimizer == pb.OPTIMIZER_ADAMW else 0)
    default(spec, schedule=pb.SCHEDULE_CONSTANT, warmup=0, decay_factor=0.5, order=pb.ORDER_SHUFFLED)
    default(spec, decay_epochs=max(1, min(epoch_count(spec, shape.rows) // 4, 2**30)))
    default(spec, dropout=0, clip_norm=0, label_smoothing=0, validation_fraction=0, patience=0, members=1)
    default(spec, refit=False, averaging=0, sparsity=0)
    default(spec, embedding=0, bins=16 if spec.embedding else 0, embedding_rate=1)


def default(spec: pb.TrainingSpec, **options: Any) -> None:
    """Sets those of the options that are unset, and that no other option stands in for."""
    given = set(set_options(spec))
    for group in ({"epochs", "steps"}, {"hidden", "no_hidden"}):
        if given & group:
            given |= group
    if spec.layers:
        given.update(SHAPE_OPTIONS)
    spec.MergeFrom(pb.TrainingSpec(**{name: value for name, value in options.items() if name not in given}))


def changed(spec: pb.TrainingSpec, **options: Any) -> pb.TrainingSpec:
    """A copy with these options in place of its own."""
    return pb.TrainingSpec(**set_options(spec) | options)


def small_spec(spec: pb.TrainingSpec) -> pb.TrainingSpec:
    """For the same task, whatever the job's own network is like: quick to learn, and sure not to diverge.

    It still needs a batch size and a length.
    """
    kept = (
        "targets",
        "task",
        "positive",
        "loss",
        "class_weight",
        "text_embedding",
        "text_dropout",
        "text_rate",
    )
    small = pb.TrainingSpec(**{name: getattr(spec, name) for name in kept})
    return changed(
        small,
        preset=pb.PRESET_AUTO,
        hidden=[64, 32],
        members=1,
        activation=pb.ACTIVATION_RELU,
        output_activation=output_activation(spec),
        biases=True,
        init=pb.INIT_QUIET,
        dtype=pb.DTYPE_FLOAT32,
        scaling=pb.SCALING_ROBUST,
        embedding=4,
        embedding_rate=4,
        bins=16,
        optimizer=pb.OPTIMIZER_ADAMW,
        learning_rate=0.01,
        momentum=0.9,
        beta2=0.99,
        schedule=pb.SCHEDULE_LINEAR,
        decay_epochs=1,
        decay_factor=1,
        order=pb.ORDER_SHUFFLED,
        averaging=0.17,
    )


def output_count(spec: pb.TrainingSpec, shape: Shape) -> int:
    return head_for(spec).output_count(shape.targets, shape.classes)


def steps_per_epoch(spec: pb.TrainingSpec, rows: int) -> int:
    """`rows` includes those that are held out."""
    training_rows = rows if spec.refit else max(1, rows - round(rows * spec.validation_fraction))
    return math.ceil(training_rows / (spec.batch_size or training_rows))


def epoch_count(spec: pb.TrainingSpec, rows: int) -> int:
    return spec.epochs or -(-spec.steps // steps_per_epoch(spec, rows))


def _output(spec: pb.TrainingSpec) -> None:
    """The output layer and the loss, each to suit the other."""
    textbook = spec.preset == pb.PRESET_TEXTBOOK
    usual = pb.ACTIVATION_SIGMOID if textbook else head_for(spec).usual_activation
    default(spec, output_activation=OUTPUTS_FOR.get(spec.loss, [usual])[0])
    activation = output_activation(spec)
    if activation == pb.ACTIVATION_EXPONENTIAL and not head_for(spec).is_regression:
        field = "loss" if spec.loss in OUTPUTS_FOR else "output_activation"
        raise InvalidArgument(f"that {field} is for counts and amounts, not for classes", field)
    if not textbook or activation == pb.ACTIVATION_SOFTMAX:
        default(spec, loss=head_for(spec).losses.get(activation))
    default(spec, loss=pb.LOSS_SQUARED_ERROR)


def _textbook(spec: pb.TrainingSpec, shape: Shape) -> None:
    inputs = shape.features
    outputs = output_count(spec, shape)
    hidden = 2 * inputs // 3 + outputs
    between = inputs == outputs or min(inputs, outputs) <= hidden <= max(inputs, outputs)
    default(spec, hidden=[hidden if hidden < 2 * inputs and between else inputs])
    default(spec, activation=pb.ACTIVATION_SIGMOID, init=pb.INIT_UNIFORM, scaling=pb.SCALING_RAW)
    default(spec, optimizer=pb.OPTIMIZER_SGD, learning_rate=0.01 if spec.optimizer in _ADAMS else 0.8)
    default(spec, batch_size=1, order=pb.ORDER_RANDOM, steps=max(100_000, shape.rows), dtype=pb.DTYPE_FLOAT64)


def _plain(spec: pb.TrainingSpec, shape: Shape) -> None:
    default(spec, hidden=[100], activation=pb.ACTIVATION_RELU, scaling=pb.SCALING_STANDARD)
    default(spec, optimizer=pb.OPTIMIZER_ADAM, learning_rate=0.001)
    default(spec, batch_size=_power_of_two(shape.rows / 64, 32, 256))
    default(spec, epochs=_within(4_000 / steps_per_epoch(spec, shape.rows), 10, 1_000))


def _auto(spec: pb.TrainingSpec, shape: Shape) -> None:
    _auto_network(spec, shape)
    _auto_embedding(spec, shape)
    _auto_regularization(spec, shape)
    _auto_optimizer(spec, shape)
    _auto_hold_out(spec, shape)
    if not spec.epochs and not spec.steps:  # a length that the user gave is trained in full
        _auto_length(spec, shape)


def _auto_network(spec: pb.TrainingSpec, shape: Shape) -> None:
    if shape.is_wide:
        default(spec, hidden=[256, 128], members=4 if shape.rows < _MANY_ROWS else 2)
        if BFLOAT16_PAYS and head_for(spec).defaults.allows_bfloat16:
            default(spec, dtype=pb.DTYPE_BFLOAT16)
    elif shape.columns > 64:  # so many embeddings make the first layer expensive
        default(spec, hidden=[64, 64], members=4)
    elif shape.rows < 2_000:
        default(spec, hidden=[64, 64], members=6)
    else:
        default(spec, hidden=[96 if shape.is_long else 128, 64], members=4)
    default(spec, activation=pb.ACTIVATION_RELU)


def _auto_embedding(spec: pb.TrainingSpec, shape: Shape) -> None:
    default(spec, scaling=pb.SCALING_ROBUST, embedding_rate=4)
    if spec.layers:
        default(spec, embedding=0)
    default(spec, embedding=4 if shape.columns > 16 or shape.is_tiny else 8)
    default(spec, bins=0 if shape.is_wide or shape.is_tiny or not spec.embedding else 32)


def _auto_regularization(spec: pb.TrainingSpec, shape: Shape) -> None:
    if not (shape.is_wide or shape.is_tiny or spec.layers or spec.optimizer in _SGD_RATES):
        # The pull adds up over the steps, and many rows tell a useless column by themselves.
        sparsity = min(shape.columns, 15) / 500 * math.sqrt(min(1, _MANY_ROWS / shape.rows))
        default(spec, init=pb.INIT_QUIET, averaging=0.17, sparsity=round(sparsity, 6))
    activations = {spec.activation, *(layer.activation for layer in spec.layers[:-1])}
    if shape.is_tiny or pb.ACTIVATION_SOFTMAX in activations:
        default(spec, dropout=0)
    default(spec, dropout=0.1 if shape.is_wide else head_for(spec).defaults.dropout, weight_decay=0.002)


def _auto_optimizer(spec: pb.TrainingSpec, shape: Shape) -> None:
    defaults = head_for(spec).defaults
    if shape.is_tiny and defaults.tiny_learning_rate:
        default(spec, learning_rate=defaults.tiny_learning_rate)
    default(spec, learning_rate=0.002 if shape.is_wide else defaults.learning_rate)
    default(spec, optimizer=pb.OPTIMIZER_ADAMW, beta2=0.99, schedule=pb.SCHEDULE_LINEAR, warmup=0.05)
    default(spec, batch_size=_power_of_two(shape.rows / 64, 32, 256))


def _auto_hold_out(spec: pb.TrainingSpec, shape: Shape) -> None:
    if shape.validated or shape.is_tiny:
        default(spec, validation_fraction=0)
    default(spec, validation_fraction=0.2 if shape.rows < _MANY_ROWS else min(0.1, 10_000 / shape.rows))
    default(spec, refit=spec.validation_fraction > 0 and shape.rows < _MAX_TO_REFIT and not shape.is_wide)


def _auto_length(spec: pb.TrainingSpec, shape: Shape) -> None:
    if shape.is_tiny:
        spec.epochs = 400
    else:
        spec.epochs = _auto_epochs(shape)
    # The latest weights are noisy until the rate has fallen, so they need more patience than their average.
    patience = max(3, spec.epochs // (4 if spec.averaging else 2))
    if shape.inputs.texts:
        spec.epochs, patience = text.auto_length(spec.epochs)
    default(spec, patience=patience if spec.validation_fraction or shape.validated else 0)


def _auto_epochs(shape: Shape) -> int:
    epochs = (_LONG_EPOCHS if shape.is_long else _EPOCHS) * (_MANY_ROWS / shape.rows) ** 0.3
    epochs /= 1.5 if shape.is_wide else 1
    return _within(epochs, 3, 60 if shape.rows < 2_000 else 40)


def epochs_without_text(spec: pb.TrainingSpec, rows: int) -> int:
    """For a job whose length the preset chose with its texts in mind."""
    epochs = spec.epochs * text.TEXT_EPOCH_DIVISOR
    return round(epochs * _LONG_EPOCHS / _EPOCHS) if rows >= _MANY_ROWS else epochs


def _within(value: float, low: int, high: int) -> int:
    return min(max(round(value), low), high)


def _power_of_two(value: float, low: int, high: int) -> int:
    return 1 << round(math.log2(_within(value, low, high)))
