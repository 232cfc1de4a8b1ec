"""Finds the columns that tell entities apart in a table without their id, from hashes of its cells."""

from collections.abc import Sequence

import numpy as np

from backprop.wire import Array

FEWEST_ENTITIES = 20
_MOST_ROWS_EACH = 30
_LONGEST_KEY = 3


def group_sizes(keys: Array) -> tuple[int, float]:
    """How many groups there are, and the mean size of a row's own."""
    counts = np.unique(keys, return_counts=True)[1]
    return len(counts), float(counts @ counts / len(keys))


def mates_of(keys: Array) -> tuple[Array, Array]:
    """Pairs of rows that have the same key, each row in at most two."""
    order = np.argsort(keys, kind="stable")
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[same], order[same + 1]


def agreement(values: Array, mates: tuple[Array, Array]) -> float:
    """Cohen's kappa: 1 if mates always agree, and 0 if they do so as often as any two rows."""
    chance = float(np.mean(values[mates[0]] == np.roll(values, 1)[mates[0]]))
    return (float(np.mean(values[mates[0]] == values[mates[1]])) - chance) / max(1 - chance, 1e-9)


def entity_columns(cells: Array) -> Sequence[int]:
    """Columns that stay the same through small groups of rows, and that are much of what a row holds."""
    cells = np.asfortranarray(cells[np.sort(np.unique(cells.sum(axis=1), return_index=True)[1])])
    rows, sizes = len(cells), [group_sizes(column) for column in cells.T]
    telling = [index for index, (_, typical) in enumerate(sizes) if typical < 0.9 * rows]
    repeating = [index for index in telling if sizes[index][0] < 0.8 * rows]
    for start in sorted(repeating, key=lambda index: -sizes[index][0])[:3]:
        key, fixed_by_one = [start], set[int]()
        while len(key) <= _LONGEST_KEY:
            keys = cells[:, key].sum(axis=1)
            size = _own_sizes(keys)
            small = np.flatnonzero((size > 1) & (size <= _MOST_ROWS_EACH))
            # A long key brings some rows together by chance, so it must do so for nearly all.
            fits = len(small) >= rows * (0.5 if len(key) == 1 else 0.8)
            among = small if fits else np.arange(rows)
            first, second = mates_of(keys[among])
            if len(first) < FEWEST_ENTITIES:
                break
            others = [index for index in telling if index not in key]
            kappas = {index: agreement(cells[:, index], (among[first], among[second])) for index in others}
            steady = [index for index, kappa in kappas.items() if kappa > 0.9]
            if fits and 2 <= len(steady) < len(others) and len(key) + len(steady) >= 0.4 * len(telling):
                if fixed_by_one.issuperset(steady):  # the rest of the key would only cut entities in parts
                    return [start]
                return sorted(key if size.max() <= _MOST_ROWS_EACH else key + steady)
            if fits and len(key) == 1 and size.max() <= _MOST_ROWS_EACH:
                fixed_by_one = set(steady)
            # Mates by chance fall away as the key grows, and an entity's rows stay together.
            most = 0.6 if len(key) == 1 else 0.9  # one that the first column nearly fixes would add nothing
            if not (likely := [index for index, kappa in kappas.items() if 0.03 < kappa < most]):
                break
            key.append(max(likely, key=kappas.__getitem__))
    return []


def _own_sizes(keys: Array) -> Array:
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[groups]
