"""Gathers one column block by block, settles its meaning, and gives back its values."""

from collections import Counter
from contextlib import suppress
from itertools import islice

import numpy as np

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backprop.text import quoted
from backprop.wire import Array, Texts
from backpropd.config.limits import Limits
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.tables.infer.declared import Declared
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.infer.identifiers import is_numbered_id, kind_of_texts
from backpropd.tables.infer.kept_texts import KeptTexts
from backpropd.tables.infer.kinds import has_day_numbers, kind_of
from backpropd.tables.infer.levels import boolean_levels, category_levels
from backpropd.tables.infer.numbered_dates import may_be_dates
from backpropd.tables.infer.quantities import Part, Quantities
from backpropd.tables.infer.styles import Styles
from backpropd.tables.infer.summary import MOST_DISTINCT, describe_levels
from backpropd.tables.packed_texts import packed
from backpropd.tables.parse.category_reader import CategoryReader
from backpropd.tables.parse.cell_reader import BadCell, Lookup
from backpropd.tables.parse.numerals import INFINITY, ZERO_PADDED, bare_value
from backpropd.tables.parse.pieces import Piece, Strings, as_texts, length
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, cell_text, clean, loose
from backpropd.tables.spool import Spool, Stored

# A column's different texts are held until its end, unless there are so many that they settle its meaning.
_MANY_VALUES = 2_000
_MANY_IDS = 20_000
_MANY_CHARACTERS = 2**24
_LONG = 100  # characters, which a category seldom has
_UNCODED = (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT, pb.COLUMN_KIND_DROPPED)


class Collector:
    """`field.kind` is what the user asked for, if anything, until the column is settled."""

    def __init__(self, declared: Declared, marks: str, spool: Spool, limits: Limits) -> None:
        self.field, self.title, self.is_target, self._is_trained = declared
        self.is_asked = bool(self.field.kind)
        self.quantities: Quantities | None = None  # once it is settled to hold them
        self.texts: Texts | None = None  # once described
        self.fault: BadCell | None = None
        self.looks_like_id = False
        self.characters = 0  # in the different texts that it holds
        self._spool, self._limits = spool, limits
        self._marks = marks
        self._rows = 0
        self._parts: list[Part] = []
        self._codes: dict[str, int] = {}
        self._counts: Array = np.zeros(0, np.int64)
        self._plain = Evidence({})
        self._judged: tuple[Evidence, pb.ColumnKind] | None = None
        self._next_look, self._next_weighing = _MANY_VALUES, _MANY_CHARACTERS
        self._kept: KeptTexts | None = None
        self._levels: Lookup | None = None

    def add(self, piece: Piece) -> None:
        first_row = self._rows
        self._rows += length(piece)
        if self.quantities:
            self.quantities.add(first_row, piece)
        elif self.field.kind in _UNCODED and (
            len(self._codes) > MOST_DISTINCT or self.characters > _MANY_CHARACTERS
        ):
            self._keep().add(piece)
        elif (plain := self._plain_values(piece)) is not None:
            self._parts.append(Part(first_row, "plain", self._spool.put(plain)))
            self._judged = None
        else:
            self._parts.append(Part(first_row, "codes", self._encode(as_texts(piece))))

    def _keep(self) -> KeptTexts:
        if self._kept is None:
            self._kept, texts = KeptTexts(self.field, self._spool), list(self._codes)
            for _, form, load in self._parts:
                self._kept.add(Texts(load(), texts) if form == "codes" else load())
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
                    return None if piece.has_own_spelling() or (abs(numbers) >= 2**53).any() else numbers
                if not piece.proves(mark):
                    return None
                self._plain.plain_mark = mark
                return numbers
        return piece.dates() if kind != pb.COLUMN_KIND_NUMBER and not self.field.missing else None

    def _encode(self, texts: Texts) -> Stored:
        known, held = self._codes, len(self._codes)
        codes = np.array([*(known.setdefault(text, len(known)) for text in texts.levels), -1], np.int32)
        self.characters += sum(map(len, islice(reversed(known), len(known) - held)))
        codes = codes.take(texts.codes)
        counts = np.bincount(codes + 1, minlength=len(known) + 1)
        counts[1 : len(self._counts) + 1] += self._counts
        self._counts, self._judged = counts[1:], None
        return self._spool.put(codes.astype(np.min_scalar_type(-len(known) - 1)))

    def _judge(self) -> tuple[Evidence, pb.ColumnKind]:
        if self._judged is None:
            texts: Counter[str] = Counter()
            declared = {loose(text) for text in self.field.missing}
            for raw, count in zip(self._codes, self._counts.tolist(), strict=True):
                if count and (text := clean(raw)) and not (declared and loose(text) in declared):
                    texts[text] += count
            plain = self._plain
            evidence = Evidence(texts, self.title, plain.plain_numbers, plain.plain_dates, plain.plain_mark)
            evidence.infinity_is_missing = any(map(INFINITY.fullmatch, declared))
            if plain.plain_numbers and (texts or plain.plain_dates or self.field.kind == pb.COLUMN_KIND_DATE):
                blocks = (part.load() for part in self._parts if part.form == "plain")
                first = next(each for each in blocks if each.dtype.kind != "M" and not np.isnan(each).all())
                distinct = np.unique(first[np.isfinite(first)])
                evidence.plain_sample = distinct[:: 1 + len(distinct) // _MANY_IDS].tolist()
            self._judged = evidence, self.field.kind or kind_of(evidence, self.is_target)
        return self._judged

    @property
    def evidence(self) -> Evidence:
        return self._judge()[0]

    @property
    def kind(self) -> pb.ColumnKind:
        return self.field.kind or self._judge()[1]

    @property
    def is_crowded(self) -> bool:
        many = len(self._codes) > min(self._next_look, self._limits.categories)
        return (many or self.characters > self._next_weighing) and self.is_open

    @property
    def is_open(self) -> bool:
        return self.has_values and not self.quantities and not self._levels

    @property
    def has_values(self) -> bool:
        return self.field.kind not in _UNCODED

    def settle_early(self, styles: Styles) -> None:
        """Stop holding texts, if those so far leave no doubt."""
        self._next_look = max(2 * len(self._codes), _MANY_IDS)
        self._next_weighing = max(2 * self.characters, _MANY_CHARACTERS)
        if self.kind in NUMBER_KINDS:
            if self.kind != pb.COLUMN_KIND_DATE or not styles.is_order_unclear(self.evidence):
                self.settle(styles)
            return
        distinct = len(self.evidence.texts)
        all_differ = distinct > max(_MANY_IDS, 0.98 * int(self._counts.sum()))
        if (
            all_differ
            or distinct > self._limits.categories
            or self.characters > max(_MANY_CHARACTERS, _LONG * distinct)
        ):
            self._tell_from_categories()
        if self.is_open:
            self._check_categories(distinct)

    def settle(self, styles: Styles) -> None:
        field, kind = self.field, self.kind
        if kind in NUMBER_KINDS:
            self._settle_quantities(kind, styles)
            return
        self._encode_plain_parts()
        self._tell_from_categories()
        if self.is_open:
            counts = self.evidence.texts
            self._check_categories(len(counts))
            field.kind, field.folded = kind, kind == pb.COLUMN_KIND_CATEGORY and not self.is_asked
            is_boolean = kind == pb.COLUMN_KIND_BOOLEAN
            field.levels.extend(
                boolean_levels(counts) if is_boolean else category_levels(counts, self.is_asked)
            )
            self._levels = CategoryReader(field).lookup(list(self._codes))

    def _settle_quantities(self, kind: pb.ColumnKind, styles: Styles) -> None:
        field, evidence = self.field, self.evidence
        field.kind = kind
        if kind == pb.COLUMN_KIND_NUMBER:
            signed = [text for text in evidence.bare if text[0] == "+" and text[1:].isdigit()]
            field.spellings.extend(sorted(signed) if len(signed) < MOST_DISTINCT else [])
            if not self._is_trained:
                field.unit, field.scaled = evidence.measure.unit, evidence.measure.scaled
        elif kind == pb.COLUMN_KIND_DATE:
            field.numbered |= has_day_numbers(evidence)
            field.farthest = field.farthest  # which says that it is not a field of release 0.1.0
        try:
            styles.decide(field, evidence, trained=self._is_trained)
        except BadCell as doubt:
            self.fault = doubt.among([], int(self.rows_of(doubt.text)[0]), 1)
        self.quantities = Quantities(field, self.is_asked, self._parts, list(self._codes), self._spool)

    def _check_categories(self, count: int) -> None:
        try:
            self._limits.check("categories", count, f"categories in column {quoted(self.field.name)}")
        except ResourceExhausted as error:
            error.remedies.append(
                pb.Remedy(option="drop", column=self.field.name, condition="to leave it out")
            )
            raise

    def _tell_from_categories(self) -> None:
        if not self.is_asked and not self.is_target and self.kind == pb.COLUMN_KIND_CATEGORY:
            present = self.evidence.present
            kind = kind_of_texts(self.title, present, sum(present.values()), self._rows)
            if kind in _UNCODED:
                self.field.kind = kind

    def _encode_plain_parts(self) -> None:
        """Blocks that held only numbers turn out to be categories. Their spelling is gone, so 3.0 is 3."""
        if all(part.form == "codes" for part in self._parts):
            return
        kind, spelled = self.kind, [_respelled(text) for text in self._codes]
        self._codes, self._counts, self._plain = {}, self._counts[:0], Evidence({})
        self.characters = 0
        for index, (first_row, form, load) in enumerate(self._parts):
            texts = Texts(load(), spelled) if form == "codes" else as_texts(load())
            self._parts[index] = Part(first_row, "codes", self._encode(texts))
        self._judged = self.evidence, kind

    def describe(self) -> pb.Column:
        """After this, the field is complete and any `fault` is known."""
        if self.quantities:
            return self._describe_quantities(self.quantities)
        if not self._levels:
            return self._describe_texts()
        if faults := [fault for code, fault in self._levels.faults.items() if self._counts[code]]:
            rows = self._rows_with(list(self._levels.faults))
            first = (
                min(faults, key=lambda fault: self.rows_of(fault.text)[0]) if len(faults) < 9 else faults[0]
            )
            self.fault = first.among(faults, int(self.rows_of(first.text)[0]), len(rows))
        codes = self._levels.values[:-1]
        counts = np.bincount(codes[codes >= 0], self._counts[codes >= 0], len(self.field.levels))
        return describe_levels(self.field, counts.astype(np.int64), self._rows)

    def _describe_quantities(self, quantities: Quantities) -> pb.Column:
        field, column = self.field, quantities.describe(self._rows)
        self._limits.check("categories", len(field.remainders), f"words in column {quoted(field.name)}")
        self.fault = self.fault or quantities.fault()
        if field.kind != pb.COLUMN_KIND_NUMBER or field.unit or self.is_asked or self.is_target or self.fault:
            return column
        if may_be_dates(self.title, column.minimum, column.maximum):
            with suppress(BadCell):
                return self._describe_as_dates(quantities)
        if column.whole and not column.missing:
            self.looks_like_id = is_numbered_id(
                self.title, column, self._rows, quantities.distinct, quantities.steps
            )
        return column

    def _describe_as_dates(self, numbers: Quantities) -> pb.Column:
        """Raises BadCell, and changes nothing, unless every number is a date."""
        field = pb.Field(kind=pb.COLUMN_KIND_DATE, numbered=True, farthest=0)
        field.name, field.position, field.missing[:] = (
            self.field.name,
            self.field.position,
            self.field.missing,
        )
        late = [part._replace(form="plain") for part in numbers.parts[len(self._parts) :]]
        dates = Quantities(field, False, [*self._parts, *late], list(self._codes), self._spool)
        column = dates.describe(self._rows)
        if fault := dates.fault():
            raise fault
        if field.remainders == self.field.remainders:
            self.field.CopyFrom(field)
            self.quantities = dates
            return column
        raise BadCell(self.field.remainders[0], "is not a date")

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
        assert self.quantities
        if self.quantities.distinct < self._rows:
            numbers = np.concatenate([part.load() for part in self.quantities.parts])
            ids, codes = np.unique(numbers, return_inverse=True)
            self.texts = Texts(codes.astype(np.int32), packed([cell_text(each) for each in ids.tolist()]))
        self.field.kind, self.field.name, self.quantities = pb.COLUMN_KIND_ID, self.title, None
        self.field.ClearField("remainders")

    def codes(self, block: int, rows: int) -> Array:
        if self.quantities:
            return self.quantities.codes(block, rows)
        assert self._levels
        return self._levels.values.take(self._parts[block].load())

    @property
    def blanked(self) -> int:
        """How many cells were declared missing."""
        if held := self.quantities or self._kept:
            return held.blanked
        declared = {loose(text) for text in self.field.missing} - {""}
        return int(self._counts[[loose(text) in declared for text in self._codes]].sum())

    def stray_words(self) -> dict[str, int]:
        """The words among its numbers or dates, with their counts, unless they were asked to stay."""
        if self.quantities:
            return {each.remainder: each.rows for each in self.quantities.remainders if not each.has_value}
        evidence = self.evidence
        if (
            self.is_asked
            or not self._levels
            or evidence.total - evidence.rows(evidence.bare) > max(1, evidence.total / 10)
        ):
            return {}
        return {text: rows for text, rows in evidence.present.items() if text not in evidence.numerals}

    def rows_of(self, text: str) -> Array:
        """The rows that hold one of the texts seen so far, or a stray word."""
        if self.quantities:
            return self.quantities.rows_of(
                [each for each in self.quantities.remainders if each.remainder == text]
            )[0]
        return self._rows_with([code for raw, code in self._codes.items() if clean(raw) == text])

    def _rows_with(self, codes: list[int]) -> Array:
        parts = (part for part in self._parts if part.form == "codes")
        return np.concatenate(
            [part.first_row + np.flatnonzero(np.isin(part.load(), codes)) for part in parts]
        )


def _respelled(text: str) -> str:
    value = None if ZERO_PADDED.fullmatch(clean(text)) else bare_value(clean(text))
    return text if value is None or abs(value) >= 2**53 else cell_text(value)
