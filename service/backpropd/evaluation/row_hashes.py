"""Hashes of cells and rows, which are the same in every table that has the same values."""

from collections.abc import Sequence

import numpy as np
import xxhash

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.model.training_data.chunks import chunks
from backpropd.tables.frame import Frame, coded_texts, has_codes, has_numbers

_MAX_COLUMNS = 64  # of a wider table, so many evenly spaced ones are enough to identify a row


def hashed_fields(fields: Sequence[pb.Field]) -> Sequence[pb.Field]:
    return fields[:: -(-len(fields) // _MAX_COLUMNS)]


def mixed(values: Array) -> Array:
    """SplitMix64's scrambling of uint64."""
    values = values ^ (values >> np.uint64(30))
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return np.asarray(values)


def number_hashes(values: Array) -> Array:
    """One table may keep as float32 what another keeps as float64. Whole numbers keep every digit."""
    if values.dtype != np.float32:
        with np.errstate(over="ignore"):
            values = np.where(values == np.rint(values), values, values.astype(np.float32))
    rounded = np.fmin(values.astype(np.float64), np.inf)  # NaN has many patterns of bits
    rounded += 0.0
    return np.asarray(rounded.view(np.uint64))


def text_hashes(texts: Sequence[str]) -> Array:
    """To be indexed by codes, of which MISSING and UNSEEN count from the end."""
    return np.array([*(xxhash.xxh3_64_intdigest(text.encode()) for text in texts), 2, 1], np.uint64)


class CellHasher:
    def __init__(self, fields: Sequence[pb.Field]) -> None:
        self._fields = fields
        self._salts = text_hashes([field.name for field in fields])[:-2]
        self._numbers = [index for index, field in enumerate(fields) if has_numbers(field)]
        self._others = [index for index, field in enumerate(fields) if not has_numbers(field)]
        self._levels = {i: text_hashes(coded_texts(fields[i])) for i in self._others if has_codes(fields[i])}

    def __call__(self, part: Frame) -> Array:
        """uint64 [rows, fields], for a frame of just these fields."""
        if not self._others:
            return mixed(number_hashes(part.numbers) + self._salts)
        cells = np.empty((part.row_count, len(self._fields)), np.uint64)
        cells[:, self._numbers] = number_hashes(part.numbers)
        for index in self._others:
            name = self._fields[index].name
            if index in self._levels:
                cells[:, index] = self._levels[index][part.codes[:, part.code_slots[name]]]
            else:
                cells[:, index] = _free_text_hashes(part.texts[name])
        return mixed(cells + self._salts)


def _free_text_hashes(texts: Texts) -> Array:
    """Hashes only those that these rows have, since `levels` may be a whole table's."""
    used = np.unique(texts.codes[texts.codes >= 0])
    hashes = text_hashes([texts.levels[code] for code in used.tolist()])
    return np.asarray(hashes[np.where(texts.codes < 0, texts.codes, used.searchsorted(texts.codes))])


def row_hashes(frame: Frame, fields: Sequence[pb.Field]) -> Array:
    hasher = CellHasher(fields)
    return np.concatenate([hasher(chunk).sum(axis=1) for _, chunk in chunks(frame, fields)])
