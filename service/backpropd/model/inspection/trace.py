"""Every value of one backpropagation step, by the plain NumPy that the engine is tested against."""

from collections.abc import Callable, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.config.limits import Limits
from backpropd.model.checks import GivenLayer, check_fields, finite, read_layers
from backpropd.model.heads.labels import known
from backpropd.model.inspection.describe import check_member, layer_parameters, wire_tensors
from backpropd.model.model import Model
from backpropd.model.networks.architecture import get_layers
from backpropd.model.wording import word
from backpropd.nn import backprop, reference
from backpropd.nn.network import bag_sums, before, new_workspace
from backpropd.tables import Batch

_DOUBLE = np.dtype(np.float64)
_ROW = np.zeros(1, np.int32)
_TEXTBOOK_RATE = 0.8
_MAX_CHECKED = 50_000  # each takes two forward passes
_NUDGE = 1e-6


def trace_layers(request: pb.TraceStepRequest, limits: Limits) -> pb.Trace:
    """One step of the network that the request spells out."""
    check_fields(request)
    if not request.layers:
        raise InvalidArgument("give the layers of a network, or a model", "layers")
    limits.check("layers", len(request.layers), "layers")
    layers = read_layers(request.layers)
    limits.check("trace_parameters", sum(layer.weights.size for layer in layers), "weights to trace")
    inputs = finite(np.array(request.sample.inputs), "inputs")
    targets = finite(np.array(request.sample.targets), "targets")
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
    for field, y_true in zip(model.signature.targets, batch.targets, strict=True):
        if not known(y_true)[0]:
            raise InvalidArgument(
                f"the row needs a value of {quoted(field.name)} that the model knows", "row"
            )
    limits.check("trace_parameters", layer_parameters(model), "weights to trace")

    network = model.main.network
    parameters = model.main.members[request.member]
    encoded = model.main.encode(batch.inputs)
    space = new_workspace(network, parameters.dtype, 1, learns=False)
    outputs = np.empty((1, len(model.head.scale)), parameters.dtype)
    backprop.predict[parameters.dtype](network, parameters[None], encoded, _ROW, space, outputs)
    one_hot = np.isin(np.arange(0 if network.embedded else network.category_rows), encoded.codes)
    inputs = np.concatenate([one_hot, before(network.layers[0], space.outputs, 1, 1)[0]], dtype=_DOUBLE)
    targets = model.head.encode(model.main.network_targets([batch.inputs], batch.targets))[0]

    loss = request.loss or model.spec.loss
    rate = request.learning_rate or model.spec.learning_rate
    layers = get_layers(network, parameters)
    if network.text.direct:  # for one row, what its terms add to the outputs is a bias
        direct = bag_sums(network, space, 1)[0, network.text.width :]
        biases = layers[-1].biases
        layers[-1] = layers[-1]._replace(biases=direct if biases is None else biases + direct)
    trace = _trace(layers, inputs, targets, loss, rate, request.check)
    trace.input_names[:] = model.main.encoding.names(network)
    trace.output_names[:] = model.head.output_names()
    return trace


@np.errstate(all="ignore")
def _trace(
    given: Sequence[GivenLayer], inputs: Array, targets: Array, loss: pb.Loss, rate: float, check: bool
) -> pb.Trace:
    layers = [
        reference.Layer(w.astype(_DOUBLE), b if b is None else b.astype(_DOUBLE), word(pb.Activation, kind))
        for w, b, kind in given
    ]
    name = word(pb.Loss, loss)
    x = inputs[None]
    t = targets[None].astype(_DOUBLE)
    passes = reference.forward(layers, x)
    _check_range(passes[-1].y, targets, loss)
    count = sum(numbers.size for layer in layers for numbers in layer[:2] if numbers is not None)
    if check and count > _MAX_CHECKED:
        raise InvalidArgument(
            f"a check covers at most {_MAX_CHECKED:,} weights, and there are {count:,}", "check"
        )
    gradients = reference.backward(layers, passes, name, t)
    updated = reference.update(layers, gradients, rate)
    after_step = reference.forward(updated, x)[-1].y[0]
    trace = pb.Trace(
        loss=reference.mean_loss(name, passes[-1].y, t),
        loss_function=loss,
        learning_rate=rate,
        **wire_tensors(inputs=inputs, targets=targets, output_after_step=after_step),
    )
    for index, (old, new, (_, z, y), g) in enumerate(zip(layers, updated, passes, gradients, strict=True)):
        if not all(np.isfinite(values).all() for values in (trace.loss, after_step, z, *g, new.weights)):
            raise InvalidArgument("the step overflows: these numbers are too large for float64", "layers")
        arrays = {"weights": old.weights, "weight_gradient": g.d_weights, "new_weights": new.weights}
        arrays |= {"net_input": z[0], "output": y[0], "error": g.error[0], "delta": g.delta[0]}
        if old.biases is not None and new.biases is not None:
            arrays |= {"biases": old.biases, "bias_gradient": g.d_biases, "new_biases": new.biases}
        if check:
            slopes = _numerical_slopes(layers[index:], z, name, t)
            arrays["numerical_weight_gradient"] = np.array([slopes(value) for value in passes[index].x[0]])
            if old.biases is not None:
                arrays["numerical_bias_gradient"] = slopes(1)
        trace.layers.add(activation=given[index].activation, **wire_tensors(**arrays))
    return trace


def _numerical_slopes(
    layers: Sequence[reference.Layer], z: Array, loss: str, t: Array
) -> Callable[[float], Array]:
    """(L(w + h) - L(w - h)) / 2h, for one input's weights in the first layer, whose net input is z."""
    neurons = np.arange(z.size)

    def losses(shift: float, nudged: Array) -> Array:
        y = reference.ACTIVATIONS[layers[0].activation][0](z + shift * (nudged[:, None] == neurons))
        y = reference.forward(layers[1:], y)[-1].y if layers[1:] else y
        return reference.total(reference.LOSSES[loss][0](y, t))[:, 0]

    def slopes(value: float) -> Array:
        runs = np.array_split(neurons, 1 + z.size // 64)
        rises = [losses(value * _NUDGE, run) - losses(-value * _NUDGE, run) for run in runs]
        return np.asarray(np.concatenate(rises) / (2 * _NUDGE))

    return slopes


def _check_range(outputs: Array, targets: Array, loss: int) -> None:
    if loss in (pb.LOSS_POISSON, pb.LOSS_TWEEDIE) and (targets.min() < 0 or outputs.min() <= 0):
        raise InvalidArgument(
            f"the loss {word(pb.Loss, loss)} needs outputs above 0, and no target below", "loss"
        )
    for field, values in (("targets", targets), ("outputs", outputs)):
        if loss in (pb.LOSS_CROSS_ENTROPY, pb.LOSS_BINARY_LOG_LOSS) and (
            values.min() < 0 or values.max() > 1
        ):
            raise InvalidArgument(f"the loss {word(pb.Loss, loss)} needs {field} from 0 to 1", "loss")
