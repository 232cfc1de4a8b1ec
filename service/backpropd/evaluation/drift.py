"""Sets counts of rows against a version's profile, column by column and on the predictions."""

import math
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from backprop import v1 as pb
from backprop.text import counted, number, percent, quoted, value_text
from backprop.wire import Array
from backpropd.evaluation.swaps import swaps
from backpropd.model.decisions import Decisions
from backpropd.model.decisions.profile import Channel
from backpropd.model.wording import finding, word
from backpropd.tables import Batch, FindingTally

_LARGE = 0.1  # a population stability index from which a shift is usually thought worth a look
_SURE = 4.0  # standard deviations. Many columns are checked, again and again.
_FEWEST_ROWS, _ENOUGH_ROWS = 20, 200


def measure(decisions: Decisions, batches: Iterable[Batch]) -> pb.Drift:
    """Raises FailedPrecondition if the version has no profile."""
    profile, tally = decisions.needed_profile(), FindingTally()
    counts = np.zeros(profile.size, np.int64)
    for batch in batches:
        profile.count(batch.inputs, decisions.model.predict(batch.inputs), counts)
        tally.add(batch)
    drift = report(decisions, counts)
    drift.findings.extend(tally.findings)
    return drift


def report(decisions: Decisions, counts: Array) -> pb.Drift:
    """`counts` is a sum of what `Profile.count` gave."""
    profile = decisions.needed_profile()
    observed, joint = (
        counts[: profile.expected.size].reshape(profile.expected.shape),
        counts[profile.expected.size :],
    )
    drift, channels = pb.Drift(row_count=int(observed[0].sum())), profile.channels()
    compared = [_compared(*each) for each in zip(channels, profile.expected, observed, strict=True)]
    inputs = len(channels) - len(profile.held_out)
    # A model is too sure of rows that it learnt from, and the fits that held rows out differ a little from
    # it. Its answers to new rows lie near one or the other.
    held_out = zip(compared[inputs:], channels[inputs:], profile.held_out, observed[inputs:], strict=True)
    for own, channel, then, now in held_out:
        drift.predictions.append(min(own, _compared(channel, then, now), key=_urgency))
    if drift.row_count >= _FEWEST_ROWS:
        for swap in swaps(profile, joint, [own.drifted for own in compared], drift.row_count, _LARGE):
            column, names = compared[swap.channel], _bin_names(channels[swap.channel])
            column.drifted, column.score = True, max(column.score, swap.score)
            column.message = (
                f"{names[swap.bins[0]]} and {names[swap.bins[1]]} look swapped: each goes with "
                f"{quoted(compared[swap.partner].name)} as the other did in training"
            )
    columns: dict[str, pb.ColumnDrift] = {}
    for own in compared[:inputs]:  # a number with remainders has two channels
        columns[own.name] = max(columns.get(own.name, own), own, key=_urgency)
    drift.columns.extend(sorted(columns.values(), key=lambda column: -column.score))
    if drift.row_count < _ENOUGH_ROWS:
        shown = "nothing" if drift.row_count < _FEWEST_ROWS else "only a large change"
        message = f"With {counted(drift.row_count, 'row')}, {shown} can be told from chance."
        drift.findings.append(finding("too_few_rows", message))
    return drift


def _urgency(column: pb.ColumnDrift) -> tuple[bool, float]:
    return column.drifted, column.score


def _compared(channel: Channel, then: Array, now: Array) -> pb.ColumnDrift:
    used = np.flatnonzero(then + now)
    then, now, names = then[used], now[used], _bin_names(channel)
    expected, observed = then / then.sum(), now / max(1, now.sum())
    column = pb.ColumnDrift(
        name=channel.field.name, bins=[names[place] for place in used], expected=expected, observed=observed
    )
    if now.sum() < _FEWEST_ROWS or len(used) < 2:
        return column
    noise, freedom = 1 / then.sum() + 1 / now.sum(), len(used) - 1
    # Half a row in every bin keeps an empty one from counting without end.
    terms = (observed - expected) * np.log((observed + noise / 2) / (expected + noise / 2))
    column.score = max(0, terms.sum() - freedom * noise)
    if column.score >= _LARGE and _surprise(np.array([then, now])) >= _SURE:
        grown = int(np.argmax(terms * (observed > expected)))
        column.drifted = True
        column.message = (
            f"{percent(observed[grown])} of these rows are {column.bins[grown]}, "
            f"against {percent(expected[grown])} in training"
        )
    return column


def _surprise(counts: Array) -> float:
    """The G-test of two rows of counts, in standard deviations by Wilson and Hilferty's cube root."""
    alike = np.outer(counts.sum(axis=1) / counts.sum(), counts.sum(axis=0))
    statistic, freedom = 2 * (counts * np.log(counts.clip(1e-9) / alike)).sum(), counts.shape[1] - 1
    variance = 2 / (9 * freedom)
    return float((math.cbrt(statistic / freedom) - 1 + variance) / math.sqrt(variance))


def _bin_names(channel: Channel) -> list[str]:
    field = channel.field
    if channel.edges is None:
        absent = "a plain number or blank" if field.remainders else "blank"
        return [absent, "rare or new", *map(quoted, channel.levels)]
    kind = "number" if channel.is_answer else word(pb.ColumnKind, field.kind)
    shown = [value_text(x, kind) for x in channel.edges.tolist()]
    if kind not in ("date", "time"):  # to as few digits as tell the edges apart
        rounded = ([number(x, digits) for x in channel.edges.tolist()] for digits in range(3, 18))
        shown = next(texts for texts in rounded if len(set(texts)) == len(set(channel.edges)))
    names = [f"{low} to {high}" for low, high in pairwise(shown)]
    last = int(channel.edges.argmax()) - 1
    if last > 0:  # the fences around the ordinary values would only puzzle
        names[0], names[last] = f"below {shown[1]}", f"above {shown[last]}"
    unit = " characters long" if kind == "text" else ""
    ordinary = (
        [name + unit for name in names] if last > 0 else ["within reach of the training range"] * len(names)
    )
    absent = "blank or not a number" if field.remainders else "blank"
    return [absent, "far below the training range", *ordinary, "far above the training range"]
