"""Versions scored on the same rows, and whether their differences are more than noise.

A difference's standard error comes from a paired delete-a-group jackknife. The rows are dealt into groups at
random, and both versions are scored without each group in turn. What is hard for both then cancels out, and
any metric is served alike. Rows are taken to be independent.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, number
from backprop.wire import Array
from backpropd.config.pace import pace
from backpropd.evaluation.scoring import evaluate, metrics_of
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.model.heads.scores import Kept
from backpropd.tables import Batch

_GROUPS, _CONFIDENCE = 40, 0.95
_FEWEST_ROWS = 10
_MOST_KEPT = 2**20  # numbers of one version's answers; of more rows, an even sample tells the noise
_DECIDING = {"log_loss": "log loss", "rmse": "RMSE"}  # they use all that an answer says
_OF_THE_POSITIVE_CLASS = ("precision", "recall", "f1", "average_precision")
_LOWER_IS_BETTER = ("log_loss", "rmse", "mae")


class Contender(NamedTuple):
    version: str
    model: Model
    batches: Iterable[Batch]  # labelled, and the same rows for all


class _Scored(NamedTuple):
    evaluation: pb.Evaluation
    left_out: list[dict[str, float]]  # the metrics without each group
    kept_share: float


def compare(contenders: Sequence[Contender]) -> pb.Comparison:
    """Sets the others against the first. Raises InvalidArgument unless all predict the same thing."""
    for rival in contenders[1:]:
        if _targets(rival) != _targets(contenders[0]):
            both = " but ".join(
                f"{each.version} predicts {_targets(each)}" for each in (contenders[0], rival)
            )
            raise InvalidArgument(f"the versions cannot be compared: {both}", "models")
    widest = max(sum(map(_width, each.model.signature.targets)) for each in contenders)
    first, *others = (_scored(each, max(_MOST_KEPT // widest, 10 * _GROUPS)) for each in contenders)
    comparison, verdicts = pb.Comparison(evaluations=[each.evaluation for each in (first, *others)]), []
    _name_versions(comparison.evaluations)
    for other in others:
        differences = _differences(first, other)
        comparison.differences.extend(differences)
        verdicts.append(_verdict(first.evaluation, other.evaluation, differences))
    comparison.verdict = "\n".join(verdicts)
    return comparison


def _name_versions(evaluations: Sequence[pb.Evaluation]) -> None:
    """Findings are shown together, so one that does not hold for all says whose it is."""
    shared = set.intersection(*({found.message for found in each.findings} for each in evaluations))
    for each in evaluations:
        for found in each.findings:
            if found.message not in shared:
                found.message = f"{each.version}: {found.message}"


def _targets(contender: Contender) -> str:
    fields = contender.model.signature.targets
    return ", ".join(f"{field.name!r} as {'a class' if field.levels else 'a number'}" for field in fields)


def _width(target: pb.Field) -> int:
    return len(target.levels) or 1


def _scored(contender: Contender, most_rows: int) -> _Scored:
    model = contender.model
    kept, seen = [Kept(most_rows * _width(field)) for field in model.signature.targets], 0

    def keep(truths: Sequence[Array], answers: Sequence[Array]) -> None:
        nonlocal seen
        for own, truth, answer in zip(kept, truths, answers, strict=True):
            own.add(truth, answer)
        seen += len(truths[0])

    evaluation = evaluate(model, contender.batches, keep)
    evaluation.version = contender.version
    targets = [own.arrays() for own in kept]
    rows = len(targets[0][0])
    groups = np.random.default_rng(0).permutation(rows) % _GROUPS
    left_out = [_metrics(model, targets, groups != group) for group in range(min(_GROUPS, rows))]
    return _Scored(evaluation, left_out, rows / seen)


def _metrics(model: Model, targets: Sequence[tuple[Array, Array]], rows: Array) -> dict[str, float]:
    """Of those rows, averaged over the targets."""
    pace()
    truths, answers = (
        [array.compress(rows, axis=0) for array in arrays] for arrays in zip(*targets, strict=True)
    )
    return set_options(metrics_of(model, truths, answers, judged=False))


def _differences(first: _Scored, other: _Scored) -> list[pb.Difference]:
    from scipy.special import stdtrit  # slow to import

    ours, theirs = first.evaluation, other.evaluation
    if ours.row_count != theirs.row_count:
        counts = f"{ours.version} scores {ours.row_count:,} rows and {theirs.version} {theirs.row_count:,}"
        raise InvalidArgument(
            f"{counts}, as they read different targets as missing; remove those rows", "models"
        )
    before, after, groups = set_options(ours.metrics), set_options(theirs.metrics), len(first.left_out)
    names = [name for name in before if name in after]
    if [target.positive for target in ours.targets] != [target.positive for target in theirs.targets]:
        names = [name for name in names if name not in _OF_THE_POSITIVE_CLASS]
    differences = []
    for name in sorted(names, key=lambda name: name not in _DECIDING):
        gaps = [
            b.get(name, np.nan) - a.get(name, np.nan)
            for a, b in zip(first.left_out, other.left_out, strict=True)
        ]
        gap, margin = after[name] - before[name], np.inf
        if ours.row_count >= _FEWEST_ROWS and np.isfinite(gaps).all():  # or one group holds all of a class
            error = np.sqrt((groups - 1) * np.var(gaps) * first.kept_share)
            margin = error * stdtrit(groups - 1, (1 + _CONFIDENCE) / 2)
        difference = pb.Difference(
            version=theirs.version, metric=name, difference=gap, lower=gap - margin, upper=gap + margin
        )
        if abs(gap) > margin:
            difference.better = theirs.version if (gap < 0) == (name in _LOWER_IS_BETTER) else ours.version
        differences.append(difference)
    return differences


def _verdict(first: pb.Evaluation, other: pb.Evaluation, differences: Sequence[pb.Difference]) -> str:
    deciding = differences[0]
    scores = " against ".join(number(getattr(each.metrics, deciding.metric)) for each in (other, first))
    evidence = f"{_DECIDING[deciding.metric]} {scores} on {counted(first.row_count, 'row')}"
    if not deciding.better:
        return f"{other.version} cannot be told from {first.version}: {evidence}, which could be noise."
    outcome = "better" if deciding.better == other.version else "worse"
    return f"{other.version} is {outcome} than {first.version}: {evidence}, which is more than noise."
