"""Which rows a starting model or its ancestors learnt from, so that a retrain is scored on others."""

import numpy as np

from backprop.wire import Array
from backpropd.evaluation.row_record import RowKeys, RowRecord, joined, repeats_among
from backpropd.model import Model, Tensors
from backpropd.model.heads.labels import labelled
from backpropd.training.examples import Examples


class Ancestry:
    def __init__(self, examples: Examples, source: Model | None) -> None:
        frame, hashes = examples.frames[0], RowKeys(examples.signature)
        truths = [truth[: frame.row_count] for truth in examples.targets]
        keys = joined(hashes.of_inputs(frame), hashes.of_targets(truths))
        self._repeats = repeats_among(keys[labelled(truths)])
        above = _equal_rows_above(keys)
        self._keys = keys + above
        self.ambiguous = bool(np.mean(above > 0) > 0.2)  # among equal rows, which ones are new is unknown
        self._record = RowRecord(source.extras if source else None)
        self.known = self._record.is_whole
        self.seen = self._record.holds(self._keys) if self.known else np.ones(len(keys), np.bool_)

    @property
    def covered(self) -> bool:
        """Whether the table has nearly all rows that the ancestors learnt from."""
        return self.known and self.seen.sum() >= 0.9 * self._record.row_count

    def record(self, rows: Array) -> Tensors:
        """The extras of a model that has learnt from these rows, and from all of its ancestors'."""
        return self._record.with_rows(self._keys[rows], self._repeats)


def _equal_rows_above(keys: Array) -> Array:
    above, ordered = np.zeros(len(keys), np.uint64), np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        above[np.argsort(keys, kind="stable")] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return above
