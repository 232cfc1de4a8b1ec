"""Which rows a starting model or its ancestors learnt from, so that a retrain is scored on others."""

from collections.abc import Sequence

import numpy as np

from backprop.wire import Array
from backpropd.evaluation.row_record import RowKeys, RowRecord, joined, repeats_among
from backpropd.model import Model, Tensors
from backpropd.model.heads.labels import labelled
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples
from backpropd.training.rest import TrainingBlocks


class Ancestry:
    def __init__(self, examples: Examples, source: Model | None) -> None:
        self._rest = examples.rest
        self._hashes = RowKeys(examples.signature)
        frame = examples.frames[0]
        truths = [truth[: frame.row_count] for truth in examples.targets]
        keys = self._keys_of(frame, truths)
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
        seen = (
            self.seen[: len(self._rest.sample.rows)].sum() * self._rest.scale
            if self._rest
            else self.seen.sum()
        )
        return self.known and seen >= 0.9 * self._record.row_count

    def record(self, rows: Array) -> Tensors:
        """The extras of a model that has learnt from these rows, and from all of its ancestors'."""
        if not self._rest:
            return self._record.with_rows(self._keys[rows], self._repeats)
        by_block = (self._keys_of(block.frame, block.targets) for block in TrainingBlocks(self._rest, rows))
        more = (keys + _equal_rows_above(keys) for keys in by_block)
        return self._record.with_rows(self._keys[rows], self._repeats, more, self._rest.table.row_count)

    def _keys_of(self, frame: Frame, truths: Sequence[Array]) -> Array:
        return joined(self._hashes.of_inputs(frame), self._hashes.of_targets(truths))


def _equal_rows_above(keys: Array) -> Array:
    above, ordered = np.zeros(len(keys), np.uint64), np.sort(keys)
    if (ordered[1:] == ordered[:-1]).any():
        above[np.argsort(keys, kind="stable")] = np.arange(len(keys)) - ordered.searchsorted(ordered)
    return above
