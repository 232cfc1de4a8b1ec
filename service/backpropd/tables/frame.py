"""A typed table: a row-major block of numbers, one of category codes, and the texts."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array, Texts

NUMBER_KINDS = frozenset({pb.COLUMN_KIND_NUMBER, pb.COLUMN_KIND_DATE, pb.COLUMN_KIND_TIME})
CODE_KINDS = frozenset({pb.COLUMN_KIND_CATEGORY, pb.COLUMN_KIND_BOOLEAN})

MISSING = -1
UNSEEN = -2  # a category that the model's training table did not have


def has_numbers(field: pb.Field) -> bool:
    return field.kind in NUMBER_KINDS


def has_codes(field: pb.Field) -> bool:
    return field.kind in CODE_KINDS or bool(field.remainders)


def has_texts(field: pb.Field) -> bool:
    """Whether a model reads the words of this input, so that new rows must keep their texts."""
    return field.kind == pb.COLUMN_KIND_TEXT or field.spelled


def is_nameless(fields: Sequence[pb.Field]) -> bool:
    """Whether the table had no header, so that its columns are known by position."""
    return all(field.name == str(field.position) for field in fields)


def coded_texts(field: pb.Field) -> Sequence[str]:
    """What a field's codes stand for. A plain number has no remainder, so its code is MISSING."""
    return field.remainders or field.levels


class Fields(list[pb.Field]):
    """Fields that no longer change, with cached lookups. Frames share one, to build those once."""

    @classmethod
    def of(cls, fields: Sequence[pb.Field]) -> "Fields":
        return fields if isinstance(fields, Fields) else cls(fields)

    @cached_property
    def number_slots(self) -> dict[str, int]:
        return {field.name: slot for slot, field in enumerate(filter(has_numbers, self))}

    @cached_property
    def code_slots(self) -> dict[str, int]:
        return {field.name: slot for slot, field in enumerate(filter(has_codes, self))}

    @cached_property
    def worded(self) -> list[str]:
        return [field.name for field in self if has_texts(field)]


@dataclasses.dataclass  # never changed, but a frozen one takes four times as long to make
class Frame:
    """Fields that have numbers fill `numbers` in order, and those that have codes fill `codes`.

    Either block may be read-only and mapped from a file.
    """

    fields: Sequence[pb.Field]
    numbers: Array  # [rows, number fields], float32 or float64; NaN is missing, and none is infinite
    codes: Array  # [rows, code fields], int32: an index into `coded_texts`, MISSING or UNSEEN
    texts: Mapping[str, Texts] = dataclasses.field(default_factory=dict)  # free text, and ids that repeat

    @property
    def row_count(self) -> int:
        return len(self.numbers)

    @cached_property
    def layout(self) -> Fields:
        return Fields.of(self.fields)

    @property
    def number_slots(self) -> dict[str, int]:
        return self.layout.number_slots

    @property
    def code_slots(self) -> dict[str, int]:
        return self.layout.code_slots

    @cached_property
    def slots(self) -> dict[str, tuple[bool, int]]:
        """For each field in a block: whether it has numbers, and the column of those or else of its codes."""
        return {name: (False, slot) for name, slot in self.code_slots.items()} | {
            name: (True, slot) for name, slot in self.number_slots.items()
        }

    def values(self, name: str) -> Array:
        is_number, slot = self.slots[name]
        return (self.numbers if is_number else self.codes)[:, slot]

    def take(self, rows: slice | Array) -> "Frame":
        texts = {name: Texts(own.codes[rows], own.levels) for name, own in self.texts.items()}
        return Frame(self.layout, self.numbers[rows], self.codes[rows], texts)


def stacked(frames: Sequence[Frame]) -> Frame:
    """The rows of frames that have the same fields, one below another."""
    texts = {}
    for name in frames[0].texts:
        codes = []
        levels = list[str]()
        for own in (frame.texts[name] for frame in frames):
            codes.append(np.where(own.codes < 0, own.codes, own.codes + len(levels)))
            levels += own.levels
        texts[name] = Texts(np.concatenate(codes), levels)
    numbers = np.concatenate([frame.numbers for frame in frames])
    return Frame(frames[0].fields, numbers, np.concatenate([frame.codes for frame in frames]), texts)
