"""Every value of one backpropagation step."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.config.limits import Limits
from backpropd.model.architecture import get_layers, set_layers
from backpropd.model.checks import GivenLayer, check_fields, finite, read_layers
from backpropd.model.describe import check_member, layer_parameters, wire_tensors
from backpropd.model.heads.labels import known
from backpropd.model.model import Model
from backpropd.model.wording import word
from backpropd.nn import backprop, descent
from backpropd.nn.descent import LOSS, Recipe, Targets, new_course, new_learner
from backpropd.nn.fast.jit import zeros
from backpropd.nn.loss import SQUARED_DISTANCE
from backpropd.nn.network import Inputs, after, before, build, new_work, parameter_count
from backpropd.nn.optimizer import CONSTANT, MOMENTUM, Optimizer, Schedule
from backpropd.nn.randomness import GIVEN
from backpropd.tables import Batch

_DOUBLE, _ROW = np.dtype(np.float64), np.zeros(1, np.int32)
_TEXTBOOK_RATE = 0.8
_MOST_CHECKED = 50_000  # each takes two forward passes
_NUDGE = 1e-6


def trace_layers(request: pb.TraceStepRequest, limits: Limits) -> pb.Trace:
    """One step of the network that the request spells out."""
    check_fields(request)
    if not request.layers:
        raise InvalidArgument("give the layers of a network, or a model", "layers")
    limits.check("layers", len(request.layers), "layers")
    layers = read_layers(request.layers)
    limits.check("trace_parameters", sum(layer.weights.size for layer in layers), "weights to trace")
    inputs, targets = (
        finite(np.array(request.sample.inputs), "inputs"),
        finite(np.array(request.sample.targets), "targets"),
    )
    for field, values, size in (
        ("inputs", inputs, len(layers[0].weights)),
        ("targets", targets, layers[-1].weights.shape[1]),
    ):
        if len(values) != size:
            raise InvalidArgument(
                f"the network takes {size} {field}, but the sample has {len(values)}", field
            )
    usual = pb.LOSS_CROSS_ENTROPY if layers[-1].activation == pb.ACTIVATION_SOFTMAX else pb.LOSS_SQUARED_ERROR
    return _trace(
        layers, inputs, targets, request.loss or usual, request.learning_rate or _TEXTBOOK_RATE, request.check
    )


def trace_model(model: Model, batch: Batch, request: pb.TraceStepRequest, limits: Limits) -> pb.Trace:
    """One step of one member's layers, on a labelled row as the model encodes and embeds it."""
    check_fields(request)
    check_member(model, request.member)
    if batch.inputs.row_count != 1:
        raise InvalidArgument(f"a trace follows one row, not {batch.inputs.row_count:,}", "row")
    for field, truth in zip(model.signature.targets, batch.targets, strict=True):
        if not known(truth)[0]:
            raise InvalidArgument(
                f"the row needs a value of {quoted(field.name)} that the model knows", "row"
            )
    limits.check("trace_parameters", layer_parameters(model), "weights to trace")

    network, parameters, encoded = model.network, model.members[request.member], model.encode(batch.inputs)
    work = new_work(network, parameters.dtype, 1, learns=False)
    outputs = np.empty((1, len(model.head.scale)), parameters.dtype)
    backprop.predict[parameters.dtype](network, parameters[None], encoded, _ROW, work, outputs)
    one_hot = np.isin(np.arange(0 if network.embedded else network.category_rows), encoded.codes)
    inputs = np.concatenate([one_hot, before(network.layers[0], work.outputs, 1, 1)[0]], dtype=_DOUBLE)
    targets = model.head.encode(batch.targets)[0]

    loss, rate = request.loss or model.spec.loss, request.learning_rate or model.spec.learning_rate
    trace = _trace(get_layers(network, parameters), inputs, targets, loss, rate, request.check)
    trace.input_names[:], trace.output_names[:] = model.encoding.names(network), model.head.output_names()
    return trace


class _Sample:
    """A float64 copy of some layers, with one sample."""

    def __init__(self, layers: Sequence[GivenLayer], inputs: Array, targets: Array, loss: int) -> None:
        shapes = [(layer.weights.shape[1], layer.activation, layer.biases is not None) for layer in layers]
        self.network, self.loss = build(len(inputs), shapes), loss
        self.parameters = zeros(self.network.size, _DOUBLE)
        set_layers(self.network, self.parameters, layers)
        self.inputs = Inputs(inputs[None].copy(), np.zeros((1, 0), np.int32), np.zeros((1, 0)))
        self.targets = Targets(
            targets[None].copy(), _ROW[:0], np.zeros(0), SQUARED_DISTANCE, np.ones(len(targets))
        )
        self._work = new_work(self.network, _DOUBLE, 1, learns=False)

    def output(self) -> Array:
        out = np.empty_like(self.targets.values)
        backprop.predict[_DOUBLE](self.network, self.parameters[None], self.inputs, _ROW, self._work, out)
        return out

    def numerical_gradient(self) -> Array:
        """(L(w + h) - L(w - h)) / 2h, for each weight and bias in turn."""
        gradient, room = np.zeros(self.network.size), (np.empty_like(self.targets.values), np.empty(1))
        for index, value in enumerate(self.parameters.tolist()):
            for sign in (1, -1):
                self.parameters[index] = value + sign * _NUDGE
                gradient[index] += (
                    sign * descent.measure[_DOUBLE](self.loss, self.output(), self.targets, _ROW, *room)[LOSS]
                )
            self.parameters[index] = value
        return gradient / (2 * _NUDGE)


def _trace(
    layers: Sequence[GivenLayer], inputs: Array, targets: Array, loss: pb.Loss, rate: float, check: bool
) -> pb.Trace:
    sample = _Sample(layers, inputs, targets, loss)
    network = sample.network
    if loss in (pb.LOSS_CROSS_ENTROPY, pb.LOSS_BINARY_LOG_LOSS):
        _check_probabilities(sample.output(), targets, loss)
    if check and (count := parameter_count(network)) > _MOST_CHECKED:
        raise InvalidArgument(
            f"a check covers at most {_MOST_CHECKED:,} weights, and there are {count:,}", "check"
        )
    numerical = get_layers(network, sample.numerical_gradient()) if check else None

    # A first step with momentum is plain descent, but it keeps its gradient where we can read it.
    optimizer, schedule = Optimizer(MOMENTUM, 0.0, 0.0, 0.0, 0.0), Schedule(CONSTANT, rate, 0, 1, 1, 1.0)
    recipe = Recipe(loss, 1, GIVEN, 0.0, 0.0, 1.0, optimizer, schedule)
    work = new_work(network, _DOUBLE, 1, learns=True, traced=True)
    learner = new_learner(network, 0, sample.parameters, zeros((2, network.size), _DOUBLE), work)
    course = new_course(_ROW, 1, np.zeros((0, 0)))
    stepped = descent.train[_DOUBLE](
        network, learner, recipe, sample.inputs, sample.targets, course, work, 0, 1
    )
    output_after_step = sample.output()[0]
    computed = (work.net_inputs, work.errors, work.deltas, sample.parameters, output_after_step)
    if not stepped or not all(np.isfinite(values).all() for values in computed):
        raise InvalidArgument("the step overflows: these numbers are too large for float64", "layers")

    trace = pb.Trace(loss=course.tallies[0, LOSS], loss_function=loss, learning_rate=rate)
    trace.MergeFrom(
        pb.Trace(**wire_tensors(inputs=inputs, targets=targets, output_after_step=output_after_step))
    )
    gradients, updated = get_layers(network, learner.gradient), get_layers(network, sample.parameters)
    passes = {
        "net_input": work.net_inputs,
        "output": work.outputs,
        "error": work.errors,
        "delta": work.deltas,
    }
    for index, layer in enumerate(network.layers):
        arrays = wire_tensors(
            **{name: after(layer, values, 1, 1)[0] for name, values in passes.items()},
            weights=layers[index].weights,
            biases=layers[index].biases,
            weight_gradient=gradients[index].weights,
            bias_gradient=gradients[index].biases,
            new_weights=updated[index].weights,
            new_biases=updated[index].biases,
            numerical_weight_gradient=numerical[index].weights if numerical else None,
            numerical_bias_gradient=numerical[index].biases if numerical else None,
        )
        trace.layers.add(activation=layer.activation, **arrays)
    return trace


def _check_probabilities(outputs: Array, targets: Array, loss: int) -> None:
    for field, values in (("targets", targets), ("outputs", outputs)):
        if values.min() < 0 or values.max() > 1:
            raise InvalidArgument(f"the loss {word(pb.Loss, loss)} needs {field} from 0 to 1", "loss")
