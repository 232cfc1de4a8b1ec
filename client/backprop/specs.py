"""A training spec, written out as its options would be typed."""

from typing import Any

from backprop.keywords import choice_mark


def settings(spec: Any, digits: int = 12) -> dict[str, str]:
    """The options that the view of a spec sets. Each range takes a line."""
    values = spec.to_dict() if spec else {}
    values.pop("layers", None)
    if values.pop("no_hidden", False):
        values["hidden"] = "none"
    if values.get("ranges"):
        values["ranges"] = "\n".join(map(_range, spec.ranges))
    return {name: _typed(value, digits) for name, value in values.items() if value not in (None, "", [])}


def trial_settings(trial: Any) -> str:
    return " · ".join(f"{name} {text}" for name, text in settings(trial.settings, 3).items()) or "the default"


def _range(allowed: Any) -> str:
    choices = [settings(choice).get(allowed.option, "") for choice in allowed.choices]
    ends = f"{_typed(allowed.low)}..{_typed(allowed.high)}"
    return f"{allowed.option}={choice_mark(allowed.option).join(choices) or ends}"


def _typed(value: object, digits: int = 12) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
