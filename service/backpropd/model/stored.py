"""Reads named arrays. Files come from users and kernels check no bounds, so all that is read is checked."""

from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import DTypeLike

from backprop.errors import InvalidArgument
from backprop.wire import Array

Tensors = dict[str, Array]
M = TypeVar("M", bound=Message)


def require(condition: object, name: str) -> None:
    if not condition:
        raise InvalidArgument(f"this is not a usable model: {name!r} is missing or does not fit", "model")


def array(tensors: Tensors, name: str, dtype: DTypeLike, dimensions: int = 1) -> Array:
    require(name in tensors and (tensors[name].dtype, tensors[name].ndim) == (dtype, dimensions), name)
    require(tensors[name].dtype.kind != "f" or np.isfinite(tensors[name]).all(), name)
    return tensors[name]


def message(tensors: Tensors, name: str, kind: type[M]) -> M:
    try:
        return kind.FromString(array(tensors, name, np.uint8).tobytes())
    except DecodeError:
        raise InvalidArgument(f"this is not a usable model: {name!r} is damaged", "model") from None


def as_array(value: Message) -> Array:
    return np.frombuffer(value.SerializeToString(deterministic=True), np.uint8)


def within(values: Array, low: float, end: float) -> bool:
    return bool(((low <= values) & (values < end)).all())


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: values for name, values in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Undoes `prefixed`, and leaves out all else."""
    return {name.removeprefix(prefix): values for name, values in tensors.items() if name.startswith(prefix)}
