"""A model's signature, spec and networks as named arrays.

signature, spec       uint8: the two messages
activations           int32 [layers]
categories, curves    [members, rows, width]: categorical and piecewise-linear embeddings: see `nn.embedding`
rises                 the same: the parameters that `curves` are summed from. Only a warm start needs them.
terms                 the same, in a model that reads text: see `nn.bags`
layer0.weights, ...   [members, inputs, neurons]
layer0.biases, ...    [members, 0 or 1, neurons]

Beside them, the encoding stores `inputs.*` and the head `targets.*`.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array
from backpropd.model.checks import check_fields
from backpropd.model.encoders import encoders_of
from backpropd.model.inputs.encoding import Encoding
from backpropd.model.networks.architecture import STORED_AS, dtype_of, network_for
from backpropd.model.stored import Tensors, array, message, require
from backpropd.nn.fast.jit import zeros
from backpropd.nn.network import (
    Network,
    biases,
    category_table,
    knot_increment_table,
    knot_value_table,
    term_table,
    weights,
)


def read_signature(tensors: Tensors) -> pb.Signature:
    signature = message(tensors, "signature", pb.Signature)
    inputs = signature.inputs
    targets = signature.targets
    fields = [*inputs, *targets, *signature.unused]
    require(inputs and targets and len({field.name for field in fields}) == len(fields), "signature")
    require(all(encoders_of(field.kind) for field in (*inputs, *targets)), "signature")
    require(all(field.kind in pb.ColumnKind.values() for field in fields), "signature")
    # A column that had neither a name nor a value leaves a gap.
    positions = {field.position for field in fields}
    require(len(positions) == len(fields) and min(positions) >= 0 and max(positions) < 2**20, "signature")
    return signature


def read_spec(tensors: Tensors, signature: pb.Signature) -> pb.TrainingSpec:
    spec = message(tensors, "spec", pb.TrainingSpec)
    try:
        check_fields(spec)
    except InvalidArgument as error:
        raise InvalidArgument(f"this is not a usable model: its {error}", "model") from None
    require(not spec.layers and spec.loss and spec.learning_rate and spec.task == signature.task, "spec")
    require(spec.dtype in STORED_AS and spec.members, "spec")
    return spec


def network_tensors(network: Network, members: Array) -> Tensors:
    tensors = {name: np.stack([part(member) for member in members]) for name, part in _parts(network)}
    return tensors | {"activations": network.layers["activation"].astype(np.int32)}


def read_networks(tensors: Tensors, spec: pb.TrainingSpec, encoding: Encoding) -> tuple[Network, Array]:
    require(spec.embedding or not len(encoding.features.curved), "inputs.curved")
    require(spec.text_embedding or not encoding.channels.text.fields, "spec")
    dtype = dtype_of(spec)
    layers = []
    for index, activation in enumerate(array(tensors, "activations", np.int32).tolist()):
        _, count, neurons = array(tensors, f"layer{index}.biases", dtype, 3).shape
        weight_shape = array(tensors, f"layer{index}.weights", dtype, 3).shape
        require(activation and activation in pb.Activation.values(), "activations")
        require(count <= 1 and 0 < neurons < 2**31 and weight_shape[2] == neurons, f"layer{index}.biases")
        layers.append((neurons, activation, count == 1))
    require(layers and layers[-1][1] == spec.output_activation, "activations")
    require([layer[0] for layer in layers[:-1]] == spec.hidden, "spec")
    network = network_for(encoding, layers, spec)
    # Shapes come first, so that a small file cannot ask for a large buffer.
    sizes = sum(array(tensors, name, dtype, 3).size for name, _ in _parts(network))
    require(0 < network.size * spec.members <= sizes + 16 * (len(layers) + 2) * spec.members, "layers")
    members = zeros((spec.members, network.size), dtype)
    for name, part in _parts(network):
        require(tensors[name].shape == (spec.members, *part(members[0]).shape), name)
        for member, values in zip(members, tensors[name], strict=True):
            part(member)[:] = values
    return network, members


def _parts(network: Network) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    yield "categories", partial(category_table, network)
    yield "rises", partial(knot_increment_table, network)
    yield "curves", partial(knot_value_table, network)
    if network.text.width:
        yield "terms", partial(term_table, network)
    for index, layer in enumerate(network.layers):
        yield f"layer{index}.weights", partial(weights, layer)
        yield f"layer{index}.biases", partial(biases, layer)
