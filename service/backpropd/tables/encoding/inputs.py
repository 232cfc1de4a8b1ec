"""Learns the arrays that encode input columns. `backpropd.nn.features` documents and applies them."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.encoding.cycles import choose_cycles
from backpropd.tables.encoding.knots import choose_knots
from backpropd.tables.encoding.summary import HUGE, Summary
from backpropd.tables.frame import NUMBER_KINDS, Frame

_COMMON = 3  # an embedded category with fewer rows shares its embedding with the other rare ones
_MOST_SIGNALS = 8


def learn_inputs(
    frame: Frame, fields: Sequence[pb.Field], targets: Sequence[Array], weights: Array, spec: pb.TrainingSpec
) -> tuple[dict[str, Array], Array]:
    """The encoding of `fields`, from the rows that have weight, and the scaled value of each of its knots."""
    number_fields = [field for field in fields if field.kind in NUMBER_KINDS]
    cycles = np.zeros((0, 2), np.int64)
    summary = Summary(frame, fields, weights, cycles, spec)
    cycles = choose_cycles(number_fields, summary.high - summary.low)
    if len(cycles):
        summary = Summary(frame, fields, weights, cycles, spec)

    columns = np.arange(len(summary.mean), dtype=np.int32)
    center, spread = _center_and_spread(summary, spec.scaling)
    varies = (summary.high > summary.low) & (spread > 1 / HUGE)
    scale = np.ones_like(spread) if spec.scaling == pb.SCALING_RAW else varies / np.where(varies, spread, 1)

    knots = _all_knots(summary, targets, spec.bins) if spec.embedding and spec.bins else []
    curved = np.array([column for column, places in enumerate(knots) if len(places) > 2], np.int32)
    scaled = np.setdiff1d(columns, curved)
    lookups = _lookups(summary.counts, _COMMON if spec.embedding else 1)
    encoding = {
        "cycles": cycles,
        "soft": np.array([spec.scaling == pb.SCALING_ROBUST]),
        "scaled": scaled,
        "fill": (center if spec.scaling == pb.SCALING_ROBUST else summary.mean)[scaled],
        "center": center[scaled],
        "scale": scale[scaled],
        "flagged": scaled[summary.gaps[scaled] & (scaled < len(number_fields))],
        "curved": curved,
        "knots": np.concatenate([[], *(knots[column] for column in curved)]),
        "knot_starts": np.cumsum([0, *(len(knots[column]) for column in curved)], dtype=np.int32),
        "lookup": np.concatenate([np.zeros(0, np.int32), *lookups]),
        "lookup_starts": np.cumsum([0, *map(len, lookups)], dtype=np.int32),
    }
    owners = np.repeat(curved, np.diff(encoding["knot_starts"]))
    return encoding, (encoding["knots"] - center[owners]) * scale[owners]


def _center_and_spread(summary: Summary, scaling: pb.Scaling) -> tuple[Array, Array]:
    if scaling != pb.SCALING_ROBUST:
        return summary.mean * (scaling == pb.SCALING_STANDARD), summary.deviation
    quartiles = [summary.quartiles(column) for column in range(len(summary.mean))]
    first, median, third = np.reshape(quartiles, (-1, 3)).T
    # A column that is mostly one value, such as a pixel near the edge, has no interquartile range.
    return median, np.where(third > first, third - first, (summary.high - summary.low) / 2)


def _all_knots(summary: Summary, targets: Sequence[Array], bins: int) -> list[Array]:
    signal, knots = _signal([values[summary.sampled] for values in targets], summary.sample_weights), []
    for column in range(len(summary.mean)):
        values, order = summary.ascending(column)
        inner = choose_knots(values, summary.sample_weights[order], signal[order], bins)
        knots.append(np.unique([summary.low[column], *inner, summary.high[column]]))
    return knots


def _signal(targets: Sequence[Array], weights: Array) -> Array:
    """A few columns of like scale that tell the targets apart: values, or whether a row is of a class."""
    columns: list[Array] = []
    for values in targets[:_MOST_SIGNALS]:
        if values.dtype.kind == "f":
            shrunk = values / (abs(values).max(initial=0) or 1)
            spread = np.average((shrunk - np.average(shrunk, weights=weights)) ** 2, weights=weights)
            columns.append(shrunk / (np.sqrt(spread) or 1))
        else:
            groups = values % _MOST_SIGNALS
            columns += [groups == group for group in range(int(groups.max() < 2), max(2, groups.max() + 1))]
    return np.column_stack(columns).astype(np.float64)


def _lookups(counts: Sequence[Array], common: int) -> list[Array]:
    """A table row for each common category, and one for each column's rare and unseen ones together."""
    lookups, rows = [], 0
    for count in counts:
        own = count >= (common if np.count_nonzero(count) > 32 else 1)
        lookup = np.where(own, rows + own.cumsum() - 1, -1).astype(np.int32)
        rows += int(own.sum())
        if count[~own].any():
            lookup[~own] = rows
            rows += 1
        lookups.append(lookup)
    return lookups
