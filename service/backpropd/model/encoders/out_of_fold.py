"""A sample of the training rows, in folds, on which encoders find out what is worth encoding."""

from collections.abc import Sequence

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.training_data.chunks import gather
from backpropd.model.training_data.encoded_target import encode_targets
from backpropd.model.training_data.rows import TrainingRows

FOLDS = 10
MAX_ROWS = 2**18
_MAX_CELLS = 2**23
_PRIOR_ROWS = 2  # shrinks a mean towards the whole table's, with the weight of so many rows


class OutOfFoldSample:
    def __init__(self, rows: TrainingRows, fields: Sequence[pb.Field]) -> None:
        used = np.flatnonzero(rows.weights > 0)
        random = np.random.default_rng(0)
        most = min(MAX_ROWS, _MAX_CELLS // max(1, len(rows.signature.inputs)))
        if len(used) > most:
            used = np.sort(random.choice(used, most, replace=False))
        self.rows = used
        self.frame = gather(rows.frame, fields, used)
        self.weights = rows.weights[used] / rows.weights[used].mean(dtype=np.float64)
        encoded_targets = encode_targets([values[used] for values in rows.targets], self.weights)
        self.encoded_targets = encoded_targets - np.average(encoded_targets, axis=0, weights=self.weights)
        # Rows that would leak each other's targets share a fold.
        _, groups = np.unique(used if rows.groups is None else rows.groups[used], return_inverse=True)
        self.folds = (random.permutation(groups.max() + 1) % FOLDS)[groups]

    def sums(self, places: Array, encoded_targets: Array, count: int = 0) -> Array:
        """[places, 1 + columns]: the weight of the rows in each place, and their weighted sums."""
        columns = [self.weights, *(self.weights * column for column in encoded_targets.T)]
        return np.column_stack([np.bincount(places, column, count) for column in columns])

    def from_other_folds(self, keys: Array, encoded_targets: Array) -> Array:
        """For each row, the `statistics` of the rows that have its key and lie in other folds."""
        return statistics(self.sums_of_other_folds(keys, encoded_targets))

    def sums_of_other_folds(self, keys: Array, encoded_targets: Array) -> Array:
        """For each row, the `sums` of those rows. Keys are integers from 0."""
        places = keys if keys.max() < len(keys) else np.unique(keys, return_inverse=True)[1]
        cells = places * FOLDS + self.folds
        return np.asarray(
            self.sums(places, encoded_targets)[places] - self.sums(cells, encoded_targets)[cells]
        )

    def sum_of_squares(self, encoded_targets: Array) -> float:
        return float(np.einsum("i,ij,ij->", self.weights, encoded_targets, encoded_targets))


class LeastSquares:
    """Weighted least squares on [rows, any] regressors, for targets whose weighted mean is 0."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values = values
        self._weights = weights
        self._mean = weights @ values / weights.sum()
        centred = values - self._mean
        self._inverse = np.linalg.pinv(centred.T * weights @ centred, 1e-9)

    def explained(self, encoded_targets: Array) -> Array:
        """The fitted values."""
        part: Array = (self.values - self._mean) @ (self._inverse @ self._products(encoded_targets))
        return part

    def gain(self, encoded_targets: Array) -> float:
        """The explained sum of squares."""
        products = self._products(encoded_targets)
        return float((products * (self._inverse @ products)).sum())

    def _products(self, encoded_targets: Array) -> Array:
        return np.asarray(encoded_targets.T * self._weights @ self.values).T


def statistics(sums: Array) -> Array:
    """From `sums`: log(1 + how many rows there are), and their shrunk mean target. No rows give zeros."""
    weight = sums[:, :1].clip(0)
    return np.hstack([np.log1p(weight), sums[:, 1:] / (weight + _PRIOR_ROWS)])
