"""Weighted statistics of a table's channels from one pass, and a sample for their quantiles."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.tables.row_major import reduce_columns

HUGE = 1e150  # its square is finite
_SAMPLE_CELLS = 2**22
_SAMPLE_ROWS = 2**14
_QUARTERS = np.array([0.25, 0.5, 0.75])


class Summary:
    """Of the rows that have weight. In the sample, the lightest row weighs 1."""

    def __init__(
        self,
        chunks: Iterable[tuple[slice, Array, Array]],
        width: int,
        level_counts: Sequence[int],
        weights: Array,
        spec: pb.TrainingSpec,
    ) -> None:
        """`chunks` has runs of rows, with their `width` numbers, which are overwritten, and their codes."""
        self._starts = np.cumsum([0, *(count + 2 for count in level_counts)])
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)
        self.gaps = np.zeros(width, np.bool_)
        self.mean, self._mass, self._squares = np.zeros((3, width))
        self._counts = np.zeros(self._starts[-1])
        self.counts = [self._counts[start:end] for start, end in pairwise(self._starts)]

        needs_quantiles = spec.scaling == pb.SCALING_ROBUST or (spec.embedding and spec.bins)
        wanted = min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)) if needs_quantiles else 0
        share = wanted / np.count_nonzero(weights)
        random = np.random.default_rng(0)
        sample = []
        sampled = []
        for rows, values, codes in chunks:
            weight = weights[rows].astype(np.float64)
            if not weight.all():
                values = values[weight > 0]
                codes = codes[weight > 0]
                weight = weight[weight > 0]
            if not len(weight):
                continue
            picked = random.random(len(weight)) < share
            sample.append(values[picked])
            sampled.append(rows.start + np.flatnonzero(weights[rows])[picked])
            self.add(values, codes, weight)

        self._sample = np.ascontiguousarray(np.concatenate(sample).T).clip(-HUGE, HUGE)
        self.sampled = np.concatenate(sampled)
        in_sample = weights[self.sampled].astype(np.float64)
        self.sample_weights = in_sample / max(in_sample.min(initial=np.inf), 1e-6 * in_sample.max(initial=0))

    @cached_property
    def low(self) -> Array:
        return np.where(self._mass > 0, self._low, 0)

    @cached_property
    def high(self) -> Array:
        return np.where(self._mass > 0, self._high, 0)

    @property
    def deviation(self) -> Array:
        return np.asarray(np.sqrt(self._squares / np.where(self._mass > 0, self._mass, 1)))

    def add(self, values: Array, codes: Array, weight: Array) -> None:
        """Counts rows in all but the sample. Call it before any statistic is read."""
        places = (codes + self._starts[:-1] + 2).ravel()
        np.add.at(self._counts, places, np.maximum(weight, 1).repeat(codes.shape[1]))

        low, high = reduce_columns(np.minimum, values), reduce_columns(np.maximum, values)
        mass = np.full(values.shape[1], weight.sum())
        if not np.all((low > -HUGE) & (high < HUGE)):
            values.clip(-HUGE, HUGE, out=values)
            low, high = reduce_columns(np.fmin, values), reduce_columns(np.fmax, values)
            missing = np.isnan(values)
            self.gaps |= reduce_columns(np.logical_or, missing)
            values[missing] = 0
            mass = np.einsum("i,ij->j", weight, ~missing)
        else:
            missing = None
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)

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

    def ascending(self, column: int) -> tuple[Array, Array]:
        """The values that a column has in the sample, in order, and their places in the sample."""
        values = self._sample[column]
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        return values[order], order

    def quartiles(self, column: int) -> Array:
        """The first values at which a quarter, a half and three quarters of the weight are reached."""
        values, order = self.ascending(column)
        if not len(values):
            return np.full(3, self.mean[column])
        running = self.sample_weights[order].cumsum()
        found: Array = values[running.searchsorted(_QUARTERS * running[-1] * (1 - 1e-12))]
        return found
