"""Fills in the options that a user left unset, from the table's shape alone."""

import math
from typing import Any, NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model.checks import set_options
from backpropd.model.heads import head_for
from backpropd.model.networks.architecture import output_activation
from backpropd.training.spec import text
from backpropd.training.spec.options import OUTPUTS_FOR, SHAPE_OPTIONS
from backpropd.training.spec.precision import BFLOAT16_PAYS


class Shape(NamedTuple):
    """All that a preset knows of a table."""

    rows: int
    numbers: int  # number columns, with the cycles of dates
    flags: int  # those of them that have gaps
    categories: int  # category columns
    levels: int  # the categories in them all
    targets: int
    classes: int  # of each target, or 0
    validated: bool  # whether the user gave a validation table
    texts: int = 0  # columns of free text, and categories that are spelled

    @property
    def features(self) -> int:
        """The inputs of a network without an embedding."""
        return self.numbers + self.flags + self.levels


_MOST_CURVES = 512  # more number columns than this are a signal, such as pixels, and are only scaled
MOST_FOLDS = 5  # hold-outs that score a model which is refitted
_FEWEST_TO_VALIDATE = 40
_MOST_TO_REFIT = 100_000  # beyond it, the held-out rows would add too little for a second copy of the table
_SGD_RATES = {pb.OPTIMIZER_SGD: 0.05, pb.OPTIMIZER_MOMENTUM: 0.01, pb.OPTIMIZER_NESTEROV: 0.01}
_ADAMS = (pb.OPTIMIZER_ADAM, pb.OPTIMIZER_ADAMW)


def fill(spec: pb.TrainingSpec, shape: Shape) -> None:
    """Completes a spec whose preset and task are set."""
    _output(spec)
    if spec.patience and not shape.validated:
        default(spec, validation_fraction=0.1)
    if spec.optimizer in _SGD_RATES and spec.preset != pb.PRESET_TEXTBOOK:
        default(spec, learning_rate=_SGD_RATES[spec.optimizer], weight_decay=0)
    if shape.texts:
        default(spec, **text.text_options(spec, output_count(spec, shape)))
    {pb.PRESET_AUTO: _auto, pb.PRESET_PLAIN: _plain, pb.PRESET_TEXTBOOK: _textbook}[spec.preset](spec, shape)

    rectified = spec.activation in (pb.ACTIVATION_RELU, pb.ACTIVATION_LEAKY_RELU)
    default(
        spec, init=pb.INIT_HE if rectified else pb.INIT_XAVIER, biases=True, dtype=pb.DTYPE_FLOAT32, seed=0
    )
    default(spec, momentum=0.9, beta2=0.999, weight_decay=0.01 * (spec.optimizer == pb.OPTIMIZER_ADAMW))
    default(spec, schedule=pb.SCHEDULE_CONSTANT, warmup=0, decay_factor=0.5, order=pb.ORDER_SHUFFLED)
    default(spec, decay_epochs=max(1, min(epoch_count(spec, shape.rows) // 4, 2**30)))
    default(spec, dropout=0, clip_norm=0, label_smoothing=0, validation_fraction=0, patience=0, members=1)
    default(spec, refit=False, averaging=0, sparsity=0)
    default(spec, embedding=0, bins=16 * (spec.embedding > 0), embedding_rate=1)


def default(spec: pb.TrainingSpec, **options: Any) -> None:
    """Sets those of the options that are unset, and that no other option stands in for."""
    given = set(set_options(spec))
    for group in ({"epochs", "steps"}, {"hidden", "no_hidden"}):
        given |= group if given & group else set()
    given |= {*SHAPE_OPTIONS} if spec.layers else set()
    spec.MergeFrom(pb.TrainingSpec(**{name: value for name, value in options.items() if name not in given}))


def changed(spec: pb.TrainingSpec, **options: Any) -> pb.TrainingSpec:
    """A copy with these options in place of its own."""
    return pb.TrainingSpec(**set_options(spec) | options)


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
    if activation == pb.ACTIVATION_EXPONENTIAL and spec.task != pb.TASK_REGRESSION:
        field = "loss" if spec.loss in OUTPUTS_FOR else "output_activation"
        raise InvalidArgument(f"that {field} is for counts and amounts, not for classes", field)
    if not textbook or activation == pb.ACTIVATION_SOFTMAX:
        default(spec, loss=head_for(spec).losses.get(activation))
    default(spec, loss=pb.LOSS_SQUARED_ERROR)


def _textbook(spec: pb.TrainingSpec, shape: Shape) -> None:
    inputs, outputs = shape.features, output_count(spec, shape)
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
    rows, wide, regression = shape.rows, shape.numbers > _MOST_CURVES, spec.task == pb.TASK_REGRESSION
    tiny, columns = rows < _FEWEST_TO_VALIDATE, shape.numbers + shape.categories
    rate, dropout = (0.01, 0.0) if regression else (0.012, 0.15)
    if wide:
        hidden, members, rate, dropout = [256, 128], 4 if rows < 10_000 else 2, 0.002, 0.1
        if BFLOAT16_PAYS and not regression:  # a precise fit needs more than 8 bits of its inputs
            default(spec, dtype=pb.DTYPE_BFLOAT16)
    elif columns > 64:  # their embeddings make the first layer dear
        hidden, members = [64, 64], 4
    else:
        hidden, members = ([64, 64], 6) if rows < 2_000 else ([128, 64], 4)
    if not (wide or tiny or spec.layers or spec.optimizer in _SGD_RATES):
        default(spec, init=pb.INIT_QUIET, averaging=0.17, sparsity=min(columns, 15) / 500)
    elif tiny and not regression:
        rate = 0.006
    default(spec, hidden=hidden, members=members, activation=pb.ACTIVATION_RELU, scaling=pb.SCALING_ROBUST)
    default(spec, embedding=0 if spec.layers else 8 if columns <= 16 and not tiny else 4, embedding_rate=4)
    default(spec, bins=0 if wide or tiny or not spec.embedding else 32)
    activations = {spec.activation, *(layer.activation for layer in spec.layers[:-1])}
    default(spec, dropout=0 if tiny or pb.ACTIVATION_SOFTMAX in activations else dropout)

    default(spec, optimizer=pb.OPTIMIZER_ADAMW, learning_rate=rate, beta2=0.99, weight_decay=0.002)
    default(spec, schedule=pb.SCHEDULE_LINEAR, warmup=0.05, batch_size=_power_of_two(rows / 64, 32, 256))
    fraction = 0.2 if rows < 10_000 else min(0.1, 10_000 / rows)
    default(spec, validation_fraction=0 if shape.validated or tiny else fraction)
    default(spec, refit=spec.validation_fraction > 0 and rows < _MOST_TO_REFIT and not wide)
    if not spec.epochs and not spec.steps:  # a length that the user gave is trained in full
        epochs = 40 * (10_000 / rows) ** 0.3 / (1.5 if wide else 1)
        spec.epochs = 400 if tiny else _within(epochs, 3, 60 if rows < 2_000 else 40)
        # The latest weights are noisy until the rate has fallen, so they need more patience than their mean.
        patience = max(3, spec.epochs // (4 if spec.averaging else 2))
        if shape.texts:
            spec.epochs, patience = text.auto_length(spec.epochs)
        default(spec, patience=patience if spec.validation_fraction or shape.validated else 0)


def _within(value: float, low: int, high: int) -> int:
    return min(max(round(value), low), high)


def _power_of_two(value: float, low: int, high: int) -> int:
    return 1 << round(math.log2(_within(value, low, high)))
