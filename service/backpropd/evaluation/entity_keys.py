"""Finds the columns that tell entities apart in a table without their id, from hashes of its cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop.wire import Array

FEWEST_ENTITIES = 20
_MAX_ROWS_EACH = 30
_LONGEST_KEY = 3
_FIRST_COLUMNS = 3  # those with the most values, from which keys are grown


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
    distinct_rows = np.sort(np.unique(cells.sum(axis=1), return_index=True)[1])
    cells = np.asfortranarray(cells[distinct_rows])
    sizes = [group_sizes(column) for column in cells.T]
    varying = [index for index, (_, typical) in enumerate(sizes) if typical < 0.9 * len(cells)]
    repeating = [index for index in varying if sizes[index][0] < 0.8 * len(cells)]
    for start in sorted(repeating, key=lambda index: -sizes[index][0])[:_FIRST_COLUMNS]:
        if key := _key_from(start, cells, varying):
            return key
    return []


class _KeyTrial(NamedTuple):
    """How the rows fall into groups by some columns."""

    makes_small_groups: bool  # of most rows
    has_large_group: bool
    kappas: dict[int, float]  # of each other column, among the rows of a group

    @property
    def determined(self) -> list[int]:
        return [index for index, kappa in self.kappas.items() if kappa > 0.9]


def _key_from(start: int, cells: Array, varying: Sequence[int]) -> list[int]:
    """Adds columns to the first, until together they determine many others, as a customer's id does."""
    key = [start]
    determined_by_start: set[int] = set()
    while len(key) <= _LONGEST_KEY and (trial := _try_key(key, cells, varying)):
        determined = trial.determined
        is_much_of_a_row = len(key) + len(determined) >= 0.4 * len(varying)
        if trial.makes_small_groups and 2 <= len(determined) < len(trial.kappas) and is_much_of_a_row:
            if determined_by_start.issuperset(determined):  # the rest of the key would only split entities
                return [start]
            return sorted(key + determined if trial.has_large_group else key)
        if len(key) == 1 and trial.makes_small_groups and not trial.has_large_group:
            determined_by_start = set(determined)
        # Rows that met by chance part as the key grows, and an entity's rows stay together. A column that
        # the first one nearly determines would add nothing.
        most = 0.6 if len(key) == 1 else 0.9
        likely = [index for index, kappa in trial.kappas.items() if 0.03 < kappa < most]
        if not likely:
            break
        key.append(max(likely, key=trial.kappas.__getitem__))
    return []


def _try_key(key: list[int], cells: Array, varying: Sequence[int]) -> _KeyTrial | None:
    """None if too few rows share it."""
    keys = cells[:, key].sum(axis=1)
    sizes = _own_sizes(keys)
    in_small_groups = np.flatnonzero((sizes > 1) & (sizes <= _MAX_ROWS_EACH))
    # A long key brings some rows together by chance, so it must do so for nearly all.
    makes_small_groups = len(in_small_groups) >= len(cells) * (0.5 if len(key) == 1 else 0.8)
    rows = in_small_groups if makes_small_groups else np.arange(len(cells))
    first, second = mates_of(keys[rows])
    if len(first) < FEWEST_ENTITIES:
        return None
    mates = rows[first], rows[second]
    kappas = {index: agreement(cells[:, index], mates) for index in varying if index not in key}
    return _KeyTrial(makes_small_groups, sizes.max() > _MAX_ROWS_EACH, kappas)


def _own_sizes(keys: Array) -> Array:
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[groups]
