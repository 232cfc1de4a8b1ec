"""Versions scored on the same rows, and whether their differences are more than noise.

Rows that a version was trained on are left out. A difference's standard error comes from a paired, clustered
delete-a-group jackknife. Entities are dealt into groups at random, each with all its rows, and both versions
are scored without each group in turn. What is hard for both then cancels out, and any metric is served alike.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.scores import POSITIVE_CLASS_METRICS, have_same_positives
from backprop.text import counted, number, quoted
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.evaluation.entities import Entities, Reader, find_entities
from backpropd.evaluation.overlap import Overlap
from backpropd.evaluation.scoring import metrics_of, score_batches
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.model.heads.head import Head
from backpropd.model.heads.labels import known, labelled
from backpropd.model.wording import finding
from backpropd.tables import Batch, Conformer

_GROUPS = 40
_CONFIDENCE = 0.95
_FEWEST_ROWS = 10  # for an interval
_FEWEST_GROUPS = 3  # for an interval
_FEWEST_NEW_ROWS = 20  # for a verdict, once rows have been left out
_MAX_ROWS = 2**25  # a few bytes of each are held
_SURVEYED_ROWS = 2**15  # the first ones, on which entities are sought
_MAX_KEPT = 2**20  # numbers of one version's answers; of more rows, a sample estimates the noise
_DECIDING = {"log_loss": "log loss", "rmse": "RMSE"}  # proper scores, which use the whole answer
_LOWER_IS_BETTER = ("log_loss", "rmse", "mae")


class Contender(NamedTuple):
    version: str
    model: Model
    conformer: Conformer


class _Survey(NamedTuple):
    """What one version's first pass over the rows has found."""

    overlap: Overlap
    labelled: Array  # whether each row has a target
    losses: Array  # of the first rows


class _Sample(NamedTuple):
    """The scored rows from which standard errors are estimated."""

    rows: Array  # whether each scored row is among them
    groups: Array  # of those that are
    share: float  # of the entities


class _Scored(NamedTuple):
    evaluation: pb.Evaluation
    left_out: list[dict[str, float]]  # the metrics without each group


def compare(contenders: Sequence[Contender], read: Reader) -> pb.Comparison:
    """Compares the others with the first. Raises InvalidArgument unless all predict the same thing."""
    _check_targets(contenders)
    surveys = [_survey(each, read, contenders[0].model.head) for each in contenders]
    _check_rows(contenders, surveys)
    has_target = surveys[0].labelled
    trained_on = _trained_on(contenders, surveys, read) & has_target
    new_rows = int((has_target & ~trained_on).sum())
    is_fair = new_rows >= _FEWEST_NEW_ROWS or not trained_on.any()
    # Without enough new rows all are scored, and the findings say what those scores are worth.
    scored = ~trained_on if is_fair else np.ones(len(has_target), np.bool_)

    gaps = np.column_stack([each.losses - surveys[0].losses for each in surveys[1:]])
    entities = find_entities([each.model for each in contenders], read, gaps, len(scored))
    widest = max(len(each.model.head.prior) for each in contenders)  # numbers in the answers to one row
    sample = _sample(entities.hashes[scored], has_target[scored], max(_MAX_KEPT // widest, 10 * _GROUPS))
    if not is_fair:
        sample = _Sample(np.zeros(len(scored), np.bool_), sample.groups[:0], 0)
    results = [_scored(each, _only(read(each.conformer), scored), sample) for each in contenders]
    for (evaluation, _), (overlap, *_) in zip(results, surveys, strict=True):
        if is_fair:
            overlap.report_none(evaluation)
        else:
            overlap.report(evaluation)

    comparison = pb.Comparison(
        evaluations=[each.evaluation for each in results],
        left_out_row_count=int((~scored).sum()),
        entity_columns=entities.columns,
    )
    learners = [each.version for each, own in zip(contenders, surveys, strict=True) if own.overlap.row_count]
    notes = list(_notes(comparison, contenders, learners, entities))
    for evaluation in comparison.evaluations:
        evaluation.findings.extend(notes)
    _name_versions(comparison.evaluations)
    first = results[0]
    verdicts = []
    for other in results[1:]:
        differences = _differences(first, other, sample.share)
        comparison.differences.extend(differences)
        if is_fair:
            verdicts.append(_verdict(first.evaluation, other.evaluation, differences, bool(learners)))
        else:
            verdicts.append(_no_verdict(first.evaluation, other.evaluation, learners, new_rows))
    comparison.verdict = "\n".join(verdicts)
    return comparison


def _check_targets(contenders: Sequence[Contender]) -> None:
    for rival in contenders[1:]:
        if _targets(rival) != _targets(contenders[0]):
            both = " but ".join(
                f"{each.version} predicts {_targets(each)}" for each in (contenders[0], rival)
            )
            raise InvalidArgument(f"the versions cannot be compared: {both}", "models")


def _check_rows(contenders: Sequence[Contender], surveys: Sequence[_Survey]) -> None:
    for rival, survey in zip(contenders, surveys, strict=True):
        if not np.array_equal(survey.labelled, surveys[0].labelled):
            ours, theirs = surveys[0].labelled.sum(), survey.labelled.sum()
            counts = f"{contenders[0].version} scores {ours:,} rows and {rival.version} {theirs:,}"
            raise InvalidArgument(
                f"{counts}, as they read different targets as missing; remove those rows", "models"
            )


def _trained_on(contenders: Sequence[Contender], surveys: Sequence[_Survey], read: Reader) -> Array:
    """Which rows any of the versions was, or may have been, trained on."""
    found = np.zeros(len(surveys[0].labelled), np.bool_)
    for contender, survey in zip(contenders, surveys, strict=True):
        if survey.overlap.row_count:
            found |= np.concatenate([survey.overlap.suspects(batch) for batch in read(contender.conformer)])
    return found


def _survey(contender: Contender, read: Reader, head: Head) -> _Survey:
    """Losses are on the scale of `head`."""
    overlap = Overlap(contender.model)
    has_target = []
    losses = []
    rows = 0
    for batch in read(contender.conformer):
        overlap.add(batch)
        has_target.append(labelled(batch.targets))
        if rows < _SURVEYED_ROWS:
            losses.append(_losses(head, batch.targets, contender.model.predict(batch.inputs)))
        rows += batch.inputs.row_count
        if rows > _MAX_ROWS:
            raise InvalidArgument(f"compare versions on at most {_MAX_ROWS:,} rows; send a sample", "data")
    return _Survey(overlap, np.concatenate(has_target), np.concatenate(losses)[:_SURVEYED_ROWS])


@np.errstate(over="ignore", invalid="ignore")
def _losses(head: Head, targets: Sequence[Array], answers: Sequence[Array]) -> Array:
    total = np.zeros(len(targets[0]))
    for target, (y_true, answer) in enumerate(zip(targets, answers, strict=True)):
        rows = known(y_true)
        total[rows] += head.row_losses(target, y_true[rows], answer[rows])
    return np.nan_to_num(total).clip(-1e50, 1e50)


def _only(batches: Iterator[Batch], rows: Array) -> Iterator[Batch]:
    start = 0
    for batch in batches:
        own = rows[start : start + batch.inputs.row_count]
        start += len(own)
        if own.all():
            yield batch
        else:
            yield batch._replace(
                inputs=batch.inputs.take(own), targets=[y_true[own] for y_true in batch.targets]
            )


def _sample(entities: Array, has_target: Array, most_rows: int) -> _Sample:
    """Whole entities, as many as fit. If those are too few for the groups, some rows of each of more."""
    distinct, sizes = np.unique(entities[has_target], return_counts=True)
    count = min(len(distinct), max(_GROUPS, int(sizes.cumsum().searchsorted(most_rows, "right"))))
    rows = np.flatnonzero(has_target & (entities <= distinct[:count].max(initial=0)))
    random = np.random.default_rng(0)
    if len(rows) > most_rows:  # which can only widen the intervals
        rows = np.sort(random.choice(rows, most_rows, replace=False))
    is_sampled = np.zeros(len(entities), np.bool_)
    is_sampled[rows] = True
    groups = (random.permutation(count) % _GROUPS)[distinct.searchsorted(entities[rows])]
    return _Sample(is_sampled, groups, count / max(len(distinct), 1))


def _notes(
    comparison: pb.Comparison, contenders: Sequence[Contender], learners: Sequence[str], entities: Entities
) -> Iterator[pb.Finding]:
    if rows := comparison.left_out_row_count:
        message = (
            f"Left out {counted(rows, 'row')} that {' or '.join(learners)} was, or may have been, trained on."
        )
        yield finding("rows_left_out", message)
    if entities.columns:
        message = f"Rows that share their {quoted(*entities.columns)} count as one entity's in the intervals."
        yield finding("entity_column", message, entities.columns)
    elif groups := [each.model.spec.group for each in contenders if each.model.spec.group]:
        message = (
            f"These rows lack {quoted(groups[0])}. If its entities repeat, the intervals are too narrow."
        )
        yield finding("entity_column_missing", message, groups[:1])
    if not have_same_positives(comparison.evaluations):
        message = (
            "The versions have different positive classes, so precision, recall and F1 are not compared."
        )
        yield finding("different_positives", message)


def _name_versions(evaluations: Sequence[pb.Evaluation]) -> None:
    """Findings are shown together, so one that does not hold for all versions gets its version's name."""
    shared = set.intersection(*({found.message for found in each.findings} for each in evaluations))
    for each in evaluations:
        for found in each.findings:
            if found.message not in shared:
                found.message = f"{each.version}: {found.message}"


def _targets(contender: Contender) -> str:
    kind = "a number" if contender.model.head.is_regression else "a class"
    return ", ".join(f"{field.name!r} as {kind}" for field in contender.model.signature.targets)


def _scored(contender: Contender, batches: Iterator[Batch], sample: _Sample) -> _Scored:
    model = contender.model
    start = 0
    kept: list[list[tuple[Array, Array]]] = [[] for _ in model.signature.targets]

    def keep(batch: Batch, answers: Sequence[Array]) -> None:
        nonlocal start
        rows = sample.rows[start : start + batch.inputs.row_count]
        start += len(rows)
        for own, y_true, answer in zip(kept, batch.targets, answers, strict=True):
            own.append((y_true[rows], answer[rows]))

    evaluation = score_batches(model, batches, keep)
    evaluation.version = contender.version
    targets = [(np.concatenate([t for t, _ in own]), np.concatenate([a for _, a in own])) for own in kept]
    left_out = [_metrics(model, targets, sample.groups != group) for group in np.unique(sample.groups)]
    return _Scored(evaluation, left_out)


def _metrics(model: Model, targets: Sequence[tuple[Array, Array]], rows: Array) -> dict[str, float]:
    """Of those rows, averaged over the targets."""
    check_cancelled()
    y_true = [values.compress(rows, axis=0) for values, _ in targets]
    answers = [answer.compress(rows, axis=0) for _, answer in targets]
    return set_options(metrics_of(model, y_true, answers, out_of_fold=False))


def _differences(first: _Scored, other: _Scored, share: float) -> list[pb.Difference]:
    from scipy.special import stdtrit  # slow to import

    ours, theirs = first.evaluation, other.evaluation
    before = set_options(ours.metrics)
    after = set_options(theirs.metrics)
    groups = len(first.left_out)
    names = [name for name in before if name in after]
    if not have_same_positives([ours, theirs]):
        names = [name for name in names if name not in POSITIVE_CLASS_METRICS]
    is_enough = ours.row_count >= _FEWEST_ROWS and groups >= _FEWEST_GROUPS
    differences = []
    for name in sorted(names, key=lambda name: name not in _DECIDING):
        gaps = [
            b.get(name, np.nan) - a.get(name, np.nan)
            for a, b in zip(first.left_out, other.left_out, strict=True)
        ]
        gap = after[name] - before[name]
        margin = np.inf
        if is_enough and np.isfinite(gaps).all():  # or one group holds all of a class
            error = np.sqrt((groups - 1) * np.var(gaps) * share)
            margin = error * stdtrit(groups - 1, (1 + _CONFIDENCE) / 2)
        difference = pb.Difference(
            version=theirs.version, metric=name, difference=gap, lower=gap - margin, upper=gap + margin
        )
        if abs(gap) > margin:
            difference.better = theirs.version if (gap < 0) == (name in _LOWER_IS_BETTER) else ours.version
        differences.append(difference)
    return differences


def _verdict(
    first: pb.Evaluation, other: pb.Evaluation, differences: Sequence[pb.Difference], has_left_out: bool
) -> str:
    deciding = differences[0]
    scores = " against ".join(number(getattr(each.metrics, deciding.metric)) for each in (other, first))
    rows = counted(first.row_count, "new row" if has_left_out else "row")
    evidence = f"{_DECIDING[deciding.metric]} {scores} on {rows}"
    if deciding.better:
        outcome = "better" if deciding.better == other.version else "worse"
        verdict = f"{other.version} is {outcome} than {first.version}: {evidence}, which is more than noise."
    else:
        verdict = f"{other.version} cannot be told from {first.version}: {evidence}, which could be noise."
    if unknown := [each.version for each in (first, other) if not each.HasField("trained_row_count")]:
        verdict += f" Whether {' or '.join(dict.fromkeys(unknown))} was trained on these rows is unknown."
    return verdict


def _no_verdict(first: pb.Evaluation, other: pb.Evaluation, learners: Sequence[str], new_rows: int) -> str:
    share = f"all but {new_rows:,}" if new_rows else "all"
    return (
        f"No verdict on {other.version} against {first.version}: {' or '.join(learners)} was trained on "
        f"{share} of these rows, or on equal ones. It takes {_FEWEST_NEW_ROWS} rows that no version has seen."
    )
