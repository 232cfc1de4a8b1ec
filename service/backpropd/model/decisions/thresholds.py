"""Which of two classes is positive, and the probability threshold at which a row gets that label."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.heads import head_for
from backpropd.model.heads.labels import label_meaning
from backpropd.model.heads.rule import Rescaling, Rule, logits_of
from backpropd.model.heads.scores import reaching
from backpropd.model.stored import array, require, within

NAME = "thresholds"  # float64 [targets]
RESCALINGS = "rescalings"  # float64 [targets, 2, knots]. Only the scoring of its own job reads it.

_NUMBER = r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
_GOAL = re.compile(rf"f1|(recall|precision|threshold)\s*={_NUMBER}|cost\s*={_NUMBER}:{_NUMBER}")
_CANDIDATES = 512
_FEWEST_FLAGGED = 10  # the precision of fewer rows is mostly noise


class Goal(NamedTuple):
    """A cost's `value` is a false alarm's share of the two costs."""

    name: str
    value: float


def goal_of(text: str) -> Goal:
    if match := _GOAL.fullmatch(text.strip().lower()):
        name, share, missed_positive, false_alarm = match.groups()
        if name and 0 < float(share) <= 1:
            return Goal(name, float(share))
        if missed_positive and all(0 < float(cost) < 1e100 for cost in (missed_positive, false_alarm)):
            return Goal("cost", float(false_alarm) / (float(missed_positive) + float(false_alarm)))
        if not name and not missed_positive:
            return Goal("f1", 0)
    raise InvalidArgument(
        "optimize must be f1; recall=X, precision=X or threshold=X, with X above 0 and at most 1; or "
        f"cost=M:F, with the costs of a missed positive and of a false alarm. It is {quoted(text)}",
        "optimize",
    )


def check_request(spec: pb.TrainingSpec, held_out: bool) -> None:
    """Refuses what is wrong with `positive` and `optimize` once the task is known."""
    for option in ("positive", "optimize"):
        if getattr(spec, option) and not head_for(spec).takes_threshold:
            raise InvalidArgument(f"{option} is for a target of two classes", option)
    if spec.optimize and goal_of(spec.optimize).name != "threshold" and not held_out:
        remedy = pb.Remedy(option="validation_fraction", values=["0.2"])
        raise InvalidArgument(
            "a threshold is chosen on held-out rows, and this job has none", "optimize", [remedy]
        )


def positives(spec: pb.TrainingSpec, targets: Sequence[pb.Field]) -> list[int | None]:
    """The class of each target that the spec names, if it names one. Raises InvalidArgument."""
    return [_named(spec.positive, field) if spec.positive else None for field in targets]


def rules_of(model: Model) -> list[Rule]:
    """The version's own rule for each target. Raises InvalidArgument if what it stores does not fit."""
    targets = model.signature.targets
    thresholds: list[float | None] = [None] * len(targets)
    if NAME in model.extras:
        stored = array(model.extras, NAME, np.float64)
        require(len(stored) == len(targets) and within(stored, 0, np.nextafter(1, 2)), NAME)
        thresholds = stored.tolist()
    rules = []
    for index, named in enumerate(positives(model.spec, targets)):
        positive = model.head.default_positive(index)
        if positive is None:
            rules.append(Rule())
        else:
            rules.append(Rule(positive if named is None else named, thresholds[index]))
    return rules


def rescalings_of(model: Model) -> list[Rescaling | None]:
    if RESCALINGS not in model.extras:
        return [None] * len(model.signature.targets)
    return [Rescaling(*stored) for stored in model.extras[RESCALINGS]]


def choose_threshold(goal: Goal, probabilities: Array, is_positive: Array) -> tuple[float, bool]:
    """The best threshold for these rows, which have both classes, and whether it meets the goal."""
    logits = logits_of(probabilities)
    steps, step = np.linspace(logits.min() - 0.05, logits.max() + 0.05, _CANDIDATES, retstep=True)
    candidates = np.array([_rounded(1 / (1 + math.exp(-logit))) for logit in steps])
    if probabilities.min() < candidates[0]:  # one candidate must flag every row
        candidates[0] = 0
    found, false_alarms = (reaching(probabilities[rows], candidates) for rows in (is_positive, ~is_positive))
    count = int(is_positive.sum())
    met = True
    if goal.name == "recall":
        # The conformal correction, count + 1, makes the recall hold on average for new rows.
        merit = np.where(found >= min(count, math.ceil(goal.value * (count + 1))), -false_alarms, -np.inf)
    elif goal.name == "precision":
        flagged = found + false_alarms
        precision = np.where(flagged >= min(_FEWEST_FLAGGED, count), found / np.maximum(flagged, 1), 0)
        met = bool(precision.max() >= goal.value)
        merit = np.where(precision >= min(goal.value, precision.max()), found, -1)
    else:
        # Kernel smoothing: the best threshold of the raw counts overfits single rows.
        width = float(0.5 * logits.std() / count ** (1 / 3) / step)
        found = _smoothed(found, width)
        false_alarms = _smoothed(false_alarms, width)
        if goal.name == "f1":
            merit = found / (count + found + false_alarms)
        else:
            merit = ((1 - goal.value) * found - goal.value * false_alarms) / count
    best = np.flatnonzero(merit >= merit.max() - 1e-12)
    return float(candidates[best[len(best) // 2]]), met


def _named(positive: str, field: pb.Field) -> int:
    labels = list(field.levels)
    if positive in labels:
        return labels.index(positive)
    alike = [index for index, label in enumerate(labels) if label_meaning(label) == label_meaning(positive)]
    if len(alike) == 1:
        return alike[0]
    problem = f"{quoted(field.name)} has no class {quoted(positive)}: its classes are {quoted(*labels)}"
    raise InvalidArgument(problem, "positive")


def _rounded(probability: float) -> float:
    """To three digits of its distance from 0 or 1."""
    return round(probability, 2 - math.floor(math.log10(min(probability, 1 - probability))))


def _smoothed(counts: Array, width: float) -> Array:
    reach = math.ceil(3 * width)
    gaussian = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(width, 1e-3)) ** 2)
    return np.convolve(np.pad(counts, reach, "edge"), gaussian / gaussian.sum(), "valid")
