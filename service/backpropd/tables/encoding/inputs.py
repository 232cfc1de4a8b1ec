"""Learns the arrays that encode input columns. `backpropd.nn.features` documents and applies them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.encoding.chunks import chunks
from backpropd.tables.encoding.cycles import choose_cycles, with_cycles
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS, Frame

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, 2**14  # quantiles come from a sample
_COMMON = 3  # an embedded category with fewer rows shares its embedding with the other rare ones
_HUGE = 1e150  # its square is finite


def learn_inputs(
    frame: Frame, fields: Sequence[pb.Field], weights: Array, spec: pb.TrainingSpec
) -> tuple[dict[str, Array], Array]:
    """The encoding of `fields`, from the rows that have weight, and the scaled value of each of its knots."""
    number_fields = [field for field in fields if field.kind in NUMBER_KINDS]
    cycles = np.zeros((0, 2), np.int64)
    summary = _Summary(frame, fields, weights, cycles, spec)
    cycles = choose_cycles(number_fields, summary.high - summary.low)
    if len(cycles):
        summary = _Summary(frame, fields, weights, cycles, spec)

    columns = np.arange(len(summary.mean), dtype=np.int32)
    center, spread = _center_and_spread(summary, spec.scaling)
    varies = (summary.high > summary.low) & (spread > 1 / _HUGE)
    scale = np.ones_like(spread) if spec.scaling == pb.SCALING_RAW else varies / np.where(varies, spread, 1)

    bins = spec.bins if spec.embedding else 0
    knots = [_knots(summary, column, bins) for column in range(len(columns))] if bins else []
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


class _Summary:
    """Weighted statistics of the training rows, from one pass."""

    def __init__(
        self, frame: Frame, fields: Sequence[pb.Field], weights: Array, cycles: Array, spec: pb.TrainingSpec
    ) -> None:
        width = sum(field.kind in NUMBER_KINDS for field in fields) + 2 * len(cycles)
        starts = np.cumsum([0, *(len(field.levels) + 2 for field in fields if field.kind in CODE_KINDS)])
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.gaps = np.zeros(width, np.bool_)
        self.mean, self._mass, self._squares = np.zeros((3, width))
        counts = np.zeros(starts[-1])

        needs_quantiles = spec.scaling == pb.SCALING_ROBUST or (spec.embedding and spec.bins)
        wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)) if needs_quantiles else 0
        share, random = wanted / np.count_nonzero(weights), np.random.default_rng(0)
        sample, sample_weights = [], []
        for rows, numbers, codes in chunks(frame, fields):
            weight = weights[rows].astype(np.float64)
            if not weight.all():
                numbers, codes, weight = numbers[weight > 0], codes[weight > 0], weight[weight > 0]
            if not len(weight):
                continue
            values = with_cycles(numbers, cycles)
            picked = random.random(len(weight)) < share
            sample.append(values[picked])
            sample_weights.append(weight[picked])
            self._add(values, weight)
            np.add.at(counts, (codes + starts[:-1] + 2).ravel(), np.maximum(weight, 1).repeat(codes.shape[1]))

        self.counts = [counts[start:end] for start, end in pairwise(starts)]
        self.low, self.high = (np.where(self._mass > 0, end, 0) for end in (self.low, self.high))
        self.deviation = np.sqrt(self._squares / np.where(self._mass > 0, self._mass, 1))
        self._sort(np.concatenate(sample).T.copy(), np.concatenate(sample_weights))

    def _add(self, values: Array, weight: Array) -> None:
        low, high, mass = values.min(axis=0), values.max(axis=0), np.full(values.shape[1], weight.sum())
        if not np.all((low > -_HUGE) & (high < _HUGE)):
            values.clip(-_HUGE, _HUGE, out=values)
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            missing = np.isnan(values)
            self.gaps |= missing.any(axis=0)
            values[missing], mass = 0, np.einsum("i,ij->j", weight, ~missing)
        else:
            missing = None
        self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)

        # Chan's update joins this chunk's mean and squared deviations to those so far, without cancellation.
        mean = np.einsum("i,ij->j", weight, values) / np.where(mass > 0, mass, 1)
        values -= mean
        if missing is not None:
            values[missing] = 0
        values *= values
        part = mass / np.where(mass > 0, self._mass + mass, 1)
        self._squares += np.einsum("i,ij->j", weight, values) + (mean - self.mean) ** 2 * self._mass * part
        self.mean += (mean - self.mean) * part
        self._mass += mass

    def _sort(self, columns: Array, weights: Array) -> None:
        columns.clip(-_HUGE, _HUGE, out=columns)
        if np.all(weights == weights[:1]):
            self._sorted, self._running = np.sort(columns), np.broadcast_to(weights.cumsum(), columns.shape)
        else:
            order = np.argsort(columns, kind="stable")
            self._sorted, self._running = np.take_along_axis(columns, order, 1), weights[order].cumsum(axis=1)
        self._present = np.count_nonzero(~np.isnan(columns), axis=1)

    def quantiles(self, column: int, shares: Array) -> Array:
        """The first values at which these shares of the weight are reached."""
        running = self._running[column, : self._present[column]]
        if not len(running):
            return np.full(len(shares), self.mean[column])
        found: Array = self._sorted[column, running.searchsorted(shares * running[-1] * (1 - 1e-12))]
        return found


def _center_and_spread(summary: _Summary, scaling: pb.Scaling) -> tuple[Array, Array]:
    if scaling != pb.SCALING_ROBUST:
        return summary.mean * (scaling == pb.SCALING_STANDARD), summary.deviation
    shares = np.array([0.25, 0.5, 0.75])
    quartiles = [summary.quantiles(column, shares) for column in range(len(summary.mean))]
    first, median, third = np.reshape(quartiles, (-1, 3)).T
    # A column that is mostly one value, such as a pixel near the edge, has no interquartile range.
    return median, np.where(third > first, third - first, (summary.high - summary.low) / 2)


def _knots(summary: _Summary, column: int, bins: int) -> Array:
    inner = summary.quantiles(column, np.arange(1, bins) / bins)
    return np.unique([summary.low[column], *inner, summary.high[column]])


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
