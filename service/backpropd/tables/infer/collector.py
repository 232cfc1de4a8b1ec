"""Gathers one column block by block, settles its meaning, and gives back its values."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts
from backpropd.config.limits import Limits
from backpropd.tables.frame import CODE_KINDS, NUMBER_KINDS
from backpropd.tables.infer.identifiers import is_numbered_id, kind_of_texts
from backpropd.tables.infer.kept_texts import KeptTexts
from backpropd.tables.infer.kinds import Evidence
from backpropd.tables.infer.styles import Styles
from backpropd.tables.infer.summary import MOST_DISTINCT, describe_levels, describe_numbers
from backpropd.tables.packed_texts import packed
from backpropd.tables.parse.number_readers import BadCell, Lookup, Reader
from backpropd.tables.parse.numerals import ZERO_PADDED, bare_value
from backpropd.tables.parse.pieces import Piece, Strings, as_texts, length
from backpropd.tables.parse.readers import reader_of
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, cell_text, clean, loose, quoted
from backpropd.tables.spool import Spool, Stored

# A column's different texts are held until its end, unless there are so many that they settle its meaning.
_MANY_VALUES = 2_000
_MANY_IDS = 20_000
_LEFT_OUT = (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT, pb.COLUMN_KIND_DROPPED)


class _Part(NamedTuple):
    first_row: int
    form: str  # "codes" into the texts, "plain" numbers or dates, or final "values"
    load: Stored


class Collector:
    """`field.kind` is what the user asked for, if anything, until the column is settled."""

    def __init__(
        self, field: pb.Field, title: str, is_target: bool, decimal: str, spool: Spool, limits: Limits
    ) -> None:
        self.field, self.is_target = field, is_target
        self.title = title  # as the header has it, which may be empty
        self.is_asked = bool(field.kind)
        self.is_narrow = False  # whether float32 holds every value exactly
        self.looks_like_id = self._repeats = False
        self._spool, self._limits = spool, limits
        self._marks = decimal or ".,"
        self._rows = 0
        self._kept: KeptTexts | None = None
        self.texts: Texts | None = None  # once described
        self._parts: list[_Part] = []
        self._codes: dict[str, int] = {}
        self._counts: Array = np.zeros(0, np.int64)
        self._plain = Evidence({})
        self._evidence: Evidence | None = None
        self._next_look = _MANY_VALUES
        self._reader: Reader | None = None
        self._lookup = Lookup(np.zeros(0), {})

    def add(self, piece: Piece) -> None:
        """Raises BadCell, with a row of the whole table."""
        first_row = self._rows
        self._rows += length(piece)
        if self._reader:
            try:
                self._parts.append(_Part(first_row, "values", self._spool.put(self._reader.vector(piece))))
            except BadCell as fault:
                raise BadCell(fault.text, fault.problem, first_row + fault.row) from None
            return
        if self.field.kind in _LEFT_OUT and len(self._codes) > MOST_DISTINCT:
            self._keep().add(piece)
            return
        self._evidence = None
        if (plain := self._plain_values(piece)) is not None:
            self._parts.append(_Part(first_row, "plain", self._spool.put(plain)))
        else:
            self._parts.append(_Part(first_row, "codes", self._encode(as_texts(piece))))

    def _keep(self) -> KeptTexts:
        if self._kept is None:
            self._kept = KeptTexts(self.field, self._spool)
            for _, form, load in self._parts:
                self._kept.add(Texts(load(), list(self._codes)) if form == "codes" else load())
        return self._kept

    def _plain_values(self, piece: Piece) -> Array | None:
        if isinstance(piece, Texts) or (self.field.kind and self.field.kind not in NUMBER_KINDS):
            return None
        values = self._parse_plainly(piece) if isinstance(piece, Strings) else piece
        if values is None or values.dtype.kind == "b":
            return None
        present = len(values) - int(np.count_nonzero(np.isnan(values)))
        if values.dtype.kind == "M":
            self._plain.plain_dates += present
        else:
            self._plain.plain_numbers += present
        return values

    def _parse_plainly(self, piece: Strings) -> Array | None:
        kind = self.field.kind
        if kind in (pb.COLUMN_KIND_UNSPECIFIED, pb.COLUMN_KIND_NUMBER):
            if known := self._plain.plain_mark:
                return piece.numbers(known)
            for mark in self._marks:
                if (numbers := piece.numbers(mark)) is None:
                    continue
                if not piece.has(mark):
                    return None if piece.has_own_spelling() else numbers
                if not piece.proves(mark):
                    return None
                self._plain.plain_mark = mark
                return numbers
        return piece.dates() if kind != pb.COLUMN_KIND_NUMBER and not self.field.missing else None

    def _encode(self, texts: Texts) -> Stored:
        known = self._codes
        codes = np.array([*(known.setdefault(text, len(known)) for text in texts.levels), -1], np.int32)
        codes = codes.take(texts.codes)
        counts = np.bincount(codes + 1, minlength=len(known) + 1)
        counts[1 : len(self._counts) + 1] += self._counts
        self._counts = counts[1:]
        return self._spool.put(codes.astype(np.min_scalar_type(-len(known) - 1)))

    @property
    def evidence(self) -> Evidence:
        if self._evidence is None:
            texts: Counter[str] = Counter()
            declared = {loose(text) for text in self.field.missing}
            for raw, count in zip(self._codes, self._counts.tolist(), strict=True):
                if count and (text := clean(raw)) and not (declared and loose(text) in declared):
                    texts[text] += count
            plain = self._plain
            first = (
                next((part.load() for part in self._parts if part.form == "plain"), None) if texts else None
            )
            distinct = 0 if first is None else len(np.unique(first))
            self._evidence = Evidence(
                texts, plain.plain_numbers, distinct, plain.plain_dates, plain.plain_mark
            )
        return self._evidence

    @property
    def kind(self) -> pb.ColumnKind:
        return self.field.kind or self.evidence.kind

    @property
    def is_crowded(self) -> bool:
        return len(self._codes) > min(self._next_look, self._limits.categories) and self.is_open

    @property
    def is_open(self) -> bool:
        return self._reader is None and self.has_values

    @property
    def has_values(self) -> bool:
        return self.field.kind not in _LEFT_OUT

    def first_row_of(self, text: str) -> int:
        wanted = [code for raw, code in self._codes.items() if clean(raw) == text]
        found = ((part, np.isin(part.load(), wanted)) for part in self._parts if part.form == "codes")
        return next(part.first_row + int(hits.argmax()) for part, hits in found if hits.any())

    def settle_early(self, styles: Styles) -> None:
        """Stop holding texts, if those so far leave no doubt."""
        self._next_look = max(2 * len(self._codes), _MANY_IDS)
        if self.kind in NUMBER_KINDS:
            if self.kind != pb.COLUMN_KIND_DATE or not styles.is_order_unclear(self.evidence):
                self.settle(styles)
            return
        distinct = len(self.evidence.texts)
        if distinct > self._limits.categories or distinct > max(_MANY_IDS, 0.98 * int(self._counts.sum())):
            self._leave_out_unique_texts()
        if self.is_open:
            self._check_categories(distinct)

    def settle(self, styles: Styles) -> None:
        field, kind = self.field, self.kind
        if kind in CODE_KINDS:
            self._encode_plain_parts()
            self._leave_out_unique_texts()
            if not self.is_open:
                return
            self._check_categories(len(self.evidence.texts))
            field.levels.extend(self.evidence.levels(kind))
        elif kind == pb.COLUMN_KIND_NUMBER:
            field.unit = self.evidence.unit
            field.spellings.extend(self._spellings())
        field.kind = kind
        self._reader = reader_of(styles.dress(field, self.evidence), lenient=self.is_asked)
        self._lookup = self._reader.lookup(list(self._codes))

    def _check_categories(self, count: int) -> None:
        what = f"categories in column {quoted(self.field.name)}, which --drop would leave out"
        self._limits.check("categories", count, what)

    def _leave_out_unique_texts(self) -> None:
        if not self.is_asked and not self.is_target and self.kind == pb.COLUMN_KIND_CATEGORY:
            present = self.evidence.present
            kind = kind_of_texts(self.title, present, sum(present.values()), self._rows)
            if kind in _LEFT_OUT:
                self.field.kind = kind

    def _encode_plain_parts(self) -> None:
        """Blocks that held only numbers turn out to be categories. Their spelling is gone, so 3.0 is 3."""
        if all(part.form == "codes" for part in self._parts):
            return
        spelled = [_respelled(text) for text in self._codes]
        self._codes, self._counts = {}, self._counts[:0]
        for index, (first_row, form, load) in enumerate(self._parts):
            texts = Texts(load(), spelled) if form == "codes" else as_texts(load())
            self._parts[index] = _Part(first_row, "codes", self._encode(texts))
        self._plain, self._evidence = Evidence({}), None

    def _spellings(self) -> list[str]:
        signed = [text for text in self.evidence.numerals if text[0] == "+" and text[1:].isdigit()]
        return sorted(signed) if len(signed) < MOST_DISTINCT else []

    def values(self, block: int) -> Array:
        """Raises BadCell, with a row of the whole table."""
        first_row, form, load = self._parts[block]
        assert self._reader
        try:
            if form == "codes":
                return self._lookup.take(load())
            return self._reader.vector(load()) if form == "plain" else load()
        except BadCell as fault:
            raise BadCell(fault.text, fault.problem, first_row + fault.row) from None

    def describe(self) -> pb.Column:
        field = self.field
        if field.kind in _LEFT_OUT:
            return self._describe_texts()
        if field.kind in CODE_KINDS:
            for block in range(len(self._parts) if self._lookup.faults else 0):
                self.values(block)
            codes = self._lookup.values[:-1]
            counts = np.bincount(codes[codes >= 0], self._counts[codes >= 0], len(field.levels))
            return describe_levels(field, counts.astype(np.int64), self._rows)
        return self._describe_numbers()

    def _describe_texts(self) -> pb.Column:
        field, kept = self.field, self._keep()
        self.texts = None if field.kind == pb.COLUMN_KIND_DROPPED else kept.texts()
        distinct = sum(
            len(text) > 8 or loose(text) not in MISSING_AMONG_WORDS for text in self.evidence.texts
        )
        return pb.Column(
            name=field.name,
            kind=field.kind,
            missing=kept.missing,
            distinct=min(distinct, MOST_DISTINCT),
            texts_kept=self.texts is not None,
        )

    def take_for_id(self) -> None:
        """For a column that was described as whole numbers."""
        if self._repeats:
            ids, codes = np.unique(
                np.concatenate([self.values(block) for block in range(len(self._parts))]), return_inverse=True
            )
            self.texts = Texts(codes.astype(np.int32), packed([cell_text(each) for each in ids.tolist()]))
        self.field.kind, self.field.name = pb.COLUMN_KIND_ID, self.title

    def _describe_numbers(self) -> pb.Column:
        field, ordered = self.field, np.empty(self._rows)
        self.is_narrow, steps = True, 0
        for block, part in enumerate(self._parts):
            values = self.values(block)
            ordered[part.first_row : part.first_row + len(values)] = values
            self.is_narrow = self.is_narrow and is_narrow(values)
            joined = ordered[max(part.first_row - 1, 0) : part.first_row + len(values)]
            steps += int(np.count_nonzero(joined[1:] == joined[:-1] + 1))
        ordered.sort()
        column, distinct = describe_numbers(field.name, field.kind, ordered)
        if field.kind == pb.COLUMN_KIND_NUMBER and column.whole and not column.missing and not field.unit:
            self.looks_like_id = is_numbered_id(self.title, column, self._rows, distinct, steps)
            self._repeats = distinct < self._rows
        return column


def is_narrow(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return values.dtype == np.float32 or all(
            bool(((part.astype(np.float32) == part) | (part != part)).all()) for part in (values[:64], values)
        )


def _respelled(text: str) -> str:
    value = None if ZERO_PADDED.fullmatch(clean(text)) else bare_value(clean(text))
    return text if value is None or abs(value) >= 2**53 else cell_text(value)
