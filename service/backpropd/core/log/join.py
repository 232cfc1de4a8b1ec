"""Joins a log's predictions with outcomes. Only the outcomes are held in memory.

An outcome belongs to the first prediction of its key. A later one may have been asked for when the outcome
was already known, or of a version that had learnt it, and would flatter the model.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.core.log.segments import KEY, TEXT, TIME, Table, opened
from backpropd.store.models.segments import Segment

DAY = 86_400
NONE = np.iinfo(np.int64).max  # the row of an outcome that matches no prediction

_FEWEST_PROBED = 2**16


class Span(NamedTuple):
    """Of the predictions' times."""

    since: float
    until: float


class Matches(NamedTuple):
    """The rows of a segment that an outcome belongs to."""

    segment: Segment
    rows: Array  # ascending
    outcomes: Array  # for each, its row in the table of outcomes


class Join:
    """Making it reads the keys of all predictions. Those before `oldest` have expired, and do not count."""

    def __init__(
        self, segments: Sequence[Segment], read: Callable[[Segment], Array], outcomes: Table, oldest: float
    ) -> None:
        self.outcomes = outcomes
        self.oldest = oldest
        self.types: dict[str, Any] = {}  # of each column; a text, if segments disagree
        # By version number and day: how many predictions there are, and how many have a key with an outcome.
        self.logged: defaultdict[int, Counter[int]] = defaultdict(Counter)
        self.known: defaultdict[int, Counter[int]] = defaultdict(Counter)
        # For each outcome: its prediction's time, and its row among those of all segments.
        self.times = np.full(len(outcomes), np.inf)
        self.rows = np.full(len(outcomes), NONE)
        self._segments = segments
        self._read = read
        self._starts = np.cumsum([0, *(segment.extent.rows for segment in segments)])
        self._probe_all()

    def read(self, segment: Segment, columns: Sequence[str] | None = None) -> Table:
        check_cancelled()
        return opened(self._read(segment)).read(columns, use_threads=False)

    def matches(self) -> Iterator[Matches]:
        """For each segment in turn."""
        order = np.argsort(self.rows)
        bounds = self.rows[order].searchsorted(self._starts)
        for index, segment in enumerate(self._segments):
            outcomes = order[bounds[index] : bounds[index + 1]]
            yield Matches(segment, self.rows[outcomes] - self._starts[index], outcomes)

    def _probe_all(self) -> None:
        """Each probe hashes the outcomes' keys anew, so it takes at least as many predictions."""
        parts = []
        first = 0
        for index, segment in enumerate(self._segments):
            check_cancelled()
            file = opened(self._read(segment))
            for field in file.schema_arrow:
                is_same = self.types.setdefault(field.name, field.type) == field.type
                self.types[field.name] = field.type if is_same else TEXT
            parts.append(file.read([KEY, TIME], use_threads=False))
            waiting = self._starts[index + 1] - self._starts[first]
            if waiting >= max(len(self.outcomes), _FEWEST_PROBED) or index + 1 == len(self._segments):
                self._probe(pa.concat_tables(parts), range(first, index + 1))
                parts = []
                first = index + 1

    def _probe(self, predictions: Table, indexes: range) -> None:
        times = predictions[TIME].to_numpy()
        found = pc.index_in(predictions[KEY], value_set=self.outcomes[KEY]).fill_null(-1).to_numpy()
        is_kept = times >= self.oldest
        is_known = is_kept & (found >= 0)
        offset = self._starts[indexes.start]
        for index in indexes:
            rows = slice(*(self._starts[index : index + 2] - offset))
            number = self._segments[index].extent.number
            self.logged[number].update(_by_day(times[rows][is_kept[rows]]))
            self.known[number].update(_by_day(times[rows][is_known[rows]]))

        candidates = np.flatnonzero(is_known)
        candidates = candidates[times[candidates] < self.times[found[candidates]]]
        np.minimum.at(self.times, found[candidates], times[candidates])
        earliest = candidates[times[candidates] == self.times[found[candidates]]]
        self.rows[found[earliest]] = NONE
        np.minimum.at(self.rows, found[earliest], offset + earliest)


def days_of(times: Array) -> Array:
    return (times / DAY).astype(np.int64)


def _by_day(times: Array) -> dict[int, int]:
    days, counts = np.unique(days_of(times), return_counts=True)
    return dict(zip(days.tolist(), counts.tolist(), strict=True))
