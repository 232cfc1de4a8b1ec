"""Turns a full spec into what the engine takes: a network's shape and its starting numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.model.checks import GivenLayer, read_layers
from backpropd.model.inputs.encoding import Encoding
from backpropd.nn.fast.jit import DTYPES, zeros
from backpropd.nn.features import SOFT_LIMIT
from backpropd.nn.network import (
    Network,
    biases,
    build,
    category_table,
    knot_increment_table,
    knot_value_table,
    term_table,
    weights,
)

LayerPlan = list[tuple[int, int, bool]]
STORED_AS: dict[int, np.dtype[Any]] = {
    pb.DTYPE_FLOAT32: DTYPES[0],
    pb.DTYPE_FLOAT64: DTYPES[1],
    pb.DTYPE_BFLOAT16: DTYPES[0],
}
_QUIET = 0.3
_TERM_COST = 2000  # of a row's terms, for each value in them: they take as long as so many multiplications


def dtype_of(spec: pb.TrainingSpec) -> np.dtype[Any]:
    return STORED_AS[spec.dtype]


def output_activation(spec: pb.TrainingSpec) -> int:
    return spec.layers[-1].activation if spec.layers else spec.output_activation


def layer_plan(spec: pb.TrainingSpec, outputs: int) -> LayerPlan:
    """Each layer's neurons, activation and whether it has biases."""
    if spec.layers:
        return [(given.weights.shape[1], given.activation, given.HasField("biases")) for given in spec.layers]
    hidden: LayerPlan = [(neurons, spec.activation, spec.biases) for neurons in spec.hidden]
    return [*hidden, (outputs, spec.output_activation, spec.biases)]


def without_layers(spec: pb.TrainingSpec) -> pb.TrainingSpec:
    """The spec that a model keeps: given layers are replaced by the options that describe their shape."""
    kept = pb.TrainingSpec()
    kept.CopyFrom(spec)
    if spec.layers:
        layers = layer_plan(spec, 0)
        del kept.layers[:]
        kept.hidden[:] = [layer[0] for layer in layers[:-1]]
        kept.no_hidden = len(layers) == 1
        kept.activation = spec.layers[0].activation
        kept.output_activation = spec.layers[-1].activation
        kept.biases = layers[0][2]
    return kept


def network_for(encoding: Encoding, layers: LayerPlan, spec: pb.TrainingSpec) -> Network:
    features = encoding.features
    text = encoding.channels.text
    return build(
        len(features.scaled) + len(features.flagged),
        layers,
        category_columns=len(features.lookup_starts) - 1,
        category_rows=int(features.lookup.max(initial=-1)) + 1,
        knots=np.diff(features.knot_starts).tolist(),
        embedding=spec.embedding,
        terms=text.term_count,
        text_width=spec.text_embedding if text.fields else 0,
    )


def multiplications(network: Network) -> int:
    """About how many a forward pass takes for one row."""
    return (
        int(network.layers["inputs"] @ network.layers["neurons"])
        + 8 * network.width
        + _TERM_COST * (network.text.width + network.text.direct)
    )


def check_given_layers(layers: Sequence[GivenLayer], inputs: int, outputs: int) -> None:
    taken = len(layers[0].weights)
    given = layers[-1].weights.shape[1]
    if taken != inputs:
        raise InvalidArgument(f"the first layer takes {taken} inputs, but there are {inputs}", "layers")
    if given != outputs:
        raise InvalidArgument(f"the last layer has {given} neurons, but {outputs} are needed", "layers")


def get_layers(network: Network, parameters: Array) -> list[GivenLayer]:
    """One member's layers. One-hot inputs come first among the first layer's."""
    layers = []
    for layer in network.layers:
        bias = biases(layer, parameters)
        layers.append(
            GivenLayer(weights(layer, parameters), bias[0] if len(bias) else None, int(layer.activation))
        )
    if not network.embedded and network.category_rows:
        layers[0] = layers[0]._replace(
            weights=np.vstack([category_table(network, parameters), layers[0].weights])
        )
    return layers


def set_layers(network: Network, parameters: Array, layers: Sequence[GivenLayer]) -> None:
    for layer, given in zip(network.layers, layers, strict=True):
        one_hot = len(given.weights) - layer.inputs
        if one_hot:
            category_table(network, parameters)[:] = given.weights[:one_hot]
        weights(layer, parameters)[:] = given.weights[one_hot:]
        if given.biases is not None:
            biases(layer, parameters)[:] = given.biases


def member_seed(spec: pb.TrainingSpec, member: int) -> int:
    return int(np.random.SeedSequence([spec.seed, member]).generate_state(1, np.uint64)[0]) >> 1


def starting_members(
    spec: pb.TrainingSpec, network: Network, category_columns: int, knot_values: Array
) -> Array:
    """[members, size]: the given layers, or numbers drawn by the spec's seed."""
    members = zeros((spec.members, network.size), dtype_of(spec))
    one_hot = 0 if network.embedded else network.category_rows
    given = read_layers(spec.layers)
    if given:
        check_given_layers(given, network.layers[0].inputs + one_hot, network.layers[-1].neurons)
    for member, parameters in enumerate(members):
        random = np.random.default_rng(member_seed(spec, member))
        first, *others = network.layers
        if given:
            set_layers(network, parameters, given)
        else:
            drawn = [_draw(spec.init, random, first, one_hot, category_columns if one_hot else 0)]
            drawn += [_draw(spec.init, random, layer, 0, 0) for layer in others]
            set_layers(network, parameters, drawn)
        if spec.init == pb.INIT_QUIET and not given:
            weights(network.layers[-1], parameters)[:] *= _QUIET
        if network.embedded:
            _start_embedding(network, parameters, knot_values, random)
        terms = term_table(network, parameters)[:, : network.text.width]
        terms[:] = (random.random(terms.shape, np.float32) - 0.5) / 32
    return members


def _draw(init: pb.Init, random: np.random.Generator, layer: Any, rows: int, columns: int) -> GivenLayer:
    """`rows` one-hot inputs come first. Their fan-in is `columns`, since one input of each is on."""
    drawn = random.random((layer.inputs + rows, layer.neurons))
    if init == pb.INIT_UNIFORM:
        return GivenLayer(drawn, random.random(layer.neurons), layer.activation)
    fan = layer.inputs + columns + (layer.neurons if init == pb.INIT_XAVIER else 0)
    reach = np.sqrt(6 / fan)  # uniform in ±reach has variance 2 / fan
    drawn -= 0.5
    drawn *= 2 * reach
    return GivenLayer(drawn, None, layer.activation)


def _start_embedding(
    network: Network, parameters: Array, knot_values: Array, random: np.random.Generator
) -> None:
    """The first dimension of a piecewise-linear embedding starts as the scaled number itself."""
    table = category_table(network, parameters)
    table[:] = random.normal(0, 0.02, table.shape)
    values = knot_values.clip(-1e9, 1e9)
    values /= np.sqrt(1 + (values / SOFT_LIMIT) ** 2)
    rises = knot_increment_table(network, parameters)
    curves = knot_value_table(network, parameters)
    starts = network.knot_row_starts
    for curve in range(len(starts) - 1):
        first, end = starts[curve] + 1, starts[curve + 1]
        own = values[first - curve - 1 : end - curve - 1]
        rises[first] = 1
        rises[first + 1 : end, 0] = np.diff(own)
        curves[first:end, 0] = own - own.mean()
