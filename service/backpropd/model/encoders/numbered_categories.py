"""Small whole numbers whose order tells nothing, such as stores 1 to 45.

Their embedding already has a value for each. What makes them categories is that a new number is unseen: it is
answered like a blank, and not like its neighbour, and it is reported.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from backprop.wire import Array
from backpropd.model.encoders.out_of_fold import OutOfFoldSample
from backpropd.model.stored import Tensors, array, require, within

if TYPE_CHECKING:
    from backpropd.model.onnx.graph import Value

_NAME = "inputs.numbered_categories"  # int64 [any, 2], ascending: a number column, and one of its values
_FEWEST_VALUES = 8
_MAX_VALUES = 256
_LARGEST = 2**31
_LEAST_GAIN = 0.05  # of the variance
_SIGNIFICANT = 5  # standard errors
_MAX_FROM_NEIGHBOURS = 0.35  # of that gain. A quantity's neighbours tell nearly as much as its own rows.


class NumberedCategories:
    def __init__(self, number_columns: int, tensors: Mapping[str, Array]) -> None:
        self.values: dict[int, Array] = {}  # by number column
        if _NAME not in tensors:
            return
        stored = array(dict(tensors), _NAME, np.int64, 2)
        require(stored.shape[1] == 2 and within(stored[:, 0], 0, number_columns), _NAME)
        require(len(stored) <= _MAX_VALUES * number_columns and within(stored, -_LARGEST, _LARGEST), _NAME)
        for column in np.unique(stored[:, 0]).tolist():
            self.values[column] = np.unique(stored[stored[:, 0] == column, 1]).astype(np.float64)

    def tensors(self) -> Tensors:
        return category_tensors(self.values)

    def is_unseen(self, numbers: Array, column: int) -> Array:
        known = self.values[column]
        values = numbers[:, column]
        return np.asarray((known[known[:-1].searchsorted(values)] != values) & ~np.isnan(values))

    def blanked(self, numbers: Array) -> Array:
        """With NaN for every unseen value."""
        for column in self.values:
            if (is_unseen := self.is_unseen(numbers, column)).any():
                numbers = numbers.copy()
                numbers[is_unseen, column] = np.nan
        return numbers

    def onnx_blanked(self, numbers: "Value", width: int) -> "Value":
        graph = numbers.graph
        for column, known in self.values.items():
            matches = graph.Equal(numbers.columns([column]), known, dtype=bool).cast(np.float64)
            is_unseen = graph.Less(graph.ReduceSum(matches, [1]), np.float64(1), dtype=bool)
            blanks = graph.And(is_unseen, np.arange(width) == column)
            numbers = graph.Where(blanks, np.array(np.nan), numbers, dtype=numbers.dtype)
        return numbers


def category_tensors(values: Mapping[int, Array]) -> Tensors:
    pairs = [(column, value) for column, own in values.items() for value in own.tolist()]
    return {_NAME: np.array(pairs, np.int64)} if pairs else {}


def with_new_values(tensors: Tensors, seen: Mapping[int, Array]) -> Tensors:
    """For a warm start, with all the values that each column has had. One with too many is a number again."""
    kept = {column: values for column, values in seen.items() if _are_small_codes(values)}
    return {name: values for name, values in tensors.items() if name != _NAME} | category_tensors(kept)


def category_values(sample: OutOfFoldSample, values: Array) -> Array | None:
    """The column's values, if rows of the same value predict a row, and those of its neighbours do not."""
    if np.isnan(values).all() or len(np.unique(values[: 8 * _MAX_VALUES])) > _MAX_VALUES:
        return None
    distinct, places = np.unique(values, return_inverse=True)
    known = distinct[~np.isnan(distinct)]
    if not _FEWEST_VALUES <= len(known) <= len(values) / 5 or not _are_small_codes(known):
        return None
    targets = sample.encoded_targets
    products = np.einsum(
        "i,ij,ij->i", sample.weights, sample.from_other_folds(places, targets)[:, 1:], targets
    )
    gain = products.sum()
    if gain < max(_LEAST_GAIN * sample.sum_of_squares(targets), _SIGNIFICANT * np.linalg.norm(products)):
        return None
    sums = sample.sums(places, targets)[: len(known)]
    means = sums[:, 1:] / sums[:, :1]
    neighbours = (np.vstack([means[1:2], means[:-1]]) + np.vstack([means[1:], means[-2:-1]])) / 2
    return known if (neighbours * sums[:, 1:]).sum() < _MAX_FROM_NEIGHBOURS * gain else None


def _are_small_codes(values: Array) -> bool:
    return len(values) <= _MAX_VALUES and not (values % 1).any() and within(values, -_LARGEST, _LARGEST)
