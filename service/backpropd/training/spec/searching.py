"""The settings that a search tries: the default, a portfolio, and then random draws."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.model.checks import check_fields, set_options
from backpropd.training.spec.presets import changed

# These say what is learnt and how it is scored, which all trials must agree on.
_UNSEARCHABLE = frozenset(
    [
        "targets",
        "task",
        "preset",
        "layers",
        "drop",
        "unused",
        "spelled",
        "memory_rows",
        "weight",
        "class_weight",
        "time",
        "group",
        "split",
        "folds",
        "refit",
        "validation_fraction",
        "seed",
        "threads",
        "time_limit",
        "budget",
        "trials",
        "ranges",
        "positive",
        "optimize",
    ]
)
_STAND_INS = {"hidden": "no_hidden", "epochs": "steps"}

# `epoch_factor` and `rate_factor` multiply the default's epochs and rate.
_PORTFOLIO: tuple[dict[str, Any], ...] = (
    {"weight_decay": 0.3, "bins": 8},  # few columns matter
    {"sparsity": 0, "dropout": 0, "epoch_factor": 2.5},  # little noise
    {"bins": 0, "epoch_factor": 1.5},  # smooth
    {"dropout": 0.25, "epoch_factor": 2},  # many rows, much noise
    {"hidden": [256, 128], "dropout": 0.3, "bins": 8, "epoch_factor": 2},
    {"bins": 96, "rate_factor": 2, "dropout": 0.1},  # exact values and rules
    {"hidden": [64], "sparsity": 0.08, "bins": 4, "rate_factor": 0.3},  # nearly linear
    {"hidden": [128, 128, 64], "bins": 16, "epoch_factor": 2, "rate_factor": 0.5},  # interactions
)
_CHOICES: dict[str, tuple[Any, ...]] = {
    "hidden": ([64], [64, 64], [64, 64], [128, 64], [128, 128], [256, 128], [128, 128, 64]),
    "dropout": (0, 0, 0.05, 0.1, 0.2, 0.3, 0.4),
    "bins": (0, 4, 8, 16, 64, 160),
    "epoch_factor": (0.5, 1.5, 2, 2, 3, 4),
    "rate_factor": (0.3, 0.6, 2),
    "embedding": (4, 8),
    "embedding_rate": (1, 2, 8),
    "weight_decay": (0, 0.03, 0.1, 0.3),
    "sparsity": (0, 0, 0.01, 0.03, 0.1),
}
_CHANGED = 0.5  # of the options, in a draw: the default is good, so better settings lie near it
_MEMBERS = 3  # a blend of several trials needs fewer of each, and can afford fewer still of wide ones


def is_search(spec: pb.TrainingSpec) -> bool:
    return bool(spec.budget or spec.trials)


def check(spec: pb.TrainingSpec, *, retrains: bool) -> None:
    """Of the spec as the user gave it."""
    if not is_search(spec):
        if spec.ranges:
            raise InvalidArgument("ranges are for a search", "ranges", [pb.Remedy(option="budget")])
        return
    given = set_options(spec)
    for option, clashes in (
        ("layers", spec.layers),
        ("time_limit", spec.time_limit),
        ("start_from", retrains),
    ):
        if clashes:
            raise InvalidArgument(f"a search cannot go with {option}", option)
    if "validation_fraction" in given and not spec.validation_fraction and not spec.folds:
        raise InvalidArgument("a search needs held-out rows to compare its trials on", "validation_fraction")
    for own in spec.ranges:
        _check_range(own, spec)


def _check_range(own: pb.Range, spec: pb.TrainingSpec) -> None:
    option = own.option
    field = pb.TrainingSpec.DESCRIPTOR.fields_by_name.get(option)
    if field is None or option in _UNSEARCHABLE:
        raise InvalidArgument(f"{option[:60]!r} is not an option that a search can vary", "ranges")
    if option in set_options(spec) or sum(other.option == option for other in spec.ranges) > 1:
        raise InvalidArgument(f"give {option} one value or one range", "ranges")
    if any(set_options(choice).keys() - {option, _STAND_INS.get(option)} for choice in own.choices):
        raise InvalidArgument(f"a choice of {option} sets another option", "ranges")
    is_number = field.type in (field.TYPE_DOUBLE, field.TYPE_INT32, field.TYPE_INT64) and option != "hidden"
    if not own.choices and not (is_number and -(2**31) < own.low < own.high < 2**31):
        raise InvalidArgument(f"the range of {option} needs choices, or a low below its high", "ranges")
    for choice in own.choices or [_number(own, own.low), _number(own, own.high)]:
        check_fields(choice)


def trial_numbers(spec: pb.TrainingSpec, bracket: int) -> range:
    """Bracket 0 is the default alone. The portfolio comes in pairs, and the draws in fours."""
    pairs = len(_PORTFOLIO) // 2

    def first(index: int) -> int:
        return 1 + min(index, 1) + 2 * min(max(index - 1, 0), pairs) + 4 * max(index - 1 - pairs, 0)

    return range(first(bracket), min(first(bracket + 1), (spec.trials or 2**31 - 2) + 1))


def settings_of(number: int, asked: pb.TrainingSpec, default: pb.TrainingSpec) -> pb.TrainingSpec:
    """What a trial sets beside the options that were `asked` for, which complete to `default`."""
    random = np.random.default_rng([default.seed, number])
    options = _variation(number - 2, default, random) if number > 1 else {}
    taken = {*set_options(asked), *(own.option for own in asked.ranges)}
    taken |= {option for option, stand_in in _STAND_INS.items() if stand_in in taken}
    if "epochs" in taken:
        taken.add("patience")
    settings = pb.TrainingSpec(**{name: value for name, value in options.items() if name not in taken})
    for own in asked.ranges:  # they apply to the first trial too
        settings.MergeFrom(_draw(own, random))
    return settings


def with_settings(asked: pb.TrainingSpec, settings: pb.TrainingSpec) -> pb.TrainingSpec:
    return changed(asked, ranges=None, **set_options(settings))


def _variation(index: int, default: pb.TrainingSpec, random: np.random.Generator) -> dict[str, Any]:
    """The options of the portfolio's entry at this index, or of a random draw beyond its end."""
    drawn = {name: choices[random.integers(len(choices))] for name, choices in _CHOICES.items()}
    drawn = {name: value for name, value in drawn.items() if random.random() < _CHANGED}
    options = dict(_PORTFOLIO[index]) if index < len(_PORTFOLIO) else drawn
    options["learning_rate"] = default.learning_rate * options.pop("rate_factor", 1)
    length = options.pop("epoch_factor", 1)
    if default.epochs:
        options["epochs"] = max(2, round(default.epochs * length))
        options["patience"] = max(3, options["epochs"] // 3)
    affordable = 1.5 * default.members * _size(default.hidden) / _size(options.get("hidden", default.hidden))
    options["members"] = min(_MEMBERS, default.members, max(1, int(affordable)))
    for name in ("bins", "embedding"):  # these stay off where the default has them off, as for pixels
        if not getattr(default, name):
            options.pop(name, None)
    return options


def _size(hidden: Sequence[int]) -> int:
    return 3000 + sum(inputs * neurons for inputs, neurons in pairwise([40, *hidden]))


def _draw(own: pb.Range, random: np.random.Generator) -> pb.TrainingSpec:
    if own.choices:
        return own.choices[random.integers(len(own.choices))]
    if 0 < 10 * own.low <= own.high:
        return _number(own, math.exp(random.uniform(math.log(own.low), math.log(own.high))))
    return _number(own, random.uniform(own.low, own.high))


def _number(own: pb.Range, value: float) -> pb.TrainingSpec:
    field = pb.TrainingSpec.DESCRIPTOR.fields_by_name[own.option]
    tidy = min(max(float(f"{value:.3g}"), own.low), own.high)
    options: dict[str, Any] = {own.option: tidy if field.type == field.TYPE_DOUBLE else round(value)}
    return pb.TrainingSpec(**options)
