"""Checks the options of a spec, each alone and against each other."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, decode_tensor
from backpropd.config.limits import Limits
from backpropd.training.wording import word

_LARGE = 1e30
# Each option's range, and which of its ends belong to it.
_RANGES: dict[str, tuple[float, float, str]] = {
    "learning_rate": (0, _LARGE, "(]"),
    "momentum": (0, 1, "[)"),
    "beta2": (0, 1, "[)"),
    "warmup": (0, 1, "[]"),
    "decay_epochs": (1, _LARGE, "[]"),
    "decay_factor": (0, 1, "(]"),
    "dropout": (0, 1, "[)"),
    "weight_decay": (0, _LARGE, "[]"),
    "clip_norm": (0, _LARGE, "[]"),
    "batch_size": (0, _LARGE, "[]"),
    "epochs": (1, _LARGE, "[]"),
    "steps": (1, 10**18, "[]"),
    "validation_fraction": (0, 1, "[)"),
    "patience": (0, _LARGE, "[]"),
    "members": (1, 64, "[]"),
    "time_limit": (0, _LARGE, "(]"),
    "threads": (1, _LARGE, "[]"),
    "embedding": (0, 256, "[]"),
    "bins": (0, 256, "[]"),
    "embedding_rate": (0, _LARGE, "[]"),
    "label_smoothing": (0, 1, "[)"),
}
SHAPE_OPTIONS = ("hidden", "no_hidden", "activation", "output_activation", "biases", "init")


class GivenLayer(NamedTuple):
    weights: Array
    biases: Array | None
    activation: int


def set_options(message: Message) -> dict[str, Any]:
    return {descriptor.name: value for descriptor, value in message.ListFields()}


def check_fields(message: Message) -> None:
    """Refuses an enum value that has no meaning, and an option outside its range."""
    for descriptor, value in message.ListFields():
        name = descriptor.name
        if descriptor.enum_type and value not in descriptor.enum_type.values_by_number:
            raise InvalidArgument(f"{name} has the unknown value {value}", name)
        if name in _RANGES:
            low, high, ends = _RANGES[name]
            if (
                not (low <= value <= high)
                or (value, ends[0]) == (low, "(")
                or (value, ends[1]) == (high, ")")
            ):
                bounds = f"{'above' if ends[0] == '(' else 'at least'} {low:g}"
                if high < _LARGE or value > high:
                    bounds += f" and {'below' if ends[1] == ')' else 'at most'} {high:g}"
                raise InvalidArgument(f"{name} must be {bounds}, not {value:g}", name)


def check_options(spec: pb.TrainingSpec, limits: Limits) -> None:
    """Refuses what is wrong with a spec whatever the table."""
    check_fields(spec)
    given = set_options(spec)
    if spec.dtype not in (pb.DTYPE_UNSPECIFIED, pb.DTYPE_FLOAT32, pb.DTYPE_FLOAT64):
        raise InvalidArgument(f"dtype must be float32 or float64, not {word(pb.Dtype, spec.dtype)}", "dtype")
    limits.check("layers", max(len(spec.hidden) + 1, len(spec.layers)), "layers")
    if spec.hidden and min(spec.hidden) < 1:
        raise InvalidArgument(f"a hidden layer needs at least 1 neuron, not {min(spec.hidden)}", "hidden")
    limits.check("parameters", sum(spec.hidden), "parameters")
    limits.check("epochs", spec.epochs, "epochs")
    exclusive = [("epochs", "steps"), ("hidden", "no_hidden"), *(("layers", name) for name in SHAPE_OPTIONS)]
    for first, second in exclusive:
        if first in given and second in given:
            raise InvalidArgument(f"give {first} or {second}, not both", second)
    if spec.layers and spec.embedding:
        raise InvalidArgument("given layers take one-hot and scaled inputs, not an embedding", "embedding")


def check_loss(loss: int, activation: int) -> None:
    """Refuses a loss that would not bring these outputs to their targets."""
    needed = {
        pb.LOSS_CROSS_ENTROPY: (pb.ACTIVATION_SOFTMAX,),
        pb.LOSS_BINARY_LOG_LOSS: (pb.ACTIVATION_SIGMOID, pb.ACTIVATION_SOFTMAX),
    }.get(loss, ())  # type: ignore[call-overload]
    if needed and activation not in needed:
        raise InvalidArgument(
            f"the loss {word(pb.Loss, loss)} needs a {word(pb.Activation, needed[0])} output layer, "
            f"not {word(pb.Activation, activation)}",
            "loss",
        )


def finite(values: Array, field: str, most: float = math.inf) -> Array:
    """The values as float64. Refuses any that is not a finite number below `most` in size."""
    if values.dtype.kind not in "fiub":
        raise InvalidArgument(f"{field} must be numbers, not {values.dtype}", field)
    numbers = values.astype(np.float64, order="C")
    fits = abs(numbers) < most
    if not fits.all():
        place = np.argwhere(~fits)[0]
        size = "" if most == math.inf else f" below {most:g} in size"
        problem = f"{field} must be finite numbers{size}, but {field}{place.tolist()} is {numbers[*place]}"
        raise InvalidArgument(problem, field)
    return numbers


def read_layers(layers: Sequence[pb.Layer], most: float = math.inf) -> list[GivenLayer]:
    """The layers' arrays. Refuses numbers that are not finite, and shapes that do not chain."""
    read: list[GivenLayer] = []
    for index, layer in enumerate(layers):
        name = f"layers[{index}]"
        if not layer.activation or layer.activation not in pb.Activation.values():
            raise InvalidArgument(f"{name} needs a known activation", f"{name}.activation")
        field = f"{name}.weights"
        weights, biases = finite(decode_tensor(layer.weights, field), field, most), None
        if weights.ndim != 2 or not weights.size:
            raise InvalidArgument(f"{field} must be [inputs, neurons], not {list(weights.shape)}", field)
        if read and len(weights) != read[-1].weights.shape[1]:
            before = read[-1].weights.shape[1]
            problem = f"{name} takes {len(weights)} inputs, but the layer before it has {before} neurons"
            raise InvalidArgument(problem, field)
        if layer.HasField("biases"):
            field = f"{name}.biases"
            biases = finite(decode_tensor(layer.biases, field), field, most)
            if biases.shape != weights.shape[1:]:
                problem = f"{name} has {weights.shape[1]} neurons, but biases of shape {list(biases.shape)}"
                raise InvalidArgument(problem, field)
        read.append(GivenLayer(weights, biases, layer.activation))
    return read
