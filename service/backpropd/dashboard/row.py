"""The one row that a visitor types in, to predict or to trace."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
from starlette.datastructures import QueryParams

from backprop import v1 as pb
from backprop.errors import BackpropError
from backpropd.tables.frame import NUMBER_KINDS
from backpropd.tables.parse.spelling import quoted


class Entry(NamedTuple):
    """One column's place in the form."""

    field: pb.Field
    text: str

    @property
    def key(self) -> str:
        return f"column{self.field.position}"

    @property
    def value(self) -> Any:
        if self.field.kind == pb.COLUMN_KIND_NUMBER:
            with suppress(orjson.JSONDecodeError):
                if type(value := orjson.loads(self.text)) in (int, float):
                    return value
        return self.text if self.text.strip() else None


def typical(fields: Sequence[pb.Field], dataset: pb.Dataset | None) -> list[Entry]:
    """A row to start from: the training table's means and commonest categories, as far as they are known."""
    columns = {column.name: column for column in dataset.columns} if dataset else {}
    return [Entry(field, _typical(field, columns.get(field.name, pb.Column()))) for field in fields]


def typed(fields: Sequence[pb.Field], form: QueryParams) -> list[Entry]:
    return [Entry(field, form.get(Entry(field, "").key, "")) for field in fields]


def record(entries: Sequence[Entry]) -> dict[str, Any]:
    return {entry.field.name: entry.value for entry in entries}


def at_fault(entries: Sequence[Entry], error: BackpropError | None) -> Entry | None:
    """The entry whose column the error names first."""
    message = error.message if error else ""
    named = [entry for entry in entries if quoted(entry.field.name) in message]
    return min(named, key=lambda entry: message.index(quoted(entry.field.name)), default=None)


def _typical(field: pb.Field, column: pb.Column) -> str:
    if field.levels or field.kind not in NUMBER_KINDS:
        return next((level for level in (*column.levels, *field.levels) if level in field.levels), "")
    if not column.HasField("mean"):
        return ""
    if field.kind == pb.COLUMN_KIND_NUMBER:
        is_whole = column.whole or 1000 <= abs(column.mean) < 1e15
        return str(round(column.mean)) if is_whole else f"{column.mean:.4g}"
    date, _, time = str(np.datetime64(round(column.mean), "s")).partition("T")
    return date if field.kind == pb.COLUMN_KIND_DATE else time
