"""The options in the forms: the SDK's own keywords, typed as for the command."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.errors import BackpropError, InvalidArgument
from backprop.keywords import (
    COLUMN,
    NAME,
    OPTIONS,
    SWITCH,
    AnswerOptions,
    FileOptions,
    NetworkOptions,
    Option,
    OptionInfo,
    options_of,
)
from backprop.remedies import Remedy, as_texts

FIELDS = OPTIONS | {
    name: Option(name, about)
    for name, about in {
        "weight": OptionInfo(COLUMN, "The column that holds each row's weight."),
        "start_from": OptionInfo(NAME, "A version or checkpoint to train on from."),
        "validation_dataset": OptionInfo(NAME, "A stored dataset to score on, in place of held-out rows."),
    }.items()
}
READING = tuple(options_of(FileOptions))
ANSWERING = tuple(name for name in options_of(AnswerOptions) if name != "monitor")  # pages never count
TRAINING = tuple(options_of(NetworkOptions))
# These say what is wanted of the model. The others say how it learns, and are seldom needed.
COMMON = (
    *("task", "positive", "optimize", "budget"),
    *("time", "series", "horizon", "group", "split", "folds"),
    *("weight", "start_from", "validation_dataset", "trials"),
)
RARE = tuple(name for name in TRAINING if name not in COMMON)
COLUMNS = tuple(name for name, option in FIELDS.items() if option.about.syntax is COLUMN)
KINDS = tuple(kind for kind in enum_names(pb.ColumnKind.DESCRIPTOR).values() if kind != "dropped")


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


def choices(option: Option, typed: str = "") -> Sequence[str]:
    """An option's choices, and the typed value: a job from the SDK may use one that is not offered."""
    offered = ("yes", "no") if option.about.syntax is SWITCH else option.choices
    return [*dict.fromkeys(filter(None, [*offered, typed]))] if offered else []


def at_fault(problem: BackpropError | None) -> str:
    return problem.field.rpartition(".")[2] if problem else ""


def advised(problem: BackpropError | None) -> set[str]:
    return {remedy.option for remedy in problem.remedies} if problem else set()


def need_showing(names: Iterable[str], form: QueryParams, problem: BackpropError | None) -> bool:
    marked = {at_fault(problem), *advised(problem)}
    return any(name in marked or lines(form, name) for name in names)


def to_type(remedy: Remedy) -> str:
    """What a remedy puts in its field. Empty if the visitor must fill in any part of it."""
    is_whole = {"kinds": remedy.column and remedy.values, "missing": remedy.values}.get(remedy.option, True)
    option = FIELDS.get(remedy.option)
    texts = as_texts(remedy) if is_whole else []
    if texts and option and option.about.syntax is SWITCH:
        return "yes" if SWITCH.parse(texts) else "no"
    return "\n".join(texts)


def remedy_address(form_address: str, remedy: Remedy) -> str:
    """The training form, with the remedy filled in. Empty if the form has no field for it."""
    name = "validation_dataset" if remedy.option == "validation" else remedy.option
    if not form_address or name not in FIELDS:
        return ""
    chosen = urlencode([(name, text) for text in to_type(remedy).splitlines()])
    return f"{form_address}&{chosen}".removesuffix("&") + ("" if name == "drop" else f"#{name}")


def stem(file_name: str) -> str:
    """Without the endings of its format and compression, but with any other dots."""
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,6})?(\.(gz|bz2|xz|zst|zip))?$", "", file_name, count=1)


def differing(each: Sequence[dict[str, str]]) -> dict[str, list[str]]:
    """The settings that are not the same in all."""
    rows = {name: [one.get(name, "") for one in each] for one in each for name in one}
    return {name: values for name, values in rows.items() if len(set(values)) > 1}
