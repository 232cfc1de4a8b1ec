"""A column's cells until its kind is decided: plain numbers and dates, and codes into the other texts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts, without_zones
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.parse.date_reader import plain_dates
from backpropd.tables.parse.numerals import INFINITY, ZERO_PADDED, bare_value
from backpropd.tables.parse.pieces import Piece, Strings, as_texts
from backpropd.tables.parse.spelling import cell_text, clean, loose
from backpropd.tables.spool import Loader, Spool

_MAX_SAMPLED = 20_000


class StoredBlock(NamedTuple):
    """One block of a column."""

    first_row: int
    form: str  # "codes" into the column's texts, "plain" numbers or dates, or final "values"
    load: Loader


class HeldCells:
    """`marks` are the decimal marks that a block of plain numbers may have."""

    def __init__(self, field: pb.Field, title: str, marks: str, spool: Spool) -> None:
        self.parts: list[StoredBlock] = []
        self.texts: dict[str, int] = {}  # each as it came, with its code
        self.counts: Array = np.zeros(0, np.int64)  # rows, by code
        self.characters = 0  # in the texts
        self._field = field
        self._title = title
        self._marks = marks
        self._spool = spool
        self._plain = Evidence({})
        self._evidence: Evidence | None = None

    def add(self, first_row: int, piece: Piece) -> None:
        self._evidence = None
        if (plain := self._plain_values(piece)) is not None:
            self.parts.append(StoredBlock(first_row, "plain", self._spool.put(plain)))
        else:
            self.parts.append(StoredBlock(first_row, "codes", self._encode(as_texts(piece))))

    def _plain_values(self, piece: Piece) -> Array | None:
        if self._field.kind and self._field.kind not in NUMBER_KINDS:
            return None
        values = piece if isinstance(piece, np.ndarray) else self._parse_plainly(piece)
        if values is None or values.dtype.kind == "b":
            return None
        bare = without_zones(values)
        present = len(bare) - int(np.count_nonzero(np.isnan(bare)))
        if bare.dtype.kind == "M":
            self._plain.plain_dates += present
        else:
            self._plain.plain_numbers += present
        return values

    def _parse_plainly(self, piece: Texts | Strings) -> Array | None:
        kind = self._field.kind
        if isinstance(piece, Strings) and kind in (pb.COLUMN_KIND_UNSPECIFIED, pb.COLUMN_KIND_NUMBER):
            if known := self._plain.plain_mark:
                return piece.numbers(known)
            for mark in self._marks:
                if (numbers := piece.numbers(mark)) is not None:
                    return numbers if self._accept_numbers(piece, numbers, mark) else None
        if kind == pb.COLUMN_KIND_NUMBER or self._field.missing:
            return None
        return plain_dates(piece)

    def _accept_numbers(self, piece: Strings, numbers: Array, mark: str) -> bool:
        """Whether the numbers lose nothing of the cells. Records the decimal mark if they prove it."""
        if not piece.has(mark):
            return not piece.has_leading_zero_or_plus() and not (abs(numbers) >= 2**53).any()
        if not piece.proves(mark):
            return False
        self._plain.plain_mark = mark
        return True

    def _encode(self, texts: Texts) -> Loader:
        known = self.texts
        before = len(self.texts)
        codes = np.array([*(known.setdefault(text, len(known)) for text in texts.levels), -1], np.int32)
        self.characters += sum(map(len, islice(reversed(known), len(known) - before)))
        codes = codes.take(texts.codes)
        counts = np.bincount(codes + 1, minlength=len(known) + 1)
        counts[1 : len(self.counts) + 1] += self.counts
        self.counts = counts[1:]
        return self._spool.put(codes.astype(np.min_scalar_type(-len(known) - 1)))

    def encode_plain_parts(self) -> None:
        """Turns blocks of numbers into categories. Their spelling is lost, so 3.0 becomes 3 in all blocks."""
        if all(part.form == "codes" for part in self.parts):
            return
        spelled = [_respelled(text) for text in self.texts]
        self.texts = {}
        self.counts = self.counts[:0]
        self.characters = 0
        self._plain = Evidence({})
        self._evidence = None
        for index, (first_row, form, load) in enumerate(self.parts):
            texts = Texts(load(), spelled) if form == "codes" else as_texts(load())
            self.parts[index] = StoredBlock(first_row, "codes", self._encode(texts))

    @property
    def evidence(self) -> Evidence:
        if self._evidence is None:
            texts: Counter[str] = Counter()
            declared = {loose(text) for text in self._field.missing}
            for raw, count in zip(self.texts, self.counts.tolist(), strict=True):
                if count and (text := clean(raw)) and not (declared and loose(text) in declared):
                    texts[text] += count
            plain = self._plain
            is_mixed = texts or plain.plain_dates or self._field.kind == pb.COLUMN_KIND_DATE
            self._evidence = Evidence(
                texts,
                self._title,
                plain.plain_numbers,
                plain.plain_dates,
                plain.plain_mark,
                self._plain_sample() if plain.plain_numbers and is_mixed else (),
                any(map(INFINITY.fullmatch, declared)),
            )
        return self._evidence

    def _plain_sample(self) -> Sequence[float]:
        blocks = (without_zones(part.load()) for part in self.parts if part.form == "plain")
        first = next(each for each in blocks if each.dtype.kind != "M" and not np.isnan(each).all())
        distinct = np.unique(first[np.isfinite(first)])
        return list(distinct[:: 1 + len(distinct) // _MAX_SAMPLED].tolist())

    def pieces(self) -> Iterator[Piece]:
        texts = list(self.texts)
        return (Texts(load(), texts) if form == "codes" else load() for _, form, load in self.parts)

    def rows_of(self, texts: set[str]) -> Array:
        """In order, the rows that hold any of these clean texts."""
        codes = [code for raw, code in self.texts.items() if clean(raw) in texts]
        parts = (part for part in self.parts if part.form == "codes")
        return np.concatenate(
            [part.first_row + np.flatnonzero(np.isin(part.load(), codes)) for part in parts]
        )


def _respelled(text: str) -> str:
    value = None if ZERO_PADDED.fullmatch(clean(text)) else bare_value(clean(text))
    return text if value is None or abs(value) >= 2**53 else cell_text(value)
