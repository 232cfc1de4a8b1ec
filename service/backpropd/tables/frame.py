"""A table whose columns have a meaning, as two row-major blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from backprop import v1 as pb
from backprop.wire import Array

NUMBER_KINDS = frozenset({pb.COLUMN_KIND_NUMBER, pb.COLUMN_KIND_DATE, pb.COLUMN_KIND_TIME})
CODE_KINDS = frozenset({pb.COLUMN_KIND_CATEGORY, pb.COLUMN_KIND_BOOLEAN})

MISSING = -1
UNSEEN = -2  # a category that the model's training table did not have


@dataclass(frozen=True)
class Frame:
    """Fields of NUMBER_KINDS fill `numbers` in order, and those of CODE_KINDS fill `codes`.

    Ids, free text and dropped columns hold no values. Either block may be read-only and mapped from a file.
    """

    fields: Sequence[pb.Field]
    numbers: Array  # [rows, number fields], float32 or float64; NaN is missing, and none is infinite
    codes: Array  # [rows, code fields], int32: an index into the field's levels, MISSING or UNSEEN

    @property
    def row_count(self) -> int:
        return len(self.numbers)

    @cached_property
    def slots(self) -> dict[str, tuple[bool, int]]:
        """For each field with values: whether it is in `numbers`, and its column in its block."""
        numbers = (field.name for field in self.fields if field.kind in NUMBER_KINDS)
        codes = (field.name for field in self.fields if field.kind in CODE_KINDS)
        return {name: (True, slot) for slot, name in enumerate(numbers)} | {
            name: (False, slot) for slot, name in enumerate(codes)
        }

    def values(self, name: str) -> Array:
        is_number, slot = self.slots[name]
        return (self.numbers if is_number else self.codes)[:, slot]
