"""Compares counts of rows with a version's profile, column by column and on the predictions."""

import math
from collections.abc import Iterable
from itertools import pairwise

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
    compared = [_compared(*each) for each in zip(histograms, profile.expected, observed, strict=True)]
    inputs = len(histograms) - len(profile.held_out)
    # In-sample answers are overconfident, and out-of-fold ones come from slightly different models. Answers
    # to new rows resemble one or the other, so the closer of the two counts.
    for index, out_of_fold in enumerate(profile.held_out, inputs):
        other = _compared(histograms[index], out_of_fold, observed[index])
        drift.predictions.append(min(compared[index], other, key=_urgency))
    columns: dict[str, pb.ColumnDrift] = {}
    for own in compared[:inputs]:  # a number with remainders has two histograms
        columns[own.name] = max(columns.get(own.name, own), own, key=_urgency)
    drift.columns.extend(sorted(columns.values(), key=lambda column: -column.score))
    if drift.row_count < _ENOUGH_ROWS:
        shown = "nothing" if drift.row_count < _FEWEST_ROWS else "only a large change"
        message = f"With {counted(drift.row_count, 'row')}, {shown} can be told from chance."
        drift.findings.append(finding("too_few_rows", message))
    return drift


def _urgency(column: pb.ColumnDrift) -> tuple[bool, float]:
    return column.drifted, column.score


def _compared(histogram: Histogram, trained: Array, current: Array) -> pb.ColumnDrift:
    used = np.flatnonzero(trained + current)
    trained = trained[used]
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
    # Additive smoothing keeps the term of an empty bin finite.
    terms = (observed - expected) * np.log((observed + noise / 2) / (expected + noise / 2))
    column.score = max(0, terms.sum() - freedom * noise)
    if column.score >= _LARGE_PSI and _g_test(np.array([trained, current])) >= _LEAST_Z_SCORE:
        grown = int(np.argmax(np.where(observed > expected, terms, 0)))
        column.drifted = True
        column.message = (
            f"{percent(observed[grown])} of these rows are {column.bins[grown]}, "
            f"against {percent(expected[grown])} in training"
        )
    return column


def _g_test(counts: Array) -> float:
    """The G-test of two rows of counts, in standard deviations by Wilson and Hilferty's cube root."""
    expected = np.outer(counts.sum(axis=1) / counts.sum(), counts.sum(axis=0))
    statistic = 2 * (counts * np.log(counts.clip(1e-9) / expected)).sum()
    freedom = counts.shape[1] - 1
    variance = 2 / (9 * freedom)
    return float((math.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance))


def _bin_names(histogram: Histogram) -> list[str]:
    has_remainders = bool(histogram.field.remainders)
    if histogram.edges is None:
        blank = "a plain number or blank" if has_remainders else "blank"
        return [blank, "rare or new", *map(quoted, histogram.levels)]
    blank = "blank or not a number" if has_remainders else "blank"
    ranges = _range_names(histogram.edges, histogram.kind, histogram.unit)
    return [blank, "far below the training range", *ranges, "far above the training range"]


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
