"""Learns and checks the arrays that encode channels. `backpropd.nn.features` documents and applies them."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.inputs.knots import choose_knots, distinct_knots
from backpropd.model.inputs.summary import HUGE, Summary
from backpropd.model.stored import Tensors, array, require, within
from backpropd.model.training_data.disclosure import FEWEST_ROWS, SMALL_TABLE
from backpropd.model.training_data.encoded_target import encode_targets
from backpropd.nn.features import Features


def learn_features(
    summary: Summary, flags_gaps: Array, targets: Sequence[Array], spec: pb.TrainingSpec
) -> tuple[Features, Array]:
    """The arrays, and the scaled value of each of their knots."""
    columns = np.arange(len(summary.mean), dtype=np.int32)
    center, spread = _center_and_spread(summary, spec.scaling)
    varies = (summary.high > summary.low) & (spread > 1 / HUGE)
    scale = np.ones_like(spread) if spec.scaling == pb.SCALING_RAW else varies / np.where(varies, spread, 1)

    knots = _all_knots(summary, targets, spec.bins) if spec.embedding and spec.bins else []
    curved = np.array([column for column, places in enumerate(knots) if len(places) > 2], np.int32)
    scaled = np.setdiff1d(columns, curved)
    lookups = _lookups(summary.counts, FEWEST_ROWS if spec.embedding else 1)
    features = Features(
        soft=np.array([spec.scaling == pb.SCALING_ROBUST]),
        scaled=scaled,
        fill=(center if spec.scaling == pb.SCALING_ROBUST else summary.mean)[scaled],
        center=center[scaled],
        scale=scale[scaled],
        flagged=scaled[(summary.gaps & flags_gaps)[scaled]],
        curved=curved,
        knots=np.concatenate([[], *(knots[column] for column in curved)]),
        knot_starts=np.cumsum([0, *(len(knots[column]) for column in curved)], dtype=np.int32),
        lookup=np.concatenate([np.zeros(0, np.int32), *lookups]),
        lookup_starts=np.cumsum([0, *map(len, lookups)], dtype=np.int32),
    )
    owners = np.repeat(curved, np.diff(features.knot_starts))
    return features, (features.knots - center[owners]) * scale[owners]


def load_features(tensors: Tensors, numbers: int, level_counts: Sequence[int]) -> Features:
    kinds = dict.fromkeys(("fill", "center", "scale", "knots"), "f8") | {"soft": "?"}
    own = Features(
        *(array(tensors, f"inputs.{name}", kinds.get(name, "i4")).copy() for name in Features._fields)
    )
    require(own.soft.shape == (1,), "inputs.soft")
    require(len(own.scaled) == len(own.fill) == len(own.center) == len(own.scale), "inputs.scaled")
    require(np.array_equal(np.sort(np.r_[own.scaled, own.curved]), np.arange(numbers)), "inputs.scaled")
    require((np.diff(own.scaled) > 0).all() and within(own.flagged, 0, numbers), "inputs.flagged")

    starts = own.knot_starts.astype(np.int64)
    require(
        len(starts) == len(own.curved) + 1 and (starts[0], starts[-1]) == (0, len(own.knots)), "inputs.knots"
    )
    require(within(np.diff(starts), 2, 2**16) and within(own.knots, -1e300, 1e300), "inputs.knots")
    require(np.delete(np.diff(own.knots) > 0, starts[1:-1] - 1).all(), "inputs.knots")
    sizes = [count + 2 for count in level_counts]
    require(np.array_equal(own.lookup_starts, np.cumsum([0, *sizes])), "inputs.lookup_starts")
    rows = np.unique(own.lookup[own.lookup != -1])
    require(len(own.lookup) == sum(sizes) and np.array_equal(rows, np.arange(len(rows))), "inputs.lookup")
    return own


def _center_and_spread(summary: Summary, scaling: pb.Scaling) -> tuple[Array, Array]:
    if scaling != pb.SCALING_ROBUST:
        center = summary.mean if scaling == pb.SCALING_STANDARD else 0 * summary.mean
        return center, summary.deviation
    quartiles = [summary.quartiles(column) for column in range(len(summary.mean))]
    first, median, third = np.reshape(quartiles, (-1, 3)).T
    # A column that is mostly one value, such as a pixel near the edge, has no interquartile range.
    return median, np.where(third > first, third - first, (summary.high - summary.low) / 2)


def _all_knots(summary: Summary, targets: Sequence[Array], bins: int) -> list[Array]:
    encoded_targets = encode_targets([values[summary.sampled] for values in targets], summary.sample_weights)
    knots = []
    for column in range(len(summary.mean)):
        values, order = summary.ascending(column)
        inner = choose_knots(values, summary.sample_weights[order], encoded_targets[order], bins)
        knots.append(distinct_knots([summary.low[column], *inner, summary.high[column]]))
    return knots


def _lookups(counts: Sequence[Array], common: int) -> list[Array]:
    """A table row for each common category, and one for each column's rare and unseen ones together.

    An embedding that was learnt from too few rows would disclose their targets, so those get none.
    """
    lookups = []
    rows = 0
    for count in counts:
        least = common if count.sum() > SMALL_TABLE or np.count_nonzero(count) > 32 else 1
        own = count >= least
        lookup = np.where(own, rows + own.cumsum() - 1, -1).astype(np.int32)
        rows += int(own.sum())
        if count[~own].sum() >= least:
            lookup[~own] = rows
            rows += 1
        lookups.append(lookup)
    return lookups
