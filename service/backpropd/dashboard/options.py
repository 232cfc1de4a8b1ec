"""The options of the upload and training forms: the command's own flags, with its help and errors."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import click
from starlette.datastructures import QueryParams

from backprop.errors import InvalidArgument

# Only these are ever read from a form. Some of the command's other flags open files.
READING = (
    "separator",
    "decimal",
    "encoding",
    "header",
    "day_first",
    "sheet",
    "skip_rows",
    "missing",
    "kinds",
)
TRAINING = (
    *("task", "preset", "class_weight", "hidden", "activation", "members"),
    *("epochs", "time_limit", "learning_rate", "batch_size", "dropout", "seed"),
)

_CHOICES = {
    "task": ("classification", "regression"),
    "preset": ("auto", "plain", "textbook"),
    "class_weight": ("balanced",),
    "activation": ("relu", "leaky_relu", "tanh", "sigmoid", "linear"),
}


class Option(NamedTuple):
    name: str
    label: str
    help: str
    choices: Sequence[str]
    has_lines: bool


def describe(names: Sequence[str]) -> list[Option]:
    options = []
    for name in names:
        flag = _flags()[name]
        label, text = flag.opts[0].replace("-", " ").strip().capitalize(), str(flag.help).partition(" [")[0]
        has_lines = "Repeatable." in text
        text = text.replace("Repeatable.", f"One {flag.metavar} a line.")
        choices = ("yes", "no") if flag.is_flag else _CHOICES.get(name, ())
        options.append(Option(name, label, text, choices, has_lines))
    return options


def parse(form: QueryParams, names: Sequence[str]) -> dict[str, Any]:
    """The options that were filled in, as the SDK takes them. Raises InvalidArgument."""
    context, options = click.Context(click.Command(None)), {}
    for name in names:
        flag = _flags()[name]
        if text := form.get(name, "").strip():
            lines = [line.strip() for line in text.splitlines() if line.strip()]
            try:
                options[name] = flag.process_value(context, lines if flag.multiple else text)
            except click.BadParameter as error:
                raise InvalidArgument(error.message, name) from None
    return options


@cache
def _flags() -> dict[str, click.Option]:
    from backprop.cli.train import train  # slow to import

    return {str(flag.name): flag for flag in train.params if isinstance(flag, click.Option)}
