"""Formats a training spec as the options that a user would type."""

from typing import Any

from backprop.keywords import choice_separator
from backprop.remedies import escape_equals, separator_text


def settings(spec: Any, digits: int = 12) -> dict[str, str]:
    """The options that are set in a view of a spec, as text. Each search range gets a line of its own."""
    values = spec.to_dict() if spec else {}
    values.pop("layers", None)
    if values.pop("no_hidden", False):
        values["hidden"] = "none"
    if values.get("ranges"):
        values["ranges"] = "\n".join(map(_range, spec.ranges))
    return {name: _value_text(value, digits) for name, value in values.items() if value not in (None, "", [])}


def trial_settings(trial: Any) -> str:
    return on_one_line(settings(trial.settings, 3)) or "the default"


def _range(allowed: Any) -> str:
    choices = [settings(choice).get(allowed.option, "") for choice in allowed.choices]
    ends = f"{_value_text(allowed.low)}..{_value_text(allowed.high)}"
    return f"{allowed.option}={choice_separator(allowed.option).join(choices) or ends}"


def _value_text(value: object, digits: int = 12) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def reading_texts(options: Any) -> dict[str, list[str]]:
    """The reading options that are set, with one text for each time that the option would be typed."""
    values = options.to_dict() if options else {}
    values.pop("targets", None)
    values["separator"] = separator_text(values.get("separator", ""))
    kinds = values.pop("kinds", {})
    values["drop"] = [column for column, kind in kinds.items() if kind == "dropped"]
    values["kinds"] = [f"{column}={kind}" for column, kind in kinds.items() if kind != "dropped"]
    values["missing"] = list(map(escape_equals, values.get("missing", [])))
    for column, own in values.pop("missing_in", {}).items():
        values["missing"] += [f"{escape_equals(column)}={escape_equals(word)}" for word in own["words"]]
    return {
        name: list(map(_value_text, value if isinstance(value, list) else [value]))
        for name, value in values.items()
        if value not in (None, "", [])
    }


def reading_settings(options: Any) -> dict[str, str]:
    return {name: ", ".join(texts) for name, texts in reading_texts(options).items()}


def on_one_line(options: dict[str, str]) -> str:
    return " · ".join(f"{name} {text}".replace("\n", "  ") for name, text in options.items())
