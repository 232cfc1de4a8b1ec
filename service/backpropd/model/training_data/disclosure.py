"""Which values have enough rows for a model to keep something of their own.

A statistic of one row is that row's target, and a model's file goes to people who may not see the table.
"""

import numpy as np

from backprop.wire import Array

FEWEST_ROWS = 3  # of two, each one's owner could work out the other
SMALL_TABLE = 100  # so few rows are meant to be fitted exactly


def hides_a_row(weights: Array, squared_weights: Array) -> Array:
    """Whether rows with these sums are enough. Kish's effective size keeps one heavy row from dominating."""
    return np.asarray(weights * weights > (FEWEST_ROWS - 0.5) * squared_weights + 1e-12)


def without_differences(kept: Array, cells: Array, parents: Array, weights: Array) -> Array:
    """Complementary suppression: which cells are still kept, given each row's cell and its coarser parent.

    A parent's sum less those of its kept cells is the sum of its other rows. Where those are too few, the
    parent's smallest kept cell joins them.
    """
    left_out = weights * ~kept[cells]
    rest = np.bincount(parents, left_out)
    exposed = (rest > 0) & ~hides_a_row(rest, np.bincount(parents, left_out**2))
    parent_of = np.zeros(len(kept), np.int64)
    parent_of[cells] = parents
    candidates = np.flatnonzero(kept & exposed[parent_of])
    candidates = candidates[np.argsort(np.bincount(cells)[candidates], kind="stable")]
    smallest = candidates[np.unique(parent_of[candidates], return_index=True)[1]]
    kept = kept.copy()
    kept[smallest] = False
    return kept
