"""Which columns are read for their words: free text, and categories such as job titles."""

import re
from collections.abc import Sequence

from backprop import v1 as pb

NOT_KEPT = "free text that was not stored; upload the table again to learn from it"
_FEWEST_LEVELS = 100
_MAX_ROWS_A_LEVEL = 100  # on average. With more, a category's own embedding is enough.
_MAX_CATEGORIES = 8
_WORD = re.compile(r"[^\W\d_]{3}|[^\x00-\u2fff]")  # three letters, or one character of an East Asian script


def reads_text(spec: pb.TrainingSpec) -> bool:
    if spec.HasField("text_embedding"):
        return spec.text_embedding > 0
    return spec.preset == pb.PRESET_AUTO and not spec.layers


def categories_as_text(columns: Sequence[pb.Column], rows: int) -> list[str]:
    """The categories to read as character n-grams too: many rare values in words, such as job titles."""
    candidates = [
        column
        for column in columns
        if column.kind == pb.COLUMN_KIND_CATEGORY
        and column.distinct >= max(_FEWEST_LEVELS, (rows - column.missing) / _MAX_ROWS_A_LEVEL)
        and 2 * sum(bool(_WORD.search(level)) for level in column.levels) > len(column.levels)
    ]
    candidates.sort(key=lambda column: -column.distinct)
    return [column.name for column in candidates[:_MAX_CATEGORIES]]


def mark_categories_as_text(spec: pb.TrainingSpec, fields: Sequence[pb.Field]) -> list[pb.Field]:
    """Sets `spelled` on copies of the fields that the spec lists."""
    marked = list(fields)
    for index, field in enumerate(fields):
        if field.name in spec.spelled:
            marked[index] = pb.Field(spelled=True)
            marked[index].MergeFrom(field)
    return marked
