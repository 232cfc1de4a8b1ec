"""Any task's targets in one form, for those who only ask what goes with them."""

from collections.abc import Sequence

import numpy as np

from backprop.wire import Array

MOST_ENCODED_COLUMNS = 8


def encode_targets(targets: Sequence[Array], weights: Array) -> Array:
    """A few columns of like scale that tell the targets apart: values, or whether a row is of a class."""
    columns: list[Array] = []
    for values in targets[:MOST_ENCODED_COLUMNS]:
        if values.dtype.kind == "f":
            shrunk = values / (abs(values).max(initial=0) or 1)
            spread = np.average((shrunk - np.average(shrunk, weights=weights)) ** 2, weights=weights)
            columns.append(shrunk / (np.sqrt(spread) or 1))
        else:
            groups = values % MOST_ENCODED_COLUMNS
            columns += [groups == group for group in range(int(groups.max() < 2), max(2, groups.max() + 1))]
    return np.column_stack(columns).astype(np.float64)
