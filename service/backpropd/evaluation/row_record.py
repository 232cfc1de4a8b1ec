"""The record of the rows that a version and its ancestors learnt from. It never leaves the server.

ancestry.0, ...   uint8: a Bloom filter of each generation's new rows: two bytes a row, and no row's values
ancestry.rows     int64: how many rows each filter holds
ancestry.repeats  int64: how many of the latest table's rows occurred once, twice, ... and last more often
ancestry.partial  present if an ancestor had no record

A filter may take a new row for an old one, but never the reverse.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.evaluation.row_hashes import CellHasher, hashed_fields, mixed, number_hashes, text_hashes
from backpropd.model import Tensors
from backpropd.model.stored import array, require
from backpropd.model.training_data.chunks import chunks
from backpropd.tables.frame import Fields, Frame

_PREFIX = "ancestry."
_COUNTS, _REPEATS, _PARTIAL = (_PREFIX + name for name in ("rows", "repeats", "partial"))
_PROBES = 4
_MAX_BYTES = 2**22
_REPEAT_BINS = 6
_BITS_SET = np.array([byte.bit_count() for byte in range(256)])


class RowKeys:
    """A row's key is a hash of its inputs and targets. In a record, the n-th copy of a row adds n to it."""

    def __init__(self, signature: pb.Signature) -> None:
        self._fields = Fields(hashed_fields(signature.inputs))
        self._cells = CellHasher(self._fields)
        self._labels = [text_hashes(field.levels) if field.levels else None for field in signature.targets]

    def of_inputs(self, frame: Frame) -> Array:
        hashes = np.empty(frame.row_count, np.uint64)
        for rows, chunk in chunks(frame, self._fields):
            hashes[rows] = self._cells(chunk).sum(axis=1)
        return hashes

    def of_targets(self, targets: Sequence[Array]) -> Iterator[Array]:
        for labels, y_true in zip(self._labels, targets, strict=True):
            yield number_hashes(y_true) if labels is None else labels[y_true]


def joined(inputs: Array, targets: Iterator[Array]) -> Array:
    """The keys of rows, from the hashes of their inputs and of each target."""
    keys = inputs
    for target in targets:
        keys = mixed(keys + target)
    return keys


def repeats_among(keys: Array) -> Array:
    """What a record keeps as `ancestry.repeats`."""
    sizes = np.unique(keys, return_counts=True)[1]
    return np.bincount(sizes.clip(max=_REPEAT_BINS) - 1, sizes, _REPEAT_BINS).astype(np.int64)


class RowRecord:
    def __init__(self, extras: Tensors | None) -> None:
        """None is for a new network, which has learnt nothing. Raises InvalidArgument."""
        # A version of 0.1.0, a live one and an imported one have no record.
        self.is_whole = extras is None or (_COUNTS in extras and _PARTIAL not in extras)
        extras = extras or {}
        self._counts = array(extras, _COUNTS, np.int64).tolist() if _COUNTS in extras else []
        self.filters = [array(extras, f"{_PREFIX}{index}", np.uint8) for index in range(len(self._counts))]
        require(all(map(len, self.filters)), _COUNTS)
        self.row_count: int = sum(self._counts)
        self.repeats: list[int] | None = None  # release 0.2.0 did not count them
        if _REPEATS in extras:
            self.repeats = array(extras, _REPEATS, np.int64).tolist()
            require(
                len(self.repeats) == _REPEAT_BINS and min(self.repeats) >= 0 and any(self.repeats), _REPEATS
            )

    def holds(self, keys: Array) -> Array:
        held = np.zeros(len(keys), np.bool_)
        for bits in self.filters:
            in_filter = np.ones(len(keys), np.bool_)
            for places in _probes(keys, 8 * len(bits)):
                in_filter &= (bits[places >> 3] >> (places & 7) & 1).astype(np.bool_)
            held |= in_filter
        return held

    def false_positive_rate(self) -> float:
        fills = np.array(
            [np.bincount(bits, minlength=256) @ _BITS_SET / (8 * len(bits)) for bits in self.filters]
        )
        return float(1 - np.prod(1 - fills**_PROBES))

    def with_rows(
        self, keys: Array, repeats: Array, more: Iterable[Array] = (), more_rows: int = 0
    ) -> Tensors:
        """The extras of a model that has learnt from these rows too. `more` has up to `more_rows` keys."""
        first = keys[~self.holds(keys)]
        flags = np.zeros(8 * min(2 * (len(first) + more_rows) + 8, _MAX_BYTES), np.bool_)
        count = 0
        for new in chain([first], (each[~self.holds(each)] for each in more)):
            count += len(new)
            for places in _probes(new, len(flags)):
                flags[places] = True
        filters = [*self.filters, np.packbits(flags, bitorder="little")]
        extras = {f"{_PREFIX}{index}": bits for index, bits in enumerate(filters)}
        extras[_COUNTS] = np.array([*self._counts, count], np.int64)
        extras[_REPEATS] = repeats
        if not self.is_whole:
            extras[_PARTIAL] = np.ones(1, np.bool_)
        return extras


def without_record(tensors: Tensors) -> Tensors:
    """A model's tensors, less its own record and that of any model inside it."""
    return {name: values for name, values in tensors.items() if f"extras.{_PREFIX}" not in name}


def _probes(keys: Array, bits: int) -> Iterator[Array]:
    for _ in range(_PROBES):
        keys = mixed(keys + np.uint64(1))
        yield (keys % np.uint64(bits)).view(np.int64)
