"""The options in the forms: the SDK's own keywords, typed as for the command."""

from collections.abc import Iterable
from typing import Any

from starlette.datastructures import QueryParams

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.keywords import OPTIONS, FileOptions, NetworkOptions, options_of
from backprop.text import number
from backprop.views import View

READING = tuple(options_of(FileOptions))
TRAINING = tuple(options_of(NetworkOptions))
# These say what is wanted of the model. The others say how it learns, and are seldom needed.
COMMON = ("task", "time", "group", "split", "folds", "preset", "time_limit", "seed")


def parse(form: QueryParams, names: Iterable[str]) -> dict[str, Any]:
    """The options that were filled in, as the SDK takes them. Raises InvalidArgument."""
    options = {}
    for name in names:
        if texts := lines(form, name):
            try:
                options[name] = OPTIONS[name].about.syntax.parse(texts)
            except ValueError as error:
                raise InvalidArgument(str(error), name) from None
    return options


def lines(form: QueryParams, name: str) -> list[str]:
    return [line.strip() for text in form.getlist(name) for line in text.splitlines() if line.strip()]


def settings(spec: View | None) -> dict[str, str]:
    """The options that a spec sets, in words."""
    fields = pb.TrainingSpec.DESCRIPTOR.fields_by_name if spec else {}
    values = {name: getattr(spec, name) for name in fields if name != "layers"}
    if values.pop("no_hidden", False):
        values["hidden"] = "none"
    return {name: _in_words(value) for name, value in values.items() if value not in (None, "", [])}


def _in_words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value, 6).replace(",", "") if isinstance(value, float) else str(value)
