"""Remembers which rows a model and its ancestors learnt from, so that a retrain is scored on others.

Each generation leaves a Bloom filter of its new rows: two bytes a row, and no row's values. A filter may take
a new row for an old one, but never the reverse.
"""

from collections.abc import Iterator

import numpy as np

from backprop.wire import Array
from backpropd.evaluation.row_hashes import (
    mixed,
    number_hashes,
    row_hashes,
    telling_fields,
    text_hashes,
)
from backpropd.model import Model, Tensors
from backpropd.model.stored import array, require
from backpropd.training.examples import Examples

_COUNTS = "ancestry.rows"  # int64: how many rows each generation's filter holds
_PROBES, _MOST_BYTES = 4, 2**22


class Ancestry:
    def __init__(self, examples: Examples, source: Model | None) -> None:
        (self._keys, repeated), extras = _keys(examples), source.extras if source else {}
        self.ambiguous = repeated > 0.2  # among equal rows, which ones are new is unknown
        self.known = source is None or _COUNTS in extras  # a version of 0.1.0, or a live one, kept no record
        self._counts = array(extras, _COUNTS, np.int64).tolist() if _COUNTS in extras else []
        self._filters = [array(extras, f"ancestry.{index}", np.uint8) for index in range(len(self._counts))]
        require(all(map(len, self._filters)), _COUNTS)
        self.seen = np.full(len(self._keys), not self.known)
        for bits in self._filters:
            flags = np.unpackbits(bits, bitorder="little")
            self.seen |= np.logical_and.reduce([flags[places] for places in _probes(self._keys, len(flags))])

    @property
    def covered(self) -> bool:
        """Whether the table has nearly all rows that the ancestors learnt from."""
        return self.known and self.seen.sum() >= 0.9 * sum(self._counts)

    def record(self, rows: Array, *, inherited: bool = True) -> Tensors:
        """The extras of a model that learns from these rows, and perhaps from the ancestors' too."""
        if inherited and not self.known:
            return {}
        new = self._keys[rows[~self.seen[rows]] if inherited else rows]
        flags = np.zeros(8 * min(2 * len(new) + 8, _MOST_BYTES), np.bool_)
        for places in _probes(new, len(flags)):
            flags[places] = True
        bits = np.packbits(flags, bitorder="little")
        filters, counts = [*self._filters * inherited, bits], [*self._counts * inherited, len(new)]
        return {f"ancestry.{i}": own for i, own in enumerate(filters)} | {_COUNTS: np.array(counts, np.int64)}


def _keys(examples: Examples) -> tuple[Array, float]:
    """Of each row's inputs, targets and number of equal rows above it; and the share that have any."""
    keys = row_hashes(examples.frames[0], telling_fields(examples.signature.inputs))
    for field, truth in zip(examples.signature.targets, examples.truths, strict=True):
        own = truth[: len(keys)]
        keys = mixed(keys + (text_hashes(field.levels)[own] if field.levels else number_hashes(own)))
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return keys, 0.0
    order = np.argsort(keys, kind="stable")
    above = np.arange(len(keys)) - ordered.searchsorted(ordered)
    keys[order] += above.astype(np.uint64)
    return keys, float(np.mean(above > 0))


def _probes(keys: Array, bits: int) -> Iterator[Array]:
    for _ in range(_PROBES):
        keys = mixed(keys + np.uint64(1))
        yield (keys % np.uint64(bits)).view(np.int64)
