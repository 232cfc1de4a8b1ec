"""Takes one column block by block, settles its meaning, and gives back its values."""

from contextlib import suppress

import numpy as np

from backprop import v1 as pb
from backprop.errors import ResourceExhausted
from backprop.text import quoted
from backprop.wire import Array, Texts
from backpropd.config.limits import Limits
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.tables.infer.declared import Declared
from backpropd.tables.infer.evidence import Evidence
from backpropd.tables.infer.held_cells import HeldCells
from backpropd.tables.infer.identifiers import is_numbered_id, kind_of_texts
from backpropd.tables.infer.kept_texts import KeptTexts
from backpropd.tables.infer.kinds import has_day_numbers, kind_of
from backpropd.tables.infer.levels import boolean_levels, category_levels
from backpropd.tables.infer.numbered_dates import may_be_dates
from backpropd.tables.infer.quantities import Quantities
from backpropd.tables.infer.styles import Styles
from backpropd.tables.infer.summary import MOST_DISTINCT, describe_levels
from backpropd.tables.packed_texts import packed
from backpropd.tables.parse.category_reader import CategoryReader
from backpropd.tables.parse.cell_reader import BadCell, Lookup
from backpropd.tables.parse.pieces import Piece, length
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, cell_text, loose
from backpropd.tables.spool import Spool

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
        self.held = HeldCells(self.field, self.title, marks, spool)
        self._spool, self._limits = spool, limits
        self._rows = 0
        self._guess = pb.COLUMN_KIND_UNSPECIFIED
        self._next_look, self._next_weighing = _MANY_VALUES, _MANY_CHARACTERS
        self._kept: KeptTexts | None = None
        self._levels: Lookup | None = None

    def add(self, piece: Piece) -> None:
        first_row, held = self._rows, self.held
        self._rows += length(piece)
        if self.quantities:
            self.quantities.add(first_row, piece)
        elif not self.has_values and (len(held.texts) > MOST_DISTINCT or held.characters > _MANY_CHARACTERS):
            self._keep().add(piece)
        else:
            held.add(first_row, piece)
            self._guess = pb.COLUMN_KIND_UNSPECIFIED

    def _keep(self) -> KeptTexts:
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
    def is_crowded(self) -> bool:
        many = len(self.held.texts) > min(self._next_look, self._limits.categories)
        return (many or self.held.characters > self._next_weighing) and self.is_open

    @property
    def is_open(self) -> bool:
        return self.has_values and not self.quantities and not self._levels

    @property
    def has_values(self) -> bool:
        return self.field.kind not in _UNCODED

    def settle_early(self, styles: Styles) -> None:
        """Stop holding texts, if those so far leave no doubt."""
        self._next_look = max(2 * len(self.held.texts), _MANY_IDS)
        self._next_weighing = max(2 * self.held.characters, _MANY_CHARACTERS)
        if self.kind in NUMBER_KINDS:
            if self.kind != pb.COLUMN_KIND_DATE or not styles.is_order_unclear(self.evidence):
                self.settle(styles)
            return
        distinct = len(self.evidence.texts)
        all_differ = distinct > max(_MANY_IDS, 0.98 * int(self.held.counts.sum()))
        if (
            all_differ
            or distinct > self._limits.categories
            or self.held.characters > max(_MANY_CHARACTERS, _LONG * distinct)
        ):
            self._tell_from_categories()
        if self.is_open:
            self._check_categories(distinct)

    def settle(self, styles: Styles) -> None:
        field, kind = self.field, self.kind
        if kind in NUMBER_KINDS:
            self._settle_quantities(kind, styles)
            return
        self.held.encode_plain_parts()
        self._tell_from_categories()
        if self.is_open:
            counts = self.evidence.texts
            self._check_categories(len(counts))
            field.kind, field.folded = kind, kind == pb.COLUMN_KIND_CATEGORY and not self.is_asked
            is_boolean = kind == pb.COLUMN_KIND_BOOLEAN
            field.levels.extend(
                boolean_levels(counts) if is_boolean else category_levels(counts, self.is_asked)
            )
            self._levels = CategoryReader(field).lookup(list(self.held.texts))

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
            self.fault = doubt.among([], int(self.held.rows_of({doubt.text})[0]), 1)
        self.quantities = Quantities(
            field, self.is_asked, self.held.parts, list(self.held.texts), self._spool
        )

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

    def describe(self) -> pb.Column:
        """After this, the field is complete and any `fault` is known."""
        if self.quantities:
            return self._describe_quantities(self.quantities)
        if not self._levels:
            return self._describe_texts()
        faults = {fault.text: fault for fault in self._levels.faults.values()}
        if faults and len(rows := self.held.rows_of(set(faults))):
            first = next(fault for text, fault in faults.items() if rows[0] in self.held.rows_of({text}))
            self.fault = first.among(list(faults.values()), int(rows[0]), len(rows))
        codes = self._levels.values[:-1]
        counts = np.bincount(codes[codes >= 0], self.held.counts[codes >= 0], len(self.field.levels))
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
        late = [part._replace(form="plain") for part in numbers.parts[len(self.held.parts) :]]
        dates = Quantities(field, False, [*self.held.parts, *late], list(self.held.texts), self._spool)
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
        return self._levels.values.take(self.held.parts[block].load())

    @property
    def blanked(self) -> int:
        """How many cells were declared missing."""
        if held := self.quantities or self._kept:
            return held.blanked
        declared = {loose(text) for text in self.field.missing} - {""}
        return int(self.held.counts[[loose(text) in declared for text in self.held.texts]].sum())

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
        """The rows that hold one of the `stray_words`."""
        if self.quantities:
            return self.quantities.rows_of(
                [each for each in self.quantities.remainders if each.remainder == text]
            )[0]
        return self.held.rows_of({text})
