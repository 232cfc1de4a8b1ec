"""The rows of a table that is too large for memory, other than the sample that a job holds.

Whatever is decided or scored rests on the sample. The rest is only learnt from, and is read where it is
stored, a block at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.evaluation.row_hashes import row_hashes
from backpropd.model.training_data.chunks import read_column
from backpropd.model.training_data.rows import Block
from backpropd.tables.frame import Frame, has_numbers
from backpropd.tables.mapped import read_rows

_RUNS = 1024  # in a block
_SHORTEST_RUN = 8  # rows, so that a sample shows which rows follow one another
_NO_ROWS = np.zeros(0, np.int32)


class Sample(NamedTuple):
    """The part of a training plan that says which rows are in memory, and what ties the others to them."""

    rows: Array  # the table's, ascending and spread over all of it
    block_rows: int
    extra: Array  # more rows, held after those as the history of series. Fits get them with the rest.
    history: Array | None = None  # the latest rows, by their places in memory, if series were looked for
    time: str = ""
    group: Sequence[str] = ()  # the columns in which the rows of a group agree


def block_of(number: int, block_rows: int, table_rows: int, seed: int) -> Array:
    """The ascending rows of one block. Each has a short run from every stretch of the table.

    So it is a stratified sample, also of a table that is sorted by its target or by time.
    """
    count = block_count(block_rows, table_rows)
    run = max(_SHORTEST_RUN, block_rows // _RUNS)
    stretches = np.arange(-(-table_rows // (count * run)))
    places = (np.random.default_rng(seed).integers(count, size=len(stretches)) + number) % count
    rows = ((stretches * count + places)[:, None] * run + np.arange(run)).ravel()
    return np.asarray(rows[rows < table_rows])


def block_count(block_rows: int, table_rows: int) -> int:
    return -(-table_rows // block_rows)


class Rows(NamedTuple):
    numbers: Array  # in the table
    stored: Frame  # with every column
    block: Block  # a row that cannot be used has no weight

    def times(self, name: str) -> Array:
        """A time that is no number is one in whose order the table is, so a row's place stands for it."""
        frame = self._frame_with([name])
        [field] = [field for field in frame.fields if field.name == name]
        if has_numbers(field):
            return read_column(frame, field)
        return self.numbers * (1.0 if field.levels else float(field.order))

    def keys(self, names: Sequence[str]) -> Array:
        """Equal for rows that agree in these columns."""
        frame = self._frame_with(names)
        fields = [field for field in frame.fields if field.name in names]
        return read_column(frame, fields[0]) if len(fields) == 1 else row_hashes(frame, fields)

    def _frame_with(self, names: Sequence[str]) -> Frame:
        """A starting model may spell a column's name differently."""
        is_stored = set(names) <= {field.name for field in self.stored.fields}
        return self.stored if is_stored else self.block.frame


@dataclass(frozen=True)
class Rest:
    table: Frame
    sample: Sample
    in_memory: Rows
    as_block: Callable[[Frame], Block]
    transform: Callable[[Block], Block] | None = None  # what a fit has done to the sample
    unread_blocks: int = 0

    @property
    def scale(self) -> float:
        """All rows over those of the sample."""
        share_read = self.block_count / (self.block_count + self.unread_blocks)
        return 1 + share_read * (self.table.row_count / len(self.sample.rows) - 1)

    @property
    def block_count(self) -> int:
        return block_count(self.sample.block_rows, self.table.row_count) - self.unread_blocks

    def cut_to(self, scale: float) -> "Rest | None":
        """With few enough blocks for that `scale`."""
        kept = min(self.block_count, int(self.block_count * (scale - 1) / max(self.scale - 1, 1e-9)))
        return replace(self, unread_blocks=self.unread_blocks + self.block_count - kept) if kept > 0 else None

    def read(self, number: int) -> Rows:
        rows = block_of(number, self.sample.block_rows, self.table.row_count, seed=1)
        sampled = self.sample.rows
        rows = rows[sampled[sampled[:-1].searchsorted(rows)] != rows]
        stored = read_rows(self.table, rows)
        return Rows(rows, stored, self.as_block(stored))


class TrainingBlocks:
    """The rest, without the rows that belong with those that a split keeps from its fit.

    Those are the rows of its held-out groups, and rows from outside the period of its training rows. Each
    iteration reads the table again.
    """

    def __init__(self, rest: Rest, training: Array, held_out: Array = _NO_ROWS) -> None:
        self._rest = rest
        self.count = rest.block_count
        if rest.sample.group:
            keys = rest.in_memory.keys(rest.sample.group)
            # A key that is on both sides, such as a blank, names no group.
            self._held_out_keys = np.setdiff1d(keys[held_out[held_out < len(keys)]], keys[training])
        if rest.sample.time:
            times = rest.in_memory.times(rest.sample.time)[training]
            self._period = np.fmin.reduce(times), np.fmax.reduce(times)
            self._takes_blanks = np.isnan(times).any()

    def read(self, number: int) -> Block | None:
        """None if it has no row to learn from."""
        sample = self._rest.sample
        rows = self._rest.read(number)
        is_kept = rows.block.weights > 0
        if not is_kept.any():
            return None
        if sample.group:
            is_kept &= ~np.isin(rows.keys(sample.group), self._held_out_keys)
        if sample.time:
            times = rows.times(sample.time)
            first, last = self._period
            is_kept &= ((first <= times) & (times <= last)) | (np.isnan(times) & self._takes_blanks)
        if not is_kept.any():
            return None
        block = rows.block.where(is_kept)
        return self._rest.transform(block) if self._rest.transform else block

    def __iter__(self) -> Iterator[Block]:
        return filter(None, map(self.read, range(self.count)))
