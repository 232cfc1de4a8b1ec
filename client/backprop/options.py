"""Keyword options, and how they are set on messages. `protos/` says what each one means."""

import re
import reprlib
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import ArrayLike

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.views import View, enum_names
from backprop.wire import Array, encode_tensor

AnyMessage = TypeVar("AnyMessage", bound=Message)
ColumnName = str | int


class Layer(NamedTuple):
    """A layer with its numbers. `weights[i][j]` joins input i to neuron j; `biases` may be None."""

    weights: ArrayLike
    biases: ArrayLike | None = None
    activation: str = "sigmoid"


class FileOptions(TypedDict, total=False):
    """Settles what a table leaves ambiguous."""

    kinds: Mapping[Any, str] | None
    drop: ColumnName | Sequence[ColumnName] | None
    header: bool | None
    separator: str | None
    encoding: str | None
    decimal: str | None
    day_first: bool | None
    missing: str | Sequence[str] | None
    skip_rows: Sequence[int] | None
    sheet: str | None


class NetworkOptions(TypedDict, total=False):
    """A network, and how it learns. The preset fills in what is left out or None."""

    task: str | None
    preset: str | None
    hidden: int | Sequence[int] | None
    activation: str | None
    output_activation: str | None
    biases: bool | None
    init: str | None
    layers: Sequence[Layer] | None
    loss: str | None
    optimizer: str | None
    learning_rate: float | None
    momentum: float | None
    beta2: float | None
    schedule: str | None
    warmup: float | None
    decay_epochs: int | None
    decay_factor: float | None
    dropout: float | None
    weight_decay: float | None
    clip_norm: float | None
    batch_size: int | Literal["full"] | None
    order: str | None
    epochs: int | None
    steps: int | None
    validation_fraction: float | None
    patience: int | None
    seed: int | None
    dtype: str | None
    scaling: str | None
    members: int | None
    class_weight: str | None
    time_limit: float | None
    threads: int | None
    embedding: int | None
    bins: int | None
    embedding_rate: float | None
    label_smoothing: float | None


class TrainOptions(NetworkOptions, FileOptions, total=False):
    """All the options of `train`."""


def check_names(options: Iterable[str], known: Any) -> None:
    """Refuse an option that the TypedDict `known` lacks."""
    for name in options:
        if name not in known.__annotations__:
            raise InvalidArgument(f"no option named {name!r}; {_offer(name, known.__annotations__)}", name)


def read_options(options: Mapping[str, Any], targets: Sequence[str] = ()) -> pb.ReadOptions:
    """The message for those of `options` that are about reading."""
    given = {name: options.get(name) for name in FileOptions.__annotations__}
    dropped = dict.fromkeys(as_list(given.pop("drop")), "dropped")
    if not isinstance(kinds := given.pop("kinds") or {}, Mapping):
        raise InvalidArgument("kinds must be a dict from column to kind", "kinds")
    return build(pb.ReadOptions, **given, kinds={**kinds, **dropped}, targets=targets)


def training_spec(options: Mapping[str, Any]) -> pb.TrainingSpec:
    """The message for those of `options` that are about training."""
    given = {
        name: value for name, value in options.items() if name in pb.TrainingSpec.DESCRIPTOR.fields_by_name
    }
    if given.get("hidden") is not None and not as_list(given["hidden"]):
        given["no_hidden"] = True
    if isinstance(size := given.get("batch_size"), str) and _fold(size) == "full":
        given["batch_size"] = 0
    return build(pb.TrainingSpec, **given)


def build(kind: type[AnyMessage], /, **values: Any) -> AnyMessage:
    """A message from Python values, leaving out those that are None. Raises InvalidArgument."""
    message = kind()
    for name, value in values.items():
        if value is None:
            continue
        field, slot = kind.DESCRIPTOR.fields_by_name[name], getattr(message, name)
        try:
            if isinstance(slot, MutableMapping):
                entry = field.message_type.fields_by_name["value"]  # type: ignore[union-attr]
                slot.update({str(key): _convert(item, entry, name) for key, item in value.items()})
            elif isinstance(slot, MutableSequence):
                slot.extend([_convert(item, field, name) for item in as_list(value)])
            elif isinstance(slot, Message):
                slot.CopyFrom(_convert(value, field, name))
            else:
                setattr(message, name, _convert(value, field, name))
        except InvalidArgument:
            raise
        except (TypeError, ValueError, OverflowError):
            raise InvalidArgument(f"{name} cannot be {reprlib.repr(value)}", name) from None
    return message


def as_list(value: Any) -> list[Any]:
    """None, one value or several, as a list."""
    if value is None:
        return []
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Layer | Mapping)
    return list(value) if is_several else [value]


def as_numbers(value: Any, field: str) -> Array:
    try:
        return np.asarray(value, np.float64)
    except (TypeError, ValueError):
        problem = f"{field} must be numbers, in rows of one length, not {reprlib.repr(value)}"
        raise InvalidArgument(problem, field) from None


def _convert(value: Any, field: Any, name: str) -> Any:
    if isinstance(value, Message):
        return value
    if isinstance(value, View) and field.type == field.TYPE_STRING:  # A resource stands for its name.
        return value.name
    if field.enum_type:
        return _enum_number(field.enum_type, getattr(value, "__name__", str(value)), name)
    if field.message_type is pb.Tensor.DESCRIPTOR:
        return encode_tensor(as_numbers(value, name))
    if field.message_type is pb.Layer.DESCRIPTOR:
        if isinstance(value, Mapping):
            check_names(value, Layer)
            value = Layer(**value)
        return build(pb.Layer, **Layer(*value)._asdict())
    if isinstance(value, np.generic):
        value = value.item()
    if field.type == field.TYPE_STRING and isinstance(value, int):  # A column by its position.
        return str(value)
    if (
        field.type != field.TYPE_DOUBLE and isinstance(value, float) and value.is_integer()
    ):  # As in steps=1e5.
        return int(value)
    return value


def _enum_number(enum: Any, given: str, field: str) -> int:
    names = enum_names(enum)
    for number, name in names.items():
        if _fold(name) == _fold(given):
            return number
    raise InvalidArgument(
        f"unknown {field} {reprlib.repr(given)}; choose from {', '.join(names.values())}", field
    )


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _offer(name: str, choices: Iterable[str]) -> str:
    closest = get_close_matches(name, list(choices), 1)
    return f"did you mean {closest[0]!r}?" if closest else f"choose from {', '.join(choices)}"
