"""Which columns are read for their words, and how the `auto` preset learns from them."""

import re
from collections.abc import Sequence
from typing import Any

from backprop import v1 as pb
from backpropd.nn.network import MOST_DIRECT

NOT_KEPT = "free text that was not stored; upload the table again to learn from it"
SHORTER = 3  # a network overfits terms about this many times sooner than other columns
_MIN_LEVELS = 100
_MAX_ROWS_PER_LEVEL = 100  # on average. With more, a category's own embedding is enough.
_MAX_NGRAM_COLUMNS = 8
_WORD = re.compile(r"[^\W\d_]{3}|[^\x00-\u2fff]")  # three letters, or one character of an East Asian script


def reads_text(spec: pb.TrainingSpec) -> bool:
    if spec.HasField("text_embedding"):
        return spec.text_embedding > 0
    return spec.preset == pb.PRESET_AUTO and not spec.layers


def why_unread(spec: pb.TrainingSpec, column: pb.Column) -> str:
    """Why a column of free text is left out, if it is."""
    if not reads_text(spec):
        return "free text, which needs a text_embedding"
    return "" if column.texts_kept else NOT_KEPT


def worth_spelling(columns: Sequence[pb.Column], rows: int) -> list[str]:
    """The categories to read as character n-grams too: many rare values in words, such as job titles."""
    candidates = [
        column
        for column in columns
        if column.kind == pb.COLUMN_KIND_CATEGORY
        and column.distinct >= max(_MIN_LEVELS, (rows - column.missing) / _MAX_ROWS_PER_LEVEL)
        and 2 * sum(bool(_WORD.search(level)) for level in column.levels) > len(column.levels)
    ]
    return [
        column.name for column in sorted(candidates, key=lambda column: -column.distinct)[:_MAX_NGRAM_COLUMNS]
    ]


def with_spelling(spec: pb.TrainingSpec, fields: Sequence[pb.Field]) -> list[pb.Field]:
    marked = list(fields)
    for index, field in enumerate(fields):
        if field.name in spec.spelled:
            marked[index] = pb.Field(spelled=True)
            marked[index].MergeFrom(field)
    return marked


def text_options(spec: pb.TrainingSpec, outputs: int) -> dict[str, Any]:
    """The options of a job that reads text, under any preset."""
    # With the values that go straight to the outputs, a term's row then fills whole cache lines.
    width = 12 + -(12 + outputs) % 16 if outputs <= MOST_DIRECT else 64
    rate = 0.3 if spec.task == pb.TASK_MULTICLASS else 0.15
    dropout = 0.4 if spec.task == pb.TASK_REGRESSION else 0.5
    return {"text_embedding": width, "text_dropout": dropout, "text_rate": rate}


def auto_length(epochs: int) -> tuple[int, int]:
    """The epochs and the patience, in place of those for the same table without text."""
    return max(3, round(epochs / SHORTER)), max(3, epochs // 20)
