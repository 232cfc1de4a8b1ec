"""Any task's targets as a numeric matrix, for finding which inputs are associated with them."""

from collections.abc import Sequence

import numpy as np

from backprop.wire import Array

MAX_ENCODED_COLUMNS = 8


def encode_targets(targets: Sequence[Array], weights: Array) -> Array:
    """A few columns of like scale that tell the targets apart: values, or whether a row is of a class."""
    columns: list[Array] = []
    for values in targets[:MAX_ENCODED_COLUMNS]:
        if values.dtype.kind == "f":
            shrunk = values / (abs(values).max(initial=0) or 1)
            variance = np.average((shrunk - np.average(shrunk, weights=weights)) ** 2, weights=weights)
            columns.append(shrunk / (np.sqrt(variance) or 1))
        else:
            groups = values % MAX_ENCODED_COLUMNS
            count = max(2, groups.max() + 1)
            first = 1 if count == 2 else 0  # one indicator is enough for two classes
            columns += [groups == group for group in range(first, count)]
    return np.column_stack(columns).astype(np.float64)
