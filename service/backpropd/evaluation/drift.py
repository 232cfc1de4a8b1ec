"""Compares counts of rows with a version's profile, column by column and on the predictions.

Rows are judged against the nearest histogram that the training table's own periods make ordinary.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, number, percent, quoted, value_text
from backprop.wire import Array
from backpropd.model.decisions import Decisions
from backpropd.model.decisions.profile import Histogram
from backpropd.model.wording import finding
from backpropd.tables import Batch, FindingTotals

_LARGE_PSI = 0.1  # a population stability index from which a shift is usually thought worth a look
_LEAST_Z_SCORE = 4.0  # standard deviations: high, because many columns are tested repeatedly
_FEWEST_ROWS = 20
_ENOUGH_ROWS = 200
_FEWEST_BITS = 0.25
_MAX_PSI = 1.0  # a column that has changed so much has changed altogether
_NAMED_SHARE = 0.1  # of the weightiest column's drift
_NOTICED_SHARE = 0.01  # of the rows
_LOG_SCALE = 30.0  # bounds the logarithm of the scale that `_nearest` seeks
_BISECTIONS = 20
_NEW = 1  # the bin of codes that training never saw


class _Training(NamedTuple):
    """One histogram of the training rows, with each bin's range over the table's periods."""

    counts: Array
    least_shares: Array
    greatest_shares: Array


def measure(decisions: Decisions, batches: Iterable[Batch]) -> pb.Drift:
    """Raises FailedPrecondition if the version has no profile."""
    profile = decisions.needed_profile()
    read_findings = FindingTotals()
    counts = np.zeros(profile.size, np.int64)
    for batch in batches:
        profile.count(batch.inputs, decisions.model.predict(batch.inputs), counts)
        read_findings.add(batch)
    drift = report(decisions, counts)
    drift.findings.extend(read_findings.findings)
    return drift


def report(decisions: Decisions, counts: Array) -> pb.Drift:
    """`counts` is a sum of what `Profile.count` gave."""
    profile = decisions.needed_profile()
    observed = counts.reshape(profile.expected.shape)
    drift = pb.Drift(row_count=int(observed[0].sum()))
    histograms = profile.histograms()
    training = list(map(_Training, profile.expected, profile.least_shares, profile.greatest_shares))
    compared = [_compared(*each) for each in zip(histograms, training, observed, strict=True)]
    inputs = len(histograms) - len(profile.held_out)
    # In-sample answers are overconfident, and out-of-fold ones come from slightly different models. Answers
    # to new rows resemble one or the other, so the closer of the two counts.
    for index, out_of_fold in enumerate(profile.held_out, inputs):
        shares = out_of_fold / out_of_fold.sum()
        other = _compared(histograms[index], _Training(out_of_fold, shares, shares), observed[index])
        drift.predictions.append(min(compared[index], other, key=_urgency))
    columns: dict[str, pb.ColumnDrift] = {}
    for own in compared[:inputs]:  # a number with remainders has two histograms
        columns[own.name] = max(columns.get(own.name, own), own, key=_urgency)
    drift.columns.extend(sorted(columns.values(), key=lambda column: -column.score))
    drift.findings.extend(_alarm(drift, profile.reliance))
    if drift.row_count < _ENOUGH_ROWS:
        shown = "nothing" if drift.row_count < _FEWEST_ROWS else "only a large change"
        message = f"With {counted(drift.row_count, 'row')}, {shown} can be told from chance."
        drift.findings.append(finding("too_few_rows", message))
    return drift


def _alarm(drift: pb.Drift, reliance: Mapping[str, float]) -> Iterator[pb.Finding]:
    """Drift is serious if the model leans on the columns, or if its answers have drifted with them.

    The second catches a column that mattered little in training only because it rarely varied.
    """
    drifted = [column for column in drift.columns if column.drifted]
    weights = {column.name: reliance[column.name] * min(column.score, _MAX_PSI) for column in drifted}
    moves_answers = drifted and any(target.drifted for target in drift.predictions)
    if moves_answers or sum(weights.values()) >= _LARGE_PSI:
        least = _NAMED_SHARE * max(weights.values())
        names = sorted((name for name in weights if weights[name] >= least), key=lambda name: -weights[name])
        message = f"The drift of {quoted(*names)} matters: the model's score may not hold for these rows."
        yield finding("serious_drift", message, names, serious=True)


def _urgency(column: pb.ColumnDrift) -> tuple[bool, float]:
    return column.drifted, column.score


def _compared(histogram: Histogram, training: _Training, current: Array) -> pb.ColumnDrift:
    if histogram.groups:
        training = _with_returning_codes(training, histogram.groups)
    used = np.flatnonzero(training.counts + current)
    trained = training.counts[used]
    current = current[used]
    names = _bin_names(histogram)
    expected = trained / trained.sum()
    observed = current / max(1, current.sum())
    column = pb.ColumnDrift(
        name=histogram.field.name, bins=[names[place] for place in used], expected=expected, observed=observed
    )
    if current.sum() < _FEWEST_ROWS or len(used) < 2:
        return column
    noise = 1 / trained.sum() + 1 / current.sum()
    freedom = len(used) - 1
    least = training.least_shares[used]
    greatest = training.greatest_shares[used]
    ordinary = _nearest(observed + noise * expected, least, greatest)
    # Additive smoothing keeps the term of an empty bin finite.
    terms = (observed - ordinary) * np.log((observed + noise / 2) / (ordinary + noise / 2))
    column.score = max(0, terms.sum() - freedom * noise) / _information(expected)
    if (
        column.score >= _LARGE_PSI
        and _g_test(np.array([ordinary * trained.sum(), current])) >= _LEAST_Z_SCORE
    ):
        column.drifted = True
        column.message = _message(column, terms, least, greatest)
    return column


def _with_returning_codes(training: _Training, groups: int) -> _Training:
    """Fewer new codes than expected is no drift. The table's own rare codes then fill the last bins."""
    least = training.least_shares.copy()
    greatest = training.greatest_shares.copy()
    greatest[-groups:] += least[_NEW] / groups
    least[_NEW] = 0
    return _Training(training.counts, least, greatest)


def _message(column: pb.ColumnDrift, terms: Array, least: Array, greatest: Array) -> str:
    """About the bin that grew furthest beyond its range or, if none did, the one that shrank furthest."""
    observed = np.array(column.observed)
    has_grown = (observed > greatest).any()
    place = int(np.argmax(np.where(observed > greatest if has_grown else observed < least, terms, 0)))
    expected = column.expected[place]
    message = (
        f"{percent(observed[place])} of these rows are {column.bins[place]}, "
        f"against {percent(expected)} in training"
    )
    bound = greatest[place] if has_grown else least[place]
    if abs(bound - expected) < _NOTICED_SHARE:
        return message
    return f"{message} and at {'most' if has_grown else 'least'} {percent(bound)} in any of its periods"


def _nearest(shares: Array, least: Array, greatest: Array) -> Array:
    """The distribution within these bounds that is most like `shares`: those scaled, and then clipped."""
    if np.array_equal(least, greatest):
        return least
    low = -_LOG_SCALE
    high = _LOG_SCALE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        nearest = (shares * math.exp(middle)).clip(least, greatest)
        if nearest.sum() < 1:
            low = middle
        else:
            high = middle
    return np.asarray(nearest / nearest.sum())


def _information(expected: Array) -> float:
    """The entropy in bits, up to 1. To a rare flag, a few more rows in a hundred are a large change."""
    shares = expected[expected > 0]
    return float(np.clip(-(shares * np.log2(shares)).sum(), _FEWEST_BITS, 1))


def _g_test(counts: Array) -> float:
    """The G-test of two rows of counts, in standard deviations by Wilson and Hilferty's cube root."""
    expected = np.outer(counts.sum(axis=1) / counts.sum(), counts.sum(axis=0))
    statistic = 2 * (counts * np.log(counts.clip(1e-9) / expected.clip(1e-9))).sum()
    freedom = counts.shape[1] - 1
    variance = 2 / (9 * freedom)
    return float((math.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance))


def _bin_names(histogram: Histogram) -> list[str]:
    has_remainders = bool(histogram.field.remainders)
    if histogram.edges is None:
        blank = "a plain number or blank" if has_remainders else "blank"
        groups = [f"in group {place + 1} of the rarer values" for place in range(histogram.groups)]
        return [blank, "new" if groups else "rare or new", *map(quoted, histogram.levels), *groups]
    blank = "blank or not a number" if has_remainders else "blank"
    ranges = _range_names(histogram.edges, histogram.kind, histogram.unit)
    below = "in words that training hardly saw" if histogram.unit else "far below the training range"
    return [blank, below, *ranges, "far above the training range"]


def _range_names(edges: Array, kind: str, unit: str) -> list[str]:
    last = int(edges.argmax()) - 1
    if last <= 0:
        return ["within reach of the training range"] * (len(edges) - 1)
    if kind == "number":  # with as few digits as tell the edges apart
        rounded = ([number(x, digits) for x in edges.tolist()] for digits in range(3, 18))
        shown = next(texts for texts in rounded if len(set(texts)) == len(set(edges)))
    else:
        shown = [value_text(x, kind) for x in edges.tolist()]
    names = [f"{low} to {high}" for low, high in pairwise(shown)]
    # The outer edges are outlier limits, which would mean nothing to a reader.
    names[0] = f"below {shown[1]}"
    names[last] = f"above {shown[last]}"
    return [f"{name} {unit}" if unit else name for name in names]
