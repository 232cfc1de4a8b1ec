"""Estimates from a training table how often new rows will bring categories that it lacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from backprop.wire import Array
from backpropd.model.decisions.profile import EDGES, ProfiledInputs
from backpropd.tables.frame import UNSEEN, Frame, coded_texts


class RareCodes:
    """Counts the rows of each code, in the columns that have more codes than a histogram has bins."""

    def __init__(self, inputs: ProfiledInputs, is_late: Callable[[Frame], Array] | None) -> None:
        sizes = [len(coded_texts(field)) for field in inputs.codes]
        self.columns = {column for column, size in enumerate(sizes) if size > EDGES}
        self._is_late = is_late
        self._rows = {column: np.zeros(sizes[column], np.int64) for column in self.columns}
        self._is_early = {column: np.zeros(sizes[column], np.bool_) for column in self.columns}

    def counting(self, table: Iterable[Frame]) -> Iterator[Frame]:
        for part in table:
            for column in self.columns:
                codes = part.codes[:, column]
                np.add.at(self._rows[column], codes[codes >= 0], 1)
                if self._is_late is not None:
                    is_early = ~self._is_late(part)
                    self._is_early[column][codes[is_early & (codes >= 0)]] = True
            yield part

    def with_singles_unseen(self, codes: Array) -> Array:
        """Good and Turing: new codes are as common among new rows as codes of one row are in the table."""
        return _only_known(codes, {column: rows > 1 for column, rows in self._rows.items()})

    def with_latecomers_unseen(self, codes: Array) -> Array:
        """As a model of the earlier rows would read them."""
        return _only_known(self.with_singles_unseen(codes), self._is_early)


def _only_known(codes: Array, is_known: Mapping[int, Array]) -> Array:
    codes = codes.copy()
    for column, known in is_known.items():
        own = codes[:, column]
        own[(own >= 0) & ~known[own.clip(0)]] = UNSEEN
    return codes
