"""Checks what users give of a model, whether in a request or in a file: options' ranges, and layers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Array, decode_tensor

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
    "folds": (2, 20, "[]"),
    "patience": (0, _LARGE, "[]"),
    "members": (1, 64, "[]"),
    "time_limit": (0, _LARGE, "(]"),
    "threads": (1, _LARGE, "[]"),
    "budget": (0, 1e8, "(]"),
    "trials": (1, 100_000, "[]"),
    "embedding": (0, 256, "[]"),
    "bins": (0, 256, "[]"),
    "embedding_rate": (0, _LARGE, "[]"),
    "text_embedding": (0, 256, "[]"),
    "text_dropout": (0, 1, "[)"),
    "text_rate": (0, 1000, "[]"),
    "averaging": (0, 1, "[]"),
    "sparsity": (0, _LARGE, "[]"),
    "label_smoothing": (0, 1, "[)"),
}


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
            _check_range(name, value)


def _check_range(name: str, value: float) -> None:
    low, high, ends = _RANGES[name]
    is_low_open = ends[0] == "("
    is_high_open = ends[1] == ")"
    fits_low = value > low if is_low_open else value >= low
    fits_high = value < high if is_high_open else value <= high
    if fits_low and fits_high:
        return
    bounds = f"{'above' if is_low_open else 'at least'} {low:g}"
    if high < _LARGE or value > high:
        bounds += f" and {'below' if is_high_open else 'at most'} {high:g}"
    raise InvalidArgument(f"{name} must be {bounds}, not {value:g}", name)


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
        weights = finite(decode_tensor(layer.weights, field), field, most)
        biases = None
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
