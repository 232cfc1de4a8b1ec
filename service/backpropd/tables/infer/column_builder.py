"""Takes one column block by block, decides its kind, and gives back its values."""

from contextlib import suppress

import numpy as np

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backprop.text import quoted
from backprop.wire import Array, Texts
from backpropd.config.limits import Limits
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.tables.infer.declared import DeclaredColumn
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.infer.held_cells import HeldCells
from backpropd.tables.infer.identifiers import is_numbered_id, kind_of_texts
from backpropd.tables.infer.kept_texts import KeptTexts
from backpropd.tables.infer.kinds import has_day_numbers, kind_of
from backpropd.tables.infer.levels import boolean_levels, category_levels
from backpropd.tables.infer.numbered_dates import may_be_dates
from backpropd.tables.infer.numeric_column import NumericColumn
from backpropd.tables.infer.styles import Styles
from backpropd.tables.infer.summary import MAX_DISTINCT, describe_levels
from backpropd.tables.packed_texts import packed
from backpropd.tables.parse.category_reader import CategoryReader
from backpropd.tables.parse.cell_reader import BadCell, Lookup
from backpropd.tables.parse.pieces import Piece, length
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, cell_text, loose
from backpropd.tables.spool import Spool

# A column's distinct texts are held until its end, unless so many of them already decide its kind.
_MANY_VALUES = 2_000
_MANY_IDS = 20_000
_MANY_CHARACTERS = 2**24
_LONG = 100  # characters, which a category seldom has
_KINDS_WITHOUT_VALUES = (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT, pb.COLUMN_KIND_DROPPED)


class ColumnBuilder:
    """`field.kind` is what the user asked for, if anything, until the kind is decided."""

    def __init__(self, declared: DeclaredColumn, marks: str, spool: Spool, limits: Limits) -> None:
        self.field, self.title, self.is_target, self.is_trained = declared
        self.is_kind_given = bool(self.field.kind)
        self.numeric: NumericColumn | None = None  # once the kind is number, date or time
        self.texts: Texts | None = None  # once described
        self.fault: BadCell | None = None
        self.looks_like_id = False
        self.held = HeldCells(self.field, self.title, marks, spool)
        self._spool = spool
        self._limits = limits
        self._rows = 0
        self._guess = pb.COLUMN_KIND_UNSPECIFIED
        self._next_check_texts = _MANY_VALUES
        self._next_check_characters = _MANY_CHARACTERS
        self._kept: KeptTexts | None = None
        self._levels: Lookup | None = None

    def add(self, piece: Piece) -> None:
        first_row = self._rows
        held = self.held
        self._rows += length(piece)
        if self.numeric:
            self.numeric.add(first_row, piece)
        elif not self.has_values and (len(held.texts) > MAX_DISTINCT or held.characters > _MANY_CHARACTERS):
            self._kept_texts().add(piece)
        else:
            held.add(first_row, piece)
            self._guess = pb.COLUMN_KIND_UNSPECIFIED

    def _kept_texts(self) -> KeptTexts:
        if self._kept is None:
            self._kept = KeptTexts(self.field, self._spool)
            for piece in self.held.pieces():
                self._kept.add(piece)
        return self._kept

    @property
    def evidence(self) -> Evidence:
        return self.held.evidence

    @property
    def kind(self) -> pb.ColumnKind:
        self._guess = self.field.kind or self._guess or kind_of(self.evidence, self.is_target)
        return self._guess

    @property
    def has_many_texts(self) -> bool:
        many = len(self.held.texts) > min(self._next_check_texts, self._limits.categories)
        return (many or self.held.characters > self._next_check_characters) and self.is_undecided

    @property
    def is_undecided(self) -> bool:
        return self.has_values and not self.numeric and not self._levels

    @property
    def has_values(self) -> bool:
        return self.field.kind not in _KINDS_WITHOUT_VALUES

    def decide_kind_early(self, styles: Styles) -> None:
        """Decides the kind before the column's end if the texts so far suffice, to stop holding more."""
        self._next_check_texts = max(2 * len(self.held.texts), _MANY_IDS)
        self._next_check_characters = max(2 * self.held.characters, _MANY_CHARACTERS)
        if self.kind in NUMBER_KINDS:
            if self.kind != pb.COLUMN_KIND_DATE or not styles.is_order_unclear(self.evidence):
                self.decide_kind(styles)
            return
        distinct = len(self.evidence.texts)
        all_differ = distinct > max(_MANY_IDS, 0.98 * int(self.held.counts.sum()))
        if (
            all_differ
            or distinct > self._limits.categories
            or self.held.characters > max(_MANY_CHARACTERS, _LONG * distinct)
        ):
            self._detect_id_or_text()
        if self.is_undecided:
            self._check_categories(distinct)

    def decide_kind(self, styles: Styles) -> None:
        field = self.field
        kind = self.kind
        if kind in NUMBER_KINDS:
            self._start_numeric(kind, styles)
            return
        self.held.encode_plain_parts()
        self._detect_id_or_text()
        if self.is_undecided:
            counts = self.evidence.texts
            self._check_categories(len(counts))
            field.kind = kind
            field.folded = kind == pb.COLUMN_KIND_CATEGORY and not self.is_kind_given
            is_boolean = kind == pb.COLUMN_KIND_BOOLEAN
            field.levels.extend(
                boolean_levels(counts) if is_boolean else category_levels(counts, self.is_kind_given)
            )
            self._levels = CategoryReader(field).lookup(list(self.held.texts))

    def _start_numeric(self, kind: pb.ColumnKind, styles: Styles) -> None:
        field = self.field
        evidence = self.evidence
        field.kind = kind
        if kind == pb.COLUMN_KIND_NUMBER:
            signed = [text for text in evidence.bare if text[0] == "+" and text[1:].isdigit()]
            field.spellings.extend(sorted(signed) if len(signed) < MAX_DISTINCT else [])
            if not self.is_trained:
                field.unit = evidence.units.unit
                field.scaled = evidence.units.scaled
        elif kind == pb.COLUMN_KIND_DATE:
            field.numbered |= has_day_numbers(evidence)
            field.farthest = field.farthest  # marks it as set; only fields of release 0.1.0 lack it
        try:
            styles.decide(field, evidence, trained=self.is_trained)
        except BadCell as fault:
            self.fault = fault.among([], int(self.held.rows_of({fault.text})[0]), 1)
        self.numeric = NumericColumn(
            field, self.is_kind_given, self.held.parts, list(self.held.texts), self._spool, self.is_trained
        )

    def _check_categories(self, count: int) -> None:
        try:
            self._limits.check("categories", count, f"categories in column {quoted(self.field.name)}")
        except ResourceExhausted as error:
            error.remedies.append(
                pb.Remedy(option="drop", column=self.field.name, condition="to leave it out")
            )
            raise

    def _detect_id_or_text(self) -> None:
        if not self.is_kind_given and not self.is_target and self.kind == pb.COLUMN_KIND_CATEGORY:
            present = self.evidence.present
            kind = kind_of_texts(self.title, present, sum(present.values()), self._rows)
            if kind in _KINDS_WITHOUT_VALUES:
                self.field.kind = kind

    def describe(self) -> pb.Column:
        """After this, the field is complete and any `fault` is known."""
        if self.numeric:
            return self._describe_numeric(self.numeric)
        if not self._levels:
            return self._describe_texts()
        faults = {fault.text: fault for fault in self._levels.faults.values()}
        if faults and len(rows := self.held.rows_of(set(faults))):
            first = next(fault for text, fault in faults.items() if rows[0] in self.held.rows_of({text}))
            self.fault = first.among(list(faults.values()), int(rows[0]), len(rows))
        codes = self._levels.values[:-1]
        counts = np.bincount(codes[codes >= 0], self.held.counts[codes >= 0], len(self.field.levels))
        return describe_levels(self.field, counts.astype(np.int64), self._rows)

    def _describe_numeric(self, numeric: NumericColumn) -> pb.Column:
        field = self.field
        column = numeric.describe(self._rows)
        self._limits.check("categories", len(field.remainders), f"words in column {quoted(field.name)}")
        self.fault = self.fault or numeric.fault()
        if (
            field.kind != pb.COLUMN_KIND_NUMBER
            or field.unit
            or self.is_kind_given
            or self.is_target
            or self.fault
        ):
            return column
        if may_be_dates(self.title, column.minimum, column.maximum, numeric.distinct):
            with suppress(BadCell):
                return self._describe_as_dates(numeric)
        if column.whole and not column.missing:
            self.looks_like_id = is_numbered_id(
                self.title, column, self._rows, numeric.distinct, numeric.steps, numeric.order
            )
        return column

    def _describe_as_dates(self, numbers: NumericColumn) -> pb.Column:
        """Raises BadCell, and changes nothing, unless every number is a date."""
        field = pb.Field(
            name=self.field.name,
            position=self.field.position,
            missing=self.field.missing,
            kind=pb.COLUMN_KIND_DATE,
            numbered=True,
            farthest=0,
        )
        late = [part._replace(form="plain") for part in numbers.parts[len(self.held.parts) :]]
        dates = NumericColumn(field, False, [*self.held.parts, *late], list(self.held.texts), self._spool)
        column = dates.describe(self._rows)
        if fault := dates.fault():
            raise fault
        if field.remainders == self.field.remainders:
            self.field.CopyFrom(field)
            self.numeric = dates
            return column
        raise BadCell(self.field.remainders[0], "is not a date")

    def _describe_texts(self) -> pb.Column:
        field = self.field
        kept = self._kept_texts()
        self.texts = None if field.kind == pb.COLUMN_KIND_DROPPED else kept.texts()
        distinct = sum(
            len(text) > 8 or loose(text) not in MISSING_AMONG_WORDS for text in self.evidence.texts
        )
        return pb.Column(
            name=field.name,
            kind=field.kind,
            missing=kept.missing,
            distinct=min(distinct, MAX_DISTINCT),
            texts_kept=self.texts is not None,
        )

    def convert_to_id(self) -> None:
        """Makes an id of a column that was described as whole numbers."""
        assert self.numeric
        if self.numeric.distinct < self._rows:
            numbers = np.concatenate([part.load() for part in self.numeric.parts])
            ids, codes = np.unique(numbers, return_inverse=True)
            self.texts = Texts(codes.astype(np.int32), packed([cell_text(each) for each in ids.tolist()]))
        self.field.kind = pb.COLUMN_KIND_ID
        self.field.name = self.title
        self.field.order = self.numeric.order
        self.numeric = None
        self.field.ClearField("remainders")

    def codes(self, block: int, rows: int) -> Array:
        if self.numeric:
            return self.numeric.codes(block, rows)
        assert self._levels
        return self._levels.values.take(self.held.parts[block].load())

    @property
    def blanked(self) -> int:
        """How many cells were declared missing."""
        if held := self.numeric or self._kept:
            return held.blanked
        declared = {loose(text) for text in self.field.missing} - {""}
        return int(self.held.counts[[loose(text) in declared for text in self.held.texts]].sum())

    def stray_words(self) -> dict[str, int]:
        """The words among its numbers or dates, with their counts, unless they were asked to stay."""
        if self.numeric:
            return {each.remainder: each.rows for each in self.numeric.remainders if not each.has_value}
        evidence = self.evidence
        if (
            self.is_kind_given
            or not self._levels
            or evidence.total - evidence.rows(evidence.bare) > max(1, evidence.total / 10)
        ):
            return {}
        return {text: rows for text, rows in evidence.present.items() if text not in evidence.numerals}

    def rows_of(self, text: str) -> Array:
        """The rows that hold one of the `stray_words`."""
        if self.numeric:
            return self.numeric.rows_of([each for each in self.numeric.remainders if each.remainder == text])[
                0
            ]
        return self.held.rows_of({text})
