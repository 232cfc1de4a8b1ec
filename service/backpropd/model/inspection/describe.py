"""A model's layers and neurons, for people to look at."""

from typing import Any

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, encode_tensor
from backpropd.config.limits import Limits
from backpropd.model.model import Model
from backpropd.model.networks.architecture import get_layers
from backpropd.nn.network import parameter_count


def describe(model: Model, limits: Limits, *, neurons: bool = False, member: int = 0) -> pb.Description:
    check_member(model, member)
    network = model.main.network
    description = pb.Description(
        parameter_count=model.parameter_count,
        members=len(model.main.members),
        inputs=[field.name for field in model.signature.inputs],
        outputs=model.head.output_names(),
    )
    for index, layer in enumerate(network.layers):
        inputs = layer.inputs + (network.category_rows if index == 0 and not network.embedded else 0)
        description.layers.add(
            inputs=inputs,
            neurons=layer.neurons,
            activation=layer.activation,
            has_biases=bool(layer.biases),
            parameter_count=(inputs + layer.biases) * layer.neurons,
        )
    if neurons:
        limits.check("trace_parameters", layer_parameters(model), "weights to list")
        description.features[:] = model.main.encoding.names(network)
        for described, given in zip(
            description.layers, get_layers(network, model.main.members[member]), strict=True
        ):
            described.MergeFrom(
                pb.LayerDescription(**wire_tensors(weights=given.weights, biases=given.biases))
            )
    return description


def check_member(model: Model, member: int) -> None:
    if not 0 <= member < len(model.main.members):
        raise InvalidArgument(
            f"member must be from 0 to {len(model.main.members) - 1}, not {member}", "member"
        )


def layer_parameters(model: Model) -> int:
    network = model.main.network
    network = network._replace(text=network.text._replace(terms=0))
    return parameter_count(network._replace(width=0) if network.embedded else network)


def wire_tensors(**arrays: Array | None) -> dict[str, Any]:
    return {name: encode_tensor(array) for name, array in arrays.items() if array is not None}
