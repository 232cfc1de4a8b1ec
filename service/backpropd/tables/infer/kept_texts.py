"""Gathers the cells of free text and of ids, as bytes: there may be millions."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.tables.packed_texts import PackedTexts, encoded, offsets_of
from backpropd.tables.parse.pieces import Piece, Strings
from backpropd.tables.parse.text_reader import TextReader
from backpropd.tables.spool import Loader, Spool


class KeptTexts:
    def __init__(self, field: pb.Field, spool: Spool) -> None:
        self._field = field
        self._spool = spool
        self._reader = TextReader(field)
        self._codes: list[Loader] = []
        self._lengths: list[Loader] = []
        self._utf8: list[Loader] = []
        self._count = self.missing = self.blanked = 0
        # Counts the cells that would be missing without the declared words.
        self._undeclared = KeptTexts(pb.Field(kind=pb.COLUMN_KIND_DROPPED), spool) if field.missing else None

    def add(self, piece: Piece) -> None:
        if isinstance(piece, Strings):
            utf8, lengths = piece.utf8(self._reader.na_values)
            filled = lengths > 0
            codes = np.where(filled, filled.cumsum() - 1, -1)
            lengths = lengths[filled]
        else:
            codes, texts = self._reader.texts(piece)
            utf8, lengths = encoded(texts)
        self.missing += int(np.count_nonzero(codes < 0))
        if self._field.kind == pb.COLUMN_KIND_DROPPED:
            return
        if self._undeclared:
            self._undeclared.add(piece)
            self.blanked = self.missing - self._undeclared.missing
        self._codes.append(self._spool.put(np.where(codes < 0, -1, codes + self._count).astype(np.int32)))
        self._lengths.append(self._spool.put(lengths))
        self._utf8.append(self._spool.put(utf8))
        self._count += len(lengths)

    def texts(self) -> Texts | None:
        """Equal ids have equal codes. None for ids that all differ, which are of no use."""
        codes = np.concatenate([load() for load in self._codes])
        offsets = offsets_of(np.concatenate([load() for load in self._lengths]))
        shape = (int(offsets[-1]), 1)
        parts = (load()[:, None] for load in self._utf8)
        utf8 = self._spool.stack(f"texts{self._field.position}", shape, np.uint8, parts).reshape(-1)
        if self._field.kind == pb.COLUMN_KIND_TEXT:
            return Texts(codes, PackedTexts(utf8, offsets))
        filled = len(codes) - self.missing
        if filled <= self._count and _plainly_differ(utf8, offsets):
            return None

        from backpropd.tables.parse.arrow_strings import distinct_texts

        merged, utf8, offsets = distinct_texts(utf8, offsets)
        codes = np.append(merged, np.int32(-1)).take(codes)
        return Texts(codes, PackedTexts(utf8, offsets)) if len(offsets) - 1 < filled else None


def _plainly_differ(utf8: Array, offsets: Array) -> bool:
    """Whether the texts' ends alone tell them apart, which takes a tenth of the time of hashing them all."""
    if len(utf8) < 8:
        return False
    words: Array = np.ndarray(len(utf8) - 7, "<u8", utf8, strides=(1,))  # the eight bytes from each byte on
    starts, stops = offsets[:-1], offsets[1:]
    if (stops - starts).min() < 8:
        return False
    ends = words[starts] * np.uint64(0x9E3779B97F4A7C15) + words[stops - 8]
    ends.sort()
    return not (ends[1:] == ends[:-1]).any()
