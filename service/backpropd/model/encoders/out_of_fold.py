"""A sample of the training rows, in folds, on which encoders find out what is worth encoding."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.disclosure import hides_a_row
from backpropd.model.training_data.encoded_target import encode_targets
from backpropd.model.training_data.rows import TrainingRows

FOLDS = 10
MOST_ROWS, _MOST_CELLS = 2**18, 2**23
_PRIOR_ROWS = 2  # a mean over few rows is drawn to the whole table's, as if by so many more


class OutOfFoldSample:
    def __init__(self, rows: TrainingRows, fields: Sequence[pb.Field]) -> None:
        used, random = np.flatnonzero(rows.weights > 0), np.random.default_rng(0)
        most = min(MOST_ROWS, _MOST_CELLS // max(1, len(rows.signature.inputs)))
        if len(used) > most:
            used = np.sort(random.choice(used, most, replace=False))
        self.rows, self.frame = used, gather(rows.frame, fields, used)
        self.weights = rows.weights[used] / rows.weights[used].mean(dtype=np.float64)
        signal = encode_targets([values[used] for values in rows.targets], self.weights)
        self.signal = signal - np.average(signal, axis=0, weights=self.weights)
        # Rows that would give each other away share a fold.
        _, groups = np.unique(used if rows.groups is None else rows.groups[used], return_inverse=True)
        self.folds = (random.permutation(groups.max() + 1) % FOLDS)[groups]

    def sums(self, places: Array, signal: Array, count: int = 0) -> Array:
        """[places, 1 + signals]: the weight of the rows in each place, and their weighted signal."""
        columns = [self.weights, *(self.weights * column for column in signal.T)]
        return np.column_stack([np.bincount(places, column, count) for column in columns])

    def from_other_folds(self, keys: Array, signal: Array) -> Array:
        """For each row, the `statistics` of the rows that have its key and lie in other folds."""
        places = np.unique(keys, return_inverse=True)[1]
        cells = places * FOLDS + self.folds
        return statistics(self.sums(places, signal)[places] - self.sums(cells, signal)[cells])

    def enough_in_other_folds(self, keys: Array) -> Array:
        """For each row, whether the rows behind `from_other_folds` are enough to hide one."""
        places = np.unique(keys, return_inverse=True)[1]
        cells = places * FOLDS + self.folds
        sums = (
            self.sums(places, self.weights[:, None])[places] - self.sums(cells, self.weights[:, None])[cells]
        )
        return hides_a_row(*sums.T)

    def power(self, signal: Array) -> float:
        return float(np.einsum("i,ij,ij->", self.weights, signal, signal))


class Predictors:
    """[rows, any] values, through which straight lines are fitted to signals whose weighted mean is 0."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values, self._weights = values, weights
        self._mean = weights @ values / weights.sum()
        centred = values - self._mean
        self._inverse = np.linalg.pinv(centred.T * weights @ centred, 1e-9)

    def explained(self, signal: Array) -> Array:
        """The part of the signal that the line accounts for."""
        part: Array = (self.values - self._mean) @ (self._inverse @ self._products(signal))
        return part

    def gain(self, signal: Array) -> float:
        """The `OutOfFoldSample.power` of that part."""
        products = self._products(signal)
        return float((products * (self._inverse @ products)).sum())

    def _products(self, signal: Array) -> Array:
        return np.asarray(signal.T * self._weights @ self.values).T


def statistics(sums: Array) -> Array:
    """From `sums`: log(1 + how many rows there are), and their mean signal. No rows give zeros."""
    weight = sums[:, :1].clip(0)
    return np.hstack([np.log1p(weight), sums[:, 1:] / (weight + _PRIOR_ROWS)])
