"""Converts the SDK's keyword arguments to protobuf messages."""

import re
import reprlib
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from datetime import timedelta
from difflib import get_close_matches
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import ArrayLike

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.errors import InvalidArgument
from backprop.keywords import OPTIONS, TIME, FileOptions, NetworkOptions, seconds
from backprop.views import View
from backprop.wire import Array, encode_tensor

AnyMessage = TypeVar("AnyMessage", bound=Message)


class Layer(NamedTuple):
    """A layer with its numbers. `weights[i][j]` joins input i to neuron j; `biases` may be None."""

    weights: ArrayLike
    biases: ArrayLike | None = None
    activation: str = "sigmoid"


def check_names(options: Iterable[str], known: Any) -> None:
    """Refuse an option that the TypedDict `known` lacks."""
    for name in options:
        if name not in known.__annotations__:
            raise InvalidArgument(f"no option named {name!r}; {_suggest(name, known.__annotations__)}", name)


def read_options(options: Mapping[str, Any], targets: Sequence[str] = ()) -> pb.ReadOptions:
    """The message for those of `options` that are about reading."""
    given = {name: options.get(name) for name in FileOptions.__annotations__}
    dropped = dict.fromkeys(as_list(given.pop("drop")), "dropped")
    kinds = given.pop("kinds") or {}
    if not isinstance(kinds, Mapping):
        raise InvalidArgument("kinds must be a dict from column to kind", "kinds")
    missing = as_list(given.pop("missing"))
    everywhere = [str(word) for word in missing if not isinstance(word, Mapping)]
    reading = build(pb.ReadOptions, **given, kinds={**kinds, **dropped}, missing=everywhere, targets=targets)
    for by_column in missing:
        if isinstance(by_column, Mapping):
            for column, words in by_column.items():
                reading.missing_in[str(column)].words.extend(map(str, as_list(words)))
    return reading


def training_spec(options: Mapping[str, Any]) -> pb.TrainingSpec:
    """The message for those of `options` that are about training."""
    given = {
        name: value for name, value in options.items() if name in pb.TrainingSpec.DESCRIPTOR.fields_by_name
    }
    if given.get("hidden") is not None and not as_list(given["hidden"]):
        given["no_hidden"] = True
    if given.get("positive") is not None:  # A label may be a number or a boolean.
        given["positive"] = str(given["positive"])
    batch_size = given.get("batch_size")
    if isinstance(batch_size, str) and _normalise(batch_size) == "full":
        given["batch_size"] = 0
    for name, value in given.items():
        if isinstance(value, str) and name in OPTIONS and OPTIONS[name].about.syntax is TIME:
            with suppress(ValueError):  # It is then refused below, as any other bad value is.
                given[name] = seconds(value)
    ranges = given.get("ranges") or {}
    if not isinstance(ranges, Mapping):
        raise InvalidArgument(
            "ranges must be a dict from option to (low, high) or a list of choices", "ranges"
        )
    check_names(ranges, NetworkOptions)
    given["ranges"] = [_range(name, allowed) for name, allowed in ranges.items()]
    return build(pb.TrainingSpec, **given)


def _range(name: str, allowed: Any) -> pb.Range:
    """A tuple of two numbers means (low, high). Anything else is a list of choices."""
    if isinstance(allowed, tuple) and len(allowed) == 2 and all(isinstance(end, Real) for end in allowed):
        return build(pb.Range, option=name, low=allowed[0], high=allowed[1])
    if not (choices := as_list(allowed)):
        raise InvalidArgument(f"the range of {name} has no choices", "ranges")
    return pb.Range(option=name, choices=[training_spec({name: choice}) for choice in choices])


def build(kind: type[AnyMessage], /, **values: Any) -> AnyMessage:
    """A message from Python values, leaving out those that are None. Raises InvalidArgument."""
    message = kind()
    for name, value in values.items():
        if value is None:
            continue
        field = kind.DESCRIPTOR.fields_by_name[name]
        slot = getattr(message, name)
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


def as_seconds(duration: float | str | timedelta, field: str) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    try:
        return seconds(duration) if isinstance(duration, str) else duration
    except ValueError as error:
        raise InvalidArgument(str(error), field) from None


def as_tags(tags: Mapping[str, object] | None) -> dict[str, str]:
    """Numbers and the like become their text."""
    if not isinstance(tags or {}, Mapping):
        raise InvalidArgument("tags must be a dict from key to value", "tags")
    return {key: str(value) for key, value in (tags or {}).items()}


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
    if field.type != field.TYPE_DOUBLE and isinstance(value, float) and value.is_integer():
        return int(value)  # As in steps=1e5.
    return value


def _enum_number(enum: Any, given: str, field: str) -> int:
    names = enum_names(enum)
    for number, name in names.items():
        if _normalise(name) == _normalise(given):
            return number
    # Dtype also lists element types that only tensors can have.
    offered = OPTIONS[field].choices if field == "dtype" else names.values()
    raise InvalidArgument(f"unknown {field} {reprlib.repr(given)}; choose from {', '.join(offered)}", field)


def _normalise(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _suggest(name: str, choices: Iterable[str]) -> str:
    closest = get_close_matches(name, list(choices), 1)
    return f"did you mean {closest[0]!r}?" if closest else f"choose from {', '.join(choices)}"
